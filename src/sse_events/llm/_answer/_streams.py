"""The two streams of an answer. They move frames to an `AnswerReading`, and deltas from it."""

from collections import deque
from collections.abc import Callable, Iterator
from inspect import iscoroutinefunction
from typing import Self

from ..._backend import Frame
from ..._http import IDLE_TIMEOUT
from ..._streams._async import AsyncStream
from ..._streams._idle import AsyncTimer, StalledError, Timer, check_seconds
from ..._streams._owned import OwnedAsyncStream, OwnedStream
from ..._streams._sync import Stream
from .._output._limits import DEFAULT_MAX_OUTPUT_BYTES
from ._calls import CallsSoFar
from ._reading import AnswerReading
from ._values import Answer, Delta


def _cancelling(
    reading: AnswerReading, on_frame: Callable[[Frame], object]
) -> Callable[[Frame], None]:
    """An error in `on_frame` is the caller's, so it must not pass for a broken connection."""

    def call(frame: Frame) -> None:
        try:
            on_frame(frame)
        except BaseException:
            reading.cancel()
            raise

    return call


class _BaseAnswerStream:
    """The part of an answer's stream that does no I/O."""

    _source: OwnedStream | OwnedAsyncStream
    _timer: Timer | AsyncTimer | None = None

    def __init__(
        self,
        idle_timeout: float | None,
        think_tags: bool,
        on_frame: Callable[[Frame], object] | None,
        max_output_bytes: int | None,
    ) -> None:
        if on_frame is not None and (not callable(on_frame) or iscoroutinefunction(on_frame)):
            raise TypeError("on_frame must be a function, and not an async one")
        check_seconds("idle_timeout", idle_timeout)
        self._is_closed = False
        self._reading = AnswerReading(max_output_bytes, think_tags)
        self._on_frame = None if on_frame is None else _cancelling(self._reading, on_frame)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self._reading.describe(self._source.stream.closed)}>"

    @property
    def calls(self) -> CallsSoFar:
        """Each call that has begun, by `delta.call`: its `id`, `name` and `arguments` so far."""
        return CallsSoFar(self._reading.calls)

    @property
    def partial(self) -> Answer:
        """The answer so far, also after a close or an error. It has calls only once it is whole."""
        return self._reading.partial()

    def _finish(self) -> None:
        """The frames have ended."""
        source, timer = self._source, self._timer
        if timer and timer.has_expired and not source.ran_out:
            self._reading.time_out(timer.seconds)
        self._reading.finish(source.ran_out, source.unfinished)

    def _absorb(self, error: BaseException) -> bool:
        """The frames ended with an error. Return whether the result stands in for it."""
        if self._timer and isinstance(error, StalledError):
            self._reading.time_out(self._timer.seconds)
            return True
        return self._reading.absorb(error, self._source.unfinished)


class AnswerStream(_BaseAnswerStream):
    """Reads an LLM's answer from a stream of OpenAI's, Anthropic's or Gemini's, and closes it.

    `idle_timeout` is the seconds that the answer may stand still, heartbeats or not. `think_tags`
    makes a `<think>` block that opens the text into reasoning. `on_frame` is shown each frame.
    """

    _source: OwnedStream

    def __init__(
        self,
        stream: Stream,
        *,
        idle_timeout: float | None = IDLE_TIMEOUT,
        think_tags: bool = False,
        on_frame: Callable[[Frame], object] | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
    ) -> None:
        if not isinstance(stream, Stream):
            raise TypeError(
                "AnswerStream takes a Stream, such as open_stream(response), "
                f"not {type(stream).__name__}"
            )
        self._source = OwnedStream(stream)
        try:
            super().__init__(idle_timeout, think_tags, on_frame, max_output_bytes)
        except BaseException as error:
            self._source.abandon(error)
            raise
        if idle_timeout is not None:
            self._timer = Timer(idle_timeout, stream, self._reading.stats)
            self._source.frames = self._timer.items

    def __iter__(self) -> Iterator[Delta]:
        """The deltas that are left, then `AnswerError` if there is no whole answer.

        Leaving the loop closes nothing, so `answer` can read on.
        """
        source, reading, queue = self._source, self._reading, self._reading.queue
        on_frame, take_fast = self._on_frame, reading.take_fast
        while queue:
            yield queue.popleft()
        try:
            for frame in source.frames:
                try:
                    if on_frame is not None:
                        on_frame(frame)
                    if not take_fast(frame):
                        if reading.read(frame):
                            source.finish() if reading.saw_terminal else source.abandon()
                            break
                        take_fast = reading.take_fast  # It changes once the protocol is known.
                except BaseException as error:
                    source.abandon(error)
                    raise
                while queue:
                    yield queue.popleft()
        except BaseException as error:
            # While the stream is open, the error is this loop's own, such as its `GeneratorExit`.
            if not (source.stream.closed and self._absorb(error)):
                raise
        self._finish()
        while queue:
            yield queue.popleft()
        if not self._is_closed:
            reading.raise_if_failed()

    def answer(self) -> Answer:
        """Read what is left, and return the whole answer or raise `AnswerError`."""
        deque(self, maxlen=0)
        return self._reading.result()

    def close(self) -> None:
        """Close the stream, and end the deltas. Any thread may call this."""
        self._is_closed = True
        self._source.stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._is_closed = True
        self._source.stream.__exit__(kind, error, traceback)


