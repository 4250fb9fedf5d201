"""Reads frames from what a user believes to be an event stream, and says so when it is not."""

import codecs
import json
from collections.abc import Iterable, Iterator

from .._backend import Assembler, Frame
from .._errors import SizeLimitError
from ._shell import CommandError

FIELDS = (b"data", b"event", b"id", b"retry")
HEAD_BYTES = 1024

# How an input starts, and what it then is.
_SIGNS = {
    (b"{", b"["): "it looks like JSON, such as an error body or a reply that was not streamed",
    (b"<",): "it looks like HTML or XML, such as an error page",
    (b"HTTP/",): "it has HTTP headers, and no event after them",
    (b"\x1f\x8b",): "it is compressed with gzip: use gunzip, or curl --compressed",
}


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
    """Raise unless `head`, which completed no known field, could still start a stream."""
    frames = Assembler().feed(head + b"\n\n")
    # A server may send comments while it waits, and then a plain error.
    lines = [line for frame in frames for line in frame.lines if line.name is not None]
    encoding = json.detect_encoding(head)  # It goes by NULs, which binary data has too.
    if not encoding.startswith("utf-8"):
        is_text = {"\0", "\ufffd"}.isdisjoint(head[:16].decode(encoding, "replace"))
        cause = (
            f"it is {encoding[:6].upper()} text: save it as UTF-8" if is_text else "it is binary"
        )
    elif not lines or any(field.startswith(lines[0].name or b"") for field in FIELDS):
        return  # Nothing yet, or a field that was cut short.
    else:
        start = b"".join(line.raw for line in lines).removeprefix(codecs.BOM_UTF8).lstrip()
        causes = (cause for signs, cause in _SIGNS.items() if start.startswith(signs))
        cause = next(causes, "it has no data, event, id or retry field")
    raise CommandError(f"the input is not an event stream: {cause}")


def ends_inside_frame(discarded_bytes: int) -> str:
    return (
        f"no blank line ends the input's last {discarded_bytes} bytes, so they are no frame. "
        "The stream was cut, or an editor removed that line"
    )
