"""Fast, lossless Server-Sent Events."""

from ._async_stream import AsyncStream
from ._backend import BACKEND, Assembler, Frame
from ._encode import EncodeError, encode
from ._errors import AssemblerClosedError, IncompleteStreamError, SizeLimitError, SSEError
from ._events import Event, EventDecoder
from ._model import Disposition, Ending, Line
from ._stream import Stream
from ._views import DONE, SKIP, MissingDoneError, Signal, StreamConsumedError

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
