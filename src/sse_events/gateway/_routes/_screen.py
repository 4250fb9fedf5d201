"""Keeps the gateway's secrets out of an error that comes in a body with the status 200.

A successful body must stay as it is, and only a whole frame shows whether it is an error. So the
start of a frame waits here for its end, before which no client could use it anyway.
"""

from ...llm import Relay
from .._telemetry._redaction import Secrets
from ._forwarding import MAX_ERROR_BYTES

_BLANK_LINES = b"\n\n", b"\n\r\n", b"\r\r"


class Screen:
    def __init__(self, secrets: Secrets, relay: Relay, *, has_length: bool, is_error: bool) -> None:
        """`has_length` says that the client has been told the body's length."""
        self._secrets, self._relay, self._has_length = secrets, relay, has_length
        self._is_error = is_error  # Whether that is known before the relay says so.
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """The bytes that may go out now. The relay must have been fed `chunk`."""
        if not self._held and chunk.endswith(_BLANK_LINES) and not self._has_failed():
            return chunk
        held, start = self._held, max(len(self._held) - 2, 0)
        held += chunk
        # A frame waits until the relay has judged it, which is at its own limit at the latest.
        is_long = len(held) > MAX_ERROR_BYTES and self._has_failed()
        if is_long or held.isspace():  # White space alone is a heartbeat.
            return self.flush()
        ends = (at + len(end) for end in _BLANK_LINES if (at := held.rfind(end, start)) >= 0)
        return self.flush(max(ends, default=0))

    def flush(self, size: int | None = None) -> bytes:
        """Let go of this many of the bytes that are held, or of all."""
        data = bytes(self._held[:size])
        del self._held[:size]
        if self._has_failed():
            return self._secrets.redact_bytes(data, same_length=self._has_length)
        return data

    def _has_failed(self) -> bool:
        stats, outcome = self._relay.stats, self._relay.outcome
        is_error = self._is_error or stats.saw_error or bool(stats.malformed_cause)
        return is_error or stats.stopped_watching or bool(outcome and outcome.message)
