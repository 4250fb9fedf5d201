"""A writer that makes no bytes: it queues each delta as a `Delta`, and keeps the answer."""

import json
import os
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..._backend import BACKEND
from .._ending._failure import Failure
from .._json._codec import dumps, whole_characters, with_whole_characters
from .._json._wire import Object
from .._output._custom_input import open_as_function
from .._output._limits import ItemList, OutputLimit, Table, Text
from .._output._media import BuildMedia
from .._output._options import ReplyOptions
from .._output._tool_call import ToolCall
from .._output._writer import Call, TextKind, Writer
from .._reading._progress import Progress
from ._calls import CallSoFar
from ._values import Citation, Delta, DeltaKind

if TYPE_CHECKING or BACKEND == "native":
    from ..._templates import Enqueue


class _QueuedText(Text):
    """Text whose every delta is queued, in whole characters: servers cut an emoji in two."""

    __slots__ = ("_held", "_like", "_queue", "add", "kind")

    def __init__(
        self, limit: OutputLimit, queue: deque[Delta], kind: DeltaKind, call: int | None
    ) -> None:
        super().__init__(limit)
        kept, like = self._utf8, Delta(kind, "", call)
        held: list[str] = []  # A high surrogate that waits for the next delta.
        self.kind, self._queue, self._like, self._held = kind, queue, like, held

        def add(delta: str) -> None:  # It does not refer to `self`, which would make a cycle.
            encoded = delta.encode("utf-8", "surrogatepass")
            limit.spend(len(encoded))
            kept.extend(encoded)
            text = held.pop() + delta if held else delta
            if "\ud800" <= text[-1:] <= "\udbff":
                held.append(text[-1])
                text = text[:-1]
            if text:
                queue.append(Delta(kind, whole_characters(text), call))

        # The compiled one does the same, and leaves every unusual delta to `add`.
        fast = Enqueue(add, limit, kept, held, queue.append, like) if BACKEND == "native" else None
        self.add = fast.add if fast else add  # type: ignore[method-assign, assignment]

    def replace(self, value: str) -> None:
        super().replace(value)
        self._held.clear()

    def so_far(self) -> str:
        """In whole characters, so without a half that waits for the next delta."""
        return whole_characters(self.value()[:-1] if self._held else self.value())

    def flush(self) -> None:
        if self._held:
            self._queue.append(self._like._replace(text=whole_characters(self._held.pop())))


class AnswerWriter(Writer):
    def __init__(
        self,
        options: ReplyOptions,
        progress: Progress,
        limit: OutputLimit,
        queue: deque[Delta],
        calls_so_far: list[CallSoFar],
    ) -> None:
        super().__init__(options, progress, limit)
        self.failure: Failure | None = None
        self.is_complete = False
        self.citations: Table[bytes, None] = Table(limit)  # As JSON, which is small and hashable.
        self.media: list[BuildMedia] = []
        self._queue = queue
        self._calls_so_far = calls_so_far
        self._texts: list[_QueuedText] = []
        self._resumed: dict[TextKind, Text] = {}
        self._calls: ItemList[tuple[Call, Text]] = ItemList(limit)  # With its arguments as JSON.
        self._call_ids: set[str] = set()

    def open_text(self, kind: TextKind) -> Text:
        return self._open(kind, None)

    def resume_text(self, kind: TextKind) -> Text:
        if kind not in self._resumed:
            self._resumed[kind] = self._open(kind, None)
        return self._resumed[kind]

    def open_call(self, id: str, name: str, custom: bool, arguments: str) -> Call:
        if id in self._call_ids:  # Each call needs an id of its own, since its result goes by it.
            id = self.new_call_id(len(self._calls))
        self._call_ids.add(id)
        text = self._open("arguments", len(self._calls))
        call = open_as_function(self._limit, text, id, name, custom, arguments)
        self._calls.add((call, text), id, name)
        self._calls_so_far.append(CallSoFar(call, text.so_far))
        return call

    def new_call_id(self, calls_before: int) -> str:
        """Random, since a response's own id may be missing, or the same every time."""
        return f"call_{os.urandom(12).hex()}"

    def keep_citation(
        self, raw: Object, url: str | None, title: str | None, start: int | None, end: int | None
    ) -> None:
        self.citations.put(dumps(Citation(url, title, start, end, raw)), None)

    def add_media(self, build: BuildMedia) -> None:
        self._limit.spend_item()
        self.media.append(build)

    def complete(self, finish_reason: str | None) -> None:
        self._flush()
        self.is_complete = True
        if finish_reason == "content_filter":  # A call may be the very thing that was refused.
            for call, _ in self._calls:
                call.whole = False

    def fail(self, failure: Failure) -> None:
        self._flush()
        self.failure = failure

    def texts(self) -> tuple[str, str, str]:
        """The text, the reasoning and the refusal."""
        parts: dict[DeltaKind, list[str]] = {"text": [], "reasoning": [], "refusal": []}
        for each in self._texts:
            if each.kind in parts:
                parts[each.kind].append(each.so_far())
        return "".join(parts["text"]), "".join(parts["reasoning"]), "".join(parts["refusal"])

    def whole_calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                whole_characters(call.id),
                whole_characters(call.name),
                whole_characters(text.value()),
                call.namespace and whole_characters(call.namespace),
            )
            for call, text in self._calls
            if call.whole
        ]

    def custom_ids(self) -> set[str]:
        return {whole_characters(call.id) for call, _ in self._calls if call.custom}

    def _open(self, kind: DeltaKind, call: int | None) -> _QueuedText:
        self._texts.append(text := _QueuedText(self._limit, self._queue, kind, call))
        return text

    def _flush(self) -> None:
        for text in self._texts:
            text.flush()


def decode_citations(kept: Iterable[bytes]) -> list[Citation]:
    return [Citation(*with_whole_characters(json.loads(each))) for each in kept]
