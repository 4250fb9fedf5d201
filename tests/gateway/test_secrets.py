"""The gateway's own secrets reach no client, log or capture, and nothing else is changed."""

import gzip
import json
import random
import re
import zlib

import pytest

from sse_events.gateway._telemetry._redaction import Secrets
from tests.gateway.conftest import both_routes
from tests.gateway.process import KEY, TRANSPARENT, Gateway, ask, error_of, eventually
from tests.gateway.upstream import JSON, SSE, Chat, whole

KEYED = "--api-key-env", "KEY"
GZIPPED = [*JSON, ("Content-Encoding", "gzip")]


def refusal(key=KEY):
    return json.dumps({"error": {"message": f"Bad key {key}.", "code": key}}).encode()


@pytest.mark.parametrize(
    ("secret", "text", "redacted"),
    [
        ("sk-1234", "Not sk-1234.", "Not [redacted]."),
        ("sk-1234", r"a\nsk-1234 Bearer%20sk%2D1234", r"a\n[redacted] Bearer%20[redacted]"),
        ("sk-1234", "task-1234 sk-12345", None),
        ("test", "Incorrect API key provided: test.", "Incorrect API key provided: [redacted]."),
        ("test", "/login?sig=test", "/login?sig=[redacted]"),
        ("test", "test", "[redacted]"),
        ("test", "The latest test failed.", None),
        ("none", '{"prompt_cache_key":"k","tool_choice":"none"}', None),
        ("1", '{"api_key": 1, "total_tokens":1}', None),
        ("two words here", "Not two words here.", "Not [redacted]."),
        ("Bearer sk-1234", "Not sk-1234.", "Not [redacted]."),
    ],
)
def test_a_short_secret_is_redacted_and_ordinary_words_are_not(secret, text, redacted):
    assert Secrets([secret]).redact(text) == (redacted or text)


@pytest.mark.parametrize("word", ["error", "null", "key"])
def test_a_refusal_loses_the_word_wherever_it_stands_and_keeps_its_shape(word):
    error = {"message": f"Not {word}.", "param": None, "code": "invalid_api_key"}
    redacted = Secrets([word]).redact(json.dumps({"error": error}), 401)
    assert json.loads(redacted) == {"error": error | {"message": "Not [redacted]."}}


@both_routes
@pytest.mark.parametrize("key", ["sk-1234", "abc"])
def test_a_short_key_is_in_no_error_header_log_or_capture(upstream, tmp_path, path, key):
    upstream.plays(lambda turn: turn.reply(refusal(key), 401, [*JSON, ("X-Request-Id", key)]))
    with Gateway(
        upstream.url, "--header", f"x-api-key: {key}", "--capture", str(tmp_path)
    ) as gateway:
        gateway.process.stderr.readline()
        response, line = gateway.post(path), gateway.log()
        eventually(lambda: [file for file in tmp_path.glob("*/log.json") if file.stat().st_size])
    assert json.loads(response.body)["error"]["message"] == "Bad key [redacted]."
    shown = [response.body.decode(), str(response.headers), json.dumps(line)]
    shown += [file.read_text() for file in tmp_path.glob("*/*")]
    assert not [text for text in shown if re.search(rf"\b{key}\b", text)]


@pytest.mark.parametrize(
    ("status", "script"),
    [
        (401, lambda turn: turn.reply(refusal(), 401)),
        (302, lambda turn: turn.reply(refusal(), 302)),
        (500, lambda turn: turn.stream(refusal()[:35], refusal()[35:], status=500)),
        (401, lambda turn: turn.reply(gzip.compress(refusal()), 401, GZIPPED)),
    ],
    ids=["whole", "redirect", "in-two-chunks", "compressed"],
)
def test_a_transparent_error_loses_only_the_key(gateway_with, upstream, status, script):
    gateway = gateway_with(*KEYED)
    upstream.plays(script)
    response = gateway.post(TRANSPARENT)
    assert (response.status, response.body) == (status, refusal("[redacted]"))
    assert "Content-Encoding" not in response.headers
    assert gateway.ended()[0] == status


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b"x" * 2_000_000 + KEY.encode(), JSON),
        (refusal(), [("Content-Encoding", "br")]),
        (zlib.compress(b" ") + zlib.compress(refusal()), [("Content-Encoding", "deflate")]),
    ],
    ids=["too-long", "unknown-compression", "compressed-in-two-parts"],
)
def test_an_error_that_cannot_be_read_whole_keeps_its_status(gateway_with, upstream, body, headers):
    gateway = gateway_with(*KEYED)
    upstream.plays(lambda turn: turn.reply(body, 401, headers))
    response = gateway.post(TRANSPARENT)
    assert KEY not in str(error_of(response))
    assert gateway.ended() == (response.status, "upstream_error") == (401, "upstream_error")


def test_an_error_without_a_secret_goes_on_as_it_came(gateway_with, upstream):
    gateway, body = gateway_with(*KEYED), gzip.compress(refusal("other"))
    upstream.plays(lambda turn: turn.reply(body, 429, GZIPPED))
    response = gateway.post(TRANSPARENT)
    assert (response.body, response.headers["Content-Encoding"]) == (body, "gzip")
    assert gateway.ended() == (429, "upstream_error")


