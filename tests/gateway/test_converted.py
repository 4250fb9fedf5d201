import gzip
import json

import pytest

from sse_events import Assembler
from tests.gateway.conftest import HASTY
from tests.gateway.process import TRANSPARENT, ask, error_of
from tests.gateway.upstream import SSE, Chat, Responses, whole


def test_the_upstream_is_asked_in_its_protocol_with_the_clients_query_and_key(gateway, upstream):
    upstream.plays(lambda turn: turn.stream(whole(Chat), headers=[*SSE, ("X-Request-Id", "r1")]))
    headers = [("Authorization", "Bearer sk-own"), ("Content-Type", "text/plain")]
    body = ask(input="half \ud83d", tools=[{"type": "web_search", "external_web_access": False}])
    response = gateway.request("POST", "/v1/responses/?api-version=1", body, headers)
    assert response.headers["X-Request-Id"] == "r1"
    assert response.headers.get_content_type() == "text/event-stream"
    [sent] = upstream.requests
    assert sent.target == "/base/v1/chat/completions?api-version=1"
    assert sent.headers["Authorization"] == "Bearer sk-own"
    assert sent.headers.get_all("Content-Type") == ["application/json"]
    assert json.loads(sent.body)["messages"] == [{"role": "user", "content": "half \ud83d"}]
    [dropped] = gateway.log()["dropped"]
    assert "web_search" in dropped


@pytest.mark.parametrize(
    ("body", "param"),
    [(b"{", None), (b"", None), (ask(previous_response_id="r"), "previous_response_id")],
)
def test_a_bad_request_is_400_and_names_its_field(gateway, upstream, body, param):
    response = gateway.request("POST", "/v1/responses", body)
    assert (response.status, error_of(response)["param"], upstream.requests) == (400, param, [])
    assert gateway.ended() == (400, "bad_request")


@pytest.mark.parametrize("stream", [True, False])
def test_the_log_says_when_the_upstream_sent_a_web_page(gateway, upstream, stream):
    upstream.plays(lambda turn: turn.reply(b"<html>", 200, [("Content-Type", "text/html")]))
    gateway.post(stream=stream)
    line = gateway.log()
    assert (line["status"], "web page" in line["detail"]) == (502, True)


@pytest.mark.parametrize(
    ("body", "message", "code"),
    [
        (b'{"error": {"message": "No.", "code": "too_long"}}', "No.", "too_long"),
        (b'\xef\xbb\xbf[{"error": {"message": "No.", "code": 400}}]', "No.", 400),
        (b'{"object": "error", "message": "No.", "code": 400}', "No.", 400),
        (b'{"error": "No."}', "No.", None),
        (b'{"detail": "No."}', "No.", None),
        (b'{"detail": [1]}', '{"detail": [1]}', None),
        (b"<h1>Bad \xff</h1>\n", "<h1>Bad \ufffd</h1>", None),
        (b"[" * 3_000_000, "[" * 4096, None),
        (b"", "The upstream answered 503.", None),
    ],
    ids=range(9),
)
def test_an_error_body_of_any_shape_keeps_its_message(gateway, upstream, body, message, code):
    upstream.plays(lambda turn: turn.reply(body, 503, [("Content-Type", "text/html")]))
    response = gateway.post()
    error = error_of(response)
    assert (response.status, error["message"], error["code"]) == (503, message, code)
    assert gateway.ended() == (503, "upstream_error")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, b'{"error":{"code":400,"type":"exceed_context_size_error","message":"No."}}'),
        (413, b""),
    ],
)
def test_a_context_overflow_gets_the_code_that_clients_compact_on(gateway, upstream, status, body):
    upstream.plays(lambda turn: turn.reply(body, status))
    response = gateway.post()
    assert (response.status, error_of(response)["code"]) == (400, "context_length_exceeded")
    line = gateway.log()
    assert (line["status"], line["upstream_status"]) == (400, status)

    response = gateway.post(TRANSPARENT)
    assert (response.status, response.body) == (status, body)
    assert gateway.ended() == (status, "upstream_error")


def test_compaction_is_refused_with_its_cure_unless_the_upstream_may_have_it(
    gateway_with, upstream
):
    gateway = gateway_with()
    response = gateway.request("POST", "/v1/responses/compact", ask())
    assert "a name other than OpenAI or Azure" in error_of(response)["message"]
    assert (gateway.ended(), upstream.requests) == ((400, "no_compaction"), [])

    gateway = gateway_with(protocol="responses")
    gateway.request("POST", "/v1/responses/compact", ask())
    assert (gateway.ended(), upstream.requests[0].body) == ((200, "completed"), ask())


def test_an_error_whose_body_breaks_keeps_its_status(gateway, upstream):
    upstream.plays(lambda turn: (turn.start(b"Over", status=529), turn.hang_up()))
    response = gateway.post()
    assert (response.status, error_of(response)["message"]) == (529, "Over")
    assert gateway.ended() == (529, "upstream_error")


def test_an_upstream_that_compresses_anyway_is_read(gateway, upstream):
    headers = [*SSE, ("Content-Encoding", "gzip")]
    upstream.plays(lambda turn: turn.reply(gzip.compress(whole(Chat)), headers=headers))
    response = gateway.post(stream=False)
    assert json.loads(response.body)["output"][0]["content"][0]["text"] == "Hello"
    assert "Content-Encoding" not in response.headers
    assert gateway.ended() == (200, "completed")


def test_an_upstream_whose_compression_is_corrupt_is_502(gateway, upstream):
    def script(turn):
        turn.start(headers=[*SSE, ("Content-Encoding", "gzip")])
        upstream.wait_for("started")
        turn.send(b"not gzip")
        turn.hold()

    upstream.plays(script)
    with gateway.open("POST", "/v1/responses", ask()) as response:
        upstream.notes.put("started")
        assert Assembler().feed(response.read())[-1].event == "response.failed"
    assert gateway.ended() == (502, "broken")


def test_output_past_its_limit_fails_the_response(gateway_with, upstream):
    gateway = gateway_with("--max-output-bytes", "1000")
    upstream.plays(lambda turn: turn.stream(whole(Chat, "x" * 2000)))
    assert gateway.post(stream=False).status == 502
    assert gateway.ended() == (502, "output_limit")


@pytest.mark.parametrize(("spoken", "heard"), [(Chat, Responses), (Responses, Chat)])
def test_silence_is_filled_with_the_clients_kind_of_keepalive(
    gateway_with, upstream, spoken, heard
):
    gateway = gateway_with(*HASTY, protocol=spoken.name)
    upstream.plays(lambda turn: (turn.start(), turn.hold()))
    frames = Assembler().feed(gateway.post(f"/v1{heard.path}").body)
    if heard is Responses:
        assert "response.in_progress" in [frame.event for frame in frames[2:]]
    else:
        assert [line.name for line in frames[0].lines] == [None]
    assert gateway.ended() == (504, "timeout")


@pytest.mark.parametrize("stream", [True, False])
def test_an_empty_stream_fails_with_advice(gateway, upstream, stream):
    upstream.plays(lambda turn: turn.stream())
    assert b"--set stream=false --set stream_options=null" in gateway.post(stream=stream).body
    line = gateway.log()
    assert (line["reason"], "llama-cpp-python" in line["detail"]) == ("truncated", True)
