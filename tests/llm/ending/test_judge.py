"""The rules of an ending, on small streams. All that ask the judge must agree."""

import json
import tracemalloc

import pytest

from sse_events import Stream
from sse_events.llm import AnswerError, AnswerStream, ChatToResponses, Passthrough, Reason
from sse_events.llm._watcher import Watcher
from tests.llm import answer_parity
from tests.llm.answer.protocols import (
    Anthropic,
    Chat,
    Gemini,
    Responses,
    block_delta,
    candidate,
    each_protocol,
    named,
)
from tests.llm.ending.parties import PATHS, WHOLE, verdict, verdicts
from tests.llm.parity import check_parity
from tests.llm.wire import (
    DONE,
    USAGE,
    call,
    chunk,
    event,
    lifecycle,
    run,
    sse,
    without_finish_reasons,
)

CUT, RESTARTED = Reason.TRUNCATED, Reason.MALFORMED
A, STOP, COUNTED = chunk(content="a"), chunk("stop"), {"choices": [], "usage": USAGE}
RUNNING = A | {"usage": USAGE}


def under(id, finish=None, **delta):
    return chunk(finish, top={"id": id}, **delta)


def choice(index, finish=None, **delta):
    return chunk(finish, choice={"index": index}, **delta)


def said(id, *texts):
    return [under(id, role="assistant", content=text) for text in texts]


def timed(second):
    return chunk(top={"id": f"c-{second}", "created": second}, role="assistant", content="a")


CHAT = {
    "[DONE] while the reason is null": ([A, A, A, DONE], CUT),
    "[DONE] after closing usage": ([A, A, A, COUNTED, DONE], WHOLE),
    "[DONE] after usage in the last chunk": ([A, A, A, RUNNING, DONE], WHOLE),
    "[DONE] after running usage": ([RUNNING, RUNNING, RUNNING, DONE], CUT),
    "[DONE] after usage and more text": ([A, A, RUNNING, RUNNING, DONE], CUT),
    "[DONE] from a server with no such field": ([without_finish_reasons(sse(A, A)), DONE], WHOLE),
    "closing usage alone": ([A, COUNTED], CUT),
    "text after the finish reason": ([A, STOP, A, A, A, DONE], CUT),
    "a line end after the finish reason": ([A, STOP, chunk(content="\n")], WHOLE),
    "a second finish reason after more text": ([A, STOP, A, STOP], WHOLE),
    "an index that counts": ([choice(0, content="a"), choice(1, "stop", content="b"), DONE], WHOLE),
    "the first of two choices": ([A, choice(1, content="b"), STOP], CUT),
    "a choice that has only begun": ([A, choice(1, role="assistant", content=""), A, STOP], CUT),
    "a choice that begins after the first": ([A, STOP, choice(1, content="\n")], CUT),
    "a first choice that begins late": ([choice(1, content="a"), chunk(), choice(1, "stop")], CUT),
    "a count that goes on to the usage": ([A, STOP, choice(1) | {"usage": USAGE}], WHOLE),
    "an empty chunk after the finish reason": ([A, STOP, chunk()], WHOLE),
    "a second answer": (
        [*said("1", ""), under("1", content="It is 4"), *said("2", "", "It is 42."), STOP, DONE],
        RESTARTED,
    ),
    "a second answer in one chunk": ([*said("1", *"abc"), *said("2", "d"), STOP], RESTARTED),
    "a second answer after one chunk": (
        [*said("1", "a"), *said("2", "b"), under("2", "stop")],
        RESTARTED,
    ),
    "two answers of one chunk each": (
        [*said("1", "It is 4"), under("2", "stop", role="assistant", content="It is 42.")],
        RESTARTED,
    ),
    "a second answer with no role": ([A, A, STOP, under("2", "stop", content="b")], RESTARTED),
    "a new id and a finish reason in every chunk": (
        [under(id, "stop", content="a") for id in "123"],
        WHOLE,
    ),
    "a new id": ([*said("1", ""), *[under(id, content="a") for id in "11223"], STOP], WHOLE),
    "a new id and the role in every chunk": ([*(said(id, "a")[0] for id in "1234"), STOP], WHOLE),
    "heartbeats under their own id": ([A, A, *said("ping", "", ""), A, A, A, STOP], WHOLE),
    "a last chunk under a proxy's id": ([A, A, under("2", "stop", role="assistant")], WHOLE),
    "ids that are the time": ([*map(timed, [2 * 10**9] * 3 + [2 * 10**9 + 1] * 3), STOP], WHOLE),
}


