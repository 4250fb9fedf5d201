"""Repairs for the few servers that repeat a call's arguments, or send a whole call twice.

Every reader uses these once the response has ended, so the same pieces give the same call in every
protocol. A well-behaved stream is never changed here.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from .._json._codec import is_json
from ._arguments import canonical_json, is_nothing

T = TypeVar("T")

_DECODER = json.JSONDecoder()
_from_each_brace = re.compile(r"\{[^{]*+").finditer
_backward_tokens = re.compile(r'[{}]|"(?:[^"]++|"\\)*+"?').finditer  # Braces and strings.
_next_token = re.compile(r"\S").search


def drop_repeats(joined: str) -> str:
    """One copy of arguments whose pieces repeat each other. Any others are returned as they are.

    Such a server sends all the arguments so far in each piece, or all of them again at the end.
    `{"a":` and `{"a":1}` may be that, or a nested object that was cut. Running a call with the
    wrong arguments is worse than running none, so JSON that could still go on counts as cut.
    """
    if is_json(joined) or not joined.lstrip().startswith("{") or _could_be_continued(joined):
        return joined
    if (last := _last_object(joined)) and _only_repeats(joined.removesuffix(last), last):
        return last
    try:
        return _last_snapshot(joined) or joined
    except (ValueError, RecursionError):
        return joined


def _could_be_continued(text: str) -> bool:
    """Whether the first fault in this JSON is its end. It may end in a string or an escape."""
    return any(_first_fault(text + quote) >= len(text.rstrip()) for quote in ("", '"', 'n"'))


def _first_fault(text: str) -> int:
    try:
        json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        return error.pos
    except (ValueError, RecursionError):  # An integer with too many digits, or too deep.
        pass
    return -1


def _only_repeats(before: str, last: str) -> bool:
    """Whether `before` is beginnings of `last`.

    The fast path does not record where pieces end. But each starts with a brace, so the two texts
    are compared from brace to brace.
    """
    known = sorted({match[0] for match in _from_each_brace(last)})
    for match in _from_each_brace(before):
        at = bisect_left(known, match[0])
        candidate = last if match.start() == 0 else known[min(at, len(known) - 1)]
        if not candidate.startswith(match[0]):
            return False
    return True


def _last_object(text: str) -> str:
    """The JSON object with which a text ends, whatever comes before it. Else nothing."""
    depth = 0
    for token in _backward_tokens(text[::-1]):
        depth += (token[0] == "}") - (token[0] == "{")
        if depth <= 0:
            return found if is_json(found := text[-token.end() :]) and token[0] == "{" else ""
    return ""


def _last_snapshot(text: str) -> str | None:
    """The last of several JSON values in a row, if each has all that the one before it has."""
    latest: Any = {}
    latest_text, end = "{}", 0
    while token := _next_token(text, end):
        value, end = _DECODER.raw_decode(text, token.start())
        if value not in (None, {}):
            if not _extends(value, latest):
                return None
            latest, latest_text = value, text[token.start() : end]
    return latest_text


def _extends(new: Any, old: Any) -> bool:
    match new, old:
        case dict(), dict():
            return all(key in new and _extends(new[key], each) for key, each in old.items())
        case list(), list():
            return len(new) >= len(old) and all(map(_extends, new, old))
    return type(new) is type(old) and str(new).startswith(str(old))


class DuplicateCalls(Generic[T]):
    """Some servers send one call several times, and a client would run each.

    A call with the id and name of an earlier one is held back until the end, when their arguments
    can be compared. So is every call after it, to keep their order.
    """

    def __init__(self) -> None:
        self._heads: set[tuple[str, str]] = set()
        self._announced: list[T] = []
        self._held: list[T] = []

    def holds(self, call: T, id: str | None, name: str) -> bool:
        """Note a call that has just got its name, and return whether it must wait."""
        if self._held or (id, name) in self._heads:
            self._held.append(call)
            return True
        if id:
            self._heads.add((id, name))
            self._announced.append(call)
        return False

    def release(self, describe: Callable[[T], tuple[str | None, str, str]]) -> Iterator[T]:
        """The held calls, less duplicates. `describe` gives a call's id, name and arguments."""

        def identity(call: T) -> tuple[str | None, str, str]:
            id, name, arguments = describe(call)
            return id, name, "{}" if is_nothing(arguments) else canonical_json(arguments)

        seen = set(map(identity, self._announced)) if self._held else set()
        for call in self._held:
            key = id, _, _ = identity(call)
            if not id or key not in seen:
                seen.add(key)
                yield call
