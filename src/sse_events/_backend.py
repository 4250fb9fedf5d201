"""Picks the assembler: native when it imports, unless SSE_EVENTS_BACKEND says otherwise."""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Literal


def _choose(wanted: str) -> tuple[Literal["native", "pure"], ModuleType]:
    if wanted not in ("", "native", "pure"):
        raise ImportError(f"SSE_EVENTS_BACKEND must be 'native' or 'pure', not {wanted!r}")
    if wanted != "pure":
        try:
            return "native", import_module("sse_events._native")
        except ImportError as error:
            if wanted == "native":
                raise ImportError(
                    "SSE_EVENTS_BACKEND is 'native', but the compiled extension is missing: "
                    "install a wheel, or reinstall with a C compiler"
                ) from error
    return "pure", import_module("sse_events._pure")


BACKEND, _module = _choose(os.environ.get("SSE_EVENTS_BACKEND", ""))

if TYPE_CHECKING:
    from ._native import Assembler as Assembler
    from ._native import Frame as Frame
else:
    Assembler, Frame = _module.Assembler, _module.Frame


def restore_frame(raw: bytes, bom: bool) -> Frame:
    """Unpickle a frame of either backend. Stored pickles name this function: it cannot move."""
    assembler = Assembler(max_frame_bytes=None)
    if not bom:
        assembler.feed(b"\n")  # Past the start of the stream, a BOM is not skipped.
    [frame] = assembler.feed(raw) + assembler.finish().frames
    return frame
