"""Writes a conversation as Chat messages."""

from ..._chat._history import assistant_message
from ..._json._wire import Object
from .._conversation import MISSING_RESULT, STRAY_RESULT, AssistantTurn, Conversation

Parts = list[Object]

_PLAIN_TEXT = {"type", "text"}  # The keys of a text part that has nothing more.
_ONLY_MEDIA = "The result is attached to the next user message."


def _joined(parts: Parts, separator: str) -> str | Parts:
    """Plain text as one string, which every server takes. Other content stays a list of parts."""
    if len(parts) == 1 and parts[0].keys() == _PLAIN_TEXT:
        text: str = parts[0]["text"]
        return text
    texts = [part["text"] for part in parts if part.keys() == _PLAIN_TEXT]
    return separator.join(texts) if len(texts) == len(parts) else parts


def _paragraphs(contents: list[Parts]) -> str | Parts:
    return _joined([part for content in contents for part in content], "\n\n")


class ChatMessages(Conversation[Parts]):
    def _as_stray_result(self, content: Parts) -> Parts:
        return [{"type": "text", "text": STRAY_RESULT}, *content]

    def _write_text(self, role: str, text: str) -> None:
        self._written.append({"role": role, "content": text})

    def _write_system(self, contents: list[Parts]) -> None:
        self._written.append({"role": "system", "content": _paragraphs(contents)})

    def _write_user(self, contents: list[Parts]) -> None:
        self._written.append({"role": "user", "content": _paragraphs(contents)})

    def _write_turn(self, turn: AssistantTurn[Parts]) -> list[Parts]:
        text, refusal, calls = "".join(turn.text), "".join(turn.refusal), [*turn.calls.values()]
        self._written.append(assistant_message(text, refusal, turn.reasoning, calls))
        attachments = []
        for call_id, call in turn.calls.items():
            call["id"] = call_id  # Only now, since a signature is found by the client's id.
            content: str | Parts = MISSING_RESULT
            if (parts := turn.results.get(call_id)) is not None:
                content = _joined(parts, "\n")
            # A Chat result holds only text.
            if isinstance(content, list) and (media := [p for p in content if p["type"] != "text"]):
                label = f"From the result of {call['function']['name']}, call {call_id}:"
                attachments.append([{"type": "text", "text": label}, *media])
                content = _joined([p for p in content if p["type"] == "text"], "\n") or _ONLY_MEDIA
            self._written.append({"role": "tool", "tool_call_id": call_id, "content": content})
        return attachments

    def _write_missing_reply(self, turn: AssistantTurn[Parts]) -> None:
        super()._write_missing_reply(turn)
        # DeepSeek demands this field on every assistant message, and Mistral refuses it. A server
        # that sent it with the calls knows it.
        if any("reasoning_content" in state.text for state in turn.reasoning):
            self._written[-1]["reasoning_content"] = ""
