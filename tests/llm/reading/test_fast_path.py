"""The fast path fires on real streams, and gives the bytes, stats and outcome of a full reading."""

import json
import sys
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sse_events import BACKEND, encode
from sse_events.llm import ChatToResponses, Passthrough, ResponsesToChat, translate_request
from sse_events.llm._anthropic import _shapes as _anthropic
from sse_events.llm._chat import _shapes as _chat
from sse_events.llm._json._codec import loads
from sse_events.llm._responses import _shapes as _responses
from tests.llm.parity import SMUGGLED, check_parity
from tests.llm.wire import (
    DONE,
    USAGE,
    call,
    chunk,
    event,
    frames_of,
    function_call,
    lifecycle,
    message,
    sse,
    text_delta,
)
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


def check(make, stream, fast=0):
    """Check the stream whole and a frame a read, and that at least `fast` frames go fast."""
    stream = stream.replace(json.dumps(NOT_UTF8).encode(), b'"\xff"')
    taken = check_parity(make, [stream])
    assert check_parity(make, [frame.raw for frame in frames_of(stream)]) == taken
    assert taken >= fast if BACKEND == "native" else taken == 0


def exchange(to, stream):
    asks = {"input": "hi", "tools": [{"type": "custom", "name": "patch"}]}
    request = asks if to == "chat" else {"messages": [{"role": "user", "content": "hi"}]}
    return translate_request(request | {"model": "m", "stream": stream}, to=to).relay


def detail(text):
    return {"type": "reasoning.text", "text": text, "index": 0}


def likely(number):
    return [{"token": "t", "logprob": -number / 4, "bytes": [116] * number}]


def used(tokens):
    return {"prompt_tokens": 5, "completion_tokens": tokens}


def opened(item):
    return event("output_item.added", output_index=0, item=item | {"id": "i"})


def delta(stem, text, **fields):
    return event(f"{stem}.delta", output_index=0, delta=text, **{"item_id": "i"} | fields)


# For each upstream: what opens a run of deltas, and the delta for a text and a frame's number.
RUNS = {
    "chat": {
        "text": ([], lambda text, n: chunk(content=text)),
        "refusal": ([], lambda text, n: chunk(refusal=text)),
        "reasoning": ([], lambda text, n: chunk(content=None, reasoning_content=text)),
        "reasoning twice": (
            [],
            lambda text, n: chunk(reasoning=text, reasoning_details=[detail(text)]),
        ),
        "details alone": ([], lambda text, n: chunk(reasoning_details=[detail(text)])),
        "text in a part": ([], lambda text, n: chunk(content=[{"type": "text", "text": text}])),
        "reasoning in a part": (
            [],
            lambda text, n: chunk(content=[{"type": "thinking", "thinking": [{"text": text}]}]),
        ),
        "arguments": ([call(0, "c", "f")], lambda text, n: call(0, arguments=text)),
        "the name repeated": ([], lambda text, n: call(0, "", "f", text)),
        "id and name repeated": ([], lambda text, n: call(0, "c", "f", text)),
        "a custom tool's input": (
            [call(0, "c", "patch", '{"input":"')],
            lambda text, n: call(0, arguments=text),
        ),
        "a vendor's key": ([], lambda text, n: chunk(content=text, token_id=n + 1)),
        "usage in each chunk": ([], lambda text, n: chunk(content=text, top={"usage": used(n)})),
        "logprobs": (
            [],
            lambda text, n: chunk(content=text, choice={"logprobs": {"content": likely(n)}}),
        ),
        "a bare logprob": ([], lambda text, n: chunk(content=text, choice={"logprobs": -0.5 - n})),
        "a fresh call id": ([call(0, "c", "f")], lambda text, n: call(0, f"c{n}", arguments=text)),
        "a fresh call id, and usage": (
            [call(0, "c", "f", "{}"), call(1, "d", "f")],
            lambda text, n: call(1, f"d{n}", arguments=text) | {"usage": used(n)},
        ),
        "padding and a fresh id": (
            [],
            lambda text, n: chunk(content=text, top={"id": f"i{n}", "created": n, "p": "x" * n}),
        ),
    },
    "responses": {
        "text": ([], lambda text, n: delta("output_text", text, logprobs=[])),
        "summary": ([], lambda text, n: delta("reasoning_summary_text", text, summary_index=0)),
        "logprobs": ([], lambda text, n: delta("output_text", text, logprobs=likely(n))),
        "raw reasoning": ([], lambda text, n: delta("reasoning_text", text)),
        "arguments": (
            [opened(function_call("c"))],
            lambda text, n: delta("function_call_arguments", text),
        ),
        "a custom tool's input": (
            [opened({"type": "custom_tool_call", "call_id": "c", "name": "patch"})],
            lambda text, n: delta("custom_tool_call_input", text),
        ),
        "padding and a number": (
            [],
            lambda text, n: delta("output_text", text, sequence_number=n, obfuscation="x" * n),
        ),
        "a fresh item id": (
            [opened(message())],
            lambda text, n: delta("output_text", text, item_id=f"i{n}"),
        ),
        "a hosted tool's code": ([], lambda text, n: delta("code_interpreter_call_code", text)),
    },
}
ENDINGS = {"chat": [chunk("stop"), DONE], "responses": [lifecycle("completed")]}
each_run = pytest.mark.parametrize(
    ("upstream", "run"), [(upstream, run) for upstream, runs in RUNS.items() for run in runs]
)
WORDS = ["a", " b", "é😀", '\n"\\', "%s", "{}", "{}", "/"]


