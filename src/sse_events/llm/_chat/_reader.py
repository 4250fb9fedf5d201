"""Reads a Chat Completions stream, and tells a writer what it says."""

from functools import partial
from operator import attrgetter
from typing import Any

from msgspec import Raw

from ..._backend import Frame
from .._ending._failure import Failure, FailureError, WrongShapeError
from .._ending._outcome import Reason
from .._json._codec import is_blank, is_empty, loads
from .._json._wire import NULL, Logprob, Object, filled_fields
from .._output._citations import keep_citation, url_citation
from .._output._limits import OutputLimit, Text
from .._output._options import ReplyOptions
from .._output._verbatim import string
from .._output._writer import TextKind, Writer
from .._reading._fast_path import FastPathRule, rule_with_logprobs
from .._reading._progress import Progress
from .._reading._reader import UpstreamReader
from ._calls import ChatCalls
from ._media import ChatMedia
from ._progress import FIRST_CHOICE
from ._reasoning import OPAQUE_FIELDS, TEXT_FIELDS, ChatReasoning, Details, detail_text
from ._shapes import (
    CHAT_LOGPROBS_SHAPE,
    CHAT_SHAPE,
    CHUNK,
    CallEntry,
    ChatDelta,
    Choice,
    Chunk,
    ContentPart,
    Logprobs,
    decode_delta,
)
from ._sources import Sources

_PART_KINDS: dict[str, TextKind] = {"text": "text", "output_text": "text", "refusal": "refusal"}
_COMPLETIONS = Failure(
    Reason.MALFORMED, "This is a stream of the older Completions API, not of Chat Completions."
)
_reasoning_texts = attrgetter(*TEXT_FIELDS)  # A tuple of these fields' values, in one call.
_signatures = attrgetter(*OPAQUE_FIELDS)


def _is_other_choice(choice: Choice, position: int) -> bool:
    """Only the first choice is converted. Where there are no indexes, its position tells."""
    return bool(choice.index) or (position > 0 and choice.index is None)


def _is_heartbeat(chunk: Chunk, frame: Frame) -> bool:
    """Whether a chunk with no content is a heartbeat: it looks like Chat's, or is all empty."""
    has_keys = chunk.choices is None or chunk.id == "" or chunk.object == "chat.completion.chunk"
    return has_keys or is_blank(frame.data or b"")


def _is_part_of_a_character(entry: Logprob) -> bool:
    """Such a token has no text yet. Nor has a marker that vLLM takes out, such as `</think>`."""
    if entry.bytes and all(0 <= byte < 256 for byte in entry.bytes):
        return "\ufffd" in bytes(entry.bytes).decode(errors="replace")
    token = entry.token or "\ufffd"
    return "\ufffd" in token or token.startswith(("bytes:", "\\x", "<0x"))


def _says_something(detail: Object) -> bool:
    return bool(detail_text(detail) or detail.get("signature") or detail.get("data"))


def _is_only_text(detail: Object, text: str) -> bool:
    return detail_text(detail) == text and not (detail.get("signature") or detail.get("data"))


def _add_to_both(details: Details, output: Text, delta: str) -> None:
    details.extend(delta)
    output.add(delta)


