import json
import pickle
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sse_events import BACKEND, AsyncStream, Stream, encode
from sse_events.llm import (
    Answer,
    AnswerError,
    AnswerStream,
    AsyncAnswerStream,
    ChatToResponses,
    Delta,
    Reason,
    ResponsesToChat,
    ToolCall,
    Usage,
)
from tests.llm.answer.drive import Source, answer_of, each_stream, read, read_chunks, run_async
from tests.llm.parity import SMUGGLED
from tests.llm.wire import (
    DONE,
    ROUGH_ERRORS,
    USAGE,
    call,
    chunk,
    event,
    function_call,
    lifecycle,
    message,
    run,
    sse,
    text_delta,
)

CHAT = [
    chunk(reasoning_content="Hm."),
    chunk(content="Hel"),
    chunk(content="lo"),
    chunk(refusal="No."),
    call(0, "a", "f", '{"x":'),
    call(1, "b", "g"),
    call(0, arguments="1}"),
    chunk("tool_calls", top={"usage": USAGE}),
    DONE,
]
RESPONSES = [
    lifecycle("created"),
    event("reasoning_summary_text.delta", output_index=0, delta="Hm."),
    text_delta("Hel", 1),
    text_delta("lo", 1),
    event("refusal.delta", output_index=1, content_index=1, delta="No."),
    event("output_item.added", output_index=2, item=function_call("a", "f")),
    event("function_call_arguments.delta", output_index=2, delta='{"x":'),
    event("output_item.added", output_index=3, item=function_call("b", "g")),
    event("function_call_arguments.delta", output_index=2, delta="1}"),
    lifecycle("completed", usage={"input_tokens": 7, "output_tokens": 5, "total_tokens": 12}),
]
each_protocol = pytest.mark.parametrize("payloads", [CHAT, RESPONSES], ids=["chat", "responses"])


@each_stream
@each_protocol
def test_both_protocols_give_the_same_deltas_and_answer(way, payloads):
    deltas, answer, _ = read(*payloads, way=way)
    assert deltas == [
        Delta("reasoning", "Hm."),
        Delta("text", "Hel"),
        Delta("text", "lo"),
        Delta("refusal", "No."),
        Delta("arguments", '{"x":', 0),
        Delta("arguments", "1}", 0),
        Delta("arguments", "{}", 1),
    ]
    assert answer == Answer(
        text="Hello",
        reasoning="Hm.",
        refusal="No.",
        calls=[ToolCall("a", "f", '{"x":1}'), ToolCall("b", "g", "{}")],
        finish_reason="tool_calls",
        usage=Usage(7, 5, 12),
        id="up-1",
        model="m-1",
        history=answer.history,
    )
    assert answer.calls[0].json() == {"x": 1}


