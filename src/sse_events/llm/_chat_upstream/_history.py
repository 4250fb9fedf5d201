"""A Responses request's input items, as Chat messages."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from .._converting._request import DroppedNames, RequestError, pick, read
from .._protocol._calls import CALL_KINDS, CallKind, Tool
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
from ._parts import Part, chat_parts
from ._tools import ToolSet

_KINDS = {type: kind for kind in CALL_KINDS.values() for type in (kind.item, kind.result)}


class _Message(Struct):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[Part]


class _Reasoning(Struct):
    summary: list[Part] | None = None
    content: list[Part] | None = None
    encrypted_content: str | None = None


class _Call(Struct):
    call_id: str
    name: str
    namespace: str | None = None


class _Result(Struct):
    output: str | list[Part]
    call_id: str | None = None


class _FoundTools(Struct):
    call_id: str
    tools: list[Object] = []


def _arguments(kind: CallKind, item: Object, where: str) -> str:
    """What the model wrote in a call, as the arguments of a Chat function."""
    value = item.get(kind.field)
    if kind.form == "object":
        return dumps(value or {}).decode()
    text = "" if value is None else read(value, str, f"{where}.{kind.field}")
    return dumps({"input": text}).decode() if kind.form == "text" else text or "{}"


def _ran_on_server(kind: CallKind, item: Object) -> bool:
    """Whether a call or result is of a built-in tool that the client did not run."""
    return not kind.named and (not item.get("call_id") or item.get("execution") == "server")


@dataclass(slots=True)
class _AssistantTurn:
    """An assistant message, and what Chat needs directly after it."""

    text: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    reasoning: list[ReasoningState] = field(default_factory=list)
    calls: list[Object] = field(default_factory=list)
    results: list[Object] = field(default_factory=list)
    media: list[Object] = field(default_factory=list)  # From results, which hold only text.

    def messages(self) -> list[Object]:
        message: Object = {"role": "assistant"}
        texts: defaultdict[str, list[str]] = defaultdict(list)
        details = Details()
        parts: list[Object] = []
        signatures: dict[str, Object] = {}
        for state in self.reasoning:
            for name, text in pick(state.text, *TEXT_FIELDS).items():
                texts[name].append(text)
            for detail in state.details:
                details.add(detail)
            parts += state.parts
            signatures |= state.calls
            message |= pick(state.opaque, *OPAQUE_FIELDS)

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


class History:
    def __init__(self, dropped: DroppedNames, tools: ToolSet, instructions: str | None) -> None:
        self._dropped = dropped
        self._tools = tools
        self._system = [instructions] if instructions else []
        self._entries: list[Object | _AssistantTurn] = []
        self._callers: dict[str, _AssistantTurn] = {}  # By call id.

    def add(self, type: str, item: Object, where: str) -> None:
        kind = _KINDS.get(type)
        if type == "message":
            self._add_message(read(item, _Message, where), f"{where}.content")
        elif type == "reasoning":
            self._add_reasoning(read(item, _Reasoning, where))
        elif type == "item_reference":
            raise RequestError(where, "Nothing is stored here: send the item itself.")
        elif type == "additional_tools":
            pass  # They are offered with the request's own tools.
        elif kind is None or _ran_on_server(kind, item):
            self._dropped.add(f"input.{type}")
        elif type == kind.item:
            self._add_call(kind, item, where)
        elif type == "tool_search_output":
            self._add_found_tools(read(item, _FoundTools, where), where)
        else:
            self._add_output(read(item, _Result, where), f"{where}.output")

    def messages(self) -> list[Object]:
        messages = (
            [{"role": "system", "content": "\n\n".join(self._system)}] if self._system else []
        )
        for entry in self._entries:
            messages += entry.messages() if isinstance(entry, _AssistantTurn) else [entry]
        return messages

    def _turn(self) -> _AssistantTurn:
        """The assistant message being built. Reasoning, text and calls in a row are one."""
        last = self._entries[-1] if self._entries else None
        if not isinstance(last, _AssistantTurn) or last.results:
            self._entries.append(last := _AssistantTurn())
        return last

    def _add_message(self, message: _Message, where: str) -> None:
        parts = chat_parts(message.content, where)
        only_text = all(part["type"] == "text" for part in parts)
        if message.role == "assistant":
            if not only_text:
                raise RequestError(where, "An assistant message in Chat holds only text.")
            turn = self._turn()
            if turn.text and not turn.calls:
                turn.text.append("\n\n")
            content = message.content
            for part in [Part("text", content)] if isinstance(content, str) else content:
                (turn.refusal if part.refusal else turn.text).append(part.any_text())
        elif message.role != "user" and only_text and not self._entries:
            self._system += [part["text"] for part in parts]
        else:
            # Many chat templates refuse a system message anywhere but first.
            plain = only_text and len(parts) <= 1
            text = "".join(part["text"] for part in parts) if plain else None
            self._entries.append({"role": "user", "content": text if plain else parts})

    def _add_reasoning(self, item: _Reasoning) -> None:
        state = unpack(item.encrypted_content)
        if state is None:
            if item.encrypted_content:
                self._dropped.add("input.reasoning.encrypted_content")
            text = "".join(part.any_text() for part in item.content or item.summary or ())
            if not text:
                return
            state = ReasoningState(text={"reasoning_content": text})
        self._turn().reasoning.append(state)

    def _add_call(self, kind: CallKind, item: Object, where: str) -> None:
        call = read(item if kind.named else item | {"name": kind.tool}, _Call, where)
        name = self._tools.names.name(Tool(kind.item, call.name, call.namespace or None))
        function = {"name": name, "arguments": _arguments(kind, item, where)}
        self._callers[call.call_id] = turn = self._turn()
        turn.calls.append({"id": call.call_id, "type": "function", "function": function})

    def _add_output(self, result: _Result, where: str) -> None:
        if result.call_id:
            self._add_result(result.call_id, chat_parts(result.output, where))
        else:  # Chat's tool role can only answer a call.
            self._add_message(_Message("user", result.output), where)

    def _add_result(self, call_id: str, parts: list[Object]) -> None:
        text = "\n".join(part["text"] for part in parts if part["type"] == "text")
        media = [part for part in parts if part["type"] != "text"]
        result = {"role": "tool", "tool_call_id": call_id, "content": text}
        if turn := self._callers.get(call_id):
            turn.results.append(result)
            turn.media += media
        else:  # Its call is not in the history. The upstream decides whether to accept that.
            self._entries += [result, {"role": "user", "content": media}] if media else [result]

    def _add_found_tools(self, found: _FoundTools, where: str) -> None:
        tools = self._tools.add(found.tools, f"{where}.tools")
        text = dumps({"tools": [self._tools.names.name(tool) for tool in tools]}).decode()
        self._add_result(found.call_id, [{"type": "text", "text": text}])
