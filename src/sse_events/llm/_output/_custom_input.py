"""A custom tool's input is free text. Where only functions exist, it is their one argument."""

import json
import re

from .._json._codec import dumps
from ._limits import OutputLimit, Text
from ._writer import Call

INPUT_OPEN, INPUT_CLOSE = '{"input":"', '"}'  # Around a custom tool's one string argument.

_OPENING = re.compile(r'\s*\{\s*"input"\s*:\s*"')
# Whole characters of a JSON string: a high surrogate waits for the escape that follows it.
_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u(?:[dD][89abAB]\w\w\\u|(?![dD][89abAB]))[0-9a-fA-F]{4})*+'
)
_LONGEST_WAIT = 64  # Characters that may be the start of the opening, or of an escape.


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


class InputUnwrapper:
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


class _CustomInput(Text):
    """A custom tool's input. It is written as a function's one string argument."""

    __slots__ = ("wrapper",)

    def __init__(self, limit: OutputLimit, wrapper: Text) -> None:
        super().__init__(limit)
        self.wrapper = wrapper

    def add(self, delta: str) -> None:
        opening = INPUT_OPEN if self.wrapper.is_empty else ""
        self.wrapper.add(opening + escape_input(delta))  # This counts it.
        self._utf8 += delta.encode("utf-8", "surrogatepass")

    def replace(self, value: str) -> None:
        super().replace(value)
        self.wrapper.replace(INPUT_OPEN + escape_input(value))


class _CustomCall(Call):
    __slots__ = ()
    arguments: _CustomInput

    def close(self) -> None:
        super().close()
        self.arguments.wrapper.add(INPUT_CLOSE)


def open_as_function(
    limit: OutputLimit, text: Text, id: str, name: str, custom: bool, arguments: str
) -> Call:
    """Start a call whose arguments go to `text`. The rest is as in `Writer.open_call`."""
    if custom:
        call: Call = _CustomCall(id, name, custom, _CustomInput(limit, text))
    else:
        call = Call(id, name, custom, text)
    if arguments or custom:
        call.arguments.add(arguments)
    return call
