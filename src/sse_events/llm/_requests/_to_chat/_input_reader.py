"""Reads a Responses request's input into a conversation. Nothing that a model needs is left out."""

from typing import Literal

from msgspec import Struct

from ..._chat._history import call_entry
from ..._json._codec import dumps
from ..._json._wire import Object
from ..._output._arguments import object_arguments
from ..._output._options import Tool
from ..._output._reasoning import ReasoningState, unpack
from ..._responses._call_kinds import CALL_KINDS, CallKind
from .._fields import DroppedNames, RequestError, read
from ._chat_messages import ChatMessages
from ._chat_parts import UNREADABLE, Part, chat_part, chat_parts
from ._chat_tools import ToolSet

_KINDS = {type: kind for kind in CALL_KINDS.values() for type in (kind.item, kind.result)}
_NO_IMAGES = "A Chat upstream cannot be given this tool's images. Send them in a user message."
_REFUSED = {
    "item_reference": (
        "Nothing is stored here, so an item cannot be sent by its id. "
        "Set `store: false` in the client, and it will send the item itself."
    ),
    "compaction_trigger": (
        "A Chat upstream cannot compact a conversation. In Codex, give the provider a name other "
        "than OpenAI or Azure, so that Codex compacts by itself."
    ),
    "computer_call_output": _NO_IMAGES,
    "image_generation_call": _NO_IMAGES,
}
# These change the request's tools or settings, and are read with those.
_SETTINGS = ("additional_tools", "configuration_update")
_THINK_OPEN, _THINK_CLOSE = "<think>\n", "\n</think>"
_BOOKKEEPING_FIELDS = {"type", "id", "call_id", "status"}


class _Message(Struct):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[Part]
    phase: str | None = None


class _AgentMessage(Struct):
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
    if kind.form == "object" and not isinstance(value, str):
        return object_arguments(dumps(value).decode())
    text = "" if value is None else value
    if not isinstance(text, str):
        text = read(text, str, f"{where}.{kind.field}")
    return dumps({"input": text}).decode() if kind.form == "text" else object_arguments(text)


def _ran_on_server(kind: CallKind, item: Object) -> bool:
    """Whether a call or result is of a built-in tool that the client did not run."""
    return not kind.named and (not item.get("call_id") or item.get("execution") == "server")


def _tagged_reasoning(message: Object) -> str | None:
    """pydantic-ai sends reasoning back as an assistant message of its own, between think tags."""
    text = message.get("content")
    if not (isinstance(text, str) and text.startswith(_THINK_OPEN) and text.endswith(_THINK_CLOSE)):
        return None
    reasoning = text[len(_THINK_OPEN) : -len(_THINK_CLOSE)]
    # With an earlier closing tag, the text after it is the answer, so the message stays whole.
    return reasoning if message.get("role") == "assistant" and "</think>" not in reasoning else None


def _plain_reasoning(text: str) -> ReasoningState:
    """For reasoning that came back without our packed state, so its field must be guessed."""
    return ReasoningState(text={"reasoning_content": text})


def _says_nothing(type: str, item: Object) -> bool:
    """Whether an item only records that something happened, such as a search without results."""
    if type in ("web_search_call", "file_search_call"):
        return not item.get("results")
    if type == "mcp_list_tools":  # A hosted tool is not offered.
        return True
    return not any(value for name, value in item.items() if name not in _BOOKKEEPING_FIELDS)


class InputReader:
    def __init__(self, dropped: DroppedNames, tools: ToolSet, instructions: str | None) -> None:
        self.messages = ChatMessages()
        self._dropped = dropped
        self._tools = tools
        self._previous_type = ""
        if instructions:
            self.messages.add_system([{"type": "text", "text": instructions}])

    def add(self, type: str, item: Object, where: str) -> None:
        if type == "message" and (reasoning := _tagged_reasoning(item)) is not None:
            type = "reasoning"
            self.messages.turn().reasoning.append(_plain_reasoning(reasoning))
        elif type == "message":
            self._add_message(read(item, _Message, where), f"{where}.content")
        elif type == "reasoning":
            self._add_reasoning(read(item, _Reasoning, where))
        elif type in _KINDS:
            self._add_call_or_result(type, item, where)
        elif type == "agent_message":
            content = read(item, _AgentMessage, where).content
            self.messages.add_user(chat_parts(content, f"{where}.content"))
        elif type in _REFUSED:
            raise RequestError(where, _REFUSED[type])
        elif type not in _SETTINGS:
            self._add_other(type, item, where)
        self._previous_type = type

    def _add_message(self, message: _Message, where: str) -> None:
        if message.role == "assistant":
            return self._add_assistant(message, where)
        parts = chat_parts(message.content, where)
        # A Chat system message holds only text.
        if message.role == "user" or any(part["type"] != "text" for part in parts):
            self.messages.add_user(parts)
        elif parts:
            self.messages.add_system(parts)

    def _add_assistant(self, message: _Message, where: str) -> None:
        content = message.content
        texts: list[str] = []
        refusals: list[str] = []
        for index, part in enumerate(
            [Part("text", content)] if isinstance(content, str) else content
        ):
            if (chat := chat_part(part, where, index))["type"] != "text":
                raise RequestError(where, "An assistant message in Chat holds only text.")
            if part.prompt_cache_breakpoint:
                self._dropped.add("input.content.prompt_cache_breakpoint")
            (refusals if part.refusal else texts).append(chat["text"])
        # A converter splits one Chat message where reasoning or a call interrupts its text. Two
        # messages that touch, or that have a phase, were written as two.
        new_paragraph = self._previous_type == "message" or message.phase is not None
        turn = self.messages.turn()
        turn.add_text("".join(texts), new_paragraph=new_paragraph)
        turn.refusal += refusals

    def _add_reasoning(self, item: _Reasoning) -> None:
        state = unpack(item.encrypted_content)
        if state is None:
            text = "".join(part.any_text() for part in item.content or item.summary or ())
            if item.encrypted_content:
                self._dropped.add("input.reasoning.encrypted_content")
                if not text:
                    return
            state = _plain_reasoning(text)
        self.messages.turn().reasoning.append(state)

    def _add_call_or_result(self, type: str, item: Object, where: str) -> None:
        kind, names = _KINDS[type], self._tools.names
        if _ran_on_server(kind, item):
            self._dropped.add(f"input.{type}")
        elif type == kind.item:
            call = read(item if kind.named else item | {"name": kind.tool}, _Call, where)
            name = names.name(Tool(kind.item, call.name, call.namespace or None))
            entry = call_entry(call.call_id, name, _arguments(kind, item, where))
            self.messages.add_call(self.messages.turn(), call.call_id, entry)
        elif type == "tool_search_output":
            found = read(item, _FoundTools, where)
            tools = self._tools.add(found.tools, f"{where}.tools")
            text = dumps({"tools": [names.name(tool) for tool in tools]}).decode()
            self.messages.add_result(found.call_id, [{"type": "text", "text": text}])
        else:
            result = read(item, _Result, where)
            self.messages.add_result(result.call_id, chat_parts(result.output, f"{where}.output"))

    def _add_other(self, type: str, item: Object, where: str) -> None:
        """An item that Chat has no form for, such as a built-in tool's output, goes as its JSON."""
        if item.get("encrypted_content"):
            raise RequestError(where, UNREADABLE)
        if _says_nothing(type, item):
            self._dropped.add(f"input.{type}")
        else:
            self.messages.add_user([{"type": "text", "text": dumps(item).decode()}])
