"""What an answer adds to reading Chat: it has one choice, and a history."""

from collections.abc import Callable
from functools import partial

from ..._backend import Frame
from .._ending._failure import Failure, FailureError
from .._ending._outcome import Reason
from .._json._codec import with_whole_characters
from .._json._wire import Object
from .._output._arguments import object_arguments
from .._output._limits import OutputLimit
from .._output._options import ReplyOptions
from .._output._reasoning import ReasoningState
from .._output._writer import Writer
from .._reading._progress import Progress
from .._reading._reader import AnswerReader, Turn
from ._history import assistant_message, call_entry
from ._progress import has_output
from ._reader import ChatReader
from ._reasoning import ChatReasoning
from ._shapes import Choice, Chunk

_SEVERAL_CHOICES = Failure(
    Reason.MALFORMED, "The stream has several choices, and an answer is one. Ask with n=1."
)


class ChatAnswerReader(ChatReader, AnswerReader):
    """Reads every index as the one choice, since some servers count chunks or blocks in `index`.

    Such a count never decreases, and the answer finishes once. A stream that breaks either rule has
    several choices. A template fixes the index, so each change of it is read here.
    """

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._output_index: int | None = None  # Of the latest output.
        self._finish_index: int | None = None
        self._index_has_changed = False

    def read(self, chunk: Chunk, frame: Frame) -> None:
        for position, choice in enumerate(chunk.choices or ()):
            index = position if choice.index is None else choice.index
            if (
                index != self._output_index
                or choice.finish_reason
                or self._finish_index is not None
            ):
                self._check_choice(choice, index)
        ChatReader.read(self, chunk, frame)

    def close(self) -> None:
        if self._index_has_changed and not self._progress.saw_done:
            # Several choices look just like this if they are cut after the first one finishes.
            raise FailureError(Failure.of(Reason.TRUNCATED))
        super().close()

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        return partial(
            _history,
            turn,
            self._writer_off_fast_path().reasoning(ChatReasoning).state(turn.reasoning),
        )

    def _check_choice(self, choice: Choice, index: int) -> None:
        is_output = has_output(choice)
        if (is_output or choice.finish_reason) and self._finish_index not in (None, index):
            raise FailureError(_SEVERAL_CHOICES)
        if choice.finish_reason:
            self._finish_index = index
        if self._output_index not in (None, index) and (is_output or choice.finish_reason):
            if is_output and index < (self._output_index or 0):
                raise FailureError(_SEVERAL_CHOICES)
            self._index_has_changed = True
        if is_output:
            self._output_index = index


def _history(turn: Turn, reasoning: ReasoningState) -> list[Object]:
    has_think_block = any(part["type"] == "text" for part in reasoning.parts)
    if not (turn.text or turn.refusal or turn.calls or has_think_block):
        return []
    calls = [call_entry(id, name, object_arguments(text)) for id, name, text in turn.calls]
    return [with_whole_characters(assistant_message(turn.text, turn.refusal, [reasoning], calls))]
