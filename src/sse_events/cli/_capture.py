"""Reads frames from what a user believes to be an event stream, and says so when it is not."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator

from .._backend import Assembler, Frame
from .._errors import SizeLimitError
from ._shell import CommandError

FIELDS = (b"data", b"event", b"id", b"retry")
HEAD_BYTES = 64 * 1024
EMPTY = "the stream ended before its first byte"
NO_BLANK_LINES = (
    "the blank lines between the input's events are missing. Put an empty line after each event"
)

# How an input starts, and what it then is.
_SIGNS = {
    (b"{", b"["): "it looks like JSON, such as an error body or a reply that was not streamed",
    (b"<",): "it looks like HTML or XML, such as an error page",
    (b"\x1f\x8b",): "it is compressed with gzip: use gunzip, or curl --compressed",
}
_joins_payloads = re.compile(rb"\{.*\}[ \t]*\n(?:\{|\[DONE\])").match


def _has_field(frame: Frame) -> bool:
    """This avoids `frame.lines`, which for a flood of comments is many times the frame's size."""
    return any(value is not None for value in (frame.data, frame.event, frame.id, frame.retry))


def read_frames(chunks: Iterable[bytes], assembler: Assembler) -> Iterator[list[Frame]]:
    """The frames that each chunk completes. After the last, this raises if the end was bad."""
    head = b""
    has_fields = False

    def seen(frames: list[Frame]) -> list[Frame]:
        nonlocal has_fields
        has_fields = has_fields or any(map(_has_field, frames))
        return frames

    try:
        for chunk in chunks:
            head += chunk[: HEAD_BYTES - len(head)]
            yield seen(assembler.feed(chunk))
            if assembler.disposition:
                break  # Past a limit: raise now, since the next read may never return.
        ending = assembler.finish()
    except SizeLimitError:
        if not has_fields:
            refuse_other_formats(head)
        raise
    yield seen(ending.frames)
    if not has_fields:
        refuse_other_formats(head)
    ending.raise_if_incomplete()


def refuse_other_formats(head: bytes) -> None:
    if cause := other_format(head):
        raise CommandError(cause)


def other_format(head: bytes) -> str | None:
    """Why an input that starts so cannot be read, unless it may be a stream that was cut."""
    frames = Assembler().feed(head + b"\n\n")
    if any(map(_has_field, frames)):
        return NO_BLANK_LINES if any(_joins_payloads(f.data or b"") for f in frames) else None
    # A server may send comments while it waits, and then a plain error.
    lines = (line for frame in frames for line in frame._each_line() if line.name is not None)
    first = next((line for line in lines if not line.raw.isspace()), None)
    encoding = json.detect_encoding(head)  # It goes by NULs, which binary data has too.
    if not encoding.startswith("utf-8"):
        is_text = {"\0", "\ufffd"}.isdisjoint(head[:16].decode(encoding, "replace"))
        cause = (
            f"it is {encoding[:6].upper()} text: save it as UTF-8" if is_text else "it is binary"
        )
    elif first is None or any(field.startswith(first.name or b"") for field in FIELDS):
        return None  # Nothing yet, or a field that was cut short.
    else:
        start = first.raw.removeprefix(codecs.BOM_UTF8).lstrip()
        causes = (cause for signs, cause in _SIGNS.items() if start.startswith(signs))
        cause = next(causes, "it has no data, event, id or retry field")
    return f"the input is not an event stream: {cause}"
