"""`idle_timeout`: ends the chunks of an answer or a feed that has stopped moving.

Only the time spent in reads is counted, so the caller's own time never is. The count is checked
before each read, so heartbeats cannot hold a stream open. A read that brings nothing at all is
ended from outside: by one thread that serves every sync stream, or by the event loop.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol, Self
from weakref import ref

from .._backend import BACKEND
from .._deadline import Deadline
from ._async import AsyncView
from ._loops import running_trio
from ._sync import Stream, ViewGuard

if TYPE_CHECKING:
    import asyncio

_LONGEST_SLEEP = 1  # So that the thread ends soon after the last stream does.


class Progress(Protocol):
    progress_frames: int | None  # A slot. It changes whenever the stream moves.


class StalledError(Exception):
    """Ends the chunks. Whoever set the timer turns it into an error of their own."""


def check_seconds(name: str, seconds: float | None) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float | None):
        raise TypeError(f"{name} must be seconds or None, not {type(seconds).__name__}")
    if seconds is not None and not seconds > 0:
        raise ValueError(f"{name} must be above 0 seconds, or None for no limit")


class _TimedChunks:
    """Counts the time spent waiting for chunks since the stream last moved."""

    def __init__(
        self,
        chunks: Iterator[Any],
        progress: Progress,
        seconds: float,
        clock: Callable[[], float],
        stalled: type[Exception],
    ) -> None:
        self.deadline = inf  # Of the read that is under way.
        self._chunks, self._progress, self._clock, self._stalled = chunks, progress, clock, stalled
        self._seconds = self._left = seconds
        self._position: int | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if (position := self._progress.progress_frames) != self._position:
            self._position, self._left = position, self._seconds
        elif self._left <= 0:
            raise self._stalled
        self.deadline = deadline = self._clock() + self._left
        chunk = next(self._chunks)
        self.deadline, self._left = inf, deadline - self._clock()
        return chunk


if TYPE_CHECKING or BACKEND == "native":
    from .._templates import TimedChunks
else:
    TimedChunks = _TimedChunks


class Timer:
    """Times the reads of a sync stream, whose view is taken but unread. Read `items` instead."""

    now = staticmethod(time.monotonic)

    def __init__(self, seconds: float, stream: Stream, progress: Progress) -> None:
        self.has_expired = False  # Set before the stream is closed, to tell that from a close.
        self.seconds, self.stream = seconds, stream
        chunks = self._chunks = TimedChunks(
            stream._chunks, progress, seconds, self.now, StalledError
        )
        self.items = stream._reader.view(chunks, ViewGuard(stream, reads=True), stream._finish())
        _watchdog.add(self)

    def seconds_left(self) -> float:
        now = self.now()  # First, so that a deadline which has since moved is not taken for late.
        return self._chunks.deadline - now


class _Watchdog:
    """The thread that closes a stream whose read is overdue. A close wakes the read."""

    def __init__(self) -> None:
        self.timers: set[ref[Timer]] = set()
        self._alarm: SimpleQueue[None] = SimpleQueue()  # A signal handler may use it safely.
        self._is_running = threading.Lock()

    def add(self, timer: Timer) -> None:
        self.timers.add(ref(timer, self.timers.discard))
        if self._is_running.acquire(blocking=False):
            try:
                self._start(self._run)
            except BaseException:
                self._is_running.release()
                raise
        elif timer.seconds < 20 * _LONGEST_SLEEP:
            self._alarm.put(None)

    def _run(self) -> None:
        while True:
            sleep = min(map(self._check, self.timers.copy()), default=_LONGEST_SLEEP)
            with suppress(Empty):
                self._alarm.get(timeout=sleep)
                continue
            if not self.timers:
                self._is_running.release()
                # A stream that came just now found this thread still running.
                if not (self.timers and self._is_running.acquire(blocking=False)):
                    return

    def _check(self, reference: "ref[Timer]") -> float:
        """Return the seconds until this timer needs another look."""
        if (timer := reference()) is None or timer.stream.closed:
            self.timers.discard(reference)
        elif (left := timer.seconds_left()) > 0:
            # A read that starts after this look may have almost no time left.
            return min(left, timer.seconds / 20, _LONGEST_SLEEP)
        else:
            timer.has_expired = True
            self.timers.discard(reference)
            # In a thread of its own, so that a slow close holds up no other.
            self._start(partial(timer.stream._release_quietly, None))
        return _LONGEST_SLEEP

    def _start(self, function: Callable[[], object]) -> None:
        name = "sse-events idle_timeout"
        threading.Thread(target=function, name=name, daemon=True).start()


_watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_watchdog.__init__)  # type: ignore[misc]


class AsyncTimer:
    """Stands between an unread view and its chunks, and cancels a read that is overdue."""

    has_expired = False  # It raises, and never closes the stream.

    def __init__(self, seconds: float, view: AsyncView[Any], progress: Progress) -> None:
        self.seconds = self._left = seconds
        self._chunks, view._chunks = view._stream._chunks, self
        self._progress = progress
        self._position: int | None = None
        self._deadline: Deadline | None = None
        self._task: asyncio.Task[Any] | None = None  # The one in a read, until we cancel it.
        self._trio: Any = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        """As `asyncio.timeout` would, but with one timer for all the reads."""
        if (position := self._progress.progress_frames) != self._position:
            self._position, self._left = position, self.seconds
        elif self._left <= 0:
            raise StalledError
        if (deadline := self._deadline or self._start()) is None:
            return await self._read_on_trio()
        task = self._task = self._current_task(self._loop)
        cancellations = task.cancelling() if task else 0
        deadline.set(at := self.now() + self._left)
        try:
            return await self._chunks.__anext__()
        except self._cancelled_error:
            if self._task is None and task and task.cancelling() == cancellations + 1:
                raise StalledError from None  # The cancellation is only ours.
            raise
        finally:
            if self._task is None and task:
                task.uncancel()
            self._task, self._left = None, at - self.now()

    def stop(self) -> None:
        """A read that is still waiting keeps the timer, since a close may not wake it."""
        if self._deadline and not self._task:
            self._deadline.cancel()

    def _start(self) -> Deadline | None:
        self._trio = self._trio or running_trio()
        if self._trio is None:
            import asyncio

            self._loop = asyncio.get_running_loop()
            self.now = self._loop.time
            self._current_task, self._cancelled_error = asyncio.current_task, asyncio.CancelledError
            self._deadline = Deadline(self._loop, self._cancel_read)
        return self._deadline

    def _cancel_read(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()

    async def _read_on_trio(self) -> Any:
        """trio cancels only through a scope, and a scope cannot stay open between reads."""
        at = self._trio.current_time() + self._left
        with self._trio.move_on_at(at):
            chunk = await self._chunks.__anext__()
            self._left = at - self._trio.current_time()
            return chunk
        raise StalledError
