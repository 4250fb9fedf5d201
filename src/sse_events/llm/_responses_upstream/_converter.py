"""Reads a Responses stream for a Chat Completions client."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.json import Decoder

from ..._backend import Frame
from ..._model import DEFAULT_MAX_FRAME_BYTES
from .._converting._converter import DEFAULT_MAX_OUTPUT_BYTES, Converter
from .._converting._failure import WrongShapeError
from .._converting._options import ReplyOptions
from .._converting._writer import ITEM_COST
from .._protocol._calls import INPUT_CLOSE, INPUT_OPEN, escape_input
from .._protocol._common import Citation, Logprob, Object
from .._protocol._json import dumps, loads, present
from .._protocol._reasoning import ReasoningState, pack
from .._protocol._responses import Event, Item, Part, Response
from .._reading._progress import TERMINALS
from ._items import Items, ItemState, PartState
from ._runs import responses_text_run
from ._writer import ChatWriter


class _Kind(NamedTuple):
    """A kind of text that an item has."""

    stem: str  # Of its events' types.
    item: str  # The type of item that has it.
    field: str  # Where a `done` event has all of it.
    target: str | None  # Where Chat has it; None is a call's arguments.


_KINDS = {
    "output_text": _Kind("output_text", "message", "text", "content"),
    "refusal": _Kind("refusal", "message", "refusal", "refusal"),
    "summary_text": _Kind("reasoning_summary_text", "reasoning", "text", "reasoning_content"),
    "reasoning_text": _Kind("reasoning_text", "reasoning", "text", "reasoning_content"),
    "function_call": _Kind("function_call_arguments", "function_call", "arguments", None),
    "custom_tool_call": _Kind("custom_tool_call_input", "custom_tool_call", "input", None),
}
_DELTAS = {f"response.{kind.stem}.delta": name for name, kind in _KINDS.items()}
_DONES = {f"response.{kind.stem}.done": name for name, kind in _KINDS.items()}
# Open Responses servers' name for raw reasoning.
_DELTAS["response.reasoning.delta"] = _DONES["response.reasoning.done"] = "reasoning_text"
_CALLS = ("function_call", "custom_tool_call")
_ITEM_TYPES = ("message", "reasoning", *_CALLS)
_response_decoder = Decoder(Response)


def _required(value: Any) -> Any:
    if value is None:
        raise WrongShapeError
    return value


def _index(event: Event) -> int:
    return event.content_index or event.summary_index or 0


def _text(part: Part) -> str:
    return part.text or part.refusal or ""


def _parts(item: Item) -> list[tuple[int, Part]]:
    """An item's parts by index, without a summary that only repeats the raw reasoning."""
    content = list(enumerate(item.content or ()))
    raw = {part.text for _, part in content}
    return content + [each for each in enumerate(item.summary or ()) if each[1].text not in raw]


def _length(item: Item) -> int:
    return sum(len(_text(part)) for _, part in _parts(item))


