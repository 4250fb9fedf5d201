"""The failure contract of both converters.

Invariants:
- A frame is converted whole before the next is looked at, so a failure harms nothing before it.
- `_fail` and `_complete` are the only ways to a terminal, and each sets the outcome.
- Once the outcome is set, nothing is written.
- An error's text is ours, or a bounded field of an error that the upstream itself reported.
"""

import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import ValidationError

from ..._backend import Frame
from ..._model import DEFAULT_MAX_FRAME_BYTES, Disposition, check_limit
from .._protocol._common import Wire
from .._protocol._json import ANY, BOM, NotJSONError, loads
from .._reading._outcome import Reason, check_failure
from .._reading._payloads import DONE, PayloadReader, WrongShape, error_field
from .._relay import Relay
from ._failure import Failure, FailureError, WrongShapeError, reported_failure
from ._options import ReplyOptions
from ._writer import Writer

DEFAULT_MAX_OUTPUT_BYTES = 64 * 1024 * 1024

# What bad input can raise. The libraries' texts may quote it, so they are never passed on.
_FAULTS = (FailureError, NotJSONError, ValidationError, UnicodeError, RecursionError)

W = TypeVar("W", bound=Writer)


def _failure_for(error: Exception) -> Failure:
    return error.failure if isinstance(error, FailureError) else Failure.of(Reason.MALFORMED)


class Converter(Relay, Generic[W]):
    """A subclass reads the upstream's protocol, and its writer owns the client's."""

    _protocol: ClassVar[str]
    _writer: W

    def __init__(
        self,
        *,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        clock: Callable[[], float] = time.monotonic,
        _client: ReplyOptions | None = None,
    ) -> None:
        self._watcher = PayloadReader(self._protocol, max_frame_bytes, max_line_bytes, clock)
        self._account = self._watcher.account
        self.stats = self._watcher.stats
        self._max_output = check_limit("max_output_bytes", max_output_bytes)
        # With a request behind it, the upstream may answer with one JSON body and no frames.
        self._may_be_body = _client is not None
        self._body: bytearray | None = None
        self._start(_client or ReplyOptions())

    @abstractmethod
    def _start(self, client: ReplyOptions) -> None:
        """Make the writer, and the state of one response."""

    @abstractmethod
    def _convert(self, payload: Any, frame: Frame) -> None:
        """Convert one payload, which the watcher has already seen."""

    @abstractmethod
    def _convert_body(self, body: bytes) -> None:
        """Convert a response that was not streamed."""

    @abstractmethod
    def _is_unknown_event(self, payload: Any, frame: Frame) -> bool:
        """Whether a payload of the wrong shape is an event type that we do not know."""

    @abstractmethod
    def _close_output(self) -> None:
        """Write what was held back for the end, and the terminal."""

    def feed(self, chunk: bytes) -> bytes:
        if not (self._may_be_body and self._collect_body(chunk)):
            self._watcher.feed(chunk, self._hear)
            if self.stats.stopped_watching:
                self._fail(Failure.of(Reason.SIZE_LIMIT))
        return self._writer.take()

    def finish(self) -> bytes:
        self._watcher.finish(self._hear)
        if self._outcome is None:
            try:
                self._read_end()
            except _FAULTS as error:
                self._fail(_failure_for(error))
        return self._writer.take()

    def fail(self, reason: Reason) -> bytes:
        self._fail(Failure.of(check_failure(reason)))
        return self._writer.take()

    def cancel(self) -> None:
        self._watcher.cancel()
        self._settle(Reason.CANCELLED)

    def keepalive(self) -> bytes:
        if self._outcome is None:
            self._writer.keepalive()
        return self._writer.take()

    def _hear(self, payload: Any, frame: Frame) -> bool:
        if self._outcome is not None:
            return False  # After the terminal, frames are only counted.
        try:
            if isinstance(payload, Wire) and not self.stats.saw_terminal:
                self._convert(payload, frame)
            else:
                self._hear_unusual(payload, frame)
        except _FAULTS as error:
            self._fail(_failure_for(error))
            return True
        return False

    def _hear_unusual(self, payload: Any, frame: Frame) -> None:
        self._raise_if_reported(frame.data or error_field(frame))
        if isinstance(payload, Wire):
            self._convert(payload, frame)
            self._complete()
        elif payload is DONE:
            self._complete()
        elif isinstance(payload, WrongShape) and self._is_unknown_event(payload.value, frame):
            self.stats.skipped += 1
        else:
            raise WrongShapeError

    def _raise_if_reported(self, data: bytes) -> None:
        if self.stats.saw_error:
            raise FailureError(reported_failure(loads(data, ANY)))

    def _collect_body(self, chunk: bytes) -> bool:
        """Hold the chunk if the upstream is answering with one JSON object."""
        if self._body is None:
            first = bytes(chunk).lstrip(BOM).lstrip()[:1]
            if first != b"{":
                self._may_be_body = not first
                return False
            self._body = bytearray()
            self._watcher.finish()
            self.stats.disposition, self.stats.discarded_bytes = Disposition.COMPLETE, 0
        self._watcher.feed(chunk)
        if len(self._body) + len(chunk) > self._max_output:
            self._fail(Failure.of(Reason.OUTPUT_LIMIT))
        if self._outcome is None:
            self._body += chunk
        return True

    def _read_end(self) -> None:
        if self._body is not None:
            self._convert_body(bytes(self._body).lstrip(BOM))
        elif self.stats.disposition is Disposition.COMPLETE:
            self._account.see_clean_end()
        self._complete()

    def _complete(self) -> None:
        verdict = self._account.verdict()
        if verdict is None:
            raise FailureError(Failure.of(Reason.TRUNCATED))
        self._close_output()
        self._settle(verdict)

    def _fail(self, failure: Failure) -> None:
        if self._outcome is None:
            self._settle(failure.reason)
            self.stats.saw_completion = False
            self._watcher.cancel()
            self._writer.fail(failure)
