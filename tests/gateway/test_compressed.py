"""An upstream that compresses a transparent body, though the gateway asked it not to."""

import gzip
import http.client
import random
import time
import zlib

import pytest

from tests.gateway.process import KEY, TRANSPARENT, Gateway, ask, error_of, eventually
from tests.gateway.test_secrets import KEYED, refusal
from tests.gateway.test_transparent import HASTY
from tests.gateway.upstream import SSE, Chat, whole

GZIP = [("Content-Encoding", "gzip")]
ERROR = b"data: " + refusal() + b"\n\n"


def flushing(wbits=31):
    """Compresses each part at once, as a proxy does that knows what a stream is."""
    packer = zlib.compressobj(wbits=wbits)
    return lambda part: packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH)


def until_cut(gateway):
    with pytest.raises(http.client.IncompleteRead) as caught:
        gateway.post(TRANSPARENT)
    return zlib.decompressobj(31).decompress(caught.value.partial)


@pytest.mark.parametrize("flags", [(), KEYED], ids=["no key", "a key"])
@pytest.mark.parametrize("way", ["gzip", "deflate", "raw deflate", "a gzip file for each part"])
def test_each_part_goes_on_at_once_as_it_came_and_is_watched(gateway_with, upstream, flags, way):
    wbits = {"gzip": 31, "deflate": 15, "raw deflate": -15}.get(way)
    pack, encoding = flushing(wbits) if wbits else gzip.compress, "gzip"
    if "deflate" in way:
        encoding = "deflate"
    parts = [pack(part) for part in (Chat.opening, Chat.text(KEY), Chat.ending())]

    def script(turn):
        turn.start(headers=[*SSE, ("Content-Encoding", encoding)])
        for part in parts:
            turn.send(part)
            upstream.wait_for("read")
        turn.end()

    gateway = gateway_with(*flags)
    upstream.plays(script)
    with gateway.open("POST", TRANSPARENT, ask(TRANSPARENT)) as response:
        for part in parts:
            assert response.read(len(part)) == part
            upstream.notes.put("read")
        assert response.read() == b""
    line = gateway.log()
    assert (line["reason"], line["stats"]["output_tokens"]) == ("completed", 2)


def test_a_long_answer_stays_byte_for_byte(gateway_with, upstream):
    rng = random.Random(0)
    texts = [Chat.text(rng.randbytes(rng.randrange(1, 9000)).hex()) for _ in range(100)]
    gateway, body = gateway_with(*KEYED), gzip.compress(b"".join(texts) + Chat.ending())
    upstream.plays(lambda turn: turn.reply(body, headers=SSE + GZIP))
    assert gateway.post(TRANSPARENT).body == body
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize("label", ["text/event-stream", "text/plain", "application/json"])
@pytest.mark.parametrize("error", [ERROR, ERROR[:-2]], ids=["whole", "with no blank line"])
def test_the_stream_is_cut_before_an_error_that_quotes_the_key(
    gateway_with, upstream, label, error
):
    gateway, pack, inside = gateway_with(*KEYED), flushing(), error.index(KEY.encode()) + 9
    parts = [pack(part) for part in (Chat.opening, error[:inside], error[inside:])]

    def script(turn):
        turn.start(headers=[("Content-Type", label), *GZIP])
        for part in parts:
            turn.send(part)
            time.sleep(0.01)
        turn.end()

    upstream.plays(script)
    assert until_cut(gateway) in (b"", Chat.opening)  # One read may bring all the parts.
    line = gateway.log()
    assert (line["status"], line["reason"], KEY in str(line)) == (502, "upstream_error", False)


def test_an_error_without_the_key_goes_on(gateway_with, upstream):
    gateway, body = gateway_with(*KEYED), gzip.compress(Chat.opening + Chat.error)
    upstream.plays(lambda turn: turn.stream(body, headers=SSE + GZIP))
    assert gateway.post(TRANSPARENT).body == body
    assert gateway.ended() == (502, "upstream_error")


