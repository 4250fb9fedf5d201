"""JSON by msgspec, with the two things that it gets wrong for us put right.

It does not check UTF-8 in fields that it skips. And it refuses an unpaired surrogate escape, which
is valid JSON: providers cut an emoji in two between deltas. Such text takes a slow path, both
ways, and so keeps its escape.
"""

import json
import re
import secrets
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

T = TypeVar("T")

BOM = b"\xef\xbb\xbf"
ANY: Decoder[Any] = Decoder()
encode = msgspec.json.Encoder().encode  # Raises UnicodeEncodeError for a lone surrogate.
is_empty = re.compile(rb'null|false|""|\[\s*\]|\{\s*\}|-?0(\.0+)?([eE].*)?').fullmatch

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
# The first two branches step over an escaped backslash and a whole pair.
_LONE_SURROGATE = re.compile(
    rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u([dD][89a-fA-F][0-9a-fA-F]{2})"
)
# While msgspec decodes, this stands for the `\u` of a lone surrogate. No input can guess it.
_MASK = secrets.token_hex(8)
_MASKED = re.compile(f"{_MASK}(....)")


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
        return cast(T, _unmask(decoder.decode(_LONE_SURROGATE.sub(_mask, data))))
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError):
        raise NotJSONError from None


def _mask(escape: re.Match[bytes]) -> bytes:
    return _MASK.encode() + escape[1] if escape[1] else escape[0]


def _unmask(value: Any) -> Any:
    match value:
        case str():
            return _MASKED.sub(lambda masked: chr(int(masked[1], 16)), value)
        case list():
            return [_unmask(each) for each in value]
        case dict():
            return {_unmask(key): _unmask(each) for key, each in value.items()}
        case Raw():
            return Raw(bytes(value).replace(_MASK.encode(), rb"\u"))
        case Struct():
            for name in value.__struct_fields__:
                setattr(value, name, _unmask(getattr(value, name)))
    return value


def dumps(value: object) -> bytes:
    try:
        return encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), default=_to_builtins).encode()


def _to_builtins(value: object) -> Any:
    return json.loads(bytes(value)) if isinstance(value, Raw) else msgspec.to_builtins(value)


def is_json(text: str) -> bool:
    try:
        loads(text.encode(errors="replace"), ANY)
    except ValueError:
        return False
    return True


def present(**fields: Any) -> dict[str, Any]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
