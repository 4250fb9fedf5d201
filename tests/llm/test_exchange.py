"""Request translation, and the way back for the response."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion, completion_create_params
from openai.types.responses import Response, response_create_params

from sse_events.llm import Reason, RequestError, translate_request
from tests.llm.contract import check_contract
from tests.llm.sdk import final_completion, read_chat, read_responses, validate
from tests.llm.wire import (
    DONE,
    USAGE,
    call,
    chunk,
    event,
    function_call,
    lifecycle,
    message,
    payloads,
    run,
    run_in_pieces,
    sse,
    text_delta,
)
from tests.shared import shared_files

HI = {"role": "user", "content": "hi"}
STOP = chunk("stop"), DONE
SCHEMA = {"type": "object", "properties": {}}
PATCH = {"type": "custom", "name": "patch", "format": {"syntax": "lark", "definition": "start: X"}}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": SCHEMA}


def to_chat(*input, **fields):
    request = {"model": "m", "stream": True, "input": list(input) or "hi", **fields}
    return translate_request(request, to="chat")


def to_responses(*messages, **fields):
    request = {"model": "m", "stream": True, "messages": list(messages) or [HI], **fields}
    return translate_request(request, to="responses")


def function(name):
    return {"type": "function", "name": name, "parameters": SCHEMA}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "", "tools": list(tools)}


def result(call_id, output="ok"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def names(exchange):
    return [tool["function"]["name"] for tool in exchange.body["tools"]]


def answer(exchange, *stream):
    """The items that a Responses client gets."""
    relay = exchange.relay()
    return check_contract(relay, run(relay, *stream))[-1]["response"]["output"]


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


def test_images_and_files_go_both_ways():
    parts = [
        {"type": "text", "text": "see"},
        {"type": "image_url", "image_url": {"url": "data:,x", "detail": "low"}},
        {"type": "file", "file": {"file_data": "data:,y", "filename": "a.pdf"}},
    ]
    [item] = to_responses({"role": "user", "content": parts}).body["input"]
    assert item["content"][1] == {"type": "input_image", "image_url": "data:,x", "detail": "low"}
    assert to_chat(item).body["messages"] == [{"role": "user", "content": parts}]


@pytest.mark.parametrize(("format", "subtype"), [("wav", "wav"), ("mp3", "mpeg")])
def test_audio_goes_both_ways(format, subtype):
    said = user({"type": "input_audio", "input_audio": {"data": "AAAA", "format": format}})
    [item] = to_responses(said).body["input"]
    url = f"data:audio/{subtype};base64,AAAA"
    assert item["content"] == [{"type": "input_audio", "audio_url": url}]
    assert to_chat(item).body["messages"] == [said]


def test_a_null_field_of_a_part_or_a_call_is_an_absent_one():
    def sent(**nulls):
        text = {"role": "assistant", "content": [nulls | {"type": "text", "text": "x"}]}
        image = user(nulls | {"type": "input_image", "image_url": "data:,x"})
        called = nulls | {"type": "function_call", "call_id": "a", "name": "f"}
        chat_image = user(nulls | {"type": "image_url", "image_url": {"url": "data:,x"}})
        return to_chat(image, text, called).body, to_responses(chat_image, text).body

    assert sent(text=None, refusal=None, arguments=None, input=None) == sent()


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


# Clients have stored values of version 1, so these must open in every release.
STORED_FOR_CHAT = (
    "sse-events.v1.eyJ0ZXh0Ijp7InJlYXNvbmluZyI6ImhtIn0sImRldGFpbHMiOlt7ImRhdGEiOiJkIn1dLCJwYXJ0"
    "cyI6W3sicCI6MX1dLCJvcGFxdWUiOnsicmVhc29uaW5nX29wYXF1ZSI6Im1lc3NhZ2UifSwiY2FsbHMiOnsiYSI6ey"
    "JleHRyYV9jb250ZW50IjoiY2FsbCJ9fX0="
)
STORED_FOR_RESPONSES = "sse-events.v1.eyJpdGVtIjp7ImVuY3J5cHRlZF9jb250ZW50IjoiZSJ9fQ=="


def test_version_1_values_open():
    item = {"type": "reasoning", "summary": [], "encrypted_content": STORED_FOR_CHAT}
    [assistant] = to_chat(item, function_call("a")).body["messages"]
    assert assistant["tool_calls"][0]["extra_content"] == "call"
    assert (assistant["reasoning"], assistant["reasoning_opaque"]) == ("hm", "message")
    assert (assistant["reasoning_details"], assistant["content"]) == ([{"data": "d"}], [{"p": 1}])
    stored = {"role": "assistant", "reasoning_details": [{"data": STORED_FOR_RESPONSES}]}
    assert to_responses(stored).body["input"] == [{"type": "reasoning", "encrypted_content": "e"}]


@pytest.mark.parametrize(
    "value", ["gAAAAA", "sse-events.v1.!", "sse-events.v1.W10=", "sse-events.v9.e30="]
)
def test_a_value_that_is_not_ours_is_left_out(value):
    exchange = to_chat(HI, {"type": "reasoning", "summary": [], "encrypted_content": value})
    assert exchange.body["messages"] == [HI]
    assert exchange.dropped == ("input.reasoning.encrypted_content",)
    exchange = to_responses({"role": "assistant", "reasoning_details": [{"data": value}]})
    assert (exchange.body["input"], exchange.dropped) == ([], ("messages.reasoning_details",))


def user(part):
    return {"role": "user", "content": [part]}


@pytest.mark.parametrize(
    ("translate", "fields", "param"),
    [
        (to_chat, {"previous_response_id": "r"}, "previous_response_id"),
        (to_chat, {"conversation": "c"}, "conversation"),
        (to_chat, {"background": True}, "background"),
        (to_chat, {"input": []}, "input"),
        (to_chat, {"input": 5}, "input"),
        (to_chat, {"input": [HI, {"id": "msg_1"}]}, "input[1]"),
        (to_chat, {"input": [{"role": "robot", "content": ""}]}, "input[0].role"),
        (to_chat, {"input": [{"type": "function_call", "name": "f"}]}, "input[0].call_id"),
        (
            to_chat,
            {"input": [user({"type": "input_image", "file_id": "f"})]},
            "input[0].content[0]",
        ),
        (to_chat, {"tools": [{"type": "function"}]}, "tools[0].name"),
        (to_chat, {"tool_choice": {"type": "web_search"}}, "tool_choice"),
        (to_chat, {"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        (to_chat, {"text": {"format": "json"}}, "text.format"),
        (
            to_chat,
            {"input": [user({"type": "input_audio", "file_id": "f"})]},
            "input[0].content[0]",
        ),
        (to_responses, {"n": 2}, "n"),
        (
            to_responses,
            {"messages": [{"role": "assistant", "function_call": {"name": "f"}}]},
            "messages[0].function_call",
        ),
        (
            to_responses,
            {"messages": [{"role": "assistant", "audio": {"id": "a"}}]},
            "messages[0].audio",
        ),
        (to_responses, {"stop": ["x"]}, "stop"),
        (to_responses, {"modalities": ["text", "audio"]}, "modalities"),
        (to_responses, {"messages": None}, "messages"),
        (to_responses, {"messages": [{"role": "tool"}]}, "messages[0].tool_call_id"),
        (to_responses, {"messages": [user({"type": "input_audio"})]}, "messages[0].content[0]"),
    ],
)
def test_what_cannot_be_honoured_names_its_field(translate, fields, param):
    with pytest.raises(RequestError, match=re.escape(param)) as raised:
        translate(**fields)
    assert raised.value.param == param
    assert json.loads(raised.value.body())["error"] == {
        "message": str(raised.value),
        "type": "invalid_request_error",
        "param": param,
        "code": "bad_request",
    }


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"a":"\xff"}', b"[" * 1_000_000], ids=len)
def test_a_body_that_is_not_a_json_object_is_refused(body):
    with pytest.raises(RequestError, match="JSON"):
        translate_request(body, to="chat")


def test_a_request_too_deep_to_be_written_again_is_refused():
    def nested(depth):
        return {"a": json.loads("[" * (depth - 2) + "]" * (depth - 2))}

    relay = to_chat(metadata=nested(200)).relay()
    assert payloads(run(relay, *STOP))[-1]["response"]["metadata"] == nested(200)
    with pytest.raises(RequestError, match="200 levels"):
        to_chat(metadata=nested(201))


def test_a_bom_and_half_a_surrogate_pair_are_accepted():
    exchange = translate_request(b'\xef\xbb\xbf{"input": "\\ud83d"}', to="chat")
    assert exchange.body["messages"][0]["content"] == "\ud83d"


def test_the_encoded_request_is_the_body_as_it_is_now():
    exchange = to_chat({"role": "user", "content": "é \ud83d"})
    exchange.body["model"] = "other"
    assert json.loads(exchange.encode().decode()) == exchange.body


def test_dropped_names_are_bounded():
    dropped = to_chat(**{f"{n}" + "x" * 999: 1 for n in range(999)}).dropped
    assert (len(dropped), max(map(len, dropped))) == (64, 64)


@pytest.mark.parametrize("asked", [True, False])
def test_a_chat_client_gets_usage_only_when_it_asked(asked):
    relay = to_responses(stream_options={"include_usage": asked}).relay()
    output = run(relay, lifecycle("completed", usage={"input_tokens": 1, "output_tokens": 2}))
    assert read_chat(output).usage == ((1, 2, 3) if asked else None)


def test_each_relay_has_its_own_fallback_id():
    exchange = to_chat()
    assert len({payloads(exchange.relay().keepalive())[0]["response"]["id"] for _ in "ab"}) == 2


CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CHAT_ANSWERS = [
    sse(chunk(content="x"), call(0, "a", "f", "{}"), chunk("stop", top={"usage": USAGE}), DONE),
    json.dumps(
        {"choices": [{"message": {"content": "x", "tool_calls": [CALL]}}], "usage": USAGE}, indent=1
    ).encode(),
]
WHOLE = {
    "status": "completed",
    "output": [message("x"), function_call("a", "f", "{}")],
    "usage": {"input_tokens": 7, "output_tokens": 5},
}
RESPONSES_ANSWERS = [
    sse(text_delta("x"), lifecycle("completed", **WHOLE)),
    b"\xef\xbb\xbf\n" + json.dumps(WHOLE).encode(),
]
MEANING = "x", "", "", (("a", "f", "{}"),), (7, 5, 12), "completed"


@pytest.mark.parametrize("upstream", CHAT_ANSWERS, ids=["stream", "body"])
def test_a_responses_client_gets_the_form_that_it_asked_for(upstream):
    assert read_responses(run_in_pieces(to_chat().relay(), upstream, 1)) == MEANING
    relay = to_chat(stream=False).relay()
    response = Response.model_validate_json(relay.keepalive() + run(relay, upstream), strict=True)
    assert (response.output_text, response.output[1].call_id) == ("x", "a")
    assert (response.usage.total_tokens, relay.outcome.status) == (12, 200)


@pytest.mark.parametrize("upstream", RESPONSES_ANSWERS, ids=["stream", "body"])
def test_a_chat_client_gets_the_form_that_it_asked_for(upstream):
    relay = to_responses(stream_options={"include_usage": True}).relay()
    assert read_chat(run_in_pieces(relay, upstream, 1)) == MEANING
    relay = to_responses(stream=False).relay()
    body = relay.keepalive() + run(relay, upstream)
    completion = ChatCompletion.model_validate_json(body, strict=True)
    [choice] = completion.choices
    assert (choice.message.content, choice.message.tool_calls[0].model_dump()) == ("x", CALL)
    assert (choice.finish_reason, completion.usage.total_tokens) == ("tool_calls", 12)


def test_a_run_of_deltas_writes_no_frames_into_a_body():
    body = run(to_chat(stream=False).relay(), *[chunk(content="x")] * 3, *STOP)
    assert Response.model_validate_json(body).output_text == "xxx"


@pytest.mark.parametrize("translate", [to_chat, to_responses])
@pytest.mark.parametrize(
    ("upstream", "reason", "code"),
    [
        (b"data: {", Reason.TRUNCATED, "truncated"),
        (b'{"choices": [', Reason.MALFORMED, "malformed"),
        (b'{"detail": "no"}', Reason.MALFORMED, "malformed"),
        (b'{"choices":[{"message":{}}],"output":[],"x":"\xff"}', Reason.MALFORMED, "malformed"),
        (b'{"error": {"code": "quota", "message": "m"}}', Reason.UPSTREAM_ERROR, "quota"),
        (b"{" + b" " * 999, Reason.OUTPUT_LIMIT, "output_limit"),
    ],
)
def test_a_failure_without_a_stream_is_one_error_body(translate, upstream, reason, code):
    relay = translate(stream=False).relay(max_output_bytes=999)
    assert json.loads(run_in_pieces(relay, upstream, 100))["error"]["code"] == code
    assert relay.outcome == (502, reason)
