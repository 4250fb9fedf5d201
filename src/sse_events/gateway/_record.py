"""What is known of one request: the source of its log line and its metrics."""

import time
from dataclasses import dataclass, field
from random import getrandbits

from ..llm import Stats


@dataclass(slots=True)
class Record:
    route: str = "local"
    method: str | None = None
    path: str | None = None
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
    id: str = field(default_factory=lambda: f"req_{getrandbits(96):024x}")
    started: float = field(default_factory=time.monotonic)
    duration: float = 0.0
    ended_at: float = 0.0  # By the calendar's clock.

    def close(self) -> None:
        """Note the time. Nothing changes a record after this, so another thread may read it."""
        self.duration, self.ended_at = self.elapsed(), time.time()

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def settle(self, status: int, reason: str, detail: str | None = None) -> None:
        """The first ending stands: what follows it is only its consequence."""
        if self.status is None:
            self.overrule(status, reason, detail)

    def overrule(self, status: int, reason: str, detail: str | None = None) -> None:
        """For an ending that a relay cannot see, or would take for the client's leaving."""
        self.status, self.reason, self.detail = status, reason, detail
