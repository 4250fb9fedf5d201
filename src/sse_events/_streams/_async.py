"""Frames pulled from an async source of chunks: the twin of _sync.py, with its invariants.

The view is a class and not a generator. A generator left by `break` would be finalised later, in
another task, and on trio with a warning.
"""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterator
from types import AsyncGeneratorType
from typing import TYPE_CHECKING, Any, Generic, Self

from .._backend import Frame
from .._events import Event, EventDecoder
from .._model import DEFAULT_MAX_FRAME_BYTES
from ._base import (
    DONE,
    SKIP,
    BaseStream,
    Mapper,
    OnIncomplete,
    T,
    log_close_failure,
    take,
    to_events,
    with_data,
)
from ._loops import run_shielded, shield

if TYPE_CHECKING:
    from typing_extensions import Buffer


class AsyncStream(BaseStream):
    """Owns an async source of chunks, offers one view of it, and closes it exactly once.

    `close` may be sync or async. It defaults to the source's own `aclose` or `close` method.
    """

    def __init__(
        self,
        chunks: "AsyncIterable[Buffer]",
        *,
        close: Callable[[], object] | None = None,
        on_incomplete: OnIncomplete = "raise",
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
    ) -> None:
        super().__init__(on_incomplete, max_frame_bytes, max_line_bytes)
        self._chunks = aiter(chunks)
        self._generator = [self._chunks] if isinstance(self._chunks, AsyncGeneratorType) else []
        if close is None:
            close = getattr(chunks, "aclose", None) or getattr(chunks, "close", None)
        is_generators = any(close == generator.aclose for generator in self._generator)
        self._close = [] if close is None or is_generators else [close]

    def __aiter__(self) -> "AsyncView[Frame]":
        """Every frame, comments included."""
        return AsyncView(self, lambda frame: frame, require_done=False)

    def events(self, decoder: EventDecoder | None = None) -> "AsyncView[Event]":
        """The events that a browser would dispatch."""
        return AsyncView(self, to_events(decoder), require_done=False)

    def map(self, fn: Mapper[T], *, require_done: bool = False) -> "AsyncView[T]":
        """What `fn` makes of each frame with non-empty data. It may return `SKIP` or `DONE`."""
        return AsyncView(self, with_data(fn), require_done)

    async def aclose(self) -> None:
        """Close the source and end the view. Any task may call this, even a cancelled one."""
        self._closed = True
        try:
            close = take(self._close)
            if close is not None and isinstance(closing := close(), Awaitable):
                await run_shielded(closing)
        except BaseException:
            try:
                await self._finalise()
            except Exception as failure:  # It must not take the place of a cancellation.
                log_close_failure(failure)
            raise
        await self._finalise()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            await self.aclose()
        else:
            await self._release_quietly()

    async def _finalise(self) -> None:
        # In this task: another could not reset a context variable that the generator has set.
        if not self._reading and (generator := take(self._generator)):
            with shield():
                await self._close_generator(generator)

    async def _release_quietly(self) -> None:
        try:
            await self.aclose()
        except Exception as failure:
            log_close_failure(failure)

    async def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        await generator.aclose()

    async def _drain(self) -> None:
        """Read past `DONE`, for a source that gains by it."""


class AsyncView(Generic[T]):
    """The one iterator of an `AsyncStream`."""

    def __init__(self, stream: AsyncStream, fn: Mapper[T], require_done: bool) -> None:
        stream._take_view()
        self._stream = stream
        self._fn = fn
        self._require_done = require_done
        self._waiting: Iterator[Frame] = iter(())
        self._ran_out = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        stream = self._stream
        if stream._closed:
            raise StopAsyncIteration
        if stream._reading:
            raise RuntimeError("another task is already reading this stream")
        try:
            while not stream._closed:
                if (frame := next(self._waiting, None)) is not None:
                    value = self._fn(frame)
                    if value is DONE:
                        stream._reading = True
                        await stream._drain()
                        break
                    if value is not SKIP:
                        return value
                elif self._ran_out:
                    if self._require_done:
                        raise stream._missing_done()
                    break
                elif stream._assembler.disposition is not None:
                    stream._finish()  # A size limit, which must not wait for another read.
                else:
                    stream._reading = True
                    try:
                        chunk = await stream._chunks.__anext__()
                    except Exception as error:
                        if stream._closed:
                            break  # The close broke the read.
                        if not isinstance(error, StopAsyncIteration):
                            raise
                        self._ran_out = True
                    stream._reading = False
                    if not stream._closed:
                        self._waiting = iter(
                            stream._finish() if self._ran_out else stream._assembler.feed(chunk)
                        )
        except BaseException as error:
            await self._end()
            if isinstance(error, StopAsyncIteration):  # It would pass for a clean end.
                raise RuntimeError("the mapper raised StopAsyncIteration") from error
            raise
        await self._end()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """Close the stream, as `contextlib.aclosing` expects of an iterator."""
        await self._stream.aclose()

    async def _end(self) -> None:
        self._stream._reading = False
        await self._stream._release_quietly()
