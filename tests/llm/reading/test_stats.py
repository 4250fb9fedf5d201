"""What the stats say of a stream that went slowly or wrong, and that none of it is content."""

import json
from dataclasses import fields

import pytest

from sse_events import BACKEND
from sse_events.llm import (
    ChatToResponses,
    Passthrough,
    Reason,
    ResponsesToChat,
    Stats,
    translate_request,
)
from tests.llm.parity import check_parity
from tests.llm.wire import DONE, call, chunk, event, payloads, run, sse, text_delta

TEXT = sse(chunk(content="x"))
each_relay = pytest.mark.parametrize("make", [Passthrough, ChatToResponses])


def converter_for_a_body():
    return translate_request(b'{"input": "hi"}', to="chat").relay()


@each_relay
@pytest.mark.parametrize(
    ("chunks", "gaps"),
    [
        ({5: TEXT}, (None, 0, 0)),
        ({5: TEXT * 2}, (0, 0, 0)),
        ({5: TEXT, 12: TEXT, 14: TEXT, 15: TEXT[:9]}, (2, 7, 7)),
        ({5: TEXT, 6: TEXT, 9: TEXT * 2}, (0, 3, 3)),
        ({5: TEXT, 8: b": busy\n\n", 9: TEXT}, (1, 3, 3)),
        ({1: TEXT, 2: TEXT, 3: TEXT[:9], 4: TEXT[9:20], 5: TEXT[20:]}, (3, 3, 1)),
        ({1: TEXT + TEXT[:9], 2: TEXT[9:20], 3: TEXT[20:], 4: TEXT}, (1, 2, 1)),
    ],
)
def test_frame_gaps_are_between_complete_frames_however_they_trickle_in(make, chunks, gaps):
    relay = make(clock=iter([0, *chunks]).__next__)
    for each in chunks.values():
        relay.feed(each)
    stats = relay.stats
    assert (stats.last_frame_gap, stats.longest_frame_gap, stats.longest_gap) == gaps
    check_parity(make, list(chunks.values()))


@each_relay
@pytest.mark.parametrize(
    ("payload", "code"),
    [
        ({"error": {"code": "rate_limit", "type": "t", "message": "SECRET"}}, "rate_limit"),
        (
            {"error": {"code": 400, "type": "exceed_context_size_error"}},
            "exceed_context_size_error",
        ),
        ({"error": {"code": 503, "status": "UNAVAILABLE"}}, "UNAVAILABLE"),
        ({"error": {"code": 502}}, "502"),
        ({"error": {"code": "SECRET was not found", "type": "t"}}, "t"),
        ({"error": {"code": "SECRET" * 20}}, None),
        ({"error": "SECRET"}, None),
        ({"error": {"code": "c"}, "usage": "unreadable"}, "c"),
        (chunk("error", choice={"error": {"code": "c"}}), "c"),
        (chunk("network_error: SECRET"), "network_error"),
    ],
)
def test_a_reported_error_leaves_its_code_and_no_prose(make, payload, code):
    run(relay := make(), TEXT, payload, {"error": {"code": "later"}})
    assert (relay.outcome.reason, relay.stats.error_code) == (Reason.UPSTREAM_ERROR, code)
    assert "SECRET" not in json.dumps(relay.stats.as_dict())


def test_an_error_in_a_json_body_leaves_its_code():
    run(relay := converter_for_a_body(), b'{"error": {"code": "c"}}')
    assert relay.stats.error_code == "c"


DEEP = b'{"choices":[{"delta":{"SECRET":%b}}]}' % (b"[" * 100_000 + b"]" * 100_000)
NOT_JSON = {
    "not JSON": b'{"SECRET": x}',
    "invalid UTF-8": b'{"SECRET": "\xff"}',
    "nested too deep": DEEP,
}
WRONG_SHAPES = {
    "wrong shape": b'{"SECRET": 1}',
    "wrong shape at choices[0].index": b'{"choices": [{"index": "SECRET"}]}',
    "wrong shape at usage.input_tokens_details": b'{"usage": {"input_tokens_details": "SECRET"}}',
}


@pytest.mark.parametrize(
    ("make", "cause"),
    [(Passthrough, cause) for cause in NOT_JSON]
    + [(ChatToResponses, cause) for cause in NOT_JSON | WRONG_SHAPES],
)
def test_the_first_malformed_frame_leaves_its_number_and_cause(make, cause):
    bad = b"data: %b\n\n" % (NOT_JSON | WRONG_SHAPES)[cause]
    run(relay := make(), TEXT * 3, b": busy\n\n", bad, "later", DONE)
    assert (relay.stats.malformed_frame, relay.stats.malformed_cause) == (5, cause)


@pytest.mark.parametrize(("cause", "body"), (NOT_JSON | WRONG_SHAPES).items(), ids=lambda _: "")
def test_a_malformed_json_body_has_a_cause_and_no_number(cause, body):
    run(relay := converter_for_a_body(), body)
    assert (relay.stats.malformed_frame, relay.stats.malformed_cause) == (None, cause)


@pytest.mark.parametrize(
    ("make", "stream"),
    [
        (Passthrough, ["any text"]),
        (ChatToResponses, [TEXT, DONE, "after the terminal"]),
        (ResponsesToChat, [text_delta("x"), event("of_its_own", delta=[1])]),
    ],
)
def test_what_a_protocol_allows_is_not_malformed(make, stream):
    run(relay := make(), *stream)
    assert (relay.stats.malformed_frame, relay.stats.malformed_cause) == (None, None)


@pytest.mark.parametrize("make", [ChatToResponses, ResponsesToChat])
def test_json_nested_100_000_deep_is_refused_as_too_deep(make):
    last = payloads(run(relay := make(), b"data: %b\n\n" % DEEP))[-1]
    assert relay.outcome == (502, Reason.MALFORMED)
    assert "nested too deep" in last.get("response", last)["error"]["message"]


def test_as_dict_has_every_field_and_is_a_copy():
    stats = Stats(event_types={"ping": 1})
    flat = stats.as_dict()
    stats.event_types["ping"] = 2
    assert flat.pop("event_types.ping") == 1
    assert flat.keys() == {each.name for each in fields(Stats)} - {"event_types"}


@each_relay
def test_a_vendors_usage_after_the_finish_reason_is_read_each_time_it_comes(make):
    chunks = [chunk(content="x", top={"x": {"usage": {"prompt_tokens": n}}}) for n in (1, 2, 3)]
    run(relay := make(), TEXT, chunk("stop"), *chunks)
    assert relay.stats.input_tokens == 3


@pytest.mark.parametrize(
    "make_chunk",
    [
        lambda n: call(n % 2, f"c{n}", "f", "{}"),
        lambda n: chunk(content="x", choice={"logprobs": -n}),
    ],
)
def test_a_passthrough_takes_any_delta_by_the_fast_path_once_it_has_seen_output(make_chunk):
    chunks = [sse(make_chunk(n)) for n in range(20)]
    assert check_parity(Passthrough, chunks) == (19 if BACKEND == "native" else 0)


def test_output_after_many_empty_deltas_is_seen():
    run(relay := Passthrough(), *[chunk(content="")] * 5, chunk(content="x"))
    assert relay.stats.saw_output
