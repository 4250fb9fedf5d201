"""Drives a relay from an async source, on asyncio.

A read cannot be interrupted for a keep-alive, since that would end most sources. So one task
reads for the whole stream, at most two chunks ahead, and a `Deadline` wakes the pump.

The gateway drives relays with its own timers. tests/gateway/test_relay_contract.py checks both.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from math import inf
from typing import Self

from .._deadline import Deadline
from .._http import IDLE_TIMEOUT
from .._streams._base import report_close_failure
from .._streams._idle import check_seconds
from ._ending._outcome import BrokenStreamError, Reason
from ._passthrough import Passthrough
from ._reading._stats import Stats
from ._relay import Relay

# After the last event, how long the body may take to end so that its connection can be reused.
LINGER_SECONDS = 0.25


class _Reader:
    """Hands over a source's chunks one at a time. On exit it calls `cancel` and closes it."""

    def __init__(self, chunks: AsyncIterable[bytes], cancel: Callable[[], None]) -> None:
        self.chunks: deque[bytes] = deque()
        self.ended = False
        self.error: BaseException | None = None
        self._cancel = cancel
        self._closing = False
        self._close_failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None  # The pump waits on it for the source.
        self._room: asyncio.Future[None] | None = None  # The task waits on it for the pump.
        self._deadline = Deadline(self._loop, self._wake)
        self._source = aiter(chunks)
        self._task = self._loop.create_task(self._read())

    async def _read(self) -> None:
        try:
            async for chunk in self._source:
                self.chunks.append(chunk)
                if not self._wake():
                    self._room = self._loop.create_future()
                    await self._room
        except (Exception, asyncio.CancelledError) as error:
            self.error = error
            if self._closing and isinstance(error, Exception):  # From a generator's own clean-up.
                self._close_failure = error
        finally:
            self.ended = True
            self._wake()
            if aclose := getattr(self._source, "aclose", None):
                try:
                    await aclose()
                except Exception as error:
                    self._close_failure = error

    def _wake(self) -> bool:
        waiter = self._waiter
        if waiter is None or waiter.done():
            return False
        waiter.set_result(None)
        return True

    def wait(self, deadline: float) -> asyncio.Future[None]:
        """A future for the next chunk, the end, or a time no later than `deadline`."""
        self._deadline.set(deadline)
        if self._room and not self._room.done():
            self._room.set_result(None)
        self._waiter = self._loop.create_future()
        return self._waiter

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, in_flight: BaseException | None, trace: object) -> None:
        """A failure to close is logged and noted on the error in flight, and never raised."""
        self._closing = True
        self._deadline.cancel()
        if not self.ended:
            self._task.cancel()
        self._cancel()
        await asyncio.wait([self._task])
        if self._close_failure:
            report_close_failure(self._close_failure, in_flight)


def _reason_for(error: BaseException) -> Reason:
    if isinstance(error, BrokenStreamError):
        return error.reason
    # Clients' timeouts share no base class, only a word in their names.
    timed_out = any("Timeout" in base.__name__ for base in type(error).__mro__)
    return Reason.TIMEOUT if timed_out else Reason.BROKEN


async def pump(
    relay: Relay,
    chunks: AsyncIterable[bytes],
    *,
    keepalive: float | None = 15,
    idle_timeout: float | None = IDLE_TIMEOUT,
) -> AsyncGenerator[bytes, None]:
    """Yield what `relay` makes of `chunks`, and cancel it if the caller leaves early.

    A keep-alive goes out after `keepalive` seconds without output. The relay fails if the source
    raises, or if the answer stands still for `idle_timeout` seconds, whatever heartbeats come. A
    converter then yields its error. A `Passthrough`, or any relay whose `fail` gives no bytes, has
    not told the client. So `BrokenStreamError` is raised, on which a server breaks the connection
    rather than ending the body cleanly.
    """
    check_seconds("keepalive", keepalive)
    check_seconds("idle_timeout", idle_timeout)
    keepalive_period, idle_limit = keepalive or inf, idle_timeout or inf
    clock = asyncio.get_running_loop().time
    async with _Reader(chunks, relay.cancel) as reader:
        stats = getattr(relay, "stats", None) or Stats()
        now, position = clock(), stats.progress_frames
        keepalive_at, timeout_at = now + keepalive_period, now + idle_limit
        while relay.outcome is None:
            if reader.chunks:
                if out := relay.feed(reader.chunks.popleft()):
                    before = clock()
                    yield out
                    now = clock()
                    timeout_at += now - before  # Time that the client took is no stall.
                    keepalive_at = now + keepalive_period
                else:
                    now = clock()
                # A stream that is no answer has no position, and any chunk keeps it alive.
                if stats.progress_frames is None or stats.progress_frames != position:
                    position, timeout_at = stats.progress_frames, now + idle_limit
            elif reader.ended or now >= timeout_at:
                for out in _last_bytes(relay, reader):
                    yield out
                return
            elif now >= keepalive_at:
                if out := relay.keepalive():
                    yield out
                before, now = now, clock()
                timeout_at += now - before  # The source may not have been read meanwhile.
                keepalive_at = now + keepalive_period
            else:
                await reader.wait(keepalive_at if keepalive_at < timeout_at else timeout_at)
                now = clock()
        if relay.outcome.status == 200:
            await _linger(relay, reader)


def _last_bytes(relay: Relay, reader: _Reader) -> Iterator[bytes]:
    """End the relay, since the source has ended, raised or stalled."""
    if reader.ended and reader.error is None:
        if out := relay.finish():
            yield out
        return
    reason = _reason_for(reader.error or TimeoutError())
    if out := relay.fail(reason):
        yield out
    is_whole = relay.outcome is not None and relay.outcome.status == 200
    if not is_whole and (not out or isinstance(relay, Passthrough)):
        if relay.outcome and relay.outcome.message:  # The upstream may have failed before this.
            reason = relay.outcome.reason
        raise BrokenStreamError(reason) from reader.error


async def _linger(relay: Relay, reader: _Reader) -> None:
    clock = asyncio.get_running_loop().time
    deadline = clock() + LINGER_SECONDS
    while clock() < deadline and (reader.chunks or not reader.ended):
        if reader.chunks:
            relay.feed(reader.chunks.popleft())
        else:
            await reader.wait(deadline)
