"""The interface of both backends."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, final

from typing_extensions import Buffer

from ._events import EventDecoder
from ._model import Disposition, Ending, Line

@final
class Frame:
    """The bytes of a stream up to and including a blank line."""

    def __init__(self, raw: Buffer) -> None:
        """Raises `ValueError` unless `raw` is exactly one complete frame."""

    @property
    def raw(self) -> bytes:
        """The bytes exactly as received, the blank line included."""

    @property
    def data(self) -> bytes | None:
        """The data fields joined with LF, or None when there is no data field."""

    @property
    def text(self) -> str | None:
        """`data` as UTF-8, with invalid bytes replaced."""

    @property
    def event(self) -> str | None:
        """The last event field. It is never defaulted to "message"."""

    @property
    def id(self) -> str | None:
        """The last id field of this frame that holds no NUL."""

    @property
    def retry(self) -> int | None:
        """The last retry field that is ASCII digits only and at most 2**31 - 1."""

    @property
    def lines(self) -> tuple[Line, ...]:
        """Every line in order, without the blank one."""

    def _each_line(self) -> Iterator[Line]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

class Assembler:
    """Turns any chunking of a stream into complete frames. A limit of None is no limit."""

    def __init__(
        self, max_frame_bytes: int | None = ..., max_line_bytes: int | None = None
    ) -> None: ...
    @property
    def buffered_bytes(self) -> int:
        """The size of the unfinished frame."""

    @property
    def disposition(self) -> Disposition | None:
        """How the stream ended, or None while it is open."""

    def feed(self, chunk: Buffer, /) -> list[Frame]:
        """Return the frames that `chunk` completes.

        Past a limit this raises `SizeLimitError`; if the chunk completed frames first, they are
        returned, `disposition` is set, and the next call raises.
        """

    def completion_bytes(self) -> bytes:
        """The fewest bytes that would end the unfinished frame. It stays unfinished here."""

    def finish(self) -> Ending:
        """End the stream. A partial frame is dropped and counted."""

    def cancel(self) -> Ending:
        """Abandon the stream. This never raises; once closed, it repeats how the stream ended."""

    def reset(self) -> None:
        """Start a new stream with the same limits."""

@final
class Reader:
    """The engine of a stream's views, and not public. Nothing is decoded before it is asked for."""

    decoder: EventDecoder | None  # With one the items are events, and without it frames.
    closed: bool  # Once it is set, `push` and `pull` raise `AssemblerClosedError`.
    reading: bool  # Set from the None that asks for a chunk until that chunk is pushed.

    def __init__(self, assembler: Assembler) -> None: ...
    @property
    def assembler(self) -> Assembler: ...
    def push(self, chunk: Buffer, /) -> Any:
        """Take the chunk that a read gave, and return what `pull` does."""

    def pull(self) -> Any:
        """The chunk's next item, or None when it is time to read again."""

    def poll(self) -> Any:
        """`pull`, or False if a read is under way."""

    def view(
        self, chunks: Iterator[Buffer], guard: AbstractContextManager[object], last: Iterable[Any]
    ) -> Generator[Any]:
        """Inside the context manager `guard`, yield the items of `chunks` and then `last`."""
