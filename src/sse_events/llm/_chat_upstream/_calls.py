"""Works out which tool call each fragment of a Chat stream belongs to.

Providers disagree on what tells calls apart. Some give every call one index, or none; some repeat
the id and name in each fragment, give each fragment a new id, or give no id at all.
"""

from dataclasses import dataclass
from operator import attrgetter

from .._converting._failure import Failure, FailureError, WrongShapeError
from .._converting._output import ItemList, OutputLimit, Signatures, Table, Text
from .._converting._writer import Call, Writer
from .._protocol._chat import Function, ToolCall
from .._protocol._common import Object, filled_fields
from .._protocol._json import dumps, is_json
from .._protocol._reasoning import CALL_FIELDS
from .._reading._fast_path import CHAT_SHAPE, Repeat
from .._reading._outcome import Reason

_MAX_NAME_IN_PIECES = 1024  # Joining a name's pieces copies them all.
_signatures = attrgetter(*CALL_FIELDS)


@dataclass(slots=True)
class _Fragment:
    """What one entry of `tool_calls` says. A string that it does not have is empty."""

    index: int | None
    id: str
    name: str
    arguments: str


@dataclass(slots=True, eq=False)
class _CallState:
    """One call, as the upstream has described it so far."""

    id: str = ""
    name: str = ""
    call: Call | None = None  # The writer is told of it once it has a name.
    arguments: Text | None = None  # The call's, or until there is one, those that are held.
    last: str = ""  # The last character of the arguments.
    signatures: Signatures | None = None
    may_start_over: bool = True  # Checked once only, since checking reads all the arguments.

    def add(self, piece: str) -> None:
        """Add to the arguments. A piece may repeat them all, or replace a `{}` that stood in."""
        assert self.arguments is not None
        if self.last == "}" and piece[0] == "{" and self.call and not self.call.custom:
            sent = self.arguments.value() if self.arguments.length in (2, len(piece)) else ""
            if sent == piece and is_json(sent):
                return
            if sent == "{}":
                self.arguments.clear()
        self.last = piece[-1]
        self.arguments.add(piece)


# The quirks. Each is asked of a fragment and of `current`, the call that its index points at.


def _has_another_id(fragment: _Fragment, current: _CallState | None) -> bool:
    return bool(fragment.id) and not (current and current.id == fragment.id)


def _repeats_an_id_for_a_new_call(fragment: _Fragment, current: _CallState | None) -> bool:
    """Some give all calls one id. A name under a new index is then another call."""
    return current is None and bool(fragment.name)


def _reuses_the_index(fragment: _Fragment, current: _CallState) -> bool:
    """Some give all calls one index. Arguments alone, under a new id, still continue a call."""
    return bool(current.id or current.last) and bool(fragment.name or not fragment.arguments)


def _is_only_arguments(fragment: _Fragment) -> bool:
    return bool(fragment.arguments) and not fragment.name


def _names_another_tool(fragment: _Fragment, current: _CallState) -> bool:
    """Before any arguments, another name is the next piece of the name."""
    return bool(current.last and current.name and fragment.name) and fragment.name != current.name


def _starts_over(fragment: _Fragment, current: _CallState) -> bool:
    """With no id, only a name and a new object after whole arguments show a second call."""
    if fragment.id or not fragment.name or current.last + fragment.arguments[:1] != "}{":
        return False
    if not (current.call and current.may_start_over):
        return False
    current.may_start_over = False
    return is_json(current.call.arguments.value())


def _plainly_continues(fragment: _Fragment, state: _CallState) -> bool:
    """Whether the fragment would go to this call again, whatever its arguments were."""
    if fragment.id:
        return fragment.id == state.id and fragment.name in ("", state.name)
    return not fragment.name


def _has_json(call: Call) -> bool:
    """Whether the upstream has sent arguments that are meant to be JSON."""
    return not call.custom and call.arguments.length > 0


