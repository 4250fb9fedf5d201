"""A stream as the rest of this package drives it: every frame, and two ways to stop early."""

from typing import Generic, TypeVar

from .._backend import Frame
from ._async import AsyncStream
from ._sync import Stream, ViewGuard

S = TypeVar("S", Stream, AsyncStream)


class _Owned(Generic[S]):
    def __init__(self, stream: S) -> None:
        self.stream: S = stream

    @property
    def ran_out(self) -> bool:
        """Whether the source ended, rather than being closed."""
        return self.stream._ran_out

    @property
    def unfinished(self) -> Frame | None:
        """The partial frame that the source ended in, completed so that it can be read."""
        return self.stream._unfinished


class OwnedStream(_Owned[Stream]):
    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self.frames = iter(stream)

    def finish(self) -> None:
        """The last frame has come. Close as `DONE` does, which keeps the connection."""
        with ViewGuard(self.stream, reads=False):
            self.stream._read_past_done()

    def abandon(self, in_flight: BaseException | None = None) -> None:
        """Close at once. A failure to close is logged, and not raised."""
        self.stream._release_quietly(in_flight)


class OwnedAsyncStream(_Owned[AsyncStream]):
    def __init__(self, stream: AsyncStream) -> None:
        super().__init__(stream)
        self.frames = aiter(stream)

    async def finish(self) -> None:
        await self.frames._end_after_done()

    async def abandon(self, in_flight: BaseException | None = None) -> None:
        await self.stream._release_quietly(in_flight)
