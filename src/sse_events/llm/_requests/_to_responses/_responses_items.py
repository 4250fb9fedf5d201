"""Writes a conversation as Responses input items."""

import hashlib
from itertools import groupby
from operator import itemgetter

from ..._json._codec import dumps
from .._conversation import MISSING_RESULT, STRAY_RESULT, AssistantTurn, Conversation
from ._responses_parts import Content, joined

Said = tuple[str, Content]  # A role, and its content.


def digest(*values: object) -> str:
    """For an id that is the same on every turn, so that the upstream's cache stays valid."""
    return hashlib.blake2s(dumps(values), digest_size=16).hexdigest()


class ResponsesItems(Conversation[Said]):
    """With `keep_roles`, system and developer messages keep their roles wherever they stand.

    That is for OpenAI, which has no chat template to refuse them, and ranks them above a user's.
    """

    def __init__(self, *, keep_roles: bool) -> None:
        super().__init__()
        self._keep_roles = keep_roles

    def _is_continued(self, turn: AssistantTurn[Said]) -> bool:
        """Reasoning that ends the history is kept. OpenAI refuses it before another's message."""
        return bool(turn.reasoning) and turn is self._entries[-1]

    def _write_user_after(self, turn: AssistantTurn[Said] | None, said: list[Said]) -> None:
        if self._keep_roles and said and all(role != "user" for role, _ in said):
            self._write_user(said)  # Instructions may follow a result, with no reply between.
        else:
            super()._write_user_after(turn, said)

    def _as_stray_result(self, content: Said) -> Said:
        return "user", joined([STRAY_RESULT, content[1]])

    def _write_text(self, role: str, text: Content) -> None:
        self._written.append({"type": "message", "role": role, "content": text})

    def _write_system(self, contents: list[Said]) -> None:
        self._write_as(contents[0][0], contents)

    def _write_user(self, contents: list[Said]) -> None:
        self._write_as("user", contents)

    def _write_as(self, role: str, contents: list[Said]) -> None:
        if len(contents) == 1:
            [(own_role, content)] = contents
            self._write_text(own_role if self._keep_roles else role, content)
        elif self._keep_roles:
            for own_role, run in groupby(contents, itemgetter(0)):
                self._write_text(own_role, joined([content for _, content in run]))
        else:
            self._write_text(role, joined([content for _, content in contents]))

    def _write_turn(self, turn: AssistantTurn[Said]) -> list[Said]:
        items = self._written
        for item in turn.reasoning:
            if "content" in item and "id" not in item:
                item["id"] = f"rs_{digest(len(items), item)}"
            items.append({"type": "reasoning", **item})
        if turn.text:
            self._write_text("assistant", "".join(turn.text))
        items += turn.calls.values()
        for call_id, call in turn.calls.items():
            call["call_id"] = call_id
            output = turn.results[call_id][1] if call_id in turn.results else MISSING_RESULT
            items.append({"type": f"{call['type']}_output", "call_id": call_id, "output": output})
        return []
