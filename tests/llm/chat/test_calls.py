"""A Chat upstream's call is marked done once, and only if it is whole."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_events.llm import ChatToResponses, Reason, translate_request
from tests.llm.contract import check_contract
from tests.llm.parity import check_parity
from tests.llm.sdk import validate
from tests.llm.wire import DONE, USAGE, ask_chat, call, chunk, run, sse, without_finish_reasons

TOOLS = [
    {"type": "function", "name": "f"},
    {"type": "custom", "name": "patch"},
    {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
]


def convert(*stream, finish="tool_calls", **choice):
    """The outcome's reason, the calls that are marked done, and the last response."""
    relay = ask_chat(tools=TOOLS, stream=True)()
    stream = sse(*stream, chunk(finish, choice=choice), DONE)
    output = run(relay, stream if finish else without_finish_reasons(stream))
    validate(output)
    events = check_contract(relay, output)
    done = [each["item"] for each in events if each["type"] == "response.output_item.done"]
    calls = [item for item in done if "call_id" in item]
    return relay.outcome.reason, calls, events[-1]["response"]


def in_pieces(*pieces, index=0, id="c", name="f"):
    return [call(index, id, name), *(call(index, arguments=piece) for piece in pieces)]


def done_arguments(*stream):
    reason, done, _ = convert(*stream)
    assert reason is Reason.COMPLETED
    return [item["arguments"] for item in done]


@pytest.mark.parametrize("name", ["f", "patch", "tool_search"])
@pytest.mark.parametrize("finish", ["tool_calls", "stop", "novel", "length"])
def test_a_call_with_truncated_arguments_is_never_done(name, finish):
    stream = call(0, "a", "f", "{}"), call(1, "b", name, '{"input": "a')
    reason, done, response = convert(*stream, finish=finish)
    assert (reason, [item["call_id"] for item in done]) == (Reason.INCOMPLETE, ["a"])
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    assert [item["status"] for item in response["output"]] == ["completed", "incomplete"]


values = st.recursive(
    st.none() | st.integers() | st.text('a{}[]",:\\\né', max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text('k"}', max_size=2), inner),
    max_leaves=4,
)


@given(values, st.data())
def test_arguments_are_cut_wherever_they_end_early(value, data):
    whole = json.dumps({"v": value})
    part = whole[: data.draw(st.integers(1, len(whole) - 1))]
    assert convert(call(0, "c", "f", part))[:2] == (Reason.INCOMPLETE, [])
    assert done_arguments(*in_pieces(part, whole[len(part) :])) == [whole]


@pytest.mark.parametrize(
    "cut",
    [
        '{"a": "line\nbreak',
        "{'a': {'b': 1}",
        '{"a": 1}{"b": ',
        "[1",
        "{'a': 'b}",
        '{"a": "x "y" z", "b": {"c": 1}',
        '{"a": "5" tall',
    ],
)
def test_arguments_that_are_invalid_may_be_cut_too(cut):
    assert convert(call(0, "c", "f", cut))[:2] == (Reason.INCOMPLETE, [])


@pytest.mark.parametrize(
    "invalid",
    [
        *("{'a': 1}", '{"a": 1,}', '{"a": b}', '{"a": "line\nbreak"}', '{"a": 1}}', "city=Paris"),
        *('{"a": "5" tall"}', '{"a": [1}', '{"a": 1} Done.', '{"a": 1}{"b": 2}', '{"a": "\\x"}'),
        *('{"cmd":"grep "{" a.c"}', "{'code': 'if (x) {'}", '{"c": "print("{", x)"}', "{a: it's}"),
        *('{"a": "x" b}', '{"a": 1} That\'s all.', "{'a': '\"'}"),
    ],
)
@pytest.mark.parametrize("finish", ["tool_calls", None])
def test_arguments_that_are_whole_but_invalid_go_on_as_written(invalid, finish):
    reason, [item], _ = convert(*in_pieces(*invalid), finish=finish)
    assert (reason, item["arguments"]) == (Reason.COMPLETED, invalid)


def test_a_call_with_no_arguments_is_cut_if_the_provider_behind_a_router_says_so():
    ending = convert(call(0, "c", "f", ""), native_finish_reason="max_output_tokens")
    assert ending[:2] == (Reason.INCOMPLETE, [])


@pytest.mark.parametrize(
    "text",
    ['*** Begin Patch\n+if (a == "b) {', "[ -f x ] && tr -d '\"' < x", '"a', "{ echo '{'; } # {"],
)
def test_a_custom_tools_bare_input_is_not_judged_as_json(text):
    assert convert(call(0, "c", "patch", text))[1][0]["input"] == text


def test_a_tool_searchs_invalid_arguments_go_on_as_written():
    [item] = convert(call(0, "c", "tool_search", "{query: weather}"))[1]
    assert item["arguments"] == "{query: weather}"
    result = {"type": "tool_search_output", "call_id": "c", "tools": []}
    messages = translate_request({"model": "m", "input": [item, result]}, to="chat").body[
        "messages"
    ]
    assert isinstance(json.loads(messages[1]["tool_calls"][0]["function"]["arguments"]), dict)


@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        ([call(0, "c", "f", "")], Reason.TRUNCATED),
        ([call(0, "c", "f", "{}"), call(1, "d", "patch")], Reason.TRUNCATED),
        ([call(0, "c", "f", ""), chunk(top={"usage": USAGE})], Reason.COMPLETED),
        ([call(0, "c", "f", ""), chunk(content="a")], Reason.COMPLETED),
        ([call(0, "c", "f", "null")], Reason.COMPLETED),
        ([call(0, "c", "f", {})], Reason.COMPLETED),
    ],
)
def test_with_no_finish_reason_something_must_show_that_no_arguments_were_to_come(stream, reason):
    assert convert(*stream, finish=None)[0] is reason