def relays(upstream):
    return Passthrough, exchange(upstream, stream=True), exchange(upstream, stream=False)


@each_run
@pytest.mark.parametrize("ascii", [True, False])
def test_every_delta_of_a_run_but_the_first_goes_fast(upstream, run, ascii):
    opening, make_delta = RUNS[upstream][run]
    deltas = [json.dumps(make_delta(text, n), ensure_ascii=ascii) for n, text in enumerate(WORDS)]
    # Usage that starts in mid-answer may be its last, and a first new id another answer's.
    slow = 2 if run in ("a fresh call id, and usage", "padding and a fresh id") else 1
    for make in relays(upstream):
        check(make, sse(*opening, *deltas, *ENDINGS[upstream]), fast=len(WORDS) - slow)


@pytest.mark.slow
@each_run
@settings(max_examples=25)
@given(
    at=st.integers(0, 400),
    in_text=st.booleans(),
    removed=st.integers(0, 1),
    smuggled=st.sampled_from(SMUGGLED),
)
def test_a_frame_that_is_changed_mid_stream_is_read_the_same(
    upstream, run, at, in_text, removed, smuggled
):
    opening, make_delta = RUNS[upstream][run]
    good = [sse(make_delta(text, n)) for n, text in enumerate("abc~")]
    at = good[3].index(b"~") if in_text else at % len(good[3])
    changed = good[3][:at] + smuggled + good[3][at + removed :]
    stream = sse(*opening, *good[:3], changed, changed, *good, *ENDINGS[upstream])
    for make in relays(upstream):
        check(make, stream, fast=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("converter", "frames"), [(ChatToResponses, CHAT), (ResponsesToChat, RESPONSES)]
)
@settings(max_examples=100)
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
        check(converter, stream, fast=1)
        check(Passthrough, stream, fast=1)


def chat_fragment(index, text):
    return call(index, f"c{index}", "f") if text is None else call(index, arguments=text)


def responses_fragment(index, text):
    if text is None:
        item = function_call(f"c{index}") | {"id": f"i{index}"}
        return event("output_item.added", output_index=index, item=item)
    return delta("function_call_arguments", text) | {"output_index": index, "item_id": f"i{index}"}


