"""The guard: a response whose LLM answer is cut, fails or stalls raises, whoever parses it.

`Watcher` judges the answer. The guard only keeps time, and decides when the caller is told.
"""

import re
from collections.abc import Iterator
from math import inf

from ...llm._answer._retryable import is_retryable as is_worth_retrying
from ...llm._ending._outcome import Reason
from ...llm._watcher import Watcher
from .._failures import is_retryable
from ._callers import Caller

# How long a body may go on after its answer has failed. What follows an error often explains it,
# as `response.failed` does, and a library may raise an error of its own for that.
_LINGER_SECONDS = 1.0
# A stream that was not asked of a model's API has this long to show that it is an answer.
_MAX_UNKNOWN_BYTES = 2**20
_find_done = re.compile(rb"(?<![^\r\n])data: ?\[DONE\]").search
_DONE_BYTES = len(b"\ndata: [DONE]")


class Guard:
    """Follows one response, and does no I/O. It needs no timer: each heartbeat gives it a turn.

    Give it each chunk to `see`, until the body ends or `is_over` is true. Then iterate `end`.
    """

    def __init__(self, caller: Caller, path: str | None, idle_timeout: float | None) -> None:
        self.is_over = False  # Whether the rest of the body is not to be read.
        self._watcher = Watcher(path)
        self._caller = caller
        self._idle_timeout = inf if idle_timeout is None else idle_timeout
        self._idle_seconds = 0.0
        self._progress: int | None = 0
        self._cause: Reason | None = None
        self._has_let_go = False  # Whether the stream is one that it cannot judge.
        self._tail: bytes | None = None  # Once the answer has failed, the last bytes that came.

    @property
    def has_answer(self) -> bool:
        """Whether the stream is an answer that it can judge."""
        return self._watcher.is_answer and not self._has_let_go

    def see(self, chunk: bytes, waited: float) -> bytes:
        """What to deliver of a chunk, for which the caller has waited so many seconds."""
        watcher = self._watcher
        if self._has_let_go:
            return chunk
        if self._tail is not None:
            self._idle_seconds += waited
            return self._after_failure(chunk)
        if not watcher.take(chunk):
            watcher.read(chunk)
            if self._cannot_judge():
                self._has_let_go = True
                watcher.end(Reason.CANCELLED)  # It drops the bytes that it holds.
                return chunk
            if watcher.failure:
                self._idle_seconds = 0.0
                return self._after_failure(chunk)
        progress = watcher.stats.progress_frames
        if progress != self._progress or progress is None:
            self._progress, self._idle_seconds = progress, 0.0
        else:
            # One long wait proves nothing. The process may have been held up, with the rest of the
            # answer in the socket behind this chunk.
            self._idle_seconds += min(waited, self._idle_timeout / 2)
            if self._idle_seconds >= self._idle_timeout:
                self.is_over, self._cause = True, Reason.TIMEOUT
        return chunk

    def _cannot_judge(self) -> bool:
        watcher, stats = self._watcher, self._watcher.stats
        if watcher.is_answer:
            return stats.stopped_watching  # A frame was too large, which is no fault of the answer.
        return watcher.is_foreign or stats.bytes > _MAX_UNKNOWN_BYTES

    def _after_failure(self, chunk: bytes) -> bytes:
        """Withhold `[DONE]`: a reader stops there, and would never be told."""
        tail, failure = self._tail or b"", self._watcher.failure
        recent = tail + chunk
        self._tail = recent[-_DONE_BYTES:]
        if done := _find_done(recent):
            self.is_over = True
            return chunk[: max(done.start() - len(tail), 0)]
        if failure and failure.reason is Reason.TRUNCATED:  # By a `[DONE]` that began earlier.
            self.is_over = True
            return b""
        self.is_over = self._idle_seconds >= min(_LINGER_SECONDS, self._idle_timeout)
        return chunk

    def excuses(self, error: Exception) -> bool:
        """Whether the connection failed only after the whole answer had come."""
        self._cause = Reason.BROKEN
        return self.has_answer and is_retryable(error) and not self._watcher.end(Reason.BROKEN)

    def end(self) -> Iterator[bytes]:
        """Yield any last bytes, and raise unless the answer is whole or the stream is no answer."""
        failure = None if self._has_let_go else self._watcher.end(self._cause)
        if failure is None:
            return
        if failure.reason is Reason.TIMEOUT:
            raise self._caller.timeout(f"the answer did not move for {self._idle_timeout:g} s")
        if failure.reason is Reason.UPSTREAM_ERROR and self._caller.reads_last_frame:
            yield b"\n\n"  # The library may then raise its own error, as it does at a body's end.
        is_cut = failure.reason is Reason.TRUNCATED
        raise self._caller.broken_connection(
            None if is_cut else f"the answer failed: {failure.message[:1000]!r}",
            discarded_bytes=self._watcher.stats.discarded_bytes,
            retryable=is_worth_retrying(failure.reason, failure.code, failure.type),
            code=failure.code,
            type=failure.type,
        )
