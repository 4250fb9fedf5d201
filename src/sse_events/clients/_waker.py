"""Ends another thread's blocked read, by shutting down the socket that it waits on.

On Windows a shutdown does not end the read by itself (CPython's bug 91913). It still tells the
server that we have left, and the read ends when the server hangs up in reply. Closing the socket
would be no cure: Winsock forbids that while another call is using it.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, Self

# What `fileno` raises with no descriptor behind it. http.client's is an AttributeError.
_NO_DESCRIPTOR = (OSError, ValueError, AttributeError)


class HasFileno(Protocol):
    def fileno(self) -> int: ...


def has_descriptor(source: HasFileno) -> bool:
    try:
        return source.fileno() >= 0
    except _NO_DESCRIPTOR:
        return False


class Waker:
    """Call it to shut down the socket under `source`, if that is still the stream's own."""

    def __init__(self, source: HasFileno) -> None:
        self._source: HasFileno | None = source
        self._lock = threading.RLock()  # Reentrant, because a signal handler may close.

    def disarm_on(self, response: object, release: str) -> Self:
        """Do nothing once the response's method `release` has returned the socket to a pool.

        A client calls it from inside the last read, so wrapping it is the only way to know in time.
        """
        original = getattr(response, release)

        def disarm_and_release() -> Any:
            with self._lock:
                self._source = None
            return original()

        setattr(response, release, disarm_and_release)
        return self

    def __call__(self) -> None:
        import socket

        # A socket that is already closed keeps no read waiting.
        with self._lock, suppress(*_NO_DESCRIPTOR):
            if (source := self._source) is None:
                return
            # A new socket object has no TLS state to take away from under the reader.
            try:
                sock = socket.socket(fileno=socket.dup(source.fileno()))
                release_descriptor: Callable[[], object] = sock.close
            except OSError:  # No descriptor is left, so borrow the reader's.
                sock = socket.socket(fileno=source.fileno())
                release_descriptor = sock.detach
            try:
                # Had the reader closed it meanwhile, the number might be another socket's.
                if has_descriptor(source):
                    # OpenSSL answers an end with an alert. If that cannot be written, some builds
                    # keep the error, and raise it from the thread's next read on any connection.
                    sock.shutdown(socket.SHUT_RDWR if os.name == "nt" else socket.SHUT_RD)
            finally:
                release_descriptor()
