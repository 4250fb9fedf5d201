"""What an answer adds to reading Responses: its history, and the work of tools that it skips."""

from collections.abc import Callable
from functools import partial

from ..._backend import Frame
from .._json._codec import dumps, whole_characters
from .._json._wire import Object
from .._output._limits import OutputLimit
from .._output._options import ReplyOptions
from .._output._writer import Writer
from .._reading._fast_path import FastPathRule
from .._reading._progress import Progress
from .._reading._reader import AnswerReader, Turn
from ._history import OutputItems, history_items
from ._reader import ResponsesReader
from ._shapes import ANY_ITEM_SHAPE, TERMINALS, Event

# A response that ends in one of these waits for the client, although it has no function call.
_AWAITING_THE_CLIENT = (
    *("tool_search_call", "mcp_approval_request", "computer_call"),
    *("local_shell_call", "shell_call", "apply_patch_call"),
)


def _see_work(writer: Writer, delta: str) -> None:
    writer.see_work()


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
        elif event.type == "response.output_item.added":
            self._writer_off_fast_path().see_work()

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        if self.think_tags:
            turn = turn._replace(text=whole_characters(self.think_tags.block) + turn.text)
        return partial(history_items, turn, self._carried, self._output)

    def finish_reason(self) -> str | None:
        is_waiting = self._last_type in _AWAITING_THE_CLIENT
        return self._progress.finish_reason or ("tool_calls" if is_waiting else None)

    def _skip(self, event: Event) -> FastPathRule | None:
        """Events such as `response.web_search_call.searching` show a hosted tool at work."""
        kind = event.type or ""
        if not ("_call" in kind or kind.startswith("response.mcp_")):
            return super()._skip(event)
        if event.delta == "":
            return None
        if not isinstance(event.delta, str):
            self._writer_off_fast_path().see_work()
            return None
        self._rule_writer.see_work()
        return FastPathRule(ANY_ITEM_SHAPE, partial(_see_work, self._rule_writer), event.delta)

    def _carry(self, reasoning: Object) -> None:
        self._limit.spend(len(dumps(reasoning)))
        self._carried.append(reasoning)
