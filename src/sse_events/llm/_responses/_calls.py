"""The tool calls of a Responses stream.

A call's arguments may come in deltas, in its `added` or `done` events, in the terminal, or in all
of these. The writer is told of each character once, and a finished value has the last word.
"""

from .._ending._failure import WrongShapeError
from .._ending._outcome import Reason
from .._json._codec import is_json
from .._output._arguments import (
    canonical_json,
    is_nothing,
    is_placeholder,
    is_truncated_json,
    without_spaces,
)
from .._output._limits import OutputLimit, Text
from .._output._repeats import DuplicateCalls, drop_repeats
from .._output._writer import Writer
from .._reading._fast_path import Sink
from .._reading._progress import Progress
from .._reading._reader import Steps, WriterUser
from ._items import ItemState
from ._shapes import STREAMED_CALLS, Item

_MAX_WITHHELD = 64


def _value(item: Item) -> str | None:
    """A call's arguments or input. Some servers put either in the other's field."""
    values = [getattr(item, kind.field) for kind in STREAMED_CALLS.values()]
    return next(filter(None, values), "" if "" in values else None)


def _is_custom(state: ItemState) -> bool:
    return STREAMED_CALLS[state.type].form == "text"


def _so_far(state: ItemState) -> str:
    return state.arguments.value() if state.arguments else ""


def _announced(state: ItemState) -> str:
    text = state.announced.get((state.type, 0))
    return text.value() if text else ""


def _was_cut(state: ItemState) -> bool:
    """Some servers mark a call, or its response, as completed although a token limit cut it."""
    if state.status == "incomplete":
        return True
    # JSON shows whether it is whole. For free text or no arguments, only the item's status can.
    arguments = _so_far(state)
    if arguments and not _is_custom(state):
        return is_truncated_json(arguments)
    is_open = state.status == "in_progress" and not state.done
    return is_open or not is_nothing(state.withheld)


def _without_null(state: ItemState, delta: str) -> str:
    """The part of a first delta to send. `null` is sent as `{}`, so its prefixes are held back."""
    text = delta if state.withheld.strip() == "null" else state.withheld + delta
    may_be_null = len(text) <= _MAX_WITHHELD and "null".startswith(text.strip())
    state.withheld = text if may_be_null else ""
    return "" if may_be_null else text


def _rest(state: ItemState, whole: str) -> str | None:
    """What must follow the arguments so far to make them `whole`, or None if nothing can."""
    sent, is_open = _so_far(state), not (state.call and state.call.whole)
    if whole == sent or (is_open and whole.startswith(sent)):
        return whole[len(sent) :]
    if _is_custom(state):
        return None
    if canonical_json(sent) == canonical_json(whole):
        return ""
    sent, whole = without_spaces(sent), without_spaces(whole)
    return whole[len(sent) :] if is_open and whole.startswith(sent) else None


