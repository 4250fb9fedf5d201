"""Reads a Responses stream, and tells a writer what it says: one handler for each type of event."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..._backend import Frame
from .._ending._failure import WrongShapeError
from .._json._codec import is_blank, is_empty, loads, present
from .._json._wire import Object
from .._output._limits import OutputLimit, Table
from .._output._options import ReplyOptions
from .._output._writer import Writer
from .._reading._fast_path import FastPathRule, Sink, rule_with_logprobs
from .._reading._progress import Progress
from .._reading._reader import UpstreamReader
from ._calls import ResponsesCalls
from ._items import Items, ItemState
from ._progress import RESPONSES_IN_FULL, see_response
from ._shapes import (
    ANY_ITEM_SHAPE,
    ITEM_TYPES,
    RESPONSE,
    RESPONSES_LOGPROBS_SHAPE,
    RESPONSES_SHAPE,
    STREAMED_CALLS,
    TERMINALS,
    AnyItem,
    Event,
    Item,
    is_subagent,
)
from ._texts import PART_TYPES, ResponsesTexts, text_length

_PART_STEMS = {part.events: type for type, part in PART_TYPES.items()}
_PART_STEMS["response.reasoning"] = "reasoning_text"  # Its name in Open Responses.
_CALL_STEMS = {kind.events: kind for kind in STREAMED_CALLS.values()}
# The part type or the kind of call, by the type of its events.
_ENDS = ".delta", ".done"
_PART_EVENTS = {f"{stem}{end}": type for stem, type in _PART_STEMS.items() for end in _ENDS}
_CALL_EVENTS = {f"{stem}{end}": kind for stem, kind in _CALL_STEMS.items() for end in _ENDS}
_ABOUT_WORDS = (*_PART_STEMS, "response.content_part")
_ONLY_COUNTED = FastPathRule(ANY_ITEM_SHAPE)

T = TypeVar("T")


def _required(value: T | None) -> T:
    if value is None:
        raise WrongShapeError
    return value


def _index(event: Event) -> int:
    return event.content_index or event.summary_index or 0


def _delta(event: Event) -> str:
    """Some servers send a token that looks like a number as one."""
    return event.delta if isinstance(event.delta, str) else str(_required(event.delta))


def _names_an_open_item(event: Event, state: ItemState) -> bool:
    return bool(event.item_id) and event.item_id == state.id and not state.done


def _known(item: AnyItem | None) -> Item | None:
    """The item, unless it is of a type that no writer carries, such as a hosted tool's."""
    if item and item.type in ITEM_TYPES and not (item.agent and _is_said_by_a_subagent(item)):
        return item.known()
    return None


