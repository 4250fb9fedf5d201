"""The relay that changes nothing. What it observes never stops or alters forwarding."""

import time
from collections.abc import Callable

from .._model import DEFAULT_MAX_FRAME_BYTES, Disposition
from ._reading._outcome import Reason, check_failure
from ._reading._payloads import PayloadReader
from ._relay import Relay


class Passthrough(Relay):
    """Returns every chunk as it came, and watches complete frames on the side.

    The limits bound only what is held for watching: past one, it stops watching.
    """

    def __init__(
        self,
        *,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._watcher = PayloadReader(None, max_frame_bytes, max_line_bytes, clock)
        self.stats = self._watcher.stats

    def feed(self, chunk: bytes) -> bytes:
        self._watcher.feed(chunk)
        return chunk

    def finish(self) -> bytes:
        self._watcher.finish()
        stats = self.stats
        if stats.disposition is Disposition.COMPLETE:
            self._watcher.account.see_clean_end()
        lacks_ending = stats.protocol and not stats.saw_terminal and not stats.stopped_watching
        if not stats.saw_error and (stats.disposition is Disposition.INCOMPLETE or lacks_ending):
            self._settle(Reason.TRUNCATED)
        self._settle(self._watcher.account.verdict() or Reason.COMPLETED)
        return b""

    def fail(self, reason: Reason) -> bytes:
        self._abandon(check_failure(reason))
        return b""

    def cancel(self) -> None:
        self._abandon(Reason.CANCELLED)

    def keepalive(self) -> bytes:
        return b""

    def _abandon(self, reason: Reason) -> None:
        self._watcher.cancel()
        self._settle(self._watcher.account.verdict() or reason)
