# cython: language_level=3, annotation_typing=False, binding=False, auto_pickle=False
# cython: freethreading_compatible=True
"""The loop from a read to an SDK's model: all that runs for every token.

`_shortcuts.py` says how it stands beside a client's own code. setup.py also compiles this file, as
sse_events._loop, so it has no relative imports.
"""

from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any

_MAX_FRAME_BYTES = 4096  # A larger frame is no token, and is not worth parsing twice.
_MAX_PROVEN = 16  # Shapes in one stream. Each costs a stencil.
# A token that fits a stencil is no ending, so the guard need not see it at once. It sees several in
# a row, which costs far less, and finds a stall at most this much later.
_MAX_UNSEEN_SECONDS, _MAX_UNSEEN = 0.25, 64


def cut_chunks(data: bytes, pieces: deque[bytes]) -> int:
    """Add the data of the plain HTTP chunks at the start to `pieces`. Returns where they end."""
    start, length = 0, len(data)
    while start < length:
        pos, size = start, 0
        while pos < length and pos < start + 7:  # No read holds a chunk with more digits.
            digit = data[pos]
            if 0x30 <= digit <= 0x39:
                size = size * 16 + digit - 0x30
            elif 0x61 <= digit | 0x20 <= 0x66:
                size = size * 16 + (digit | 0x20) - 0x57
            else:
                break
            pos += 1
        end = pos + 2 + size
        if not size or end + 2 > length:
            break
        if not (data[pos] == data[end] == 0x0D and data[pos + 1] == data[end + 1] == 0x0A):
            break
        pieces.append(data[pos + 2 : end])
        start = end + 2
    return start


def socket_read(
    core: Any, sock: Any, size: int, timeout: float | None, tls_end: Any
) -> Callable[[], bytes]:
    """httpcore's read, without a context manager and a system call to set the timeout each time.

    With `tls_end`, the error that an `SSLSocket` takes for an end, its Python code is skipped too.
    """

    def read() -> bytes:
        try:
            if sock.gettimeout() != timeout:
                sock.settimeout(timeout)
            tls = sock._sslobj if tls_end else None
            data: bytes = sock.recv(size) if tls is None else tls.read(size)
        except tls_end:
            return b""
        except TimeoutError as error:
            raise core.ReadTimeout(error) from error
        except OSError as error:
            raise core.ReadError(error) from error
        return data

    return read


class Pieces:
    """Takes the pieces of a `ChunkedBody`, and does for each what the layers above it would.

    `read` returns bytes, a future to wait for before the next call, or None if it cannot read.
    """

    def __init__(self, body: Any, read: Callable[[], Any], response: Any, guard: Any) -> None:
        self._body = body
        self._pieces: deque[bytes] = body.pieces
        self._read = read
        self._response = response
        self._guard = guard
        self._waiting_since = 0.0
        self._unseen: list[tuple[bytes, float]] = []  # For the guard, each with its wait.
        self._unseen_seconds = 0.0
        self.stencil: Any = None  # If a piece fits this, its model is taken in its place.

    def take(self) -> Any:
        """The next piece or its model, or else what `read` gave in place of bytes."""
        guard = self._guard
        while guard is None or not guard.is_over:
            waited = 0.0
            if not self._pieces:
                self._waiting_since = self._waiting_since or monotonic()
                wait = self._fill()
                if wait is not None:
                    return wait
                waited, self._waiting_since = monotonic() - self._waiting_since, 0.0
                if not self._pieces:
                    break
            piece = self._pieces.popleft()
            self._response._num_bytes_downloaded += len(piece)
            if self.stencil is not None and (model := self.stencil(piece)) is not None:
                if guard is not None:
                    self._unseen.append((piece, waited))
                    self._unseen_seconds += waited
                    if (
                        self._unseen_seconds > _MAX_UNSEEN_SECONDS
                        or len(self._unseen) > _MAX_UNSEEN
                    ):
                        self._show_guard()
                return model
            if guard is not None:
                self._show_guard()
                piece = b"" if guard.is_over else guard.see(piece, waited)
            if piece:
                return piece
        self._show_guard()
        return None

    def resume(self, item: object) -> bool:
        """The client's own code has given this item. Returns whether `take` may be called."""
        return True

    def fail(self, error: BaseException) -> None:
        """Have the client's own code meet this error, when it next reads."""
        if not isinstance(error, Exception):
            self._unseen.clear()  # A stall found now would replace a cancellation or Ctrl-C.
        self._show_guard()
        self._body.fail(error)

    def _show_guard(self) -> None:
        for piece, waited in self._unseen:
            self._guard.see(piece, waited)
        self._unseen.clear()
        self._unseen_seconds = 0.0

    def _fill(self) -> Any:
        body = self._body
        try:
            while not self._pieces:
                if body.needs_data:
                    data = self._read()
                    if type(data) is not bytes:
                        return data
                    start = cut_chunks(data, self._pieces) if body.is_between_chunks else 0
                    if not 0 < start == len(data):
                        body.hand_over(data[start:])
                elif not body.advance():
                    break
        except BaseException as error:
            self.fail(error)
        return None


