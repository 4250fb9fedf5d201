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
from ._history import OutputItems, history_items, results, text_history
from ._hosted import MEDIA_ITEMS, see_waiting, sound_in
from ._reader import ResponsesReader
from ._shapes import ITEM_TYPES, TERMINALS, AnyItem, Event


class ResponsesAnswerReader(ResponsesReader, AnswerReader):
    text_history, results = staticmethod(text_history), staticmethod(results)

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._output = OutputItems(limit.room)
        self._carried: list[Object] = []  # The reasoning items.
        self._waiting: dict[str, bool] = {}  # The other calls for the client.
        self._has_media = False

    def read(self, event: Event, frame: Frame) -> None:
        ResponsesReader.read(self, event, frame)
        if event.type == "response.output_item.done" and event.item:
            self._output.add_finished(event, frame.data or b"")
            self._see_finished([event.item])
        elif event.type in TERMINALS:
            self._output.add_terminal(frame.data or b"")
            if event.response and event.response.output:
                self._see_finished(event.response.output)
        elif event.type == "response.audio.delta":
            self._limit.spend(len(payload := frame.data or b""))
            self._writer_off_fast_path().add_media(partial(sound_in, payload))
        elif event.type == "response.audio.transcript.delta" and isinstance(event.delta, str):
            self._writer_off_fast_path().resume_text("text").add(event.delta)

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        if self.think_tags:
            turn = turn._replace(text=whole_characters(self.think_tags.block) + turn.text)
        is_refused = self._judge.finish_reason == "content_filter"
        dropped = {key for key, is_whole in self._waiting.items() if is_refused or not is_whole}
        return partial(history_items, turn, self._carried, self._output, dropped)

    def finish_reason(self) -> str | None:
        is_waiting = any(self._waiting.values())
        return self._judge.finish_reason or ("tool_calls" if is_waiting else None)

    def _see_finished(self, items: list[AnyItem]) -> None:
        for item in items:
            if item.type in ITEM_TYPES:
                continue
            see_waiting(item, self._waiting)
            if item.type in MEDIA_ITEMS and not self._has_media:
                self._has_media = True
                self._writer_off_fast_path().add_media(self._output.media)

    def _carry(self, reasoning: Object) -> None:
        self._limit.spend(len(dumps(reasoning)))
        self._carried.append(reasoning)
