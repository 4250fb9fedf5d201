"""Measures encoded JSON without decoding it: its depth, and how many values it holds.

Each measure first tries a cheap upper bound, which settles it for ordinary input.
"""

from collections.abc import Iterator
from itertools import accumulate
from operator import countOf

# A step is the change in depth at a bracket or a comma, as a signed byte.
_OPEN, _CLOSE, _COMMA = b"\x01", b"\xff", b"\x00"
_TO_STEPS = bytes.maketrans(b"[{]},", 2 * _OPEN + 2 * _CLOSE + _COMMA)
_NOT_STEPS = bytes(set(range(256)) - set(b'[{]},"'))
_NOT_BEFORE_VALUES = bytes(set(range(256)) - set(b"[{,"))
_SLICE_BYTES = 64 * 1024


def is_deeper(data: bytes, limit: int) -> bool:
    if data.count(b"[") + data.count(b"{") <= limit:
        return False
    # Taking out the innermost pairs lowers the depth by one, and leaves far less to add up.
    steps = _steps(data).replace(_COMMA, b"").replace(_OPEN + _CLOSE, b"")
    return 1 + max(_depths(steps), default=0) > limit


def has_more_values(texts: list[bytes], limit: int) -> bool:
    """A value takes two bytes, and each but the outermost follows a comma or an opening bracket."""
    return (
        sum(map(len, texts)) > 2 * limit
        and sum(len(text.translate(None, _NOT_BEFORE_VALUES)) for text in texts) > limit
        and sum(len(steps) - steps.count(_CLOSE) for steps in map(_steps, texts)) > limit
    )


def has_more_fields(data: bytes, limit: int) -> bool:
    """Counts only the outermost object's fields. One that is an object or array counts twice."""
    return data.count(b":") > limit and countOf(_depths(_steps(data)), 1) > limit


def _depths(steps: bytes) -> Iterator[int]:
    return accumulate(memoryview(steps).cast("b"))


def _steps(data: bytes) -> bytes:
    """JSON's brackets and commas as steps, without those that are inside strings."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_TO_STEPS, _NOT_STEPS).replace(b'""', b"")
    outside, quotes = [], 0
    for start in range(0, len(marks), _SLICE_BYTES):  # In slices, to bound the list of pieces.
        pieces = marks[start : start + _SLICE_BYTES].split(b'"')
        outside.append(b"".join(pieces[quotes % 2 :: 2]))
        quotes += len(pieces) - 1
    return b"".join(outside)
