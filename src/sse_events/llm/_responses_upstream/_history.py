"""A Chat request's messages, as Responses input items."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from .._converting._request import DroppedNames, RequestError, pick, read
from .._protocol._calls import CUSTOM, FUNCTION, CallKind, unwrap_input
from .._protocol._common import Object
from .._protocol._reasoning import TEXT_FIELDS, unpack
from ._tools import ChatTool, inner_function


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


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[ChatTool] | None = None
    tool_call_id: str | None = None
    function_call: Object | None = None
    audio: Object | None = None
    reasoning_details: list[Object] | None = None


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


def _reasoning_text(message: Object, where: str) -> str | None:
    for name in TEXT_FIELDS:
        if message.get(name):
            return read(message[name], str, f"{where}.{name}")
    return None


class History:
    """Chat messages as input items, in order."""

    def __init__(self, dropped: DroppedNames, custom_tools: set[str]) -> None:
        self._dropped = dropped
        self._custom_tools = custom_tools
        self._call_kinds: dict[str, CallKind] = {}  # By call id, for the result's type.

    def items(self, fields: Object, where: str) -> Iterator[Object]:
        message = read(fields, _Message, where)
        if message.role == "tool":
            if not message.tool_call_id:
                raise RequestError(f"{where}.tool_call_id", "This field is required.")
            kind = self._call_kinds.get(message.tool_call_id, FUNCTION)
            output = _content(message.content, where)
            yield {"type": kind.result, "call_id": message.tool_call_id, "output": output}
            return
        if message.name:
            self._dropped.add("messages.name")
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
        yield from self._reasoning(message, _reasoning_text(fields, where))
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
                self._dropped.add(f"messages.content.{part.type}")
        return "".join(texts) + (message.refusal or "")

    def _reasoning(self, message: _Message, text: str | None) -> list[Object]:
        items = []
        for detail in message.reasoning_details or ():
            state = unpack(detail.get("data"))
            if state and state.item:
                kept = pick(state.item, "id", "summary", "content", "encrypted_content")
                items.append({"type": "reasoning", **kept})
            else:
                self._dropped.add("messages.reasoning_details")
        if text and not items:
            items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]})
        return items

    def _call(self, call: ChatTool, where: str) -> Object:
        inner = inner_function(call, where)
        if not call.id:
            raise RequestError(f"{where}.id", "This field is required.")
        if call.type == "custom":
            kind, value = CUSTOM, inner.input or ""
        elif inner.name in self._custom_tools:  # It reached the client as a function call.
            kind, value = CUSTOM, unwrap_input(inner.arguments or "")
        else:
            kind, value = FUNCTION, inner.arguments or "{}"
        self._call_kinds[call.id] = kind
        return {"type": kind.item, "call_id": call.id, "name": inner.name, kind.field: value}
