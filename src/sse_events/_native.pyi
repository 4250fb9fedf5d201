"""The interface of both backends."""

from typing import final

from typing_extensions import Buffer

from ._model import Disposition, Ending, Line

@final
class Frame:
    """The bytes of a stream up to and including a blank line. Only an assembler makes one."""

    @property
    def raw(self) -> bytes:
        """The bytes exactly as received, the blank line included."""

    @property
    def data(self) -> bytes | None:
        """The data fields joined with LF, or None when there is no data field."""

    @property
    def text(self) -> str | None:
        """`data` as UTF-8, with invalid bytes replaced."""

    @property
    def event(self) -> str | None:
        """The last event field. It is never defaulted to "message"."""

    @property
    def id(self) -> str | None:
        """The last id field of this frame that holds no NUL."""

    @property
    def retry(self) -> int | None:
        """The last retry field that is ASCII digits only and at most 2**31 - 1."""

    @property
    def lines(self) -> tuple[Line, ...]:
        """Every line in order, without the blank one."""

    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Assembler:
    """Turns any chunking of a stream into complete frames. A limit of None is no limit."""

    def __init__(
        self, max_frame_bytes: int | None = ..., max_line_bytes: int | None = None
    ) -> None: ...
    @property
    def buffered_bytes(self) -> int:
        """The size of the unfinished frame."""

    @property
    def disposition(self) -> Disposition | None:
        """How the stream ended, or None while it is open."""

    def feed(self, chunk: Buffer, /) -> list[Frame]:
        """Return the frames that `chunk` completes.

        Past a limit this raises `SizeLimitError`; if the chunk completed frames first, they are
        returned, `disposition` is set, and the next call raises.
        """

    def finish(self) -> Ending:
        """End the stream. A partial frame is dropped and counted."""

    def cancel(self) -> Ending:
        """Abandon the stream. This never raises; once closed, it repeats how the stream ended."""

    def reset(self) -> None:
        """Start a new stream with the same limits."""
