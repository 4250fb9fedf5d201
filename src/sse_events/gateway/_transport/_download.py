"""Reads the upstream's body to its last byte, and hands each chunk to a consumer.

A live stream is many small reads, and waking a task for each costs more than converting it. So
while the task waits, a small read goes to the consumer straight from the socket's callback. Large
reads wake the task, which takes them a slice at a time, so that no stream keeps others waiting.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import cast

from aiohttp import ClientResponse

from ..._deadline import Deadline
from ...llm import BrokenStreamError, Reason, Stats

# Takes a chunk, and returns whether it is ready for another.
Consumer = Callable[[bytes], bool]

# After a stream's last event, how long the body may take to end so that its connection is reused.
LINGER_SECONDS = 0.25
# Some servers put a word such as utf-8 in Content-Encoding, which clients ignore.
_COMPRESSION = re.compile(r"gzip|deflate|zstd|compress|\bbr\b")
_SLICE_BYTES = 32 * 1024
_SMALL_READ_BYTES = 8 * 1024  # Too few to make aiohttp pause, so one read takes all that came.


def _tap_first(tap: Callable[[bytes], None], consume: Consumer, chunk: bytes) -> bool:
    tap(chunk)
    return consume(chunk)


class _ObservedProtocol(asyncio.Protocol):
    """Passes a transport's calls on to aiohttp, and then reports each read or the loss."""

    def __init__(
        self, inner: asyncio.Protocol, on_data: Callable[[int], None], on_lost: Callable[[], None]
    ) -> None:
        self._inner, self._on_data, self._on_lost = inner, on_data, on_lost

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        self._on_data(len(data))

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)
        self._on_lost()

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()


class Download:
    def __init__(self, response: ClientResponse, idle_timeout: float) -> None:
        self.response = response
        self.tap: Callable[[bytes], None] | None = None  # Sees each chunk before the consumer.
        self.stats: Stats | None = None  # Of the relay that the consumer feeds, if it feeds one.
        self.encoding = response.headers.get("Content-Encoding", "").lower()
        self.is_compressed = bool(_COMPRESSION.search(self.encoding))
        self._content, self._idle_timeout = response.content, idle_timeout
        self._loop = asyncio.get_running_loop()
        self._failure: Reason | None = None
        # While the task waits: its consumer, and a future for whether that is ready for more.
        self._waiting: tuple[Consumer, asyncio.Future[bool]] | None = None
        self._paused = False
        self._position: int | None = 0  # How far the answer had come when it last moved.
        # It runs only inside `feed`, since the time that the client takes is not the upstream's.
        self._stall = Deadline(self._loop, partial(self.fail, Reason.TIMEOUT))
        self._patience = idle_timeout  # What was left of it when `feed` last returned.
        self._connected = False
        connection = response.connection
        if connection and (transport := connection.transport):
            inner = cast(asyncio.Protocol, transport.get_protocol())
            self._connected = True
            transport.set_protocol(_ObservedProtocol(inner, self._on_data, self._on_lost))
            connection.add_callback(partial(transport.set_protocol, inner))

    @property
    def has_ended(self) -> bool:
        """Whether the last byte has come, though it may be unread."""
        return self._content.is_eof()

    @property
    def is_short(self) -> bool:
        """Whether the whole body is here, and small, so that nothing is gained by streaming it."""
        return self.has_ended and self._content.total_bytes <= _SLICE_BYTES

    @property
    def ends_by_closing(self) -> bool:
        """Whether HTTP has no way to tell this body's end from a break."""
        headers = self.response.headers
        return not ("Content-Length" in headers or "Transfer-Encoding" in headers)

    async def feed(self, consume: Consumer) -> bool:
        """Feed `consume` until it is not ready (True), or until the body ends (False).

        Raises `BrokenStreamError` for a break or a stall, after every byte that came before it.
        """
        if self.tap:
            consume = partial(_tap_first, self.tap, consume)
        if self.has_ended:
            return await self._feed(consume)
        self._stall.set(self._loop.time() + self._patience)
        try:
            return await self._feed(consume)
        finally:
            self._patience = self._stall.at - self._loop.time()
            self._stall.set(inf)

    async def _feed(self, consume: Consumer) -> bool:
        content = self._content
        while not self._failure:
            if self._paused:
                self._paused = False
                return True
            broken = content.exception()
            # Every public read raises as soon as the connection breaks, with bytes still unread.
            read = content._read_nowait if broken else content.read_nowait
            if chunk := read(_SLICE_BYTES):
                is_ready = consume(chunk)
                self._see_movement()
                if not is_ready:
                    return True
                if len(chunk) == _SLICE_BYTES:
                    await asyncio.sleep(0)
            elif content.is_eof() and not broken:
                return False
            elif broken or not self._connected:
                self._failure = Reason.BROKEN
            elif not await self._wait(consume):
                return True
        raise BrokenStreamError(self._failure)

    async def linger(self, consume: Consumer) -> None:
        """Give a body whose last event has come a moment to end."""
        if not self._content.at_eof():
            with suppress(TimeoutError, BrokenStreamError):
                async with asyncio.timeout(LINGER_SECONDS):
                    await self.feed(consume)

    def pause(self) -> None:
        """Make `feed` return as if its consumer were not ready. A stall so far still counts."""
        self._paused = True
        self._wake()

    def fail(self, reason: Reason) -> None:
        """Make `feed` raise, unless the whole body is already here."""
        if not self.has_ended:
            self._failure = self._failure or reason
            self._wake()

    def close(self) -> None:
        """Close the connection, unless the body has ended and it is back in the pool."""
        self._stall.cancel()
        del self._stall  # It refers to this object, and only the collector frees a cycle.
        self.response.close()

    async def _wait(self, consume: Consumer) -> bool:
        woken = self._loop.create_future()
        self._waiting = consume, woken
        try:
            return bool(await woken)
        finally:
            self._waiting = None

    def _wake(self) -> None:
        if self._waiting and not self._waiting[1].done():
            self._waiting[1].set_result(True)

    def _on_data(self, size: int) -> None:
        if self._waiting is None:
            return
        (consume, woken), content = self._waiting, self._content
        if woken.done() or size > _SMALL_READ_BYTES or self.is_compressed or content.exception():
            return self._wake()
        try:
            if chunk := content.read_nowait():
                is_ready = consume(chunk)
                self._see_movement()
                if not is_ready:
                    return woken.set_result(False)
        except Exception as error:
            return woken.set_exception(error)
        if content.is_eof():
            woken.set_result(True)

    def _on_lost(self) -> None:
        self._connected = False
        self._wake()

    def _see_movement(self) -> None:
        """A chunk puts off the stall if it moved the answer on, or if the body is no answer."""
        position = self.stats.progress_frames if self.stats else None
        if position is None or position != self._position:
            self._position = position
            self._stall.at = self._loop.time() + self._idle_timeout
