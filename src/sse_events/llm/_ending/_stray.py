"""Errors that a server writes outside a frame's data, where no client looks.

A server that fails mid-stream may write its error body as it stands, on one line or several, or in
a field named `error`. It may then send [DONE] as if all were well. Or it may end the body with no
blank line after its error.
"""

import re
from contextlib import suppress

from ..._backend import Assembler, Frame
from ..._model import Line
from .._json._codec import BOM, is_empty, loads
from ._errors import OUTLINE, is_framework_error, read_error, reports_error
from ._judge import Judge

# Short lines take a hundred times their size as objects, so only this much of each end of a frame
# is looked at. A stray error comes before the frame's data or after it.
_END_BYTES = 8 * 1024
_SSE_NAMES = (None, b"data", b"event", b"id", b"retry")
_has_framework_field = re.compile(rb'"(?:detail|message)"\s*+:').search
_opens_as_error = re.compile(rb'\s*+\[?\s*+\{\s*+"error"\s*+:\s*+[{"]').match


def stray_body(raw: bytes) -> tuple[bytes, bool] | None:
    """What may be an error's body in a frame's bytes, and whether an `error` field has it."""
    if len(raw) > 2 * _END_BYTES:  # The rest of a line that is cut becomes a comment.
        raw = raw[:_END_BYTES] + b"\n:" + raw[-_END_BYTES:]
    if raw.find(b"error") < 0 and not _has_framework_field(raw):
        return None
    lines = _stray_lines(raw)
    for index, line in enumerate(lines):
        if line.name == b"error" and (value := line.value.strip()) and not is_empty(value):
            return value, True
        if line.name and line.name.lstrip().startswith((b"{", b"[")):
            return b"".join([each.raw for each in lines[index:]]).removeprefix(BOM), False
    return None


def see_stray_error(judge: Judge, body: bytes, is_named: bool, is_llm: bool) -> bool:
    """Report what `stray_body` found if it is an error, and return whether it is."""
    if found := _is_error(body, is_named, is_llm):
        judge.see_report(body)
    return found


def see_unfinished_error(judge: Judge, frame: Frame, is_llm: bool) -> None:
    """The body ended inside this frame, which may be an error all the same."""
    stray = stray_body(frame.raw)
    body = stray[0] if stray and _is_error(*stray, is_llm) else _error_in_data(frame, is_llm)
    # An error that was cut has no message, so the answer is just reported as cut. But after a
    # finish reason the answer would pass for whole, so there the error counts.
    if body and (judge.finish_reason or read_error(body).message):
        judge.see_report(body)


def see_framework_error(judge: Judge, data: bytes) -> bool:
    """A frame's data is nothing that its protocol has. Report it if it is the server's error."""
    with suppress(ValueError):
        if is_framework_error(loads(data, OUTLINE), in_data=True):
            judge.see_report(data)
            return True
    return False


def _is_error(body: bytes, is_named: bool, is_llm: bool) -> bool:
    if is_named and not body.startswith((b"{", b'"')):  # Plain text.
        return is_llm
    if is_named and _is_error(body, False, is_llm):  # A whole body, and not only its `error`.
        return True
    payload = b'{"error":%b}' % body if is_named else body
    try:
        outline = loads(payload, OUTLINE)
    except ValueError:  # It was cut, or has more after it.
        return is_llm and bool(_opens_as_error(payload))
    return reports_error(outline, payload, is_llm) or (
        is_llm and is_framework_error(outline, in_data=False)
    )


def _error_in_data(frame: Frame, is_llm: bool) -> bytes | None:
    data = frame.data or b""
    if is_llm and (frame.event == "error" or _opens_as_error(data)):
        return data
    with suppress(ValueError):
        outline = loads(data, OUTLINE)
        has_failed = isinstance(outline, dict) and outline.get("type") == "response.failed"
        if has_failed or reports_error(outline, data, is_llm):
            return data
    return None


def _stray_lines(raw: bytes) -> list[Line]:
    assembler = Assembler(max_frame_bytes=None)
    frames = assembler.feed(raw) + assembler.finish().frames
    return [line for frame in frames for line in frame.lines if line.name not in _SSE_NAMES]
