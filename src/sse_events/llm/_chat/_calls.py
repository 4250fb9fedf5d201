"""The tool calls of a Chat stream.

A call's first fragment has a new index, its id and its name. The rest have that index and a piece
of the arguments. `_call_quirks.py` finds the call for a server that does otherwise.
"""

from functools import partial
from operator import attrgetter

from msgspec.json import Decoder

from .._ending._failure import WrongShapeError
from .._json._codec import dumps, is_json
from .._json._wire import Object, filled_fields
from .._output._limits import ItemList, OutputLimit, Signatures, Table, Text
from .._output._repeats import DuplicateCalls
from .._output._writer import Call, Writer
from .._reading._fast_path import FastPathRule, hook
from .._reading._progress import Progress
from .._reading._reader import Steps, WriterUser
from ._call_quirks import find_call, starts_over
from ._call_state import CallState, Fragment
from ._reasoning import CALL_FIELDS, ChatReasoning
from ._shapes import CHAT_SHAPE, CallEntry, Function

_MAX_NAME_IN_PIECES = 1024  # Bounded, because each new piece copies the name so far.
_ID = Decoder(str)
_signatures = attrgetter(*CALL_FIELDS)


def _plainly_continues(fragment: Fragment, state: CallState) -> bool:
    """Whether the fragment would go to this call again, unless it has a name and starts over."""
    if fragment.id:
        return fragment.id == state.id and fragment.name in ("", state.name)
    return not fragment.name


def _as_text(arguments: object) -> str:
    """Arguments may come as the JSON value that they would spell. An empty one says nothing."""
    if isinstance(arguments, str):
        return arguments
    return "" if arguments in (None, {}, []) else dumps(arguments).decode()


