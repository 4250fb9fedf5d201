"""The guard: a response whose LLM answer is cut, fails or stalls raises, whoever parses it.

`Watcher` judges the answer. The guard only keeps time, and decides when the caller is told.
"""

from collections.abc import Iterator
from math import inf

from ..._backend import Assembler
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
_TAIL_BYTES = 32  # More than the line of a `[DONE]`.


class Guard:
    """Follows one response, and does no I/O. It needs no timer: each heartbeat gives it a turn.

    Give it each chunk to `see`, until the body ends or `is_over` is true. Then iterate `end`.
    """

    def __init__(self, caller: Caller, path: str | None, idle_timeout: float | None) -> None:
        self.is_over = False  # Whether the rest of the body is not to be read.
        self._watcher = Watcher(path)
        # Any other stream may go on after a whole answer, as an agent's does.
        self._is_one_answer = self._watcher.is_answer
        self._caller = caller
        self._idle_timeout = inf if idle_timeout is None else idle_timeout
        self._idle_seconds = 0.0
        self._progress: int | None = 0
        self._has_let_go = False  # Whether the rest of the stream is none of its business.
        self._has_failed = False
        self._tail = b""  # The last bytes that the watcher read in full.

    @property
    def has_answer(self) -> bool:
        return self._watcher.is_answer and not self._has_let_go

    def see(self, chunk: bytes, waited: float) -> bytes:
        """What to deliver of a chunk, for which the caller has waited so many seconds."""
        watcher = self._watcher
        if self._has_let_go:
            return chunk
        if self._has_failed:
            self._idle_seconds += waited
            return self._after_failure(chunk)
        if not watcher.fast.feed(chunk):
            self._read(chunk)
            if watcher.failure:
                self._has_failed, self._idle_seconds = True, 0.0
                return self._after_failure(chunk)
            self._keep_tail(chunk)
        progress = watcher.stats.progress_frames
        if progress != self._progress or progress is None:
            self._progress, self._idle_seconds = progress, 0.0
        else:
            # One long wait proves nothing. The process may have been held up, with the rest of the
            # answer in the socket behind this chunk.
            self._idle_seconds += min(waited, self._idle_timeout / 2)
            if self._idle_seconds >= self._idle_timeout:
                self.is_over = bool(watcher.end(Reason.TIMEOUT)) or self._is_one_answer
                self._has_let_go = not self.is_over
        return chunk

    def _read(self, chunk: bytes) -> None:
        watcher = self._watcher
        watcher.read(chunk)
        if not watcher.is_answer:
            if watcher.is_foreign or watcher.stats.bytes > _MAX_UNKNOWN_BYTES:
                self._has_let_go = True
                watcher.end(Reason.CANCELLED)  # It drops the bytes that it holds.
        elif not watcher.is_closed and (
            watcher.stats.stopped_watching or self._find_done(chunk) is not None
        ):
            watcher.end()  # A reader of lines does not wait for the blank line after `[DONE]`.

    def _after_failure(self, chunk: bytes) -> bytes:
        """Withhold `[DONE]`: a reader stops there, and would never be told."""
        done = self._find_done(chunk)
        self._keep_tail(chunk)
        has_lingered = self._idle_seconds >= min(_LINGER_SECONDS, self._idle_timeout)
        self.is_over = has_lingered or done is not None
        return chunk[:done]

    def _find_done(self, chunk: bytes) -> int | None:
        """How much of the chunk comes before a line that says `[DONE]`, if there is one."""
        if b"[DONE]" not in (recent := self._tail + chunk):
            return None
        end = 0
        for frame in Assembler(None).feed(recent + b"\n\n"):
            start, end = end, end + len(frame.raw)
            for raw, name, value in frame.lines:
                is_whole_line = start or len(self._tail) < _TAIL_BYTES
                if is_whole_line and name == b"data" and value.lstrip().startswith(b"[DONE]"):
                    return max(start - len(self._tail), 0)
                start += len(raw)
        return None

    def _keep_tail(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def excuses(self, error: Exception) -> bool:
        """Whether the connection failed only after the whole answer had come."""
        is_last_word = self._is_one_answer and self.has_answer
        return is_last_word and is_retryable(error) and not self._watcher.end(Reason.BROKEN)

    def end(self) -> Iterator[bytes]:
        """Yield any last bytes, and raise unless the answer is whole or the stream is no answer."""
        failure = None if self._has_let_go else self._watcher.end()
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
