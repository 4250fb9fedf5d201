"""A Chat request, as a Responses upstream gets it."""

import json

import pytest
from openai.types.responses import response_create_params

from sse_events.llm import translate_request
from tests.llm.sdk import final_completion
from tests.llm.translate import (
    HI,
    function,
    to_responses,
)
from tests.llm.wire import (
    event,
    lifecycle,
    message,
    run,
)
from tests.shared import shared_files


@pytest.mark.parametrize("path", shared_files("streams/chat/*.request.json"))
def test_a_recorded_chat_request_survives_there_and_back(path):
    request, there = (
        json.loads(path.read_bytes()),
        translate_request(path.read_bytes(), to="responses"),
    )
    assert set(there.body) <= set(
        response_create_params.ResponseCreateParamsStreaming.__annotations__
    )
    back = translate_request(there.body, to="chat").body
    assert [m["role"] for m in back["messages"]] == [m["role"] for m in request["messages"]]
    for name in "model", "tool_choice", "parallel_tool_calls", "response_format":
        assert back.get(name) == request.get(name)
    for sent, got in zip(request["messages"], back["messages"], strict=True):
        assert got.get("tool_calls") == sent.get("tool_calls")
        assert got["content"] == sent["content"] or isinstance(sent["content"], list)


def test_settings_take_responses_names_or_are_named_as_dropped():
    chosen = {"type": "function", "function": {"name": "f"}}
    exchange = to_responses(
        temperature=0,
        max_completion_tokens=9,
        reasoning_effort="low",
        verbosity="low",
        logprobs=True,
        response_format={"type": "json_object"},
        tools=[chosen],
        tool_choice={"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [chosen]}},
        seed=1,
        n=1,
        stop=[],
    )
    allowed = [{"type": "function", "name": "f"}]
    assert exchange.body == {
        "model": "m",
        "input": [{"type": "message", **HI}],
        "temperature": 0,
        "max_output_tokens": 9,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_object"}, "verbosity": "low"},
        "tools": [function("f") | {"strict": False}],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": allowed},
        "include": ["reasoning.encrypted_content", "message.output_text.logprobs"],
        "store": False,
        "stream": True,
    }
    assert exchange.dropped == ("seed",)


def test_a_chat_clients_custom_call_goes_back_as_custom():
    grammar = {"type": "grammar", "grammar": {"syntax": "lark", "definition": "d"}}
    function = {"name": "sql", "arguments": '{"input":"SELECT"}'}
    body = to_responses(
        {
            "role": "assistant",
            "tool_calls": [{"id": "a", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
        tools=[{"type": "custom", "custom": {"name": "sql", "format": grammar}}],
    ).body
    assert body["tools"][0]["format"] == {"type": "grammar", "syntax": "lark", "definition": "d"}
    assert body["input"] == [
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT"},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "ok"},
    ]


def test_a_responses_upstreams_reasoning_goes_back_through_a_chat_client():
    items = [
        {"type": "reasoning", "id": f"rs{n}", "summary": [], "encrypted_content": f"opaque{n}"}
        for n in range(2)
    ]
    early = event("output_item.added", item=items[0] | {"encrypted_content": "partial"})
    output = run(
        to_responses().relay(), early, lifecycle("completed", output=[*items, message("x")])
    )
    assistant = final_completion(output).choices[0].message.model_dump(exclude_none=True)
    assert to_responses(HI, assistant).body["input"][1:3] == items


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "reasoning_text"])
def test_a_chat_clients_plain_reasoning_goes_back_as_a_summary(field):
    [item] = to_responses({"role": "assistant", field: "hm"}).body["input"]
    assert item == {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]}
