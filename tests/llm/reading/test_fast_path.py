"""A run of deltas gives the bytes, stats and outcome that reading each frame in full gives."""

import json
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sse_events import encode
from sse_events.llm import ChatToResponses, Passthrough, ResponsesToChat
from sse_events.llm._protocol import _anthropic, _chat, _responses
from sse_events.llm._reading._payloads import PayloadReader
from tests.llm.wire import DONE, USAGE, call, chunk, event, lifecycle, message, sse, text_delta
from tests.shared import shared_files

NOT_UTF8 = "\udcff"
LOGPROBS = [{"token": "a", "logprob": -1}]
TEXTS = ["a", "é\n", "%s", "", "\ufffd", "\ud83d", NOT_UTF8]
ANY_FRAME = [b": ping\n\n", b"data:\n\n", b"data: {\n\n", DONE]
TOO_DEEP = b'data: {"x":' + b"[" * 1_000_000 + b"\n\n"
CHAT = [
    *(chunk(content=text) for text in TEXTS),
    *(chunk(content="b", **{name: "c"}) for name in ("refusal", "reasoning", "role", "unknown")),
    chunk(content="b", reasoning_content="c"),
    chunk(content="b", reasoning_text="c"),
    chunk(content="b", reasoning_details=[{"type": "reasoning.text", "text": "c"}]),
    chunk(content="b", tool_calls=[{"id": "c", "function": {"name": "f"}}]),
    chunk(content="b", function_call={"name": "f"}),
    chunk(content="b", reasoning_content="", tool_calls=[]),
    chunk(content="b", choice={"index": 1}),
    chunk(content="b", choice={"logprobs": {"content": LOGPROBS}}),
    chunk(content="b", choice={"error": {"message": "no"}}),
    chunk(content="b", top={"usage": USAGE}),
    chunk(content="b", top={"error": {"message": "no"}}),
    *(chunk(content="b", top={name: []}) for name in ("id", "model", "created")),
    {"choices": [{"delta": {"content": "b"}}, {"index": 1}]},
    {"choices": [], "x": {"usage": USAGE}},
    chunk(content="b", top={"x": {"usage": USAGE}}),
    chunk("length", content="b"),
    chunk(content=5),
    call(0, "c", "f", "{}"),
    encode(json.dumps(chunk(content="b")), event="named"),
]
RESPONSES = [
    *(text_delta(text) for text in TEXTS),
    text_delta("b", 1),
    text_delta("b", content_index=1),
    text_delta("b", item_id="other"),
    text_delta("b", logprobs=LOGPROBS),
    text_delta("b", logprobs=[]),
    text_delta(5),
    event("refusal.delta", output_index=0, delta="b"),
    event("reasoning_summary_text.delta", output_index=0, delta="b"),
    event("reasoning_summary_text.delta", output_index=0, summary_index=1, delta="b"),
    event("output_item.done", output_index=0, item=message("aab")),
    event("output_text.annotation.added", annotation={"type": "url_citation", "url": "u"}),
    lifecycle("completed", output=[message("aaab")]),
    encode(json.dumps(text_delta("b")), event="error"),
]


def carry(make, stream):
    relay = make(clock=lambda: 0)
    return relay.feed(stream), relay.finish(), relay.stats, relay.outcome


def check(make, stream):
    stream = stream.replace(json.dumps(NOT_UTF8).encode(), b'"\xff"')
    with_runs = carry(make, stream)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PayloadReader, "run", property(lambda _: None, lambda *_: None))
        assert with_runs == carry(make, stream)


@pytest.mark.parametrize(
    ("converter", "frames"), [(ChatToResponses, CHAT), (ResponsesToChat, RESPONSES)]
)
@settings(max_examples=300)
@given(data=st.data(), room=st.none() | st.integers(128, 140))
def test_any_frame_may_break_into_a_run(converter, frames, data, room):
    others = data.draw(st.lists(st.sampled_from(frames + ANY_FRAME), max_size=5))
    stream = sse(*(each for other in others for each in (frames[0], frames[0], other, other)))
    check(partial(converter, max_output_bytes=room), stream)
    check(Passthrough, stream)