@pytest.mark.parametrize(("stream", "expected"), CHAT.values(), ids=CHAT)
def test_a_chat_stream_has_one_verdict(stream, expected):
    frames = [sse(each) for each in stream]
    assert verdict("chat", *frames) == expected
    for make in Passthrough, ChatToResponses:
        check_parity(make, frames)


@pytest.mark.parametrize(("last", "expected"), [([], CUT), ([choice(1, "stop")], WHOLE)])
def test_each_of_several_choices_must_finish(last, expected):
    stream = sse(*[A, choice(1, content="b")] * 2, STOP, *last, DONE)
    assert verdicts("chat", [stream])[1] == {expected}


def test_a_spoken_answer_ends_with_the_time_at_which_its_sound_expires():
    sound = sse(chunk(audio={"data": "AA"}))
    assert verdicts("chat", [sound, sse(chunk(audio={"expires_at": 1}), DONE)])[0] == {WHOLE}
    assert verdicts("chat", [sound, sse(DONE)])[0] == {CUT}


def test_gemini_says_stop_between_the_rounds_of_its_own_tools():
    code = candidate({"executableCode": {"code": "1"}}, finishReason="STOP")
    result = candidate({"codeExecutionResult": {"output": "1"}})
    for half in [code], [code, result], [code, result, Gemini.text("It")]:
        assert verdict("gemini", *half) is CUT
        assert verdict("gemini", *half, Gemini.ending(), cause=Reason.TIMEOUT) == WHOLE


def test_a_stop_in_every_chunk_proves_nothing_unless_the_body_ends():
    stream = [candidate({"text": "a"}, finishReason="STOP")] * 4
    assert verdict("gemini", *stream) == WHOLE
    assert verdict("gemini", *stream, cause=Reason.TIMEOUT) is Reason.TIMEOUT


def test_a_finish_reason_that_is_repeated_moves_the_answer_once():
    two = sse({"candidates": [{"content": {"parts": [{"text": "a"}]}}] * 2})
    check_parity(Passthrough, [two, *[candidate(finishReason="STOP")] * 3])


@pytest.mark.parametrize("later", ["", " "])
@pytest.mark.parametrize(
    "calls", [str, lambda text: [{"arguments": text}]], ids=["a string", "with no function"]
)
def test_calls_of_an_odd_shape_move_the_answer_only_while_they_have_text(calls, later):
    frames = [sse(chunk(tool_calls=calls(text))) for text in ("a", "b", "c", later, later)]
    check_parity(Passthrough, frames)


def partial_args(text):
    piece = {"jsonPath": "$.a", "stringValue": text, "willContinue": True}
    return candidate({"functionCall": {"partialArgs": [piece], "willContinue": True}})


def signed_arguments(text):
    return call(0, "c", "f", text, extra_content={"signature": "s"})


@pytest.mark.parametrize(
    ("piece", "texts", "moves"),
    [(partial_args, "a   ", 1), (partial_args, " abc", 3), (signed_arguments, "a   ", 4)],
)
def test_whether_a_piece_moves_the_answer_does_not_depend_on_the_one_before(piece, texts, moves):
    relay = Passthrough()
    run(relay, *map(piece, texts))
    assert relay.stats.progress_frames == moves


def test_a_delta_that_says_nowhere_what_it_is_makes_no_template():
    block = named("content_block_start", index=0, content_block={"type": "text", "text": ""})
    deltas = [sse({"delta": {"type": "text_delta", "text": text}}) for text in " a"]
    check_parity(Passthrough, [sse(block), *deltas])