@pytest.mark.parametrize("end", [b"\n\n", b"\r\n\r\n", b""])
def test_an_error_inside_a_transparent_stream_is_redacted_across_reads(gateway_with, upstream, end):
    gateway, frame = gateway_with(*KEYED), b"data: " + refusal() + end
    inside_the_key = frame.index(KEY.encode()) + 5

    def script(turn):
        turn.start(Chat.opening + frame[:inside_the_key])
        upstream.wait_for("read")
        turn.send(frame[inside_the_key:], b"")

    upstream.plays(script)
    with gateway.open("POST", TRANSPARENT, ask(TRANSPARENT)) as response:
        assert response.read(len(Chat.opening)) == Chat.opening
        upstream.notes.put("read")
        assert response.read() == b"data: " + refusal("[redacted]") + end
    assert gateway.ended() == (502, "upstream_error")


def test_an_error_frame_that_is_cut_is_redacted_too(gateway_with, upstream):
    gateway = gateway_with(*KEYED)
    upstream.plays(lambda turn: turn.stream(Chat.opening, b"data: " + refusal()[:-2]))
    assert gateway.post(TRANSPARENT).body.endswith(refusal("[redacted]")[:-2])
    assert gateway.ended()[0] == 502


def test_an_error_in_a_200_of_a_known_length_keeps_that_length(gateway_with, upstream):
    gateway = gateway_with(*KEYED)
    upstream.plays(lambda turn: turn.reply(refusal()))
    assert gateway.post(TRANSPARENT).body == refusal("*" * len(KEY))
    assert gateway.ended() == (502, "upstream_error")


@pytest.mark.parametrize("end", [b"", b"\n\n"])
@pytest.mark.parametrize("error", [{"message": f"Bad key {KEY}."}, f"Bad key {KEY}."])
@pytest.mark.parametrize(
    ("method", "path"), [("POST", TRANSPARENT), ("POST", "/v1/embeddings"), ("GET", "/v1/models")]
)
def test_an_error_in_a_200_is_redacted_on_any_path(
    gateway_with, upstream, method, path, error, end
):
    gateway, body = gateway_with(*KEYED), json.dumps({"error": error}).encode() + end
    upstream.plays(lambda turn: turn.stream(b" ", body[:3], body[3:30], body[30:], headers=JSON))
    assert gateway.request(method, path).body == b" " + body.replace(KEY.encode(), b"[redacted]")
    gateway.log()


@pytest.mark.parametrize(
    ("status", "label", "body"),
    [
        (200, "text/plain", refusal()),
        (200, "application/problem+json", refusal()),
        (202, "application/json", refusal()),
        (201, "text/event-stream", b"data: " + refusal() + b"\n\n"),
        (200, "text/event-stream", b"data: " + refusal(KEY + "x" * 2_000_000) + b"\n\n"),
        (200, "text/event-stream", Chat.opening + b"data: ping\ndata: " + refusal() + b"\n\n"),
    ],
    ids=["as-text", "as-a-problem", "accepted", "created", "long", "joined-to-a-heartbeat"],
)
def test_an_error_that_comes_as_a_success_is_redacted_in_any_form(
    gateway_with, upstream, status, label, body
):
    gateway = gateway_with(*KEYED)
    upstream.plays(lambda turn: turn.stream(body, status=status, headers=[("Content-Type", label)]))
    assert gateway.post(TRANSPARENT).body == body.replace(KEY.encode(), b"[redacted]")
    gateway.log()


@pytest.mark.parametrize("status", [200, 401])
def test_a_compressed_error_is_redacted_for_the_client_and_the_capture(upstream, tmp_path, status):
    upstream.plays(lambda turn: turn.reply(gzip.compress(refusal()), status, GZIPPED))
    with Gateway(upstream.url, *KEYED, "--capture", str(tmp_path)) as gateway:
        gateway.process.stderr.readline()
        response = gateway.post(TRANSPARENT)
        assert gateway.ended()[1] == "upstream_error"
        eventually(lambda: [file for file in tmp_path.glob("*/log.json") if file.stat().st_size])
    [captured] = tmp_path.glob("*/upstream-response.body")
    assert response.status == status
    assert response.body == captured.read_bytes() == refusal("[redacted]")


@pytest.mark.parametrize("size", [0, 1_500_000])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "compressed"])
def test_json_that_is_no_error_stays_byte_for_byte(gateway_with, upstream, pack, size):
    data = [{"error": KEY}, random.Random(0).randbytes(size).hex()]
    gateway, body = gateway_with(*KEYED), pack(json.dumps({"error": None, "data": data}).encode())
    upstream.plays(lambda turn: turn.reply(body, 200, JSON if pack is bytes else GZIPPED))
    assert gateway.request("GET", "/v1/models").body == body
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize(
    ("body", "headers"),
    [(whole(Chat, KEY), SSE), (json.dumps({"choices": [], "id": KEY}).encode(), JSON)],
    ids=["stream", "body"],
)
def test_a_successful_transparent_body_stays_byte_for_byte(gateway_with, upstream, body, headers):
    gateway = gateway_with(*KEYED)
    upstream.plays(lambda turn: turn.stream(body[:-20], body[-20:], headers=headers))
    assert gateway.post(TRANSPARENT).body == body
    line = gateway.log()
    assert (line["reason"], KEY in json.dumps(line)) == ("completed", False)


def test_a_credential_in_a_set_field_is_a_secret(gateway_with, upstream):
    gateway = gateway_with("--set", f'api_key="{KEY}"')
    upstream.plays(lambda turn: turn.reply(refusal(), 400))
    assert error_of(gateway.post())["message"] == "Bad key [redacted]."
    assert gateway.ended() == (400, "upstream_error")