@pytest.mark.parametrize(
    ("converter", "frames"), [(ChatToResponses, CHAT), (ResponsesToChat, RESPONSES)]
)
def test_each_frame_may_break_into_a_run(converter, frames):
    for other in [*frames, *ANY_FRAME, TOO_DEEP]:
        stream = sse(frames[0], frames[0], other, frames[0], frames[0])
        check(converter, stream)
        check(Passthrough, stream)


CLAUDE_START = {"type": "content_block_start"}
CLAUDE_DELTA = {"type": "content_block_delta", "delta": {"text": "a"}}
CITED = event(
    "output_text.annotation.added", output_index=1, annotation={"type": "url_citation", "url": "u"}
)
# What a run did or missed may show only in a later frame.
SEQUELS = {
    "a late id": [chunk(content="a", top={"id": ""}), chunk(content="b")],
    "a late model": [chunk(content="a", top={"model": ""}), chunk(content="b")],
    "late output": [text_delta(""), text_delta("a")],
    "usage after the finish reason": [
        chunk("stop", content="a"),
        chunk(content="b", top={"x": {"usage": USAGE}}),
    ],
    "usage in a delta": [
        CLAUDE_START,
        CLAUDE_DELTA,
        CLAUDE_DELTA | {"usage": {"output_tokens": 1}},
    ],
    "items told apart by id": [
        *(text_delta(id, None, item_id=id) for id in "ab"),
        event("output_text.done", item_id="b", text="b"),
    ],
    "summaries told apart by index": [
        *(event("reasoning_summary_text.delta", summary_index=n, delta="a") for n in (0, 1)),
        event("reasoning_summary_text.done", summary_index=1, text="a"),
    ],
    "a terminal that divides the text": [
        *[text_delta("a")] * 3,
        lifecycle("completed", output=[message("aa"), message("a")]),
    ],
    "a citation after text and reasoning": [
        *[event("reasoning_summary_text.delta", delta="a")] * 2,
        *[text_delta("é\n")] * 2,
        CITED,
        lifecycle("completed"),
    ],
}


@pytest.mark.parametrize("frames", SEQUELS.values(), ids=SEQUELS)
def test_a_run_leaves_the_same_state_behind(frames):
    for make in Passthrough, ChatToResponses, ResponsesToChat:
        check(make, sse(*frames))


@pytest.mark.parametrize("value", [0, "c", {"usage": USAGE}], ids=repr)
def test_a_run_heeds_every_field_that_a_full_reading_has(value):
    text, delta = chunk(content="a"), text_delta("a")
    for opening, shape, with_field in (
        ([text], _chat.Chunk, lambda field: text | field),
        ([text], _chat.Choice, lambda field: chunk(content="a", choice=field)),
        ([text], _chat.Delta, lambda field: chunk(**{"content": "a"} | field)),
        ([delta], _responses.Event, lambda field: delta | field),
        ([delta], _responses.Event, lambda field: text_delta("") | field),
        (
            [CLAUDE_START, CLAUDE_DELTA],
            _anthropic.AnthropicEvent,
            lambda field: CLAUDE_DELTA | field,
        ),
    ):
        for name in shape.__struct_fields__:
            for make in Passthrough, ChatToResponses, ResponsesToChat:
                check(make, sse(*opening, with_field({name: value}), opening[-1]))


def test_types_past_the_limit_are_not_counted_in_a_run():
    named = [encode("{}", event=f"type{n}") for n in range(64)]
    check(Passthrough, sse(*named, *[text_delta("a")] * 3))


@pytest.mark.parametrize("path", shared_files("streams/*/*.sse"))
def test_a_recording_is_carried_the_same(path):
    for make in Passthrough, ChatToResponses, ResponsesToChat:
        check(make, path.read_bytes())
