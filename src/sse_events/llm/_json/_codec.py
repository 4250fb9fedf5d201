"""JSON by msgspec, with two gaps closed.

It does not check UTF-8 in fields that it skips. And it refuses an unpaired surrogate escape, which
is valid JSON: providers cut an emoji in two between deltas. Such text takes a slow path, both
ways, and so keeps its escape.
"""

import json
import re
import secrets
import sys
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from ._depth import is_deeper

T = TypeVar("T")

BOM = b"\xef\xbb\xbf"
ANY: Decoder[Any] = Decoder()
_UNBUILT = Decoder(Raw)  # Checks JSON, and makes no objects of it.
MEMBERS = Decoder(dict[str, Raw])
_MAX_BLANK_BYTES = 1024
encode = msgspec.json.Encoder().encode  # Raises UnicodeEncodeError for a lone surrogate.
is_empty = re.compile(rb'null|false|""|\[\s*\]|\{\s*\}|-?0(\.0+)?([eE].*)?').fullmatch
# What a JSON string has between its quotes if it is only white space, as the fast path counts it.
BLANK = rb"(?: |\\[nrt]|\\u00(?:20|0[9aAdD]))*+"
is_blank_string = re.compile(rb'"%b"' % BLANK).fullmatch

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_BAD_ESCAPE = re.compile(rb"\\u(?![0-9a-fA-F]{4})")
# While msgspec decodes, this stands for the `\u` of a surrogate. No input can guess it.
_MASK = secrets.token_hex(8)


# Python 3.14 lets a decoder go on while the stack lasts, where older ones count its levels.
_MAX_DEPTH = 10_000
_DECODER_GOES_DEEPER = sys.version_info >= (3, 14)


class NotJSONError(ValueError):
    """The bytes are not JSON. `cause` says why, and unlike a library's text never quotes them."""

    cause = "not JSON"

    def __str__(self) -> str:
        return self.cause


class NotUTF8Error(NotJSONError):
    cause = "invalid UTF-8"


class TooDeepError(NotJSONError):
    cause = "nested too deep"


def loads(data: bytes, decoder: Decoder[T]) -> T:
    """Raises `NotJSONError`, or `msgspec.ValidationError` for the wrong shape."""
    if _DECODER_GOES_DEEPER and len(data) > _MAX_DEPTH and is_deeper(data, _MAX_DEPTH):
        raise TooDeepError
    try:
        if not data.isascii():
            data.decode()
        try:
            return decoder.decode(data)
        except msgspec.DecodeError as error:
            if isinstance(error, msgspec.ValidationError) or not _SURROGATE_ESCAPE.search(data):
                raise
        return cast(T, _unmask(decoder.decode(_mask(data))))
    except msgspec.ValidationError:
        raise
    except RecursionError:
        raise TooDeepError from None
    except UnicodeDecodeError:
        raise NotUTF8Error from None
    except ValueError:
        raise NotJSONError from None


def load_field(raw: Raw, decoder: Decoder[T]) -> T:
    """As `loads`, for a field that an earlier `loads` left encoded."""
    try:
        return decoder.decode(raw)
    except msgspec.DecodeError:  # Perhaps only for a lone surrogate.
        return loads(bytes(raw), decoder)


def _mask(data: bytes) -> bytes:
    """Hide surrogate escapes. `re.sub` with a callback would take seventy times the memory."""
    data = data.replace(b"\\\\", b"\xff")  # Set escaped backslashes aside. UTF-8 never has 0xFF.
    if _BAD_ESCAPE.search(data):
        raise ValueError
    for start in b"d", b"D":
        data = data.replace(b"\\u" + start, _MASK.encode() + start)
    return data.replace(b"\xff", b"\\\\")


def _unmask(value: Any) -> Any:
    match value:
        case str() if _MASK in value:
            return json.loads(json.dumps(value).replace(_MASK, r"\u"))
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


def whole_characters(text: str) -> str:
    """Join the halves of surrogate pairs, so that it can be encoded. A lone half becomes U+FFFD."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


def with_whole_characters(value: T) -> T:
    """The same for every string in a JSON value."""
    try:
        encode(value)
    except UnicodeEncodeError:
        return cast(T, json.loads(whole_characters(json.dumps(value, ensure_ascii=False))))
    return value


def is_json(text: str) -> bool:
    try:
        loads(text.encode(errors="replace"), _UNBUILT)
    except ValueError:
        return False
    return True


def is_blank(data: bytes) -> bool:
    """Whether this is a short JSON object with every field empty, as some servers' heartbeat is."""
    try:
        return len(data) <= _MAX_BLANK_BYTES and all(map(is_empty, loads(data, MEMBERS).values()))
    except ValueError:
        return False


def pick(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of the named fields that are set."""
    return {name: fields[name] for name in names if name in fields and fields[name] is not None}


def present(**fields: Any) -> dict[str, Any]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
