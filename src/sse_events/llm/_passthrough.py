"""The relay that changes nothing. What it observes never stops or alters forwarding."""

import time
from collections.abc import Callable

from .._model import DEFAULT_MAX_FRAME_BYTES
from ._ending._outcome import Reason, check_failure
from ._relay import Relay
from ._watcher import Watcher


class Passthrough(Relay):
    """Returns every chunk as it came, and watches complete frames on the side.

    `path` is that of the POST which asked for the stream. It shows that a stream with no events
    should have been an answer. The limits bound only what is held for watching.
    """

    def __init__(
        self,
        *,
        path: str | None = None,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._watcher = Watcher(path, max_frame_bytes, max_line_bytes, clock)
        self._fast = self._watcher.fast
        self.stats = self._watcher.stats

    def feed(self, chunk: bytes) -> bytes:
        if not self._fast.feed(chunk):
            self._watcher.read(chunk)
        return chunk

    def finish(self) -> bytes:
        self.settle(self._watcher.end_as_relay(None))
        return b""

    def fail(self, reason: Reason) -> bytes:
        self.settle(self._watcher.end_as_relay(check_failure(reason)))
        return b""

    def cancel(self) -> None:
        self.settle(self._watcher.end_as_relay(Reason.CANCELLED))

    def keepalive(self) -> bytes:
        return b""
