"""What Stream and AsyncStream share: their options, their one view, and their mappers."""

from collections.abc import Callable
from enum import Enum
from typing import Final, Literal, TypeVar

from .._backend import Assembler, Frame
from .._errors import IncompleteStreamError, SSEError
from .._events import Event, EventDecoder

T = TypeVar("T")
OnIncomplete = Literal["raise", "discard"]


class Signal(Enum):
    """What a mapper returns in place of a value."""

    SKIP = "skip"
    DONE = "done"


SKIP: Final = Signal.SKIP
DONE: Final = Signal.DONE

Mapper = Callable[[Frame], T | Signal]


class StreamConsumedError(SSEError):
    """A view was asked of a stream that is closed, or that has given its one view."""

    __module__ = "sse_events"


class MissingDoneError(IncompleteStreamError):
    """The stream ended before its mapper returned `DONE`."""

    __module__ = "sse_events"

    def __str__(self) -> str:
        return "the stream ended before its final frame"


class BaseStream:
    """The part of a stream that does no I/O."""

    # The flags are touched four times a chunk, and slots are the quickest attributes.
    __slots__ = ("_assembler", "_closed", "_on_incomplete", "_reading", "_viewed")

    def __init__(
        self, on_incomplete: OnIncomplete, max_frame_bytes: int | None, max_line_bytes: int | None
    ) -> None:
        if on_incomplete not in ("raise", "discard"):
            raise ValueError(f"on_incomplete must be 'raise' or 'discard', not {on_incomplete!r}")
        self._on_incomplete = on_incomplete
        self._assembler = Assembler(max_frame_bytes, max_line_bytes)
        self._viewed = False
        self._closed = False
        self._reading = False  # Whether the view is inside the source, or about to be.

    @property
    def closed(self) -> bool:
        """Whether the stream has ended or was closed."""
        return self._closed

    def _take_view(self) -> None:
        if self._closed:
            raise StreamConsumedError("the stream is closed")
        if self._viewed:
            raise StreamConsumedError("a stream has one view: keep the iterator to go on reading")
        self._viewed = True

    def _finish(self) -> list[Frame]:
        """The frame that the end of the source completes, if any. Raises a pending size limit."""
        ending = self._assembler.finish()
        if self._on_incomplete == "raise":
            ending.raise_if_incomplete()
        return ending.frames

    def _missing_done(self) -> MissingDoneError:
        return MissingDoneError(self._assembler.cancel().discarded_bytes)


def to_events(decoder: EventDecoder | None) -> Mapper[Event]:
    decode = (EventDecoder() if decoder is None else decoder).decode
    return lambda frame: decode(frame) or SKIP


def with_data(fn: Mapper[T]) -> Mapper[T]:
    return lambda frame: fn(frame) if frame.data else SKIP


def take(once: list[T]) -> T | None:
    """Empty a list of at most one item. `pop` is atomic, so only one caller ever gets it."""
    try:
        return once.pop()
    except IndexError:
        return None


def log_close_failure(error: BaseException) -> None:
    import logging  # Slower to import than this whole package.

    logging.getLogger("sse_events").warning("closing a stream's source failed", exc_info=error)
