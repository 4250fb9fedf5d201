"""Each rule of reading Gemini's stream."""

from itertools import chain, repeat

import pytest

from sse_events import Frame
from sse_events.llm import (
    ChatToResponses,
    Delta,
    Passthrough,
    Reason,
    ResponsesToChat,
    Usage,
)
from tests.llm.answer.drive import answer_of, each_stream, read, read_chunks
from tests.llm.answer_parity import (
    check_every_cut,
    check_goes_fast,
    check_parity,
    check_smuggling,
    moves,
)
from tests.llm.gemini.wire import (
    STOP,
    call,
    check_against_sdk,
    chunk,
    piece,
    streamed_call,
    thought,
)
from tests.llm.wire import DONE, run, sse

CODE = {"executableCode": {"language": "PYTHON", "code": "1"}}
OUTPUT = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}}
IMAGE = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}
SIGNED = {"text": "", "thoughtSignature": "c2ln"}
TURN = sse(
    *(chunk(thought("Hm")), chunk(thought("m."), "Hé"), chunk("!")),
    *(chunk(call("f", "c2ln", id="c1", args={"a": 1})), STOP),
)


def parts(answer):
    return [part for turn in answer.history for part in turn["parts"]]


@each_stream
def test_a_turn_gives_deltas_calls_and_a_history(way):
    deltas, answer, _ = read(TURN, way=way)
    assert deltas == [
        *(Delta("reasoning", "Hm"), Delta("reasoning", "m.")),
        *(Delta("text", "Hé"), Delta("text", "!"), Delta("arguments", '{"a": 1}', 0)),
    ]
    assert (answer.finish_reason, answer.calls) == ("tool_calls", [("c1", "f", '{"a": 1}')])
    sent = [thought("Hmm."), {"text": "Hé!"}, call("f", "c2ln", id="c1", args={"a": 1})]
    assert answer.history == [{"role": "model", "parts": sent}]


AS_THE_SDK = {
    "a signature on an empty part": [chunk("a"), chunk("b"), chunk(SIGNED, finish="STOP")],
    "signed text stays apart": [chunk("a"), chunk(SIGNED | {"text": "b"}), chunk("c"), STOP],
    "two signatures": [chunk(SIGNED | thought("a")), chunk(SIGNED | thought("b"), "c"), STOP],
    "only a signature": [chunk({"thoughtSignature": "c2ln"}), chunk("a"), STOP],
    "parallel calls": [chunk(call("f", "c2ln", args={}), call("f", args={}), finish="STOP")],
    "code that the server ran": [chunk("a"), chunk(CODE), chunk(OUTPUT), chunk("b"), STOP],
    "a finish between its rounds": [chunk(CODE, finish="STOP"), chunk(OUTPUT, "a"), STOP],
    "a finish in every chunk": [chunk("a", finish="STOP"), chunk("b", finish="STOP")],
    "an image": [chunk("a", IMAGE, "b"), STOP],
    "partial arguments": [*streamed_call(piece("$.a", 1)), *streamed_call(), STOP],
}


@pytest.mark.parametrize("chunks", AS_THE_SDK.values(), ids=AS_THE_SDK)
def test_the_answer_is_the_sdks(chunks):
    check_against_sdk(answer_of(*chunks), sse(*chunks))


def test_calls_with_no_id_get_ids_that_do_not_go_back():
    answer = answer_of(chunk(call("f"), call("f", args=None), finish="STOP"))
    assert len({each.id for each in answer.calls if each.id}) == 2
    assert [each.arguments for each in answer.calls] == ["{}", "{}"]
    assert parts(answer) == [call("f", args={})] * 2


def test_a_proxys_nulls_heartbeats_and_done_change_nothing():
    nulls = {"functionCall": None, "thought": None}
    chunks = chunk({"text": "a"} | nulls), {}, {"type": "ping"}, chunk("b", index=0), STOP, DONE
    assert parts(answer_of(*chunks)) == [{"text": "ab"}]


