"""Each rule of reading Anthropic's Messages."""

import pytest

from sse_events import Stream, encode
from sse_events.llm import ChatToResponses, Delta, Reason, ResponsesToChat, ToolCall, Usage
from tests.llm.answer.drive import answer_of, each_stream, read
from tests.llm.answer_parity import check_every_cut, check_goes_fast, check_smuggling, moves
from tests.llm.anthropic.wire import (
    begin,
    check_against_sdk,
    delta,
    end,
    events,
    message,
    sse,
    start,
    stop,
    text,
    thinking,
    tool,
    whole,
)
from tests.llm.wire import run

PING = {"type": "ping"}
WEB = {"type": "web_search_result_location", "url": "https://a.example", "title": "A"}
SEARCH = tool('{"query"', ': "x"}', type="server_tool_use", id="srv_1", name="web_search")
RESULT = whole("web_search_tool_result", tool_use_id="srv_1", content=[])
FALLBACK = whole("fallback", to={"model": "m-2"}, **{"from": {"model": "m-1"}})
TURN = message(thinking("Hm", "m."), text("Hé", "!"), tool("", '{"a":', " 1}"), reason="tool_use")


def content(answer):
    return [block for turn in answer.history for block in turn["content"]]


def types(answer):
    return [block["type"] for block in content(answer)]


@each_stream
def test_a_turn_gives_deltas_calls_and_a_history(way):
    deltas, answer, _ = read(TURN, way=way)
    assert deltas == [
        *(Delta("reasoning", "Hm"), Delta("reasoning", "m.")),
        *(Delta("text", "Hé"), Delta("text", "!")),
        *(Delta("arguments", '{"a":', 0), Delta("arguments", " 1}", 0)),
    ]
    assert answer.calls == [ToolCall("toolu_1", "f", '{"a": 1}')]
    assert (answer.finish_reason, answer.usage) == ("tool_calls", Usage(7, 5, 12))
    blocks = [
        {"type": "thinking", "thinking": "Hmm.", "signature": "sig"},
        {"type": "text", "text": "Hé!"},
        {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"a": 1}},
    ]
    assert answer.history == [{"role": "assistant", "content": blocks}]


COMPACTION = (
    {"type": "compaction", "content": None},
    ("compaction_delta", {"content": "So far", "encrypted_content": "enc"}),
)
AS_THE_SDK = {
    "interleaved thinking": message(thinking("a"), SEARCH, RESULT, thinking("b"), text("c")),
    "redacted thinking": message(whole("redacted_thinking", data="xyz"), text("a")),
    "only a signature": message(thinking(), text("a")),
    "a call with no input": message(tool(""), tool(id="toolu_2"), reason="tool_use"),
    "an input in the start": message(tool(input={"a": [1]}, caller={"type": "direct"})),
    "deltas outrank that input": message(tool('{"b": 2}', input={"a": 1})),
    "text in the start": message(({"type": "text", "text": "a"}, ("text_delta", {"text": "b"}))),
    "an MCP tool": message(tool('{"a": 1}', type="mcp_tool_use", server_name="s"), text("a")),
    "a server's tool that starts with no input": message(
        ({"type": "server_tool_use", "id": "s", "name": "f"}, *tool('{"a": 1}')[1:]), text("a")
    ),
    "a compaction": message(COMPACTION, text("a")),
    "citations": message(text("é😀 "), text("b", "c", citations=[WEB, WEB | {"title": "B"}])),
    "a fallback": message(text("a"), FALLBACK, text("b")),
    "a call in message_start": sse(
        begin(content=[tool(input={"a": 1})[0]], stop_reason="tool_use"), {"type": "message_stop"}
    ),
    "interleaved blocks": sse(
        begin(),
        *(start(0, tool()[0]), start(1, tool(id="toolu_2")[0])),
        *(delta(i % 2, "input_json_delta", partial_json=p) for i, p in enumerate("{{  }}")),
        *(stop(0), stop(1), *end("tool_use")),
    ),
}


@pytest.mark.parametrize("body", AS_THE_SDK.values(), ids=AS_THE_SDK)
def test_the_answer_is_the_sdks(body):
    check_against_sdk(answer_of(body), body)