class ChatCalls(WriterUser):
    def __init__(
        self, progress: Progress, limit: OutputLimit, writer: Writer, steps: Steps
    ) -> None:
        self.announced: Table[str, Call] = Table(limit)  # By the id that the client has.
        self._progress = progress
        self._duplicates: DuplicateCalls[CallState] = DuplicateCalls()
        self._rule_writer, self.steps = writer, steps
        self._limit = limit
        self._all: ItemList[CallState] = ItemList(limit)
        self._by_index: Table[int | None, CallState] = Table(limit)  # None is the latest call.
        self._by_id: Table[str, CallState] = Table(limit)
        self._last_output: Call | None = None  # The latest call, if no other output came after it.

    def read(self, entry: CallEntry, whole: bool) -> FastPathRule | None:
        """`whole` says that the entry is a call of its own, from an unstreamed body."""
        function = entry.function or entry.custom or Function()
        arguments = _as_text(function.arguments) or function.input or ""
        fragment = Fragment(
            entry.index, entry.id or "", function.name or "", arguments, entry.custom is not None
        )

        signatures = filled_fields(entry, CALL_FIELDS) if any(_signatures(entry)) else None
        found = None if whole else self._find(fragment)
        interleaves = found is not None and found is not self._by_index[None]
        state = self._place(fragment, found, signatures)
        if state is None:
            return None
        if not arguments:
            state.says_none |= whole or function.arguments not in (None, "")
            return None
        if _plainly_continues(fragment, state) and not interleaves:
            sink = partial(self._add_beside_name, fragment) if fragment.name else state.add
            return FastPathRule(CHAT_SHAPE, sink, arguments)
        return None if signatures else self._rule_to_read_again(fragment)

    def see_other_output(self) -> None:
        self._last_output = None

    def close(self) -> None:
        """Close the calls that are whole. One that stops short makes the response incomplete."""
        said_cut = self._progress.judge.stopped_short
        for state in self._all:
            if not (said_cut and state.call is self._last_output):
                state.drop_repeats()
        for state in self._duplicates.release(lambda each: (each.id, each.name, each.value())):
            self._announce(state)
        if not said_cut and any(map(self._lacks_its_name, self._all)):
            raise WrongShapeError
        for call in self.announced.values():
            if call.is_truncated() or (call is self._last_output and self._ends_before_arguments()):
                self._progress.judge.see_unfinished_call()
            elif not said_cut or self._ended_before_the_cut(call):
                call.close()

    def _add_beside_name(self, fragment: Fragment, arguments: str) -> None:
        """The sink for fragments that repeat the id and name. Only a brace can start a new call."""
        if "{" in arguments:
            self._read_again(fragment, arguments)
        else:
            self._by_index[fragment.index].add(arguments)

    def _rule_to_read_again(self, fragment: Fragment) -> FastPathRule:
        """A sink that finds each fragment's call again, so ids may change and calls interleave."""
        sink = partial(self._read_again, fragment)
        rule = FastPathRule(CHAT_SHAPE, sink, fragment.arguments, interleavable=True)
        if fragment.id:
            set_id = partial(setattr, fragment, "id")
            rule.hooks["choices.delta.tool_calls.id"] = hook(_ID, set_id)
        return rule

    def _read_again(self, fragment: Fragment, arguments: str) -> None:
        fragment.arguments = arguments
        self._place(fragment, self._find(fragment), None)

    def _place(
        self, fragment: Fragment, state: CallState | None, signatures: Object | None
    ) -> CallState | None:
        """Add a fragment to the call that it continues, or to a new one. Return that call."""
        if state is None:
            if not (fragment.id or fragment.name or fragment.arguments):
                return None
            state = self._all.add(CallState(), fragment.name)
        if self._by_index.get(fragment.index) is not state:
            self._by_index.put(fragment.index, state)
        self._by_index[None] = state
        if fragment.id and not state.id:
            state.id = fragment.id
            self._by_id.put(fragment.id, state)
            if state.call and fragment.id not in self.announced:
                self._take_late_id(state, state.call)
        if signatures:
            self._sign(state, signatures)
        if fragment.name or fragment.arguments:
            state.named_again = bool(state.last) and not fragment.arguments
        if fragment.name and fragment.name != state.name:
            self._name(state, fragment.name, fragment.custom)
        if fragment.arguments:
            state.arguments = state.arguments or Text(self._limit)
            state.add(fragment.arguments)
        return state

    def _lacks_its_name(self, state: CallState) -> bool:
        """Some end their calls with a fragment that has only an id. That is not a nameless call."""
        return not state.name and bool(state.last or not self.announced)

    def _ends_before_arguments(self) -> bool:
        """Some servers give no finish reason. Their usage then shows that the model had ended."""
        if self._progress.judge.finish_reason or self._progress.usage.has_counts:
            return False
        return any(
            each.call is self._last_output and not (each.last or each.says_none)
            for each in self._all
        )

    def _ended_before_the_cut(self, call: Call) -> bool:
        """Only whole JSON, or later output, shows that a call is not the one that was cut."""
        is_followed = call is not self._last_output
        return is_followed or (not call.custom and is_json(call.arguments.value()))

    def _find(self, fragment: Fragment) -> CallState | None:
        """The call that a fragment continues, or None if it starts one."""
        found = self._by_index.get(fragment.index)
        if found and not (fragment.id or fragment.name or found.named_again):
            return found
        found = find_call(fragment, found, self._by_id.get(fragment.id), self._by_index.get(None))
        if not (found and starts_over(fragment, found)):
            return found
        if fragment.name:
            return None
        found.named_again = False  # That name opened the call which this fragment continues.
        return self._place(Fragment(fragment.index, found.id, found.name, "", False), None, None)

    def _name(self, state: CallState, piece: str, custom: bool) -> None:
        """A name may come in pieces, or again and again as it grows."""
        name = piece if piece.startswith(state.name) else state.name + piece
        if not state.name:
            state.name, state.custom = name, custom
            if not self._duplicates.holds(state, state.id, name):
                self._announce(state)
            return
        if len(name) > _MAX_NAME_IN_PIECES:
            raise WrongShapeError
        state.name = name
        if state.call:
            state.call.name = name

    def _announce(self, state: CallState) -> None:
        writer, id = self._rule_writer, state.id
        writer.start()
        if not id or id in self.announced:
            id = writer.new_call_id(len(self.announced))
        if state.signatures:
            writer.reasoning(ChatReasoning).calls[id] = state.signatures
        state.call = self._last_output = writer.open_call(
            id, state.name, state.custom, state.value()
        )
        state.arguments = state.call.arguments
        self.announced.put(id, state.call)

    def _take_late_id(self, state: CallState, call: Call) -> None:
        """Some servers send a call's name first, and its id with the next piece."""
        made_up = call.id
        self._writer_off_fast_path().correct_call_id(call, state.id)
        if call.id != made_up:
            self.announced.put(call.id, self.announced.pop(made_up))
            if state.signatures:
                self._writer_off_fast_path().reasoning(ChatReasoning).calls[call.id] = (
                    state.signatures
                )

    def _sign(self, state: CallState, fields: Object) -> None:
        signatures = state.signatures = state.signatures or Signatures(self._limit)
        if signatures | fields != signatures:
            signatures.merge(fields)
            if state.call:
                self._writer_off_fast_path().reasoning(ChatReasoning).calls[state.call.id] = (
                    signatures
                )
