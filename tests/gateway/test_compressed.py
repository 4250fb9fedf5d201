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
@pytest.mark.parametrize("way", ["gzip", "deflate", "a gzip file for each part"])
def test_each_part_goes_on_at_once_as_it_came_and_is_watched(gateway_with, upstream, flags, way):
    pack = {"gzip": flushing(), "deflate": flushing(15)}.get(way, gzip.compress)
    parts = [pack(part) for part in (Chat.opening, Chat.text(KEY), Chat.ending())]

    def script(turn):
        turn.start(headers=[*SSE, ("Content-Encoding", "deflate" if way == "deflate" else "gzip")])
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


def test_heartbeats_do_not_keep_an_answer_open(gateway_with, upstream):
    def script(turn):
        pack = flushing()
        turn.start(pack(Chat.opening), headers=SSE + GZIP)
        for _ in range(1000):
            turn.send(pack(b": alive\n\n"))
            time.sleep(0.02)

    gateway = gateway_with(*HASTY)
    upstream.plays(script)
    assert until_cut(gateway).startswith(Chat.opening)
    assert gateway.ended() == (504, "timeout")


@pytest.mark.parametrize(("end", "reason"), [(b"", "truncated"), (b"not gzip", "broken")])
def test_half_an_answer_is_no_success(gateway, upstream, end, reason):
    body = gzip.compress(Chat.opening + Chat.text("Hel")) + end
    upstream.plays(
        lambda turn: (turn.head(200, SSE + GZIP), turn.wfile.write(body), turn.hang_up())
    )
    until_cut(gateway)
    assert gateway.ended() == (502, reason)


@pytest.mark.parametrize("encoding", ["br", "zstd"])
def test_what_cannot_be_read_goes_on_only_if_there_is_no_secret(gateway_with, upstream, encoding):
    headers = [*SSE, ("Content-Encoding", encoding)]
    upstream.plays(lambda turn: turn.stream(whole(Chat), headers=headers))
    plain, keyed = gateway_with(), gateway_with(*KEYED)
    assert plain.post(TRANSPARENT).body == whole(Chat)
    assert error_of(keyed.post(TRANSPARENT))["code"] == "bad_encoding"
    assert (plain.ended(), keyed.ended()) == ((200, "completed"), (502, "bad_encoding"))
