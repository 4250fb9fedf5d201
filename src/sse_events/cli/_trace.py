"""Follows `inspect`'s input as it arrives, and keeps the facts that the findings need."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from .._http import IDLE_TIMEOUT
from ..llm import Reason
from ..llm._watcher import Watcher
from ._capture import HEAD_BYTES
from ._response import Response
from ._shell import ReadAhead, limits

# A burst is at least this many events within so many seconds, after a wait. The wait for the first
# byte has to be longer, because it includes connecting.
_BURST_EVENTS, _BURST_SECONDS = 3, 0.1
_WAIT, _FIRST_WAIT = 0.2, 0.5
_PAUSE = 0.002  # Reads that are this far apart were sent apart.


@dataclass
class Burst:
    time: float
    wait: float  # The seconds without a byte of the body before it.
    events: int = 0
    pauses: int = 0
    ends_inside_frame: bool = False


class Trace:
    """Yields each chunk. Times are seconds since the start, and `time` is the latest read's."""

    def __init__(self, reads: ReadAhead, response: Response, args: argparse.Namespace) -> None:
        self.response = response
        self.head = b""  # The start of the body.
        self.time = self.heard_at = self.moved_at = 0.0
        self.watcher = Watcher(response.path, clock=lambda: self.time, **limits(args))
        self.headers_at: float | None = None
        self.has_begun = False  # The input could be opened.
        self.was_stopped = False  # We stopped reading, and the stream had not ended.
        self._reads = reads
        self._max_time: float = args.max_time or inf
        self._body_at = 0.0
        self._bursts: list[Burst] = []

    def __iter__(self) -> Iterator[bytes]:
        while True:
            stall_at = self.moved_at + IDLE_TIMEOUT if self.watcher.is_answer else inf
            try:
                self.time, chunk = self._reads.take(min(stall_at, self._max_time))
            except TimeoutError:
                return self.stop()
            self.has_begun = True
            if self.time > self._max_time:
                return self.stop()
            if chunk is None:
                return None
            self.heard_at = self.time
            if self.headers_at is None:
                self.headers_at = self.time
            if chunk:
                self._see(chunk)
                if not self.response.is_refusal:
                    yield chunk
                elif len(self.head) == HEAD_BYTES:  # An error's body is only quoted.
                    return self.stop()

    def stop(self) -> None:
        self.has_begun = self.was_stopped = True
        self.time = min(self._reads.now(), self._max_time)

    @property
    def bursts(self) -> list[Burst]:
        """A fast model's events also come close together, but with pauses between them."""
        return [b for b in self._bursts if b.events >= max(_BURST_EVENTS, 2 * b.pauses + 1)]

    @property
    def interruption(self) -> Reason | None:
        """What to tell the judge of the end. A short run cannot wait for the idle timeout."""
        if not self.was_stopped:
            return Reason.BROKEN if self.response.broke else None
        has_stalled = self.time - self.moved_at >= min(IDLE_TIMEOUT, self.time / 2)
        return Reason.TIMEOUT if has_stalled else Reason.CANCELLED

    def _see(self, chunk: bytes) -> None:
        stats, bursts = self.watcher.stats, self._bursts
        wait, self._body_at = self.time - self._body_at, self.time
        if wait >= (_WAIT if self.head else _FIRST_WAIT):
            if bursts and bursts[-1].events < _BURST_EVENTS:
                bursts.pop()
            bursts.append(Burst(self.time, wait))
        self.head += chunk[: HEAD_BYTES - len(self.head)]
        events, progress = stats.events, stats.progress_frames
        self.watcher.feed(chunk)
        if stats.progress_frames != progress:
            self.moved_at = self.time
        if bursts and self.time - bursts[-1].time < _BURST_SECONDS:
            bursts[-1].events += stats.events - events
            bursts[-1].pauses += _PAUSE <= wait < _BURST_SECONDS
            bursts[-1].ends_inside_frame = not chunk.endswith((b"\n", b"\r"))
