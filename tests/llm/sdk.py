"""Reads a converter's output as the openai SDK does, and validates it against the SDK's models."""

import copy
import typing
from functools import cache
from typing import NamedTuple

import httpx2
import openai
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent

from tests.llm.wire import DONE, payloads

_EVENT_MODELS = {
    typing.get_args(model.model_fields["type"].annotation)[0]: model
    for model in typing.get_args(typing.get_args(ResponseStreamEvent)[0])
}
_bodies = []


class Meaning(NamedTuple):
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
    for payload in payloads(output):
        if payload == DONE or "error" in payload:
            continue
        if payload.get("type") == "response.failed":  # Codes are the upstream's own strings.
            payload = copy.deepcopy(payload)
            assert isinstance(payload["response"]["error"]["code"], str)
            payload["response"]["error"]["code"] = "server_error"
        model = _EVENT_MODELS[payload["type"]] if "type" in payload else ChatCompletionChunk
        model.model_validate(payload, strict=True)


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
    meaning = Meaning(
        response.output_text,
        "".join(part.refusal for part in parts if part.type == "refusal"),
        "".join(part.text for item in items if item.type == "reasoning" for part in item.summary),
        tuple((i.call_id, i.name, i.arguments) for i in items if i.type == "function_call"),
        usage and (usage.input_tokens, usage.output_tokens, usage.total_tokens),
        response.status,
    )
    if response.status != "failed":
        deltas = [e["delta"] for e in payloads(output) if e["type"] == "response.output_text.delta"]
        assert "".join(deltas) == meaning.text
    return meaning


def read_chat(output):
    validate(output)
    completion = final_completion(output)
    [choice], usage = completion.choices, completion.usage
    message = choice.message
    return Meaning(
        message.content or "",
        message.refusal or "",
        getattr(message, "reasoning_content", ""),
        tuple((c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()),
        usage and (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens),
        "completed" if choice.finish_reason in ("stop", "tool_calls") else "incomplete",
    )