class ChatCalls:
    def __init__(self, writer: Writer, limit: OutputLimit) -> None:
        self.announced: Table[str, Call] = Table(limit)  # By the id that the client has.
        self._writer = writer
        self._limit = limit
        self._all: ItemList[_CallState] = ItemList(limit)
        self._by_index: Table[int | None, _CallState] = Table(limit)  # None is the latest call.
        self._by_id: Table[str, _CallState] = Table(limit)
        self._last_output: Call | None = None  # The call that nothing else has followed.

    def read(self, entry: ToolCall, whole: bool) -> Repeat | None:
        """`whole` says that the entry is a call of its own, from an unstreamed body."""
        function = entry.function or entry.custom or Function()
        given = function.arguments or function.input or ""
        arguments = given if isinstance(given, str) else dumps(given).decode()
        fragment = _Fragment(entry.index, entry.id or "", function.name or "", arguments)

        state = None if whole else self._find(fragment)
        if state is None:
            if not (fragment.id or fragment.name or arguments):
                return None
            state = self._all.add(_CallState(), fragment.name)
        self._remember(state, fragment)
        if any(_signatures(entry)):
            self._sign(state, filled_fields(entry, CALL_FIELDS))
        if fragment.name and fragment.name != state.name:
            self._name(state, fragment.name, custom=entry.custom is not None)
        if not arguments:
            return None
        state.arguments = state.arguments or Text(self._limit)
        state.add(arguments)
        return (CHAT_SHAPE, state.add, arguments) if _plainly_continues(fragment, state) else None

    def see_other_output(self) -> None:
        self._last_output = None

    def close(self, finish_reason: str | None) -> None:
        """Close the calls that are whole. Fail rather than finish with one that nobody can run."""
        cut = finish_reason not in (None, "stop")
        if not cut and any(map(self._lacks_its_name, self._all)):
            raise WrongShapeError
        for call in self.announced.values():
            # With no finish reason, nothing but the arguments says that a call was not cut.
            if finish_reason is None and _has_json(call) and not is_json(call.arguments.value()):
                raise FailureError(Failure.of(Reason.TRUNCATED))
        for call in self.announced.values():
            if not cut or self._escaped_the_cut(call):
                call.close()

    def _lacks_its_name(self, state: _CallState) -> bool:
        """An id alone, beside real calls, is only what is left of an empty last fragment."""
        return state.call is None and bool(state.arguments or not self.announced)

    def _escaped_the_cut(self, call: Call) -> bool:
        """Without JSON to judge by, only later output shows that a call was not the one cut."""
        return is_json(call.arguments.value()) if _has_json(call) else call is not self._last_output

    def _find(self, fragment: _Fragment) -> _CallState | None:
        """The call that a fragment continues, or None if it starts one."""
        current = self._by_index.get(fragment.index)
        if _has_another_id(fragment, current):
            return self._find_by_id(fragment, current)
        if current is None:
            return self._find_head() if _is_only_arguments(fragment) else None
        if _names_another_tool(fragment, current) or _starts_over(fragment, current):
            return None
        return current

    def _find_by_id(self, fragment: _Fragment, current: _CallState | None) -> _CallState | None:
        known = self._by_id.get(fragment.id)
        if known and not _repeats_an_id_for_a_new_call(fragment, current):
            return known
        return None if current and _reuses_the_index(fragment, current) else current

    def _find_head(self) -> _CallState | None:
        """Some give a call's name one index, and its arguments another."""
        latest = self._by_index.get(None)
        return latest if latest and not latest.last else None

    def _remember(self, state: _CallState, fragment: _Fragment) -> None:
        self._by_index.put(fragment.index, state)
        self._by_index[None] = state
        if fragment.id and not state.id:
            state.id = fragment.id
            self._by_id.put(fragment.id, state)

    def _name(self, state: _CallState, piece: str, custom: bool) -> None:
        """A name may come in pieces, or again and again as it grows."""
        name = piece if piece.startswith(state.name) else state.name + piece
        if state.call is None:
            state.name = name
            self._announce(state, custom)
        elif len(name) > _MAX_NAME_IN_PIECES:
            raise WrongShapeError
        else:
            state.name = state.call.name = name

    def _announce(self, state: _CallState, custom: bool) -> None:
        writer, id = self._writer, state.id
        if not id or id in self.announced:
            id = writer.new_call_id(len(self.announced))
        if state.signatures:
            writer.reasoning().calls[id] = state.signatures
        held = state.arguments.value() if state.arguments else ""
        state.call = self._last_output = writer.open_call(id, state.name, custom, held)
        state.arguments = state.call.arguments
        self.announced.put(id, state.call)

    def _sign(self, state: _CallState, fields: Object) -> None:
        signatures = state.signatures = state.signatures or Signatures(self._limit)
        if signatures | fields != signatures:
            signatures.merge(fields)
            if state.call:
                self._writer.reasoning().calls[state.call.id] = signatures
