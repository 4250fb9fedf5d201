"""Tells from a stream's first events which protocol it is, or why it is none that we read."""

from typing import Any

from ..._backend import Frame
from .._chat._progress import CHAT
from .._ending._failure import Failure, FailureError
from .._ending._outcome import Reason
from .._json._codec import loads
from .._json._sparse import Head
from .._protocols import OUTLINE, PROTOCOLS, recognise
from .._reading._protocol import Protocol
from .._reading._reader import AnswerReader

# This many events may come before one that shows the protocol. Heartbeats do not count.
MAX_UNKNOWN_EVENTS = 16

_HEARTBEATS = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")
_READABLE = "Chat Completions, Responses, Anthropic's Messages or Gemini"
_NO_LLM = Failure(Reason.MALFORMED, f"This is not an LLM's stream of {_READABLE}.")
_COMPLETIONS = Failure(
    Reason.MALFORMED, f"This is a stream of the older Completions API, not of {_READABLE}."
)
_NO_ANSWER = Failure(
    Reason.TRUNCATED, "The stream ended before an answer began: it was cut, or is not an LLM's."
)


def _protocol_of(value: Any, event: str) -> Protocol | None:
    match value:
        case {"choices": Head(dict() as choice)}:
            if "delta" in choice or ("message" in choice and "text" not in choice):
                return CHAT
            if "text" in choice:
                raise FailureError(_COMPLETIONS)
    return recognise(value, event)


class Recognition:
    def __init__(self) -> None:
        self.reader_type: type[AnswerReader] | None = None
        self._unknown_events = 0
        self._is_foreign = False  # The latest event is like nothing that an LLM's server sends.

    def see(self, frame: Frame) -> None:
        """Raises `FailureError` once the stream is known to be another kind."""
        if not (data := frame.data):
            return
        try:
            value = loads(data, OUTLINE)
        except ValueError:
            value = None
        protocol = _protocol_of(value, frame.event or "")
        self._is_foreign = False
        if protocol:
            self.reader_type = PROTOCOLS[protocol]
            return
        kind = value.get("type") if isinstance(value, dict) else None
        if frame.event in _HEARTBEATS or kind in _HEARTBEATS:
            return
        is_broken_object = value is None and data.lstrip().startswith(b"{")
        self._is_foreign = not (
            is_broken_object or (isinstance(value, dict) and "choices" in value)
        )
        self._unknown_events += 1
        if self._unknown_events > MAX_UNKNOWN_EVENTS:
            raise FailureError(_NO_LLM)

    def explain(self, failure: Failure) -> Failure:
        """The same reason, with a better message if no event has shown the protocol."""
        if self._is_foreign and failure == Failure.of(Reason.MALFORMED):
            return _NO_LLM
        if self.reader_type is None and failure == Failure.of(Reason.TRUNCATED):
            return _NO_ANSWER
        return failure
