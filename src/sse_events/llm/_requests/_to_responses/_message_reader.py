"""Reads a Chat request's messages into a conversation."""

from typing import Literal

from msgspec import Struct

from ..._chat._reasoning import TEXT_FIELDS
from ..._json._codec import pick
from ..._json._wire import Object
from ..._output._arguments import object_arguments
from ..._output._custom_input import unwrap_input
from ..._output._reasoning import unpack
from ..._responses._call_kinds import CUSTOM, FUNCTION
from .._conversation import AssistantTurn
from .._fields import DroppedNames, RequestError, read, refuse
from .._repairs import is_hosted_by_openai
from .._request_json import check_value_count
from ._responses_items import ResponsesItems, Said, digest
from ._responses_parts import Content, assistant_text, input_content, spoken_by
from ._responses_tools import ChatTool, inner_function

_MAX_CALL_ID = 64  # OpenAI refuses a longer one.


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content | None = None
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[ChatTool] | None = None
    tool_call_id: str | None = None
    reasoning_details: list[Object] | None = None


_READ = {*_Message.__struct_fields__, *TEXT_FIELDS}
_REFUSED = {
    "function_call": "This older form is not translated: use tool_calls.",
    "audio": "Nothing is stored here: send its transcript.",
    "images": "Send each image as an image_url part of a user message.",
    **dict.fromkeys(("prefix", "partial"), "A Responses upstream cannot continue a message."),
}


def _reasoning_text(message: Object, where: str) -> str | None:
    for name in TEXT_FIELDS:
        if message.get(name):
            return read(message[name], str, f"{where}.{name}")
    return None


def _call_id(id: str | None, where: str) -> str:
    if not id:
        raise RequestError(where, "This field is required.")
    return id if len(id) <= _MAX_CALL_ID else f"call_{digest(id)}"


class MessageReader:
    def __init__(
        self, dropped: DroppedNames, custom_tools: set[str], model: str, names_assistants: bool
    ) -> None:
        """A model copies the form of its own turns, so they are named only where that matters."""
        self._names_assistants = names_assistants
        self._for_openai = bool(is_hosted_by_openai(model))
        self.items = ResponsesItems(keep_roles=self._for_openai)
        self.has_reasoning = False
        self._dropped = dropped
        self._custom_tools = custom_tools

    def add(self, fields: Object, where: str) -> None:
        message = read(fields, _Message, where)
        role = message.role
        if not fields.keys() <= _READ:
            refuse(fields, _REFUSED, under=f"{where}.")
            self._dropped.add_others(fields, *_READ, *_REFUSED, under="messages.")
        if role == "assistant":
            return self._add_assistant(message, _reasoning_text(fields, where), where)
        content = input_content(message.content, where, self._dropped)
        if message.name and role != "tool":
            content = spoken_by(message.name, content)
        if role == "tool":
            call_id = _call_id(message.tool_call_id, f"{where}.tool_call_id")
            self.items.add_result(call_id, ("user", content))
        elif role == "user":
            self.items.add_user((role, content))
        else:
            self.items.add_system((role, content))

    def _add_assistant(self, message: _Message, reasoning: str | None, where: str) -> None:
        turn = self.items.turn(new_message=True)
        if reasoning or message.reasoning_details:
            turn.reasoning += self._reasoning_items(message.reasoning_details or [], reasoning)
        if message.content or message.refusal:
            text = assistant_text(message.content, where, self._dropped) + (message.refusal or "")
            if message.name and self._names_assistants:
                text = f"{message.name}: {text}"
            elif message.name:
                self._dropped.add("messages.name")
            turn.add_text(text, new_paragraph=True)
        for index, call in enumerate(message.tool_calls or ()):
            self._add_call(turn, call, f"{where}.tool_calls[{index}]")

    def _reasoning_items(self, details: list[Object], text: str | None) -> list[Object]:
        items = []
        for detail in details:
            state = unpack(detail.get("data"))
            if state and state.item:
                items.append(pick(state.item, "id", "summary", "content", "encrypted_content"))
            else:
                self._dropped.add("messages.reasoning_details")
        self.has_reasoning |= bool(text or items)
        if items or not text:
            return items
        # OpenAI refuses a reasoning item that has content, and llama.cpp one that has none. Both
        # accept a history without the item, so a wrong guess costs reasoning and never the turn.
        if self._for_openai:
            self._dropped.add("messages.reasoning_content")
            return []
        summary = [{"type": "summary_text", "text": text}]  # Some servers read only this.
        return [{"summary": summary, "content": [{"type": "reasoning_text", "text": text}]}]

    def _add_call(self, turn: AssistantTurn[Said], call: ChatTool, where: str) -> None:
        inner, call_id = inner_function(call, where), _call_id(call.id, f"{where}.id")
        if call.type == "custom":
            kind, value = CUSTOM, inner.input or ""
        elif inner.name in self._custom_tools:  # It reached the client as a function call.
            check_value_count([(inner.arguments or "").encode(errors="replace")])
            kind, value = CUSTOM, unwrap_input(inner.arguments or "")
        else:
            kind, value = FUNCTION, object_arguments(inner.arguments or "")
        item = {"type": kind.item, "call_id": call_id, "name": inner.name, kind.field: value}
        self.items.add_call(turn, call_id, item)
