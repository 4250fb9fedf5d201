"""A feed's `idle_timeout`: one connection's events, or `TimeoutError` if none comes in time."""

import errno
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from .._events import Event, EventDecoder
from .._streams._async import AsyncView
from .._streams._idle import AsyncTimer, StalledError, Timer
from .._streams._sync import Stream


@dataclass(slots=True)
class _Events:
    progress_frames: int | None = 0  # Any event moves a feed on.


def timed_events(stream: Stream, decoder: EventDecoder, seconds: float) -> Iterator[Event]:
    stream._take_view(decoder)
    timer = Timer(seconds, stream, events := _Events())
    with suppress(StalledError):
        for count, event in enumerate(timer.items, 1):
            events.progress_frames = count
            yield event
        if not timer.has_expired:
            return
    raise _overdue(seconds)


class AsyncTimedEvents:
    def __init__(self, view: AsyncView[Event], seconds: float) -> None:
        self._view, self._events, self._count = view, _Events(), 0
        self._timer = AsyncTimer(seconds, view, self._events)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        self._events.progress_frames = self._count = self._count + 1
        try:
            return await self._view.__anext__()
        except StalledError:
            raise _overdue(self._timer.seconds) from None

    def close(self) -> None:
        self._timer.stop()


def _overdue(seconds: float) -> TimeoutError:
    # As `strerror`, the text reaches the feed's log.
    return TimeoutError(errno.ETIMEDOUT, f"no event came for {seconds:g} s")
