"""Reads a Chat Completions stream for a Responses client."""

from typing import Any

from msgspec import convert
from msgspec.json import Decoder

from ..._backend import Frame
from .._converting._converter import Converter
from .._converting._failure import WrongShapeError
from .._converting._options import ReplyOptions
from .._protocol._chat import Choice, Chunk, ContentPart, Delta, Logprobs, ToolCall
from .._protocol._common import Citation, Logprob, Object
from .._protocol._json import ANY, loads
from .._protocol._reasoning import OPAQUE_FIELDS, TEXT_FIELDS, detail_text
from .._reading._progress import PROTOCOLS
from .._reading._runs import is_mid_answer
from ._calls import ChatCalls
from ._runs import chat_text_run
from ._writer import ResponsesWriter


# A struct does not say which keys it skipped. So chunks are first decoded as these, which refuse
# a delta with a key that is not carried; only such a chunk is decoded again, to count them.
class _KnownDelta(Delta, forbid_unknown_fields=True):
    role: str | None = None


class _KnownChoice(Choice):
    delta: _KnownDelta | None = None


class _KnownChunk(Chunk):
    choices: list[_KnownChoice] | None = None  # type: ignore[assignment]


_decode_known = Decoder(_KnownChunk).decode


class ChatToResponses(Converter[ResponsesWriter]):
    """Converts a Chat Completions stream to a Responses stream."""

    _protocol = "chat"

    def _start(self, client: ReplyOptions) -> None:
        self._writer = ResponsesWriter(client, self._account, self._max_output)
        self._calls = ChatCalls(self._writer, client.tools)
        self._reads_messages = False
        self._watcher.decode = _decode_known

    def _is_unknown_event(self, payload: Any, frame: Frame) -> bool:
        match payload:
            case {"choices": _}:
                return False
            case {"type": str(kind)}:
                return not kind.startswith("response.")
        return frame.event not in (None, "", "message")

    def _convert(self, chunk: Chunk, frame: Frame) -> None:
        known = type(chunk) is _KnownChunk
        if not known:
            for choice in loads(frame.data or b"", ANY).get("choices") or ():
                filled = {key for key, value in (choice.get("delta") or {}).items() if value}
                self.stats.skipped += len(filled.difference(_KnownDelta.__struct_fields__))
        if chunk.choices is None and not (chunk.id or chunk.usage or self._account.finish_reason):
            if not self._is_unknown_event(loads(frame.data or b"", ANY), frame):
                raise WrongShapeError
            self.stats.skipped += 1
        self._read_chunk(chunk)
        # A provider that adds its own key to every delta would never fit a run.
        if known and is_mid_answer(self._account, chunk) and (send := self._writer.text_sender()):
            self._watcher.run = chat_text_run(send)

    def _convert_body(self, body: bytes) -> None:
        chunk = loads(body, PROTOCOLS["chat"].decoder)
        self._account.see_chat(chunk, body)
        self._raise_if_reported(body)
        if not (chunk.choices and (chunk.choices[0].message or chunk.choices[0].delta)):
            raise WrongShapeError
        self._read_chunk(chunk)
        self._account.see_terminal()

    def _close_output(self) -> None:
        self._calls.check(self._account.finish_reason)
        self._writer.complete(self._account.finish_reason)

    def _read_chunk(self, chunk: Chunk) -> None:
        writer = self._writer
        if not writer.started:
            writer.date(chunk.created)
            if chunk.id:
                writer.start()
        first = True
        for choice in chunk.choices or ():
            if choice.index or (not first and choice.index is None):
                self.stats.skipped += 1
                continue
            first = False
            if delta := choice.delta:
                self._read_delta(delta, choice)
            elif choice.message and (self._reads_messages or not writer.has_output()):
                # After deltas, a whole message only repeats them.
                self._reads_messages = True
                self._read_delta(choice.message, choice)

    def _read_delta(self, delta: Delta, choice: Choice) -> None:
        writer = self._writer
        reasons = delta.thought() or delta.reasoning_details
        if reasons:
            self._read_reasoning(delta)

        content = delta.content
        logprobs = self._read_logprobs(choice.logprobs) if choice.logprobs else None
        if isinstance(content, list):
            for part in content:
                self._read_part(part, bool(reasons))
        elif content or (logprobs and not (reasons or delta.tool_calls or delta.refusal)):
            # A token that is part of a character has logprobs and no text.
            writer.text("output_text", content or "", logprobs)
        if delta.annotations:
            self._read_annotations(delta.annotations)
        if delta.refusal:
            writer.text("refusal", delta.refusal)

        if delta.extra_content or delta.reasoning_opaque:
            opaque = {name: value for name in OPAQUE_FIELDS if (value := getattr(delta, name))}
            writer.sign(opaque)
        if delta.tool_calls:
            for fragment in delta.tool_calls:
                self._calls.read(fragment, whole=delta is choice.message)
        elif delta.function_call:
            self._calls.read(ToolCall(function=delta.function_call), whole=False)

    def _read_logprobs(self, logprobs: Logprobs | float) -> list[Logprob] | None:
        if isinstance(logprobs, Logprobs):
            return logprobs.content
        self.stats.skipped += 1  # A bare number does not say which token it is of.
        return None

    def _read_reasoning(self, delta: Delta) -> None:
        """The same text may come in several fields. It goes out once, and back in all of them."""
        writer = self._writer
        details = [
            detail
            for detail in delta.reasoning_details or ()
            if detail_text(detail) or detail.get("signature") or detail.get("data")
        ]
        text = delta.thought() or "".join(map(detail_text, details))
        if not (text or details):
            return
        thought = writer.thought()
        for name in TEXT_FIELDS:
            if getattr(delta, name):
                thought.fields.add(name)
        for detail in details:
            # Text that goes out is counted then.
            unsent = max(len(detail_text(detail)) - len(text) // len(details), 0)
            writer.spend(thought.details.add(detail) + unsent)
        if text:
            writer.text("summary_text", text)

    def _read_part(self, part: ContentPart, reasoned: bool) -> None:
        writer = self._writer
        if part.type in ("text", "output_text"):
            if part.text:
                writer.text("output_text", part.text)
        elif part.type == "refusal":
            if part.refusal:
                writer.text("refusal", part.refusal)
        elif part.type in ("thinking", "reasoning"):
            inner = part.thinking or part.summary or part.text or ""
            pieces = [ContentPart(text=inner)] if isinstance(inner, str) else inner
            text = "".join(piece.text or "" for piece in pieces)
            signature = part.signature or "".join(piece.signature or "" for piece in pieces)
            if text or signature:
                thought = writer.thought()
                thought.part_type = part.type
                writer.spend(len(signature))
                thought.part_signature = signature or thought.part_signature
            if text and not reasoned:
                writer.text("summary_text", text)
        else:
            self.stats.skipped += 1

    def _read_annotations(self, annotations: list[Object]) -> None:
        for annotation in annotations:
            if annotation.get("type") == "url_citation":
                self._writer.cite(convert(annotation.get("url_citation") or annotation, Citation))
            else:
                self.stats.skipped += 1
