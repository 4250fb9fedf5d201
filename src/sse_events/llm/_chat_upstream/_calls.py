"""Works out which tool call each fragment of a Chat stream belongs to.

Providers disagree on what tells calls apart. Some give every call one index, or none; some repeat
the id and name in each fragment, give each fragment a new id, or give no id at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._converting._failure import Failure, FailureError, WrongShapeError
from .._converting._writer import ITEM_COST
from .._protocol._calls import Tool
from .._protocol._chat import Function, ToolCall
from .._protocol._common import Object
from .._protocol._json import dumps
from .._protocol._reasoning import CALL_FIELDS
from .._reading._outcome import Reason
from ._writer import Call, ResponsesWriter

_MAX_JOINED_NAME = 1024  # Joining a name's pieces copies them all.


@dataclass(slots=True)
class _Upstream:
    """One call, as the upstream has described it so far."""

    id: str | None = None
    name: str = ""
    call: Call | None = None  # Announced once it has a name.
    early: list[str] = field(default_factory=list)  # Arguments that came before that.
    signatures: Object = field(default_factory=dict)
    last: str = ""  # The last character of the arguments.
    may_repeat: bool = True  # Checked once only, since checking reads all the arguments.


class ChatCalls:
    def __init__(self, writer: ResponsesWriter, tools: Mapping[str, Tool]) -> None:
        self._writer = writer
        self._tools = tools
        self._all: list[_Upstream] = []
        self._by_index: dict[int | None, _Upstream] = {}  # None is the latest call.
        self._by_id: dict[str, _Upstream] = {}
        self._call_ids: set[str] = set()

    def read(self, fragment: ToolCall, whole: bool) -> None:
        """`whole` says that the fragment is a call of its own, from an unstreamed body."""
        function = fragment.function or fragment.custom or Function()
        name = function.name or ""
        arguments = function.arguments or function.input or ""
        if not isinstance(arguments, str):
            arguments = dumps(arguments).decode()

        upstream = None if whole else self._find(fragment, name, arguments)
        if upstream is None:
            if not (fragment.id or name or arguments):
                return
            upstream = _Upstream()
            self._all.append(upstream)
            self._writer.spend(ITEM_COST)
        if fragment.index not in self._by_index:
            self._writer.spend(8)
        self._by_index[fragment.index] = self._by_index[None] = upstream
        if fragment.id and not upstream.id:
            self._writer.spend(len(fragment.id))
            upstream.id = fragment.id
            self._by_id[fragment.id] = upstream
        if (
            fragment.extra_content
            or fragment.provider_specific_fields
            or fragment.thought_signature
        ):
            self._sign(upstream, fragment)
        if name and name != upstream.name:
            self._name(upstream, name, custom=fragment.custom is not None)
        if not arguments:
            return
        if (call := upstream.call) and upstream.last + arguments[0] == "}{":
            sent = (
                call.arguments() if call.has_json() and call.size() in (2, len(arguments)) else ""
            )
            if sent == arguments and call.is_whole():  # A last chunk sums the call up.
                return
            if sent == "{}":  # It only stood in for the arguments.
                call.clear()
        upstream.last = arguments[-1]
        if upstream.call:
            self._writer.arguments(upstream.call, arguments)
        else:
            self._writer.spend(len(arguments))
            upstream.early.append(arguments)

    def check(self, finish_reason: str | None) -> None:
        """Fail rather than finish with a call that nobody could run."""
        for upstream in self._all:
            call = upstream.call
            # An id alone, beside real calls, is what is left of an empty last fragment.
            lost = call is None and (upstream.early or not self._call_ids)
            if lost and finish_reason in (None, "stop"):
                raise WrongShapeError
            # With no finish reason, nothing but the arguments says that a call was not cut.
            if call and finish_reason is None and call.has_json() and not call.is_whole():
                raise FailureError(Failure.of(Reason.TRUNCATED))

    def _find(self, fragment: ToolCall, name: str, arguments: str) -> _Upstream | None:
        """The call that a fragment continues, or None if it starts one."""
        current = self._by_index.get(fragment.index)
        if fragment.id and not (current and current.id == fragment.id):
            known = self._by_id.get(fragment.id)
            if known and (current or not name):
                return known
            if current and (current.id or current.last) and (name or not arguments):
                return None
        elif current is None and arguments and not name:
            # Some number a call's head and its arguments differently.
            latest = self._by_index.get(None)
            return latest if latest and not latest.last else None
        elif current and name and current.last:
            if name != current.name and current.name:
                return None
            starts_over = not fragment.id and current.last + arguments[:1] == "}{"
            if starts_over and current.call and current.may_repeat:
                current.may_repeat = False
                if current.call.is_whole():
                    return None
        return current

    def _name(self, upstream: _Upstream, name: str, custom: bool) -> None:
        writer = self._writer
        writer.spend(len(name))
        if len(upstream.name) > _MAX_JOINED_NAME:
            raise WrongShapeError
        upstream.name = name if name.startswith(upstream.name) else upstream.name + name
        tool = self._tools.get(upstream.name) or Tool("function_call", upstream.name)
        if upstream.call:  # The name came in pieces.
            upstream.call.rename(tool)
            return
        call_id = upstream.id
        if not call_id or call_id in self._call_ids:
            call_id = writer.new_id("call")
        self._call_ids.add(call_id)
        if upstream.signatures:
            writer.thought().calls[call_id] = upstream.signatures
        upstream.call = writer.open_call(tool, call_id, custom)
        if upstream.early:
            writer.arguments(upstream.call, "".join(upstream.early))

    def _sign(self, upstream: _Upstream, fragment: ToolCall) -> None:
        signatures = {name: value for name in CALL_FIELDS if (value := getattr(fragment, name))}
        if upstream.signatures | signatures != upstream.signatures:
            self._writer.spend_on(signatures)
            upstream.signatures = upstream.signatures | signatures
            if upstream.call:
                self._writer.thought().calls[upstream.call.item["call_id"]] = upstream.signatures