def test_a_capture_has_the_unpacked_stream_without_the_key(upstream, tmp_path):
    body = gzip.compress(Chat.opening + ERROR)
    upstream.plays(lambda turn: turn.stream(body, headers=SSE + GZIP))
    with Gateway(upstream.url, *KEYED, "--capture", str(tmp_path)) as gateway:
        gateway.process.stderr.readline()
        assert until_cut(gateway) == b""
        gateway.log()
        eventually(lambda: [file for file in tmp_path.glob("*/log.json") if file.stat().st_size])
    [captured] = tmp_path.glob("*/upstream-response.body")
    assert captured.read_bytes() == Chat.opening + ERROR.replace(KEY.encode(), b"[redacted]")


@pytest.mark.parametrize("status", [200, 401])
def test_no_capture_holds_a_clients_key_in_compressed_form(upstream, tmp_path, status):
    body = gzip.compress(ERROR, compresslevel=0)  # The key can be read in it.
    upstream.plays(lambda turn: turn.stream(body, status=status, headers=SSE + GZIP))
    with Gateway(upstream.url, "--capture", str(tmp_path)) as gateway:
        gateway.process.stderr.readline()
        assert gateway.post(TRANSPARENT, headers=[("X-Api-Key", KEY)]).body == body
        gateway.log()
        eventually(lambda: [file for file in tmp_path.glob("*/log.json") if file.stat().st_size])
    saved = b"".join(file.read_bytes() for file in tmp_path.glob("*/*"))
    assert b"Bad key [redacted]" in saved
    assert KEY.encode() not in saved
    assert body[:4] not in saved


@pytest.mark.parametrize("label", ["text/event-stream", "application/json"])
def test_heartbeats_do_not_keep_an_answer_open(gateway_with, upstream, label):
    def script(turn):
        pack = flushing()
        turn.start(pack(Chat.opening), headers=[("Content-Type", label), *GZIP])
        for _ in range(1000):
            turn.send(pack(b": alive\n\n"))
            time.sleep(0.02)

    gateway = gateway_with(*HASTY, *KEYED)
    upstream.plays(script)
    assert until_cut(gateway).startswith(Chat.opening)
    assert gateway.ended() == (504, "timeout")


def test_half_an_answer_is_no_success(gateway, upstream):
    def script(turn):
        turn.head(200, SSE + GZIP)
        turn.wfile.write(gzip.compress(Chat.opening))
        turn.hang_up()

    upstream.plays(script)
    assert until_cut(gateway) == Chat.opening
    assert gateway.ended() == (502, "truncated")


def test_what_is_corrupt_goes_on_only_if_there_is_no_secret(gateway_with, upstream):
    body = gzip.compress(whole(Chat)) + b"\xff" * 9
    upstream.plays(lambda turn: turn.stream(body, headers=SSE + GZIP))
    plain, keyed = gateway_with(), gateway_with(*KEYED)
    assert (plain.post(TRANSPARENT).body, until_cut(keyed)) == (body, b"")
    assert plain.ended() == (200, "completed")
    keyed.log()


@pytest.mark.slow
def test_empty_blocks_inside_a_frame_are_not_held_without_limit(gateway_with, upstream):
    start, empty = flushing()(Chat.opening + b"data: {"), b"\0\0\0\xff\xff" * 200_000
    gateway = gateway_with(*KEYED)
    upstream.plays(lambda turn: turn.stream(start, *[empty] * 100, headers=SSE + GZIP))
    until_cut(gateway)
    assert gateway.ended() == (502, "size_limit")


def test_an_encoding_that_is_no_compression_hides_nothing(gateway_with, upstream):
    gateway, headers = gateway_with(*KEYED), [*SSE, ("Content-Encoding", "UTF-8")]
    upstream.plays(lambda turn: turn.stream(ERROR, headers=headers))
    assert gateway.post(TRANSPARENT).body == ERROR.replace(KEY.encode(), b"[redacted]")
    gateway.log()


@pytest.mark.parametrize("encoding", ["br", "zstd"])
def test_what_cannot_be_read_goes_on_only_if_there_is_no_secret(gateway_with, upstream, encoding):
    headers = [*SSE, ("Content-Encoding", encoding)]
    upstream.plays(lambda turn: turn.stream(whole(Chat), headers=headers))
    plain, keyed = gateway_with(), gateway_with(*KEYED)
    assert plain.post(TRANSPARENT).body == whole(Chat)
    assert error_of(keyed.post(TRANSPARENT))["code"] == "bad_encoding"
    assert (plain.ended(), keyed.ended()) == ((200, "completed"), (502, "bad_encoding"))
