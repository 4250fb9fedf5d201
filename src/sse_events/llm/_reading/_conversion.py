"""One response, from an upstream's frames to a writer, under the failure contract.

Invariants:
- A frame is converted whole before the next is looked at, so a failure harms nothing before it.
- `fail` and `_complete` are the only ways to a terminal, and each sets the outcome.
- Once the outcome is set, the writer is told nothing.
- An error's text is ours, or a bounded field of an error that the upstream itself reported.
"""

from contextlib import suppress
from typing import Any

from msgspec import ValidationError

from ..._backend import Frame
from ..._model import Disposition
from .._ending._failure import (
    Failure,
    FailureError,
    WrongShapeError,
    cause_of,
)
from .._ending._outcome import Outcome, Reason, outcome_for
from .._ending._overflow import CONTEXT_OVERFLOW
from .._ending._stray import see_framework_error
from .._json._codec import NotJSONError
from .._json._wire import Wire
from .._output._writer import Writer
from ._payloads import DONE, NotJSON, PayloadReader, Payloads
from ._reader import UpstreamReader

# What bad input can raise. The libraries' texts may quote it, so they are never passed on.
_FAULTS = (FailureError, NotJSONError, ValidationError, UnicodeError, RecursionError)
_SIZE_LIMIT = Disposition.SIZE_LIMIT  # Looked up once, because `convert` tests it for every chunk.


class Conversion:
    """Bad input never raises here. It fails the writer, and sets `outcome`."""

    def __init__(self, payloads: PayloadReader, reader: UpstreamReader, writer: Writer) -> None:
        self.outcome: Outcome | None = None
        self._payloads = payloads
        self._progress = payloads.progress
        self._judge = payloads.progress.judge
        self._reader = reader
        self._writer = writer

    def convert(self, payloads: Payloads) -> None:
        """Give the reader each payload of one chunk."""
        judge, reader, steps = self._judge, self._reader, self._reader.steps
        frame = None
        try:
            for payload, frame in payloads:
                if self.outcome is not None:
                    pass  # After the terminal, frames are only counted.
                elif judge.verdict is None and isinstance(payload, Wire):
                    reader.read(payload, frame)
                else:
                    self._read_ending_or_fault(payload, frame)
                if len(steps) == 1 and (rule := steps[0]):
                    self._payloads.learn(payload, frame, rule)
                else:
                    self._payloads.fast.forget()
                steps.clear()
        except _FAULTS as error:
            self.fail_for(error, frame)
        if self._payloads.disposition is _SIZE_LIMIT:
            self.fail(Failure.of(Reason.SIZE_LIMIT))

    def finish(self, cause: Reason | None = None, as_relay: bool = True) -> None:
        """The upstream's body ended, or stopped for `cause`. The answer may be whole even so."""
        if cause is None:
            self.convert(self._payloads.finish())
        if self.outcome is None:
            self._payloads.end(cause, as_relay)
            try:
                self._complete()
            except _FAULTS as error:
                self.fail_for(error)

    def read_body(self, body: bytes) -> None:
        """Read a response that was one JSON body, and not a stream."""
        try:
            if self.outcome is None:
                self._reader.read_body(body)
        except _FAULTS as error:
            self.fail_for(error)

    def fail(self, failure: Failure) -> None:
        if self.outcome is None:
            self.stop(failure.reason)
            self._progress.report_ending()
            self._progress.stats.saw_completion = False
            if self._reader.think_tags:
                with suppress(FailureError):  # It may be past the output limit.
                    self._reader.think_tags.flush()
            self._writer.fail(failure)
            if failure.code == CONTEXT_OVERFLOW and not self._writer.streams:
                self.outcome = Outcome(400, failure.reason)  # The status that clients look for.

    def stop(self, reason: Reason) -> None:
        """Read no more, and tell the writer nothing."""
        self._payloads.cancel()
        self._reader.steps.clear()  # A rule that is left there would make a reference cycle.
        self.outcome = self.outcome or outcome_for(reason)

    def fail_for(self, error: Exception, frame: Frame | None = None) -> None:
        """Fail for an error that was raised while a frame was read, in full or on the fast path."""
        if not isinstance(error, FailureError):
            error = WrongShapeError(cause_of(error))
        failure, judge = error.failure, self._judge
        if self.outcome is None and failure.reason is Reason.MALFORMED:
            if frame and frame.data and see_framework_error(judge, frame.data):
                return self.fail(judge.failure or failure)
            cause = error.cause if isinstance(error, WrongShapeError) else failure.message
            self._payloads.see_malformed(cause)
        self.fail(failure)

    def _read_ending_or_fault(self, payload: Any, frame: Frame) -> None:
        self._judge.raise_if_failed()
        if isinstance(payload, NotJSON):
            raise WrongShapeError(payload.cause)
        if isinstance(payload, Wire):
            self._reader.read(payload, frame)
            self._complete()
        elif payload is DONE:
            self._complete()
        elif self._reader.is_unknown_event(payload.value, frame):
            self._progress.see_skipped()
        else:
            raise WrongShapeError(payload.cause)

    def _complete(self) -> None:
        """The judge has its verdict. Closing the calls may still change it."""
        judge = self._judge
        judge.raise_if_failed()
        self._reader.close()
        judge.raise_if_failed()
        if self._reader.think_tags:
            self._reader.think_tags.flush()
        self._writer.complete(judge.finish_reason)
        self._progress.report_ending()
        self.outcome = outcome_for(judge.end())