def test_the_input_has_tool_results_and_the_output_has_thoughts():
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 80,
        "toolUsePromptTokenCount": 20,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 7,
        "totalTokenCount": 132,
    }
    answer = answer_of(chunk("a", finish="STOP"), {"usageMetadata": usage})
    assert (answer.usage, answer.raw_usage) == (Usage(120, 12, 132, 80, None, 7), usage)


def test_think_tags_leave_the_history_as_written():
    chunks = chunk("<thi"), chunk("nk>a</think>"), chunk("b"), chunk(SIGNED | {"text": "c"}), STOP
    answer = read(*chunks, think_tags=True).answer
    assert (answer.reasoning, answer.text) == ("a", "bc")
    assert answer.history == answer_of(*chunks).history


def test_a_servers_tool_moves_the_answer_but_empty_chunks_do_not():
    idle = chunk(""), chunk(groundingMetadata={}), chunk(call(willContinue=True))
    work = chunk(CODE), chunk(OUTPUT), chunk(call("f", willContinue=True))
    assert moves(sse(chunk("a"), *work, *idle))[1:] == [True] * 3 + [False] * 3


# Citations


def web(name):
    return {"web": {"uri": f"https://{name}.example", "title": name}}


def grounded(chunks=(), *supports):
    supports = [{"segment": segment, "groundingChunkIndices": at} for segment, *at in supports]
    return chunk(groundingMetadata={"groundingChunks": chunks, "groundingSupports": supports})


def cited(*chunks):
    answer = answer_of(*chunks, STOP)
    return [(c.title, c.end and answer.text[c.start : c.end]) for c in answer.citations]


def test_offsets_in_bytes_become_characters_of_the_text():
    sources = grounded(
        [web("a"), web("b"), web("c")],
        ({"endIndex": 6}, 0),
        ({"startIndex": 7, "endIndex": 13}, 1, 0, 9, -1),
    )
    chunks = chunk(thought("é")), chunk("é😀 "), sources, chunk(CODE, OUTPUT, "日本.")
    assert cited(*chunks) == [("a", "é😀"), ("b", "日本"), ("a", "日本"), ("c", None)]
    raw = web("a") | {"segment": {"endIndex": 6}, "groundingChunkIndices": [0]}
    assert answer_of(*chunks, STOP).citations[0] == ("https://a.example", "a", 0, 2, raw)


@pytest.mark.parametrize("second", [[web("b")], [web("a"), web("b")]])
def test_sources_count_across_chunks_whether_or_not_they_repeat(second):
    first, last = grounded([web("a")], ({"endIndex": 1}, 0)), grounded(second, ({"endIndex": 2}, 1))
    assert cited(chunk("xy"), first, last) == [("a", "x"), ("b", "xy")]


@pytest.mark.parametrize(
    ("segment", "text"),
    [({"endIndex": 2, "text": "cd"}, "cd"), ({"text": "zz"}, None), ({"endIndex": 99}, None)],
)
def test_a_segments_own_text_outranks_its_offsets(segment, text):
    assert cited(chunk("é", CODE, OUTPUT, "cd"), grounded([web("a")], (segment, 0))) == [
        ("a", text)
    ]


@pytest.mark.parametrize("name", ["citationSources", "citations"])
def test_recited_text_is_cited(name):
    source = {"startIndex": 2, "endIndex": 4, "uri": "https://a.example", "license": "mit"}
    answer = answer_of(chunk("éab", finish="STOP", citationMetadata={name: [source]}))
    assert answer.citations == [("https://a.example", None, 1, 3, source)]


# Endings

BLOCKED = {"promptFeedback": {"blockReason": "OTHER"}}
FILTERS = "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY MODEL_ARMOR"
ENDINGS = [
    (chunk(finish="STOP"), "stop"),
    (chunk(finish="MAX_TOKENS", content={"role": "model"}), "length"),
    *((chunk(finish=each), "length") for each in ("OTHER", "TOO_MANY_TOOL_CALLS", "NEW")),
    *((chunk(finish=each), "content_filter") for each in FILTERS.split()),
    (BLOCKED, "content_filter"),
]


