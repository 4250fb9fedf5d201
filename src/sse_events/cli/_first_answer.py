"""The input of a command that reads one answer, and says so if another follows it."""

import argparse
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile

from .._backend import Assembler, Frame
from .._errors import SSEError
from .._streams._sync import Stream
from ..llm import AnswerStream
from ._capture import HEAD_BYTES
from ._shell import note


class FirstAnswer:
    """The input an event at a time, so that whatever follows the answer stays unread."""

    def __init__(self, chunks: Iterator[bytes], path: str, args: argparse.Namespace) -> None:
        self.head = b""  # The start of the input.
        self._chunks = chunks
        self._path = path
        self._assembler = Assembler(args.max_frame_bytes, args.max_line_bytes)
        self._frames: deque[Frame] = deque()
        self._unframed = bytearray()  # All that has come after those.

    def __iter__(self) -> Iterator[bytes]:
        frames = self._frames
        for chunk in self._chunks:
            self.head += chunk[: HEAD_BYTES - len(self.head)]
            self._unframed += chunk
            with suppress(SSEError):  # A frame over the limit is the reader's to report.
                frames.extend(self._assembler.feed(chunk))
            del self._unframed[: sum(len(frame.raw) for frame in frames)]
            while frames:
                data = frames[0].data
                piece = [frames.popleft().raw]
                while frames and not (data or frames[0].data):  # There may be millions of these.
                    piece.append(frames.popleft().raw)
                yield b"".join(piece)
            if self._assembler.disposition:
                break
        rest, self._unframed = bytes(self._unframed), bytearray()
        yield rest
        yield from self._chunks

    def note_another(self) -> None:
        # A pipe may stay open, so only what has already come from it is looked at.
        is_file = os.path.isfile(0 if self._path == "-" else self._path)
        come = [*(frame.raw for frame in self._frames), bytes(self._unframed)]
        rest = Stream(chain(come, self._chunks if is_file else ()))
        # Some servers send [DONE] after the terminal of another protocol.
        frames = dropwhile(lambda frame: frame.data in (None, b"[DONE]"), rest)
        with suppress(SSEError), AnswerStream(Stream(frame.raw for frame in frames)) as stream:
            if next(iter(stream), None) or stream.answer():
                note("sse-events: the input has more than one answer, and only the first was read")
