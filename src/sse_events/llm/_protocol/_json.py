"""JSON by msgspec, with the two things that it gets wrong for us put right.

It does not check UTF-8 in fields that it skips, and it refuses an unpaired surrogate escape,
which is valid JSON: providers cut an emoji in two between deltas. Such text takes the standard
library's slow path, both ways, and so keeps its escape.
"""

import json
import re
from typing import Any, TypeVar, cast

import msgspec
from msgspec.json import Decoder

T = TypeVar("T")

BOM = b"\xef\xbb\xbf"
ANY: Decoder[Any] = Decoder()
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
encode = msgspec.json.Encoder().encode  # For what msgspec decoded, which has no lone surrogate.
_finite_float = Decoder(float).decode


class NotJSONError(ValueError):
    """The bytes are not JSON. Unlike a library's error, this never quotes them."""


def loads(data: bytes, decoder: Decoder[T]) -> T:
    """Raises `NotJSONError`, or `msgspec.ValidationError` for the wrong shape."""
    try:
        if not data.isascii():
            data.decode()
        try:
            return decoder.decode(data)
        except msgspec.DecodeError as error:
            if isinstance(error, msgspec.ValidationError) or not _SURROGATE_ESCAPE.search(data):
                raise
        value = json.loads(data.decode(), parse_float=_finite_float, parse_constant=_finite_float)
        return cast(T, msgspec.convert(value, decoder.type))
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError):
        raise NotJSONError from None


def dumps(value: object) -> bytes:
    try:
        return encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def is_json(text: str) -> bool:
    try:
        loads(text.encode(errors="replace"), ANY)
    except ValueError:
        return False
    return True


def present(**fields: Any) -> dict[str, Any]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
