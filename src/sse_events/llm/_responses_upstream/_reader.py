"""Reads a Responses stream, and tells a writer what it says: one handler for each type of event."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from msgspec import convert

from ..._backend import Frame
from .._converting._conversion import UpstreamReader
from .._converting._failure import WrongShapeError, raise_if_reported
from .._converting._options import ReplyOptions
from .._converting._output import OutputLimit, Text
from .._converting._writer import TextKind, Writer
from .._protocol._common import Citation, Logprob, Object
from .._protocol._json import dumps, loads, present
from .._protocol._responses import RESPONSE, STREAMED_CALLS, TERMINALS, AnyItem, Event, Item, Part
from .._reading._fast_path import ANY_ITEM_SHAPE, RESPONSES_SHAPE, Repeat
from .._reading._outcome import Reason
from .._reading._progress import Progress
from .._reading._protocols import see_response
from ._items import Items, ItemState, PartState


class _PartType(NamedTuple):
    """A type of text that an item has. A call's value counts as its one part."""

    events: str  # Its events' type before ".delta" and ".done".
    item: str  # The type of item that has it.
    field: str  # Where a `done` event has all of it.
    kind: TextKind | None  # What it is to a writer; None is a call's arguments.


_PART_TYPES = {
    "output_text": _PartType("response.output_text", "message", "text", "text"),
    "refusal": _PartType("response.refusal", "message", "refusal", "refusal"),
    "summary_text": _PartType("response.reasoning_summary_text", "reasoning", "text", "reasoning"),
    "reasoning_text": _PartType("response.reasoning_text", "reasoning", "text", "reasoning"),
} | {
    name: _PartType(kind.events or "", name, kind.field, None)
    for name, kind in STREAMED_CALLS.items()
}
_DELTAS = {f"{part.events}.delta": name for name, part in _PART_TYPES.items()}
_DONES = {f"{part.events}.done": name for name, part in _PART_TYPES.items()}
# Open Responses servers' name for raw reasoning.
_DELTAS["response.reasoning.delta"] = _DONES["response.reasoning.done"] = "reasoning_text"
_ITEM_TYPES = ("message", "reasoning", *STREAMED_CALLS)
_ONLY_COUNTED: Repeat = ANY_ITEM_SHAPE, None, ""

T = TypeVar("T")


def _required(value: T | None) -> T:
    if value is None:
        raise WrongShapeError
    return value


def _index(event: Event, state: ItemState) -> int:
    """Which part of its item an event is about. A call has only one."""
    if state.type in STREAMED_CALLS:
        return 0
    return event.content_index or event.summary_index or 0


def _text(part: Part) -> str:
    return part.text or part.refusal or ""


def _parts(item: Item) -> list[tuple[int, Part]]:
    """An item's parts by index, without a summary that only repeats the raw reasoning."""
    parts = list(enumerate(item.content or ()))
    if item.summary:
        raw = {part.text for _, part in parts}
        parts += [each for each in enumerate(item.summary) if each[1].text not in raw]
    return parts


def _length(parts: list[tuple[int, Part]]) -> int:
    return sum([len(_text(part)) for _, part in parts])


def _call_value(item: Item) -> str | None:
    """A call's arguments or input. Some servers put either in the other's field."""
    values = [getattr(item, kind.field) for kind in STREAMED_CALLS.values()]
    return next(filter(None, values), "" if "" in values else None)


def _replay(item: Item) -> Object:
    """A reasoning item as its upstream wants it back."""
    return present(
        type="reasoning",
        id=item.id,
        summary=[{"type": part.type, "text": part.text} for part in item.summary or ()],
        content=[{"type": part.type, "text": part.text} for part in item.content or ()] or None,
        encrypted_content=item.encrypted_content,
    )


