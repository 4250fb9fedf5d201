"""A Responses request, as a Chat upstream gets it."""

import json
import re

import pytest
from openai.types.chat import completion_create_params
from openai.types.responses import FunctionTool, Response

from sse_events.llm import translate_request
from sse_events.llm._requests._to_chat._chat_body import RESPONSES_FIELDS
from tests.llm.sdk import validate, validate_body
from tests.llm.translate import (
    HI,
    PATCH,
    SCHEMA,
    STOP,
    function,
    to_chat,
)
from tests.llm.wire import (
    chunk,
    run,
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
        tools=[{"type": "web_search", "external_web_access": False}],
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


def test_sampling_fields_that_only_chat_has_are_sent():
    fields = {"seed": 0, "stop": ["x"], "presence_penalty": 0.5, "frequency_penalty": -1}
    exchange = to_chat(**fields)
    assert (exchange.body | fields, exchange.dropped) == (exchange.body, ())


def test_an_update_in_the_input_replaces_the_requests_settings():
    update = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    body = to_chat(HI, update, reasoning={"effort": "low"}).body
    assert (body["reasoning_effort"], body["messages"]) == ("high", [HI])


def test_a_negative_token_limit_is_no_limit():
    assert "max_tokens" not in to_chat(max_output_tokens=-2).body


def echoed(**fields):
    """The response to a request with these fields."""
    body = json.dumps({"model": "m", "input": "hi", **fields})
    return json.loads(run(translate_request(body, to="chat").relay(), chunk(content="x"), *STOP))


FORMAT = {"type": "json_schema", "name": "n", "schema": SCHEMA}
CHOSEN = {"type": "function", "name": "f"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("instructions", "Be brief."),
        ("temperature", 0),
        ("max_output_tokens", 9),
        ("metadata", {"a": "b"}),
        ("prompt_cache_key", "k"),
        ("parallel_tool_calls", False),
        ("tool_choice", CHOSEN),
        ("tool_choice", {"type": "allowed_tools", "mode": "required", "tools": [CHOSEN]}),
        ("reasoning", {"effort": "low", "summary": "auto"}),
        ("text", {"format": {"type": "json_object"}}),
        ("text", {"format": FORMAT | {"description": "d", "strict": True}}),
    ],
)
def test_a_response_repeats_what_its_request_said(name, value):
    assert echoed(tools=[function("f")], **{name: value})[name] == value


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("tools", [function("f"), PATCH], [function("f") | {"description": None, "strict": None}]),
        ("tool_choice", {"type": "custom", "name": "patch"}, "required"),
        ("reasoning", {"effort": "minimal"}, {"effort": None, "summary": None}),
        ("text", {"verbosity": "low"}, {"format": {"type": "text"}}),
        ("text", {"format": FORMAT}, {"format": FORMAT | {"description": None, "strict": False}}),
    ],
)
def test_what_a_response_repeats_is_fitted_to_the_specification(name, value, expected):
    assert echoed(**{"tools": [PATCH], name: value})[name] == expected


@pytest.mark.parametrize("value", ["x", 1, 1.5, True, None, ["x"], {"a": 1}], ids=repr)
def test_no_value_of_a_field_that_is_not_translated_makes_a_response_invalid(value):
    tool = {field.alias or name: value for name, field in FunctionTool.model_fields.items()}
    tool |= function("f") | {"description": "d", "strict": True}
    names = Response.model_fields.keys() - {*RESPONSES_FIELDS, "moderation"}
    fields = dict.fromkeys(
        [*names, "temperature", "top_p", "user", "service_tier", "prompt_cache_key"], value
    )
    validate_body(json.dumps(echoed(tools=[tool], **fields)))


def test_a_functions_well_formed_extras_are_repeated():
    tool = function("f") | {"description": "d", "strict": True, "defer_loading": True}
    assert echoed(tools=[tool])["tools"] == [tool]


@pytest.mark.parametrize(("model", "is_sent"), [("gpt-5.2", True), ("mistral-large", False)])
def test_openais_own_fields_are_sent_to_openai_and_repeated_only_then(model, is_sent):
    fields = {"prompt_cache_retention": "24h", "safety_identifier": "s"}
    exchange = to_chat(model=model, text={"verbosity": "low"}, **fields)
    assert (exchange.body.items() >= (fields | {"verbosity": "low"}).items()) is is_sent
    assert set(exchange.dropped) == (set() if is_sent else {*fields, "text.verbosity"})
    assert ("prompt_cache_retention" in echoed(model=model, **fields)) is is_sent
    assert ("verbosity" in echoed(model=model, text={"verbosity": "low"})["text"]) is is_sent


def test_a_response_repeats_the_settings_that_the_upstream_got():
    request = {"input": "hi", "temperature": 2, "top_p": 0.5, "max_output_tokens": 900}
    request |= {"truncation": "auto", "reasoning": {"effort": "high"}}
    overrides = {"temperature": 0, "top_p": 1, "max_tokens": 9, "reasoning_effort": None}
    relay = translate_request(request, to="chat", overrides=overrides).relay()
    response = json.loads(run(relay, chunk(content="x"), *STOP))
    assert [response[name] for name in list(request)[1:]] == [
        *(0, 1, 9, "disabled"),
        {"effort": None, "summary": None},
    ]


@pytest.mark.parametrize(
    ("removed", "name", "value"),
    [
        ("temperature", "temperature", 0.3),
        ("max_completion_tokens", "max_output_tokens", 9),
        ("parallel_tool_calls", "parallel_tool_calls", False),
        ("safety_identifier", "safety_identifier", "s"),
        ("tool_choice", "tool_choice", "required"),
        ("response_format", "text", {"format": {"type": "json_object"}}),
        ("verbosity", "text", {"verbosity": "low"}),
        ("tools", "tools", [function("g")]),
    ],
)
def test_a_setting_that_an_override_removes_is_not_repeated(removed, name, value):
    request = {"model": "gpt-5", "input": "hi", "tools": [function("f")], name: value}
    relay = translate_request(request, to="chat", overrides={removed: None}).relay()
    assert json.loads(run(relay, chunk(content="x"), *STOP))[name] == echoed()[name]


def test_a_chat_templates_options_are_forwarded():
    options = {"enable_thinking": False}
    assert to_chat(chat_template_kwargs=options).body["chat_template_kwargs"] == options


def test_a_functions_output_schema_is_named_as_left_out():
    exchange = to_chat(tools=[function("f") | {"output_schema": SCHEMA}])
    assert exchange.dropped == ("tools.output_schema",)


def test_a_user_message_of_several_texts_is_one_string():
    parts = [{"type": "input_text", "text": text} for text in ("One.", "Two.")]
    [message] = to_chat({"role": "user", "content": parts}).body["messages"]
    assert message["content"] == "One.\n\nTwo."
