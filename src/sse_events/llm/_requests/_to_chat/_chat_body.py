"""Translates a Responses request for a Chat Completions upstream."""

from msgspec import Struct

from ..._json._codec import pick, present
from ..._json._wire import Object
from ..._output._options import ReplyOptions
from .._fields import DroppedNames, RequestError, read, refuse
from .._repairs import is_hosted_by_openai, output_limit, refuses_max_tokens, upstream_model
from .._request_json import check_reasoning_values, peek
from ._chat_tools import ToolSet
from ._echo import echo
from ._input_reader import InputReader

_COPIED = (
    *("model", "temperature", "top_p", "top_logprobs", "user", "service_tier"),
    # Responses lacks these, and clients add them for the servers that have them.
    *(
        "seed",
        "stop",
        "presence_penalty",
        "frequency_penalty",
        "logit_bias",
        "chat_template_kwargs",
    ),
)
# OpenAI's Chat API has these too. Other servers lack them, and some refuse a field that they lack.
_OPENAI_ONLY = (
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
)
_REFUSED = {
    "previous_response_id": "Nothing is stored here: send the whole conversation as input.",
    "conversation": "Nothing is stored here: send the whole conversation as input.",
    "prompt": "Nothing is stored here: send the prompt's text as instructions.",
    "background": "A Chat upstream cannot run a response in the background.",
}


class _Request(Struct):
    input: str | list[Object] = []
    model: str | None = None
    instructions: str | None = None
    stream: bool | None = None
    tools: list[Object] | None = None
    tool_choice: str | Object | None = None
    parallel_tool_calls: bool | None = None
    max_output_tokens: int | None = None
    reasoning: Object | None = None
    text: Object | None = None
    top_logprobs: int | None = None


class _Item(Struct):
    type: str | None = None
    role: str | None = None
    id: str | None = None


_Items = list[_Item]


class _ToolItem(Struct):
    tools: list[Object] = []


class _Update(Struct):
    reasoning: Object | None = None
    text: Object | None = None
    tools: Object | None = None


class _Format(Struct):
    type: str


_FOR_ANY_SERVER = (*_Request.__struct_fields__, *_COPIED, *_REFUSED)
RESPONSES_FIELDS = _FOR_ANY_SERVER + _OPENAI_ONLY  # Those that are read.


def to_chat(
    fields: Object, overrides: Object, dropped: DroppedNames
) -> tuple[Object, ReplyOptions]:
    refuse(fields, _REFUSED)
    request = read(fields, _Request)
    for_openai = is_hosted_by_openai(upstream_model(request.model, overrides))
    dropped.add_others(fields, *(RESPONSES_FIELDS if for_openai else _FOR_ANY_SERVER))
    items = _items(request.input)
    check_reasoning_values(
        [item.get("encrypted_content") for type, item, _ in items if type == "reasoning"]
    )

    tools = ToolSet(dropped, from_codex="client_metadata" in fields)
    tools.add(request.tools or [], "tools")
    reasoning, text = dict(request.reasoning or {}), dict(request.text or {})
    for type, item, where in items:
        if type in ("additional_tools", "tool_search_output"):
            tools.add(read(item, _ToolItem, where).tools, f"{where}.tools")
        elif type == "configuration_update":
            update = read(item, _Update, where)
            if update.tools:
                raise RequestError(f"{where}.tools", "Change the request's own tools instead.")
            reasoning.update(update.reasoning or {})
            text.update(update.text or {})
    tools.assign_names()

    history = InputReader(dropped, tools, request.instructions)
    for type, item, where in items:
        history.add(type, item, where)
    messages = history.messages.build()
    if not messages:
        raise RequestError("input", "There is nothing to send to the model.")

    if reasoning or text:
        dropped.add_others(reasoning, "effort", under="reasoning.")
        dropped.add_others(text, "format", "verbosity" if for_openai else "", under="text.")
        text = text if for_openai else pick(text, "format")
    tool_fields = tools.request_fields(request.tool_choice)
    include = peek(fields.get("include"))
    logprobs = isinstance(include, list) and "message.output_text.logprobs" in include
    body = pick(fields, *(_COPIED + _OPENAI_ONLY if for_openai else _COPIED)) | present(
        messages=messages,
        **tool_fields,
        parallel_tool_calls=request.parallel_tool_calls if tool_fields else None,
        reasoning_effort=reasoning.get("effort"),
        verbosity=text.get("verbosity"),
        response_format=_response_format(text.get("format")),
        logprobs=True if logprobs or request.top_logprobs else None,
        stream=True,
        stream_options={"include_usage": True},
    )
    if (limit := output_limit(request.max_output_tokens)) is not None:
        body[_limit_name(request, overrides)] = limit
    if "logprobs" not in body:
        body.pop("top_logprobs", None)
    # A response repeats these, and must not claim a setting that the upstream was not given.
    settings = fields | {"reasoning": reasoning, "text": text}
    if overrides:
        settings |= _overridden(body | overrides, overrides, settings)
    if not for_openai:
        settings.pop("prompt_cache_retention", None)
    return body, ReplyOptions(
        stream=bool(request.stream),
        model=request.model or "",
        json_output="response_format" in body,
        tools=tools.names,
        echo=echo(settings),
    )


def _overridden(sent: Object, overrides: Object, asked: Object) -> Object:
    """The settings that `overrides` sets or removes, under the names that Responses has."""
    same = *_COPIED, *_OPENAI_ONLY, "parallel_tool_calls"
    settings = {name: value for name, value in overrides.items() if name in same}
    settings |= dict.fromkeys(overrides.keys() & {"tools", "tool_choice"})  # In Chat's shape.
    settings["max_output_tokens"] = sent.get("max_completion_tokens") or sent.get("max_tokens")
    if "reasoning_effort" in overrides:
        settings["reasoning"] = asked["reasoning"] | {"effort": sent["reasoning_effort"]}
    if "response_format" in overrides or "verbosity" in overrides:
        format = asked["text"].get("format") if sent.get("response_format") else None
        settings["text"] = {"format": format, "verbosity": sent.get("verbosity")}
    return settings


def _limit_name(request: _Request, overrides: Object) -> str:
    """An override of `max_tokens` must replace the client's limit, whatever the model."""
    if "max_tokens" in overrides or not refuses_max_tokens(
        upstream_model(request.model, overrides)
    ):
        return "max_tokens"
    return "max_completion_tokens"


def _items(input: str | list[Object]) -> list[tuple[str, Object, str]]:
    """For each input item: its type, the item, and its path in the request."""
    if isinstance(input, str):
        return [("message", {"role": "user", "content": input}, "input[0]")]
    items = []
    for index, head in enumerate(read(input, _Items, "input")):
        type = head.type or ("item_reference" if head.id and not head.role else "message")
        items.append((type, input[index], f"input[{index}]"))
    return items


def _response_format(format: Object | None) -> Object | None:
    kind = "text" if format is None else read(format, _Format, "text.format").type
    if format is None or kind == "text":
        return None
    if kind == "json_schema":
        return {"type": kind, kind: pick(format, "name", "description", "schema", "strict")}
    if kind == "json_object":
        return {"type": kind}
    raise RequestError("text.format.type", "It must be text, json_object or json_schema.")
