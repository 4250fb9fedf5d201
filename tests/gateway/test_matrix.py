"""Every route by every ending, as the openai SDK sees it and as the log tells it."""

import json
from dataclasses import dataclass

import httpx
import httpx2
import openai
import pytest

from sse_events import encode
from tests.gateway.conftest import HASTY
from tests.gateway.upstream import Chat, Responses, whole

BROKEN_CONNECTION = httpx.TransportError, httpx2.TransportError, openai.APIConnectionError


@dataclass
class Route:
    client: type
    upstream: type

    def __post_init__(self):
        self.converted = self.client is not self.upstream
        self.opening = self.upstream.opening + self.upstream.text("Hello")


ROUTES = [Route(client, upstream) for client in (Chat, Responses) for upstream in (Chat, Responses)]
CONVERTED = [route for route in ROUTES if route.converted]


def routes(chosen):
    ids = [f"{route.client.name}-client-{route.upstream.name}-upstream" for route in chosen]
    return pytest.mark.parametrize("route", chosen, ids=ids)


@pytest.fixture(scope="module")
def sdk():
    with openai.OpenAI(api_key="sk-client", max_retries=0) as client:
        yield client


@pytest.fixture
def create(sdk, route, gateway_with):
    def create(*flags, **fields):
        gateway = create.gateway = gateway_with(*flags, protocol=route.upstream.name)
        client = sdk.with_options(base_url=gateway.url)
        if route.client is Responses:
            return client.responses.create(model="m", input="Hi", **fields)
        messages = [{"role": "user", "content": "Hi"}]
        return client.chat.completions.create(model="m", messages=messages, **fields)

    return create


def read(stream):
    """The text, and each ending that the client was told of."""
    text, endings = "", []
    try:
        with stream:
            for item in stream:
                match item.to_dict(warnings=False):
                    case {"type": "response.output_text.delta", "delta": delta}:
                        text += delta
                    case {"type": "response.completed"} | {"choices": [{"finish_reason": "stop"}]}:
                        endings.append("success")
                    case {"type": "response.incomplete"} | {
                        "choices": [{"finish_reason": "length"}]
                    }:
                        endings.append("length")
                    case {"type": "response.failed", "response": {"error": error}}:
                        endings.append(f"error: {error['message']}")
                    case {"choices": [{"delta": {"content": str(delta)}}]}:
                        text += delta
    except BROKEN_CONNECTION:
        endings.append("broken connection")
    except openai.APIError as error:
        endings.append(f"error: {error.message}")
    return text, endings


@routes(ROUTES)
@pytest.mark.parametrize(("ending", "reason"), [("success", "completed"), ("length", "incomplete")])
def test_a_whole_stream_arrives_and_is_logged_with_its_usage(
    upstream, route, create, ending, reason
):
    upstream.plays(
        lambda turn: turn.stream(route.opening, route.upstream.ending(ending == "length"))
    )
    assert read(create(stream=True)) == ("Hello", [ending])
    assert [sent.target for sent in upstream.requests] == [f"/base/v1{route.upstream.path}"]
    line = create.gateway.log()
    assert (line["status"], line["reason"], line["upstream_status"]) == (200, reason, 200)
    assert line["route"] == ("converted" if route.converted else "transparent")
    assert (line["stats"]["total_tokens"], line["stats"]["response_id"]) == (5, "up_1")
    assert 0 < line["time_to_headers"] <= line["duration"]


@routes(ROUTES)
def test_an_error_in_the_stream_keeps_its_message(upstream, route, create):
    upstream.plays(lambda turn: turn.stream(route.opening, route.upstream.error))
    assert read(create(stream=True)) == ("Hello", ["error: Try later."])
    assert create.gateway.ended() == (502, "upstream_error")


@routes(ROUTES)
@pytest.mark.parametrize("stream", [True, False])
def test_an_http_error_keeps_its_status_message_and_retry_after(upstream, route, create, stream):
    body = b'{"error": {"message": "Slow down.", "code": "rate_limit_exceeded"}}'
    upstream.plays(lambda turn: turn.reply(body, 429, [("Retry-After", 7)]))
    with pytest.raises(openai.RateLimitError, match="Slow down") as caught:
        create(stream=stream)
    assert caught.value.code == "rate_limit_exceeded"
    assert caught.value.response.headers["Retry-After"] == "7"
    assert create.gateway.ended() == (429, "upstream_error")


