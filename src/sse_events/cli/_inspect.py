"""Show each frame of a stream as it arrives, and then what is wrong with the stream."""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._backend import Assembler, Frame
from .._errors import SizeLimitError, SSEError
from .._model import Disposition
from ._capture import FIELDS, read_frames
from ._response import Response
from ._shell import (
    FAILED,
    INTERRUPTED,
    ReadAhead,
    UsageError,
    add_limits,
    escape,
    limits,
    note,
    plural,
    read_chunks,
    seconds,
    write,
)

if TYPE_CHECKING:
    from ..llm import Outcome
    from ._findings import Finding
    from ._trace import Trace

# Any other header may hold a secret.
_SHOWN_HEADERS = ("content-type", "content-encoding", "cache-control", "server", "via")


@dataclass
class _Counts:
    """The totals before the current frame, and the time at which that frame arrived."""

    frames: int = 0
    events: int = 0
    size: int = 0
    time: float | None = None  # Seconds since the start, if times are shown.
    gap: float = 0.0  # Seconds since the frame before.
    disposition: Disposition | None = None

    def arrive(self, time: float) -> None:
        self.time, self.gap = time, time - (self.time or 0.0)

    def add(self, frame: Frame) -> None:
        self.frames += 1
        self.events += frame.data is not None
        self.size += len(frame.raw)

    def __str__(self) -> str:
        counts = (self.frames, "frame"), (self.events, "event"), (self.size, "byte")
        return ", ".join(plural(*count) for count in counts)


_View = Callable[[Frame, _Counts], bytes | bytearray]


def _readable(frame: Frame, before: _Counts) -> bytearray:
    title = f"frame {before.frames + 1} at byte {before.size}, {plural(len(frame.raw), 'byte')}"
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
    add = parser.add_argument
    add("file", metavar="FILE|URL", nargs="?", default="-", help="standard input if absent or -")
    add("-H", "--header", action="append", default=[], help="a header to send, as 'Name: value'")
    add("-d", dest="body", help="POST this text, or a file's contents for @FILE")
    add("-m", "--max-time", metavar="S", type=seconds, help="stop after this many seconds")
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
    add("--times", action="store_true", help="add when each frame arrived, and the gap before it")
    parser.set_defaults(view=_readable)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    if args.times and (args.stats or args.answer or args.view not in (_readable, _json)):
        raise UsageError("--times goes with the default view or with --json")
    is_url = args.file.lower().startswith(("http://", "https://"))
    if not is_url and (args.header or args.body is not None):
        raise UsageError("-H and -d go with a URL, which starts with http:// or https://")
    response = Response()
    # A pipe's first frame may come during the imports, but a request can wait for them.
    reads = None if is_url else ReadAhead(read_chunks(args.file, response))
    from ._answer import show_answer
    from ._findings import Finding, find
    from ._trace import Trace

    if reads is None:
        from ._request import fetch

        reads = ReadAhead(fetch(args.file, args.header, args.body, response))
    trace, counts = Trace(reads, response, args), _Counts()
    status, error, outcome = 0, None, None
    try:
        if args.answer:
            show_answer(args, trace)
        elif args.stats:
            outcome = _show_stats(args, trace, counts)
        else:
            _show_frames(args, trace, trace, args.view, counts)
    except KeyboardInterrupt:  # The way to end a stream that has no end.
        if not is_url:
            raise
        trace.stop()
        status = INTERRUPTED
    except SSEError as raised:
        error = raised
    if is_url:  # Only now, since an id in the URL is no secret in a frame.
        response.see_tokens(args.file, *args.header)
    findings = list(find(trace, error, is_whole=args.answer and not (error or status)))
    if outcome and outcome.message and not findings:  # A relay also fails for a feed's error.
        findings = [Finding(f"{outcome.reason}: {outcome.message}")]
    _report(trace, findings, is_url, None if args.answer else counts)
    return status or (FAILED if findings else 0)


def _report(
    trace: "Trace", findings: "list[Finding]", is_url: bool, counts: _Counts | None
) -> None:
    lines = [_describe(trace)] if is_url else []
    if counts:
        ending = "stopped" if trace.was_stopped else counts.disposition
        if findings and ending in (None, Disposition.COMPLETE):
            ending = plural(len(findings), "finding")
        lines.append(f"{counts}: {ending}")
    for evidence, cure in findings:
        lines += [f"sse-events: {evidence}", *([f"  {cure}"] if cure else [])]
    for line in lines:
        note(trace.response.redact(line.encode(errors="replace")).decode())


def _describe(trace: "Trace") -> str:
    """What a pipe hides: the status, the headers, and when the response ended."""
    status, headers = trace.response.status, trace.response.headers
    start = f"status {status} at {trace.headers_at or 0:.1f} s" if status else "no response"
    end = f"{'stopped' if trace.was_stopped else 'ended'} at {trace.time:.1f} s"
    shown = (f"{name}: {headers[name]}" for name in _SHOWN_HEADERS if name in headers)
    return "; ".join([f"{start}, {end}", *shown])


def _show_stats(args: argparse.Namespace, trace: "Trace", counts: _Counts) -> "Outcome | None":
    from ..llm import Passthrough, Reason

    relay = Passthrough(path=trace.response.path, clock=lambda: trace.time, **limits(args))
    reason = None
    try:
        _show_frames(args, trace, map(relay.feed, trace), _nothing, counts)
    except SizeLimitError:  # Reading stops here, so `finish` would vouch for an end it never saw.
        reason = Reason.SIZE_LIMIT
        raise
    except KeyboardInterrupt:
        reason = Reason.CANCELLED
        raise
    finally:
        if trace.response.is_refusal:
            reason = Reason.UPSTREAM_ERROR
        match reason or trace.interruption:
            case None:
                relay.finish()
            case Reason.CANCELLED:
                relay.cancel()
            case failure:
                relay.fail(failure)
        if relay.outcome and trace.has_begun:
            stats = json.dumps(relay.outcome._asdict() | relay.stats.as_dict())
            write(trace.response.redact(stats.encode()) + b"\n")
    return relay.outcome


def _show_frames(
    args: argparse.Namespace, trace: "Trace", chunks: Iterable[bytes], view: _View, counts: _Counts
) -> None:
    assembler = Assembler(args.max_frame_bytes, args.max_line_bytes)
    try:
        for frames in read_frames(chunks, assembler):
            output = bytearray()
            for frame in frames:
                if args.times:
                    counts.arrive(trace.time)
                output += view(frame, counts)
                counts.add(frame)
            write(trace.response.redact(bytes(output)))
    finally:
        counts.disposition = assembler.disposition
