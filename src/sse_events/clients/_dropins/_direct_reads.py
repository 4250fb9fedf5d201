# cython: language_level=3, annotation_typing=False, binding=False, auto_pickle=False
# cython: freethreading_compatible=True
"""Reads a body straight from an asyncio transport, in place of httpcore and anyio.

For each read, those two make a cancel scope and a timer, resume and pause the transport, and try a
TLS read that fails before the one that works. Here the transport stays on while the caller keeps
up, and one timer serves the whole body.

Only a read that goes well is done here. For a timeout, the end of the connection or a TLS fault,
the transport goes back to anyio and the client's own read runs, so the error is the client's own.

setup.py also compiles this file, as sse_events._direct_reads, so its imports are absolute.
"""

import asyncio
import ssl
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from math import inf
from typing import Any, NamedTuple

from anyio import BusyResourceError
from anyio.lowlevel import checkpoint_if_cancelled

from sse_events._deadline import Deadline

READ_BYTES = 64 * 1024  # As in httpcore. It is more than a TLS record holds.
# As in asyncio. With less, more would be left with the server, and lost if that resets.
SOCKET_BYTES = 256 * 1024


class Tls(NamedTuple):
    ssl_object: ssl.SSLObject
    incoming: ssl.MemoryBIO
    outgoing: ssl.MemoryBIO


class _PerThread(threading.local):
    def __init__(self) -> None:
        # Each read is copied out at once, so all the connections of a thread share this. Without a
        # buffer, asyncio allocates 256 KiB for every read. A loop can move to another thread
        # between two reads, so no reader may keep it.
        self.buffer = memoryview(bytearray(SOCKET_BYTES))


_per_thread = _PerThread()


