"""Fast, lossless Server-Sent Events."""

from ._backend import BACKEND, Assembler, Frame
from ._encode import EncodeError, encode
from ._errors import AssemblerClosedError, IncompleteStreamError, SizeLimitError, SSEError
from ._events import Event, EventDecoder
from ._model import Disposition, Ending, Line

__all__ = [
    "BACKEND",
    "Assembler",
    "AssemblerClosedError",
    "Disposition",
    "EncodeError",
    "Ending",
    "Event",
    "EventDecoder",
    "Frame",
    "IncompleteStreamError",
    "Line",
    "SSEError",
    "SizeLimitError",
    "encode",
]
