"""A body gives one message and code, wherever it comes."""

import json

import pytest

from sse_events.llm import ChatToResponses, Passthrough, Reason, ResponsesToChat, translate_error
from tests.llm.parity import check_parity
from tests.llm.wire import DONE, chunk, lifecycle, payloads, run, sse, text_delta

TOO_LONG, OVERFLOW = "maximum context length is 4096 tokens", "context_length_exceeded"
BODIES = {
    "a title beside the message": (
        {"error": "Bad Request", "message": TOO_LONG},
        TOO_LONG,
        OVERFLOW,
    ),
    "the message as the title": ({"error": TOO_LONG, "message": "No."}, "No.", OVERFLOW),
    "the API's own": ({"error": {"message": "No.", "code": "busy"}}, "No.", "busy"),
    "in an array": ([{"error": {"message": "No.", "code": "busy"}}], "No.", "busy"),
    "only text": ({"error": "No.", "code": "busy"}, "No.", "busy"),
    "a message beside it": ({"error": {"code": "busy"}, "message": "No."}, "No.", "busy"),
    "flat": ({"object": "error", "message": "No.", "code": "busy"}, "No.", "busy"),
    "flat, with a type": (
        {"object": "error", "type": "BadRequestError", "message": "No.", "code": "busy"},
        "No.",
        "busy",
    ),
    "a gateway's": ({"message": "No.", "code": "busy"}, "No.", "busy"),
    "a detail": ({"detail": TOO_LONG}, TOO_LONG, OVERFLOW),
    "in a detail": ({"detail": {"error": {"message": "No.", "code": "busy"}}}, "No.", "busy"),
}
PLACES = {"data": b"data: %b\n\n", "an error field": b"error: %b\n\n", "a bare line": b"%b\n\n"}
each_body = pytest.mark.parametrize(("body", "message", "code"), BODIES.values(), ids=BODIES)


@each_body
def test_as_an_http_error(body, message, code):
    error = json.loads(translate_error(500, json.dumps(body).encode()).body)["error"]
    assert (error["message"], error["code"]) == (message, code)


@each_body
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_in_a_stream(body, message, code, place):
    for relay, start in (
        (ChatToResponses(), chunk(content="a")),
        (ResponsesToChat(), text_delta("a")),
    ):
        last = payloads(run(relay, start, place % json.dumps(body).encode()))[-1]
        error = last.get("response", last)["error"]
        assert (error["message"], error["code"]) == (message, code)
        assert relay.outcome.reason is Reason.UPSTREAM_ERROR


@each_body
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_passthrough_judges_it_as_a_converter_does(body, message, code, place):
    for start, end in (chunk(content="a"), DONE), (text_delta("a"), lifecycle("completed")):
        relay = Passthrough()
        run(relay, start, place % json.dumps(body).encode(), end)
        assert relay.outcome.reason is Reason.UPSTREAM_ERROR


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_the_apis_own_error_fails_a_passthrough_that_has_seen_nothing_else(place):
    relay = Passthrough()
    run(relay, place % b'{"error": {"message": "No.", "code": "busy"}}')
    assert (relay.outcome.reason, relay.stats.error_code) == (Reason.UPSTREAM_ERROR, "busy")


@pytest.mark.parametrize("count", [1, 3])
def test_an_error_line_beside_the_first_data_fails_a_passthrough(count):
    chunks = [b"error: oops\n" + sse(chunk(content="a"))] * count + [sse(chunk("stop"), DONE)]
    relay = Passthrough()
    run(relay, *chunks)
    assert relay.outcome.reason is Reason.UPSTREAM_ERROR
    check_parity(Passthrough, chunks)
