"""Reads an upstream's chunks into typed payloads, and counts them.

Every relay reads through a watcher, so a payload is decoded once. `feed` is the hot path of them
all: it takes a run of deltas inline, and leaves any other frame to `_read`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import ValidationError

from ..._backend import Assembler, Frame
from ..._errors import AssemblerClosedError, SizeLimitError
from ..._model import Disposition, Ending
from .._protocol._json import ANY, NotJSONError, loads
from ._progress import PROTOCOLS, Progress, is_llm_error, recognise
from ._runs import Run, watching_run
from ._stats import MAX_TYPE_BYTES, MAX_TYPES, clip

# What a listener may be given in place of its protocol's struct.
DONE = object()
NOT_JSON = object()


class WrongShape(NamedTuple):
    value: Any  # The payload, decoded without types.


# Hears each frame that has a payload, and returns true to hear no more of the chunk.
Listener = Callable[[Any, Frame], bool]


def error_field(frame: Frame) -> bytes:
    """Some Chat servers put an error in a field of that name, and then send [DONE] as if well."""
    lines = frame.lines if b"error" in frame.raw else ()
    return next((line.value for line in lines if line.name == b"error"), b"")


class PayloadReader:
    run: Run | None = None  # A listener may set it, for the frames that follow.

    def __init__(
        self,
        protocol: str | None,
        max_frame_bytes: int | None,
        max_line_bytes: int | None,
        clock: Callable[[], float],
    ) -> None:
        self.account = Progress()
        self.stats = self.account.stats
        self._assembler = Assembler(max_frame_bytes, max_line_bytes)
        self._clock = clock
        self._started = clock()
        self._run_event: str | None = None  # The event field that they must have.
        self._run_type = ""  # What they are counted as.
        self._follow(protocol)

    def feed(self, chunk: bytes, listener: Listener | None = None) -> None:
        """Count a chunk, and read its frames unless the assembler has closed."""
        if not chunk:
            return
        stats, account, clock = self.stats, self.account, self._clock
        now = clock() - self._started
        if not stats.bytes:
            stats.time_to_first_byte = now
        elif now - account.elapsed > stats.longest_gap:
            stats.longest_gap = now - account.elapsed
        account.elapsed = now
        stats.bytes += len(chunk)
        try:
            frames = self._assembler.feed(chunk)
        except (SizeLimitError, AssemblerClosedError):
            frames = []
        for frame in frames:
            stats.frames += 1
            if (run := self.run) and (text := frame.text) and frame.event == self._run_event:
                try:
                    if "\ufffd" not in text and run(text):  # That may stand for invalid UTF-8.
                        stats.events += 1
                        stats.json_events += 1
                        stats.event_types[self._run_type] += 1
                        continue
                except (ValueError, RecursionError):
                    pass
            if self._read(frame, listener):
                break
        if self._assembler.disposition is not None:
            self.cancel()

    def finish(self, listener: Listener | None = None) -> None:
        if self.stats.disposition is None:
            ending = self._assembler.finish()
            self._end(ending)
            for frame in ending.frames:
                self.stats.frames += 1
                self._read(frame, listener)

    def cancel(self) -> None:
        """Stop. Leaving between frames after the terminal is how most good streams end."""
        if self.stats.disposition is None:
            assembler = self._assembler
            whole = self.stats.saw_terminal and not (
                assembler.disposition or assembler.buffered_bytes
            )
            self._end(assembler.finish() if whole else assembler.cancel())

    def _end(self, ending: Ending) -> None:
        self.run = None
        self.stats.disposition = ending.disposition
        self.stats.discarded_bytes = ending.discarded_bytes
        self.stats.stopped_watching = ending.disposition is Disposition.SIZE_LIMIT

    def _follow(self, protocol: str | None) -> None:
        self.stats.protocol = protocol
        self._decoder, self._see = PROTOCOLS[protocol]
        # What this refuses gets a second chance, so a converter may make it stricter.
        self.decode = self._decoder.decode if protocol else self._recognise

    def _recognise(self, data: bytes | str) -> Any:
        value = ANY.decode(data)
        if protocol := recognise(value):
            self._follow(protocol)
            return self.decode(data)
        return value

    def _read(self, frame: Frame, listener: Listener | None) -> bool:
        """Read one frame in full, and return true to read no more of its chunk."""
        stats, data = self.stats, frame.data
        if data is None:
            is_error = self._see_error_field(frame)
            return is_error and listener is not None and listener(WrongShape(None), frame)
        if not stats.events:
            stats.time_to_first_event = self.account.elapsed
        stats.events += 1
        try:
            payload = self.decode(data if data.isascii() else data.decode())
        except (ValueError, RecursionError):
            payload, named = self._read_slowly(data)
        else:
            stats.json_events += 1
            named = self._see(self.account, payload, data)

        event = frame.event
        kind = event or named or "message"
        if kind == stats.last_event_type and not stats.event_types_truncated:
            stats.event_types[kind] += 1
        else:
            kind = self._count_type(kind)
        self.run, self._run_event, self._run_type = None, event, kind
        if payload is None:
            return False
        if kind == "error" and stats.protocol:
            self.account.see_error()
        stop = False
        if listener is None:
            self.run = watching_run(self.account, payload)
        else:
            stop = listener(payload, frame)
        if stats.event_types_truncated:
            self.run = None  # Its type may be one that is not counted.
        return stop

    def _read_slowly(self, data: bytes) -> tuple[Any, str | None]:
        """The payload, which is None if it is blank, and the event type that it gives itself."""
        stats, word = self.stats, data.strip()
        if not word:
            return None, None
        if word == b"[DONE]":
            stats.saw_done = True
            if stats.protocol == "chat":
                self.account.see_terminal()
            return DONE, None
        try:
            value = loads(data, ANY)
        except (NotJSONError, ValidationError):  # The second is a number that no float holds.
            return NOT_JSON, None
        stats.json_events += 1
        if stats.protocol is None:
            self._follow(recognise(value))
        try:
            payload = loads(data, self._decoder)
        except (NotJSONError, ValidationError):
            return WrongShape(value), self.account.see_wrong_shape(value)
        return payload, self._see(self.account, payload, data)

    def _see_error_field(self, frame: Frame) -> bool:
        if self.stats.protocol not in (None, "chat") or not (field := error_field(frame)):
            return False
        with suppress(ValueError):
            if is_llm_error({"error": loads(field, ANY)}):
                self.account.see_error()
                return True
        return False

    def _count_type(self, kind: str) -> str:
        stats = self.stats
        stats.last_event_type = kind = clip(kind, MAX_TYPE_BYTES)
        if kind in stats.event_types or len(stats.event_types) < MAX_TYPES:
            stats.event_types[kind] = stats.event_types.get(kind, 0) + 1
        else:
            stats.event_types_truncated = True
        return kind
