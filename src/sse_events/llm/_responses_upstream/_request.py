"""Translates a Chat Completions request for a Responses upstream."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from .._converting._options import ReplyOptions
from .._converting._request import RequestError, Translation, pick, read, refuse
from .._protocol._calls import unwrap_input
from .._protocol._common import Object
from .._protocol._json import present
from .._protocol._reasoning import unpack

_SAME = (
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


class _Image(Struct):
    url: str
    detail: str | None = None


class _Audio(Struct):
    data: str
    format: str


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    input_audio: _Audio | None = None
    image_url: _Image | str | None = None
    file: Object | None = None


class _Function(Struct):
    name: str
    description: str | None = None
    parameters: Object | None = None
    strict: bool | None = None
    format: Object | None = None
    arguments: str | None = None
    input: str | None = None


class _Tool(Struct):
    """A tool, a choice of one, or a call of one: Chat nests all three alike."""

    type: str = "function"
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Allowed(Struct):
    mode: str
    tools: list[_Tool]


class _Choice(_Tool):
    allowed_tools: _Allowed | None = None


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str | None = None
    function_call: Object | None = None
    audio: Object | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    reasoning_details: list[Object] | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Object | None = None


class _Request(Struct):
    messages: list[_Message]
    model: str | None = None
    n: int | None = None
    modalities: list[str] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    store: bool | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | _Choice | None = None
    max_completion_tokens: int | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    reasoning: Object | None = None
    response_format: _Format | None = None
    verbosity: str | None = None
    logprobs: bool | None = None


def to_responses(fields: Object, translation: Translation) -> tuple[Object, ReplyOptions]:
    refuse(fields, _REFUSED)
    request = read(fields, _Request)
    if request.n not in (None, 1):
        raise RequestError("n", "A Responses upstream gives one choice.")
    if set(request.modalities or ()) - {"text"}:
        raise RequestError("modalities", "Only text output is translated.")
    translation.drop_others(fields, *_SAME, *_REFUSED, *_Request.__struct_fields__)
    translation.drop_others(request.reasoning or {}, "effort", "summary", under="reasoning.")

    tools = []
    for index, tool in enumerate(request.tools or ()):
        if tool.type in ("function", "custom"):
            tools.append(_tool(tool, f"tools[{index}]"))
        else:
            translation.drop(f"tools.{tool.type}")
    input = _Input(translation, {tool["name"] for tool in tools if tool["type"] == "custom"})
    reasoning = pick(request.reasoning or {}, "effort", "summary")
    limit = request.max_completion_tokens
    body = pick(fields, *_SAME) | present(
        input=[
            item
            for index, message in enumerate(request.messages)
            for item in input.items(message, f"messages[{index}]")
        ],
        tools=tools or None,
        tool_choice=_tool_choice(request.tool_choice),
        max_output_tokens=request.max_tokens if limit is None else limit,
        reasoning=reasoning | present(effort=request.reasoning_effort) or None,
        text=present(format=_format(request.response_format), verbosity=request.verbosity) or None,
        include=["reasoning.encrypted_content"]
        + (["message.output_text.logprobs"] if request.logprobs else []),
        store=bool(request.store),  # Chat's default is not to store; Responses' is to.
        stream=True,
    )
    return body, ReplyOptions(
        stream=bool(request.stream),
        include_usage=bool(request.stream_options and request.stream_options.include_usage),
        model=request.model or "",
    )


def _inner(tool: _Tool, where: str) -> _Function:
    if inner := tool.custom if tool.type == "custom" else tool.function:
        return inner
    raise RequestError(where, "It must hold a function or a custom tool.")


def _tool(tool: _Tool, where: str) -> Object:
    inner = _inner(tool, where)
    common = present(type=tool.type, name=inner.name, description=inner.description)
    if tool.type == "function":
        # Left out, `strict` means off in Chat and on in Responses.
        parameters = inner.parameters or {"type": "object", "properties": {}}
        return common | {"parameters": parameters, "strict": bool(inner.strict)}
    format = inner.format
    if format and isinstance(format.get("grammar"), dict):
        format = {"type": "grammar", **format["grammar"]}
    return common | present(format=format)


def _tool_choice(choice: str | _Tool | None) -> Any:
    if not isinstance(choice, _Tool):
        return choice
    if isinstance(choice, _Choice) and (allowed := choice.allowed_tools):
        tools = [_tool_choice(tool) for tool in allowed.tools]
        return {"type": "allowed_tools", "mode": allowed.mode, "tools": tools}
    return {"type": choice.type, "name": _inner(choice, "tool_choice").name}


def _format(format: _Format | None) -> Object | None:
    if format is None:
        return None
    schema = pick(format.json_schema or {}, "name", "description", "schema", "strict")
    return {"type": format.type, **schema}


def _content(content: str | list[_Part] | None, where: str) -> str | list[Object]:
    if not isinstance(content, list):
        return content or ""
    return [_part(part, f"{where}.content[{index}]") for index, part in enumerate(content)]


def _part(part: _Part, where: str) -> Object:
    if part.type == "text":
        return {"type": "input_text", "text": part.text or ""}
    if part.type == "image_url" and part.image_url:
        image = _Image(part.image_url) if isinstance(part.image_url, str) else part.image_url
        return {"type": "input_image", "image_url": image.url, "detail": image.detail or "auto"}
    if part.type == "file" and part.file:
        return {"type": "input_file", **pick(part.file, "file_data", "file_id", "filename")}
    if part.type == "input_audio" and (audio := part.input_audio):
        subtype = "mpeg" if audio.format == "mp3" else audio.format
        return {"type": "input_audio", "audio_url": f"data:audio/{subtype};base64,{audio.data}"}
    raise RequestError(where, "It must be a text, image_url, file or input_audio part.")


class _Input:
    """Chat messages as input items, in order."""

    def __init__(self, translation: Translation, custom_tools: set[str]) -> None:
        self._translation = translation
        self._custom_tools = custom_tools
        self._call_types: dict[str, str] = {}  # By call id: a result's type follows its call's.

    def items(self, message: _Message, where: str) -> Iterator[Object]:
        if message.role == "tool":
            if not message.tool_call_id:
                raise RequestError(f"{where}.tool_call_id", "This field is required.")
            kind = self._call_types.get(message.tool_call_id, "function_call")
            output = _content(message.content, where)
            yield {"type": f"{kind}_output", "call_id": message.tool_call_id, "output": output}
            return
        if message.name:
            self._translation.drop("messages.name")
        if message.role != "assistant":
            content = _content(message.content, where)
            yield {"type": "message", "role": message.role, "content": content}
            return
        if message.function_call:
            raise RequestError(
                f"{where}.function_call", "This older form is not translated: use tool_calls."
            )
        if message.audio:
            raise RequestError(f"{where}.audio", "Nothing is stored here: send its transcript.")
        yield from self._reasoning(message)
        if text := self._assistant_text(message):
            yield {"type": "message", "role": "assistant", "content": text}
        for index, call in enumerate(message.tool_calls or ()):
            yield self._call(call, f"{where}.tool_calls[{index}]")

    def _assistant_text(self, message: _Message) -> str:
        content = message.content or ""
        texts = []
        for part in [_Part("text", content)] if isinstance(content, str) else content:
            if part.type in ("text", "refusal"):
                texts.append(part.text or part.refusal or "")
            else:
                self._translation.drop(f"messages.content.{part.type}")
        return "".join(texts) + (message.refusal or "")

    def _reasoning(self, message: _Message) -> list[Object]:
        items = []
        for detail in message.reasoning_details or ():
            carry = unpack(detail.get("data"))
            if carry and carry.item:
                kept = pick(carry.item, "id", "summary", "content", "encrypted_content")
                items.append({"type": "reasoning", **kept})
            else:
                self._translation.drop("messages.reasoning_details")
        text = message.reasoning_content or message.reasoning or message.reasoning_text
        if text and not items:
            items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]})
        return items

    def _call(self, call: _Tool, where: str) -> Object:
        inner = _inner(call, where)
        if not call.id:
            raise RequestError(f"{where}.id", "This field is required.")
        if call.type == "custom":
            kind, value = "custom_tool_call", {"input": inner.input or ""}
        elif inner.name in self._custom_tools:  # It reached the client as a function call.
            kind, value = "custom_tool_call", {"input": unwrap_input(inner.arguments or "")}
        else:
            kind, value = "function_call", {"arguments": inner.arguments or "{}"}
        self._call_types[call.id] = kind
        return {"type": kind, "call_id": call.id, "name": inner.name, **value}