class ResponsesCalls(WriterUser):
    def __init__(
        self, progress: Progress, limit: OutputLimit, writer: Writer, steps: Steps
    ) -> None:
        self._judge = progress.judge
        self._limit = limit
        self._rule_writer, self.steps = writer, steps
        self._ids: set[str] = set()  # The call ids that the writer has been given.
        self._duplicates: DuplicateCalls[ItemState] = DuplicateCalls()

    def name(self, state: ItemState, call_id: str | None, name: str | None) -> None:
        """The writer is told of a call once it has a name."""
        if state.call and call_id and not state.call_id and call_id not in self._ids:
            state.call_id = call_id  # It came after the name.
            self._ids.add(call_id)
            self._writer_off_fast_path().correct_call_id(state.call, call_id)
        if state.name:
            return
        state.call_id = call_id or state.call_id
        if name:
            state.name = name
            if not self._duplicates.holds(state, state.call_id, name):
                self._announce(state)

    def add(self, state: ItemState, delta: str) -> Sink | None:
        """Add a delta, and return where the next may go."""
        if state.call and state.call.whole:
            return None
        arguments = state.arguments = state.arguments or Text(self._limit)
        if arguments.is_empty and not _is_custom(state):
            delta = _without_null(state, delta)
            if not delta:
                return None
        arguments.add(delta)
        return arguments.add

    def read_added(self, state: ItemState, item: Item) -> None:
        """Arguments here are kept for the end: some servers send them as deltas as well."""
        self._name_as(state, item)
        if value := _value(item):
            state.announced[item.type, 0] = Text.of(value, self._limit)

    def read_finished(self, state: ItemState, item: Item) -> None:
        self._name_as(state, item)
        value, state.status = _value(item), item.status or state.status
        self.finish_arguments(state, value)
        if item.name and item.name != state.name:
            self._correct(state, item.name, _so_far(state))
        # A call with no status may still prove cut, and one with no value may still get one.
        is_final = item.status == "completed" and value is not None
        if is_final and state.call and not state.call.whole and not _was_cut(state):
            state.call.close()

    def finish_arguments(self, state: ItemState, whole: str | None) -> None:
        """Send what the deltas left out of the finished value, or put them right."""
        if whole is None:
            return
        stands_in = not whole or (is_placeholder(whole) and not _is_custom(state))
        if stands_in:
            if not is_placeholder(_announced(state)):
                self._send_announced(state)
            if is_nothing(whole):
                return
        state.withheld = ""
        state.has_value |= not stands_in
        rest = _rest(state, whole)
        if rest:
            self.add(state, rest)
        elif rest is None and not (stands_in or self._is_only_cut_shorter(state, whole)):
            self._correct(state, state.name, whole)

    def close(self, states: list[ItemState]) -> None:
        """Close the calls that are whole. One that was cut makes the response incomplete."""
        for state in states:
            self._send_announced(state)
            if not (state.has_value or _is_custom(state)):
                self._drop_repeats(state)
        for state in self._duplicates.release(
            lambda each: (each.call_id, each.name, _so_far(each))
        ):
            self._announce(state)
        completed = self._judge.verdict is Reason.COMPLETED
        for state in states:
            if completed and not state.name:
                raise WrongShapeError
            if state.call is None or state.call.whole:
                continue
            if _was_cut(state):
                self._judge.see_cut()
            elif completed or (not state.call.custom and is_json(_so_far(state))):
                state.call.close()

    def _name_as(self, state: ItemState, item: Item) -> None:
        state.namespace = item.namespace or state.namespace
        self.name(state, item.call_id, item.name)
        if state.call:
            state.call.namespace = state.namespace

    def _send_announced(self, state: ItemState) -> None:
        if (announced := _announced(state)) and (rest := _rest(state, announced)):
            self.add(state, rest)

    def _drop_repeats(self, state: ItemState) -> None:
        """With no finished value, only the deltas themselves show that they repeat each other."""
        joined = _so_far(state)
        if self._judge.verdict is Reason.COMPLETED and (kept := drop_repeats(joined)) != joined:
            self._correct(state, state.name, kept)

    def _is_only_cut_shorter(self, state: ItemState, whole: str) -> bool:
        """The item of a call that was cut may have less than its deltas had."""
        is_cut = state.status == "incomplete" or self._judge.verdict is Reason.INCOMPLETE
        return is_cut and _so_far(state).startswith(whole)

    def _correct(self, state: ItemState, name: str, arguments: str) -> None:
        state.name = name
        if state.call:
            self._writer_off_fast_path().correct_call(state.call, name, arguments)
        else:
            state.arguments = Text.of(arguments, self._limit)

    def _announce(self, state: ItemState) -> None:
        id = state.call_id or state.id
        if not id or id in self._ids:
            id = self._writer_off_fast_path().new_call_id(len(self._ids))
        self._ids.add(id)
        state.call = self._writer_off_fast_path().open_call(
            id, state.name, _is_custom(state), _so_far(state)
        )
        state.arguments, state.call.namespace = state.call.arguments, state.namespace
