"""What holds for a request in either direction, and for the relay of its response."""

import json
import re
import tracemalloc

import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from sse_events.llm import Reason, RequestError, translate_request
from tests.llm.sdk import read_chat, read_responses
from tests.llm.translate import (
    HI,
    STOP,
    result,
    to_chat,
    to_responses,
    user,
)
from tests.llm.wire import (
    DONE,
    USAGE,
    call,
    chunk,
    function_call,
    lifecycle,
    message,
    payloads,
    run,
    run_in_pieces,
    sse,
    text_delta,
)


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


# Clients have stored values of version 1, so these must open in every release.
STORED_FOR_CHAT = (
    "sse-events.v1.eyJ0ZXh0Ijp7InJlYXNvbmluZyI6ImhtIn0sImRldGFpbHMiOlt7ImRhdGEiOiJkIn1dLCJwYXJ0"
    "cyI6W3sicCI6MX1dLCJvcGFxdWUiOnsicmVhc29uaW5nX29wYXF1ZSI6Im1lc3NhZ2UifSwiY2FsbHMiOnsiYSI6ey"
    "JleHRyYV9jb250ZW50IjoiY2FsbCJ9fX0="
)
STORED_FOR_RESPONSES = "sse-events.v1.eyJpdGVtIjp7ImVuY3J5cHRlZF9jb250ZW50IjoiZSJ9fQ=="


def test_values_that_release_0_1_wrote_open():
    for_chat = (
        "sse-events.v1.eyJ0ZXh0Ijp7InJlYXNvbmluZ19jb250ZW50IjoiR3LDtsOfZT8ifSwiY2FsbHMiOnsiYSI6ey"
        "J0aG91Z2h0X3NpZ25hdHVyZSI6InMifX19"
    )
    item = {"type": "reasoning", "summary": [], "encrypted_content": for_chat}
    _, assistant, _ = to_chat(HI, item, function_call("a"), result("a")).body["messages"]
    assert assistant["reasoning_content"] == "Größe?"
    assert assistant["tool_calls"][0]["thought_signature"] == "s"

    for_responses = (
        "sse-events.v1.eyJpdGVtIjp7InR5cGUiOiJyZWFzb25pbmciLCJpZCI6InJzXzEiLCJzdW1tYXJ5IjpbXSwiZW"
        "5jcnlwdGVkX2NvbnRlbnQiOiJlIn19"
    )
    turn = {"role": "assistant", "content": "x", "reasoning_details": [{"data": for_responses}]}
    _, item, _ = to_responses(HI, turn).body["input"]
    assert item == {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"}


def test_every_key_of_version_1_opens():
    item = {"type": "reasoning", "summary": [], "encrypted_content": STORED_FOR_CHAT}
    _, assistant, _ = to_chat(HI, item, function_call("a")).body["messages"]
    assert assistant["tool_calls"][0]["extra_content"] == "call"
    assert (assistant["reasoning"], assistant["reasoning_opaque"]) == ("hm", "message")
    assert (assistant["reasoning_details"], assistant["content"]) == ([{"data": "d"}], [{"p": 1}])
    stored = {
        "role": "assistant",
        "content": "x",
        "reasoning_details": [{"data": STORED_FOR_RESPONSES}],
    }
    assert to_responses(HI, stored).body["input"][1] == {
        "type": "reasoning",
        "encrypted_content": "e",
    }


@pytest.mark.parametrize(
    "value", ["gAAAAA", "sse-events.v1.!", "sse-events.v1.W10=", "sse-events.v9.e30="]
)
def test_a_value_that_is_not_ours_is_left_out(value):
    exchange = to_chat(HI, {"type": "reasoning", "summary": [], "encrypted_content": value})
    assert exchange.body["messages"] == [HI]
    assert exchange.dropped == ("input.reasoning.encrypted_content",)
    exchange = to_responses({"role": "assistant", "reasoning_details": [{"data": value}]})
    assert (exchange.body["input"], exchange.dropped) == ([], ("messages.reasoning_details",))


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
        (to_chat, {"tools": [], "tool_choice": "required"}, "tool_choice"),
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
        (to_responses, {"messages": [{"role": "assistant", "prefix": True}]}, "messages[0].prefix"),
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


def test_the_encoded_request_is_the_body_as_it_is_now():
    exchange = to_chat({"role": "user", "content": "é \ud83d"})
    exchange.body["model"] = "other"
    assert json.loads(exchange.encode().decode()) == exchange.body


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        (r'{ "a": "\ud83d" }', r'{ "a": "\ud83d" }'),
        (" ", "{}"),
        ("null", "{}"),
        ('{"a": "b', r'{"invalid_arguments":"{\"a\": \"b"}'),
        ("[1]", '{"invalid_arguments":"[1]"}'),
        ("{}{}", '{"invalid_arguments":"{}{}"}'),
    ],
)
def test_a_past_calls_arguments_are_a_json_object(arguments, sent):
    _, assistant, _ = to_chat(HI, function_call("a", "f", arguments)).body["messages"]
    [made] = assistant["tool_calls"]
    assert made["function"]["arguments"] == sent
    made["function"]["arguments"] = arguments
    assert to_responses(HI, assistant).body["input"][1]["arguments"] == sent


