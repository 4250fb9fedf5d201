"""What an answer adds to reading Responses: its history."""

from collections.abc import Callable
from functools import partial

from ..._backend import Frame
from .._json._codec import dumps, whole_characters
from .._json._wire import Object
from .._output._limits import OutputLimit
from .._output._options import ReplyOptions
from .._output._writer import Writer
from .._reading._progress import Progress
from .._reading._reader import AnswerReader, Turn
from ._history import OutputItems, history_items
from ._reader import ResponsesReader
from ._shapes import TERMINALS, Event

# A response that ends in one of these waits for the client, although it has no function call.
_AWAITING_THE_CLIENT = (
    *("tool_search_call", "mcp_approval_request", "computer_call"),
    *("local_shell_call", "shell_call", "apply_patch_call"),
)


class ResponsesAnswerReader(ResponsesReader, AnswerReader):
    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._output = OutputItems(limit.room)
        self._carried: list[Object] = []  # The reasoning items.
        self._last_type = ""  # Of the last finished item.

    def read(self, event: Event, frame: Frame) -> None:
        ResponsesReader.read(self, event, frame)
        if event.type == "response.output_item.done" and event.item:
            self._output.add_finished(event, frame.data or b"")
            self._last_type = event.item.type
        elif event.type in TERMINALS:
            self._output.add_terminal(frame.data or b"")
            if event.response and event.response.output:
                self._last_type = event.response.output[-1].type

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        if self.think_tags:
            turn = turn._replace(text=whole_characters(self.think_tags.block) + turn.text)
        return partial(history_items, turn, self._carried, self._output)

    def finish_reason(self) -> str | None:
        is_waiting = self._last_type in _AWAITING_THE_CLIENT
        return self._judge.finish_reason or ("tool_calls" if is_waiting else None)

    def _carry(self, reasoning: Object) -> None:
        self._limit.spend(len(dumps(reasoning)))
        self._carried.append(reasoning)
