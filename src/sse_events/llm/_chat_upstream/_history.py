"""A Responses request's input items, as Chat messages."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from .._converting._request import RequestError, Translation, pick, read
from .._protocol._calls import Tool
from .._protocol._common import Object
from .._protocol._json import dumps, present
from .._protocol._reasoning import (
    CALL_FIELDS,
    OPAQUE_FIELDS,
    TEXT_FIELDS,
    Details,
    ReasoningState,
    unpack,
)
from ._tools import TOOL_SEARCH, Toolbox

_AUDIO_URL = re.compile(r"data:audio/(?:x-)?([\w.]+)[^,]*;base64,")
_AUDIO_FORMATS = {"mpeg": "mp3", "wave": "wav", "vnd.wave": "wav"}  # The rest are their subtype.


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_id: str | None = None
    file_data: str | None = None
    filename: str | None = None
    audio_url: str | None = None
    input_audio: Object | None = None

    def words(self) -> str:
        return self.refusal or self.text or ""


class _Message(Struct):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[_Part]


class _Reasoning(Struct):
    summary: list[_Part] | None = None
    content: list[_Part] | None = None
    encrypted_content: str | None = None


class _Call(Struct):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str | None = None
    input: str | None = None


class _Result(Struct):
    output: str | list[_Part]
    call_id: str | None = None


class _Search(Struct):
    call_id: str | None = None
    execution: str | None = None
    arguments: Any = None
    tools: list[Object] = []


@dataclass(slots=True)
class _Turn:
    """An assistant message, and what Chat needs directly after it."""

    text: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    carries: list[ReasoningState] = field(default_factory=list)
    calls: list[Object] = field(default_factory=list)
    results: list[Object] = field(default_factory=list)
    media: list[Object] = field(default_factory=list)  # From results, which hold only text.

    def messages(self) -> list[Object]:
        message: Object = {"role": "assistant"}
        texts: defaultdict[str, list[str]] = defaultdict(list)
        details = Details()
        parts: list[Object] = []
        signatures: dict[str, Object] = {}
        for carry in self.carries:
            for name, text in pick(carry.text, *TEXT_FIELDS).items():
                texts[name].append(text)
            for detail in carry.details:
                details.add(detail)
            parts += carry.parts
            signatures |= carry.calls
            message |= pick(carry.opaque, *OPAQUE_FIELDS)

        text = "".join(self.text)
        if parts:
            message["content"] = [*parts, {"type": "text", "text": text}] if text else parts
        else:
            message["content"] = text or (None if self.calls else "")
        message |= {name: "".join(pieces) for name, pieces in texts.items()}
        calls = [call | pick(signatures.get(call["id"], {}), *CALL_FIELDS) for call in self.calls]
        message |= present(
            refusal="".join(self.refusal) or None,
            reasoning_details=details.joined() or None,
            tool_calls=calls or None,
        )
        media = [{"role": "user", "content": self.media}] if self.media else []
        return [message, *self.results, *media]


def _chat_part(part: _Part, where: str) -> Object:
    if part.type in ("input_text", "output_text", "text", "refusal"):
        return {"type": "text", "text": part.words()}
    if part.type == "input_image" and part.image_url:
        detail = "high" if part.detail == "original" else part.detail
        return {"type": "image_url", "image_url": present(url=part.image_url, detail=detail)}
    if part.type == "input_file" and (part.file_data or part.file_id):
        file = present(file_data=part.file_data, file_id=part.file_id, filename=part.filename)
        return {"type": "file", "file": file}
    if part.type == "input_audio" and part.input_audio:
        return {"type": "input_audio", "input_audio": part.input_audio}
    if part.type == "input_audio" and (url := _AUDIO_URL.match(part.audio_url or "")):
        audio = {"data": url.string[url.end() :], "format": _AUDIO_FORMATS.get(url[1], url[1])}
        return {"type": "input_audio", "input_audio": audio}
    raise RequestError(
        where,
        "A Chat upstream takes text, an image as image_url, audio as a data:audio/ URL in Base64, "
        "and a file as file_data or file_id.",
    )


def _chat_parts(content: str | list[_Part], where: str) -> list[Object]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_chat_part(part, f"{where}[{index}]") for index, part in enumerate(content)]


class History:
    def __init__(
        self, translation: Translation, toolbox: Toolbox, instructions: str | None
    ) -> None:
        self._translation = translation
        self._toolbox = toolbox
        self._system = [instructions] if instructions else []
        self._entries: list[Object | _Turn] = []
        self._callers: dict[str, _Turn] = {}  # By call id.

    def add(self, kind: str, item: Object, where: str) -> None:
        if kind == "message":
            self._add_message(read(item, _Message, where), f"{where}.content")
        elif kind == "reasoning":
            self._add_reasoning(read(item, _Reasoning, where))
        elif kind == "function_call":
            call = read(item, _Call, where)
            tool = Tool("function_call", call.name, call.namespace or None)
            self._add_call(tool, call.call_id, call.arguments or "{}")
        elif kind == "custom_tool_call":
            call = read(item, _Call, where)
            tool = Tool("custom_tool_call", call.name, call.namespace or None)
            self._add_call(tool, call.call_id, dumps({"input": call.input or ""}).decode())
        elif kind in ("function_call_output", "custom_tool_call_output"):
            result = read(item, _Result, where)
            if result.call_id:
                self._add_result(result.call_id, _chat_parts(result.output, f"{where}.output"))
            else:  # A tool may speak unasked, which Chat's tool role cannot.
                self._add_message(_Message("user", result.output), f"{where}.output")
        elif kind in ("tool_search_call", "tool_search_output"):
            self._add_search(kind, read(item, _Search, where), where)
        elif kind == "item_reference":
            raise RequestError(where, "Nothing is stored here: send the item itself.")
        elif kind != "additional_tools":
            self._translation.drop(f"input.{kind}")

    def messages(self) -> list[Object]:
        messages = (
            [{"role": "system", "content": "\n\n".join(self._system)}] if self._system else []
        )
        for entry in self._entries:
            messages += entry.messages() if isinstance(entry, _Turn) else [entry]
        return messages

    def _turn(self) -> _Turn:
        """The assistant message being built. Reasoning, text and calls in a row are one."""
        last = self._entries[-1] if self._entries else None
        if not isinstance(last, _Turn) or last.results:
            self._entries.append(last := _Turn())
        return last

    def _add_message(self, message: _Message, where: str) -> None:
        parts = _chat_parts(message.content, where)
        only_text = all(part["type"] == "text" for part in parts)
        if message.role == "assistant":
            if not only_text:
                raise RequestError(where, "An assistant message in Chat holds only text.")
            turn = self._turn()
            if turn.text and not turn.calls:
                turn.text.append("\n\n")
            content = message.content
            for part in [_Part("text", content)] if isinstance(content, str) else content:
                (turn.refusal if part.refusal else turn.text).append(part.words())
        elif message.role != "user" and only_text and not self._entries:
            self._system += [part["text"] for part in parts]
        else:
            # Many chat templates refuse a system message anywhere but first.
            plain = only_text and len(parts) <= 1
            text = "".join(part["text"] for part in parts) if plain else None
            self._entries.append({"role": "user", "content": text if plain else parts})

    def _add_reasoning(self, item: _Reasoning) -> None:
        carry = unpack(item.encrypted_content)
        if carry is None:
            if item.encrypted_content:
                self._translation.drop("input.reasoning.encrypted_content")
            text = "".join(part.words() for part in item.content or item.summary or ())
            if not text:
                return
            carry = ReasoningState(text={"reasoning_content": text})
        self._turn().carries.append(carry)

    def _add_call(self, tool: Tool, call_id: str, arguments: str) -> None:
        self._callers[call_id] = turn = self._turn()
        function = {"name": self._toolbox.name(tool), "arguments": arguments}
        turn.calls.append({"id": call_id, "type": "function", "function": function})

    def _add_result(self, call_id: str, parts: list[Object]) -> None:
        text = "\n".join(part["text"] for part in parts if part["type"] == "text")
        media = [part for part in parts if part["type"] != "text"]
        result = {"role": "tool", "tool_call_id": call_id, "content": text}
        if turn := self._callers.get(call_id):
            turn.results.append(result)
            turn.media += media
        else:  # The upstream is the judge of a result without its call.
            self._entries += [result, {"role": "user", "content": media}] if media else [result]

    def _add_search(self, kind: str, search: _Search, where: str) -> None:
        if not search.call_id or search.execution == "server":
            self._translation.drop(f"input.{kind}")
        elif kind == "tool_search_call":
            self._add_call(TOOL_SEARCH, search.call_id, dumps(search.arguments or {}).decode())
        else:
            tools = self._toolbox.add(search.tools, f"{where}.tools")
            found = dumps({"tools": [self._toolbox.name(tool) for tool in tools]}).decode()
            self._add_result(search.call_id, [{"type": "text", "text": found}])