def test_a_kept_field_goes_up_as_it_came_and_replaces_nothing():
    body = b'{"input": "hi", "top_k": [5], "reasoning": {"summary": "auto"}, "messages": 1, "x": 1}'
    exchange = translate_request(body, to="chat", keep=("top_k", "reasoning", "messages", "absent"))
    kept = {"top_k": [5], "reasoning": {"summary": "auto"}, "messages": [HI]}
    assert exchange.body == to_chat(model=None).body | kept
    assert exchange.dropped == ("messages", "x")


def test_keeping_a_field_does_not_lift_its_refusal():
    with pytest.raises(RequestError, match="stop"):
        translate_request({"messages": [HI], "stop": "x"}, to="responses", keep=["stop"])


def test_overrides_set_and_remove_fields_last():
    overrides = {"model": "other", "top_k": 1, "stream_options": None, "absent": None}
    request = {"input": "hi", "top_k": 5}
    exchange = translate_request(request, to="chat", keep=["top_k"], overrides=overrides)
    assert exchange.body == {"model": "other", "top_k": 1, "messages": [HI], "stream": True}


@pytest.mark.parametrize(
    ("rename", "overrides", "sent"),
    [
        ({"max_tokens": "limit", "absent": "seed"}, {}, {"limit": 9, "seed": 1, "top_k": 5}),
        ({"top_k": "seed", "seed": "top_k"}, {}, {"max_tokens": 9, "seed": 5, "top_k": 1}),
        ({"top_k": "seed"}, {}, {"max_tokens": 9, "seed": 5}),
        ({"max_tokens": "limit"}, {"limit": 2}, {"limit": 2, "seed": 1, "top_k": 5}),
    ],
    ids=["plain", "swapped", "onto another", "then overridden"],
)
def test_fields_are_renamed_after_keep_and_before_overrides(rename, overrides, sent):
    request = {"input": "hi", "max_output_tokens": 9, "seed": 1, "top_k": 5}
    exchange = translate_request(
        request, to="chat", keep=["top_k"], rename=rename, overrides=overrides
    )
    assert exchange.body == to_chat(model=None).body | sent


@pytest.mark.parametrize(
    ("to", "fields"),
    [
        ("responses", {"stop": ["x"]}),
        ("responses", {"n": 2, "logit_bias": {"1": 1}, "modalities": ["audio"]}),
        ("chat", {"previous_response_id": "r", "background": True}),
        ("chat", {"tool_choice": {"type": "web_search"}}),
    ],
)
def test_a_field_that_an_override_removes_is_not_refused(to, fields):
    plain = {"input": "hi"} if to == "chat" else {"messages": [HI]}
    request = plain | fields
    exchange = translate_request(request, to=to, overrides=dict.fromkeys(fields))
    assert exchange.body == translate_request(plain, to=to).body
    assert set(exchange.dropped) == set(fields)
    with pytest.raises(RequestError):
        translate_request(request, to=to, overrides=dict.fromkeys(fields, "x") | {"user": None})


@pytest.mark.parametrize(
    ("model", "overrides", "limit"),
    [
        ("gpt-5", {}, {"max_completion_tokens": 9}),
        ("o3", {}, {"max_completion_tokens": 9}),
        ("openai/gpt-6.1-sol", {}, {"max_completion_tokens": 9}),
        ("gpt-4o", {}, {"max_tokens": 9}),
        ("gpt-oss:20b", {}, {"max_tokens": 9}),
        ("olmo", {}, {"max_tokens": 9}),
        ("team-model", {"model": "gpt-5"}, {"max_completion_tokens": 9}),
        ("gpt-5", {"model": "team-model"}, {"max_tokens": 9}),
        ("gpt-5", {"max_tokens": 5}, {"max_tokens": 5}),
        ("gpt-5", {"max_tokens": None}, {}),
    ],
)
def test_the_token_limit_has_the_name_that_the_upstreams_model_takes(model, overrides, limit):
    request = {"model": model, "input": "hi", "max_output_tokens": 9}
    body = translate_request(request, to="chat", overrides=overrides).body
    assert {name: value for name, value in body.items() if name.startswith("max_")} == limit


