"""A Chat request, as a Responses upstream gets it."""

import json

import pytest
from openai.types.responses import ResponseReasoningItem, response_create_params

from sse_events.llm import RequestError, translate_request
from sse_events.llm._requests._conversation import STRAY_RESULT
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
        assert got["content"] == (sent["content"] or "") or isinstance(sent["content"], list)


def test_settings_take_responses_names_or_are_named_as_dropped():
    chosen = {"type": "function", "function": {"name": "f"}}
    exchange = to_responses(
        temperature=0,
        max_completion_tokens=99,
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
        "max_output_tokens": 99,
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
        HI,
        {
            "role": "assistant",
            "tool_calls": [{"id": "a", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
        tools=[{"type": "custom", "custom": {"name": "sql", "format": grammar}}],
    ).body
    assert body["tools"][0]["format"] == {"type": "grammar", "syntax": "lark", "definition": "d"}
    assert body["input"][1:] == [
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
def test_plain_reasoning_goes_back_with_an_id_and_its_text_as_content(field):
    turn = {"role": "assistant", field: "hm", "content": "x"}
    items = to_responses(HI, turn, HI, turn).body["input"][1:]
    assert ResponseReasoningItem.model_validate(items[0]).content[0].text == "hm"
    assert items[0]["id"] != items[3]["id"]
    assert to_responses(HI, turn).body["input"][1:] == items[:2]


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("gpt-5.2", False),
        ("o3", False),
        ("openai/o4-mini", False),
        ("gpt-oss-20b", True),
        ("olmo", True),
    ],
)
def test_plain_reasoning_is_left_out_for_a_model_that_openai_hosts(model, sent):
    turn = {"role": "assistant", "reasoning_content": "hm", "content": "x"}
    exchange = to_responses(HI, turn, model=model)
    assert [item["type"] for item in exchange.body["input"][1:-1]] == ["reasoning"] * sent
    assert exchange.dropped == (() if sent else ("messages.reasoning_content",))


def test_a_turn_of_only_reasoning_is_left_out_unless_it_ends_the_history():
    cut = {"role": "assistant", "reasoning": "hm"}
    said, reasoning = to_responses(HI, cut, HI, cut).body["input"]
    assert said == {"type": "message", "role": "user", "content": "hi\n\nhi"}
    assert reasoning["content"] == [{"type": "reasoning_text", "text": "hm"}]


@pytest.mark.parametrize(
    ("model", "roles"),
    [
        ("gpt-5", ["system", "developer", "user", "assistant", "developer", "user"]),
        ("qwen3", ["system", "user", "assistant", "user"]),
    ],
)
def test_only_openai_gets_instructions_in_their_own_roles_wherever_they_stand(model, roles):
    given = "system", "developer", "user", "assistant", "developer", "user"
    items = to_responses(*({"role": role, "content": role} for role in given), model=model).body
    assert [item["role"] for item in items["input"]] == roles


def test_user_messages_in_a_row_are_one():
    image = {"role": "user", "content": [{"type": "image_url", "image_url": "data:,x"}]}
    [item] = to_responses(HI, image).body["input"]
    assert [part["type"] for part in item["content"]] == ["input_text", "input_image"]


@pytest.mark.parametrize(
    ("fields", "asked"),
    [
        ({}, False),
        ({"reasoning_effort": "none"}, False),
        ({"reasoning_effort": "low"}, True),
        ({"reasoning": {"summary": "auto"}}, True),
        ({"messages": [{"role": "assistant", "reasoning_content": "hm", "content": "x"}]}, True),
    ],
)
def test_encrypted_reasoning_is_asked_for_only_where_the_request_shows_reasoning(fields, asked):
    include = to_responses(**fields).body.get("include")
    assert include == (["reasoning.encrypted_content"] if asked else None)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize(("limit", "sent"), [(1, 1), (17, 17), (-1, None)])
def test_a_token_limit_is_sent_as_it_is_unless_it_means_no_limit(name, limit, sent):
    assert to_responses(**{name: limit}).body.get("max_output_tokens") == sent


def calls(*ids):
    made = [{"id": id, "function": {"name": "f", "arguments": "{}"}} for id in ids]
    return {"role": "assistant", "tool_calls": made}


def tool(id, content="ok"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def test_a_long_call_id_is_shortened_alike_in_the_call_and_its_result():
    ids = "c" * 82 + "1", "c" * 82 + "2", "c" * 64
    _, *items = to_responses(HI, calls(*ids), *map(tool, ids)).body["input"]
    sent = [item["call_id"] for item in items]
    assert sent[:3] == sent[3:]
    assert (len(set(sent)), max(map(len, sent)), sent[2]) == (3, 64, ids[2])


def test_every_call_has_one_result_and_every_result_a_call():
    history = calls("a", "b"), tool("b"), tool("b", "again"), tool("c", "unasked")
    *_, missing, given, _, rest = to_responses(HI, *history).body["input"]
    assert (missing["call_id"], missing["type"]) == ("a", "function_call_output")
    assert (given["call_id"], given["output"]) == ("b", "ok")
    assert (rest["role"], rest["content"]) == (
        "user",
        "\n\n".join([STRAY_RESULT, "again", STRAY_RESULT, "unasked"]),
    )


@pytest.mark.parametrize("after", [[tool("a"), HI], [HI, tool("a")], [HI]])
def test_a_call_is_followed_by_its_result_and_a_stand_in_before_a_user_message(after):
    _, *items = to_responses(HI, calls("a"), *after).body["input"]
    kinds = [item.get("role", item["type"]) for item in items]
    assert kinds == ["function_call", "function_call_output", "assistant", "user"]


def test_openai_gets_an_instruction_directly_after_a_result():
    history = HI, calls("a"), tool("a"), {"role": "developer", "content": "Be brief."}
    *_, result, instruction = to_responses(*history, model="gpt-5").body["input"]
    assert (result["type"], instruction["role"]) == ("function_call_output", "developer")


MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@pytest.mark.parametrize(
    "part", [{"type": "text", "text": "x"}, {"type": "image_url", "image_url": "data:,x"}]
)
def test_a_cache_breakpoint_stays_on_its_part(part):
    history = {"role": "user", "content": [part | MARK]}, calls("a"), tool("a", [part | MARK])
    exchange = to_responses(*history)
    said, _, output = exchange.body["input"]
    assert said["content"] == output["output"] == [said["content"][0] | MARK]
    assert exchange.dropped == ()


@pytest.mark.parametrize(("role", "extra"), [("user", {"cache_control": {}}), ("assistant", MARK)])
def test_a_field_of_a_part_that_has_no_place_is_named(role, extra):
    exchange = to_responses({"role": role, "content": [{"type": "text", "text": "x"} | extra]})
    assert exchange.dropped == tuple(f"messages.content.{name}" for name in extra)


def said(role, name, content):
    return {"role": role, "name": name, "content": content}


def test_a_speakers_name_opens_the_text():
    parts = [{"type": "text", "text": "Coffee."}]
    exchange = to_responses(said("user", "alice", "Tea."), said("user", "bob", parts))
    [item] = exchange.body["input"]
    assert [part["text"] for part in item["content"]] == ["alice: Tea.", "bob:", "Coffee."]
    assert exchange.dropped == ()


@pytest.mark.parametrize(
    ("second", "texts"), [("critic", ["writer: A", "critic: B"]), ("writer", ["A", "B"])]
)
def test_assistants_are_named_only_if_there_are_several(second, texts):
    history = HI, said("assistant", "writer", "A"), HI, said("assistant", second, "B")
    assert [item["content"] for item in to_responses(*history).body["input"][1::2]] == texts


IMAGE = {"type": "image_url", "image_url": "data:,x"}


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"tools": [{"type": "web_search"}]}, r"tools\[0\].type: .*'web_search'"),
        ({"messages": [HI | {"images": ["eA=="]}]}, r"messages\[0\].images"),
        ({"messages": [{"role": "assistant", "content": [IMAGE]}]}, r"messages\[0\].content\[0\]"),
    ],
)
def test_a_tool_or_an_image_that_cannot_be_carried_is_refused(fields, refusal):
    with pytest.raises(RequestError, match=refusal):
        to_responses(**fields)


def test_a_messages_unknown_field_is_named_as_dropped():
    assert to_responses(HI | {"cache_control": {}}).dropped == ("messages.cache_control",)
