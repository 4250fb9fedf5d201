"""The loop that every host shares: chunks in, the host's own events out."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Iterator
from copy import copy
from typing import Any

from ..._backend import Assembler, Frame, Reader
from ..._streams._base import OnIncomplete

# Events are filled in directly, since a host's constructor costs more than all the parsing.
new_event: Callable[[type], Any] = object.__new__


class Parser(ABC):
    """Reads one response. Unlike a `Stream` it leaves closing that to the host.

    The defaults are what the hosts do: no limit, and a cut last frame dropped in silence.
    """

    def __init__(
        self,
        on_incomplete: OnIncomplete = "discard",
        max_frame_bytes: int | None = None,
        max_line_bytes: int | None = None,
    ) -> None:
        self._on_incomplete = on_incomplete
        self._assembler = Assembler(max_frame_bytes, max_line_bytes)
        # `Models` reads on while `decode` is suspended, and so shares these.
        self.reader = Reader(self._assembler)
        self.previous: Frame | None = None
        self.unread: Frame | None = None  # A frame that it has left for `decode`.

    @property
    def is_in_a_frame(self) -> bool:
        return self._assembler.buffered_bytes > 0

    @property
    def has_ended(self) -> bool:
        return self._assembler.disposition is not None

    @property
    def in_first_frame(self) -> bool:
        """Whether no frame has ended yet. A BOM is skipped only at the start of the first."""
        return self.previous is None

    def is_late_lf(self, frame: Frame) -> bool:
        """Whether this frame is only the LF of a CRLF whose CR ended the last. Hosts skip it."""
        previous = self.previous
        return frame.raw == b"\n" and previous is not None and previous.raw.endswith(b"\r")

    @abstractmethod
    def to_event(self, frame: Frame) -> Any:
        """The host's event for a frame, or None where it has none."""

    def decode(self, chunk: bytes) -> Iterator[Any]:
        """The events that `chunk` completes."""
        reader = self.reader
        frame = reader.push(chunk)
        while frame is not None:
            event, self.previous = self.to_event(frame), frame
            if event is not None:
                yield event
            frame, self.unread = self.unread or reader.pull(), None

    def flush(self) -> Iterator[Any]:
        """The event that the end of the body completes, if there is one."""
        ending = self._assembler.finish()
        if self._on_incomplete == "raise":
            ending.raise_if_incomplete()
        return filter(None, map(self.to_event, ending.frames))

    def unfinished(self) -> bytes:
        """The bytes of the frame that has not ended, read from a copy of the assembler."""
        twin = copy(self._assembler)
        return twin.feed(b"\n\n")[0].raw[: self._assembler.buffered_bytes]

    def read(self, chunks: Iterable[bytes]) -> Iterator[Any]:
        for chunk in chunks:
            yield from self.decode(chunk)
        yield from self.flush()

    async def aread(self, chunks: AsyncIterable[bytes]) -> AsyncGenerator[Any, None]:
        chunks = aiter(chunks)
        try:
            async for chunk in chunks:
                for event in self.decode(chunk):
                    yield event
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()  # Left to the garbage collector, it makes trio warn.
        for event in self.flush():
            yield event
