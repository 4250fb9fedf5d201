"""The log: one line of JSON for each request, with no content, query or credentials."""

import json
import logging
import os
import re
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import msgspec
from aiohttp.http import HttpProcessingError

from ._record import Record
from ._redaction import Secrets
from ._spool import Lines

_STANDARD_OUTPUT = 1
# An id or a code. Anything else that an upstream puts in its place may be content.
_IDENTIFIER = re.compile(r"[\w.:/=+,\[\]-]{1,128}", re.ASCII)


class Log:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.lines = Lines(
            _STANDARD_OUTPUT, lambda gap: self._line("log_dropped", time.time(), {"lines": gap})
        )

    def event(self, event: str, **fields: object) -> None:
        self.lines.put(partial(self._line, event, time.time(), fields))

    def request(self, record: Record) -> None:
        self.lines.put(partial(self.request_line, record))

    def request_line(self, record: Record) -> str:
        stats, code, detail = record.stats, record.upstream_error_code, record.detail
        if stats:
            code = stats.error_code
            if stats.malformed_cause and not detail:
                place = f"Frame {stats.malformed_frame}" if stats.malformed_frame else "The body"
                detail = f"{place}: {stats.malformed_cause}."
        counts = stats and _rounded(stats.as_dict())
        if code:  # An upstream may put the key that it was sent in the place of a code.
            secrets = Secrets([*self._secrets.values, *record.client_keys])
            code = secrets.redact(code, record.upstream_status)
            if counts:
                counts["error_code"] = code
        request_id = self._secrets.redact(record.upstream_request_id or "")
        fields = {
            "id": record.id,
            "route": record.route,
            "method": record.method,
            "path": record.path,
            "model": record.model,
            "status": record.status,
            "reason": record.reason,
            "detail": detail,
            "upstream_status": record.upstream_status,
            "upstream_request_id": _identifier(request_id),
            "upstream_error_code": _identifier(code),
            "time_to_headers": record.time_to_headers,
            "duration": record.duration,
            "dropped": record.dropped,
            "stats": counts,
        }
        return self._line("request_complete", record.ended_at, fields)

    def _line(self, event: str, moment: float, fields: Mapping[str, object]) -> str:
        when = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
        return self._secrets.redact(_ascii_json({"event": event, "time": when, **_rounded(fields)}))


def describe(error: BaseException) -> str:
    """An exception's type and place. Its message could quote a request."""
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    places = (f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {' > '.join(places)}"


class LibraryErrors(logging.Handler):
    """Takes what aiohttp and asyncio log: it quotes requests, and writing it could block."""

    def __init__(self, log: Log, on_bad_request: Callable[[Record], None]) -> None:
        super().__init__()
        self._log, self._on_bad_request = log, on_bad_request

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, HttpProcessingError):
            self._on_bad_request(Record(status=400, reason="bad_http", detail=type(error).__name__))
        elif error:
            self._log.event("internal_error", detail=describe(error))


def _identifier(text: str | None) -> str | None:
    return text if text and _IDENTIFIER.fullmatch(text) else None


def _rounded(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: round(v, 6) if type(v) is float else v for name, v in fields.items()}


def _ascii_json(fields: Mapping[str, object]) -> str:
    """So that no name from a client or an upstream can send control codes to a terminal."""
    with suppress(UnicodeError):
        line = msgspec.json.format(msgspec.json.encode(fields), indent=0)
        if line.isascii() and b"\x7f" not in line:
            return line.decode()
    return json.dumps(fields)  # Slower, and it escapes the rest.
