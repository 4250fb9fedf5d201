"""The order in which a history goes upstream, in either protocol.

A client sends its whole history on every turn, and may have trimmed it anywhere. If a server
refuses it once, it refuses every later turn too. So whatever comes in, what goes up is:

    system? user (calls* reply user)* calls* reply?

`calls` is an assistant message that has calls, and then one result for each, in their order.
`reply` is an assistant message with text and no calls. No two calls have the same id.

The strictest chat templates, such as Mistral's and Gemma's, accept this. To reach it, messages of
one role in a row are joined, and a stand-in fills each gap. A repair depends only on the history,
so it is the same on every turn and the upstream's prompt cache stays valid.

`ResponsesItems` has the two exceptions: a last reply may be only reasoning, and OpenAI's own models
get their instructions anywhere.
"""

from abc import ABC, abstractmethod
from collections import deque
from itertools import count
from typing import Any, Generic, TypeVar

from msgspec import Struct

from .._json._wire import Object

C = TypeVar("C")  # The content of a message or a result, as the upstream's protocol writes it.

# The stand-ins. None of them claims anything about the task.
MISSING_OPENING = "(Continue.)"
MISSING_REPLY = "(Reading the next message first.)"
MISSING_RESULT = "No result was recorded for this call."
STRAY_RESULT = "(What follows is the result of an earlier tool call.)"

_KEPT_OF_ID = 32  # Characters. With a number after them, an id fits OpenAI's limit of 40.


class AssistantTurn(Struct, Generic[C]):
    """An assistant message, and the results of its calls."""

    text: list[str] = []
    refusal: list[str] = []
    reasoning: list[Any] = []
    calls: dict[str, Object] = {}  # By the id that goes upstream.
    results: dict[str, C] = {}  # By the same id.

    def add_text(self, text: str, *, new_paragraph: bool) -> None:
        if text:
            self.text += ["\n\n", text] if new_paragraph and self.text else [text]

    def is_empty(self) -> bool:
        """Reasoning alone does not count: it is what a stream that was cut leaves behind."""
        return not (self.calls or self.text or any(self.refusal))


class Conversation(ABC, Generic[C]):
    """Takes a history in any order. A subclass writes the messages of one protocol."""

    def __init__(self) -> None:
        self._system: list[C] = []
        self._entries: list[C | AssistantTurn[C]] = []  # Bare content is a user message.
        # The calls that await a result, by the client's id: their turn, and their upstream ids.
        self._awaiting: dict[str, tuple[AssistantTurn[C], deque[str]]] = {}
        self._used_ids = {""}
        self._repeats = count(1)
        self._written: list[Object] = []

    def add_system(self, content: C) -> None:
        """After any other message, this is a user message."""
        if self._entries:
            self._entries.append(content)
        else:
            self._system.append(content)

    def add_user(self, content: C) -> None:
        self._entries.append(content)

    def turn(self, *, new_message: bool = False) -> AssistantTurn[C]:
        """The turn to add to. A result ends a turn, and so does a new message after its calls."""
        last = self._entries[-1] if self._entries else None
        if not isinstance(last, AssistantTurn) or last.results or (new_message and last.calls):
            self._entries.append(last := AssistantTurn())
        return last

    def add_call(self, turn: AssistantTurn[C], call_id: str, call: Object) -> None:
        new_id = call_id
        while new_id in self._used_ids:
            # Only digits are added: Kimi's template reads the tool's name from an id like `ls:0`.
            new_id = f"{call_id[:_KEPT_OF_ID]}{next(self._repeats):03}"
        self._used_ids.add(new_id)
        turn.calls[new_id] = call
        if call_id in self._awaiting and self._awaiting[call_id][0] is turn:
            self._awaiting[call_id][1].append(new_id)
        else:
            self._awaiting[call_id] = turn, deque([new_id])

    def add_result(self, call_id: str | None, content: C) -> None:
        """A result that no call awaits is a user message, which says that a tool wrote it."""
        if call_id not in self._awaiting:
            return self.add_user(self._as_stray_result(content))
        turn, ids = self._awaiting[call_id]
        turn.results[ids.popleft()] = content
        if not ids:
            del self._awaiting[call_id]

    def build(self) -> list[Object]:
        """The upstream's messages. Call this once."""
        if self._system:
            self._write_system(self._system)
        said: list[C] = []  # By the user, since the last turn.
        last_turn: AssistantTurn[C] | None = None
        for entry in self._entries:
            if not isinstance(entry, AssistantTurn):
                said.append(entry)
            elif not entry.is_empty() or self._is_continued(entry):
                if said or not last_turn:
                    self._write_user_after(last_turn, said)
                said, last_turn = self._write_turn(entry), entry
        if said or (self._system and not last_turn):
            self._write_user_after(last_turn, said)
        return self._written

    def _is_continued(self, turn: AssistantTurn[C]) -> bool:
        """Whether the upstream can go on from a turn that has no text and no calls."""
        return False

    def _write_user_after(self, turn: AssistantTurn[C] | None, said: list[C]) -> None:
        if not said:
            return self._write_text("user", MISSING_OPENING)
        if turn and turn.calls:
            self._write_missing_reply(turn)
        self._write_user(said)

    def _write_missing_reply(self, turn: AssistantTurn[C]) -> None:
        self._write_text("assistant", MISSING_REPLY)

    @abstractmethod
    def _as_stray_result(self, content: C) -> C: ...

    @abstractmethod
    def _write_text(self, role: str, text: str) -> None: ...

    @abstractmethod
    def _write_system(self, contents: list[C]) -> None: ...

    @abstractmethod
    def _write_user(self, contents: list[C]) -> None: ...

    @abstractmethod
    def _write_turn(self, turn: AssistantTurn[C]) -> list[C]:
        """Returns what its results could not hold, which opens the next user message."""
