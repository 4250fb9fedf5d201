"""What an answer adds to reading Chat: it has one choice, and a history."""

from collections.abc import Callable
from functools import partial

from ..._backend import Frame
from .._ending._failure import Failure, FailureError
from .._ending._outcome import Reason
from .._json._codec import with_whole_characters
from .._json._wire import Object
from .._output._arguments import object_arguments
from .._output._custom_input import unwrap_input
from .._output._reasoning import ReasoningState
from .._reading._reader import AnswerReader, Turn
from ._history import assistant_message, call_entry, results, text_history
from ._media import ChatMedia
from ._progress import CHAT_IN_FULL
from ._reader import ChatReader
from ._reasoning import ChatReasoning
from ._shapes import Chunk

_SEVERAL_CHOICES = Failure(
    Reason.MALFORMED, "The stream has several choices, and an answer is one. Ask with n=1."
)


class ChatAnswerReader(ChatReader, AnswerReader):
    """Reads every index as the one choice, since some servers count chunks or blocks in it."""

    protocol = CHAT_IN_FULL
    text_history, results = staticmethod(text_history), staticmethod(results)

    def read(self, chunk: Chunk, frame: Frame) -> None:
        if self._judge.choices.are_several:
            raise FailureError(_SEVERAL_CHOICES)
        ChatReader.read(self, chunk, frame)

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        return partial(
            _history,
            turn,
            self._writer_off_fast_path().reasoning(ChatReasoning).state(turn.reasoning),
            self._media,
        )


def _past_call(id: str, name: str, arguments: str, is_custom: bool) -> Object:
    if not is_custom:
        return call_entry(id, name, object_arguments(arguments))
    return {"id": id, "type": "custom", "custom": {"name": name, "input": unwrap_input(arguments)}}


def _history(turn: Turn, reasoning: ReasoningState, media: ChatMedia | None) -> list[Object]:
    has_think_block = any(part["type"] == "text" for part in reasoning.parts)
    media_fields = media.message_fields() if media else {}
    if not (turn.text or turn.refusal or turn.calls or has_think_block or media_fields):
        return []
    calls = [_past_call(*call, call.id in turn.custom_ids) for call in turn.calls]
    message = assistant_message(turn.text, turn.refusal, [reasoning], calls)
    return [with_whole_characters(message | media_fields)]
