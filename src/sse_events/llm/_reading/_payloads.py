"""Reads an upstream's chunks into typed payloads, and counts them. Every relay reads through this.

A frame that fits the current template is taken by the fast path. Any other is read in full: it is
decoded, told to `Progress` and handed to the listener, and may then become the template.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import ValidationError

from ..._backend import Assembler, Frame
from ..._errors import AssemblerClosedError, SizeLimitError
from ..._model import NO_LIMIT, Disposition
from .._protocol._common import Wire
from .._protocol._json import ANY, NotJSONError, loads
from ._fast_path import FastPath, Repeat
from ._progress import Progress
from ._protocols import PROTOCOLS, is_llm_error, recognise, see_wrong_shape
from ._stats import MAX_TYPE_BYTES, MAX_TYPES, Stats, clip

# What a listener may be given in place of its protocol's struct.
DONE = object()
NOT_JSON = object()


class WrongShape(NamedTuple):
    value: Any  # The payload, decoded without types.


# Is given each payload that is read in full. It returns a `Repeat` if reading the same frame with
# another text would do nothing but call that sink. What it raises ends the reading of the chunk.
Listener = Callable[[Any, Frame], Repeat | None]


def error_field(frame: Frame) -> bytes:
    """Some Chat servers put an error in a field of that name, and then send [DONE] as if well."""
    lines = frame.lines if b"error" in frame.raw else ()
    return next((line.value for line in lines if line.name == b"error"), b"")


class PayloadReader:
    """With no `protocol`, it follows the first one that it recognises."""

    def __init__(
        self,
        protocol: str | None,
        max_frame_bytes: int | None,
        max_line_bytes: int | None,
        clock: Callable[[], float],
    ) -> None:
        self.stats = Stats()
        self.progress = Progress(self.stats)
        self.disposition: Disposition | None = None  # How the framing ended, once it has.
        self._assembler = Assembler(max_frame_bytes, max_line_bytes)
        self._clock = clock
        self._started = clock()
        max_bytes = min(max_frame_bytes or NO_LIMIT, max_line_bytes or NO_LIMIT, NO_LIMIT)
        self._fast = FastPath(
            self.stats, self.progress, self._assembler, clock, self._started, max_bytes
        )
        # As `feed`, but only for a chunk that is one fitting frame; for any other it returns false.
        # A relay tries it first, since a Python call costs about as much as the whole frame.
        self.feed_fast = self._fast.feed
        self.take_fast = self._fast.take  # The same for `read` and one frame.
        self._follow(protocol)

    @property
    def fast_frames(self) -> int:
        """How many frames the fast path has taken."""
        return self._fast.taken

    def feed(self, chunk: bytes, listener: Listener | None = None) -> None:
        """Count a chunk, and read its frames unless the assembler has closed."""
        if not chunk:
            return
        stats, progress, clock = self.stats, self.progress, self._clock
        now = clock() - self._started
        if not stats.bytes:
            stats.time_to_first_byte = now
        elif now - progress.elapsed > stats.longest_gap:
            stats.longest_gap = now - progress.elapsed
        progress.elapsed = now
        stats.bytes += len(chunk)
        try:
            frames = self._assembler.feed(chunk)
        except (SizeLimitError, AssemblerClosedError):
            frames = []
        self.read(frames, listener)
        if self._assembler.disposition is not None:
            self.cancel()

    def read(self, frames: Iterable[Frame], listener: Listener | None) -> None:
        """Read complete frames."""
        take = self._fast.take
        for frame in frames:
            if not take(frame):
                self._read_in_full(frame, listener)

    def finish(self, listener: Listener | None = None) -> None:
        """The body ended."""
        if self.disposition is None:
            ending = self._assembler.finish()
            self._end(ending.disposition, ending.discarded_bytes)
            self.read(ending.frames, listener)
            self._fast.forget()

    def cancel(self) -> None:
        """Stop. Leaving between frames after the terminal is how most good streams end."""
        self._fast.forget()
        if self.disposition is None:
            assembler = self._assembler
            between_frames = not (assembler.disposition or assembler.buffered_bytes)
            whole = between_frames and self.progress.verdict is not None
            ending = assembler.finish() if whole else assembler.cancel()
            self._end(ending.disposition, ending.discarded_bytes)

    def stop_framing(self) -> None:
        """The body is not an event stream. From now on, chunks are only counted."""
        self._assembler.finish()
        self._end(Disposition.COMPLETE, 0)

    def _end(self, disposition: Disposition, discarded_bytes: int) -> None:
        self.disposition = self.stats.disposition = disposition
        self.stats.discarded_bytes = discarded_bytes
        self.stats.stopped_watching = disposition is Disposition.SIZE_LIMIT

    def _follow(self, protocol: str | None) -> None:
        self.progress.see_protocol(protocol)
        self._protocol = PROTOCOLS[protocol]

    def _read_in_full(self, frame: Frame, listener: Listener | None) -> None:
        stats, progress, data = self.stats, self.progress, frame.data
        stats.frames += 1
        if data is None:
            if self._see_error_field(frame):
                self._fast.forget()
                if listener:
                    listener(WrongShape(None), frame)
            return
        self._fast.forget()
        if not stats.events:
            stats.time_to_first_event = progress.elapsed
        stats.events += 1
        event = frame.event
        payload, named = self._decode(data, event)
        kind = self._count_type(event or named or "message")
        if payload is None:
            return
        if kind == "error" and progress.protocol:
            progress.see_error()

        protocol, skipped = self._protocol, stats.skipped
        repeat = listener(payload, frame) if listener else protocol.watching
        if (
            repeat
            and isinstance(payload, Wire)
            and protocol.is_routine(progress, payload)
            and not (progress.verdict or stats.event_types_truncated)
        ):
            shape, sink, text = repeat
            self._fast.learn(frame, shape, kind, stats.skipped - skipped, sink, text)

    def _decode(self, data: bytes, event: str | None) -> tuple[Any, str | None]:
        """The payload, which is None if it is blank, and the event type that it gives itself."""
        progress = self.progress
        if data[:1] != b"{":
            word = data.strip()
            if not word:
                return None, None
            if word == b"[DONE]":
                progress.see_done()
                return DONE, None
        try:
            payload = loads(data, self._protocol.decoder)
            if progress.protocol is None and (recognised := recognise(payload)):
                self._follow(recognised)
                payload = loads(data, self._protocol.decoder)
        except NotJSONError:
            return NOT_JSON, None
        except ValidationError:
            return self._decode_wrong_shape(data)
        self.stats.json_events += 1
        return payload, self._protocol.see(progress, payload, data, event)

    def _decode_wrong_shape(self, data: bytes) -> tuple[Any, str | None]:
        try:
            value = loads(data, ANY)
        except (NotJSONError, ValidationError):  # The second is a number that no float holds.
            return NOT_JSON, None
        self.stats.json_events += 1
        return WrongShape(value), see_wrong_shape(self.progress, value)

    def _see_error_field(self, frame: Frame) -> bool:
        if self.progress.protocol not in (None, "chat") or not (field := error_field(frame)):
            return False
        with suppress(ValueError):
            if is_llm_error({"error": loads(field, ANY)}):
                self.progress.see_error()
                return True
        return False

    def _count_type(self, kind: str) -> str:
        """Count an event, and return its type as the stats have it."""
        stats = self.stats
        counts = stats.event_types
        if kind not in counts:
            kind = clip(kind, MAX_TYPE_BYTES)
        stats.last_event_type = kind
        if kind in counts or len(counts) < MAX_TYPES:
            counts[kind] = counts.get(kind, 0) + 1
        else:
            stats.event_types_truncated = True
        return kind