class Models:
    """Takes the models of an SDK's stream, for the frames that the SDK has no rule about.

    No rule of an SDK's is repeated here. A frame is taken only if, in this very stream, the SDK
    has given just what the builder did for a frame of that name and shape.
    """

    def __init__(
        self, pieces: Pieces, parser: Any, loads: Any, shapes: Any, kind: object, stencil_for: Any
    ) -> None:
        self._pieces = pieces
        self._parser = parser
        self._push, self._pull = parser.reader.push, parser.reader.pull
        self._loads = loads
        self._shapes = shapes
        self._builders: dict[Any, Any] = shapes.latest
        self._kind = id(kind)
        self._stencil_for = stencil_for
        self._proven: dict[Any, Any] = {}  # Pairs of an event's name and a builder: their stencils.
        self._stencil: Any = None  # That of the last model, which is tried first.
        self._trial: Any = None  # Such a pair, a frame, and the model to expect of the SDK.
        self._last: Any = None  # The last frame that was taken.
        self._taken = 0

    def take(self) -> Any:
        """The next model, or else what `Pieces.take` gave in place of a piece."""
        pieces = self._pieces
        frame = self._pull() if pieces.stencil is None else None
        while frame is None:
            # Between frames, a piece that is one whole token need not even be assembled.
            if pieces.stencil is None and self._last is not None:
                pieces.stencil = None if self._parser.is_in_a_frame else self._stencil
            piece = pieces.take()
            if type(piece) is not bytes:
                if piece is None:
                    self._hand_back(None)
                return piece
            pieces.stencil = None
            frame = self._push(piece)
        try:
            model = self._build(frame)
        except Exception:  # The SDK will meet it too.
            model = None
        if model is None:
            self._hand_back(frame)
        else:
            self._last = frame
            self._taken += 1
        return model

    def resume(self, item: object) -> bool:
        if self._trial is not None:
            pair, frame, expected = self._trial
            self._trial = None
            if (
                self._parser.previous is frame
                and item == expected
                and len(self._proven) < _MAX_PROVEN
            ):
                self._proven[pair] = self._stencil_for(pair[1], frame, self._loads)
        return not self._parser.has_ended

    def fail(self, error: BaseException) -> None:
        self._hand_back(None)
        self._pieces.fail(error)

    def _build(self, frame: Any) -> Any:
        raw: bytes = frame.raw
        if len(raw) > _MAX_FRAME_BYTES:
            return None
        if self._stencil is not None and (model := self._stencil(raw)) is not None:
            return model
        if not raw.isascii():
            raw.decode()
        payload: dict[str, Any] = self._loads(frame.data)
        builder = self._builders.get((self._kind, *payload))
        # A builder takes any string for another, and the SDKs ask whether this one is empty.
        if builder is None or payload.get("error"):
            return None
        model, pair = builder(payload), (frame.event, builder)
        if model is None or pair not in self._proven:
            self._trial = model and (pair, frame, model)
            return None
        if (event_id := frame.id) is not None:
            self._parser.last_id = event_id
        self._stencil = self._proven[pair]
        return model

    def _hand_back(self, frame: Any) -> None:
        if self._last is not None:
            self._parser.previous, self._last = self._last, None
        self._parser.unread, self._pieces.stencil = frame, None
        self._shapes.credit(self._taken)
        self._taken = 0
