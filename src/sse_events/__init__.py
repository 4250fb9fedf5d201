"""Fast, lossless Server-Sent Events."""

from ._backend import BACKEND, Assembler, Frame
from ._encode import EncodeError, encode
from ._errors import AssemblerClosedError, IncompleteStreamError, SizeLimitError, SSEError
from ._events import Event, EventDecoder
from ._model import Disposition, Ending, Line
from ._streams._async import AsyncStream
from ._streams._base import DONE, SKIP, MissingDoneError, Signal, StreamConsumedError
from ._streams._sync import Stream

__all__ = [
    "BACKEND",
    "DONE",
    "SKIP",
    "Assembler",
    "AssemblerClosedError",
    "AsyncStream",
    "Disposition",
    "EncodeError",
    "Ending",
    "Event",
    "EventDecoder",
    "Frame",
    "IncompleteStreamError",
    "Line",
    "MissingDoneError",
    "SSEError",
    "Signal",
    "SizeLimitError",
    "Stream",
    "StreamConsumedError",
    "encode",
]
