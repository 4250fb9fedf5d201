"""Saves each request's four bodies in a folder, which `sse-events convert` can replay.

A capture never fails or slows its request. One that loses a byte stops there, is reported in the
log, and gets no `log.json`, so a folder with that file is whole.
"""

import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from ._log import Log
from ._record import Record
from ._redaction import Secrets
from ._spool import Spool

Body = Literal["client-request", "upstream-request", "upstream-response", "client-response"]
Part = tuple["Capture", str, bytes]  # Bytes for the end of the named file.

_PART_BYTES = 256  # What a queued part costs beside its data.
_open_private = partial(os.open, mode=0o600)


class Captures:
    """The folder of `--capture`, and the thread that writes in it."""

    def __init__(
        self, folder: Path, flags: Mapping[str, object], secrets: Secrets, log: Log, room: int
    ) -> None:
        """Each capture records `flags`. At most `room` bytes wait for the disk."""
        self._folder, self._flags, self._secrets, self._log = folder, flags, secrets, log
        self.spool: Spool[Part] = Spool(_write, room)

    def begin(self, record: Record, client_keys: Iterable[str]) -> "Capture":
        secrets = Secrets([*self._secrets.values, *client_keys])
        name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{record.id}"
        capture = Capture(self._folder / name, record, secrets, self.spool, self._log)
        about = {"version": 1, "route": record.route, **self._flags}
        capture.put("capture.json", secrets.redact(json.dumps(about) + "\n").encode())
        for body in get_args(Body):
            capture.save(body, b"")
        return capture


class Capture:
    def __init__(
        self, folder: Path, record: Record, secrets: Secrets, spool: Spool[Part], log: Log
    ):
        self.folder, self.failed = folder, False
        self._record, self._secrets, self._spool, self._log = record, secrets, spool, log
        self._held: dict[Body, bytes] = {}  # The ends of chunks, where a secret may have begun.

    def save(self, body: Body, data: bytes) -> None:
        """Save a whole body, or its last part."""
        self.put(f"{body}.body", self._secrets.redact_bytes(data, self._record.upstream_status))

    def append(self, body: Body, chunk: bytes) -> None:
        data = self._held.get(body, b"") + chunk
        data = self._secrets.redact_bytes(data, self._record.upstream_status)
        # A secret is on one line, so a chunk that ends with a frame is saved whole.
        safe = max(data.rfind(b"\n") + 1, len(data) - self._secrets.reach)
        self._held[body] = data[safe:]
        self.put(f"{body}.body", data[:safe])

    def end(self, log_line: str) -> None:
        for body, rest in self._held.items():
            self.save(body, rest)
        self.put("log.json", self._secrets.redact(log_line + "\n").encode())

    def put(self, name: str, data: bytes) -> None:
        if not self.failed and not self._spool.put((self, name, data), len(data) + _PART_BYTES):
            self.fail("The disk is too slow.")

    def fail(self, why: str) -> None:
        self.failed = True
        self._log.event("capture_failed", id=self._record.id, detail=why)


def _write(parts: list[Part]) -> None:
    # A file is open only while it is written, so a capture takes no descriptor from a stream.
    files: dict[tuple[Capture, str], list[bytes]] = {}
    for capture, name, data in parts:
        files.setdefault((capture, name), []).append(data)
    for (capture, name), pieces in files.items():
        if capture.failed:
            continue
        try:
            capture.folder.parent.mkdir(0o700, exist_ok=True)  # It may have been cleared away.
            capture.folder.mkdir(0o700, exist_ok=True)
            with open(capture.folder / name, "ab", opener=_open_private) as file:
                file.writelines(pieces)
        except OSError as error:
            capture.fail(f"{error.strerror}.")
            if name == "log.json":
                with suppress(OSError):
                    (capture.folder / name).unlink()
