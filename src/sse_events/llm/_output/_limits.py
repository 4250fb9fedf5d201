"""Where a conversion keeps what grows with the stream.

Each container counts what it is given toward the output limit, and raises past it. Readers and
writers keep output nowhere else, so they do no counting of their own.
"""

from typing import Annotated, Any, TypeVar

from msgspec import Meta, Raw

from ..._model import check_limit
from .._ending._failure import Failure, FailureError
from .._ending._outcome import Reason
from .._json._codec import dumps
from .._json._wire import Object

DEFAULT_MAX_OUTPUT_BYTES = 64 * 1024 * 1024
# Each item and key is charged to the limit, so that empty ones are bounded too. The first `_FEW`
# are cheap, so that a small limit is spent on text. The rest cost about the memory that they take.
_FEW = 256
_EARLY_ITEM_BYTES, _LATE_ITEM_BYTES = 64, 512
_LATE_KEY_BYTES = 64

# An index from the wire. Huge integers can share a hash, which would slow each look-up in a table.
Index = Annotated[int, Meta(ge=-(2**53), le=2**53)]

K = TypeVar("K")
T = TypeVar("T")


class OutputLimitError(FailureError):
    def __init__(self) -> None:
        super().__init__(Failure.of(Reason.OUTPUT_LIMIT))


class OutputLimit:
    __slots__ = ("_items", "room")

    def __init__(self, max_output_bytes: int | None) -> None:
        self.room = check_limit("max_output_bytes", max_output_bytes)
        self._items = 0

    def spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise OutputLimitError

    def spend_item(self) -> None:
        self._items += 1
        self.spend(_EARLY_ITEM_BYTES if self._items <= _FEW else _LATE_ITEM_BYTES)


class Text:
    """Output that grows by deltas: a part of the answer, or a call's arguments.

    This one only keeps them. A writer's subclass overrides `add` to pass them on too. They are kept
    as UTF-8: a `StringIO` holds each as an object, which is fifteen times the size of a token.
    """

    __slots__ = ("_length", "_limit", "_measured", "_utf8", "closed")

    def __init__(self, limit: OutputLimit) -> None:
        limit.spend_item()
        self.closed = False  # A writer sets it when the next delta needs a new `Text`.
        self._limit = limit
        self._utf8 = bytearray()
        self._length = self._measured = 0  # The first `_measured` bytes are `_length` characters.

    @staticmethod
    def of(value: str, limit: OutputLimit) -> "Text":
        text = Text(limit)
        text.add(value)
        return text

    @property
    def is_empty(self) -> bool:
        return not self._utf8

    @property
    def length(self) -> int:
        """In characters. They are counted here, and not for each delta."""
        if self._measured < len(self._utf8):
            self._length += len(self._utf8[self._measured :].decode("utf-8", "surrogatepass"))
            self._measured = len(self._utf8)
        return self._length

    def value(self) -> str:
        return self._utf8.decode("utf-8", "surrogatepass")

    def add(self, delta: str) -> None:
        encoded = delta.encode("utf-8", "surrogatepass")
        self._limit.spend(len(encoded))
        self._utf8 += encoded

    def keep(self, delta: str) -> None:
        """Add a delta that the client has had already, so it is not passed on."""
        Text.add(self, delta)

    def replace(self, value: str) -> None:
        """Keep this in place of the deltas so far. It is not passed on as a delta."""
        self._utf8.clear()
        self._length = self._measured = 0
        Text.add(self, value)


class JSONArray:
    """Values that are only ever written again. As JSON they take a tenth of the memory."""

    __slots__ = ("_json", "_limit", "length")

    def __init__(self, limit: OutputLimit) -> None:
        self.length = 0
        self._limit = limit
        self._json = bytearray()

    def extend(self, values: list[Object]) -> bytes:
        """Keep some values, and return them as a JSON array."""
        encoded = dumps(values)
        self._limit.spend(len(encoded))
        if self.length:
            self._json += b","
        self._json += encoded[1:-1]
        self.length += len(values)
        return encoded

    def value(self) -> Raw:
        return Raw(b"".join((b"[", self._json, b"]")))


class ItemList(list[T]):
    """Items or calls, in order."""

    __slots__ = ("_limit",)

    def __init__(self, limit: OutputLimit) -> None:
        self._limit = limit

    def add(self, item: T, *names: str | None) -> T:
        """`names` are the upstream's strings that the item holds. They count toward the limit."""
        self._limit.spend_item()
        for name in names:
            if name:
                self._limit.spend(len(name))
        self.append(item)
        return item


class Table(dict[K, T]):
    """Looks up what is kept elsewhere, by an id or an index."""

    __slots__ = ("_limit",)

    def __init__(self, limit: OutputLimit) -> None:
        self._limit = limit

    def put(self, key: K, value: T) -> None:
        if key not in self:
            size = len(key) if isinstance(key, str | bytes) else 0
            self._limit.spend(size if len(self) < _FEW else size + _LATE_KEY_BYTES)
        self[key] = value


class Signatures(dict[str, Any]):
    """Opaque values, by the field that they came in. A later one replaces an earlier one."""

    __slots__ = ("_limit",)

    def __init__(self, limit: OutputLimit) -> None:
        self._limit = limit

    def merge(self, fields: Object) -> None:
        self._limit.spend(len(dumps(fields)))
        self.update(fields)
