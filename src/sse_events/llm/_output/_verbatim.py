"""Objects that an upstream wants back as it wrote them. They stay encoded until then."""

from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from .._json._codec import dumps, load_field, loads, with_whole_characters
from .._json._wire import Object
from ._arguments import is_nothing
from ._limits import OutputLimit

# An object whose values are not decoded. They may be whole images or search results.
Fields = dict[str, Raw]

CONTAINER_BYTES = 64  # About what an empty list or dict takes, from two bytes of JSON.
_OBJECT = Decoder(Object)
_OBJECTS: Decoder[list[Fields] | None] = Decoder(list[Fields] | None)
_STRING: Decoder[str | None] = Decoder(str | None)


def string(fields: Fields, name: str) -> str:
    """A field that is a string, or else null or absent."""
    return (load_field(fields[name], _STRING) or "") if name in fields else ""


def objects(fields: Fields, name: str) -> list[Fields]:
    """A field that is an array of objects, or else null."""
    return load_field(fields[name], _OBJECTS) or []


def members(history: list[Object], name: str) -> list[Object]:
    """The objects in this array of each message that has one."""
    arrays = [array for message in history if isinstance(array := message.get(name), list)]
    return [each for array in arrays for each in array if isinstance(each, dict)]


def first_string(value: Object, *names: str) -> str | None:
    return next((each for name in names if isinstance(each := value.get(name), str)), None)


class Keeper:
    """Encodes values, and counts what they will take once they are built toward the limit."""

    def __init__(self, limit: OutputLimit) -> None:
        self._limit = limit
        self._surely_fits = limit.room // CONTAINER_BYTES  # This much JSON needs no search.

    def keep(self, value: Any) -> bytes:
        encoded = dumps(value)
        self._surely_fits -= len(encoded)
        containers = encoded.count(b"[") + encoded.count(b"{") if self._surely_fits < 0 else 0
        self._limit.spend(len(encoded) + CONTAINER_BYTES * containers)
        return encoded


def build(encoded: bytes) -> Object:
    """A kept object. It is empty if Python cannot hold it, as with the number 1e999."""
    try:
        return with_whole_characters(loads(encoded, _OBJECT))
    except ValueError:
        return {}


def build_arguments(arguments: str) -> Object:
    """A past call's arguments as an object. Other text is wrapped, so the model sees it."""
    try:
        return with_whole_characters(loads(arguments.encode(errors="replace"), _OBJECT))
    except ValueError:
        return {} if is_nothing(arguments) else {"invalid_arguments": arguments}
