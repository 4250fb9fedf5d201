"""The text, refusals and reasoning of a Responses stream.

A part's text may come in deltas, in its `added` or `done` events, in its item, in the terminal, or
in all of these. The writer is told of each character once.
"""

import hashlib
from typing import NamedTuple

from msgspec import Raw

from .._json._codec import dumps
from .._json._wire import Logprob
from .._output._citations import keep_citation, url_citation
from .._output._limits import OutputLimit, Table, Text
from .._output._options import ReplyOptions
from .._output._writer import TextKind, Writer
from .._reading._fast_path import Sink
from .._reading._progress import Progress
from .._reading._reader import Steps, WriterUser
from ._items import ItemState, PartKey, PartState
from ._messages import Messages
from ._shapes import Item, Part


class PartType(NamedTuple):
    events: str  # Its events' type before ".delta" and ".done".
    item: str  # The type of item that has it.
    field: str  # Where a `done` event has all of it.
    kind: TextKind


PART_TYPES = {
    "output_text": PartType("response.output_text", "message", "text", "text"),
    "refusal": PartType("response.refusal", "message", "refusal", "refusal"),
    "summary_text": PartType("response.reasoning_summary_text", "reasoning", "text", "reasoning"),
    "reasoning_text": PartType("response.reasoning_text", "reasoning", "text", "reasoning"),
}


def _text(part: Part) -> str:
    return part.text or part.refusal or ""


def _parts(item: Item) -> list[tuple[int, Part]]:
    """An item's parts by index, without a summary that only repeats the raw reasoning."""
    parts = list(enumerate(item.content or ()))
    if item.summary:
        raw = {part.text for _, part in parts}
        parts += [each for each in enumerate(item.summary) if each[1].text not in raw]
    return parts


def text_length(item: Item) -> int:
    return sum([len(_text(part)) for _, part in _parts(item)])


def _belongs(part: Part, state: ItemState) -> bool:
    return part.type in PART_TYPES and PART_TYPES[part.type].item == state.type


def _rename_only_part(state: ItemState, key: PartKey, whole: str) -> None:
    """Deltas may have given an item's one part another index, or called raw reasoning a summary."""
    if key in state.parts or len(state.parts) != 1 or len(whole) < state.length:
        return
    [((old_type, _), part)] = state.parts.items()
    is_same_kind = key[0] in PART_TYPES and PART_TYPES[key[0]].kind == PART_TYPES[old_type].kind
    if is_same_kind and whole.startswith(part.text.value()):
        state.parts = {key: part}


