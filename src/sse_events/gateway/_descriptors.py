"""File descriptors, of which a stream takes two."""

import errno
import os
import socket
import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource

EXHAUSTED = {errno.EMFILE, errno.ENFILE}


def prepare() -> None:
    """Allow as many as the system does, and keep sockets off the standard three."""
    if sys.platform != "win32":
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # The usual soft limit is 1,024 or less.
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    # If standard output were closed, the log would go to the first socket to take its number.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def shortage(error: OSError) -> str | None:
    """The system's words, if a lack of descriptors is why a connection failed."""
    if error.errno not in EXHAUSTED:
        try:  # Out of descriptors, a resolver reports an unknown name instead, so probe.
            socket.socket().close()
        except OSError as probed:
            error = probed
    return os.strerror(error.errno) if error.errno and error.errno in EXHAUSTED else None
