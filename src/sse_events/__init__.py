"""Fast, lossless Server-Sent Events."""

from ._backend import BACKEND, Assembler, Frame
from ._errors import AssemblerClosedError, IncompleteStreamError, SizeLimitError, SSEError
from ._model import Disposition, Ending, Line

__all__ = [
    "BACKEND",
    "Assembler",
    "AssemblerClosedError",
    "Disposition",
    "Ending",
    "Frame",
    "IncompleteStreamError",
    "Line",
    "SSEError",
    "SizeLimitError",
]