@pytest.mark.parametrize(("last", "finish"), ENDINGS)
def test_an_answer_with_no_parts_ends_as_a_passthrough_judges_it(last, finish):
    answer = answer_of(last)
    assert (answer.finish_reason, answer.history) == (finish, [])
    run(relay := Passthrough(), sse(last))
    assert relay.outcome.reason is (Reason.COMPLETED if finish == "stop" else Reason.INCOMPLETE)


@pytest.mark.parametrize(
    ("reason", "retryable"),
    [
        *(("NO_IMAGE", True), ("MALFORMED_FUNCTION_CALL", True), ("UNEXPECTED_TOOL_CALL", True)),
        *(("MISSING_THOUGHT_SIGNATURE", False), ("PUP_LIMITED_DISABLED", False)),
    ],
)
def test_a_finish_reason_that_is_a_failure_is_its_code(reason, retryable):
    last = chunk(finish=reason, finishMessage="Oh", usage={"promptTokenCount": 3})
    error = read(last).error
    assert (error.reason, error.code, error.message) == (Reason.UPSTREAM_ERROR, reason, "Oh")
    assert (error.retryable, error.partial.usage) == (retryable, Usage(3))
    run(relay := Passthrough(), sse(last))
    assert relay.outcome.reason is Reason.UPSTREAM_ERROR


@pytest.mark.parametrize(
    ("code", "status", "retryable"),
    [
        *((503, "UNAVAILABLE", True), (429, "RESOURCE_EXHAUSTED", True), (500, "INTERNAL", True)),
        *((400, "INVALID_ARGUMENT", False), (403, "PERMISSION_DENIED", False)),
    ],
)
@pytest.mark.parametrize("is_bare", [False, True])
def test_an_error_in_mid_stream_raises(code, status, retryable, is_bare):
    frame = sse({"error": {"code": code, "message": "Oh", "status": status}})
    error = read(chunk("a"), Frame(frame).data if is_bare else frame).error
    assert (error.reason, error.message, error.partial.text) == (Reason.UPSTREAM_ERROR, "Oh", "a")
    assert error.retryable is retryable


def test_a_proxys_error_object_raises():
    error = read(chunk("a"), {"object": "error", "message": "Oh", "type": "BadRequestError"}).error
    assert (error.reason, error.message) == (Reason.UPSTREAM_ERROR, "Oh")


@pytest.mark.parametrize("step", [13, pytest.param(1, marks=pytest.mark.slow)])
def test_a_cut_stream_raises_wherever_it_is_cut(step):
    check_every_cut(TURN, step)
    check_every_cut(sse(chunk(CODE, finish="STOP"), chunk(OUTPUT), chunk("a"), STOP), step)


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk("a", finish="STOP"), chunk("b")],
        [chunk("a", finish="FINISH_REASON_UNSPECIFIED")],
        [chunk("a"), DONE],
    ],
)
def test_only_a_finish_reason_after_the_last_output_ends_it(chunks):
    assert read(*chunks).error.reason is Reason.TRUNCATED


def left_open(chunks, way):
    """Read a body that has only heartbeats after these chunks."""
    return read_chunks(chain([sse(*chunks)], repeat(b": ping\n\n")), way, idle_timeout=0.05)


@pytest.mark.slow
@each_stream
@pytest.mark.parametrize(
    "chunks", [[chunk("a"), STOP], [chunk("a", finish="MAX_TOKENS")], [BLOCKED]]
)
def test_a_body_that_stays_open_after_the_finish_reason_is_no_timeout(chunks, way):
    assert left_open(chunks, way).answer == answer_of(*chunks)


NOT_THE_END = {
    "no finish reason": [chunk("a")],
    "before any output": [STOP],
    "between a tool's rounds": [chunk(CODE, finish="STOP")],
    "in every chunk": [chunk("a", finish="STOP"), chunk("b", finish="STOP")],
}


