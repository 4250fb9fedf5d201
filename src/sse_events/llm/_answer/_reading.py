"""One answer, read a frame at a time and without I/O. Both streams drive this."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, cast

from ..._backend import Frame
from ..._errors import IncompleteStreamError, SizeLimitError
from ..._streams._base import DONE, SKIP, Signal
from .._chat_upstream._reader import ChatReader
from .._converting._conversion import Conversion, UpstreamReader
from .._converting._failure import Failure, FailureError
from .._converting._options import ReplyOptions
from .._converting._output import OutputLimit
from .._protocol._json import loads
from .._protocol._sparse import Head
from .._reading._outcome import Reason
from .._reading._outline import OUTLINE, recognise
from .._reading._payloads import PayloadReader
from .._responses_upstream._reader import ResponsesReader
from ._history import chat_history, responses_history
from ._values import Answer, AnswerError, Delta, FinishReason, Usage
from ._writer import AnswerWriter

# So many events may come before one that shows the protocol. Heartbeats do not count.
MAX_UNKNOWN_EVENTS = 16

_NO_REQUEST = ReplyOptions()
_HEARTBEATS = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")
_OTHER_PROTOCOLS = {
    "anthropic": "Anthropic's Messages API",
    "gemini": "Gemini's own API",
    "completions": "the older Completions API",
}
_NO_LLM = Failure(Reason.MALFORMED, "This is not an LLM's Chat Completions or Responses stream.")
_NO_EVENT = Failure(Reason.TRUNCATED, "No event came: the stream was cut, or is not an LLM's.")
_UNREADABLE = Failure.of(Reason.MALFORMED), Failure.of(Reason.TRUNCATED)
_CLOSED = Failure(Reason.CANCELLED, "The stream was closed before the answer ended.")


def _protocol_of(value: Any, event: str) -> str | None:
    match value:
        case {"choices": Head({"text": _} as choice)} if "delta" not in choice:
            return "completions"
        case {"choices": Head({"message": _})}:
            return "chat"
    return recognise(value, event)


class AnswerReading:
    """`queue` has the deltas that nobody has taken. Bad input never raises before `result`."""

    def __init__(self, max_output_bytes: int | None) -> None:
        self.queue: deque[Delta] = deque()
        self._max_output_bytes = max_output_bytes
        self._is_recognised = False
        self._unknown_events = 0
        self._terminal: Frame | None = None
        self._cause: Exception | None = None  # The error of framing that ended the stream.
        self._result: Answer | AnswerError | None = None
        # Until an event shows the protocol, either reader would do: they skip and fail alike.
        self._follow(ChatReader)

    @property
    def has_ended(self) -> bool:
        return self._conversion.outcome is not None

    def read(self, frame: Frame) -> Signal | Literal[True]:
        """A stream's mapper: true if deltas may be waiting, and `DONE` at the upstream's terminal.

        A failure before the terminal is raised as `StopReading`, so that nothing more is awaited.
        """
        try:
            if self._take_fast(frame):
                return True
            if not self._is_recognised and frame.data:
                self._recognise(frame)
            self._conversion.read((frame,))
        except FailureError as error:
            self._conversion.fail(error.failure)
        if not self.has_ended:
            return True if self.queue else SKIP
        if self._payloads.progress.verdict is None:
            raise StopReading
        self._terminal = frame
        return DONE

    def finish(self, ran_out: bool) -> None:
        """The frames ended, because the source did or because the stream was closed."""
        if ran_out:
            self._conversion.finish()
        else:
            self._conversion.fail(_CLOSED)

    def absorb(self, error: BaseException) -> bool:
        """The frames ended with an error. Return whether it is ours, and so part of the result."""
        if isinstance(error, SizeLimitError | IncompleteStreamError):
            self._cause = error
            is_cut = isinstance(error, IncompleteStreamError)
            self._conversion.fail(Failure.of(Reason.TRUNCATED if is_cut else Reason.SIZE_LIMIT))
        elif not isinstance(error, StopReading):
            is_broken = isinstance(error, Exception)
            self._conversion.fail(Failure.of(Reason.BROKEN) if is_broken else _CLOSED)
            return False
        return True

    def raise_if_failed(self) -> None:
        if self._writer.failure:
            self.result()

    def result(self) -> Answer:
        """The answer, once the reading has ended. Raises `AnswerError` if there is none."""
        if self._result is None:
            failure = self._writer.failure
            self._result = self._error(failure) if failure else self._whole_answer()
        if isinstance(self._result, AnswerError):
            raise self._result.with_traceback(None) from self._cause
        return self._result

    def _follow(self, reader_type: type[UpstreamReader]) -> None:
        self._payloads = payloads = PayloadReader(reader_type.protocol, None, None, time.monotonic)
        self._take_fast = payloads.take_fast
        limit = OutputLimit(self._max_output_bytes)
        self._writer = AnswerWriter(_NO_REQUEST, payloads.progress, limit, self.queue)
        reader = reader_type(_NO_REQUEST, payloads.progress, limit, self._writer)
        self._conversion = Conversion(payloads, reader, self._writer)

    def _recognise(self, frame: Frame) -> None:
        value = None
        with suppress(ValueError):
            value = loads(frame.data or b"", OUTLINE)
        protocol = _protocol_of(value, frame.event or "")
        if other := _OTHER_PROTOCOLS.get(protocol or ""):
            message = f"This is a stream of {other}, not of Chat Completions or Responses."
            raise FailureError(Failure(Reason.MALFORMED, message))
        if protocol == "responses":
            self._follow(ResponsesReader)
        self._is_recognised = protocol is not None
        kind = value.get("type") if isinstance(value, dict) else None
        if not (protocol or frame.event in _HEARTBEATS or kind in _HEARTBEATS):
            self._unknown_events += 1
            if self._unknown_events > MAX_UNKNOWN_EVENTS:
                raise FailureError(_NO_LLM)

    def _error(self, failure: Failure) -> AnswerError:
        if not self._is_recognised and failure in _UNREADABLE:
            failure = _NO_LLM if self._unknown_events else _NO_EVENT
        return AnswerError(failure.reason, failure.message, failure.code, self._partial_answer())

    def _partial_answer(self) -> Answer:
        writer, progress, stats = self._writer, self._payloads.progress, self._payloads.stats
        usage = Usage(*[getattr(stats, name) for name in Usage._fields])
        return Answer(
            text=writer.text("text"),
            reasoning=writer.text("reasoning"),
            refusal=writer.text("refusal"),
            usage=None if usage == Usage() else usage,
            id=progress.response_id or None,
            model=progress.model or None,
        )

    def _whole_answer(self) -> Answer:
        writer, progress = self._writer, self._payloads.progress
        calls = writer.whole_calls()
        reason = cast(FinishReason, progress.finish_reason or "stop")
        answer = replace(
            self._partial_answer(),
            calls=[call for call, _ in calls],
            finish_reason="tool_calls" if calls and reason == "stop" else reason,
        )
        if progress.protocol == "chat":
            history = chat_history(answer, writer.reasoning().state(answer.reasoning))
        else:
            custom_ids = {call.id for call, is_custom in calls if is_custom}
            terminal = (self._terminal and self._terminal.data) or b""
            history = responses_history(answer, custom_ids, writer.carried, terminal)
        answer.history.extend(history)
        return answer


class StopReading(Exception):
    """Ends a stream's view at once, where `DONE` would wait for the end of the body."""
