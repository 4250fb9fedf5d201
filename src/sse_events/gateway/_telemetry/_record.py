"""What is known of one request: the source of its log line and its metrics."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import getrandbits

from ...llm import Stats

MAX_TEXT_LENGTH = 256  # A record may wait long in the log's queue, so it keeps nothing large.


@dataclass(slots=True)
class Record:
    route: str = "local"
    method: str | None = None
    path: str | None = None
    model: str | None = None  # As the upstream was asked for it.
    status: int | None = None
    reason: str | None = None
    detail: str | None = None
    upstream_status: int | None = None
    upstream_request_id: str | None = None
    upstream_error_code: str | None = None  # Of an HTTP error. That of a stream is in `stats`.
    time_to_headers: float | None = None
    dropped: tuple[str, ...] = ()
    stats: Stats | None = None
    streaming: bool = False  # Whether its client is being sent an event stream.
    client_keys: Sequence[str] = ()  # An upstream's error code may quote one.
    id: str = field(default_factory=lambda: f"req_{getrandbits(96):024x}")
    started: float = field(default_factory=time.monotonic)
    duration: float = 0.0
    ended_at: float = 0.0  # Wall-clock time.

    @property
    def lacks_usage(self) -> bool:
        """Whether an answer ended well, but without the token counts that it should have."""
        stats = self.stats
        if not stats or self.status != 200 or stats.stopped_watching:
            return False
        # A Chat stream has them only on request, and only a converted route is sure to ask.
        is_due = self.route == "converted" or (self.streaming and stats.protocol == "responses")
        return is_due and not (stats.input_tokens or stats.total_tokens)

    def close(self) -> None:
        """Note the time. Nothing changes a record after this, so another thread may read it."""
        self.duration, self.ended_at = self.elapsed(), time.time()
        self.path = self.path and self.path[:MAX_TEXT_LENGTH]

    def set_request(self, model: object, dropped: tuple[str, ...] = ()) -> None:
        self.model = model[:MAX_TEXT_LENGTH] if isinstance(model, str) else None
        self.dropped = dropped

    def set_response(self, status: int, request_id: str, client_keys: Sequence[str]) -> None:
        """The upstream's headers have come."""
        self.upstream_status, self.time_to_headers = status, self.elapsed()
        self.upstream_request_id = request_id[:MAX_TEXT_LENGTH]
        self.client_keys = [key[:MAX_TEXT_LENGTH] for key in client_keys]

    def set_error_code(self, code: str | None) -> None:
        self.upstream_error_code = code

    def set_stats(self, stats: Stats, *, streaming: bool) -> None:
        self.stats, self.streaming = stats, streaming

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def set_outcome(self, status: int, reason: str, detail: str | None = None) -> None:
        """Keep only the first outcome, since a later failure is a result of the first."""
        if self.status is None:
            self.replace_outcome(status, reason, detail)

    def replace_outcome(self, status: int, reason: str, detail: str | None = None) -> None:
        """For a failure that a relay cannot see, or would mistake for the client's leaving."""
        self.status, self.reason, self.detail = status, reason, detail
