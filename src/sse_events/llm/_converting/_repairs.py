"""Repairs to what servers refuse in a request.

A client sends its whole history and its tools on every turn. So a server that refuses one piece of
them refuses every later turn too, and the conversation is stuck.
"""

from msgspec import Struct
from msgspec.json import Decoder

from .._protocol._common import Object
from .._protocol._json import dumps, loads
from ._arguments import is_nothing

MISSING_RESULT = "No result was recorded for this call."
# Mistral's API and templates refuse a user message directly after a result, and an empty assistant
# message too. This one goes between them. It claims nothing about the task.
MISSING_REPLY = "(Reading the next message first.)"


class _AnyObject(Struct):
    """Decoding as this checks that JSON is an object, and builds none of its values."""


_ANY_OBJECT = Decoder(_AnyObject)


def object_arguments(arguments: str) -> str:
    """A past call's arguments as a JSON object. Other text is wrapped, so the model sees it."""
    try:
        loads(arguments.encode(errors="replace"), _ANY_OBJECT)
    except ValueError:
        return "{}" if is_nothing(arguments) else dumps({"invalid_arguments": arguments}).decode()
    return arguments


def object_schema(parameters: Object | None) -> Object:
    """A function's parameters, as a schema whose root says that they are an object."""
    if not parameters:
        return {"type": "object", "properties": {}}
    return parameters if parameters.get("type") else parameters | {"type": "object"}


def output_limit(tokens: int | None) -> int | None:
    """Clients of local servers write "no limit" as a negative one, which other servers refuse."""
    return None if tokens is None or tokens < 0 else tokens
