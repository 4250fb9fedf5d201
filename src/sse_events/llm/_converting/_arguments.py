"""What both readers must judge of a call: whether it was cut, and whether it repeats another."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from .._protocol._json import is_json

T = TypeVar("T")

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRINGS = re.compile(_STRING, re.DOTALL)
_UP_TO_AN_OPEN_STRING = re.compile(rf'(?:[^"]++|{_STRING})*+', re.DOTALL)
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]++|\\.?)*+"?)|\s+', re.DOTALL)
_CLOSERS = {"{": "}", "[": "]", '"': '"'}


def is_nothing(arguments: str) -> bool:
    """Whether a function's arguments are one of the ways to say that there are none."""
    return arguments.strip() in ("", "null")


def stops_short(arguments: str) -> bool:
    """Whether JSON ends inside a string or a bracket. JSON that is only invalid does not."""
    text = arguments.strip()
    if text[:1] not in _CLOSERS or is_json(text):
        return False
    opener, closer = text[0], _CLOSERS[text[0]]
    match = _UP_TO_AN_OPEN_STRING.match(text)
    assert match is not None
    if match.end() < len(text):
        # A quote where no string can start is one that the model forgot to escape.
        is_stray = match[0].rstrip()[-1:] not in "{[,:"
        return not (is_stray and text.endswith(closer))
    structure = _STRINGS.sub("", text)
    return structure.count(opener) > structure.count(closer)


def without_spaces(arguments: str) -> str:
    """JSON, whole or not, without the white space between its tokens."""
    return _STRING_OR_SPACE.sub(r"\1", arguments)


def meaning(arguments: str) -> str:
    """A text that is the same for arguments that differ only in spaces, escapes or key order."""
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return without_spaces(arguments)


class Repeats(Generic[T]):
    """Some servers send one call several times, and a client would run each.

    A call with the id and name of an earlier one is held back until the end, when its arguments
    tell. So is every call after it, to keep their order.
    """

    def __init__(self) -> None:
        self._heads: set[tuple[str, str]] = set()
        self._told: list[T] = []
        self._held: list[T] = []

    def holds(self, call: T, id: str | None, name: str) -> bool:
        """Note a call that has just got its name, and return whether it must wait."""
        if self._held or (id, name) in self._heads:
            self._held.append(call)
            return True
        if id:
            self._heads.add((id, name))
            self._told.append(call)
        return False

    def release(self, describe: Callable[[T], tuple[str | None, str, str]]) -> Iterator[T]:
        """The held calls that repeat none. `describe` gives a call's id, name and arguments."""

        def identity(call: T) -> tuple[str | None, str, str]:
            id, name, arguments = describe(call)
            return id, name, "{}" if is_nothing(arguments) else meaning(arguments)

        seen = set(map(identity, self._told)) if self._held else set()
        for call in self._held:
            key = id, _, _ = identity(call)
            if not id or key not in seen:
                seen.add(key)
                yield call