@pytest.mark.parametrize("calls", [2, 4])
@pytest.mark.parametrize(
    ("upstream", "fragment"), [("chat", chat_fragment), ("responses", responses_fragment)]
)
def test_interleaved_calls_go_fast(upstream, fragment, calls):
    frames = [fragment(index, text) for text in (None, *WORDS) for index in range(calls)]
    for make in relays(upstream)[1:]:
        check(make, sse(*frames, *ENDINGS[upstream]), fast=calls * (len(WORDS) - 1))


indexes, ids = st.sampled_from([0, 1, None]), st.sampled_from([None, "a", "b", "c"])
pieces = st.sampled_from(["{", "}", "{}", "x", ""])
FRAGMENTS = {
    "chat": st.builds(
        lambda fragment, usage: fragment | {"usage": usage},
        st.builds(call, indexes, ids, st.sampled_from([None, None, "f", "g"]), pieces),
        st.sampled_from([None, used(1), used(2)]),
    ),
    "responses": st.builds(
        lambda kind, index, id, text: event(
            kind,
            output_index=index,
            item_id=id,
            **{"delta": text} if "delta" in kind else {"item": function_call(id) | {"id": id}},
        ),
        st.sampled_from(
            ["output_item.added", "output_item.done", *["function_call_arguments.delta"] * 4]
        ),
        indexes,
        ids,
        pieces,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("upstream", FRAGMENTS)
@settings(max_examples=200)
@given(data=st.data())
def test_the_fragments_of_calls_may_come_in_any_order(upstream, data):
    few = data.draw(st.lists(FRAGMENTS[upstream], min_size=2, max_size=5))
    frames = data.draw(st.lists(st.sampled_from(few), min_size=8, max_size=16))
    check(exchange(upstream, stream=True), sse(*frames, *ENDINGS[upstream]))


def test_geminis_chunks_go_fast_with_their_usage():
    candidates = [[{"content": {"parts": [{"text": text}]}}] for text in WORDS]
    chunks = [
        {"candidates": each, "usageMetadata": {"totalTokenCount": n}}
        for n, each in enumerate(candidates)
    ]
    check(Passthrough, sse(*chunks), fast=len(WORDS) - 1)


CLAUDE_START = {"type": "content_block_start"}
CLAUDE_DELTA = {"type": "content_block_delta", "delta": {"text": "a"}}
CITED = event(
    "output_text.annotation.added", output_index=1, annotation={"type": "url_citation", "url": "u"}
)
THINNING = [
    each for odd in (("", LOGPROBS), ("b", []), ("b", [5])) for each in (("a", LOGPROBS), odd)
]
# What a run did or missed may show only in a later frame.
SEQUELS = {
    "a late id": [chunk(content="a", top={"id": ""}), chunk(content="b")],
    "a late model": [chunk(content="a", top={"model": ""}), chunk(content="b")],
    "late output": [text_delta(""), text_delta("a")],
    "usage after the finish reason": [
        chunk("stop", content="a"),
        chunk(content="b", top={"x": {"usage": USAGE}}),
    ],
    "usage that goes back, or is not usage": [
        chunk(content="a", top={"usage": usage})
        for usage in (used(1), used(2), used(1), None, used(3), {}, used(4), used("x"))
    ],
    "a fresh id that is another call's": [
        *(call(0, "c", "f"), call(1, "d", "f")),
        *(call(1, id, arguments="x") for id in ("e", "f", "c", "", "g", 5)),
    ],
    "a name that grows too long": [call(0, "c", "f"), *[call(0, "d", "g" * 300, "x")] * 6],
    "logprobs without text, and text without logprobs": [
        chunk(content=text, choice={"logprobs": {"content": logprobs}})
        for text, logprobs in THINNING
    ],
    "the same in Responses": [text_delta(text, logprobs=logprobs) for text, logprobs in THINNING],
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
    "an id that belongs to another item": [
        text_delta("a", 0, item_id="first"),
        *(text_delta("b", 1, item_id=id) for id in ("second", "fresh", "first")),
        event("output_text.done", output_index=0, item_id="first", text="abc"),
    ],
    "a second call that only its name shows": [
        call(0, None, "f", text) for text in ("{", "}", "{", "}")
    ],
    "a vendor's field that becomes empty": [chunk(content="a", token_id=n) for n in (1, 0, 0, 2)],
    "a vendor's usage that grows": [
        chunk("stop", content="a"),
        *({"choices": [], "x": {"usage": {"prompt_tokens": n}}} for n in (1, 2, 3)),
    ],
    "a time that changes before any output": [
        call(0, arguments="x") | {"id": "", "created": n} for n in (1, 2, 3)
    ],
    "reasoning that runs out beside logprobs": [
        chunk(reasoning=text, choice={"logprobs": {"content": [{"token": "t"}]}})
        for text in ("a", "b", "")
    ],
    "a delta that hid a response": [
        text_delta(text, response={"usage": {"output_tokens": 1}}) for text in ("a", "b", "")
    ],
    "a delta that hid a failure": [event("failed", delta=text) for text in ("a", "b", "")],
    "empty text between deltas": [
        *(chunk(reasoning=text) for text in ("a", "", "b", "")),
        *(chunk(content=text, reasoning="") for text in ("a", "", "b")),
        call(0, "c", "f", "{}"),
        chunk("stop"),
    ],
    "signed reasoning": [
        *[chunk(reasoning_details=[detail("a") | {"signature": "s"}])] * 3,
        chunk("stop"),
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


@pytest.mark.slow
@pytest.mark.parametrize("value", [0, "c", {"usage": USAGE}], ids=repr)
def test_a_run_heeds_every_field_that_a_full_reading_has(value):
    text, delta = chunk(content="a"), text_delta("a")
    for opening, shape, with_field in (
        ([text], _chat.Chunk, lambda field: text | field),
        ([text], _chat.Choice, lambda field: chunk(content="a", choice=field)),
        ([text], _chat.ChatDelta, lambda field: chunk(**{"content": "a"} | field)),
        ([delta], _responses.Event, lambda field: delta | field),
        ([delta], _responses.Event, lambda field: text_delta("") | field),
        (
            [CLAUDE_START, CLAUDE_DELTA],
            _anthropic.WatchedEvent,
            lambda field: CLAUDE_DELTA | field,
        ),
    ):
        for name in shape.__struct_fields__:
            for make in Passthrough, ChatToResponses, ResponsesToChat:
                odd = with_field({name: value})
                check(make, sse(*opening, odd, odd, opening[-1]))


def test_types_past_the_limit_are_not_counted_in_a_run():
    named = [encode("{}", event=f"type{n}") for n in range(64)]
    check(Passthrough, sse(*named, *[text_delta("a")] * 3))


@pytest.mark.parametrize("path", shared_files("streams/*/*.sse"))
def test_a_recording_is_carried_the_same(path):
    stream, protocol = path.read_bytes(), path.parent.name
    events = sum(frame.data is not None for frame in frames_of(stream))
    if protocol not in RUNS:
        return check(Passthrough, stream)
    for make in relays(protocol):
        check(make, stream, fast=0.9 * events if events >= 150 else 0)


@pytest.mark.parametrize(
    ("converter", "frame"),
    [
        (ChatToResponses, chunk(content="a", vendor=1)),
        (ChatToResponses, chunk("stop")),
        (ChatToResponses, {"type": "ping"}),
        (ResponsesToChat, lifecycle("completed", output=[message("a")])),
    ],
)
def test_a_frame_that_is_read_in_full_is_decoded_once(converter, frame, monkeypatch):
    data, decoded = json.dumps(frame).encode(), []
    relay = converter()
    for name, module in list(sys.modules.items()):
        if name.startswith("sse_events.") and getattr(module, "loads", None) is loads:
            monkeypatch.setattr(module, "loads", lambda *a: decoded.append(a[0]) or loads(*a))
    relay.feed(encode(data.decode()))
    assert decoded == [data]