class ResponsesToChat(Converter[ChatWriter]):
    """Converts a Responses stream to a Chat Completions stream."""

    _protocol = "responses"

    def __init__(
        self,
        *,
        include_usage: bool = True,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        clock: Callable[[], float] = time.monotonic,
        _client: ReplyOptions | None = None,
    ) -> None:
        self._include_usage = include_usage
        super().__init__(
            max_frame_bytes=max_frame_bytes,
            max_line_bytes=max_line_bytes,
            max_output_bytes=max_output_bytes,
            clock=clock,
            _client=_client,
        )

    def _start(self, client: ReplyOptions) -> None:
        client = client if self._include_usage else replace(client, include_usage=False)
        self._writer = ChatWriter(client, self._account, self._max_output)
        self._items = Items(self._writer.spend)

    def _is_unknown_event(self, payload: Any, frame: Frame) -> bool:
        kind = (payload.get("type") if isinstance(payload, dict) else None) or frame.event
        return isinstance(kind, str) and kind not in _HANDLERS and kind != "message"

    def _convert(self, event: Event, frame: Frame) -> None:
        if not event.type:  # Only the frame's event field says what it is.
            event.type = _required(frame.event or None)
            self._account.see_responses(event, b"")
            if self.stats.saw_terminal:
                return self._hear_unusual(event, frame)
        if handler := _HANDLERS.get(event.type):
            handler(self, event)
        else:
            self.stats.skipped += 1

    def _convert_body(self, body: bytes) -> None:
        response = loads(body, _response_decoder)
        if not response.error and (
            response.output is None or response.status in ("queued", "in_progress")
        ):
            raise WrongShapeError
        event = Event("response.completed", response=response)
        self._account.see_responses(event, body)
        self._raise_if_reported(body)
        self._on_terminal(event)

    def _close_output(self) -> None:
        if self.stats.saw_completion:
            for item in self._items.all:
                self._close_call(item)
        self._writer.complete(self._account.finish_reason)

    # One handler for each kind of event.

    def _on_progress(self, event: Event) -> None:
        response: Response = _required(event.response)
        self._writer.date(response.created_at)
        if response.id:
            self._writer.start()

    def _on_delta(self, event: Event) -> None:
        kind = _DELTAS[event.type or ""]
        item = self._items.find(_KINDS[kind].item, event.item_id, event.output_index)
        if event.delta or event.logprobs:
            self._send(item, kind, _index(event), event.delta or "", event.logprobs)
            if not event.logprobs and (send := self._writer.text_sender(_KINDS[kind].target)):
                sent = item.parts[kind, _index(event)]
                self._watcher.run = responses_text_run(event, item, sent, send)
        else:
            _required(event.delta)

    def _on_done(self, event: Event) -> None:
        kind = _DONES[event.type or ""]
        item = self._items.find(_KINDS[kind].item, event.item_id, event.output_index)
        if kind in _CALLS:
            self._open_call(item, None, event.name)
        whole = getattr(event, _KINDS[kind].field)
        self._catch_up(item, kind, _index(event), whole, event.logprobs)

    def _on_part_done(self, event: Event) -> None:
        part: Part = _required(event.part)
        if kind := _KINDS.get(part.type):
            item = self._items.find(kind.item, event.item_id, event.output_index)
            self._read_part(item, _index(event), part)

    def _on_annotation(self, event: Event) -> None:
        if event.annotation and event.annotation.get("type") == "url_citation":
            item = self._items.find("message", event.item_id, event.output_index)
            self._cite(item, _index(event), event.annotation)
        else:
            self.stats.skipped += 1

    def _on_item_added(self, event: Event) -> None:
        # Its text is left to the deltas and the `done`: some upstreams send it here as well.
        if item := self._known_item(event.item):
            tracked = self._items.find_whole(item, event.output_index, announced=True)
            self._open_call(tracked, item.call_id, item.name)
            tracked.announced_with = item.arguments or item.input
            self._writer.spend(len(tracked.announced_with or ""))

    def _on_item_done(self, event: Event) -> None:
        if item := self._known_item(_required(event.item)):
            tracked = self._items.find_whole(item, event.output_index, announced=False)
            self._read_item(tracked, item)
            tracked.done = True

    def _on_terminal(self, event: Event) -> None:
        self._on_progress(event)
        output = [
            convert(item, Item)
            for item in _required(event.response).output or ()
            if item.get("type") in _ITEM_TYPES
        ]
        # The terminal may divide the text that was streamed into other items.
        unsent: Counter[str] = Counter()
        for item in output:
            unsent[item.type] += _length(item)
        for tracked in self._items.all:
            unsent[tracked.type] -= tracked.length
        for tracked, item in self._items.match_output(output):
            self._read_item(tracked, item, has_news=unsent[item.type] != 0)

    def _on_nothing_new(self, event: Event) -> None:
        pass

    # What the handlers share.

    def _known_item(self, item: Object | None) -> Item | None:
        if item and item.get("type") in _ITEM_TYPES:
            return convert(item, Item)
        self.stats.skipped += 1
        return None

    def _read_item(self, tracked: ItemState, item: Item, has_news: bool = True) -> None:
        if item.type in _CALLS:
            self._open_call(tracked, item.call_id, item.name)
            self._catch_up(tracked, item.type, 0, item.arguments or item.input, None)
            # Without a status it may yet turn out to be cut; without arguments, to have some.
            has_arguments = tracked.length or item.arguments is not None or item.input is not None
            if item.status == "completed" and has_arguments:
                self._close_call(tracked)
            return
        parts = _parts(item)
        if len(parts) == 1:
            [(index, part)] = parts
            tracked.rename_only_part((part.type, index), _text(part))
        # Deltas and items do not always divide the same text into the same parts.
        has_news = has_news and _length(item) > tracked.length
        for index, part in parts:
            self._read_part(tracked, index, part, has_news)
        if item.type == "reasoning" and not tracked.carried:
            self._carry(tracked, item)

    def _read_part(self, item: ItemState, index: int, part: Part, has_news: bool = True) -> None:
        kind = _KINDS.get(part.type)
        if kind is None or kind.item != item.type:
            return
        if has_news or part.logprobs:
            whole = _text(part) if has_news else None
            self._catch_up(item, part.type, index, whole, part.logprobs)
        for annotation in part.annotations or ():
            if annotation.get("type") == "url_citation":
                self._cite(item, index, annotation)

    def _carry(self, tracked: ItemState, item: Item) -> None:
        """Send the item along for the next turn, if it has more than its summary."""
        if item.encrypted_content or item.content:
            tracked.carried = True
            replay = present(
                type="reasoning",
                id=item.id,
                summary=[{"type": part.type, "text": part.text} for part in item.summary or ()],
                content=[{"type": part.type, "text": part.text} for part in item.content or ()]
                or None,
                encrypted_content=item.encrypted_content,
            )
            self._writer.carry(pack(ReasoningState(item=replay)))

    def _cite(self, item: ItemState, index: int, annotation: Object) -> None:
        sent = self._sent(item, "output_text", index)
        citation = convert(annotation, Citation).shifted(sent.offset)
        if (key := dumps(citation)) not in sent.citations:
            self._writer.cite(citation)
            sent.citations.add(key)

    def _sent(self, item: ItemState, kind: str, index: int) -> PartState:
        if (kind, index) not in item.parts:
            self._writer.spend(ITEM_COST)
            item.parts[kind, index] = PartState(self._writer.content_length)
        return item.parts[kind, index]

    def _catch_up(
        self,
        item: ItemState,
        kind: str,
        index: int,
        whole: str | None,
        logprobs: list[Logprob] | None,
    ) -> None:
        """Send what the deltas left out of a part."""
        sent = self._sent(item, kind, index)
        length = sent.text.tell()
        is_longer = whole and len(whole) > length and whole.startswith(sent.text.getvalue())
        rest = whole[length:] if whole and is_longer else ""
        logprobs = None if sent.has_logprobs else logprobs
        if rest or logprobs:
            self._send(item, kind, index, rest, logprobs)

    def _send(
        self, item: ItemState, kind: str, index: int, text: str, logprobs: list[Logprob] | None
    ) -> None:
        sent = item.parts.get((kind, index)) or self._sent(item, kind, index)
        if target := _KINDS[kind].target:
            self._writer.text(target, text, logprobs)
        elif item.call_index is None:
            self._writer.spend(len(text))  # Held until the call has a name.
        elif item.closed:
            return
        else:
            self._writer.text(
                item.call_index, text if kind == "function_call" else escape_input(text)
            )
        item.length += sent.text.write(text)
        if logprobs:
            sent.has_logprobs = True

    def _open_call(self, item: ItemState, call_id: str | None, name: str | None) -> None:
        if item.call_index is not None or item.type not in _CALLS:
            return
        item.call_id = call_id or item.call_id
        if not name:
            return
        item.name = name
        item.call_index = self._writer.open_call(item.call_id or item.id, name)
        held = self._sent(item, item.type, 0).text.getvalue()
        if item.type == "custom_tool_call":
            held = INPUT_OPEN + escape_input(held)
        if held:
            self._writer.text(item.call_index, held)

    def _close_call(self, item: ItemState) -> None:
        """Make a finished call's arguments a JSON object."""
        if item.type not in _CALLS or item.closed:
            return
        index: int = _required(item.call_index)
        self._catch_up(item, item.type, 0, item.announced_with, None)
        if item.type == "custom_tool_call":
            self._writer.text(index, INPUT_CLOSE)
        elif not item.length:
            self._writer.text(index, "{}")
        item.closed = True


_HANDLERS: dict[str | None, Callable[[ResponsesToChat, Event], None]] = {
    "response.queued": ResponsesToChat._on_progress,
    "response.created": ResponsesToChat._on_progress,
    "response.in_progress": ResponsesToChat._on_progress,
    "response.output_item.added": ResponsesToChat._on_item_added,
    "response.output_item.done": ResponsesToChat._on_item_done,
    "response.content_part.added": ResponsesToChat._on_nothing_new,
    "response.content_part.done": ResponsesToChat._on_part_done,
    "response.reasoning_summary_part.added": ResponsesToChat._on_nothing_new,
    "response.reasoning_summary_part.done": ResponsesToChat._on_part_done,
    "response.output_text.annotation.added": ResponsesToChat._on_annotation,
    **dict.fromkeys(_DELTAS, ResponsesToChat._on_delta),
    **dict.fromkeys(_DONES, ResponsesToChat._on_done),
    **dict.fromkeys(TERMINALS, ResponsesToChat._on_terminal),
}