def test_a_block_that_stops_incomplete_is_dropped():
    call = start(1, tool()[0]), delta(1, "input_json_delta", partial_json="{}")
    rest = stop(1, incomplete=True), start(1, FALLBACK[0]), stop(1), *end()
    answer = answer_of(sse(begin(), *events(text("a")), *call, *rest))
    assert content(answer) == [{"type": "text", "text": "a"}, FALLBACK[0]]
    assert (answer.text, answer.reasoning, answer.calls, answer.citations) == ("a", "", [], [])
    assert (answer.id, answer.model, answer.usage) == ("msg_1", "m-2", Usage(7, 5, 12))
    assert answer.raw_usage == {"input_tokens": 7, "output_tokens": 5}


def test_a_tool_that_the_server_runs_is_history_and_no_call():
    deltas, answer, _ = read(message(SEARCH, RESULT, tool("{}"), reason="tool_use"))
    assert deltas == [Delta("arguments", "{}", 0)]
    assert types(answer) == ["server_tool_use", "web_search_tool_result", "tool_use"]


def test_unknown_events_deltas_and_blocks_do_no_harm():
    new = {"type": "hologram", "text": [1], "id": {}}, ("hologram_delta", {"beam": 1})
    others = PING, {"type": "news", "delta": 1}, {"type": "news"}, encode("{}"), b": hi\n\n"
    answer = answer_of(sse(PING, begin(), *others, *events(new, text("a")), *end()))
    assert content(answer) == [new[0], {"type": "text", "text": "a"}]


def test_the_event_field_and_the_type_each_stand_in_for_the_other():
    unnamed = b"".join(encode(frame.text) for frame in Stream([TURN]))
    untyped = TURN.replace(b'data: {"type":', b'data: {"kind":')
    assert answer_of(unnamed) == answer_of(untyped) == answer_of(TURN)


def test_an_emoji_that_is_cut_between_deltas_is_one_character():
    answer = answer_of(message(text("\ud83d", "\ude00"), text("a", citations=[WEB])))
    assert content(answer)[0]["text"] == "😀"
    assert answer.citations[0][2:4] == (1, 2)


@pytest.mark.parametrize(
    ("citation", "url", "title"),
    [
        (WEB, "https://a.example", "A"),
        ({"type": "char_location", "document_title": "D", "start_char_index": 9}, None, "D"),
        ({"type": "search_result_location", "source": "kb://1", "title": None}, "kb://1", None),
    ],
)
def test_a_citation_spans_its_block(citation, url, title):
    answer = answer_of(message(thinking("x"), text("é"), text("ab", citations=[citation])))
    assert answer.citations == [(url, title, 1, 3, citation)]


def test_think_tags_shift_citations_and_leave_the_history_as_written():
    body = message(text("<thi", "nk>a</think>"), text("b", citations=[WEB]))
    answer = read(body, think_tags=True).answer
    assert (answer.reasoning, answer.text, answer.citations[0][2:4]) == ("a", "b", (0, 1))
    assert answer.history == answer_of(body).history


def test_a_servers_tool_and_hidden_thinking_move_the_answer_but_empty_deltas_do_not():
    query, empty = (delta(0, "input_json_delta", partial_json=each) for each in ("a", ""))
    work = start(0, SEARCH[0]), query, query, start(1, RESULT[0]), start(2, thinking()[0])
    hidden = delta(2, "thinking_delta", thinking="", estimated_tokens=50)
    idle = (
        PING,
        empty,
        delta(2, "thinking_delta", thinking=""),
        delta(2, "signature_delta", signature=""),
    )
    assert moves(sse(begin(), *work, hidden, *idle))[1:] == [True] * 6 + [False] * 4


# Usage


def test_the_input_has_the_cached_tokens_and_the_end_need_not_repeat_them():
    first = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    last = {
        "input_tokens": None,
        "output_tokens": 9,
        "output_tokens_details": {"thinking_tokens": 4},
    }
    answer = answer_of(sse(begin(first), *events(text("a")), *end(usage=last)))
    assert answer.usage == Usage(123, 9, 132, 100, 20, 4)
    assert answer.raw_usage == last | first


