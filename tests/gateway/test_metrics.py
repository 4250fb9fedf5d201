import json

import pytest

from tests.gateway.process import CONVERTED, TOKEN, TRANSPARENT, Gateway, ask
from tests.gateway.upstream import JSON, Chat, chunk, whole

FLAGS = "--metrics", "--quiet-health"


def test_there_are_none_unless_asked_for(gateway):
    assert gateway.request("GET", "/metrics").status == 404
    assert gateway.ended() == (404, "not_found")


def test_requests_tokens_and_times_are_counted(upstream):
    upstream.plays(lambda turn: turn.stream(whole(Chat)))
    with Gateway(upstream.url, *FLAGS) as gateway:
        for path in CONVERTED, CONVERTED, TRANSPARENT:
            gateway.post(path)
        gateway.request("POST", CONVERTED, b"{")
        assert len([gateway.log() for _ in range(4)]) == 4
        wanted = {
            "requests_total completed converted": 2,
            "requests_total completed transparent": 1,
            "requests_total bad_request converted": 1,
            "tokens_total input": 9,
            "tokens_total output": 6,
            "time_to_first_event_seconds_count converted": 2,
            "request_duration_seconds_count converted": 3,
            "open_streams": 0,
            "pending_bytes": 0,
            "dropped_log_lines_total": 0,
        }
        assert gateway.metrics().items() >= wanted.items()
        response = gateway.request("GET", "/metrics")
    assert response.headers.get_content_type() == "text/plain"


def test_the_upstreams_statuses_are_told_apart(upstream):
    with Gateway(upstream.url, *FLAGS) as gateway:
        for path, status in (CONVERTED, 429), (TRANSPARENT, 429), (CONVERTED, 500):
            upstream.plays(lambda turn, status=status: turn.reply(b"", status))
            gateway.post(path)
            gateway.log()
        wanted = {"upstream_responses_total 429": 2, "upstream_responses_total 500": 1}
        assert gateway.metrics().items() >= wanted.items()


def test_a_stream_is_open_until_it_ends(gateway_with, upstream):
    gateway = gateway_with(*FLAGS)
    upstream.plays(lambda turn: (turn.start(Chat.opening), turn.hold()))
    with gateway.open("POST", CONVERTED, ask()), gateway.open("GET", "/v1/events"):
        assert gateway.metrics()["open_streams"] == 2
    assert [gateway.ended() for _ in range(2)] == [(499, "cancelled")] * 2
    assert gateway.metrics()["open_streams"] == 0


def test_nothing_that_a_client_or_upstream_says_makes_a_new_series(gateway_with, upstream):
    gateway, series = gateway_with(*FLAGS), []
    for word in "abc":
        error = b'data: {"error": {"message": "No.", "code": "%b"}}\n\n' % word.encode()
        upstream.plays(lambda turn, error=error: turn.stream(chunk(), error))
        gateway.post(model=word)
        gateway.request("GET", f"/v1/{word}")
        gateway.request({"a": "PUT", "b": "PATCH", "c": "DELETE"}[word], f"/{word}")
        assert len([gateway.log() for _ in range(3)]) == 3
        gateway.metrics()  # A scrape is a request too.
        series.append(gateway.metrics().keys())
    assert series[0] == series[1] == series[2]


def test_they_need_the_client_token(gateway_with):
    gateway = gateway_with(*FLAGS, "--client-token-env", "TOKEN")
    assert gateway.request("GET", "/metrics").status == 401
    assert gateway.ended() == (401, "unauthorized")
    assert "open_streams" in gateway.metrics([("Authorization", f"Bearer {TOKEN}")])


CHOICE = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
BODIES = {
    "/v1/chat/completions": {
        "object": "chat.completion",
        "choices": [CHOICE],
        "usage": {"prompt_tokens": 1005, "completion_tokens": 7, "total_tokens": 1012},
    },
    "/v1/responses": {
        "object": "response",
        "status": "completed",
        "output": [],
        "usage": {"input_tokens": 1005, "output_tokens": 7, "total_tokens": 1012},
    },
    "/v1/messages": {
        "type": "message",
        "content": [{"type": "text", "text": "Hi"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 5, "cache_read_input_tokens": 1000, "output_tokens": 7},
    },
}


@pytest.mark.parametrize("path", BODIES)
def test_an_unstreamed_answer_is_counted_with_its_cached_input(gateway_with, upstream, path):
    gateway = gateway_with(*FLAGS, protocol="responses" if "responses" in path else "chat")
    body, before = json.dumps(BODIES[path], indent=2).encode(), gateway.metrics()
    upstream.plays(lambda turn: turn.stream(b"\n\n", body[:9], body[9:], headers=JSON))
    assert gateway.request("POST", path, b"{}").body == b"\n\n" + body
    line, after = gateway.log(), gateway.metrics()
    assert (line["reason"], line["stats"]["input_tokens"]) == ("completed", 1005)
    names = "tokens_total input", "tokens_total output"
    assert [after[name] - before.get(name, 0) for name in names] == [1005, 7]
