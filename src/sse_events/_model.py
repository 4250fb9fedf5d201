"""What the two assemblers share: their plain values, and the checks that are off the hot path."""

import operator
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from ._errors import AssemblerClosedError, IncompleteStreamError, SizeLimitError, SSEError

if TYPE_CHECKING:
    from ._errors import Classification
    from ._native import Frame

DEFAULT_MAX_FRAME_BYTES = 16 * 1024 * 1024
MAX_RETRY = 2**31 - 1
# Beyond any real frame, and small enough that adding an offset to it cannot overflow in C.
NO_LIMIT = sys.maxsize // 2


class Disposition(StrEnum):
    """How a stream ended."""

    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    CANCELLED = "cancelled"
    SIZE_LIMIT = "size_limit"


class Line(NamedTuple):
    """One line of a frame. `raw` has its line end; `name` is None for a comment."""

    raw: bytes
    name: bytes | None
    value: bytes


class Ending(NamedTuple):
    """The end of a stream. `frames` has the frame that a waiting CR completed, if one did."""

    frames: "list[Frame]"
    disposition: Disposition
    discarded_bytes: int

    def raise_if_incomplete(self) -> None:
        """Raise `IncompleteStreamError` if the stream ended inside a frame."""
        if self.disposition is Disposition.INCOMPLETE:
            raise IncompleteStreamError(self.discarded_bytes)


def check_limit(name: str, limit: int | None) -> int:
    if limit is None:
        return NO_LIMIT
    if isinstance(limit, bool) or not hasattr(limit, "__index__"):
        raise TypeError(f"{name} must be an int or None, not {type(limit).__name__}")
    if limit < 1:
        raise ValueError(f"{name} must be at least 1, or None for no limit")
    return min(operator.index(limit), NO_LIMIT)


def byte_view(chunk: object) -> memoryview:
    """A flat view of a chunk that is not `bytes`. The caller releases it."""
    if isinstance(chunk, str):
        raise TypeError("feed() got a str: pass bytes, as they came from the transport")
    with memoryview(chunk) as view:  # type: ignore[arg-type]
        if not view.c_contiguous:
            raise TypeError("feed() got a buffer with gaps: pass contiguous bytes")
        return view.cast("B") if view.nbytes else memoryview(b"")


def copy_chunk(chunk: object) -> bytes:
    """A chunk that is not `bytes`, as bytes: its owner may change it while it is being read."""
    with byte_view(chunk) as view:
        return bytes(view)


def give_python_a_turn() -> None:
    """Compiled code calls this: entering a Python function runs signals and switches threads."""


def only_frame(assembler: Any, raw: object) -> Any:
    """The frame that is the whole of `raw`, as this new assembler reads it."""
    if isinstance(raw, str):
        raise TypeError("a frame is made from bytes, not str")
    frames = assembler.feed(raw)
    ending = assembler.finish()
    frames += ending.frames
    if ending.discarded_bytes or not frames:
        raise ValueError("a frame ends with a blank line, and these bytes do not")
    if len(frames) > 1:
        raise ValueError(f"these bytes are {len(frames)} frames, since each blank line ends one")
    return frames[0]


def closed_error(overflow: "tuple[Classification, int, int] | None") -> SSEError:
    """What a closed assembler raises. It is new each time, so no traceback piles up on it."""
    if overflow is not None:
        return SizeLimitError(*overflow)
    return AssemblerClosedError("the assembler is closed: call reset() to read another stream")
