"""Reads a converter's output as the openai SDK does, and validates it."""

import json
import typing
from functools import cache
from typing import NamedTuple

import httpx2
import openai
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from openresponses_types import types

from tests.llm.wire import DONE, payloads

_EVENT_MODELS = {
    typing.get_args(model.model_fields["type"].annotation)[0]: model
    for model in typing.get_args(typing.get_args(ResponseStreamEvent)[0])
}
_OPEN_MODELS = {
    kind.value: model
    for name, model in vars(types).items()
    if name.endswith("StreamingEvent")
    for kind in model.model_fields["type"].annotation
}
# Open Responses has no custom tools and no tool search. They come only when offered.
_EXTENSIONS = ("image_generation_call", "custom_tool_call", "tool_search_call")
_bodies = []


class Reading(NamedTuple):
    """What the SDK makes of an answer, in the same terms for both protocols."""

    text: str = ""
    refusal: str = ""
    reasoning: str = ""
    calls: tuple = ()  # Of (id, name, arguments).
    usage: tuple | None = None  # Input, output and total.
    ending: str = "completed"


@cache
def _client():
    def answer(request):
        headers = {"content-type": "text/event-stream"}
        return httpx2.Response(200, headers=headers, content=_bodies.pop())

    http_client = httpx2.Client(transport=httpx2.MockTransport(answer))
    return openai.OpenAI(api_key="-", base_url="http://127.0.0.1/v1", http_client=http_client)


def validate(output):
    """Every event must suit the SDK's models, and a Responses event Open Responses' too."""
    for payload in payloads(output):
        if payload == DONE or "error" in payload:
            continue
        if "type" not in payload:
            ChatCompletionChunk.model_validate(payload, strict=True)
            continue
        if not _is_an_extension(payload):
            _OPEN_MODELS[payload["type"]].model_validate_json(_for_open(payload), strict=True)
        if payload["type"] == "response.failed":  # The SDK lists only OpenAI's own codes.
            payload["response"]["error"]["code"] = "server_error"
        _EVENT_MODELS[payload["type"]].model_validate(payload, strict=True)


def validate_body(body):
    types.ResponseResource.model_validate_json(_for_open(json.loads(body)), strict=True)
    Response.model_validate_json(body, strict=True)


def _for_open(payload):
    """The SDK demands an object as a format's schema, and Open Responses null.

    The items that Open Responses has no model for are taken out, so that all the rest is checked.
    """
    payload = json.loads(json.dumps(payload))
    response = payload.get("response", payload)
    if "output" in response:
        response["output"] = [
            each for each in response["output"] if each["type"] not in _EXTENSIONS
        ]
    match response:
        case {"text": {"format": {"schema": dict()} as format}}:
            format["schema"] = None
    return json.dumps(payload)


def _is_an_extension(event):
    """Whether the event is about nothing but such an item."""
    return "custom_tool_call" in event["type"] or event.get("item", {}).get("type") in _EXTENSIONS


def final_response(output):
    _bodies.append(output)
    with _client().responses.stream(model="m", input="") as stream:
        *_, last = stream
        return stream.get_final_response() if last.type == "response.completed" else last.response


def final_completion(output):
    _bodies.append(output)
    with _client().chat.completions.stream(model="m", messages=[]) as stream:
        stream.until_done()
        return stream.current_completion_snapshot


def read_responses(output):
    validate(output)
    response = final_response(output)
    items, usage = response.output, response.usage
    parts = [part for item in items if item.type == "message" for part in item.content]
    reading = Reading(
        response.output_text,
        "".join(part.refusal for part in parts if part.type == "refusal"),
        "".join(part.text for item in items if item.type == "reasoning" for part in item.summary),
        tuple((i.call_id, i.name, i.arguments) for i in items if i.type == "function_call"),
        usage and (usage.input_tokens, usage.output_tokens, usage.total_tokens),
        response.status,
    )
    if response.status != "failed":
        deltas = [e["delta"] for e in payloads(output) if e["type"] == "response.output_text.delta"]
        assert "".join(deltas) == reading.text
    return reading


def read_chat(output):
    validate(output)
    completion = final_completion(output)
    [choice], usage = completion.choices, completion.usage
    message = choice.message
    return Reading(
        message.content or "",
        message.refusal or "",
        getattr(message, "reasoning_content", ""),
        tuple((c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()),
        usage and (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens),
        "completed" if choice.finish_reason in ("stop", "tool_calls") else "incomplete",
    )