@routes(ROUTES)
def test_a_malformed_frame_fails_only_a_converted_stream(upstream, route, create):
    bad = encode('{"secret')
    upstream.plays(lambda turn: turn.stream(route.opening + bad + route.upstream.ending()))
    if route.converted:
        error = "error: The upstream sent a malformed frame."
        assert read(create(stream=True)) == ("Hello", [error])
        assert create.gateway.ended() == (502, "malformed")
    else:
        with create(stream=True) as stream:
            assert stream.response.read() == route.opening + bad + route.upstream.ending()
        assert create.gateway.ended() == (200, "completed")


@routes(ROUTES)
def test_an_oversized_frame_fails_only_a_converted_stream(upstream, route, create):
    large = "x" * 100_000
    parts = route.opening, route.upstream.text(large), route.upstream.ending()
    upstream.plays(lambda turn: turn.stream(*parts))
    if route.converted:
        error = "error: The upstream sent a frame over the size limit."
        assert read(create(stream=True)) == ("Hello", [error])
        assert create.gateway.ended() == (502, "size_limit")
    else:
        with create(stream=True) as stream:
            stream.response.read()  # To its end: the gateway no longer sees the terminal.
            assert read(stream) == (f"Hello{large}", ["success"])
        line = create.gateway.log()
        assert (line["reason"], line["stats"]["stopped_watching"]) == ("size_limit", True)


@routes(ROUTES)
def test_a_cut_stream_delivers_what_came_and_then_fails(upstream, route, create):
    upstream.plays(lambda turn: (turn.start(route.opening), turn.hang_up()))
    error = "error: The connection to the upstream broke."
    ending = error if route.converted else "broken connection"
    assert read(create(stream=True)) == ("Hello", [ending])
    assert create.gateway.ended() == (502, "broken")


@routes(CONVERTED)
def test_a_body_that_ends_before_its_terminal_is_an_error(upstream, route, create):
    upstream.plays(lambda turn: turn.stream(route.opening))
    error = "error: The upstream's stream ended before the response did."
    assert read(create(stream=True)) == ("Hello", [error])
    assert create.gateway.ended() == (502, "truncated")


@pytest.mark.slow
@routes(ROUTES)
def test_a_silent_stream_times_out_and_is_closed(upstream, route, create):
    upstream.plays(lambda turn: (turn.start(route.opening), turn.hold()))
    error = "error: The upstream was silent for too long."
    ending = error if route.converted else "broken connection"
    assert read(create(*HASTY, stream=True)) == ("Hello", [ending])
    assert create.gateway.ended() == (504, "timeout")
    upstream.wait_for("closed")


@routes(ROUTES)
def test_a_client_that_leaves_closes_the_upstream(upstream, route, create):
    upstream.plays(lambda turn: (turn.start(route.opening), turn.hold()))
    with create(stream=True) as stream:
        next(stream)
    upstream.wait_for("closed")
    assert create.gateway.ended() == (499, "cancelled")


@routes(CONVERTED)
def test_a_request_without_stream_gets_one_body(upstream, route, create):
    upstream.plays(lambda turn: turn.stream(whole(route.upstream)))
    result = create()
    text = result.output_text if route.client is Responses else result.choices[0].message.content
    assert (text, result.usage.total_tokens) == ("Hello", 5)
    assert create.gateway.ended() == (200, "completed")


@routes(CONVERTED)
def test_a_request_without_stream_gets_a_failure_as_its_status(upstream, route, create):
    upstream.plays(lambda turn: turn.stream(route.opening, route.upstream.error))
    with pytest.raises(openai.InternalServerError, match="Try later") as caught:
        create()
    assert caught.value.status_code == 502
    assert create.gateway.ended() == (502, "upstream_error")


@routes(CONVERTED)
def test_an_upstream_may_answer_a_streaming_request_with_one_body(upstream, route, create):
    content = [{"type": "output_text", "text": "Hello"}]
    bodies = {
        Chat: {"choices": [{"index": 0, "message": {"content": "Hello"}, "finish_reason": "stop"}]},
        Responses: {"status": "completed", "output": [{"type": "message", "content": content}]},
    }
    upstream.plays(lambda turn: turn.reply(json.dumps(bodies[route.upstream]).encode()))
    assert read(create(stream=True)) == ("Hello", ["success"])
    assert create.gateway.ended() == (200, "completed")