def test_cached_tokens_are_not_added_twice_to_a_proxys_count():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "prompt_tokens": 103}
    assert answer_of(sse(begin(usage), *end())).usage == Usage(103, 5, 108, 100)


def test_a_cut_answer_has_the_input_of_its_start_and_no_count_of_its_output():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "output_tokens": 1}
    assert read(sse(begin(usage))).error.partial.usage == Usage(103, None, None, 100)


# Endings


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        *(("end_turn", "stop"), ("stop_sequence", "stop"), (None, "stop")),
        *(("max_tokens", "length"), ("model_context_window_exceeded", "length"), ("new", "length")),
        *(("pause_turn", "pause"), ("compaction", "pause"), ("refusal", "content_filter")),
    ],
)
def test_each_stop_reason(reason, finish):
    answer = answer_of(message(text("a"), reason=reason))
    assert (answer.finish_reason, types(answer)) == (finish, ["text"])


@pytest.mark.parametrize("reason", ["schema_enforcement_failed", "server_timeout"])
def test_a_stop_reason_that_is_a_failure_is_its_code(reason):
    error = read(message(tool("{}"), reason=reason)).error
    assert (error.reason, error.code, error.retryable) == (Reason.UPSTREAM_ERROR, reason, True)
    assert (error.partial.calls, error.partial.usage) == ([], Usage(7, 5, 12))


def test_a_pause_keeps_the_tool_that_the_server_has_yet_to_run():
    answer = answer_of(message(tool(type="server_tool_use"), reason="pause_turn"))
    assert (answer.finish_reason, answer.calls) == ("pause", [])
    assert content(answer)[0]["input"] == {}


def test_a_servers_tool_with_a_broken_input_stays_with_its_result():
    answer = answer_of(message(tool('{"q', type="server_tool_use"), RESULT, text("a")))
    assert (answer.finish_reason, types(answer)[:2]) == (
        "stop",
        ["server_tool_use", RESULT[0]["type"]],
    )


def test_a_pause_may_come_in_message_start():
    body = sse(begin(content=[RESULT[0]], stop_reason="pause_turn"), {"type": "message_stop"})
    assert answer_of(body).finish_reason == "pause"


def test_a_refusal_gives_its_explanation_and_no_empty_message():
    deltas, answer, _ = read(message(reason="refusal", stop_details={"explanation": "No."}))
    assert (deltas, answer.refusal, answer.history) == ([Delta("refusal", "No.")], "No.", [])


def test_an_empty_text_block_does_not_go_back():
    assert types(answer_of(message(text(), tool("{}")))) == ["tool_use"]


@pytest.mark.parametrize("has_stop", [True, False])
@pytest.mark.parametrize(
    "last",
    [
        *(tool('{"a": "b', id="cut"), tool("", id="cut")),
        *(tool('{"q', type="server_tool_use"), thinking("a", signature=None)),
    ],
)
def test_a_block_that_the_token_limit_cut_is_no_call_and_no_history(last, has_stop):
    blocks = list(events(tool(""), last))
    answer = answer_of(sse(begin(), *blocks[: None if has_stop else -1], *end("max_tokens")))
    assert (answer.finish_reason, answer.calls) == ("length", [ToolCall("toolu_1", "f", "{}")])
    assert types(answer) == ["tool_use"]


def test_a_whole_call_at_the_token_limit_stays():
    assert len(answer_of(message(tool('{"a": 1}'), reason="max_tokens")).calls) == 1


def test_thinking_from_a_server_that_signs_nothing_goes_back():
    assert types(answer_of(message(thinking("a", signature=None), text("b"))))[0] == "thinking"


def test_a_cut_input_is_cut_whatever_the_stop_reason():
    answer = answer_of(message(tool('{"a": [1'), reason="tool_use"))
    assert (answer.finish_reason, answer.calls, answer.history) == ("length", [], [])


@pytest.mark.parametrize("input", ["{'a': 1}", "[1]", '{"a": 1e999}'])
def test_an_input_that_is_no_object_goes_back_wrapped(input):
    answer = answer_of(message(tool(input), reason="tool_use"))
    assert answer.calls[0].arguments == input
    assert content(answer)[0]["input"] == {"invalid_arguments": input}


