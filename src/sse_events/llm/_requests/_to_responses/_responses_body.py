"""Translates a Chat Completions request for a Responses upstream."""

from typing import Literal

from msgspec import Struct

from ..._json._codec import pick, present
from ..._json._wire import Object
from ..._output._options import ReplyOptions
from .._fields import DroppedNames, RequestError, read, refuse
from .._repairs import output_limit, upstream_model
from .._request_json import check_reasoning_values
from ._message_reader import MessageReader
from ._responses_tools import ChatTool, ToolChoice, translate_choice, translate_tool

_COPIED = (
    "model",
    "temperature",
    "top_p",
    "top_logprobs",
    "parallel_tool_calls",
    "user",
    "safety_identifier",
    "service_tier",
    "metadata",
    "moderation",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
)
_REFUSED = {
    "stop": "A Responses upstream has no stop sequences.",
    "logit_bias": "A Responses upstream has no logit bias.",
    "audio": "A Responses upstream gives no audio.",
    "functions": "This older form is not translated: use tools.",
    "function_call": "This older form is not translated: use tool_choice.",
}


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Object | None = None


class _Request(Struct):
    messages: list[Object]
    model: str | None = None
    n: int | None = None
    modalities: list[str] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    store: bool | None = None
    tools: list[ChatTool] | None = None
    tool_choice: str | ToolChoice | None = None
    max_completion_tokens: int | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    reasoning: Object | None = None
    response_format: _Format | None = None
    verbosity: str | None = None
    logprobs: bool | None = None


CHAT_FIELDS = (*_COPIED, *_REFUSED, *_Request.__struct_fields__)  # Those that are read.


def to_responses(
    fields: Object, overrides: Object, dropped: DroppedNames
) -> tuple[Object, ReplyOptions]:
    refuse(fields, _REFUSED)
    request = read(fields, _Request)
    if request.n not in (None, 1):
        raise RequestError("n", "A Responses upstream gives one choice.")
    if request.modalities and set(request.modalities) != {"text"}:
        raise RequestError("modalities", "Only text output is translated.")
    dropped.add_others(fields, *CHAT_FIELDS)
    reasoning = present(effort=request.reasoning_effort)
    if request.reasoning:
        dropped.add_others(request.reasoning, "effort", "summary", under="reasoning.")
        reasoning = pick(request.reasoning, "effort", "summary") | reasoning

    tools = [translate_tool(tool, f"tools[{i}]") for i, tool in enumerate(request.tools or ())]
    check_reasoning_values(_reasoning_values(request.messages))
    custom_tools = {tool["name"] for tool in tools if tool["type"] == "custom"}
    model = upstream_model(request.model, overrides)
    history = MessageReader(dropped, custom_tools, model, _has_several_assistants(request.messages))
    for index, message in enumerate(request.messages):
        history.add(message, f"messages[{index}]")

    include = []
    # A model without reasoning refuses to be asked for it.
    if history.has_reasoning or (reasoning and reasoning.get("effort") != "none"):
        include.append("reasoning.encrypted_content")
    if request.logprobs:
        include.append("message.output_text.logprobs")
    body = pick(fields, *_COPIED) | present(
        input=history.items.build(),
        tools=tools or None,
        tool_choice=translate_choice(request.tool_choice),
        max_output_tokens=_output_limit(request),
        reasoning=reasoning or None,
        text=present(format=_format(request.response_format), verbosity=request.verbosity) or None,
        include=include or None,
        store=bool(request.store),  # Chat's default is not to store; Responses' is to.
        stream=True,
    )
    return body, ReplyOptions(
        stream=bool(request.stream),
        include_usage=bool(request.stream_options and request.stream_options.include_usage),
        model=request.model or "",
        asks_tier="service_tier" in body,
        json_output=bool(request.response_format and request.response_format.type != "text"),
    )


def _reasoning_values(messages: list[Object]) -> list[object]:
    """What may be our own values, found before the messages are known to be well formed."""
    values = []
    for message in messages:
        if isinstance(details := message.get("reasoning_details"), list):
            values += [detail.get("data") for detail in details if isinstance(detail, dict)]
    return values


def _has_several_assistants(messages: list[Object]) -> bool:
    names = (each.get("name") for each in messages if each.get("role") == "assistant")
    return len({name for name in names if isinstance(name, str)}) > 1


def _output_limit(request: _Request) -> int | None:
    limit = request.max_completion_tokens
    return output_limit(request.max_tokens if limit is None else limit)


def _format(format: _Format | None) -> Object | None:
    if format is None:
        return None
    schema = pick(format.json_schema or {}, "name", "description", "schema", "strict")
    return {"type": format.type, **schema}
