"""Reads a stream of Anthropic's Messages API into an answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Raw

from ..._backend import Frame
from .._ending._failure import WrongShapeError
from .._json._codec import dumps, is_blank, whole_characters
from .._json._wire import Object, filled_fields
from .._output._arguments import is_placeholder
from .._output._limits import ItemList, OutputLimit, Table, Text
from .._output._options import ReplyOptions
from .._output._verbatim import Fields, Keeper, build, first_string, objects, string
from .._output._writer import Writer
from .._reading._progress import Progress
from .._reading._reader import AnswerReader, Turn
from ._blocks import Block, drop_before_fallback, history, results, served_by, text_history
from ._progress import ANTHROPIC_IN_FULL
from ._shapes import DELTA_SHAPE, TEXT_FIELDS, Change, Event

_EVENTS = (
    *("message_start", "message_delta", "message_stop"),
    *("content_block_start", "content_block_delta", "content_block_stop"),
)
_PAUSES = ("pause_turn", "compaction")  # The server goes on once it is sent the history.
_SET_WHOLE = ("signature", "content", "encrypted_content")  # The last two are a compaction's.
_NO_INPUT = Raw(b"{}")
_NO_SIGNATURE = {"signature": Raw(b'""')}


class AnthropicReader(AnswerReader):
    protocol = ANTHROPIC_IN_FULL
    text_history, results = staticmethod(text_history), staticmethod(results)

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._blocks: ItemList[Block] = ItemList(limit)
        self._by_index: Table[int, Block] = Table(limit)
        self._keep = Keeper(limit).keep
        self._characters = 0  # In the text blocks that have stopped.
        self._calls = 0
        self._has_started = self._is_paused = False

    def read(self, event: Event, frame: Frame) -> None:
        kind = event.type or frame.event
        if kind == "content_block_delta" and event.delta:
            self._change(event, event.delta)
        elif kind == "content_block_start" and event.content_block:
            if event.index and not (self._has_started or self._blocks):
                raise WrongShapeError("no message_start")
            self._start(event.index, event.content_block)
        elif kind == "content_block_stop":
            self._stop(self._block_at(event.index), bool(event.incomplete))
        elif kind == "message_start" and event.message:
            self._has_started = True
            # A call from code that the server runs can come whole, in here.
            for index, fields in enumerate(event.message.content or ()):
                self._start(index, fields)
            self._is_paused = event.message.stop_reason in _PAUSES
        elif kind == "message_delta":
            self._end(event.delta or Change())
        elif (
            kind != "message_stop" and not self._is_other(kind) and not is_blank(frame.data or b"")
        ):
            raise WrongShapeError

    def is_unknown_event(self, value: Any, frame: Frame) -> bool:
        kind = value.get("type") if isinstance(value, dict) else None
        return self._is_other(kind if isinstance(kind, str) else frame.event)

    def close(self) -> None:
        was_cut = self._was_cut()
        drop_before_fallback(self._blocks)
        for block in self._blocks:
            self._stop(block, False)
            is_last = block is self._blocks[-1]
            # Any other block stays: without a server's tool, the API would refuse its result.
            may_be_cut = (block.call or is_last) and not block.is_dropped
            if may_be_cut and block.is_cut(was_cut and is_last):
                block.is_dropped, self._is_paused = True, False
                self._judge.see_cut()
            if block.call and not block.is_dropped:
                block.call.close()

    def finish_reason(self) -> str | None:
        return "pause" if self._is_paused else self._judge.finish_reason

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        return partial(history, self._blocks, self._was_cut())

    def _was_cut(self) -> bool:
        return self._judge.stopped_short and not self._is_paused

    def _is_other(self, kind: str | None) -> bool:
        """A ping, or a type of event that is newer than this reader."""
        return kind not in (None, "", "message", *_EVENTS)

    def _block_at(self, index: int) -> Block:
        if (block := self._by_index.get(index)) is None:
            raise WrongShapeError("a block that never started")
        return block

    def _start(self, index: int, fields: Fields) -> None:
        kind, writer = string(fields, "type"), self._writer_off_fast_path()
        if kind == "fallback" and self._blocks:
            self._blocks[-1].withdraw_if_incomplete()
        block = self._blocks.add(Block(kind, self._keep(fields)))
        self._by_index.put(index, block)
        if kind in ("text", "thinking"):
            block.delta_field = kind
            block.text = writer.open_text("text" if kind == "text" else "reasoning")
            if first := string(fields, kind):
                block.text.add(first)
            if "citations" in fields:
                block.citations += map(self._keep, objects(fields, "citations"))
        elif kind == "tool_use":
            if not (name := string(fields, "name")):
                raise WrongShapeError("a call with no name")
            id = string(fields, "id") or writer.new_call_id(self._calls)
            self._calls += 1
            block.call = writer.open_call(id, name, False, "")
            block.call.namespace = string(fields, "toolset_name") or None
            block.delta_field, block.text = "partial_json", block.call.arguments
        elif kind == "fallback":
            self._progress.see_new_model(served_by(block))
        elif kind.endswith("_tool_use") or "input" in fields:  # The server runs it: it is no call.
            block.delta_field, block.text = "partial_json", Text(self._limit)
        if (input := fields.get("input", _NO_INPUT)) != _NO_INPUT:
            block.first_input = bytes(input).decode()

    def _change(self, event: Event, delta: Change) -> None:
        block = self._block_at(event.index)
        if field := TEXT_FIELDS.get(delta.type or ""):
            if (text := getattr(delta, field)) and block.text:
                if field != block.delta_field:
                    block = self._block_for_stray(block, field, event.index)
                assert block.text
                self._send(DELTA_SHAPE, block.text.keep if event.replayed else block.text.add, text)
        elif delta.citation:
            block.citations.append(self._keep(delta.citation))
        elif (changes := filled_fields(delta, _SET_WHOLE)) and changes != _NO_SIGNATURE:
            block.changes = self._keep(changes)

    def _block_for_stray(self, block: Block, field: str, index: int) -> Block:
        """LiteLLM and SGLang may send text or thinking to an open block of another type."""
        if field == "partial_json":
            raise WrongShapeError("a call with no name")
        if self._blocks[-1].delta_field != field:
            self._start(index, {"type": Raw(dumps(field))})
            if block.delta_field == "partial_json":  # More of its input may follow.
                self._by_index[index] = block
        return self._blocks[-1]

    def _stop(self, block: Block, is_incomplete: bool) -> None:
        block.is_dropped |= is_incomplete
        if is_incomplete or not (block.is_open and block.text):
            return  # An incomplete block may yet be withdrawn, so it stays open until the end.
        block.is_open = False
        if block.first_input and block.text.is_empty and not is_placeholder(block.first_input):
            block.text.add(block.first_input)
        if block.type == "text":  # A citation is for the whole of its block.
            start = self._characters
            self._characters += len(whole_characters(block.text.value()))
            for raw in map(build, block.citations):
                url = first_string(raw, "url", "source")
                title = first_string(raw, "title", "document_title")
                self._writer_off_fast_path().keep_citation(raw, url, title, start, self._characters)

    def _end(self, delta: Change) -> None:
        if delta.stop_reason:
            self._is_paused = delta.stop_reason in _PAUSES
        details = delta.stop_details
        if delta.stop_reason == "refusal" and details and details.explanation:
            self._writer_off_fast_path().open_text("refusal").add(details.explanation)
