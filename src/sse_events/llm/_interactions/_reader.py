"""Reads a stream of Gemini's Interactions API into an answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from ..._backend import Frame
from .._ending._failure import WrongShapeError
from .._json._codec import is_blank, is_empty, is_json, load_field, whole_characters
from .._json._wire import Object
from .._output._arguments import is_placeholder, is_truncated_json
from .._output._limits import ItemList, OutputLimit, Table
from .._output._media import Media, media_of
from .._output._offsets import characters_before
from .._output._options import ReplyOptions
from .._output._verbatim import Fields, Keeper, build, first_string, objects, string
from .._output._writer import Writer
from .._reading._progress import Progress
from .._reading._reader import AnswerReader, Turn
from ._progress import INTERACTIONS_IN_FULL
from ._shapes import DELTA_SHAPE, Event
from ._steps import LISTS, Part, Step, history

_MEDIA = ("image", "audio", "video", "document")
_TEXT, _ARGUMENTS = {"text", "annotations"}, {"arguments", "partial_arguments"}
# An event of any other type is skipped.
_NEED_MORE = (None, "", "message", "step.start", "step.delta")
_FIELDS = Decoder(Fields)
_EMPTY = Raw(b'""')


def _media(encoded: bytes) -> list[Media]:
    raw = build(encoded)
    mime_type = first_string(raw, "mime_type") or f"{raw.get('type')}/*"
    return media_of(mime_type, raw.get("data"), raw.get("uri"), raw)


class InteractionsReader(AnswerReader):
    protocol = INTERACTIONS_IN_FULL

    def __init__(
        self, options: ReplyOptions, progress: Progress, limit: OutputLimit, writer: Writer
    ) -> None:
        super().__init__(options, progress, limit, writer)
        self._steps: ItemList[Step] = ItemList(limit)
        self._by_index: Table[str, Step] = Table(limit)  # As text, whose hash cannot be chosen.
        self._keep = Keeper(limit).keep

    def read(self, event: Event, frame: Frame) -> None:
        kind = event.event_type or frame.event
        if kind == "step.delta" and event.delta:
            if (step := self._by_index.get(str(event.index))) is None:
                raise WrongShapeError("a step that never started")
            self._change(step, event.delta)
        elif kind == "step.start" and event.step:
            self._by_index.put(str(event.index), self._start(event.step))
        elif kind == "interaction.completed" and event.interaction and not self._steps:
            for fields in objects({"steps": event.interaction.steps}, "steps"):
                self._start(fields)
        elif kind in _NEED_MORE and not is_blank(frame.data or b""):
            raise WrongShapeError

    def is_unknown_event(self, value: Any, frame: Frame) -> bool:
        fields = value if isinstance(value, dict) else {}
        kind = fields.get("event_type") or fields.get("type") or frame.event or "message"
        return isinstance(kind, str) and not kind.startswith(("message", "step.", "interaction."))

    def close(self) -> None:
        characters, answered = 0, {step.answers for step in self._steps}
        for step in self._steps:
            if step.call:
                if step.call.arguments.is_empty and not is_placeholder(step.first_arguments):
                    step.call.arguments.add(step.first_arguments)
                arguments = step.call.arguments.value()
                at_the_limit = self._judge.stopped_short and step is self._steps[-1]
                if step.call.id in answered:  # An agent's own tools look like the client's.
                    step.was_run = True
                elif not is_json(arguments) if at_the_limit else is_truncated_json(arguments):
                    self._judge.see_cut()
                else:
                    step.call.close()
            elif step.type == "model_output":
                characters += self._cite(step, characters)

    def history(self, turn: Turn) -> Callable[[], list[Object]]:
        return partial(history, self._steps, self._judge.stopped_short)

    @staticmethod
    def text_history(text: str) -> list[Object]:
        return [{"type": "model_output", "content": [{"type": "text", "text": text}]}]

    @staticmethod
    def results(history: list[Object], outputs: dict[str, str]) -> list[Object]:
        return [
            {"type": "function_result", "call_id": id, "name": step["name"], "result": outputs[id]}
            for step in history
            if step.get("type") == "function_call" and "call_id" not in step
            if (id := step["id"]) in outputs
        ]

    def _start(self, fields: Fields) -> Step:
        kind, writer = string(fields, "type"), self._writer_off_fast_path()
        parts = objects(fields, name) if (name := LISTS.get(kind)) in fields and name else []
        rest = {key: raw for key, raw in fields.items() if key != name}
        step = self._steps.add(Step(kind, [self._keep(rest)], string(fields, "call_id")))
        for part in parts:
            self._add_part(step, part)
        if kind == "function_call":
            if not (name := string(fields, "name")):
                raise WrongShapeError("a call with no name")
            id = string(fields, "id") or writer.new_call_id(len(self._steps))
            step.call = writer.open_call(id, name, False, "")
            step.first_arguments = bytes(fields.get("arguments", Raw())).decode()
        return step

    def _change(self, step: Step, delta: Fields) -> None:
        """A delta is known by its fields. Its type has several spellings, and may be missing."""
        if step.call and delta.keys() & _ARGUMENTS:
            if text := string(delta, "arguments") or string(delta, "partial_arguments"):
                self._send(DELTA_SHAPE, step.call.arguments.add, text)
        elif step.type in LISTS and "content" in delta:
            if not is_empty(delta["content"]):
                self._add_part(step, load_field(delta["content"], _FIELDS))
        elif step.type in LISTS and (delta.keys() & _TEXT or string(delta, "type") in _MEDIA):
            self._add_part(step, delta)
        elif news := {key: raw for key, raw in delta.items() if key != "type" and raw != _EMPTY}:
            step.fields.append(self._keep(news))

    def _add_part(self, step: Step, fields: Fields) -> None:
        """Text joins the text before it. Annotations belong to that too."""
        is_answer = step.type == "model_output"
        if string(fields, "type") in _MEDIA:
            self._limit.spend_item()
            step.parts.append(Part(fields=(kept := self._keep(fields))))
            if is_answer:  # A thought's images are drafts.
                self._writer_off_fast_path().add_media(partial(_media, kept))
            return
        part = step.parts[-1] if step.parts and step.parts[-1].text else None
        if text := string(fields, "text"):
            if part is None:
                part = Part(self._rule_writer.open_text("text" if is_answer else "reasoning"))
                step.parts.append(part)
            assert part.text
            self._send(DELTA_SHAPE, part.text.add, text)
        if "annotations" in fields and step.parts:
            self._offer(None)
            step.parts[-1].annotations += map(self._keep, objects(fields, "annotations"))

    def _cite(self, step: Step, before: int) -> int:
        """Keep the step's citations, and return its length. `before` is that of earlier steps."""
        text = "".join([whole_characters(part.text.value()) for part in step.parts if part.text])
        every = [build(each) for part in step.parts for each in part.annotations]
        cited = [raw for raw in every if str(raw.get("type")).endswith("citation")]
        utf8 = text.encode() if cited else b""
        spans = [_span(raw, len(utf8)) for raw in cited]
        at = characters_before(utf8, {offset for span in spans for offset in span})
        for raw, span in zip(cited, spans, strict=True):
            start, end = (before + at[offset] for offset in span) if span else (None, None)
            url = first_string(raw, "url", "document_uri")
            title = first_string(raw, "title", "file_name", "name")
            self._rule_writer.keep_citation(raw, url, title, start, end)
        return len(text)


def _span(citation: Object, size: int) -> tuple[int, ...]:
    """In bytes, or empty if it is not within the text. An index of 0 may be left out."""
    start, end = citation.get("start_index") or 0, citation.get("end_index")
    return (
        (start, end) if type(start) is int and type(end) is int and 0 <= start < end <= size else ()
    )
