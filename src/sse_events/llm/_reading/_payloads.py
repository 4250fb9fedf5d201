"""Turns an upstream's chunks into typed payloads, and counts them. Every relay reads through this.

A frame that fits the current template is taken by the fast path. Any other is read in full: it is
decoded, reported to the judge and yielded. The caller uses it, and then calls `learn` or drops
the template.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from msgspec import ValidationError, structs

from ..._backend import Assembler, Frame, Reader
from ..._errors import AssemblerClosedError, SizeLimitError
from ..._model import NO_LIMIT, Disposition
from ..._unfinished import unfinished_frame
from .._ending._errors import OUTLINE, reports_error
from .._ending._failure import WRONG_SHAPE, cause_of
from .._ending._judge import PROGRESS, TEXT
from .._ending._outcome import Reason
from .._ending._stray import see_stray_error, see_unfinished_error, stray_body
from .._json._codec import BOM, NotJSONError, is_json, loads
from .._json._wire import Wire
from ._fast_path import FastPath, FastPathRule
from ._progress import Progress
from ._protocol import Protocol, is_plain_heartbeat
from ._recognition import Recogniser
from ._stats import MAX_TYPE_BYTES, MAX_TYPES, Stats, clip

# A list of a chunk's frames can take a hundred times its size, so a larger one is read lazily.
_MAX_LISTED_BYTES = 64 * 1024
# The most bytes that a usual frame has around its data, its event's name and its id. Only a frame
# with more is searched for a stray error.
_DATA_LINE = len(b"data: \r\n\r\n")
_EVENT_LINE = len(b"event: \r\n")
_ID_LINE = len(b"id: \n")
_BRACE = ord("{")

# A payload is its protocol's struct, or one of these three.
DONE = object()


class NotJSON(NamedTuple):
    cause: str


class WrongShape(NamedTuple):
    value: Any  # The payload's outline.
    cause: str = WRONG_SHAPE


# The payloads that were read in full, each with its frame. They are read as they are asked for,
# so a caller that stops early leaves the rest of the chunk uncounted, and must call `cancel`.
Payloads = Iterable[tuple[Any, Frame]]


# Until a stream's protocol is known, every payload is decoded as one of the wrong shape would be.
_UNKNOWN = Protocol(name=None, outline=OUTLINE, decoder=OUTLINE, see=lambda *arguments: None)


class PayloadReader:
    """`source` is the stream's protocol, or the recogniser that will find it."""

    def __init__(
        self,
        source: Protocol | Recogniser,
        max_frame_bytes: int | None,
        max_line_bytes: int | None,
        clock: Callable[[], float],
        stats: Stats | None = None,
    ) -> None:
        self.stats = stats or Stats()
        self.progress = Progress(self.stats)
        self.disposition: Disposition | None = None  # How the framing ended, once it has.
        self._assembler = Assembler(max_frame_bytes, max_line_bytes)
        self._clock = clock
        self._started = clock()
        self._last_frame_at = 0.0
        max_bytes = min(max_frame_bytes or NO_LIMIT, max_line_bytes or NO_LIMIT, NO_LIMIT)
        # A relay tries this before `feed` or `read`, to save the cost of their Python call.
        self.fast = FastPath(
            self.stats, self.progress, self._assembler, clock, self._started, max_bytes
        )
        self._judge = self.progress.judge
        # Of the last payload: its type, how much had been skipped before it, and its movement.
        self._event_type, self._skipped, self._movement = "", 0, 0
        self._recogniser = source if isinstance(source, Recogniser) else None
        self._lost_last_frame = False  # The body ended inside it.
        self._json_body: bytes | None = None  # A first frame that is JSON, and no event.
        self.protocol = _UNKNOWN if isinstance(source, Recogniser) else source
        self.stats.protocol = self.protocol.name
        self.stats.progress_frames = 0 if self._is_llm else None

    @property
    def fast_frames(self) -> int:
        """How many frames the fast path has taken."""
        return self.fast.taken

    def feed(self, chunk: bytes) -> Payloads:
        """Count a chunk, and read its frames unless the assembler has closed."""
        if not chunk:
            return ()
        stats, progress, clock = self.stats, self.progress, self._clock
        now = clock() - self._started
        if not stats.bytes:
            stats.time_to_first_byte = now
        elif now - progress.elapsed > stats.longest_gap:
            stats.longest_gap = now - progress.elapsed
        if not self._assembler.buffered_bytes:  # The last chunk, perhaps a fast one, ended a frame.
            self._last_frame_at = progress.elapsed
        progress.elapsed = now
        stats.bytes += len(chunk)
        try:
            small = len(chunk) <= _MAX_LISTED_BYTES
            frames = self._assembler.feed(chunk) if small else self._frames_of(chunk)
        except (SizeLimitError, AssemblerClosedError):
            frames = []
        return self.read(frames) if frames or self._assembler.disposition else ()

    def read(self, frames: Iterable[Frame]) -> Payloads:
        """Read complete frames, which came with the last chunk."""
        stats, fast = self.stats, self.fast
        before = stats.frames
        try:
            for frame in frames:
                if fast.take(frame):
                    continue
                raw = frame.raw
                if raw.isspace():  # A chunk may be millions of these, so they cost no call.
                    stats.frames += 1
                    continue
                data, event = frame.data, frame.event
                if self._recogniser:
                    self._recognise(self._recogniser, frame, data)
                rest = len(raw) - len(data or b"") - (len(event) + _EVENT_LINE if event else 0)
                if rest > _DATA_LINE and data and frame.id:
                    rest -= len(frame.id) + _ID_LINE
                if rest > _DATA_LINE and self._read_stray_error(frame):
                    self.progress.report_ending()
                    yield WrongShape(None), frame
                elif data is None:
                    stats.frames += 1
                elif fast.take_payload(frame):
                    continue
                elif (payload := self._read_data(data, event)) is not None:
                    yield payload, frame
        finally:
            if stats.bytes and stats.frames > before:  # An answer feeds no chunks, so has no times.
                self._time_frames(before)
        if self._assembler.disposition is not None:
            self.cancel()

    def learn(self, payload: Any, frame: Frame, rule: FastPathRule | None) -> None:
        """The last payload has been used. With a rule, its frame may become the template."""
        stats, progress, protocol = self.stats, self.progress, self.protocol
        if (
            rule
            and not stats.event_types_truncated
            and isinstance(payload, Wire)
            and protocol.is_routine(progress, payload)
            and self._judge.is_steady()
        ):
            if protocol.hooks and (hooks := protocol.hooks(progress, payload)):
                rule = structs.replace(rule, hooks=rule.hooks | hooks)
            skipped = stats.skipped - self._skipped
            has_text, has_progress = self._movement & TEXT, self._movement & PROGRESS
            self.fast.learn(frame, rule, self._event_type, skipped, has_text, has_progress)
        else:
            self.fast.forget()

    def finish(self, reads_unfinished: bool = False, body_of: Protocol | None = None) -> Payloads:
        """The body ended. Its last frame may have waited for that.

        If the body was one JSON object, it is read as an unstreamed answer of `body_of`.
        """
        if self.disposition is not None:
            return ()
        unfinished = unfinished_frame(self._assembler)
        ending = self._assembler.finish()
        frames = ending.frames
        self._end(ending.disposition, ending.discarded_bytes)
        self.fast.forget()
        self._lost_last_frame = bool(ending.discarded_bytes)
        if unfinished and ending.discarded_bytes:
            if self._recogniser:
                self._recognise(self._recogniser, unfinished, unfinished.data)
            frames = frames + self.see_unfinished(unfinished, reads_unfinished)
        if body_of and self._json_body and not (self.stats.events or self._judge.verdict):
            self._read_json_body(body_of, self._json_body)
        return self.read(frames) if frames else ()

    def end(self, cause: Reason | None, as_relay: bool = False) -> Reason:
        """Stop, and ask the judge. `cause` is None for a body that ended by itself."""
        is_inside_frame = self._lost_last_frame or bool(self._assembler.buffered_bytes)
        judge = self._judge
        if self.disposition is Disposition.SIZE_LIMIT:
            cause = Reason.SIZE_LIMIT
        elif is_inside_frame and as_relay and cause in (None, Reason.BROKEN):
            if cause is None or judge.verdict is None:
                judge.see_half_a_frame_relayed(cause or Reason.TRUNCATED)
        elif is_inside_frame:
            cause = cause or Reason.TRUNCATED
        verdict = judge.end(cause)
        self.progress.report_ending()
        if self.disposition is None:
            self.cancel()
        return verdict

    def cancel(self) -> None:
        """Stop. Leaving between frames after the terminal is how most good streams end."""
        self.fast.forget()
        if self.disposition is None:
            assembler = self._assembler
            between_frames = not (assembler.disposition or assembler.buffered_bytes)
            whole = between_frames and self._judge.saw_terminal
            ending = assembler.finish() if whole else assembler.cancel()
            self._end(ending.disposition, ending.discarded_bytes)

    def stop_framing(self) -> None:
        """The body is not an event stream. From now on, chunks are only counted."""
        self._assembler.finish()
        self._end(Disposition.COMPLETE, 0)

    def see_unfinished(self, frame: Frame, may_read: bool) -> list[Frame]:
        """The body ended inside this frame. Return it, if it may be read all the same."""
        if self._judge.verdict is None:
            see_unfinished_error(self._judge, frame, self._is_llm)
        data = frame.data or b""
        is_whole = data.strip() == b"[DONE]" or (
            self.protocol.reads_unfinished_frame and is_json(data.decode(errors="replace"))
        )
        self._lost_last_frame = not (may_read and is_whole and self._judge.verdict is None)
        return [] if self._lost_last_frame else [frame]

    def see_malformed(self, cause: str) -> None:
        """The frame that was read last is malformed. A JSON body has no frames, so no number."""
        if self.stats.malformed_cause is None:
            self.stats.malformed_frame = self.stats.frames or None
            self.stats.malformed_cause = cause

    def _frames_of(self, chunk: bytes) -> Iterator[Frame]:
        with suppress(SizeLimitError, AssemblerClosedError):
            yield from Reader(self._assembler).view(iter([chunk]), nullcontext(), ())

    def _time_frames(self, before: int) -> None:
        """Update the gaps for the frames past the first `before`. Those of one chunk have none."""
        stats, now = self.stats, self.progress.elapsed
        gap = now - self._last_frame_at if before else 0.0
        self._last_frame_at = now
        if gap > stats.longest_frame_gap:
            stats.longest_frame_gap = gap
        if stats.frames > 1:
            stats.last_frame_gap = gap if stats.frames == before + 1 else 0.0

    def _end(self, disposition: Disposition, discarded_bytes: int) -> None:
        self.disposition = self.stats.disposition = disposition
        self.stats.discarded_bytes = discarded_bytes
        if disposition is Disposition.SIZE_LIMIT:  # Nobody can tell any more whether it moves.
            self.stats.stopped_watching, self.stats.progress_frames = True, None

    def _read_data(self, data: bytes, event: str | None) -> Any:
        """Count an event, and return its payload, which is None if it is blank or a heartbeat."""
        stats, progress, judge = self.stats, self.progress, self._judge
        stats.frames += 1
        if not stats.events:
            stats.time_to_first_event = progress.elapsed
        stats.events += 1
        payload: Any
        named = None  # The event type that the payload gives itself.
        if not (data and data[0] == _BRACE) and (word := data.strip()) in (b"", b"[DONE]"):
            payload = DONE if word else None
            if word:
                judge.see_done(self.protocol.ends_with_done)
        elif self.protocol is _UNKNOWN:
            payload = self._read_unknown(data, event)
        else:
            try:
                payload = loads(data, self.protocol.decoder)
            except NotJSONError as error:
                payload = self._see_not_json(error, data, event)
            except ValidationError as error:
                payload, named = self._decode_wrong_shape(data, event, error)
            else:
                stats.json_events += 1
                named = self.protocol.see(progress, payload, data, event)
        kind = event or named or "message"
        counts = stats.event_types
        count = counts.get(kind, 0)
        if count or (len(counts) < MAX_TYPES and len(kind) <= MAX_TYPE_BYTES and kind.isascii()):
            counts[kind] = count + 1
        else:
            kind = self._count_odd_type(kind)
        self._event_type = stats.last_event_type = kind
        if payload is None:
            self.fast.forget()
            return None
        self._skipped, self._movement = stats.skipped, judge.movement
        if judge.movement:
            stats.progress_frames, judge.movement = (stats.progress_frames or 0) + 1, 0
            stats.saw_output = judge.has_output
        if judge.verdict or kind == "error":
            if judge.failed or (kind == "error" and self._is_llm):
                judge.see_report(data)
            progress.report_ending()
        return payload

    # Until the protocol is known

    @property
    def _is_llm(self) -> bool:
        return self._recogniser is None or self._recogniser.is_answer

    def _recognise(self, recogniser: Recogniser, frame: Frame, data: bytes | None) -> None:
        if protocol := recogniser.see(frame, data):
            self.protocol, self.stats.protocol, self._recogniser = protocol, protocol.name, None
        elif recogniser.is_json and recogniser.is_expected and self._json_body is None:
            self._json_body = frame.raw
        self.stats.progress_frames = 0 if protocol or recogniser.is_answer else None

    def _read_unknown(self, data: bytes, event: str | None) -> Any:
        try:
            outline = loads(data, OUTLINE)
        except ValueError as error:
            return None if is_plain_heartbeat(event, data) else NotJSON(cause_of(error))
        self.stats.json_events += 1
        if reports_error(outline, data, self._is_llm):
            self._judge.see_error()
        return WrongShape(outline)

    def _read_json_body(self, protocol: Protocol, body: bytes) -> None:
        data = protocol.body_as_payload % body.lstrip(BOM)
        with suppress(ValueError):
            protocol.see(self.progress, loads(data, protocol.decoder), data, None)
            self.stats.protocol = protocol.name
            self._judge.see_terminal()
            self._end(Disposition.COMPLETE, 0)
            self._lost_last_frame = False

    # What only a faulty stream reaches

    def _read_stray_error(self, frame: Frame) -> bool:
        """Whether the extra lines of a frame are an error. If so, the frame is counted here."""
        stray = stray_body(frame.raw)
        if stray is None:
            return False
        if not see_stray_error(self._judge, *stray, self._is_llm):
            return False
        if frame.data is None:
            self.stats.frames += 1
        else:
            self._read_data(frame.data, frame.event)  # It is only counted.
        return True

    def _decode_wrong_shape(
        self, data: bytes, event: str | None, mismatch: ValidationError
    ) -> tuple[Any, str | None]:
        try:
            outline = loads(data, self.protocol.outline)
        except (NotJSONError, ValidationError) as error:  # Or a number that no float holds.
            return self._see_not_json(error, data, event), None
        self.stats.json_events += 1
        if reports_error(outline, data, is_llm=True):
            self._judge.see_error()
        kind = outline.get("type") if isinstance(outline, dict) else None
        kind = kind if kind and isinstance(kind, str) else event
        named = self.protocol.see_wrong_shape(self.progress, outline, kind)
        return WrongShape(outline, cause_of(mismatch)), named

    def _see_not_json(self, error: Exception, data: bytes, event: str | None) -> NotJSON | None:
        """A heartbeat or an error may be plain text. Any other such data is malformed."""
        if is_plain_heartbeat(event, data):
            return None
        cause = cause_of(error)
        if self._judge.verdict is None and event != "error":
            self.see_malformed(cause)
        return NotJSON(cause)

    def _count_odd_type(self, kind: str) -> str:
        """Count a type that may be too long or one too many, and return it as the stats have it."""
        counts, kind = self.stats.event_types, clip(kind, MAX_TYPE_BYTES)
        if kind in counts or len(counts) < MAX_TYPES:
            counts[kind] = counts.get(kind, 0) + 1
        else:
            self.stats.event_types_truncated = True
        return kind
