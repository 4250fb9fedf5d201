"""The relay that changes nothing. What it observes never stops or alters forwarding."""

import time
from collections.abc import Callable

from .._model import DEFAULT_MAX_FRAME_BYTES, Disposition
from ._ending._outcome import Reason, check_failure
from ._protocols import UNKNOWN, recognise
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
        self._payloads = PayloadReader(UNKNOWN, max_frame_bytes, max_line_bytes, clock, recognise)
        self._fast = self._payloads.fast
        self.stats = self._payloads.stats

    def feed(self, chunk: bytes) -> bytes:
        if not self._fast.feed(chunk):
            reader = self._payloads
            for payload, frame in reader.feed(chunk):
                reader.learn(payload, frame, reader.protocol.watching)
        return chunk

    def finish(self) -> bytes:
        for _ in self._payloads.finish():
            pass  # Progress has seen it.
        progress, disposition = self._payloads.progress, self._payloads.disposition
        if disposition is Disposition.COMPLETE:
            progress.see_clean_end()
        watched = progress.needs_terminal and disposition is not Disposition.SIZE_LIMIT
        lacks_ending = watched and progress.verdict is None
        if not progress.failed and (disposition is Disposition.INCOMPLETE or lacks_ending):
            self.settle(Reason.TRUNCATED)
        self.settle(progress.verdict or Reason.COMPLETED)
        return b""

    def fail(self, reason: Reason) -> bytes:
        self._abandon(check_failure(reason))
        return b""

    def cancel(self) -> None:
        self._abandon(Reason.CANCELLED)

    def keepalive(self) -> bytes:
        return b""

    def _abandon(self, reason: Reason) -> None:
        self._payloads.cancel()
        self.settle(self._payloads.progress.verdict or reason)
