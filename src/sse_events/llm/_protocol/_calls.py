"""The kinds of tool call, and how those that Chat has no word for travel as plain functions."""

import json
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ._json import dumps


class CallKind(NamedTuple):
    """How Responses writes one kind of call that the client runs."""

    item: str  # The type of the call's item.
    tool: str  # The type of the tool in a request.
    result: str  # The type of the item that answers the call.
    id_prefix: str
    field: str  # Where the item has what the model wrote.
    form: Literal["json", "text", "object"]  # That field is JSON in a string, free text, or JSON.
    events: str | None = None  # Its events' type before ".delta" and ".done", if it has any.
    named: bool = True  # Whether the item has the tool's name.
    constants: Mapping[str, str] = {}  # Other fields that the item must have.


FUNCTION = CallKind(
    item="function_call",
    tool="function",
    result="function_call_output",
    id_prefix="fc",
    field="arguments",
    form="json",
    events="response.function_call_arguments",
)
CUSTOM = CallKind(
    item="custom_tool_call",
    tool="custom",
    result="custom_tool_call_output",
    id_prefix="ctc",
    field="input",
    form="text",
    events="response.custom_tool_call_input",
)
CALL_KINDS = {
    kind.item: kind
    for kind in (
        FUNCTION,
        CUSTOM,
        CallKind(
            item="tool_search_call",
            tool="tool_search",
            result="tool_search_output",
            id_prefix="tsc",
            field="arguments",
            form="object",
            named=False,
            constants={"execution": "client"},
        ),
    )
}

INPUT_OPEN, INPUT_CLOSE = '{"input":"', '"}'  # Around a custom tool's one string argument.

_OPENING = re.compile(r'\s*\{\s*"input"\s*:\s*"')
# Whole characters of a JSON string: a high surrogate waits for the escape that follows it.
_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u(?:[dD][89abAB]\w\w\\u|(?![dD][89abAB]))[0-9a-fA-F]{4})*+'
)
_LONGEST_WAIT = 64  # Characters that may be the start of the opening, or of an escape.


class Tool(NamedTuple):
    """A tool as the Responses client knows it."""

    kind: str  # A key of `CALL_KINDS`.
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
