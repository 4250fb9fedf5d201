"""Lets the transparent route read a body that the upstream compressed, though asked not to.

The route works on an unpacked copy. A compressed chunk goes to the client once the route has passed
on, unchanged, all that the chunk held. A redacted error cannot be put back, so it cuts the body.
"""

import zlib
from collections import deque
from collections.abc import Iterator

from ...llm import BrokenStreamError, Reason
from .._transport._download import Consumer

# zlib unpacks all of a chunk at once. zstd keeps half a block back, where a secret could hide.
READABLE = "gzip", "x-gzip", "deflate"
_STEP_BYTES = 4096  # These unpack to 4 MiB at most.
_MAX_HELD = 16_384  # Steps, so 64 MiB at most. Empty blocks could add to half a frame for ever.


class CompressedBody:
    def __init__(self, read: Consumer, write: Consumer, *, has_secrets: bool) -> None:
        """`read` is given the copy, and `write` the compressed chunks."""
        self._read, self._write, self._has_secrets = read, write, has_secrets
        self._decoder: zlib._Decompress | None = None
        self._expected = bytearray()  # What was unpacked, and has not been passed on yet.
        self._passed = 0
        self._held: deque[tuple[bytes, int]] = deque()  # With where each ends in the copy.

    def feed(self, chunk: bytes) -> bool:
        for start in range(0, len(chunk), _STEP_BYTES):
            step = chunk[start : start + _STEP_BYTES]
            try:
                for plain in filter(None, self._unpack(step)):
                    self._expected += plain
                    self._read(plain)
            except zlib.error:
                if self._has_secrets:
                    raise BrokenStreamError(Reason.BROKEN) from None
            self._held.append((step, self._passed + len(self._expected)))
        if len(self._held) > _MAX_HELD:
            raise BrokenStreamError(Reason.SIZE_LIMIT)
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

    def _unpack(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._decoder is None or self._decoder.eof:  # Some compress each event by itself.
                has_header = data[0] == 0x1F or data[0] & 0x0F == zlib.DEFLATED  # gzip's or zlib's.
                wbits = 32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
                self._decoder = zlib.decompressobj(wbits)
            yield self._decoder.decompress(data)
            data = self._decoder.unused_data
