"""Makes reasoning of a `<think>` block that opens an answer's text.

Servers with no reasoning parser leave a model's thinking in its text. This stands between a reader
and its writer, so the reader still sees the text as the server wrote it, and the fast path takes
deltas before, inside and after the block alike.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from .._json._wire import Logprob, Object, UrlCitation
from ._limits import OutputLimit, Text
from ._writer import Call, TextKind, Writer

_OPEN, _CLOSE = "<think>", "</think>"

# Is given the writer, the block as the server wrote it, and the reasoning inside it.
KeepBlock = Callable[[Writer, str, str], None]


class _Splitter:
    """Cuts deltas into reasoning and text. It holds back only what may be part of a tag."""

    def __init__(self, limit: OutputLimit) -> None:
        self.place: Literal["before", "inside", "after", "text"] = "before"
        self._limit = limit
        self._held = ""

    @cached_property
    def block(self) -> Text:
        """With its tags and the white space around them. Making it may exceed the limit."""
        return Text(self._limit)

    def split(self, delta: str) -> tuple[str, str]:
        """The reasoning and the text that can go out now."""
        rest, self._held, reasoning = self._held + delta, "", ""
        if self.place == "before":
            rest = self._skip_spaces(rest)
            if rest.startswith(_OPEN):
                self.place, rest = "inside", rest[len(_OPEN) :]
                self.block.add(_OPEN)
            else:
                self._held = rest
                return ("", "") if _OPEN.startswith(rest) else self.flush()
        if self.place == "inside":
            reasoning, tag, rest = rest.partition(_CLOSE)
            if tag:
                self.place = "after"
            elif (at := reasoning.rfind("<")) >= 0 and _CLOSE.startswith(reasoning[at:]):
                reasoning, self._held = reasoning[:at], reasoning[at:]
            self.block.add(reasoning + tag)
        if self.place == "after" and (rest := self._skip_spaces(rest)):
            self.place = "text"
        return reasoning, rest

    def flush(self) -> tuple[str, str]:
        """No tag can follow. What was held back is what it would be without one."""
        place, held = self.place, self._held
        self.place, self._held = "text", ""
        if place == "before":
            spaces = self.block.value()
            self.block.replace("")
            return "", spaces + held
        self.block.add(held)
        return held, ""

    def _skip_spaces(self, text: str) -> str:
        rest = text.lstrip()
        self.block.add(text[: len(text) - len(rest)])
        return rest


class _TaggedText(Text):
    """A part as its reader sees it. The writer's own parts count what is added."""

    __slots__ = ("_tags", "part")

    def __init__(self, limit: OutputLimit, tags: "ThinkTags") -> None:
        super().__init__(limit)
        self.part: Text | None = None  # The writer's, once there is text outside the block.
        self._tags = tags

    def add(self, delta: str) -> None:
        if text := self.without_block(delta):
            self.open().add(text)

    def keep(self, delta: str) -> None:
        if text := self.without_block(delta):
            self.open().keep(text)

    def replace(self, value: str) -> None:
        super().replace(value)
        if self.part:
            self.part.replace(value)

    def without_block(self, delta: str) -> str:
        self._utf8 += delta.encode("utf-8", "surrogatepass")
        return delta if self._tags.is_past else self._tags.split(delta)

    def open(self) -> Text:
        if self.part is None or self.part.closed:
            self.part = self._tags.open_answer()
        return self.part


class ThinkTags:
    """A `Writer` around another. It changes only what concerns the answer's text."""

    def __init__(self, writer: Writer, limit: OutputLimit, keep_block: KeepBlock) -> None:
        self.is_past = False  # All that follows is text.
        self._writer = writer
        self._limit = limit
        self._keep_block = keep_block
        self._splitter = _Splitter(limit)
        self._parts: dict[TextKind, Text] = {}  # The writer's, for what is split here.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._writer, name)

    @property
    def block(self) -> str:
        """What stood before the answer's text, as the server wrote it."""
        return self._splitter.block.value()

    def split(self, delta: str) -> str:
        """Write the delta's reasoning, and return its text."""
        return self._write_reasoning(*self._splitter.split(delta))

    def flush(self) -> None:
        """The text has ended."""
        if not self.is_past and (text := self._write_reasoning(*self._splitter.flush())):
            self.open_answer().add(text)

    def open_answer(self) -> Text:
        return self._part("text")

    def open_text(self, kind: TextKind) -> Text:
        return self._tagged(kind) or self._writer.open_text(kind)

    def resume_text(self, kind: TextKind) -> Text:
        return self._tagged(kind) or self._writer.resume_text(kind)

    def open_call(self, id: str, name: str, custom: bool, arguments: str) -> Call:
        if self._splitter.place == "after":
            self.flush()  # So that the block is kept with the reasoning, which the call ends.
        return self._writer.open_call(id, name, custom, arguments)

    def add_with_logprobs(self, text: Text, delta: str, logprobs: list[Logprob]) -> None:
        if isinstance(text, _TaggedText):
            delta = text.without_block(delta)
            if not self.is_past:
                return
            text = text.open()
        self._writer.add_with_logprobs(text, delta, logprobs)

    def correct_text(self, kind: TextKind, parts: list[Text], whole: str) -> None:
        if kind == "text":
            self.flush()
            whole = whole.removeprefix(self.block)
            opened = [part.open() if isinstance(part, _TaggedText) else part for part in parts]
            parts = list(dict.fromkeys(opened))
        self._writer.correct_text(kind, parts, whole)

    def cite(self, citation: UrlCitation, offset: int) -> None:
        self._writer.cite(citation, offset - self._splitter.block.length)

    def keep_citation(
        self, raw: Object, url: str | None, title: str | None, start: int | None, end: int | None
    ) -> None:
        shift = self._splitter.block.length
        start, end = (None if at is None else max(at - shift, 0) for at in (start, end))
        self._writer.keep_citation(raw, url, title, start, end)

    def _tagged(self, kind: TextKind) -> Text | None:
        return _TaggedText(self._limit, self) if kind == "text" and not self.is_past else None

    def _part(self, kind: TextKind) -> Text:
        if kind not in self._parts or self._parts[kind].closed:
            self._parts[kind] = self._writer.resume_text(kind)
        return self._parts[kind]

    def _write_reasoning(self, reasoning: str, text: str) -> str:
        if reasoning:
            self._part("reasoning").add(reasoning)
        self.is_past = self._splitter.place == "text"
        if self.is_past and (block := self.block):
            inside = block.partition(_OPEN)[2].partition(_CLOSE)[0]
            self._keep_block(self._writer, block, inside)
        return text
