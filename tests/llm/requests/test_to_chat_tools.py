"""A Responses request's tools, as Chat functions, and their calls on the way back."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sse_events.llm import RequestError
from tests.llm.sdk import validate
from tests.llm.translate import (
    HI,
    PATCH,
    SCHEMA,
    SEARCH,
    STOP,
    answer,
    function,
    names,
    namespace,
    result,
    to_chat,
)
from tests.llm.wire import (
    call,
    function_call,
    payloads,
    run,
    sse,
)


@given(st.text(), st.booleans(), st.integers(1, 7))
def test_a_custom_tool_is_a_function_of_one_string_whose_input_streams(text, ascii, size):
    exchange = to_chat(tools=[PATCH])
    assert "start: X" in exchange.body["tools"][0]["function"]["description"]
    wrapped = json.dumps({"input": text}, ensure_ascii=ascii)
    fragments = [call(0, arguments=wrapped[i : i + size]) for i in range(0, len(wrapped), size)]
    relay = exchange.relay()
    streamed = payloads(relay.feed(sse(call(0, "a", "patch"), *fragments)))
    assert "".join(each.get("delta", "") for each in streamed) == text
    [item] = payloads(relay.feed(sse(*STOP)))[-1]["response"]["output"]
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "patch", text)
    [replayed] = to_chat(HI, item, tools=[PATCH]).body["messages"][1]["tool_calls"]
    assert json.loads(replayed["function"]["arguments"]) == {"input": text}


@pytest.mark.parametrize("sent", ['{"patch": "a\\nb"}', '{"x": 1, "input": "a\nb"}', "a\nb"])
def test_a_model_that_ignores_the_custom_schema_is_still_understood(sent):
    [item] = answer(to_chat(tools=[PATCH]), call(0, "a", "patch", sent), *STOP)
    assert item["input"] == "a\nb"


def test_a_namespace_gets_flat_distinct_names_and_its_calls_come_back_apart():
    tools = [
        namespace("a", function("b"), function("c.d"), function("c_d")),
        namespace("n" * 70, function("b")),
        function("a__b"),
    ]
    exchange = to_chat(tools=tools)
    flat = names(exchange)
    assert len(set(flat)) == 5
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in flat)
    assert flat[-1] == "a__b"
    items = answer(exchange, *(call(n, f"c{n}", name, "{}") for n, name in enumerate(flat)), *STOP)
    apart = [(item.get("namespace"), item["name"]) for item in items]
    assert apart == [("a", "b"), ("a", "c.d"), ("a", "c_d"), ("n" * 70, "b"), (None, "a__b")]
    replayed = to_chat(HI, *items, tools=tools).body["messages"][1]["tool_calls"]
    assert [each["function"]["name"] for each in replayed] == flat


def test_tools_from_the_input_are_offered_with_the_others():
    exchange = to_chat(tools=[SEARCH])
    stream = call(0, "s", "tool_search", '{"query":'), call(0, arguments='"x"}'), *STOP
    validate(run(exchange.relay(), *stream))
    [search] = answer(exchange, *stream)
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"query": "x"})
    found = {"type": "tool_search_output", "call_id": "s", "tools": [namespace("n", function("f"))]}
    more = {"type": "additional_tools", "role": "developer", "tools": [function("g")]}
    later = to_chat(more, HI, search, found, tools=[SEARCH])
    assert names(later) == ["tool_search", "g", "n__f"]
    assert json.loads(later.body["messages"][-1]["content"]) == {"tools": ["n__f"]}


def test_tool_choice_follows_the_flat_names():
    tools = [namespace("n", function("f")), PATCH]
    body = to_chat(tools=tools, tool_choice={"type": "function", "name": "f"}).body
    assert body["tool_choice"] == {"type": "function", "function": {"name": "n__f"}}
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [PATCH]}
    exchange = to_chat(tools=tools, tool_choice=allowed)
    assert (names(exchange), exchange.body["tool_choice"]) == (["patch"], "required")


EXEC = namespace("functions", {"type": "custom", "name": "exec"})
CUSTOM_EXEC = "custom_tool_call", "functions", "exec"


@pytest.mark.parametrize(
    ("tools", "spelling", "expected"),
    [
        *[([EXEC], name, CUSTOM_EXEC) for name in ("exec", "functions.exec", "functions_exec")],
        ([EXEC], "Exec", CUSTOM_EXEC),
        ([PATCH], "functions.patch", ("custom_tool_call", None, "patch")),
        ([namespace("a", function("b.c"))], "b.c", ("function_call", "a", "b.c")),
        ([namespace("n" * 70, function("b"))], "n" * 70 + "__b", ("function_call", "n" * 70, "b")),
        ([EXEC, function("exec")], "exec", ("function_call", None, "exec")),
        ([EXEC, namespace("b", function("exec"))], "exec", ("function_call", None, "exec")),
        ([EXEC, namespace("b", function("exec"))], "b/exec", ("function_call", "b", "exec")),
        ([namespace("a", function("b"))], "functions.b", ("function_call", "a", "b")),
        ([EXEC, namespace("b", function("exec"))], "functions.exec", CUSTOM_EXEC),
        (
            [namespace("mcp__a", function("get_x"))],
            "functions.get_x",
            ("function_call", "mcp__a", "get_x"),
        ),
        ([EXEC], "other__exec", ("function_call", None, "other__exec")),
    ],
)
def test_a_call_is_of_the_one_tool_that_fits_its_spelling(tools, spelling, expected):
    [item] = answer(to_chat(tools=tools), call(0, "a", spelling, '{"input":"x"}'), *STOP)
    assert (item["type"], item.get("namespace"), item["name"]) == expected


def test_a_misspelt_call_in_the_history_does_not_hide_the_tool():
    exchange = to_chat(HI, function_call("a", "exec"), result("a"), tools=[EXEC])
    [item] = answer(exchange, call(0, "b", "exec", '{"input":"x"}'), *STOP)
    assert (item["type"], item["namespace"], item["name"]) == CUSTOM_EXEC


def test_a_schema_without_a_type_is_of_an_object():
    schema = {"oneOf": [SCHEMA]}
    [tool] = to_chat(tools=[function("f") | {"parameters": schema}]).body["tools"]
    assert tool["function"]["parameters"] == {"type": "object", "oneOf": [SCHEMA]}
    assert schema == {"oneOf": [SCHEMA]}


@pytest.mark.parametrize(("length", "copies"), [(100, 2000), (60_000, 1)])
def test_a_namespaces_description_is_repeated_only_while_that_is_cheap(length, copies):
    tools = namespace("n", *(function(f"f{n}") for n in range(2000)))
    exchange = to_chat(tools=[tools | {"description": "d" * length}])
    assert exchange.encode().count(b"d" * length) == copies


def test_a_namespace_with_a_huge_name_is_refused():
    assert names(to_chat(tools=[namespace("n" * 256, function("f"))]))
    with pytest.raises(RequestError, match=r"tools\[0\].name.*256"):
        to_chat(tools=[namespace("n" * 257, function("f"))])


HOSTED = "file_search", "web_search", "code_interpreter", "mcp", "image_generation", "shell"


@pytest.mark.parametrize("type", HOSTED)
def test_a_tool_that_a_chat_upstream_lacks_is_refused_by_name(type):
    with pytest.raises(RequestError, match=rf"tools\[1\]: .*'{type}'"):
        to_chat(tools=[function("f"), {"type": type}])


@pytest.mark.parametrize(
    "choice",
    ["none", function("f"), {"type": "allowed_tools", "tools": [function("f")]}],
    ids=["none", "function", "allowed"],
)
def test_a_tool_that_the_model_may_not_call_is_only_dropped(choice):
    exchange = to_chat(tools=[function("f"), {"type": "file_search"}], tool_choice=choice)
    assert (names(exchange), exchange.dropped) == (["f"], ("tools.file_search",))


def test_only_the_tools_that_codex_offers_unasked_are_dropped_for_it():
    tools = [{"type": "web_search", "external_web_access": True}, {"type": "image_generation"}]
    dropped = to_chat(tools=tools, client_metadata={}).dropped
    assert dropped == ("client_metadata", "tools.web_search", "tools.image_generation")
    with pytest.raises(RequestError, match="file_search"):
        to_chat(tools=[*tools, {"type": "file_search"}], client_metadata={})