@pytest.mark.parametrize(("asked", "sent"), [("team-model", "gpt-5"), ("gpt-5", "team-model")])
def test_the_history_is_written_for_the_upstreams_model(asked, sent):
    turn = {"role": "assistant", "reasoning_content": "hm", "content": "x"}
    history = [HI, turn, {"role": "developer", "content": "d"}]
    request = {"model": asked, "stream": True, "messages": history}
    body = translate_request(request, to="responses", overrides={"model": sent}).body
    assert body == to_responses(*history, model=sent).body
    assert body["input"] != to_responses(*history, model=asked).body["input"]


def test_echo_bytes_count_what_a_response_repeats_and_not_the_history():
    exchange = to_chat({"role": "user", "content": "x" * 9000}, instructions="y" * 1000)
    assert 1000 < exchange.echo_bytes < 1100


def test_the_largest_fields_are_not_repeated_past_a_limit():
    exchange = to_chat(instructions="y" * 2**20, user="me", model="m" * 9999, stream=False)
    relay = exchange.relay()
    response = json.loads(
        relay.feed(b'{"choices": [{"message": {"content": "a"}}]}') + relay.finish()
    )
    assert (response["instructions"], response["user"], len(response["model"])) == (
        None,
        "me",
        1024,
    )
    assert len(exchange.body["messages"][0]["content"]) == 2**20


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "name": "f", "parameters": {"enum": [{}] * 100_000}}],
        [{"type": "custom", "name": f"f{number}"} for number in range(5000)],
    ],
    ids=["schema", "names"],
)
def test_a_relay_holds_no_more_of_its_request_than_echo_bytes_says(tools):
    body = json.dumps({"input": "hi", "tools": tools})
    tracemalloc.start()
    exchange = translate_request(body, to="chat")
    said, relay = exchange.echo_bytes, exchange.relay()
    del exchange
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert relay.outcome is None
    assert held < 1.5 * said + 50_000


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


@pytest.mark.parametrize("padding", [0, 100_000], ids=["small", "large"])
@pytest.mark.parametrize(
    ("to", "name", "value"),
    [
        ("chat", "max_tokens", 5),
        ("chat", "response_format", {"type": "json_object"}),
        ("chat", "moderation", {"model": "m"}),
        ("chat", "guided_regex", "yes|no"),
        ("responses", "web_search_options", {}),
        ("responses", "data_sources", [{"type": "azure_search"}]),
        ("responses", "previous_response_id", "r"),
        ("responses", "chat_template_kwargs", {"enable_thinking": False}),
    ],
)
def test_a_field_that_binds_the_answer_is_refused_unless_it_is_kept(to, name, value, padding):
    plain = {"input": "hi"} if to == "chat" else {"messages": [HI]}
    body = json.dumps(plain | {name: value, "continue_final_message": False}) + " " * padding
    with pytest.raises(RequestError, match=f"--pass {name}") as refusal:
        translate_request(body, to=to)
    assert refusal.value.param == name
    assert translate_request(body, to=to, keep=[name]).body[name] == value
    assert name in translate_request(body, to=to, overrides={name: None}).dropped


@pytest.mark.parametrize(
    ("served", "told"),
    [("default", "default"), ("flex", "flex"), ("on_demand", "default"), (None, "default")],
)
def test_a_responses_client_is_told_the_tier_that_was_served(served, told):
    relay = to_chat(service_tier="priority").relay()
    stream = [each | {"service_tier": served} for each in (chunk(content="x"), chunk("stop"))]
    responses = [
        each["response"] for each in payloads(run(relay, *stream, DONE)) if "response" in each
    ]
    assert {response["service_tier"] for response in responses} == {told}


def test_a_chat_client_that_asked_for_a_tier_is_told_the_one_that_was_served():
    relay = to_responses(service_tier="priority", stream=False).relay()
    ending = lifecycle("completed", output=[message("x")], service_tier="default")
    assert json.loads(run(relay, ending))["service_tier"] == "default"


def image(url):
    return chunk(images=[{"type": "image_url", "image_url": {"url": url}}])


def test_an_answer_that_is_an_image_reaches_a_responses_client():
    output = run(to_chat().relay(), image("data:image/png;base64,aW1hZ2U="), *STOP)
    [item] = Response.model_validate(payloads(output)[-1]["response"]).output
    assert (item.type, item.status, item.result) == (
        "image_generation_call",
        "completed",
        "aW1hZ2U=",
    )


@pytest.mark.parametrize(
    ("media", "cause"),
    [
        (image("https://example.com/a.png"), "an image"),
        (chunk(audio={"data": "aW1hZ2U="}), "audio"),
    ],
    ids=["link", "audio"],
)
def test_media_that_responses_cannot_carry_fail_the_answer_by_name(media, cause):
    error = payloads(run(to_chat().relay(), media, *STOP))[-1]["response"]["error"]
    assert (error["code"], cause in error["message"]) == ("unsupported_media", True)