def _is_said_by_a_subagent(item: AnyItem) -> bool:
    """A subagent's words are not the answer. Its calls are still the client's to run."""
    return item.type not in STREAMED_CALLS and is_subagent(item.agent)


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
    protocol = RESPONSES_IN_FULL

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._items = Items(limit)
        self._texts = ResponsesTexts(options, progress, limit, self._rule_writer, self.steps)
        self._calls = ResponsesCalls(progress, limit, self._rule_writer, self.steps)
        self._hosted_added = self._hosted_done = 0  # Items that only the upstream can run.
        self._subagent_items: Table[str | None, None] = Table(limit)  # By id.

    def read(self, event: Event, frame: Frame) -> None:
        self._texts.measure()
        has_agents = event.agent or self._subagent_items or (event.item and event.item.agent)
        if has_agents and self._is_about_a_subagents_words(event):
            self._progress.see_skipped()
            return self._offer(FastPathRule(RESPONSES_SHAPE))
        if handler := _HANDLERS.get(event.type):
            return self.steps.append(handler(self, event))
        if not (event.type or is_blank(frame.data or b"")):
            raise WrongShapeError
        self._progress.see_skipped()
        self._offer(self._skip(event))

    def read_body(self, body: bytes) -> None:
        response = loads(body, RESPONSE)
        if not response.error and (
            response.output is None or response.status in ("queued", "in_progress")
        ):
            raise WrongShapeError
        see_response(self._progress, response, "response.completed", body)
        if self._judge.failed:
            return self._judge.see_report(body)
        self._on_terminal(Event(response=response))

    def is_unknown_event(self, value: Any, frame: Frame) -> bool:
        kind = (value.get("type") if isinstance(value, dict) else None) or frame.event
        return isinstance(kind, str) and kind not in _HANDLERS and kind != "message"

    def close(self) -> None:
        calls = []
        for state in self._items.all:
            if state.type in STREAMED_CALLS:
                calls.append(state)
            elif state.announced:
                self._texts.send_announced(state)
        self._texts.close(has_calls=bool(calls))
        if calls:
            self._calls.close(calls)

    def _is_about_a_subagents_words(self, event: Event) -> bool:
        """The item may name its agent, or else each event may."""
        if item := event.item:
            item.agent = item.agent or event.agent
            if item.id and _is_said_by_a_subagent(item):
                self._subagent_items.put(str(item.id), None)
            return False
        is_theirs = is_subagent(event.agent) or event.item_id in self._subagent_items
        return is_theirs and (event.type or "").startswith(_ABOUT_WORDS)

    def _skip(self, event: Event) -> FastPathRule | None:
        """An event that no writer carries, such as a hosted tool's."""
        return _ONLY_COUNTED

    # The response

    def _on_progress(self, event: Event) -> None:
        response, writer = _required(event.response), self._writer_off_fast_path()
        writer.date(response.created_at)
        if response.id and not writer.started:
            writer.start()

    def _on_terminal(self, event: Event) -> None:
        self._on_progress(event)
        response = _required(event.response)
        self._writer_off_fast_path().moderate(response.moderation)
        everything = response.output or ()
        output = [item for item in map(_known, everything) if item]
        unseen = len(everything) - len(output) - max(self._hosted_added, self._hosted_done)
        self._progress.see_skipped(max(unseen, 0))
        # The terminal may divide the text that was streamed into other items.
        unsent = dict.fromkeys(ITEM_TYPES, 0)
        for item in output:
            unsent[item.type] += text_length(item)
        for state in self._items.all:
            unsent[state.type] -= state.length
        for state, item in self._items.match_output(output):
            self._read_finished(state, item, has_unsent=unsent[item.type] != 0)
            if item.type == "message" and item.status == "incomplete":
                self._judge.see_cut()
        if self._options.max_output_tokens and self._ran_out_of_tokens():
            self._judge.see_cut()

    def _ran_out_of_tokens(self) -> bool:
        """Ollama calls an answer completed even where the request's limit cut it."""
        totals = self._progress.totals()
        return totals is not None and totals.output == self._options.max_output_tokens

    # Items

    def _on_item_added(self, event: Event) -> None:
        item = _known(event.item)
        if item is None:
            self._hosted_added += 1
            return self._progress.see_skipped()
        if item.type != "reasoning":
            self._texts.see_other_item()
        state = self._items.find_whole(item, event.output_index, announced=True)
        (self._calls if item.type in STREAMED_CALLS else self._texts).read_added(state, item)

    def _on_item_done(self, event: Event) -> None:
        item = _known(_required(event.item))
        if item is None:
            self._hosted_done += 1
            return self._progress.see_skipped()
        state = self._items.find_whole(item, event.output_index, announced=False)
        self._read_finished(state, item, has_unsent=True)
        state.done = True

    def _read_finished(self, state: ItemState, item: Item, has_unsent: bool) -> None:
        if item.type in STREAMED_CALLS:
            return self._calls.read_finished(state, item)
        self._texts.read_finished(state, item, has_unsent)
        if state.announced and has_unsent:
            self._texts.send_announced(state)
        has_more_than_a_summary = item.encrypted_content or item.content
        if item.type == "reasoning" and has_more_than_a_summary and not state.carried:
            state.carried = True
            self._carry(_replay(item))

    def _carry(self, reasoning: Object) -> None:
        self._writer_off_fast_path().carry(reasoning)

    def _find(self, item_type: str, event: Event) -> ItemState:
        return self._items.find(item_type, event.item_id, event.output_index)

    def _rule(self, state: ItemState, event: Event, sink: Sink, delta: str) -> FastPathRule:
        if self._items.is_found_by_any_id(state, event.output_index):
            return FastPathRule(ANY_ITEM_SHAPE, sink, delta)
        # No delta of another call changes where this one's go.
        interleavable = state.type in STREAMED_CALLS and _names_an_open_item(event, state)
        return FastPathRule(RESPONSES_SHAPE, sink, delta, interleavable=interleavable)

    # Text

    def _on_text_delta(self, event: Event) -> FastPathRule | None:
        part_type = _PART_EVENTS[event.type or ""]
        state = self._find(PART_TYPES[part_type].item, event)
        key, logprobs = (part_type, _index(event)), event.logprobs
        if logprobs:  # A token that is part of a character has logprobs and no text.
            add = partial(self._texts.add, state, key)
            add(delta := "" if event.delta is None else _delta(event), logprobs)
            return rule_with_logprobs(RESPONSES_LOGPROBS_SHAPE, "logprobs", add, delta)
        if delta := _delta(event):
            return self._rule(state, event, self._texts.add(state, key, delta, None), delta)
        return None

    def _on_text_done(self, event: Event) -> None:
        part_type = _PART_EVENTS[event.type or ""]
        _, item_type, field, _ = PART_TYPES[part_type]
        key = part_type, _index(event)
        self._texts.catch_up(
            self._find(item_type, event), key, getattr(event, field), event.logprobs
        )

    def _on_part_added(self, event: Event) -> None:
        part = event.part
        if part and (part.text or part.refusal) and part.type in PART_TYPES:
            state = self._find(PART_TYPES[part.type].item, event)
            self._texts.read_added_part(state, _index(event), part)

    def _on_part_done(self, event: Event) -> None:
        part = _required(event.part)
        if part.type in PART_TYPES:
            state = self._find(PART_TYPES[part.type].item, event)
            self._texts.read_finished_part(state, _index(event), part)

    def _on_annotation(self, event: Event) -> None:
        state = self._find("message", event)
        annotation = event.annotation
        if is_empty(annotation) or not self._texts.annotate(state, _index(event), annotation):
            state.skipped += 1
            self._progress.see_skipped()

    # Calls

    def _on_call_delta(self, event: Event) -> FastPathRule | None:
        state, delta = self._find(_CALL_EVENTS[event.type or ""].item, event), _delta(event)
        sink = self._calls.add(state, delta) if delta else None
        return self._rule(state, event, sink, delta) if sink else None

    def _on_call_done(self, event: Event) -> None:
        kind = _CALL_EVENTS[event.type or ""]
        state = self._find(kind.item, event)
        self._calls.name(state, None, event.name)
        self._calls.finish_arguments(state, getattr(event, kind.field))


_HANDLERS: dict[str | None, Callable[[ResponsesReader, Event], FastPathRule | None]] = {
    "response.queued": ResponsesReader._on_progress,
    "response.created": ResponsesReader._on_progress,
    "response.in_progress": ResponsesReader._on_progress,
    "response.output_item.added": ResponsesReader._on_item_added,
    "response.output_item.done": ResponsesReader._on_item_done,
    "response.content_part.added": ResponsesReader._on_part_added,
    "response.content_part.done": ResponsesReader._on_part_done,
    "response.reasoning_summary_part.added": ResponsesReader._on_part_added,
    "response.reasoning_summary_part.done": ResponsesReader._on_part_done,
    "response.output_text.annotation.added": ResponsesReader._on_annotation,
    **{f"{stem}.delta": ResponsesReader._on_text_delta for stem in _PART_STEMS},
    **{f"{stem}.done": ResponsesReader._on_text_done for stem in _PART_STEMS},
    **{f"{stem}.delta": ResponsesReader._on_call_delta for stem in _CALL_STEMS},
    **{f"{stem}.done": ResponsesReader._on_call_done for stem in _CALL_STEMS},
    **dict.fromkeys(TERMINALS, ResponsesReader._on_terminal),
}