def test_a_return_to_an_earlier_choice_is_seen_among_calls_that_interleave():
    piece = {"function_call": {"name": "f", "arguments": "{}"}}
    body = sse(*(choice(index, **piece) for index in (0, 1, 0, 0)))
    answer_parity.check_parity(body)
    with pytest.raises(AnswerError, match="several choices"):
        AnswerStream(Stream([body])).answer()


def test_choices_that_share_their_chunks_and_their_text_must_each_finish():
    both = A | {"choices": [A["choices"][0] | {"index": index} for index in (0, 1)]}
    frames = [*map(sse, (A, both, both, choice(1, "stop"), COUNTED))]
    check_parity(Passthrough, frames)
    relay = Passthrough()
    run(relay, *frames)
    assert relay.outcome.reason is CUT


def test_message_stop_does_not_stand_in_for_a_promised_stop_reason():
    start = named("message_start", message={"type": "message", "stop_reason": None})
    block = named("content_block_start", index=0, content_block={"type": "text", "text": "a"})
    assert verdict("anthropic", start, block, named("message_stop")) is CUT


@each_protocol
@pytest.mark.parametrize("body", [b"", sse(DONE), b": ping\n\n" + named("ping")])
def test_a_request_for_an_answer_that_brings_none_was_cut(protocol, body):
    assert verdict(protocol.name, body) is CUT


@each_protocol
@pytest.mark.parametrize(
    "beat",
    [b"data: ping\n\n", b"data: Keep-Alive\r\n\r\n", b"event: ping\ndata: 2026-01-01 10:00\n\n"],
)
def test_a_heartbeat_in_plain_text_neither_spoils_nor_moves_an_answer(protocol, beat):
    half = beat + protocol.opening + protocol.text("a")
    assert verdict(protocol.name, half, beat, protocol.ending()) is WHOLE
    assert verdict(protocol.name, half, beat) is CUT
    (relay := Passthrough()).feed(half)
    before = relay.stats.progress_frames
    relay.feed(beat)
    assert (relay.stats.progress_frames, relay.stats.malformed_cause) == (before, None)


@pytest.mark.parametrize(
    "frame",
    [
        b"event: ping\ndata: {}\n" + sse(A),
        b"event: ping\ndata: 10:00\n" + sse(A),
        b"data: ping\n" + sse(A),
        b"data: ping" + b" " * 40 + b"failed\n\n",
        b"event: delta\ndata: ping\n\n",
    ],
)
def test_what_only_begins_as_a_heartbeat_is_not_dropped_in_silence(frame):
    readers, relays = verdicts("chat", [sse(A), frame, sse(STOP, DONE)])
    assert Reason.MALFORMED in readers & relays


def test_an_error_whose_text_is_ping_is_an_error():
    frame = b"event: error\ndata: ping\n\n"
    assert verdict("chat", frame, sse(A, STOP, DONE)) is Reason.UPSTREAM_ERROR


def test_claude_on_vertex_is_asked_for_an_answer():
    assert Watcher("/v1/projects/p/models/claude:streamRawPredict?x=1").end().reason is CUT


@each_protocol
def test_half_an_error_after_the_finish_reason_is_not_passed_over(protocol):
    stream = protocol.opening + protocol.text("a") + protocol.ending()
    stream = stream.removesuffix(sse(DONE)).removesuffix(named("message_stop"))
    if protocol is not Responses:  # Its last event closes the stream.
        assert verdict(protocol.name, stream, b'data: {"error":{"mess') is Reason.UPSTREAM_ERROR


NO_ANSWERS = {
    "an agent's event": {"content": {"parts": []}, "author": "a", "usageMetadata": {"a": 1}},
    "a prefix in common": {"type": "response.ready", "id": 1},
    "a poll": {"choices": [{"label": "tea", "delta": 3}]},
    "a load": {"cpu": 1, "usage": 0.5},
    "an election": {"candidates": [{"content": "text"}]},
    "a chat app's event": {"type": "message_start", "message": {"id": "1", "role": "assistant"}},
}


