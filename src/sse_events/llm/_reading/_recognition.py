"""The one recogniser. It tells from a stream's first events whether it is an answer, and whose."""

from collections.abc import Iterable
from typing import Any

from ..._backend import Frame
from .._ending._errors import is_error, is_framework_error, outline_with, reports_error
from .._ending._failure import Failure
from .._ending._outcome import Reason
from .._json._codec import BOM, is_blank, loads
from .._json._sparse import Head, scalars
from ._protocol import HEARTBEATS, Protocol, is_plain_heartbeat

# This many events may come before one that shows the protocol. Heartbeats do not count.
MAX_UNKNOWN_EVENTS = 16

_OUTLINE = outline_with(**scalars("usage", "choices"))
NOT_AN_ANSWER = Failure(
    Reason.MALFORMED, "This is not an LLM's stream, in any protocol that we read."
)
_NOT_A_STREAM = Failure(
    Reason.MALFORMED,
    "This is JSON, and not an event stream. Ask for a stream, and for Server-Sent Events.",
)
_NOT_BEGUN = Failure(Reason.TRUNCATED, "The stream ended before an answer began.")


class Recogniser:
    """`is_expected` says that the request asked for an answer."""

    def __init__(self, protocols: Iterable[Protocol], is_expected: bool) -> None:
        self.protocol: Protocol | None = None
        self.is_expected = is_expected
        self.saw_foreign_event = False  # One like nothing that an LLM's server sends.
        self.is_json = False  # The body is JSON, where events should be.
        self._protocols = protocols
        self._unknown_events = 0

    @property
    def is_answer(self) -> bool:
        return self.protocol is not None or (self.is_expected and not self.saw_foreign_event)

    @property
    def has_given_up(self) -> bool:
        return self._unknown_events > MAX_UNKNOWN_EVENTS

    def see(self, frame: Frame, data: bytes | None) -> Protocol | None:
        """Return the protocol, if this frame shows it. Its `data` is a copy, so it is passed in."""
        event = frame.event
        if data is None:
            self.is_json |= frame.raw.lstrip(BOM).lstrip()[:1] in (b"{", b"[")
        elif not self.has_given_up and data.strip() not in (b"", b"[DONE]"):
            # Each protocol reads its own outline, so that none can change what another sees.
            for protocol in self._protocols:
                if protocol.recognises(_decode(data, protocol.outline), event, self.is_expected):
                    self.protocol = protocol
                    return protocol
            self._see_unknown(_decode(data, _OUTLINE), data, event)
        return None

    def explain(self, failure: Failure) -> Failure:
        """The failure of a stream, or its cause if no event has shown the protocol."""
        is_cut = failure.reason is Reason.TRUNCATED
        if self.protocol or not (is_cut or failure.reason is Reason.MALFORMED):
            return failure
        if self.saw_foreign_event:
            return NOT_AN_ANSWER
        return _NOT_A_STREAM if self.is_json else _NOT_BEGUN if is_cut else failure

    def _see_unknown(self, outline: Any, data: bytes, event: str | None) -> None:
        fields = outline if isinstance(outline, dict) else {}
        is_empty = event in (None, "message") and is_blank(data)
        is_named = event in HEARTBEATS or fields.get("type") in HEARTBEATS
        if is_empty or is_named or is_plain_heartbeat(event, data):
            return
        self._unknown_events += 1
        is_report = (
            event == "error"
            or is_error(fields.get("error"))
            or reports_error(outline, data, is_llm=self.is_expected)
            or is_framework_error(outline, in_data=True)
        )
        is_broken = outline is None and data.lstrip().startswith(b"{")
        has_no_output = fields.get("usage") == {} or (
            "choices" in fields and not (isinstance(fields["choices"], Head) and fields["choices"])
        )
        is_preamble = str(fields.get("type")).startswith("codex.")  # Its limits, before an answer.
        is_ours = is_report or is_broken or has_no_output or is_preamble
        self.saw_foreign_event |= self.has_given_up or not is_ours


def _decode(data: bytes, decoder: Any) -> Any:
    try:
        return loads(data, decoder)
    except ValueError:
        return None
