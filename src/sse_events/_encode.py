"""Writes one frame. No value can end its own field and start another."""

from ._errors import SSEError
from ._model import MAX_RETRY

_NUL, _LF, _CR = 0, 10, 13


class EncodeError(SSEError, ValueError):
    """A value cannot be sent without changing its meaning."""

    __module__ = "sse_events"


def encode(
    data: str | bytes | None = None,
    event: str | None = None,
    id: str | None = None,
    retry: int | None = None,
    comment: str | None = None,
) -> bytes:
    """Return the frame with these fields. None leaves a field out; an empty value is sent.

    Each line of `data` and of `comment` gets a line of its own. `retry` is in milliseconds.
    """
    frame = b""
    if comment is not None:
        frame += _lines(b": ", _utf8("comment", comment))
    if event is not None:
        frame += b"event: %b\n" % _one_line("event", event)
    if id is not None:
        value = _one_line("id", id)
        if _NUL in value:
            raise EncodeError("id must not contain NUL: a reader would ignore it")
        frame += b"id: %b\n" % value
    if retry is not None:
        if isinstance(retry, bool) or not isinstance(retry, int):
            raise TypeError(f"retry must be an int of milliseconds, not {type(retry).__name__}")
        if not 0 <= retry <= MAX_RETRY:
            raise EncodeError(f"retry must be from 0 to {MAX_RETRY} milliseconds")
        frame += b"retry: %d\n" % retry
    if data is not None:
        frame += _lines(b"data: ", _utf8("data", data))
    return frame + b"\n"


def _utf8(name: str, value: object) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError as error:
            raise EncodeError(f"{name} has a lone surrogate at index {error.start}") from None
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise TypeError(f"{name} must be str or bytes, not {type(value).__name__}")


def _one_line(name: str, value: str) -> bytes:
    line = _utf8(name, value)
    if _LF in line or _CR in line:
        raise EncodeError(f"{name} must not contain a line end: it would start another field")
    return line


def _lines(prefix: bytes, value: bytes) -> bytes:
    if _CR in value:
        value = value.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return b"%b%b\n" % (prefix, value.replace(b"\n", b"\n" + prefix))
