"""The relays' fast path. It only saves time, so it has no pure twin."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Protocol, TypeAlias, final, type_check_only

from typing_extensions import Buffer

from ._native import Assembler, Frame
from ._streams._idle import Progress

_Role: TypeAlias = Literal["text", "text or empty", "fixed", "free", "filled"]

@final
class Shape:
    """The role of each scalar in a protocol's payloads, by dotted path. Arrays add no step.

    - `fixed` repeats byte for byte, as do the keys and brackets around a listed path.
    - `free` is any string for a string, any integer for an integer, any number for a fraction.
      A free field with no path of its own, and none below it, is any JSON value.
    - `filled` is free, but stays empty or zero if it was, and never becomes so.
    - `text` is the delta's text, if it is a string that is not empty; otherwise it is fixed.
      Where a payload has several, they are the same bytes.
    - `text or empty` is text that may become empty. The sink is then not called.

    A scalar has the role of its longest listed prefix, and is free if it has none. It is fixed if
    that prefix is a shorter `text`, or if only paths below its own are listed.
    """

    def __new__(cls, roles: Mapping[str, _Role]) -> Shape: ...

@type_check_only
class _Counts(Protocol):
    bytes: int
    frames: int
    events: int
    json_events: int
    skipped: int
    progress_frames: int | None
    event_types: dict[str, int]
    longest_gap: float
    last_frame_gap: float | None
    longest_frame_gap: float

@type_check_only
class _Progress(Protocol):
    elapsed: float  # When the last chunk came, in seconds since `started`.

@type_check_only
class _FastPathRule(Protocol):
    """`FastPathRule`, in llm/_reading/_fast_path.py, says what these mean."""

    shape: Shape
    sink: Callable[[str], None] | None
    text: str
    hooks: dict[str, Callable[[bytes], bool]]
    interleavable: bool

@final
class FastPath:
    """Takes and counts the frames of one stream that fit a template, without decoding them.

    Where a frame or a chunk is not taken, nothing is counted, and no sink is called.
    """

    def __new__(
        cls,
        stats: _Counts,
        progress: _Progress,
        assembler: Assembler,
        clock: Callable[[], float],
        started: float,
        max_bytes: int,
    ) -> FastPath:
        """`stats` and `progress` have slots. `max_bytes` is the assembler's lower limit."""

    @property
    def taken(self) -> int:
        """How many frames it has taken."""

    def learn(
        self,
        frame: Frame,
        rule: _FastPathRule,
        event_type: str,
        skipped: int = 0,
        has_text: int = 1,
        has_progress: int = 0,
    ) -> bool:
        """Make the template of a frame that was read in full, and return whether there is one.

        A frame that fits it is counted as `event_type`, and adds `skipped`. Earlier templates are
        dropped, unless they and this one are interleavable. While they go unused, few are made.

        The last two say how the frame moved its answer on. One that fits counts among the
        `progress_frames` if it has the same progress, or if its text is not blank.
        """

    def forget(self) -> None:
        """Drop every template."""

    def take(self, frame: Frame, /) -> bool:
        """Take a frame that differs only in its payload, if that fits: count it, call the sink."""

    def take_payload(self, frame: Frame, /) -> bool:
        """As `take`, whatever the frame has beside its event name and data, such as a new id."""

    def feed(self, chunk: Buffer, /) -> bool:
        """Time, count and take a chunk that is one fitting frame. The assembler never sees it."""

@type_check_only
class _Limit(Protocol):
    room: int  # A slot.

@final
class Splice:
    """Puts a delta into a frame that is otherwise already encoded, keeps it, and counts it."""

    def __new__(
        cls,
        slowly: Callable[[str], None],
        encode: Callable[[object], bytes],
        limit: _Limit,
        kept: bytearray,
        out: list[bytes] | None,
        frame: tuple[bytes, bytes, bytes],
        numbers: Iterator[int] | None,
    ) -> Splice:
        """`slowly` is `add` in Python, for a delta with a lone surrogate or past the limit."""

    def add(self, delta: str, /) -> None:
        """Take the delta's size as JSON, without quotes, from `limit.room`, and keep it as UTF-8.

        Then append to `out` the frame's pieces, with the next number and the delta between them.
        """

@final
class Enqueue:
    """Queues a delta as a named tuple, keeps it, and counts it."""

    def __new__(
        cls,
        slowly: Callable[[str], None],
        limit: _Limit,
        kept: bytearray,
        held: list[str],
        put: Callable[[Any], None],
        like: tuple[object, str, object],
    ) -> Enqueue:
        """`slowly` is as in `Splice`. It also gets every delta while `held` is not empty."""

    def add(self, delta: str, /) -> None:
        """Take the delta's size from `limit.room`, keep it as UTF-8, and `put` it.

        What is put is a copy of `like`, with the delta in the middle.
        """

@final
class TimedChunks:
    """The compiled twin of the class of this name in _streams/_idle.py."""

    def __new__(
        cls,
        chunks: Iterator[Any],
        progress: Progress,
        seconds: float,
        clock: Callable[[], float],
        stalled: type[Exception],
    ) -> TimedChunks: ...
    @property
    def deadline(self) -> float: ...
    def __iter__(self) -> TimedChunks: ...
    def __next__(self) -> Any: ...