class AsyncAnswerStream(_BaseAnswerStream):
    """`AnswerStream` for an `AsyncStream`, on asyncio or trio.

    It is its own iterator, because a generator that is left by `break` ends in another task.
    """

    _source: OwnedAsyncStream
    _timer: AsyncTimer | None

    def __init__(
        self,
        stream: AsyncStream,
        *,
        idle_timeout: float | None = IDLE_TIMEOUT,
        think_tags: bool = False,
        on_frame: Callable[[Frame], object] | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
    ) -> None:
        if not isinstance(stream, AsyncStream):
            raise TypeError(
                "AsyncAnswerStream takes an AsyncStream, such as await aopen_stream(response), "
                f"not {type(stream).__name__}"
            )
        self._source = OwnedAsyncStream(stream)
        self._has_raised = False  # An error is raised once in each `async for`.
        # Raised at the first `await`, because `__init__` cannot close an async stream.
        self._bad_option: Exception | None = None
        try:
            super().__init__(idle_timeout, think_tags, on_frame, max_output_bytes)
        except (TypeError, ValueError) as error:
            super().__init__(None, False, None, None)
            self._bad_option = error
        if idle_timeout is not None and not self._bad_option:
            self._timer = AsyncTimer(idle_timeout, self._source.frames, self._reading.stats)

    def __aiter__(self) -> Self:
        """The deltas that are left, then `AnswerError` if there is no whole answer."""
        self._has_raised = False
        return self

    async def __anext__(self) -> Delta:
        if self._bad_option:
            await self._refuse(self._bad_option)
        source, reading = self._source, self._reading
        queue, take_fast = reading.queue, reading.take_fast
        try:
            while not queue:
                frame = await source.frames.__anext__()
                try:
                    if self._on_frame is not None:
                        self._on_frame(frame)
                    if not take_fast(frame) and reading.read(frame):
                        await (source.finish() if reading.saw_terminal else source.abandon())
                except BaseException as error:
                    await source.abandon(error)
                    raise
        except StopAsyncIteration:
            self._finish()
        except BaseException as error:
            # If the stream is still open, the error says that another task is reading it.
            if not source.stream.closed:
                raise
            if not self._absorb(error):
                self._has_raised = True
                self._stop_timer()
                raise
        if queue:
            return queue.popleft()
        self._stop_timer()
        if not (self._has_raised or self._is_closed):
            self._has_raised = True
            reading.raise_if_failed()
        raise StopAsyncIteration

    async def answer(self) -> Answer:
        """Read what is left, and return the whole answer or raise `AnswerError`."""
        async for _ in self:
            pass
        return self._reading.result()

    async def aclose(self) -> None:
        """Close the stream, and end the deltas. Any task may call this."""
        self._is_closed = True
        self._stop_timer()
        await self._source.stream.aclose()

    async def __aenter__(self) -> Self:
        if self._bad_option:
            await self._refuse(self._bad_option)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._is_closed = True
        self._stop_timer()
        await self._source.stream.__aexit__(kind, error, traceback)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.stop()

    async def _refuse(self, error: Exception) -> None:
        await self._source.abandon(error)
        raise error
