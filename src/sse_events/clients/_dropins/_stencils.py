"""Cuts a builder's stencil from a frame, by finding which values the builder takes any of."""

import re
from collections.abc import Callable
from contextlib import suppress
from json import dumps
from secrets import randbits
from typing import Any

from ..._backend import BACKEND, Frame
from ._builders import Builder, describe

# A key, a string, a number, or the padding that some servers put before the last brace.
_TOKENS = re.compile(rb'"(?:[^"\\]|\\.)*"(?P<key> *:)?|-?\d[\d.eE+-]*|(?P<padding> *)(?=}$)')


def stencil_for(builder: Builder, frame: Frame, loads: Callable[[bytes], Any]) -> Any:
    """A function that makes `builder`'s model of a frame like this, or None if there is none."""
    make = vars(builder).get("stencil")
    if BACKEND == "native" and not (make and make(frame.raw) is not None):
        make = None
        with suppress(Exception):
            make = vars(builder)["stencil"] = _cut(builder, frame, loads)
    return make


def _cut(builder: Builder, frame: Frame, loads: Callable[[bytes], Any]) -> Any:
    from ..._stencils import Stencil

    data = frame.data or b""
    head, tail = frame.raw.split(data)
    # `Models` looks at an id and at an error, and a last CR may be half of a line's end.
    if frame.id is not None or "error" in loads(data) or tail.endswith(b"\r"):
        return None
    runs, markers, marked, done = [head], list[Any](), b"", 0
    for token in _TOKENS.finditer(data):
        if token["key"]:
            continue
        kind = None if token["padding"] is not None else type(loads(token[0]))
        if kind is float:  # It is likely to change in every frame.
            return None
        marker = kind and kind(randbits(52))
        run, text = data[done : token.start()], b"" if marker is None else dumps(marker).encode()
        if builder(loads(marked + run + text + data[token.end() :])) is not None:
            runs[-1:] = runs[-1] + run, b""
            markers.append(marker)
            marked, done = marked + run + text, token.end()
    runs[-1] += data[done:] + tail
    make = Stencil(runs, markers, builder(loads(marked + data[done:]))).make
    return make if describe(make(frame.raw)) == describe(builder(loads(data))) else None
