"""A feed's `idle_timeout`: the events of one connection, or `TimeoutError` when none comes in time.

Only the wait for an event is timed, and never what the caller does with one.
"""

import errno
import threading
import time
from collections.abc import AsyncIterator, Iterator
from math import inf
from typing import Self

from .._deadline import Deadline
from .._events import Event, EventDecoder
from .._streams._loops import running_trio
from .._streams._sync import Stream


def check_timeout(name: str, seconds: float | None) -> None:
    if seconds is not None and not seconds > 0:
        raise ValueError(f"{name} must be above 0 seconds, or None for no limit")


def timed_events(stream: Stream, decoder: EventDecoder, seconds: float) -> Iterator[Event]:
    """A thread closes the stream when an event is overdue, which wakes the read."""
    deadline, has_expired = time.monotonic() + seconds, False

    def close_when_overdue() -> None:
        nonlocal has_expired
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, seconds, 0.5))  # To end soon after the stream does.
            if stream.closed:
                return
        has_expired = True
        stream._release_quietly(None)

    events = stream.events(decoder)
    threading.Thread(target=close_when_overdue, name="sse-events feed", daemon=True).start()
    for event in events:
        deadline = inf
        yield event
        deadline = time.monotonic() + seconds
    if has_expired:
        raise _overdue(seconds)


class AsyncTimedEvents:
    """Cancels a read that is overdue, which closes the stream."""

    def __init__(self, events: AsyncIterator[Event], seconds: float) -> None:
        self._events, self._seconds = events, seconds
        self._trio = running_trio()
        if not self._trio:
            import asyncio

            self._asyncio, self._loop = asyncio, asyncio.get_running_loop()
            self._deadline = Deadline(self._loop, self._cancel_read)
            self._has_expired = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._trio:
            with self._trio.move_on_after(self._seconds):
                return await self._events.__anext__()
            raise _overdue(self._seconds)
        self._task = task = self._asyncio.current_task(self._loop)
        assert task is not None
        cancellations = task.cancelling()
        self._deadline.set(self._loop.time() + self._seconds)
        try:
            return await self._events.__anext__()
        except self._asyncio.CancelledError:
            if self._has_expired and task.cancelling() == cancellations + 1:  # Only ours.
                raise _overdue(self._seconds) from None
            raise
        finally:
            self._deadline.at = inf
            if self._has_expired:
                self._has_expired = False
                task.uncancel()

    def close(self) -> None:
        if not self._trio:
            self._deadline.cancel()

    def _cancel_read(self) -> None:
        self._has_expired = self._task is not None and self._task.cancel()


def _overdue(seconds: float) -> TimeoutError:
    # As `strerror`, the text reaches the feed's log.
    return TimeoutError(errno.ETIMEDOUT, f"no event came for {seconds:g} s")