class BaseReader:
    """Stands in for anyio's protocol on a transport, from the first wait until `detach`."""

    def __init__(
        self,
        transport: asyncio.Transport,
        tls: Tls | None,
        is_idle: Callable[[], bool],
        own_read: Callable[[int, float | None], Awaitable[bytes]],
    ) -> None:
        self.timeout: float | None = None  # For each read.
        self._transport = transport
        self._tls = tls
        self._is_idle = is_idle  # Whether anyio has no data, end or error waiting to be read.
        self._own_read = own_read
        self._own_protocol: Any = transport.get_protocol()
        self._loop = asyncio.get_running_loop()
        self._received: deque[bytes] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._deadline = Deadline(self._loop, self._on_timeout)
        self._due: float | None = None  # When the read under way times out.
        self._has_timed_out = False
        self._is_attached = False
        self._is_finished = False
        self._is_paused = True
        self._is_flooded = False  # Whether a large read has come since the last checkpoint.

    @property
    def has_unread(self) -> bool:
        return bool(self._received)

    async def read(self) -> bytes:
        """What the client's own read would return or raise."""
        if self._is_waiting():
            raise BusyResourceError("reading from")
        # anyio cancels only a task that it finds waiting, and it might never find a busy one so.
        await checkpoint_if_cancelled()
        self._is_flooded, self._due = False, None
        while isinstance(result := self.poll(), asyncio.Future):
            await result
        if result is not None:
            return result
        # The timer decides, and not the clock: a blocked loop learns late of what came in time.
        timeout, self._has_timed_out = 0 if self._has_timed_out else self.timeout, False
        return await self._own_read(READ_BYTES, timeout)

    def poll(self) -> "bytes | asyncio.Future[None] | None":
        """A read's bytes, or a future to wait for. None means that it is time to call `read`."""
        if not (self._is_attached or self._attach()) or (self._waiter and self._is_waiting()):
            return None
        tls, received = self._tls, self._received
        if tls is None:
            if received:
                self._due = None
                return received.popleft()
        else:
            while tls.incoming.pending or (received and tls.incoming.write(received.popleft())):
                try:
                    data = tls.ssl_object.read(READ_BYTES)
                except ssl.SSLWantReadError:  # Part of a record, or one with no data.
                    continue
                except ssl.SSLError as error:
                    _raise_at_next_read(tls.ssl_object, error)
                    self.detach()
                    return None
                self._due = None
                return data
            if tls.outgoing.pending:  # TLS has a reply to send, as in a renegotiation.
                self.detach()
                return None
        if self._due is None:
            if self._is_flooded:
                return None
            self._due = inf if self.timeout is None else self._loop.time() + self.timeout
        self._deadline.set(self._due)
        if self._is_paused:
            self._is_paused = False
            self._transport.resume_reading()
        self._waiter = asyncio.Future(loop=self._loop)
        return self._waiter

    def detach(self) -> None:
        """Give anyio its transport back for good, paused as it left it, with any unread bytes."""
        self._is_finished = True
        if not self._is_attached:
            return
        self._is_attached = False
        self._deadline.cancel()
        if not self._transport.is_closing():
            self._transport.pause_reading()
            self._transport.set_protocol(self._own_protocol)
        while self._received:
            self._own_protocol.data_received(self._received.popleft())
        self._wake()

    def _attach(self) -> bool:
        if self._is_finished or self._transport.is_closing() or not self._is_idle():
            return False
        self._transport.pause_reading()  # uvloop chooses how to read only when it resumes.
        self._transport.set_protocol(self)  # type: ignore[arg-type]
        self._is_attached = True
        return True

    def _is_waiting(self) -> bool:
        return self._waiter is not None and not self._waiter.done()

    def _wake(self) -> None:
        if self._waiter and self._is_waiting():
            self._waiter.set_result(None)

    def _on_timeout(self) -> None:
        if self._is_waiting():  # If not, the next wait sets the deadline again.
            self._has_timed_out = True
            self.detach()  # The client's own read has no time left, and raises.

    # The transport calls the rest.

    def get_buffer(self, sizehint: int) -> memoryview:
        return _per_thread.buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = _per_thread.buffer[:nbytes]
        while len(data) > READ_BYTES:
            self._received.append(data[:READ_BYTES].tobytes())
            data = data[READ_BYTES:]
        self._received.append(data.tobytes())
        waiter, self._waiter = self._waiter, None
        if waiter is None or waiter.done():  # The caller has fallen behind.
            self._is_paused = True
            self._transport.pause_reading()
        elif nbytes < READ_BYTES:
            _wake_at_once(waiter)
        else:
            self._is_flooded = True
            waiter.set_result(None)

    def eof_received(self) -> Any:
        self.detach()
        return self._own_protocol.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        if exc is None:  # The client closed it, and so would not have read these.
            self._received.clear()
        self.detach()
        self._own_protocol.connection_lost(exc)

    def pause_writing(self) -> None:
        self._own_protocol.pause_writing()

    def resume_writing(self) -> None:
        self._own_protocol.resume_writing()


class DirectReader(BaseReader, asyncio.BufferedProtocol):
    """asyncio needs this base class, which a compiled class cannot have."""


def _wake_at_once(waiter: "asyncio.Future[None]") -> None:
    """Run the waiting task now. A token would otherwise cost a second turn of the event loop."""
    callbacks = tuple(getattr(waiter, "_callbacks", None) or ())
    for callback, _ in callbacks:
        waiter.remove_done_callback(callback)
    waiter.set_result(None)
    for callback, context in callbacks:
        try:
            context.run(callback, waiter)
        except (SystemExit, KeyboardInterrupt) as error:
            # They must stop the loop. From here, uvloop would take them for a fault of the socket.
            waiter.get_loop().call_soon(_raise, error)


def _raise(error: BaseException) -> None:
    raise error


def _raise_at_next_read(ssl_object: ssl.SSLObject, error: ssl.SSLError) -> None:
    """OpenSSL reports a fault only once, and the client's own read has to meet it."""

    def read(*args: object) -> bytes:
        del vars(ssl_object)["read"]
        raise error

    vars(ssl_object)["read"] = read
