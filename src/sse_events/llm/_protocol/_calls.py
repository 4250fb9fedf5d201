"""How tools that Chat has no word for travel as plain functions, and come back."""

import json
import re
from typing import Literal, NamedTuple

from ._json import dumps

INPUT_OPEN, INPUT_CLOSE = '{"input":"', '"}'  # Around a custom tool's one string argument.

_OPENING = re.compile(r'\s*\{\s*"input"\s*:\s*"')
# Whole characters of a JSON string: a high surrogate waits for the escape that follows it.
_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u(?:[dD][89abAB]\w\w\\u|(?![dD][89abAB]))[0-9a-fA-F]{4})*+'
)
_LONGEST_WAIT = 64  # Characters that may be the start of the opening, or of an escape.


class Tool(NamedTuple):
    """A tool as the Responses client knows it."""

    kind: Literal["function_call", "custom_tool_call", "tool_search_call"]
    name: str
    namespace: str | None = None


def escape_input(text: str) -> str:
    return dumps(text)[1:-1].decode()


def unwrap_input(arguments: str) -> str:
    """A custom tool's input. A model that ignored the schema is taken at its word."""
    try:
        value = json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        return arguments
    match value:
        case {"input": str(text)} | str(text):
            return text
        case dict() if len(value) == 1 and isinstance(text := next(iter(value.values())), str):
            return text
    return arguments


class InputReader:
    """Unwraps a custom tool's input as its arguments arrive, as far as it safely can."""

    def __init__(self) -> None:
        self._pending: str | None = ""  # None once it has stopped.
        self._inside = False

    def feed(self, fragment: str) -> str:
        if self._pending is None:
            return ""
        pending, text = self._pending + fragment, ""
        if not self._inside and (opening := _OPENING.match(pending)):
            self._inside, pending = True, pending[opening.end() :]
        if self._inside and (whole := _CHARACTERS.match(pending)):
            text, pending = unwrap_input(f'"{whole[0]}"'), pending[whole.end() :]
        self._pending = pending if len(pending) <= _LONGEST_WAIT else None
        return text