class ResponsesTexts(WriterUser):
    def __init__(
        self,
        options: ReplyOptions,
        progress: Progress,
        limit: OutputLimit,
        writer: Writer,
        steps: Steps,
    ) -> None:
        self._progress = progress
        self._limit = limit
        self._rule_writer, self.steps = writer, steps
        self._answer_length = 0  # In characters, which is what citations index.
        self._latest: tuple[ItemState, PartState] | None = None  # Where the last delta went.
        self._summary: Text | None = None  # The latest part of a reasoning summary.
        self._messages = Messages(options, progress, limit, writer, steps)

    def add(
        self, state: ItemState, key: PartKey, delta: str, logprobs: list[Logprob] | None
    ) -> Sink:
        """Add a delta, and return where the next may go."""
        part = self._part(state, key, delta)
        if logprobs and part.is_answer:
            self._rule_writer.add_with_logprobs(part.text, delta, logprobs)
        else:
            part.text.add(delta)
        if logprobs:
            part.has_logprobs = True
        self._latest = state, part
        self.measure()
        return part.text.add

    def measure(self) -> None:
        """Bring the lengths up to date. The fast path may have added to the latest part."""
        if self._latest:
            state, part = self._latest
            if gained := part.text.length - part.measured:
                part.measured += gained
                state.length += gained
                if part.is_answer:
                    self._answer_length += gained

    def catch_up(
        self, state: ItemState, key: PartKey, whole: str | None, logprobs: list[Logprob] | None
    ) -> None:
        """Send what the deltas left out of a part."""
        rest = whole or ""
        if part := state.parts.get(key):
            length = part.text.length
            continues = len(rest) > length and rest.startswith(part.text.value())
            if rest and not continues:
                self._messages.see_finished_part(state, key, rest)
            rest = rest[length:] if continues else ""
            logprobs = None if part.has_logprobs else logprobs
        if rest or logprobs:
            self.add(state, key, rest, logprobs)

    def read_added_part(self, state: ItemState, index: int, part: Part) -> None:
        """Text here is kept for the item's end: some servers send it as deltas as well."""
        if (text := _text(part)) and _belongs(part, state):
            state.announced[part.type, index] = Text.of(text, self._limit)

    def read_added(self, state: ItemState, item: Item) -> None:
        state.phase = item.phase
        for index, part in _parts(item):
            self.read_added_part(state, index, part)

    def read_finished_part(
        self, state: ItemState, index: int, part: Part, has_unsent: bool = True
    ) -> int:
        """Return how much of it no converter carries: the part itself, or annotations."""
        if not _belongs(part, state):
            return part.type not in PART_TYPES
        if has_unsent or part.logprobs:
            whole = _text(part) if has_unsent else None
            self.catch_up(state, (part.type, index), whole, part.logprobs)
        if not part.annotations:
            return 0
        return sum(not self.annotate(state, index, each) for each in part.annotations)

    def read_finished(self, state: ItemState, item: Item, has_unsent: bool) -> None:
        state.phase = item.phase or state.phase
        parts = _parts(item)
        if len(parts) == 1:
            [(index, part)] = parts
            _rename_only_part(state, (part.type, index), _text(part))
        # Deltas and items do not always divide the same text into the same parts.
        has_unsent = has_unsent and text_length(item) > state.length
        uncarried = 0
        for index, part in parts:
            uncarried += self.read_finished_part(state, index, part, has_unsent)
        if state.type == "message":
            self._messages.see_finished(state, item.content or [])
        if uncarried > state.skipped:
            self._progress.see_skipped(uncarried - state.skipped)
            state.skipped = uncarried

    def annotate(self, state: ItemState, index: int, annotation: Raw) -> bool:
        """Return whether it is a URL citation. It may come again with its part or item."""
        seen = state.annotations = state.annotations or Table(self._limit)
        key = b"%d %b" % (index, hashlib.blake2s(annotation, digest_size=16).digest())
        if key not in seen:
            seen.put(key, self._read_annotation(state, index, annotation))
        return seen[key]

    def _read_annotation(self, state: ItemState, index: int, annotation: Raw) -> bool:
        key = "output_text", index
        if citation := url_citation(annotation):
            part = self._part(state, key, "")
            part.citations = part.citations or Table(self._limit)
            identity = dumps(citation.shifted(part.offset))  # A repeat may be spelled otherwise.
            if not part.is_answer or identity in part.citations:
                return True
            part.citations.put(identity, None)
            self._writer_off_fast_path().cite(citation, part.offset)
        offset = state.parts[key].offset if key in state.parts else self._answer_length
        keep_citation(self._writer_off_fast_path(), annotation, offset)
        return citation is not None

    def send_announced(self, state: ItemState) -> None:
        """Send the text of `added` events, unless the item has had such text in another way."""
        announced, state.announced = state.announced, {}
        had = {PART_TYPES[type].kind for type, _ in state.parts if type in PART_TYPES}
        for key, text in announced.items():
            if PART_TYPES[key[0]].kind not in had:
                self.add(state, key, text.value(), None)

    def see_other_item(self) -> None:
        """A message or a call interrupts the reasoning, which may then go on in mid-sentence."""
        self._summary = None

    def close(self, has_calls: bool) -> None:
        self._messages.close(has_calls)

    def _part(self, state: ItemState, key: PartKey, delta: str) -> PartState:
        part = state.parts.get(key)
        if part is None:
            kind = PART_TYPES[key[0]].kind
            if key[0] == "summary_text":
                part = PartState(self._open_summary())
            elif kind != "reasoning" and self._messages.holds(state, kind, delta):
                part = PartState(Text(self._limit))
            else:
                part = PartState(
                    self._rule_writer.open_text(kind), kind == "text", self._answer_length
                )
            state.parts[key] = part
        return part

    def _open_summary(self) -> Text:
        """Each part of a summary is a paragraph, and comes with no break before or after it."""
        if self._summary and not self._summary.value().endswith("\n\n"):
            self._rule_writer.open_text("reasoning").add("\n\n")
        self._summary = self._rule_writer.open_text("reasoning")
        return self._summary
