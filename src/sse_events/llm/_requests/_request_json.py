"""Decodes a request's JSON, at a cost that the client cannot inflate.

As Python objects, JSON can take thirty times its size. So a top-level field that the translation
does not read stays encoded, and the fields that it reads may hold only so many values.
"""

from base64 import urlsafe_b64decode
from collections.abc import Container, Mapping
from contextlib import suppress
from gc import get_referents
from typing import Any

from msgspec import Raw, ValidationError
from msgspec.json import Decoder

from .._json._codec import ANY, BOM, TooDeepError, load_field, loads
from .._json._depth import has_more_fields, has_more_values, is_deeper
from .._json._wire import Object
from .._output._reasoning import PREFIX
from ._fields import RequestError

# Parts of a request are encoded again later, on a deeper stack, so this is far below its limit.
MAX_DEPTH = 200
MAX_VALUES = 1_000_000  # More than a context of a million tokens can hold.
_SMALL_BYTES = 64 * 1024  # JSON of this size is cheap to decode, whatever it holds.

_ENCODED = bytes, bytearray, str
_RAW_FIELDS = Decoder(dict[str, Raw])


def decode_request(body: object, wanted: Container[str]) -> Object:
    """A request's top-level fields. One that is not `wanted` may be left as `msgspec.Raw`."""
    fields: object = None
    if isinstance(body, _ENCODED):
        try:
            data = (body.encode() if isinstance(body, str) else bytes(body)).removeprefix(BOM)
            fields = loads(data, ANY) if len(data) <= _SMALL_BYTES else _decode_large(data, wanted)
        except (ValueError, RecursionError) as error:
            if isinstance(error, RecursionError | TooDeepError):
                raise _too_deep() from None
            raise RequestError(None, "The request body is not valid JSON in UTF-8.") from None
    elif isinstance(body, Mapping):
        fields = dict(body)
    if not isinstance(fields, dict):
        raise RequestError(None, "The request body must be a JSON object.")
    _check_depth(fields, only_json=isinstance(body, _ENCODED))
    return fields


def peek(value: Any) -> Any:
    """The value of a field that was left encoded, or None if it is large."""
    if not isinstance(value, Raw):
        return value
    try:
        return loads(bytes(value), ANY) if len(value) <= _SMALL_BYTES else None
    except ValueError:  # A number that no float can hold.
        return None


def check_reasoning_values(values: list[Any]) -> None:
    """Our own reasoning values hold JSON too, and the client may have written anything in them."""
    if not values:
        return
    ours = [value for value in values if isinstance(value, str) and value.startswith(PREFIX)]
    if sum(map(len, ours)) <= MAX_VALUES:
        return
    texts = []
    for value in ours:
        with suppress(ValueError):  # A value that is not Base64 is never opened.
            texts.append(urlsafe_b64decode(value.removeprefix(PREFIX)))
    check_value_count(texts)


def check_value_count(texts: list[bytes]) -> None:
    if has_more_values(texts, MAX_VALUES):
        raise _too_many_values()


def _decode_large(data: bytes, wanted: Container[str]) -> Object | None:
    """Decodes field by field. Returns None for JSON that is not an object."""
    is_over_as_a_whole = has_more_values([data], MAX_VALUES)
    if is_over_as_a_whole and has_more_fields(data, MAX_VALUES):
        raise _too_many_values()
    try:
        raw_fields = loads(data, _RAW_FIELDS)
    except ValidationError:
        return None
    if is_over_as_a_whole:
        check_value_count([bytes(raw) for name, raw in raw_fields.items() if name in wanted])
    fields: Object = {}
    for name, raw in raw_fields.items():
        if name in wanted:
            fields[name] = load_field(raw, ANY)
        elif (encoded := bytes(raw)) != b"null":
            if is_deeper(encoded, MAX_DEPTH - 1):
                raise _too_deep()
            fields[name] = raw
    return fields


def _check_depth(fields: Object, *, only_json: bool) -> None:
    """Walks level by level. The garbage collector lists each level's members in one C call.

    That is several times faster than `is_deeper` on the same request.
    """
    level: list[Any] = [fields]
    for _ in range(MAX_DEPTH):
        if not (level := get_referents(*level)):
            return
        if not only_json:  # A caller's own object could refer to anything.
            level = [value for value in level if isinstance(value, (dict, list))]
    if any(isinstance(value, (dict, list)) for value in level):
        raise _too_deep()


def _too_deep() -> RequestError:
    return RequestError(None, f"The request's JSON is too deep: the limit is {MAX_DEPTH} levels.")


def _too_many_values() -> RequestError:
    return RequestError(None, f"The request's JSON has more than {MAX_VALUES:,} values.")
