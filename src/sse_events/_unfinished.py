"""A look at the bytes that a stream ended in. They are no frame, but may say why it ended."""

from contextlib import suppress

from ._backend import Assembler, Frame
from ._errors import SizeLimitError


def unfinished_frame(assembler: Assembler) -> Frame | None:
    """The frame that a blank line would complete now. The assembler is left as it is."""
    if assembler.buffered_bytes:
        from copy import copy  # Few streams get here, and every program imports this module.

        twin = copy(assembler)
        with suppress(SizeLimitError):
            return (twin.feed(twin.completion_bytes()) + twin.finish().frames)[0]
    return None
