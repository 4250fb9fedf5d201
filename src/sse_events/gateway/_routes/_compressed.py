"""Lets the transparent route read a body that the upstream compressed, though asked not to.

The route works on an unpacked copy. A compressed chunk goes to the client once the route has passed
on, unchanged, all that the chunk held. A redacted error cannot be put back, so it cuts the body.
"""

import zlib
from collections import deque
from collections.abc import Callable

from ...llm import BrokenStreamError, Reason
from .._transport._download import Consumer

# zlib unpacks all of a chunk at once. zstd keeps half a block back, where a secret could hide.
READABLE = "gzip", "x-gzip", "deflate"
_EITHER_HEADER = 32 + zlib.MAX_WBITS
_STEP_BYTES = 4096  # These unpack to 4 MiB at most.


class CompressedBody:
    def __init__(self, read: Consumer, write: Consumer, tap: Callable[[bytes], None] | None):
        """`read` and `tap` are given the copy, and `write` the compressed chunks."""
        self._read, self._write, self._tap = read, write, tap
        self._decoder = zlib.decompressobj(_EITHER_HEADER)
        self._expected = bytearray()  # What was unpacked, and has not been passed on yet.
        self._passed = 0
        self._held: deque[tuple[bytes, int]] = deque()  # With where each ends in the copy.

    def feed(self, chunk: bytes) -> bool:
        for start in range(0, len(chunk), _STEP_BYTES):
            plain = self._unpack(step := chunk[start : start + _STEP_BYTES])
            self._expected += plain
            self._held.append((step, self._passed + len(self._expected)))
            if plain:
                if self._tap:
                    self._tap(plain)
                self._read(plain)
        return self.pass_on(b"")

    def pass_on(self, plain: bytes) -> bool:
        """The route lets go of this much more of the copy. Returns whether the client is ready."""
        if not self._expected.startswith(plain):
            raise BrokenStreamError(Reason.UPSTREAM_ERROR)
        del self._expected[: len(plain)]
        self._passed += len(plain)
        chunks = []
        while self._held and self._held[0][1] <= self._passed:
            chunks.append(self._held.popleft()[0])
        return self._write(b"".join(chunks))

    def _unpack(self, data: bytes) -> bytes:
        plain = b""
        while data:
            if self._decoder.eof:  # Some servers compress each event by itself.
                self._decoder = zlib.decompressobj(_EITHER_HEADER)
            try:
                plain += self._decoder.decompress(data)
            except zlib.error:
                raise BrokenStreamError(Reason.BROKEN) from None
            data = self._decoder.unused_data
        return plain
