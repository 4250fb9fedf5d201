"""Turns a call's `partialArgs`, which are values by JSON path, into the text of a JSON object.

Gemini gives the values in the order of that text, so it is written as they come. The protocol does
not promise this. From the first value out of order, the rest wait for the end of the call.
"""

import json
import re
from itertools import pairwise
from typing import Any

from .._ending._failure import WrongShapeError
from .._json._codec import dumps
from .._output._limits import ItemList, OutputLimit, Text
from ._shapes import PartialArgument

Path = tuple[str | int, ...]

_STEP = re.compile(
    r"""\.([^.\[]++) | \[([0-9]{1,9})\] | \[ ( '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" ) \]""",
    re.VERBOSE,
)
_MAX_DEPTH = 128
_BAD_PATH = "wrong shape at partialArgs.jsonPath"


def _parse(text: str) -> Path:
    """The keys and indexes of a path such as `$.a[0]['b c']`."""
    path: list[str | int] = []
    at = 1
    while len(path) < _MAX_DEPTH and (step := _STEP.match(text, at)):
        name, index, quoted = step.groups()
        path.append(name or (int(index) if index else _unquote(quoted[1:-1])))
        at = step.end()
    if not (text.startswith("$") and at == len(text) and path and isinstance(path[0], str)):
        raise WrongShapeError(_BAD_PATH)
    return tuple(path)


def _unquote(name: str) -> str:
    """Its escapes are JSON's, but for those of the two quotes."""
    escaped = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), name)
    try:
        return str(json.loads(f'"{escaped}"', strict=False))
    except ValueError:
        raise WrongShapeError(_BAD_PATH) from None


def _value(piece: PartialArgument) -> Any:
    values = piece.string_value, piece.number_value, piece.bool_value
    return next((each for each in values if each is not None), None)


class PartialArguments:
    def __init__(self, text: Text, limit: OutputLimit) -> None:
        self._text = text
        self._path: Path = ()  # Of the last value that was written.
        self._seen: list[set[str | int]] = []  # The keys or indexes of each container on that path.
        self._in_string = False
        self._late: ItemList[tuple[Path, Any]] = ItemList(limit)

    def add(self, piece: PartialArgument) -> None:
        path, value = _parse(piece.json_path), _value(piece)
        is_continued = self._in_string and path == self._path and not self._late
        if value is None and not piece.null_value:  # It can only end a string.
            if not is_continued:
                return
            value = ""
        if is_continued and isinstance(value, str):
            written = ""
        elif (lead := self._move_to(path)) is not None:
            written = lead + '"' * isinstance(value, str)
        else:
            self._late.add((path, value), piece.json_path, str(value))
            return
        encoded = dumps(value).decode()
        self._in_string = isinstance(value, str) and bool(piece.will_continue)
        if isinstance(value, str):
            encoded = encoded[1:-1] if self._in_string else encoded[1:]
        if written := written + encoded:
            self._text.add(written)

    def close(self) -> None:
        closers = self._closers(0)
        if self._late:
            try:
                arguments = json.loads(self._text.value() + closers or "{}")
                _put_all(arguments, self._late)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise WrongShapeError(_BAD_PATH) from None
            self._text.replace(dumps(arguments).decode())
        elif closers:
            self._text.add(closers)

    def _move_to(self, path: Path) -> str | None:
        """The text between the last value and one at this path. None if it cannot follow."""
        old, seen = self._path, self._seen
        shared = next((i for i, (a, b) in enumerate(zip(old, path, strict=False)) if a != b), None)
        if self._late or (shared is None and not self._text.is_empty):
            return None
        depth = shared or 0
        siblings, step, below = seen[depth] if old else set(), path[depth], path[depth + 1 :]
        is_next = step == len(siblings) if isinstance(step, int) else step not in siblings
        if not is_next or (old and type(step) is not type(old[depth])):
            return None
        if any(each for each in below if isinstance(each, int)):
            return None
        text = self._closers(depth + 1) + ("," if old else "{") + _key(step)
        text += "".join(["[" if isinstance(each, int) else "{" + _key(each) for each in below])
        siblings.add(step)
        self._path, seen[depth:] = path, [siblings, *({each} for each in below)]
        return text

    def _closers(self, depth: int) -> str:
        """What ends the open string, and the containers from this depth down."""
        brackets = ["]" if isinstance(each, int) else "}" for each in self._path[depth:]]
        return '"' * self._in_string + "".join(reversed(brackets))


def _key(step: str | int) -> str:
    return "" if isinstance(step, int) else f"{dumps(step).decode()}:"


def _put_all(arguments: Any, values_at: list[tuple[Path, Any]]) -> None:
    """Add values that came in any order. Strings at one path are joined."""
    by_path: dict[Path, list[Any]] = {}
    for path, value in values_at:
        by_path.setdefault(path, []).append(value)
    # Lower indexes go first, so that an array only ever grows by one.
    for path in sorted(by_path, key=lambda path: [i if type(i) is int else -1 for i in path]):
        node = arguments
        for step, below in pairwise(path):
            node = _slot(node, step, [] if isinstance(below, int) else {})
        values = [_slot(node, path[-1], ""), *by_path[path]]
        are_pieces = all(isinstance(each, str) for each in values)
        node[path[-1]] = "".join(values) if are_pieces else values[-1]


def _slot(node: Any, step: str | int, default: Any) -> Any:
    """The value at a key or index, which is made if there is none."""
    if isinstance(step, str):
        return node.setdefault(step, default)
    if step == len(node):
        node.append(default)
    return node[step]
