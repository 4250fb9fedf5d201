"""The framing rules read the simple way: the whole stream at once, a line at a time.

It shares no code with the assemblers, which are tested against it.
"""

import re
from math import inf
from typing import NamedTuple

BOM = b"\xef\xbb\xbf"
LINE = re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)")


class Views(NamedTuple):
    """All that can be read from a frame."""

    raw: bytes
    data: bytes | None
    text: str | None
    event: str | None
    id: str | None
    retry: int | None
    lines: tuple


class Reading(NamedTuple):
    """All that can be seen of one stream."""

    frames: list[Views]
    waited: bool  # Whether the last frame came only from finish().
    disposition: str
    discarded: int
    error: tuple[str, int, int] | None = None  # Classification, limit and frame offset.


def read(stream, max_frame_bytes=None, max_line_bytes=None):
    frames, start, waited = [], 0, False
    while start < len(stream):
        lines, end, waits = _cut_frame(stream, start)
        # (the byte at which it is noticed, classification, limit, where the count starts)
        breaches = [(start + (max_frame_bytes or inf), "frame_too_large", max_frame_bytes, start)]
        for line in lines:
            if len(line[1]) > (max_line_bytes or inf):
                at = line.start() + max_line_bytes
                while BOM.startswith(stream[: at + 1]) and at < len(stream):
                    at += 1  # These bytes may yet turn out to be a BOM.
                breaches.append((at, "line_too_long", max_line_bytes, line.start()))
        at, classification, limit, counted_from = min(breaches)
        if at < (end or len(stream)):
            discarded = counted_from + limit + 1 - start
            return Reading(frames, False, "size_limit", discarded, (classification, limit, start))
        if end is None:
            return Reading(frames, False, "incomplete", len(stream) - start)
        frames.append(_views(stream, start, end, lines))
        start, waited = end, waits
    return Reading(frames, waited, "complete", 0)


def _cut_frame(stream, start):
    """The lines of the frame at `start`, its end if it has one, and whether it ends in a wait."""
    lines = []
    pos = len(BOM) if start == 0 and stream.startswith(BOM) else start
    while pos < len(stream):
        line = LINE.match(stream, pos)
        if line[1]:
            lines.append(line)
            pos = line.end()
        elif lines and lines[-1][2] == b"\r":
            return lines, pos + 1, False
        else:
            return lines, line.end(), line[2] == b"\r" and line.end() == len(stream)
    return lines, None, False


def _views(stream, start, end, matches):
    lines = []
    for match in matches:
        name, _, value = match[1].partition(b":")
        raw = stream[match.start() if lines else start : match.end()]
        lines.append((raw, name or None, value.removeprefix(b" ")))

    def values(field):
        return [value for _, name, value in lines if name == field]

    def last_text(found):
        return found[-1].decode("utf-8", "replace") if found else None

    data = [b"\n".join(values(b"data"))] if values(b"data") else []
    retries = [int(value) for value in values(b"retry") if re.fullmatch(rb"[0-9]+", value)]
    return Views(
        raw=stream[start:end],
        data=data[0] if data else None,
        text=last_text(data),
        event=last_text(values(b"event")),
        id=last_text([value for value in values(b"id") if b"\0" not in value]),
        retry=next((retry for retry in reversed(retries) if retry < 2**31), None),
        lines=tuple(lines),
    )