A, B = '{"a":1}', '{"a":2}'
REPEATS = {
    "under three indexes": ([call(n, "c", "f", A) for n in range(3)], [A]),
    "in pieces": ([each for n in range(3) for each in in_pieces(*A, index=n)], [A]),
    "with other spaces": ([call(0, "c", "f", A), call(1, "c", "f", '{ "a": 1 }')], [A]),
    "with no arguments": ([call(0, "c", "f"), call(1, "c", "f", "{}")], ["{}"]),
    "in pieces under one index": (in_pieces('{"a"', ":1}", '{"a"', ":1}"), [A]),
    "other arguments": ([call(n, "c", "f", each) for n, each in enumerate([A, B, A, B])], [A, B]),
    "other arguments under one index": ([call(0, "c", "f", each) for each in (A, B, A)], [A, B]),
    "and under none": ([call(None, "c", "f", each) for each in (A + "\n", B)], [A + "\n", B]),
    "each opened by its name": ([*in_pieces(*A), *in_pieces(*B), *in_pieces(*B)], [A, B]),
    "and with no id": ([*in_pieces(*A, id=None), *in_pieces(*B, id=None)], [A, B]),
    "each piece named": ([call(0, "c", "f", each) for each in A + B + B], [A, B]),
    "after braces in a string": (
        [call(0, "c", "f", each) for each in ('{"a":"}', '{"}', B)],
        ['{"a":"}{"}', B],
    ),
    "with another call between": (
        [call(0, "c", "f", A), call(0, "d", "f", A), call(0, "c", "f", B)],
        [A, A, B],
    ),
    "between placeholders": ([call(0, "c", "f", each) for each in ("{}", A, "{}", "")], [A]),
    "another id": ([call(0, "c", "f", A), call(1, "d", "f", A)], [A, A]),
    "no id": ([call(0, None, "f", A), call(1, None, "f", A)], [A, A]),
    "order is kept": (
        [call(0, "c", "f", A), call(1, "c", "f", B), call(2, "d", "f", "{}")],
        [A, B, "{}"],
    ),
}


@pytest.mark.parametrize(("stream", "expected"), REPEATS.values(), ids=REPEATS)
def test_a_call_that_repeats_another_is_one_call(stream, expected):
    assert done_arguments(*stream) == expected
    assert len({item["call_id"] for item in convert(*stream)[2]["output"]}) == len(expected)
    check_parity(ChatToResponses, [sse(each) for each in (*stream, chunk("stop"), DONE)])


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (['{"p"', '{"p":"a', '{"p":"ab"}'], '{"p":"ab"}'),
        (['{"p":{}}'[:n] for n in range(1, 9)], '{"p":{}}'),
        (['{"p"', '{"p":1}', '{"p":1}'], '{"p":1}'),
        (['{"p"', ':"a', '{"p":"ab"}'], '{"p":"ab"}'),
        (['{"p": ', "1}", '{"p":1}'], '{"p":1}'),
        (['{"b":1}', '{"a":[1],"b":1}', '{"a":[1,2],"b":12}'], '{"a":[1,2],"b":12}'),
        (['{"p":"a"}', '{"p":"ab"}'], '{"p":"ab"}'),
        *[(['{"p":"ab"}', nothing], '{"p":"ab"}') for nothing in ("{}", "null", " { }")],
        (['{"p":{}', ',"q":', "{}", ',"r":', "null", "}"], '{"p":{},"q":{},"r":null}'),
        (['{"p":"a"}', '{"p":"b"}'], '{"p":"a"}{"p":"b"}'),
        (['{"p":', '{"p":1}}'], '{"p":{"p":1}}'),
        (['{"p":', '{"p":', "1}}"], '{"p":{"p":1}}'),
    ],
)
def test_pieces_are_cumulative_only_if_they_do_not_join(pieces, expected):
    assert done_arguments(*in_pieces(*pieces)) == [expected]


def test_cumulative_pieces_may_wrap_a_custom_tools_input():
    pieces = in_pieces('{"input":"a', '{"input":"ab"}', name="patch")
    assert convert(*pieces)[1][0]["input"] == "ab"


@pytest.mark.parametrize(
    ("pieces", "finish"), [(['{"p"', '{"p":"a'], "tool_calls"), (['{"p":', '{"p":1}'], "length")]
)
def test_pieces_that_look_cumulative_may_be_cut(pieces, finish):
    assert convert(*in_pieces(*pieces), finish=finish)[:2] == (Reason.INCOMPLETE, [])


@pytest.mark.parametrize("pieces", [["null"], ["nu", "ll"], [None], [" null "], [{}]], ids=repr)
def test_arguments_that_say_nothing_are_an_empty_object(pieces):
    assert done_arguments(*in_pieces(*pieces)) == ["{}"]


def test_a_piece_may_come_as_the_number_that_it_spells():
    assert done_arguments(*in_pieces('{"a":', 1, 0, "}")) == ['{"a":10}']


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("position", [0, 1])
def test_an_empty_reasoning_field_goes_back_with_its_call(field, position):
    stream = [call(0, "c", "f", A)]
    stream.insert(position, chunk(**{field: ""}))
    result = {"type": "function_call_output", "call_id": "c", "output": "ok"}
    history = [*convert(*stream)[2]["output"], result]
    message = translate_request({"model": "m", "input": history}, to="chat").body["messages"][1]
    assert (message[field], len(message["tool_calls"])) == ("", 1)


def test_an_empty_reasoning_field_makes_no_item_without_a_call():
    _, _, response = convert(chunk(content="a", reasoning_content=""), finish="stop")
    assert [item["type"] for item in response["output"]] == ["message"]
