"""A Responses request, as a Chat upstream gets it."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import completion_create_params

from sse_events.llm import translate_request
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
    chunk,
    function_call,
    message,
    payloads,
    run,
    sse,
)
from tests.shared import shared_files


@pytest.mark.parametrize(
    "path", shared_files("requests/*.json", "streams/responses/*.request.json")
)
def test_a_recorded_responses_request_has_only_chats_fields(path):
    request, exchange = (
        json.loads(path.read_bytes()),
        translate_request(path.read_bytes(), to="chat"),
    )
    body = exchange.body
    assert set(body) <= set(
        completion_create_params.CompletionCreateParamsStreaming.__annotations__
    )
    assert body["stream_options"] == {"include_usage": True}
    assert "system" not in [each["role"] for each in body["messages"][1:]]
    assert ("include" in exchange.dropped) == ("include" in request)
    for text in re.findall(
        r'"(?:text|content|image_url|output)": (".*?[^\\]")', json.dumps(request)
    ):
        assert text[1:-1] in json.dumps(body)
    assert all(re.fullmatch(r"[\w-]{1,64}", t["function"]["name"]) for t in body.get("tools", []))
    validate(run(exchange.relay(), chunk(content="x"), *STOP))


def test_settings_take_chats_names_or_are_named_as_dropped():
    exchange = to_chat(
        temperature=0,
        top_p=0.5,
        max_output_tokens=9,
        top_logprobs=2,
        reasoning={"effort": "low", "summary": "auto"},
        text={"format": {"type": "json_schema", "name": "n", "schema": SCHEMA, "strict": True}},
        tools=[{"type": "web_search"}],
        tool_choice="auto",
        parallel_tool_calls=True,
        store=False,
        truncation=None,
    )
    schema = {"name": "n", "schema": SCHEMA, "strict": True}
    assert exchange.body == {
        "model": "m",
        "messages": [HI],
        "temperature": 0,
        "top_p": 0.5,
        "max_tokens": 9,
        "logprobs": True,
        "top_logprobs": 2,
        "reasoning_effort": "low",
        "response_format": {"type": "json_schema", "json_schema": schema},
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert set(exchange.dropped) == {"store", "tools.web_search", "reasoning.summary"}


def test_a_result_that_no_call_asked_for_is_a_user_message():
    unasked = {"type": "function_call_output", "name": "timer", "output": "Time is up."}
    assert to_chat(HI, unasked).body["messages"] == [HI, {"role": "user", "content": "Time is up."}]


def test_leading_instructions_are_one_system_message():
    rules = [{"role": role, "content": role} for role in ("developer", "system")]
    assert to_chat(*rules, HI, rules[0], instructions="first").body["messages"] == [
        {"role": "system", "content": "first\n\ndeveloper\n\nsystem"},
        HI,
        {"role": "user", "content": "developer"},
    ]


def test_calls_in_a_row_are_one_message_and_their_results_follow_it():
    image = {"type": "input_image", "image_url": "data:,x"}
    history = message("sure"), function_call("a"), function_call("b"), result("a", [image]), HI
    messages = to_chat(HI, *history, result("b"), function_call("a"), result("a")).body["messages"]
    roles = [each["role"] for each in messages]
    assert roles == ["user", "assistant", "tool", "tool", "user", "user", "assistant", "tool"]
    assert [each["id"] for each in messages[1]["tool_calls"]] == ["a", "b"]
    assert messages[1]["content"] == "sure"
    assert messages[4]["content"] == [{"type": "image_url", "image_url": {"url": "data:,x"}}]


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
    [replayed] = to_chat(item, tools=[PATCH]).body["messages"][0]["tool_calls"]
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
    replayed = to_chat(*items, tools=tools).body["messages"][0]["tool_calls"]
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


def detail(**fields):
    return {"type": "reasoning.text", "index": 0, **fields}


SIGNATURE = {"google": {"thought_signature": "sig"}}
ENCRYPTED = {"type": "reasoning.encrypted", "data": "opaque", "id": "a"}
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}], "signature": "sig"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            [chunk(reasoning_content="h"), chunk(reasoning_content="m")],
            [],
            {"reasoning_content": "hm"},
        ),
        (
            [chunk(reasoning=text, reasoning_details=[detail(text=text)]) for text in "hm"],
            [chunk(reasoning_details=[detail(signature="sig"), ENCRYPTED])],
            {
                "reasoning": "hm",
                "reasoning_details": [detail(text="hm", signature="sig"), ENCRYPTED],
            },
        ),
        (
            [chunk(reasoning_text="h"), chunk(reasoning_text="m", reasoning_opaque="sig")],
            [],
            {"reasoning_text": "hm", "reasoning_opaque": "sig"},
        ),
        ([chunk(content=[THINKING])], [], {"content": [THINKING]}),
        ([], [chunk(extra_content=SIGNATURE)], {"extra_content": SIGNATURE}),
    ],
)
def test_reasoning_goes_back_on_its_message_as_it_came(before, after, expected):
    items = answer(
        to_chat(), *before, call(0, "a", "f", "{}", extra_content=SIGNATURE), *after, *STOP
    )
    bare = [{k: v for k, v in item.items() if k not in ("id", "status")} for item in items]
    _, assistant, _ = to_chat(HI, *bare, result("a")).body["messages"]
    signed = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    calls = [signed | {"extra_content": SIGNATURE}]
    assert assistant == {"role": "assistant", "content": None, "tool_calls": calls, **expected}