@pytest.mark.parametrize("chunks", NOT_THE_END.values(), ids=NOT_THE_END)
def test_a_stall_after_an_early_stop_is_a_timeout(chunks):
    assert left_open(chunks, "sync").error.reason is Reason.TIMEOUT


def test_another_responses_chunk_ends_a_finished_answer():
    first = chunk("a", finish="STOP", usage={"promptTokenCount": 1})
    second = chunk("b", finish="MAX_TOKENS", usage={"promptTokenCount": 2}) | {"responseId": "r-2"}
    assert answer_of(first, second) == answer_of(first)
    assert answer_of(chunk("a"), second).text == "ab"
    usage = {"usageMetadata": {"promptTokenCount": 3}, "responseId": "r-2"}
    assert answer_of(first, usage).usage == Usage(3)


def test_the_prompts_ratings_may_come_alone():
    ratings = [{"category": "HARM_CATEGORY_HARASSMENT", "probability": "NEGLIGIBLE"}]
    assert answer_of({"promptFeedback": {"safetyRatings": ratings}}, chunk("a"), STOP).text == "a"


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk("a", finish="STOP"), chunk("b", index=1, finish="STOP")],
        [{"candidates": STOP["candidates"] * 2}],
    ],
)
def test_several_candidates_are_refused(chunks):
    error = read(*chunks).error
    assert (error.reason, "candidateCount" in error.message) == (Reason.MALFORMED, True)


@pytest.mark.parametrize(
    "bad", [chunk({"text": 1}), chunk(call(args={"a": 1})), chunk(1), {"choices": [{}]}]
)
def test_a_malformed_stream_raises(bad):
    assert read(chunk("a"), bad, STOP).error.reason is Reason.MALFORMED


BIG = "x" * 300
GROWING = {
    "text": [chunk(BIG)] * 40,
    "images": [chunk({"inlineData": {"data": BIG}})] * 40,
    "signatures": [chunk(call("f", BIG))] * 40,
    "arguments": streamed_call(*[piece("$.a", BIG, True)] * 40),
    "arguments out of order": streamed_call(*[piece("$.a", BIG)] * 40),
    "sources": [grounded([web(BIG)])] * 40,
    "one source, cited often": [grounded([web(BIG)], ({}, *[0] * 40))],
}


@pytest.mark.parametrize("chunks", GROWING.values(), ids=GROWING)
def test_all_that_is_kept_counts_toward_the_limit(chunks):
    assert read(*chunks, STOP, max_output_bytes=10_000).error.reason is Reason.OUTPUT_LIMIT


@pytest.mark.parametrize("converter", [ChatToResponses, ResponsesToChat])
def test_no_converter_takes_it(converter):
    run(relay := converter(), TURN)
    assert (relay.outcome.status, relay.stats.saw_output) == (502, False)


# The fast path


def test_text_and_thoughts_go_fast_while_the_usage_grows():
    said = [*map(thought, "abc"), *"def"]
    usages = [{"candidatesTokenCount": 9 + i, "thoughtsTokenCount": 1} for i in range(6)]
    body = sse(*(chunk(part, usage=usage) for part, usage in zip(said, usages, strict=True)), STOP)
    check_goes_fast(body, 4)
    assert answer_of(body).usage.output_tokens == 15


@pytest.mark.parametrize(
    "each",
    [
        *(chunk("a", IMAGE), chunk("a", "a"), chunk("a", call("f")), chunk(SIGNED | {"text": "a"})),
        chunk("a", citationMetadata={"citations": [{"uri": "u"}]}),
    ],
)
def test_a_chunk_with_more_than_text_is_read_in_full(each):
    assert check_parity(sse(*[each] * 3, STOP)) == 0


def test_nothing_breaks_out_of_a_template():
    others = b'","thought":true,"x":"', b'","thoughtSignature":"x', b'"},{"text":"x'
    check_smuggling(sse(*map(chunk, "ab@c"), STOP), b"@", *others)
