"""What a protocol's reader is: it is given payloads, and tells a writer what they say."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, cast

from ..._backend import Frame
from .._ending._failure import WrongShapeError
from .._json._wire import Object
from .._output._limits import OutputLimit
from .._output._options import ReplyOptions
from .._output._think_tags import ThinkTags
from .._output._tool_call import ToolCall
from .._output._writer import Writer
from ._fast_path import FastPathRule, Shape, Sink
from ._progress import Progress
from ._protocol import Protocol

# What reading the current frame did. None is a step that the fast path cannot repeat.
Steps = list[FastPathRule | None]


class WriterUser:
    """A reader, or one of its helpers. They share one writer and one list of steps.

    A frame becomes a template only if reading it was one step, and that step offered a rule with
    `_send` or `_offer`. A new branch should write through `_writer_off_fast_path()`.
    """

    steps: Steps
    _rule_writer: Writer  # For steps that the frame's rule repeats, or that need no repeating.

    def _writer_off_fast_path(self) -> Writer:
        """The writer, for a step that no rule repeats. This frame will not become a template."""
        self.steps.append(None)
        return self._rule_writer


class UpstreamReader(WriterUser, ABC):
    """Reads one protocol's payloads, with all their quirks."""

    protocol: ClassVar[Protocol]

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        self.steps = []
        self._options = options
        self._progress = progress
        self._judge = progress.judge
        self._limit = limit
        self.think_tags = ThinkTags(writer, limit, self._keep_block) if options.think_tags else None
        self._rule_writer = cast(Writer, self.think_tags or writer)

    def _send(self, shape: Shape, sink: Sink, text: str) -> None:
        """Give a delta to its sink, and let the fast path do the same for frames like this one."""
        sink(text)
        self.steps.append(FastPathRule(shape, sink, text))

    def _offer(self, rule: FastPathRule | None) -> None:
        """As `_send`, for a step that is already done. None says that no rule repeats it."""
        self.steps.append(rule)

    @abstractmethod
    def read(self, payload: Any, frame: Frame) -> None:
        """Read one payload, which the judge has already seen."""

    @abstractmethod
    def is_unknown_event(self, value: Any, frame: Frame) -> bool:
        """Whether a payload of the wrong shape, with this outline, is of a type that we skip."""

    @abstractmethod
    def close(self) -> None:
        """The upstream says that the response ended well. Close the calls that are whole."""

    def read_body(self, body: bytes) -> None:
        """Read a response that was not streamed. Only a converter is given one."""
        raise WrongShapeError

    @staticmethod
    def _keep_block(writer: Writer, block: str, reasoning: str) -> None:
        """A `<think>` block was taken out of the text. The upstream may want it back."""


class Turn(NamedTuple):
    """What an answer's history is made from. Holding the `Answer` would make a cycle."""

    text: str
    refusal: str
    reasoning: str
    calls: Sequence[ToolCall]
    custom_ids: set[str]  # Of those whose arguments wrap a custom tool's input.


class AnswerReader(UpstreamReader):
    """A reader that also keeps what its upstream wants back in the next request."""

    @abstractmethod
    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        """A function that builds the turn's messages or items. Few callers ask for them."""

    @staticmethod
    @abstractmethod
    def text_history(text: str) -> list[Object]:
        """The history of a turn that has only this text, which is not blank. A partial has it."""

    @staticmethod
    @abstractmethod
    def results(history: list[Object], outputs: dict[str, str]) -> list[Object]:
        """What gives the model the results of the calls in a history.

        `outputs` has one for each call, by its id and in its order. A stored answer does not say
        which protocol it came in, so return nothing if the history has no call of this protocol.
        """

    def finish_reason(self) -> str | None:
        """Why the answer ended. A protocol may have a reason that relays do not tell apart."""
        return self._judge.finish_reason
