"""Frames pulled from a source of chunks. _async.py is the twin.

Invariants:
- The reader sets `reading` and then tests `closed`; `close` does the reverse. So one always sees
  the other, and the hot path needs no lock.
- The close function and the source's generator are each taken once, by whoever comes first.
- A generator cannot be closed while it runs, so during a read that is left to the view.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Self

from .._backend import Frame
from .._events import Event, EventDecoder
from .._model import DEFAULT_MAX_FRAME_BYTES
from ._base import (
    DONE,
    SKIP,
    BaseStream,
    Mapper,
    OnIncomplete,
    T,
    note_close_failure,
    report_close_failure,
    take,
    to_events,
    with_data,
)

if TYPE_CHECKING:
    from typing_extensions import Buffer


class Stream(BaseStream):
    """Owns a source of chunks, offers one view of it, and closes it exactly once.

    `close` defaults to the source's own `close` method, if it has one.
    """

    def __init__(
        self,
        chunks: "Iterable[Buffer]",
        *,
        close: Callable[[], object] | None = None,
        on_incomplete: OnIncomplete = "raise",
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
    ) -> None:
        super().__init__(chunks, on_incomplete, max_frame_bytes, max_line_bytes)
        self._chunks = iter(chunks)
        self._generator = [self._chunks] if isinstance(self._chunks, GeneratorType) else []
        if self._generator:
            self._chunks = chain(_first_of(self._chunks), self._chunks)
        close = getattr(chunks, "close", None) if close is None else close
        closes_generator = self._generator and close == self._generator[0].close
        self._close = [] if close is None or closes_generator else [close]
        self._unreported: list[Exception] = []  # A failure that the next `close` raises.

    def __iter__(self) -> Iterator[Frame]:
        """Every frame, comments included."""
        self._take_view()
        return self._items()

    def events(self, decoder: EventDecoder | None = None) -> Iterator[Event]:
        """The events that a browser would dispatch."""
        if decoder is None or type(decoder) is EventDecoder:
            self._take_view(decoder or EventDecoder())
            return self._items()
        self._take_view()  # A subclass may have a `decode` of its own.
        return self._values(to_events(decoder), require_done=False)

    def map(self, fn: Mapper[T], *, require_done: bool = False) -> Iterator[T]:
        """What `fn` makes of each frame with non-empty data. It may return `SKIP` or `DONE`."""
        self._take_view()
        return self._values(with_data(fn), require_done)

    def close(self) -> None:
        """Close the source and end the view. Any thread may call this, any number of times."""
        self._release()
        if failure := take(self._unreported):
            raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
        else:
            self._release_quietly(error)
            if failure := take(self._unreported):  # Unwinding dropped the view, whose close failed.
                note_close_failure(failure, error)

    def _items(self) -> Iterator[Any]:
        return self._reader.view(self._chunks, ViewGuard(self, reads=True), self._finish())

    def _values(self, fn: Mapper[T], require_done: bool) -> Iterator[T]:
        # Kept in a variable, so that on an error the guard below is the one to close the stream.
        frames = self._items()
        with ViewGuard(self, reads=False):
            for frame in frames:
                value = fn(frame)
                if value is DONE:
                    self._read_past_done()
                    return
                if value is not SKIP:
                    yield value
            if require_done and self._ran_out:
                raise self._missing_done()

    def _read_past_done(self) -> None:
        self._reader.reading = True
        if not self.closed:
            self._drain()

    def _release(self) -> None:
        self._reader.closed = True
        if self._reader.reading and self._wake():
            return  # The view closes the source on its way out, so the two never race in it.
        try:
            if (close := take(self._close)) is not None:
                close()
        finally:
            if not self._reader.reading and (generator := take(self._generator)):
                generator.close()

    def _release_quietly(self, in_flight: BaseException | None) -> Exception | None:
        try:
            self._release()
        except Exception as failure:
            report_close_failure(failure, in_flight)
            return failure
        return None

    def _wake(self) -> bool:
        """Make a blocked read return without closing the source. False if there is no way to."""
        return False

    def _drain(self) -> None:
        """Read past `DONE`. An HTTP stream does, so that its connection can be reused."""


def _first_of(chunks: Iterator[T]) -> Iterator[T]:
    """Compiled code has no frame. This one shows `install`, on the stack, that a `Stream` reads."""
    yield from islice(chunks, 1)


class ViewGuard:
    """Closes a stream when its view ends, however it ends.

    It is a class because `contextmanager` would cost as much as twenty events.
    """

    def __init__(self, stream: Stream, reads: bool) -> None:
        self._stream = stream
        self._reads = reads  # Whether it guards only the reads, and no code of the user's.

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        stream = self._stream
        # After a close, reading raises. That is a normal stop, so the error is swallowed.
        stopped = self._reads and isinstance(error, Exception) and stream.closed
        stream._reader.reading = False
        # `break` drops the view, which closes the stream but cannot raise. The `close` or `with`
        # that follows raises the failure instead.
        if (failure := stream._release_quietly(error)) and kind is GeneratorExit:
            stream._unreported.append(failure)
        return stopped
