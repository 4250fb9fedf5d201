"""Text whose every delta becomes a frame for the client.

Deltas are nearly the whole stream, so all of a frame but its number and its text is encoded once.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._backend import BACKEND
from .._json._codec import dumps, encode
from ._limits import OutputLimit, Text

if TYPE_CHECKING or BACKEND == "native":
    from ..._templates import Splice

# A frame is a head, its number if it has one, a middle, the delta as JSON, and a tail.
Pieces = tuple[bytes, bytes, bytes]


class StreamedText(Text):
    """It writes to `out`. With None, for a client that wants one body, it only keeps the text."""

    __slots__ = ("add",)

    def __init__(
        self,
        limit: OutputLimit,
        out: list[bytes] | None,
        frame: Pieces = (b"", b"", b""),
        numbers: Iterator[int] | None = None,
    ) -> None:
        super().__init__(limit)
        kept = self._utf8

        def add(delta: str) -> None:
            encoded = dumps(delta)
            limit.spend(len(encoded) - 2)  # Its quotes do not count.
            kept.extend(delta.encode("utf-8", "surrogatepass"))
            if out is not None:
                head, middle, tail = frame
                number = encode(next(numbers)) if numbers else b""
                out.append(b"".join((head, number, middle, encoded, tail)))

        # The compiled one does the same, and leaves every unusual delta to `add`.
        splice = (
            Splice(add, encode, limit, kept, out, frame, numbers) if BACKEND == "native" else None
        )
        self.add = splice.add if splice else add  # type: ignore[method-assign, assignment]
