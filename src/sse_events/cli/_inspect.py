"""Show each frame of a stream as it arrives."""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._backend import Assembler, Frame
from .._errors import SizeLimitError, SSEError
from ._capture import FIELDS, read_frames
from ._shell import (
    CommandError,
    UsageError,
    add_input,
    add_limits,
    escape,
    needs_extra,
    note,
    read_ahead,
    read_chunks,
    write,
)


@dataclass
class _Counts:
    """The totals before the current frame, and the time at which that frame arrived."""

    frames: int = 0
    events: int = 0
    size: int = 0
    time: float | None = None  # Seconds since the start, if times are shown.
    gap: float = 0.0  # Seconds since the frame before.

    def arrive(self, time: float) -> None:
        self.time, self.gap = time, time - (self.time or 0.0)

    def add(self, frame: Frame) -> None:
        self.frames += 1
        self.events += frame.data is not None
        self.size += len(frame.raw)

    def __str__(self) -> str:
        counts = (self.frames, "frame"), (self.events, "event"), (self.size, "byte")
        return ", ".join(_plural(*count) for count in counts)


_View = Callable[[Frame, _Counts], bytes | bytearray]


def _plural(count: int, unit: str) -> str:
    return f"{count} {unit}{'' if count == 1 else 's'}"


def _readable(frame: Frame, before: _Counts) -> bytearray:
    title = f"frame {before.frames + 1} at byte {before.size}, {_plural(len(frame.raw), 'byte')}"
    if before.time is not None:
        title += f", at {before.time:.3f} s (+{before.gap * 1000:.1f} ms)"
    shown = bytearray(f"{title}\n".encode())
    for line in frame._each_line():
        text = line.raw.rstrip(b"\r\n").decode("utf-8", "backslashreplace")
        shown += f"  {escape(text)}\n".encode()
    return shown


def _json(frame: Frame, before: _Counts) -> bytearray:
    comments, unknown = bytearray(), bytearray()  # Their elements, as JSON.
    for _, name, value in frame._each_line():
        if name not in FIELDS:
            pair = [part.decode("utf-8", "replace") for part in (name or b"", value)]
            elements = unknown if name else comments
            elements += b", " if elements else b""
            elements += json.dumps(pair if name else pair[1]).encode()
    fields = {
        "offset": before.size,
        "size": len(frame.raw),
        "event": frame.event,
        "data": frame.text,
        "id": frame.id,
        "retry": frame.retry,
    }
    times = ""
    if before.time is not None:
        times = f', "time": {round(before.time, 6)}, "gap": {round(before.gap, 6)}'
    record = bytearray(b'%b, "comments": [%b], "unknown": [%b]%b}\n')
    return record % (json.dumps(fields)[:-1].encode(), comments, unknown, times.encode())


def _data(frame: Frame, before: _Counts) -> bytes:
    return b"" if (data := frame.data) is None else data + b"\n"


def _raw(frame: Frame, before: _Counts) -> bytes:
    return frame.raw


def _nothing(frame: Frame, before: _Counts) -> bytes:
    return b""


def configure(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    views = parser.add_mutually_exclusive_group()
    for flag, view, about in (
        ("--json", _json, "a line of JSON for each frame"),
        ("--data", _data, "only each event's data, and a newline"),
        ("--raw", _raw, "each complete frame's bytes, unchanged"),
    ):
        views.add_argument(flag, dest="view", action="store_const", const=view, help=about)
    views.add_argument(
        "--stats", action="store_true", help="no frames, and a relay's telemetry as JSON at the end"
    )
    views.add_argument(
        "--answer", action="store_true", help="an LLM's text as it comes, then its calls and usage"
    )
    parser.add_argument(
        "--times", action="store_true", help="add when each frame arrived, and the gap before it"
    )
    parser.set_defaults(view=_readable)
    add_limits(parser)


def run(args: argparse.Namespace) -> None:
    if args.times and (args.stats or args.answer or args.view not in (_readable, _json)):
        raise UsageError("--times goes with the default view or with --json")
    if args.answer:
        reads = read_ahead(args.file)  # The first token may come during the import.
        with needs_extra("llm"):
            from ._answer import show_answer
        show_answer(args, reads)
    elif args.stats:
        _show_stats(args)
    else:
        _show_frames(args, read_chunks(args.file), args.view)


def _show_stats(args: argparse.Namespace) -> None:
    with needs_extra("llm"):
        from ..llm import Passthrough, Reason

    relay = Passthrough(max_frame_bytes=args.max_frame_bytes, max_line_bytes=args.max_line_bytes)
    try:
        _show_frames(args, map(relay.feed, read_chunks(args.file)), _nothing)
        relay.finish()
    except SizeLimitError:  # Reading stops here, so `finish` would vouch for an end it never saw.
        relay.fail(Reason.SIZE_LIMIT)
        raise
    except SSEError:
        relay.finish()
        raise
    except KeyboardInterrupt:  # The way to end a stream that has no end.
        relay.cancel()
        raise
    finally:
        if relay.outcome:
            write(json.dumps(relay.outcome._asdict() | relay.stats.as_dict()).encode() + b"\n")
    if relay.outcome and relay.outcome.message:
        raise CommandError(f"{relay.outcome.reason}: {relay.outcome.message}")


def _show_frames(args: argparse.Namespace, chunks: Iterable[bytes], view: _View) -> None:
    assembler = Assembler(args.max_frame_bytes, args.max_line_bytes)
    counts = _Counts()
    started = time.monotonic()
    try:
        for frames in read_frames(chunks, assembler):
            arrived = time.monotonic() - started
            output = bytearray()
            for frame in frames:
                if args.times:
                    counts.arrive(arrived)
                output += view(frame, counts)
                counts.add(frame)
            write(output)
    except SSEError:
        note(f"{counts}: {assembler.disposition}")
        raise
    note(f"{counts}: {assembler.disposition}")