@pytest.mark.parametrize("payload", NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_another_kind_of_stream_is_never_judged(payload):
    watcher = Watcher()
    watcher.feed(sse(payload, payload))
    assert (watcher.end(), watcher.stats.progress_frames) == (None, None)
    run(relay := Passthrough(), payload, {"error": {"message": "x"}}, DONE)
    assert relay.outcome.reason is Reason.COMPLETED


COMPLETION = {"choices": [{"message": {"content": "a"}, "finish_reason": "stop"}], "usage": USAGE}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (json.dumps(COMPLETION), "This is JSON"),
        (json.dumps(COMPLETION | {"pad": "x" * 100_000}, indent=1) + "\n\n", "This is JSON"),
        ('{"message":{"content":"a"},"done":false}\n' * 3, "This is JSON"),
        ('data: {"type":"text-delta","delta":"a"}\n\n', "not an LLM's stream"),
        (sse(NO_ANSWERS["an agent's event"]).decode(), "not an LLM's stream"),
    ],
    ids=["a body", "a large body", "NDJSON", "another protocol", "an agent"],
)
def test_what_is_no_answers_stream_is_named_and_not_retried(body, cause):
    with pytest.raises(AnswerError, match=cause) as caught:
        AnswerStream(Stream([body.encode()])).answer()
    assert not caught.value.retryable


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("chat", COMPLETION),
        ("responses", {"status": "completed", "usage": {"input_tokens": 7, "output_tokens": 5}}),
        (
            "anthropic",
            {"stop_reason": "end_turn", "usage": {"input_tokens": 7, "output_tokens": 5}},
        ),
        ("gemini", {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 5}}),
    ],
)
@pytest.mark.parametrize("layout", ["%s", "%s\n", "%s\n\n", "\n \n\n%s"])
def test_a_passthrough_counts_an_answer_that_was_not_streamed(protocol, body, layout):
    run(relay := Passthrough(path=PATHS[protocol]), (layout % json.dumps(body, indent=1)).encode())
    assert (relay.outcome.status, relay.stats.input_tokens, relay.stats.output_tokens) == (
        200,
        7,
        5,
    )


def arguments(text):
    return event("function_call_arguments.delta", output_index=0, delta=text)


SHELL = event("shell_call_output_content.delta", output_index=0, delta={"stdout": "a"})
MOVEMENT = {
    "white space in Chat's arguments": (Chat, call(0, "c", "f", " \n"), False),
    "white space in Responses' arguments": (Responses, arguments(" \n"), False),
    "white space in Gemini's arguments": (Gemini, partial_args(" \n"), False),
    "white space in Anthropic's text": (Anthropic, block_delta(0, "text_delta", text="\n"), False),
    "a role and no text": (Chat, chunk(role="assistant", content="", channel="final"), False),
    "in_progress": (Responses, lifecycle("in_progress"), False),
    "arguments": (Chat, call(0, "c", "f", " 1"), True),
    "sound": (Chat, chunk(audio={"data": "AA"}), True),
    "a server's tool": (Chat, chunk(executed_tools=[{"output": "a"}]), True),
    "a shell's output": (Responses, SHELL, True),
    "a signature": (Anthropic, block_delta(0, "signature_delta", signature="s"), True),
}


@pytest.mark.parametrize(("protocol", "payload", "moves"), MOVEMENT.values(), ids=MOVEMENT)
def test_output_and_progress_move_an_answer_and_white_space_does_not(protocol, payload, moves):
    relay, frame = Passthrough(), sse(payload)
    relay.feed(protocol.opening + protocol.text("a"))
    before = relay.stats.progress_frames
    for _ in range(5):
        relay.feed(frame)
    assert relay.stats.progress_frames - before == 5 * moves


def test_watching_takes_no_more_memory_as_a_stream_goes_on():
    watcher = Watcher()

    def peak(indexes):
        tracemalloc.start()
        for index in indexes:
            watcher.feed(
                sse(chunk(content="a" * 99, top={"id": f"{index}"}, choice={"index": index}))
            )
        try:
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    peak(range(200))
    assert peak(range(200, 1200)) < 30_000
