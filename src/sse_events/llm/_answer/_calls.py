"""`stream.calls`: an answer's tool calls, while the model is still writing them."""

from collections.abc import Callable, Sequence
from typing import overload

from .._json._codec import whole_characters
from .._output._writer import Call


class CallSoFar:
    """A live view of a call. Only `arguments` takes time that grows with the call."""

    __slots__ = ("_arguments", "_call")

    def __init__(self, call: Call, arguments: Callable[[], str]) -> None:
        self._call = call
        self._arguments = arguments

    @property
    def id(self) -> str:
        return whole_characters(self._call.id)

    @property
    def name(self) -> str:
        return whole_characters(self._call.name)

    @property
    def namespace(self) -> str | None:
        return self._call.namespace and whole_characters(self._call.namespace)

    @property
    def arguments(self) -> str:
        return self._arguments()

    def __repr__(self) -> str:
        return f"CallSoFar(id={self.id!r}, name={self.name!r}, arguments={self.arguments!r})"


class CallsSoFar(Sequence[CallSoFar]):
    """Its index may be typed as `Delta.call` is, so that `calls[delta.call]` passes a checker."""

    __slots__ = ("_calls",)

    def __init__(self, calls: list[CallSoFar]) -> None:
        self._calls = calls

    def __len__(self) -> int:
        return len(self._calls)

    @overload
    def __getitem__(self, index: int | None) -> CallSoFar: ...
    @overload
    def __getitem__(self, index: slice) -> list[CallSoFar]: ...
    def __getitem__(self, index: int | slice | None) -> CallSoFar | list[CallSoFar]:
        if index is None:
            raise TypeError('only a delta of the kind "arguments" belongs to a call')
        return self._calls[index]

    def __repr__(self) -> str:
        return repr(self._calls)