def test_what_the_server_left_out_is_empty_or_none():
    answer = answer_of({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    assert answer == Answer(finish_reason="stop")


def test_a_delta_is_delivered_before_the_next_read():
    source = Source(map(sse, CHAT))
    assert [source.reads for _ in AnswerStream(Stream(source))] == [1, 2, 3, 4, 5, 7, 9]


@each_protocol
def test_the_answer_reads_on_from_where_a_loop_was_left(payloads):
    with AnswerStream(Stream(map(sse, payloads))) as stream:
        assert next(iter(stream)).text == "Hm."
        assert next(iter(stream)).text == "Hel"
        assert stream.answer() == answer_of(*payloads)
    assert stream.answer() is stream.answer()
    assert list(stream) == []


@pytest.mark.parametrize("way", ["asyncio", "trio"])
def test_an_async_answer_reads_on_from_where_a_loop_was_left(way):
    async def main():
        async with AsyncAnswerStream(AsyncStream(Source(map(sse, CHAT)))) as stream:
            async for _ in stream:
                break
            return await stream.answer()

    assert run_async(way, main) == answer_of(*CHAT)


def test_text_that_is_only_in_the_terminal_is_a_delta():
    deltas, answer, _ = read(lifecycle("completed", output=[message("Hi")]))
    assert (deltas, answer.text) == ([Delta("text", "Hi")], "Hi")


def test_a_limit_is_a_finish_reason_and_the_call_that_it_cut_is_left_out():
    answer = answer_of(call(0, "a", "f", "{}"), call(1, "b", "f", '{"x'), chunk("length"), DONE)
    assert (answer.finish_reason, answer.calls) == ("length", [ToolCall("a", "f", "{}")])
    assert [each["id"] for each in answer.history[0]["tool_calls"]] == ["a"]


def test_a_call_that_a_responses_limit_cut_is_left_out():
    output = [
        function_call("a", arguments="{}", status="completed"),
        {"type": "reasoning", "id": "rs", "encrypted_content": "e", "summary": []},
        function_call("b", arguments='{"x', status="incomplete"),
    ]
    answer = answer_of(lifecycle("incomplete", output=output))
    assert (answer.finish_reason, answer.calls) == ("length", [ToolCall("a", "f", "{}")])
    assert answer.history == output[:1]


@pytest.mark.parametrize(
    ("pieces", "texts"),
    [
        (["a\ud83d", "\ude00b"], ["a", "\U0001f600b"]),
        (["\ud83d", "x"], ["\ufffdx"]),
        (["\ude00é", "\ud83d"], ["\ufffdé", "\ufffd"]),
    ],
)
def test_deltas_and_text_are_whole_characters(pieces, texts):
    deltas, answer, _ = read(*(chunk(content=piece) for piece in pieces), chunk("stop"), DONE)
    assert ([delta.text for delta in deltas], answer.text) == (texts, "".join(texts))


@pytest.mark.parametrize(
    "opening",
    [
        [b": wait\n\n", b"data:\n\n"],
        [{"type": "keepalive"}] * 40,
        [encode("{}", event="ping")] * 40,
        [{"type": "codex.rate_limits"}],
    ],
)
@each_protocol
def test_what_comes_before_the_first_known_event_changes_nothing(opening, payloads):
    assert answer_of(*opening, *payloads) == answer_of(*payloads)


def test_a_responses_stream_may_have_its_types_only_in_the_event_field():
    delta = encode('{"delta":"Hi"}', event="response.output_text.delta")
    assert answer_of(delta, encode('{"response":{}}', event="response.completed")).text == "Hi"


@pytest.mark.parametrize("make", [lambda text: chunk(content=text), text_delta])
def test_deltas_take_the_fast_path(make):
    stream = AnswerStream(Stream([sse(*(make(f"{n} ") for n in range(50)))]))
    with pytest.raises(AnswerError) as caught:
        stream.answer()
    assert caught.value.partial.text.split() == [str(n) for n in range(50)]
    assert stream._reading._pipeline.payloads.fast_frames == (49 if BACKEND == "native" else 0)


@pytest.mark.parametrize(
    "delta",
    [
        {"content": "word"},
        {"reasoning": "word", "reasoning_details": [{"type": "reasoning.text", "text": "word"}]},
    ],
)
def test_memory_is_a_small_multiple_of_the_answer(delta):
    frames = [sse(chunk(**delta))] * 20_000 + [sse(chunk("stop"))]
    tracemalloc.start()
    try:
        answer = AnswerStream(Stream(frames)).answer()
        assert tracemalloc.get_traced_memory()[1] < 6 * len(answer.text + answer.reasoning)
    finally:
        tracemalloc.stop()


def test_switching_between_kinds_of_text_takes_no_memory():
    frames = [sse(chunk(content="a")), sse(chunk(reasoning="b"))] * 5000 + [sse(chunk("stop"))]
    tracemalloc.start()
    try:
        answer = AnswerStream(Stream(frames)).answer()
        assert tracemalloc.get_traced_memory()[1] < 10 * len(answer.text + answer.reasoning)
    finally:
        tracemalloc.stop()


# Choices


def choices(script):
    """A word is a chunk: its choice's index, then its text, or a full stop for a finish reason."""
    for word in script.split():
        index, text = int(word[0]), word[1:].rstrip(".")
        yield chunk("stop" if word.endswith(".") else None, choice={"index": index}, content=text)


@pytest.mark.parametrize(
    "script", ["0a 1b 2c 3.", "0a 1b 2c. 3", "1a 1b 1c 1.", "0 1a 1b 1c 0.", "0a 0b 1c 0. 0."]
)
def test_one_choice_is_read_whole_whatever_its_index_counts(script):
    answer = answer_of(*choices(script), DONE)
    assert (answer.text, answer.finish_reason) == ("abc", "stop")


@pytest.mark.parametrize(
    "payloads",
    [
        *map(choices, ["0a 1x 0b", "0a 0b 0. 1x", "0a 1x 0. 1.", "1x 1x 1x 0a", "0a. 1."]),
        [{"choices": [{"delta": {"content": text}, "finish_reason": "stop"} for text in "ax"]}],
    ],
)
def test_several_choices_are_an_error_that_says_so(payloads):
    error = read(*payloads, DONE).error
    assert (error.reason, "several choices" in error.message) == (Reason.MALFORMED, True)


@given(st.lists(st.integers(0, 2), max_size=8), st.permutations(range(3)), st.data())
def test_choices_are_never_mixed_into_an_answer_wherever_they_are_cut(order, last, data):
    words = [f"{index}{'abc'[index]}" for index in order]
    for index in last:
        after = max([at + 1 for at, word in enumerate(words) if word[0] == str(index)], default=0)
        words.insert(data.draw(st.integers(after, len(words))), f"{index}.")
    payloads = [*choices(" ".join(words)), DONE]
    for size in range(len(payloads) + 1):
        answer = read(*payloads[:size]).answer
        assert answer is None or len(set(answer.text)) <= 1


# Failures

SAYS_WHY = r'"finish_reason": "|response\.completed'
BEGUN = [chunk(content="Hel"), chunk(content="lo"), call(0, "a", "f", "{}")]
FAILURES = {
    "a reported error": ([{"error": {"message": "m"}}, DONE], Reason.UPSTREAM_ERROR),
    "an error field": ([b'error: {"message":"m"}\n\n', DONE], Reason.UPSTREAM_ERROR),
    "a failed finish": ([chunk("error"), DONE], Reason.UPSTREAM_ERROR),
    "invalid JSON": (["{", chunk("stop"), DONE], Reason.MALFORMED),
    "invalid UTF-8": ([sse(chunk(content="x")).replace(b'"x"', b'"\xff"')], Reason.MALFORMED),
    "an end between frames": ([], Reason.TRUNCATED),
    "an end inside a frame": ([sse(chunk("stop"))[:-1]], Reason.TRUNCATED),
    "[DONE] and no finish reason": ([DONE], Reason.TRUNCATED),
    "a large frame": ([chunk(content="x" * 2000), DONE], Reason.SIZE_LIMIT),
}


@each_stream
@pytest.mark.parametrize(("ending", "reason"), FAILURES.values(), ids=FAILURES)
def test_deltas_come_first_and_then_one_error_whose_partial_has_no_calls(way, ending, reason):
    deltas, _, error = read(*BEGUN, *ending, way=way, max_frame_bytes=1000)
    assert [delta.text for delta in deltas] == ["Hel", "lo", "{}"]
    assert (error.reason, error.partial) == (reason, Answer(text="Hello", id="up-1", model="m-1"))


@each_protocol
def test_every_cut_before_the_end_is_an_error(payloads):
    stream = sse(*payloads)
    said_why = next(each for each in payloads if re.search(SAYS_WHY, json.dumps(each)))
    whole = stream.index(sse(said_why)) + len(sse(said_why))
    for size in range(len(stream) + 1):
        error = read_chunks([stream[:size]]).error
        assert (error and error.reason) == (None if size >= whole else Reason.TRUNCATED), size


@each_stream
def test_the_output_limit_ends_an_endless_answer(way):
    endless = iter(lambda: sse(chunk(content="word ")), None)
    deltas, _, error = read_chunks(endless, way, max_output_bytes=1000)
    assert error.reason is Reason.OUTPUT_LIMIT
    assert error.partial.text == "word " * len(deltas)
    assert 800 < len(error.partial.text) <= 1000


@pytest.mark.parametrize(
    "payloads",
    [
        [{"error": {"message": "Slow\x1b down" + "." * 5000, "code": 429}}],
        [{"type": "error", "message": "Slow\x1b down", "code": "429", "sequence_number": 0}],
        [text_delta("a"), lifecycle("failed", error={"message": "Slow\x1b down", "code": "429"})],
    ],
)
def test_a_reported_error_keeps_its_code_and_a_bounded_message(payloads):
    error = read(*payloads).error
    assert (error.code, error.message[:10]) == ("429", "Slow\x1b down")
    assert len(error.message) <= 1024
    assert str(error).startswith(r"upstream_error: Slow\x1b down")
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


def test_an_error_is_raised_again_but_never_shows_the_answer():
    stream = AnswerStream(Stream([sse(chunk(content="secret"))]))
    for attempt in stream.answer, stream.answer, lambda: list(stream):
        with pytest.raises(AnswerError) as caught:
            attempt()
        assert "secret" not in f"{caught.value} {caught.value!r}"


FOREIGN = {
    "older Completions": [{"choices": [{"text": "a", "finish_reason": "stop"}]}, DONE],
}


@pytest.mark.parametrize(("name", "payloads"), FOREIGN.items(), ids=FOREIGN)
def test_another_protocol_is_named(name, payloads):
    error = read(*payloads).error
    assert (error.reason, name in error.message) == (Reason.MALFORMED, True)


@pytest.mark.parametrize("count", [1, 1000])
@pytest.mark.parametrize(
    "payload",
    ["tick", [1], {"price": 1}, {"id": "7"}, {"type": "edit"}, encode("{}", event="update")],
)
def test_a_stream_that_is_no_llms_is_soon_told_so(payload, count):
    source = Source([sse(payload)] * count)
    error = read_chunks(source).error
    assert "not an LLM's" in error.message
    assert error.reason is Reason.MALFORMED or count == 1
    assert source.reads <= 17


@pytest.mark.parametrize(
    ("body", "reason", "words"),
    [
        (b"", Reason.TRUNCATED, "before an answer began"),
        (b"<html>\n\n</html>\n\n", Reason.TRUNCATED, "before an answer began"),
        (sse(b": wait\n\n", DONE), Reason.TRUNCATED, "before an answer began"),
        (sse({"type": "codex.rate_limits"}), Reason.TRUNCATED, "before an answer began"),
        (sse('{"id":"x","choices":[{"de', *CHAT), Reason.MALFORMED, "The upstream sent"),
        (sse({"choices": 7}, *CHAT), Reason.MALFORMED, "The upstream sent"),
    ],
)
def test_an_early_failure_has_the_converters_reason(body, reason, words):
    run(relay := ChatToResponses(), body)
    error = read(body).error
    assert (error.reason, relay.outcome.reason) == (reason, reason)
    assert words in error.message


@each_stream
@pytest.mark.parametrize("begun", [[], [chunk(content="a")], [text_delta("a")]])
@pytest.mark.parametrize("report", ROUGH_ERRORS)
def test_the_providers_message_is_kept_however_roughly_it_is_sent(way, begun, report):
    error = read(*begun, report, way=way).error
    assert (error.reason, error.message) == (Reason.UPSTREAM_ERROR, "bad key")
    assert error.partial.text == "a" * len(begun)


def test_an_error_with_no_blank_line_counts_where_unfinished_frames_are_discarded():
    stream = Stream([sse(chunk("stop"), b'{"error":"bad key"}')], on_incomplete="discard")
    with pytest.raises(AnswerError, match="bad key"):
        AnswerStream(stream).answer()


@settings(max_examples=400)
@given(st.booleans(), st.integers(0, 9), st.integers(0, 200), st.sampled_from(SMUGGLED))
def test_a_damaged_stream_ends_as_its_conversion_does(is_chat, place, at, piece):
    frames = [sse(each) for each in (CHAT if is_chat else RESPONSES)]
    # The frame comes whole first, so that the damaged one meets a template.
    frame = frames[place := 1 + place % (len(frames) - 1)]
    frames[place : place + 1] = frame, frame, frame[:at] + piece + frame[at:]
    relay = ChatToResponses() if is_chat else ResponsesToChat()
    run(relay, *frames)
    error = read_chunks(frames).error
    assert (error and error.reason) == (relay.outcome.message and relay.outcome.reason)


@each_stream
def test_a_transports_error_is_raised_as_it_is(way):
    broken = ConnectionResetError()
    assert read_chunks([sse(chunk(content="a")), broken], way) == (
        [("text", "a", None)],
        None,
        broken,
    )


def test_after_a_transports_error_there_is_no_answer():
    stream = AnswerStream(Stream(Source([sse(chunk(content="a")), TimeoutError()])))
    with pytest.raises(TimeoutError):
        stream.answer()
    with pytest.raises(AnswerError) as caught:
        stream.answer()
    assert (caught.value.reason, caught.value.partial.text) == (Reason.BROKEN, "a")


# Closing


@pytest.mark.parametrize("taken", [0, 2])
def test_closing_early_ends_the_loop_and_leaves_no_answer(taken):
    source = Source(map(sse, CHAT))
    with AnswerStream(Stream(source)) as stream:
        deltas = iter(stream)
        for _ in range(taken):
            next(deltas)
    assert (list(deltas), source.reads, source.closes) == ([], taken, 1)
    with pytest.raises(AnswerError) as caught:
        stream.answer()
    assert caught.value.reason is Reason.CANCELLED


@pytest.mark.parametrize("way", ["asyncio", "trio"])
def test_closing_an_async_stream_early_ends_the_loop_and_leaves_no_answer(way):
    source = Source(map(sse, CHAT))

    async def main():
        stream = AsyncAnswerStream(AsyncStream(source))
        async for _ in stream:
            await stream.aclose()
        with pytest.raises(AnswerError) as caught:
            await stream.answer()
        return caught.value.reason

    assert (run_async(way, main), source.reads, source.closes) == (Reason.CANCELLED, 1, 1)


def test_a_stream_that_is_closed_behind_its_back_is_no_clean_end():
    inner = Stream(map(sse, CHAT))
    with pytest.raises(AnswerError, match="closed before"):
        [inner.close() for _ in AnswerStream(inner)]


def test_a_bad_option_closes_the_stream():
    source = Source([])
    with pytest.raises(ValueError, match="max_output_bytes"):
        AnswerStream(Stream(source), max_output_bytes=0)
    assert source.closes == 1


@pytest.mark.parametrize("first", ["__aenter__", "__anext__", "answer"])
def test_a_bad_option_closes_an_async_stream_at_the_first_await(first):
    stream = AsyncAnswerStream(AsyncStream(source := Source([])), max_output_bytes=0)
    with pytest.raises(ValueError, match="max_output_bytes"):
        run_async("asyncio", getattr(stream, first))
    assert source.closes == 1


def test_anything_but_its_own_kind_of_stream_is_refused():
    with pytest.raises(TypeError, match="open_stream"):
        AnswerStream(AsyncStream(Source([])))
    with pytest.raises(TypeError, match="aopen_stream"):
        AsyncAnswerStream(Stream([]))
