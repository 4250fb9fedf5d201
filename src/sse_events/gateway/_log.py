"""The log: one line of JSON for each request, with no content, query or credentials."""

import json
import logging
import os
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp.http import HttpProcessingError

from ..llm import Stats

MAX_PATH_LENGTH = 256


@dataclass(slots=True)
class Record:
    """What is known of one request so far."""

    route: str = "local"
    method: str | None = None
    path: str | None = None
    status: int | None = None
    reason: str | None = None
    detail: str | None = None
    upstream_status: int | None = None
    time_to_headers: float | None = None
    dropped: tuple[str, ...] = ()
    stats: Stats | None = None
    started: float = field(default_factory=time.monotonic)

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def settle(self, status: int, reason: str, detail: str | None = None) -> None:
        """The first ending stands: what follows it is only its consequence."""
        if self.status is None:
            self.status, self.reason, self.detail = status, reason, detail

    def write(self) -> None:
        _write(
            "request_complete",
            route=self.route,
            method=self.method,
            path=self.path and self.path[:MAX_PATH_LENGTH],
            status=self.status,
            reason=self.reason,
            detail=self.detail,
            upstream_status=self.upstream_status,
            time_to_headers=self.time_to_headers,
            duration=self.elapsed(),
            dropped=self.dropped,
            stats=self.stats and _rounded(self.stats.as_dict()),
        )


def describe(error: BaseException) -> str:
    """An exception's type and place. Its message could quote a request."""
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    places = (f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {' > '.join(places)}"


def server_logger() -> logging.Logger:
    """For aiohttp, whose own report of a request that is not HTTP quotes its headers."""
    logger = logging.Logger("sse_events.gateway")
    logger.addHandler(_ServerErrors())
    return logger


class _ServerErrors(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        if isinstance(error, HttpProcessingError):
            Record(status=400, reason="bad_http", detail=type(error).__name__).write()
        elif error:
            _write("internal_error", detail=describe(error))


def _rounded(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: round(v, 6) if isinstance(v, float) else v for name, v in fields.items()}


def _write(event: str, **fields: object) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    # ASCII only, so that no name from a client or an upstream can command a terminal.
    line = json.dumps({"event": event, "time": now, **_rounded(fields)})
    with suppress(OSError):  # A full disk or a closed pipe must not fail requests.
        print(line, flush=True)
