"""The two streams of an answer. They move frames to an `AnswerReading`, and deltas from it."""

from collections.abc import Iterator
from typing import Self

from ..._streams._async import AsyncStream
from ..._streams._sync import Stream
from .._converting._output import DEFAULT_MAX_OUTPUT_BYTES
from ._reading import AnswerReading
from ._values import Answer, Delta


class AnswerStream:
    """Reads an LLM's answer from a Chat Completions or Responses stream, which it closes."""

    def __init__(
        self, stream: Stream, *, max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES
    ) -> None:
        if not isinstance(stream, Stream):
            raise TypeError(
                "AnswerStream takes a Stream, such as open_stream(response), "
                f"not {type(stream).__name__}"
            )
        try:
            self._reading = AnswerReading(max_output_bytes)
        except BaseException as error:
            stream._release_quietly(error)
            raise
        self._stream = stream
        self._steps = stream._map_frames(self._reading.read)
        self._is_closed = False

    def __iter__(self) -> Iterator[Delta]:
        """The deltas that are left, then `AnswerError` if there is no whole answer.

        Leaving the loop closes nothing, so `answer` can read on.
        """
        reading, queue = self._reading, self._reading.queue
        while queue:
            yield queue.popleft()
        try:
            for _ in self._steps:
                while queue:
                    yield queue.popleft()
        except BaseException as error:
            # While the stream is open, the error is this loop's own, such as its `GeneratorExit`.
            if not (self._stream.closed and reading.absorb(error)):
                raise
        reading.finish(self._stream._ran_out)
        while queue:
            yield queue.popleft()
        if not self._is_closed:
            reading.raise_if_failed()

    def answer(self) -> Answer:
        """Read what is left, and return the whole answer or raise `AnswerError`."""
        for _ in self:
            pass
        return self._reading.result()

    def close(self) -> None:
        """Close the stream, and end the deltas. Any thread may call this."""
        self._is_closed = True
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._is_closed = True
        self._stream.__exit__(kind, error, traceback)


class AsyncAnswerStream:
    """`AnswerStream` for an `AsyncStream`, on asyncio or trio."""

    def __init__(
        self, stream: AsyncStream, *, max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES
    ) -> None:
        if not isinstance(stream, AsyncStream):
            raise TypeError(
                "AsyncAnswerStream takes an AsyncStream, such as await aopen_stream(response), "
                f"not {type(stream).__name__}"
            )
        self._reading = AnswerReading(max_output_bytes)
        self._stream = stream
        self._steps = stream._map_frames(self._reading.read)
        self._is_closed = False

    def __aiter__(self) -> "AsyncDeltas":
        """The deltas that are left, then `AnswerError` if there is no whole answer."""
        return AsyncDeltas(self)

    async def answer(self) -> Answer:
        """Read what is left, and return the whole answer or raise `AnswerError`."""
        async for _ in self:
            pass
        return self._reading.result()

    async def aclose(self) -> None:
        """Close the stream, and end the deltas. Any task may call this."""
        self._is_closed = True
        await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._is_closed = True
        await self._stream.__aexit__(kind, error, traceback)


class AsyncDeltas:
    """A class, because a generator that is left by `break` is finalised in another task."""

    def __init__(self, owner: AsyncAnswerStream) -> None:
        self._owner = owner
        self._queue = owner._reading.queue
        self._has_raised = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delta:
        owner, queue = self._owner, self._queue
        try:
            while not queue:
                await owner._steps.__anext__()
        except StopAsyncIteration:
            owner._reading.finish(owner._stream._ran_out)
        except BaseException as error:
            # While the stream is open, the error is only that another task is reading it.
            if not (owner._stream.closed and owner._reading.absorb(error)):
                self._has_raised = True
                raise
        if queue:
            return queue.popleft()
        if not (self._has_raised or owner._is_closed):
            self._has_raised = True
            owner._reading.raise_if_failed()
        raise StopAsyncIteration
