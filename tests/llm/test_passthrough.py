import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_events import encode
from sse_events.llm import Passthrough, Reason
from tests.llm.wire import DONE, USAGE, chunk, lifecycle, run, sse, text_delta

ANTHROPIC_USAGE = {"input_tokens": 4, "output_tokens": 1, "cache_read_input_tokens": 3}
ANTHROPIC = (
    {"type": "message_start", "message": {"id": "up-1", "model": "m-1", "usage": ANTHROPIC_USAGE}},
    {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "SECRET"}},
    {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"output_tokens": 5, "output_tokens_details": {"thinking_tokens": 2}},
    },
    {"type": "message_stop"},
)
GEMINI = (
    {"responseId": "up-1", "candidates": [{"content": {"parts": [{"text": "SECRET"}]}}]},
    {
        "modelVersion": "m-1",
        "candidates": [{"finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 7,
            "candidatesTokenCount": 3,
            "cachedContentTokenCount": 3,
            "thoughtsTokenCount": 2,
        },
    },
)
CHAT_DETAILS = {
    "prompt_tokens_details": {"cached_tokens": 3},
    "completion_tokens_details": {"reasoning_tokens": 2},
}
CHAT = chunk(content="SECRET"), chunk("stop", top={"usage": USAGE | CHAT_DETAILS})
RESPONSES_USAGE = {
    "input_tokens": 7,
    "output_tokens": 5,
    "input_tokens_details": {"cached_tokens": 3},
    "output_tokens_details": {"reasoning_tokens": 2},
}
RESPONSES = text_delta("SECRET"), lifecycle("completed", usage=RESPONSES_USAGE)
STREAMS = {"chat": CHAT, "responses": RESPONSES, "anthropic": ANTHROPIC, "gemini": GEMINI}
each_protocol = pytest.mark.parametrize("protocol", STREAMS)

pieces = [b"\xff", b"\r", b"\n", b"data: ", b"event: error", b"{", b"[DONE]", *map(sse, CHAT)]


@given(st.lists(st.sampled_from(pieces) | st.binary(max_size=40)))
def test_every_chunk_comes_back_as_it_is_and_nothing_is_added(chunks):
    relay = Passthrough(max_frame_bytes=300)
    for each in chunks:
        assert relay.feed(each) is each
        assert relay.keepalive() == b""
    assert relay.finish() == b""
    assert relay.stats.bytes == sum(map(len, chunks))
    assert relay.feed(b"late") == b"late"


@each_protocol
def test_identity_and_usage_are_seen_and_content_is_not(protocol):
    relay = Passthrough()
    run(relay, *STREAMS[protocol])
    s = relay.stats
    assert relay.outcome == (200, Reason.COMPLETED)
    assert (s.protocol, s.response_id, s.model) == (protocol, "up-1", "m-1")
    assert (s.input_tokens, s.output_tokens, s.cached_tokens, s.reasoning_tokens) == (7, 5, 3, 2)
    assert (s.saw_output, s.saw_terminal, s.saw_completion, s.saw_done) == (True, True, True, False)
    assert "SECRET" not in json.dumps(s.as_dict())
    assert not any(isinstance(value, dict | list) for value in s.as_dict().values())


@each_protocol
def test_an_llm_stream_without_its_ending_is_502(protocol):
    relay = Passthrough()
    run(relay, STREAMS[protocol][0])
    assert relay.outcome == (502, Reason.TRUNCATED)


@each_protocol
@pytest.mark.parametrize("before", [0, 1])
def test_an_llm_stream_that_reports_an_error_is_502(protocol, before):
    error = {"error": {"message": "m"}} | ({"type": "error"} if protocol == "anthropic" else {})
    relay = Passthrough()
    run(relay, *STREAMS[protocol][:before], error)
    assert relay.outcome == (502, Reason.UPSTREAM_ERROR)


@pytest.mark.parametrize(
    ("stream", "outcome"),
    [
        ([], (200, Reason.COMPLETED)),
        (["text", b"event: error\n", "mine"], (200, Reason.COMPLETED)),
        ([{"jsonrpc": "2.0", "error": {"message": "m"}}], (200, Reason.COMPLETED)),
        ([{"choices": ["tea", "coffee"]}, {"type": "error"}], (200, Reason.COMPLETED)),
        (["text", b"data: cut"], (502, Reason.TRUNCATED)),
        ([*CHAT, b"data: [DO"], (502, Reason.TRUNCATED)),
        ([CHAT[0], "not JSON", chunk("stop", content="\ud83d"), DONE], (200, Reason.COMPLETED)),
        ([chunk("length"), DONE], (200, Reason.INCOMPLETE)),
        ([b'error: {"code":400,"message":"m"}\n\n', DONE], (502, Reason.UPSTREAM_ERROR)),
        ([b"error: mine\n\n: error\n\n"], (200, Reason.COMPLETED)),
        ([text_delta("x"), lifecycle("completed", created_at="noon")], (200, Reason.COMPLETED)),
        ([text_delta("x"), DONE], (502, Reason.TRUNCATED)),
    ],
)
def test_the_outcome_follows_the_ending_that_the_protocol_has(stream, outcome):
    relay = Passthrough()
    run(relay, *stream)
    assert relay.outcome == outcome


def test_after_an_oversized_frame_it_forwards_and_stops_watching():
    relay = Passthrough(max_frame_bytes=300)
    stream = sse(CHAT[0], "x" * 400, CHAT[1])
    assert run(relay, stream) == stream
    stats = relay.stats
    assert (stats.stopped_watching, stats.disposition, stats.frames) == (True, "size_limit", 1)
    assert relay.outcome == (502, Reason.SIZE_LIMIT)
    run(feed := Passthrough(max_frame_bytes=300), "a", "x" * 400)
    assert feed.outcome == (200, Reason.COMPLETED)


@pytest.mark.parametrize(
    ("end", "status"),
    [
        (Passthrough.cancel, 499),
        (lambda relay: relay.fail(Reason.BROKEN), 502),
        (lambda relay: relay.fail(Reason.TIMEOUT), 504),
    ],
)
def test_an_interruption_counts_only_before_the_answer_is_whole(end, status):
    for stream, expected in (CHAT[:1], status), (CHAT, 200), ((*CHAT, DONE), 200):
        relay = Passthrough()
        relay.feed(sse(*stream))
        assert not end(relay)
        relay.finish()
        assert relay.outcome.status == expected


def test_frames_are_counted_and_timed_from_when_the_relay_was_made():
    relay = Passthrough(clock=iter([100, 101, 103, 110, 111]).__next__)
    for each in b": hi\n\n", sse(CHAT[1]), b"", b"event: ping\n" + sse("x"), sse(DONE) + b"da":
        relay.feed(each)
    relay.finish()
    s = relay.stats
    assert (s.frames, s.events, s.json_events, s.saw_done) == (4, 3, 1, True)
    assert (s.event_types, s.last_event_type) == ({"message": 2, "ping": 1}, "message")
    assert (s.time_to_first_byte, s.time_to_first_event, s.time_to_terminal) == (1, 3, 11)
    assert (s.longest_gap, s.disposition, s.discarded_bytes) == (7, "incomplete", 2)
    assert s.as_dict()["event_types.ping"] == 1


def test_stats_can_be_written_as_utf_8():
    relay = Passthrough()
    run(relay, lifecycle("\ud83d", id="a\ud83d", model="é" * 200) | {"output_index": 0})
    stats = relay.stats
    assert (stats.response_id, stats.model) == ("a?", "é" * 128)
    assert stats.event_types == {"response.?": 1}


def test_stats_do_not_grow_with_the_stream():
    relay = Passthrough()
    relay.feed(sse(chunk(top={"id": "i" * 10_000, "model": "m" * 10_000})))
    for number in range(1000):
        relay.feed(encode("x", event=f"{number}" + "e" * 1000) * 2)
    stats = relay.stats
    assert (len(stats.event_types), stats.event_types_truncated) == (64, True)
    assert set(stats.event_types.values()) == {1, 2}
    assert len(json.dumps(stats.as_dict())) < 8000