def test_calls_with_no_id_get_ids_that_the_history_has():
    answer = answer_of(message(tool(id=None), tool(id="")))
    ids = [call.id for call in answer.calls]
    assert ids == [block["id"] for block in content(answer)]
    assert len(set(filter(None, ids))) == 2


def test_a_fallback_drops_what_the_api_refuses_from_the_model_before_it():
    unanswered = tool(type="server_tool_use", id="srv_2")
    before = thinking("a"), text("b"), SEARCH, RESULT, unanswered, tool(id="old")
    answer = answer_of(message(*before, FALLBACK, thinking("c"), tool(id="new")))
    assert [call.id for call in answer.calls] == ["new"]
    assert types(answer) == [
        *("text", "server_tool_use", "web_search_tool_result"),
        *("fallback", "thinking", "tool_use"),
    ]


# Failures


@pytest.mark.parametrize(
    ("kind", "retryable"),
    [
        *((f"{each}_error", True) for each in ("overloaded", "api", "rate_limit", "timeout")),
        *((f"{each}_error", False) for each in ("invalid_request", "authentication", "billing")),
        *((each, False) for each in ("permission_error", "not_found_error", "request_too_large")),
    ],
)
@pytest.mark.parametrize("said", ["", "a"])
def test_an_error_event_raises(kind, retryable, said):
    before = [begin(), *events(text(said))] if said else []
    error = read(sse(*before, {"type": "error", "error": {"type": kind, "message": "Oh"}})).error
    assert (error.reason, error.message, error.partial.text) == (Reason.UPSTREAM_ERROR, "Oh", said)
    assert error.retryable is retryable
    assert error.code == ("context_length_exceeded" if "large" in kind else kind)


@pytest.mark.parametrize("step", [13, pytest.param(1, marks=pytest.mark.slow)])
def test_a_cut_stream_raises_wherever_it_is_cut(step):
    check_every_cut(TURN, step)


MALFORMED = {
    "a delta with no start": [begin(), delta(0, "text_delta", text="a")],
    "text that is no string": [begin(), *events(text(1))],
    "a call with no name": [begin(), *events(tool(name=None))],
    "a second message": [begin(), *events(text("a")), begin(id="msg_2")],
    "a lost beginning": [start(1, text()[0])],
    "another protocol": [begin(), encode('{"choices": [{"delta": {"content": "a"}}]}')],
}


@pytest.mark.parametrize("before", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_stream_raises(before):
    assert read(sse(*before, *end())).error.reason is Reason.MALFORMED


BIG = "x" * 300
GROWING = {
    "text": [text(*[BIG] * 40)],
    "a server tool's input": [tool(*[BIG] * 40, type="server_tool_use")],
    "results": [whole("web_search_tool_result", content=BIG)] * 40,
    "containers": [whole("web_search_tool_result", content=[[]] * 300)],
    "signatures": [thinking(signature=BIG)] * 40,
    "citations": [text("a", citations=[{"cited_text": BIG}] * 40)],
    "empty blocks": [whole("new")] * 200,
}


@pytest.mark.parametrize("blocks", GROWING.values(), ids=GROWING)
def test_all_that_is_kept_counts_toward_the_limit(blocks):
    assert read(message(*blocks), max_output_bytes=10_000).error.reason is Reason.OUTPUT_LIMIT


@pytest.mark.parametrize("converter", [ChatToResponses, ResponsesToChat])
def test_no_converter_takes_it(converter):
    run(relay := converter(), TURN)
    assert (relay.outcome.status, relay.stats.saw_output) == (502, False)


# The fast path


def test_each_kind_of_delta_goes_fast_after_its_first():
    pieces = ["a", "é\n", "b", "c"]
    blocks = thinking(*pieces), text(*pieces), tool(*pieces), tool(*pieces, type="server_tool_use")
    check_goes_fast(message(*blocks), 12)


@pytest.mark.parametrize("block", [text, thinking, tool])
def test_nothing_breaks_out_of_a_template(block):
    others = b'","signature":"x', b'","stop_reason":"refusal', b'"},"index":1,"x":{"y":"'
    check_smuggling(message(block("a", "b", "@", "c")), b"@", *others)