class ResponsesReader(UpstreamReader):
    protocol = "responses"

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._items = Items(limit)
        self._call_count = 0
        self._answer_length = 0  # Of all text, in characters, as citations count.
        self._latest: tuple[ItemState, PartState] | None = None  # Where the last delta went.

    def read(self, event: Event, frame: Frame) -> Repeat | None:
        if self._latest:  # The fast path may have added to it since.
            self._measure(*self._latest)
        if handler := _HANDLERS.get(_required(event.type or None)):
            return handler(self, event)
        self._progress.see_skipped()
        return _ONLY_COUNTED

    def read_body(self, body: bytes) -> None:
        response = loads(body, RESPONSE)
        if not response.error and (
            response.output is None or response.status in ("queued", "in_progress")
        ):
            raise WrongShapeError
        see_response(self._progress, response, "response.completed")
        raise_if_reported(self._progress, body)
        self._on_terminal(Event(response=response))

    def is_unknown_event(self, value: Any, frame: Frame) -> bool:
        kind = (value.get("type") if isinstance(value, dict) else None) or frame.event
        return isinstance(kind, str) and kind not in _HANDLERS and kind != "message"

    def close(self) -> None:
        if self._progress.verdict is Reason.COMPLETED:
            for state in self._items.all:
                if state.type in STREAMED_CALLS:
                    self._close_call(state)

    # The handlers

    def _on_progress(self, event: Event) -> None:
        response = _required(event.response)
        self._writer.date(response.created_at)
        if response.id:
            self._writer.start()

    def _on_delta(self, event: Event) -> Repeat | None:
        part_type = _DELTAS[event.type or ""]
        state = self._items.find(_PART_TYPES[part_type].item, event.item_id, event.output_index)
        if not (event.delta or event.logprobs):
            _required(event.delta)
            return None
        delta = event.delta or ""
        part = self._send(state, part_type, _index(event, state), delta, event.logprobs)
        if part is None or event.logprobs:
            return None
        any_id = self._items.is_found_by_any_id(state, event.output_index)
        return ANY_ITEM_SHAPE if any_id else RESPONSES_SHAPE, part.text.add, delta

    def _on_done(self, event: Event) -> None:
        part_type = _DONES[event.type or ""]
        _, item_type, field, _ = _PART_TYPES[part_type]
        state = self._items.find(item_type, event.item_id, event.output_index)
        self._open_call(state, None, event.name)
        self._catch_up(
            state, part_type, _index(event, state), getattr(event, field), event.logprobs
        )

    def _on_part_done(self, event: Event) -> None:
        part = _required(event.part)
        if part_type := _PART_TYPES.get(part.type):
            state = self._items.find(part_type.item, event.item_id, event.output_index)
            self._read_part(state, _index(event, state), part)

    def _on_annotation(self, event: Event) -> None:
        if event.annotation and event.annotation.get("type") == "url_citation":
            state = self._items.find("message", event.item_id, event.output_index)
            self._cite(state, _index(event, state), event.annotation)
        else:
            self._progress.see_skipped()

    def _on_item_added(self, event: Event) -> None:
        # Its text is left to the deltas and the `done`: some upstreams send it here as well.
        if item := self._known_item(event.item):
            state = self._items.find_whole(item, event.output_index, announced=True)
            if item.type in STREAMED_CALLS:
                self._open_call(state, item.call_id, item.name)
                state.announced_with = self._hold(value) if (value := _call_value(item)) else None

    def _on_item_done(self, event: Event) -> None:
        if item := self._known_item(_required(event.item)):
            state = self._items.find_whole(item, event.output_index, announced=False)
            self._read_item(state, item)
            state.done = True

    def _on_terminal(self, event: Event) -> None:
        self._on_progress(event)
        output = [
            convert(item, Item, from_attributes=True)
            for item in _required(event.response).output or ()
            if item.type in _ITEM_TYPES
        ]
        # The terminal may divide the text that was streamed into other items.
        unsent = dict.fromkeys(_ITEM_TYPES, 0)
        for item in output:
            unsent[item.type] += _length(_parts(item))
        for state in self._items.all:
            unsent[state.type] -= state.length
        for state, item in self._items.match_output(output):
            self._read_item(state, item, has_news=unsent[item.type] != 0)

    def _on_nothing_new(self, event: Event) -> None:
        pass

    # Items and parts

    def _known_item(self, item: AnyItem | None) -> Item | None:
        if item and item.type in _ITEM_TYPES:
            return convert(item, Item, from_attributes=True)
        self._progress.see_skipped()
        return None

    def _read_item(self, state: ItemState, item: Item, has_news: bool = True) -> None:
        if item.type in STREAMED_CALLS:
            return self._read_call(state, item)
        parts = _parts(item)
        if len(parts) == 1:
            [(index, part)] = parts
            state.rename_only_part((part.type, index), _text(part))
        # Deltas and items do not always divide the same text into the same parts.
        has_news = has_news and _length(parts) > state.length
        for index, part in parts:
            self._read_part(state, index, part, has_news)
        has_more_than_a_summary = item.encrypted_content or item.content
        if item.type == "reasoning" and has_more_than_a_summary and not state.carried:
            state.carried = True
            self._writer.carry(_replay(item))

    def _read_part(self, state: ItemState, index: int, part: Part, has_news: bool = True) -> None:
        part_type = _PART_TYPES.get(part.type)
        if part_type is None or part_type.item != state.type:
            return
        if has_news or part.logprobs:
            whole = _text(part) if has_news else None
            self._catch_up(state, part.type, index, whole, part.logprobs)
        for annotation in part.annotations or ():
            if annotation.get("type") == "url_citation":
                self._cite(state, index, annotation)

    def _cite(self, state: ItemState, index: int, annotation: Object) -> None:
        """A citation may come again with its part, its item and the terminal."""
        citation = convert(annotation, Citation)
        part = self._part(state, "output_text", index)
        part.citations = part.citations or set()
        if (key := dumps(citation.shifted(part.offset))) not in part.citations:
            self._writer.cite(citation, part.offset)
            part.citations.add(key)

    def _part(self, state: ItemState, part_type: str, index: int) -> PartState:
        part = state.parts.get((part_type, index))
        if part is None:
            if kind := _PART_TYPES[part_type].kind:
                part = PartState(self._writer.open_text(kind), kind == "text", self._answer_length)
            else:  # Arguments are held until the call has a name.
                part = PartState(Text(self._limit))
            state.parts[part_type, index] = part
        return part

    def _catch_up(
        self,
        state: ItemState,
        part_type: str,
        index: int,
        whole: str | None,
        logprobs: list[Logprob] | None,
    ) -> None:
        """Send what the deltas left out of a part."""
        rest = whole or ""
        if part := state.parts.get((part_type, index)):
            length = part.text.length
            continues = len(rest) > length and rest.startswith(part.text.value())
            rest = rest[length:] if continues else ""
            logprobs = None if part.has_logprobs else logprobs
        if rest or logprobs:
            self._send(state, part_type, index, rest, logprobs)

    def _send(
        self,
        state: ItemState,
        part_type: str,
        index: int,
        delta: str,
        logprobs: list[Logprob] | None,
    ) -> PartState | None:
        """Return the part that the delta went to. A call that is closed takes no more."""
        if state.call and state.call.whole:
            return None
        part = self._part(state, part_type, index)
        if logprobs and part_type == "output_text":
            self._writer.add_with_logprobs(part.text, delta, logprobs)
        else:
            part.text.add(delta)
        if logprobs:
            part.has_logprobs = True
        self._latest = state, part
        self._measure(state, part)
        return part

    def _measure(self, state: ItemState, part: PartState) -> None:
        """Add what a part has gained to the lengths that include it."""
        gained = part.text.length - part.measured
        part.measured += gained
        state.length += gained
        if part.is_answer:
            self._answer_length += gained

    # Calls

    def _hold(self, value: str) -> Text:
        held = Text(self._limit)
        held.add(value)
        return held

    def _read_call(self, state: ItemState, item: Item) -> None:
        value = _call_value(item)
        self._open_call(state, item.call_id, item.name)
        self._catch_up(state, item.type, 0, value, None)
        # Without a status it may yet turn out to be cut; without arguments, to have some.
        if item.status == "completed" and (state.length or value is not None):
            self._close_call(state)

    def _open_call(self, state: ItemState, call_id: str | None, name: str | None) -> None:
        if state.call or state.type not in STREAMED_CALLS:
            return
        state.call_id = call_id or state.call_id
        if not name:
            return
        id = state.call_id or state.id or self._writer.new_call_id(self._call_count)
        self._call_count += 1
        held = state.parts.get((state.type, 0))
        arguments = held.text.value() if held else ""
        custom = STREAMED_CALLS[state.type].form == "text"
        state.call = self._writer.open_call(id, name, custom, arguments)
        state.parts[state.type, 0] = PartState(state.call.arguments, measured=len(arguments))

    def _close_call(self, state: ItemState) -> None:
        call = _required(state.call)
        if not call.whole:
            if state.announced_with:
                self._catch_up(state, state.type, 0, state.announced_with.value(), None)
            call.close()


_HANDLERS: dict[str | None, Callable[[ResponsesReader, Event], Repeat | None]] = {
    "response.queued": ResponsesReader._on_progress,
    "response.created": ResponsesReader._on_progress,
    "response.in_progress": ResponsesReader._on_progress,
    "response.output_item.added": ResponsesReader._on_item_added,
    "response.output_item.done": ResponsesReader._on_item_done,
    "response.content_part.added": ResponsesReader._on_nothing_new,
    "response.content_part.done": ResponsesReader._on_part_done,
    "response.reasoning_summary_part.added": ResponsesReader._on_nothing_new,
    "response.reasoning_summary_part.done": ResponsesReader._on_part_done,
    "response.output_text.annotation.added": ResponsesReader._on_annotation,
    **dict.fromkeys(_DELTAS, ResponsesReader._on_delta),
    **dict.fromkeys(_DONES, ResponsesReader._on_done),
    **dict.fromkeys(TERMINALS, ResponsesReader._on_terminal),
}