class ChatReader(UpstreamReader):
    protocol = FIRST_CHOICE

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._calls: ChatCalls | None = None  # Most answers have none.
        self._sources: Sources | None = None
        self._media: ChatMedia | None = None
        self._text: Text | None = None  # The part that the last delta went to, and its kind.
        self._kind: TextKind | None = None
        self._reads_messages = False
        # Reasoning fields that came empty. None once they were carried, or reasoning has come.
        self._empty_fields: set[str] | None = set()

    def read(self, chunk: Chunk, frame: Frame) -> None:
        if not chunk.choices and self._says_nothing(chunk):
            if not (self._is_unknown_type(chunk.type, frame) or _is_heartbeat(chunk, frame)):
                raise WrongShapeError
            self._progress.see_skipped()
        self._read_chunk(chunk)
        if not self._rule_writer.started:
            self._offer(None)  # Until then it needs each chunk's `created`, which a template skips.

    def read_body(self, body: bytes) -> None:
        chunk = loads(body, CHUNK)
        self.protocol.see(self._progress, chunk, body, None)
        if self._judge.failed:
            return self._judge.see_report(body)
        if not chunk.choices or not (chunk.choices[0].message or chunk.choices[0].delta):
            raise WrongShapeError
        self._read_chunk(chunk)
        self._judge.see_terminal()

    def is_unknown_event(self, value: Any, frame: Frame) -> bool:
        fields = value if isinstance(value, dict) else {}
        return "choices" not in fields and self._is_unknown_type(fields.get("type"), frame)

    def close(self) -> None:
        for citation in self._sources.citations.values() if self._sources else ():
            self._writer_off_fast_path().cite(citation, 0)
        if self._calls:
            self._carry_empty_reasoning()
            self._calls.close()

    @staticmethod
    def _keep_block(writer: Writer, block: str, reasoning: str) -> None:
        writer.reasoning(ChatReasoning).add_think_block(block, reasoning)

    def _says_nothing(self, chunk: Chunk) -> bool:
        has_choices = isinstance(chunk.choices, list)
        return not (has_choices or chunk.id or chunk.usage or self._judge.finish_reason)

    def _is_unknown_type(self, kind: object, frame: Frame) -> bool:
        if isinstance(kind, str):
            return not kind.startswith("response.")
        return frame.event not in (None, "", "message")

    def _read_chunk(self, chunk: Chunk) -> None:
        writer = self._rule_writer
        if not writer.started:
            writer.date(chunk.created)
            if chunk.id:
                writer.start()
        position = 0
        for choice in chunk.choices or ():
            if _is_other_choice(choice, position) and not self._options.one_choice:
                self._progress.see_skipped()
                continue
            position += 1
            if choice.delta is not None:
                self._read_delta(choice.delta, choice)
            elif choice.message:
                self._read_message(choice.message, choice)
            elif choice.text and not self._text:
                raise FailureError(_COMPLETIONS)
        if chunk.search_results is not NULL and not is_empty(chunk.search_results):
            self._read_sources(chunk.search_results)
        elif chunk.citations is not NULL and not is_empty(chunk.citations):
            self._read_sources(chunk.citations)

    def _read_sources(self, listed: Raw) -> None:
        sources = self._sources = self._sources or Sources(self._progress, self._limit)
        if bytes(listed) != sources.last_list:
            sources.read(listed, self._writer_off_fast_path())

    def _read_message(self, message: dict[str, Raw], choice: Choice) -> None:
        """A whole message is the answer, unless it only repeats deltas that came before it."""
        if self._reads_messages or not (self._text or (self._calls and self._calls.announced)):
            self._reads_messages = True
            self._read_delta(message, choice)

    def _read_delta(self, fields: dict[str, Raw], choice: Choice) -> None:
        delta, unknown = decode_delta(fields)
        if unknown:
            self._progress.see_skipped(unknown)
        texts = _reasoning_texts(delta)
        reasons = any(texts) or bool(delta.reasoning_details or delta.thinking_blocks)
        if reasons:
            self._read_reasoning(delta)
        elif "" in texts and self._empty_fields is not None:
            self._empty_fields.update(name for name in TEXT_FIELDS if getattr(delta, name) == "")

        if delta.content or choice.logprobs:
            self._read_content(delta, choice, reasons)
        if delta.annotations:
            self._read_annotations(delta.annotations)
        if delta.refusal:
            self._send_text("refusal", delta.refusal)
        if delta.images or delta.audio:
            self._read_media(delta)

        if any(_signatures(delta)):
            reasoning = self._writer_off_fast_path().reasoning(ChatReasoning, may_wait=True)
            reasoning.opaque.merge(filled_fields(delta, OPAQUE_FIELDS))
        if delta.tool_calls:
            self._read_calls(delta.tool_calls, whole=fields is choice.message)
        elif delta.function_call:
            self._read_calls([CallEntry(function=delta.function_call)], whole=False)

    def _read_content(self, delta: ChatDelta, choice: Choice, reasons: bool) -> None:
        content = delta.content
        logprobs = self._read_logprobs(choice.logprobs) if choice.logprobs else None
        if logprobs and content and isinstance(content, str):
            return self._send_with_logprobs(content, logprobs)
        if isinstance(content, list):
            for part in content:
                self._read_part(part, reasons)
        elif content:
            self._send_text("text", content)
        elif logprobs:
            writer = self._writer_off_fast_path()
            is_alone = not (reasons or delta.tool_calls or delta.refusal)
            if is_alone and any(map(_is_part_of_a_character, logprobs)):
                writer.add_with_logprobs(self._part("text", writer), "", logprobs)

    def _read_media(self, delta: ChatDelta) -> None:
        writer = self._writer_off_fast_path()
        writer.start()
        media = self._media = self._media or ChatMedia(self._limit)
        for image in delta.images or ():
            media.add_image(image, writer)
        if delta.audio:
            media.add_audio(delta.audio, writer)
            if transcript := string(delta.audio, "transcript"):
                self._send_text("text", transcript)

    def _read_calls(self, entries: list[CallEntry], whole: bool) -> None:
        if self._calls is None:
            self._calls = ChatCalls(self._progress, self._limit, self._rule_writer, self.steps)
            self._carry_empty_reasoning()
        for entry in entries:
            self._offer(self._calls.read(entry, whole))

    def _carry_empty_reasoning(self) -> None:
        """Some servers refuse a call's next turn without its reasoning field, even an empty one."""
        if self._empty_fields:
            self._writer_off_fast_path().reasoning(ChatReasoning).fields.update(self._empty_fields)
            self._empty_fields = None

    def _part(self, kind: TextKind, writer: Writer) -> Text:
        """The part that a delta of this kind goes to."""
        if self._calls:
            self._calls.see_other_output()
        if self._text is None or self._text.closed or self._kind != kind:
            writer.start()
            self._text, self._kind = writer.resume_text(kind), kind
        return self._text

    def _send_text(self, kind: TextKind, text: str) -> None:
        sink = self._part(kind, self._rule_writer).add
        sink(text)
        self.steps.append(FastPathRule(CHAT_SHAPE, sink, text))

    def _send_with_logprobs(self, text: str, logprobs: list[Logprob]) -> None:
        writer = self._rule_writer
        add = partial(writer.add_with_logprobs, self._part("text", writer))
        add(text, logprobs)
        self._offer(rule_with_logprobs(CHAT_LOGPROBS_SHAPE, "choices.logprobs.content", add, text))

    def _read_logprobs(self, logprobs: Logprobs | float) -> list[Logprob] | None:
        if isinstance(logprobs, Logprobs):
            return logprobs.content
        self._progress.see_skipped()  # A bare number does not name its token.
        return None

    def _read_reasoning(self, delta: ChatDelta) -> None:
        """The same text may come in several fields. It goes out once, and back in all of them."""
        texts = filled_fields(delta, TEXT_FIELDS)
        details = list(
            filter(_says_something, delta.reasoning_details or delta.thinking_blocks or ())
        )
        text = next(iter(texts.values())) if texts else "".join(map(detail_text, details))
        if delta.thinking_blocks and len(details) == 1 and details[0].get("signature"):
            # LiteLLM may send a block's whole text with its signature, after streaming that text.
            so_far = self._writer_off_fast_path().reasoning(ChatReasoning)
            details = [so_far.details.without_repeat(details[0])]
            if not texts:
                text = "" if so_far.fields else detail_text(details[0])
        if not (text or details):
            return
        is_plain = not details or (len(details) == 1 and _is_only_text(details[0], text))
        writer = self._rule_writer if is_plain else self._writer_off_fast_path()
        reasoning = writer.reasoning(ChatReasoning)
        reasoning.fields.update(texts)
        if text:
            self._empty_fields = None
        for detail in details:
            reasoning.add_detail(detail, counted=len(text) // len(details))
        if not details:
            self._send_text("reasoning", text)
        elif text:
            output = self._part("reasoning", writer)
            output.add(text)
            self._offer(
                FastPathRule(CHAT_SHAPE, partial(_add_to_both, reasoning.details, output), text)
            )

    def _read_part(self, part: ContentPart, reasoned: bool) -> None:
        """`reasoned` says that the delta has its reasoning in a field too."""
        if kind := _PART_KINDS.get(part.type):
            if text := part.refusal if kind == "refusal" else part.text:
                self._send_text(kind, text)
        elif part.type in ("thinking", "reasoning"):
            self._read_reasoning_part(part, reasoned)
        elif part.type == "image_url":
            image = {"type": Raw(b'"image_url"'), "image_url": part.image_url}
            self._read_media(ChatDelta(images=[image]))
        else:
            self._progress.see_skipped()

    def _read_reasoning_part(self, part: ContentPart, reasoned: bool) -> None:
        inner = part.thinking or part.summary or part.text or ""
        pieces = [ContentPart(text=inner)] if isinstance(inner, str) else inner
        text = "".join([piece.text or "" for piece in pieces])
        signature = part.signature or "".join([piece.signature or "" for piece in pieces])
        if text or signature:
            writer = self._writer_off_fast_path() if signature else self._rule_writer
            writer.reasoning(ChatReasoning).add_part(part.type, signature)
        if text and not reasoned:
            self._send_text("reasoning", text)

    def _read_annotations(self, annotations: list[Raw]) -> None:
        writer = self._writer_off_fast_path()
        for annotation in annotations:
            if citation := url_citation(annotation):
                self._part("text", writer)
                writer.cite(citation, 0)
            else:
                self._progress.see_skipped()
            keep_citation(writer, annotation, 0)
