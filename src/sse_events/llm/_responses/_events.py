"""The events of a Responses stream: their numbering, and the parts and calls that emit them."""

from itertools import count
from typing import Any, NamedTuple

from .._json._codec import ANY, dumps, is_json, loads, present
from .._json._wire import Logprob, Object
from .._output._arguments import is_truncated_json
from .._output._custom_input import InputUnwrapper, unwrap_input
from .._output._limits import JSONArray, OutputLimit, Text
from .._output._options import Tool
from .._output._streamed import Pieces, StreamedText
from .._output._writer import Call, TextKind
from ._call_kinds import CALL_KINDS, FUNCTION

_END = b"}\n\n"
_END_WITH_LOGPROBS = b',"logprobs":%b' + _END
_END_OF_TEXT = _END_WITH_LOGPROBS % b"[]"


class Events:
    """Frames and numbers events. For a client that wants one body, it writes none."""

    __slots__ = ("numbers", "out")

    def __init__(self, out: list[bytes] | None) -> None:
        self.out = out
        self.numbers = count()

    def emit(self, kind: str, **fields: Any) -> None:
        if self.out is not None:
            data = dumps({"type": kind, "sequence_number": next(self.numbers), **fields})
            self.out.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))

    def mark(self) -> tuple[int, int]:
        """A place to `rewind` to. No delta may follow, since it would keep the old numbering."""
        number = next(self.numbers)
        self.numbers = count(number)
        return len(self.out or ()), number

    def rewind(self, written: int, number: int) -> None:
        """Take back the events since a mark."""
        if self.out is not None:
            del self.out[written:]
        self.numbers = count(number)


def _delta_frame(stem: str, place: Object, tail: bytes = _END) -> Pieces:
    """`place` has the fields by which an event points at its part or call."""
    kind = f"{stem}.delta"
    fields = dumps({"type": kind, **place})[:-1]
    return b'event: %b\ndata: %b,"sequence_number":' % (kind.encode(), fields), b',"delta":', tail


class PartKind(NamedTuple):
    """How Responses writes one kind of text."""

    type: str
    field: str  # Where the finished part has its text.
    events: str  # Its events' type before ".delta" and ".done".
    item: str  # The type of item that has it.
    list: str  # The item's field for its parts.
    part_events: str  # The type before ".added" and ".done".


_CONTENT = "message", "content", "response.content_part"
_SUMMARY = "reasoning", "summary", "response.reasoning_summary_part"
PART_KINDS: dict[TextKind, PartKind] = {
    "text": PartKind("output_text", "text", "response.output_text", *_CONTENT),
    "refusal": PartKind("refusal", "refusal", "response.refusal", *_CONTENT),
    "reasoning": PartKind("summary_text", "text", "response.reasoning_summary_text", *_SUMMARY),
}
_TEXT = PART_KINDS["text"]


def _logprob(entry: Logprob) -> Object:
    fields = entry.filled()
    if entry.bytes is None:
        fields["bytes"] = list(fields["token"].encode(errors="replace"))
    return fields


class OutputPart(StreamedText):
    """A part of a message or of a reasoning item. Making one announces it."""

    __slots__ = ("_annotations", "_events", "_logprobs", "_place", "kind")

    def __init__(self, limit: OutputLimit, events: Events, kind: PartKind, place: Object) -> None:
        frame = _delta_frame(kind.events, place, _END_OF_TEXT if kind is _TEXT else _END)
        super().__init__(limit, events.out, frame, events.numbers)
        self.kind = kind
        self._events = events
        self._place = place
        self._logprobs = JSONArray(limit)
        self._annotations = JSONArray(limit)
        events.emit(f"{kind.part_events}.added", **place, part=self._as_part())

    def add_with_logprobs(self, delta: str, logprobs: list[Logprob]) -> None:
        entries = [
            _logprob(entry) | {"top_logprobs": [_logprob(top) for top in entry.top_logprobs or ()]}
            for entry in logprobs
        ]
        tail, out = _END_WITH_LOGPROBS % self._logprobs.extend(entries), self._events.out
        self.add(delta)
        if out is not None:
            out[-1] = out[-1].removesuffix(_END_OF_TEXT) + tail

    def annotate(self, annotation: Object) -> None:
        index = self._annotations.length
        self._annotations.extend([annotation])
        self._events.emit(
            "response.output_text.annotation.added",
            **self._place,
            annotation_index=index,
            annotation=annotation,
        )

    def close(self) -> Object:
        """Write the part's last events, and return it as its item has it."""
        self.closed = True
        kind, part = self.kind, self._as_part()
        values = {name: part[name] for name in (kind.field, "logprobs") if name in part}
        self._events.emit(f"{kind.events}.done", **self._place, **values)
        self._events.emit(f"{kind.part_events}.done", **self._place, part=part)
        return part

    def _as_part(self) -> Object:
        part: Object = {"type": self.kind.type, self.kind.field: self.value()}
        if self.kind is _TEXT:
            part["annotations"] = self._annotations.value()
            part["logprobs"] = self._logprobs.value()
        return part


class _WrappedInput(Text):
    """A function's arguments that wrap a custom tool's input, which is streamed as it arrives."""

    __slots__ = ("_input", "_unwrapper")

    def __init__(self, limit: OutputLimit, input: Text) -> None:
        super().__init__(limit)
        self._input = input
        self._unwrapper = InputUnwrapper()

    def add(self, delta: str) -> None:
        super().add(delta)
        if text := self._unwrapper.feed(delta):
            self._input.add(text)


class OutputCall(Call):
    """A call of any kind. `custom` says that the upstream sends free text as it is."""

    __slots__ = ("_events", "_index", "_kind", "_sent", "item")

    def __init__(
        self, limit: OutputLimit, events: Events, item: Object, index: int, name: str, custom: bool
    ) -> None:
        self.item = item
        self._events = events
        self._index = index
        self._kind = kind = CALL_KINDS[item["type"]]
        # What the client is sent as deltas. It is the arguments, unless they wrap it.
        self._sent: Text
        if kind.events:
            frame = _delta_frame(kind.events, self._place())
            self._sent = StreamedText(limit, events.out, frame, events.numbers)
        else:
            self._sent = Text(limit)
        wrapped = kind.form == "text" and not custom
        arguments = _WrappedInput(limit, self._sent) if wrapped else self._sent
        super().__init__(item["call_id"], name, custom, arguments)

    def is_truncated(self) -> bool:
        if self.arguments is self._sent:
            return super().is_truncated()
        return is_truncated_json(self.arguments.value(), may_be_text=True)

    def close(self) -> None:
        if self.arguments is self._sent:
            return super().close()
        self.whole = True
        sent, input = self._sent.value(), unwrap_input(self.arguments.value())
        if input != sent and input.startswith(sent):
            self._sent.add(input[len(sent) :])

    def finish(self, tool: Tool) -> None:
        """Give the item its last values, and mark it done if the call is whole."""
        item, kind = self.item, self._kind
        if kind.named:
            item |= present(name=tool.name, namespace=tool.namespace)
        item[kind.field] = value = self._value()
        item["status"] = "completed" if self.whole else "incomplete"
        if not self.whole:
            return
        if kind.events:
            name = {"name": tool.name} if kind is FUNCTION else {}
            self._events.emit(f"{kind.events}.done", **self._place(), **name, **{kind.field: value})
        self._events.emit("response.output_item.done", output_index=self._index, item=item)

    def _place(self) -> Object:
        return {"item_id": self.item["id"], "output_index": self._index}

    def _value(self) -> Any:
        if self.whole and self.arguments is not self._sent:
            return unwrap_input(self.arguments.value())
        text = self._sent.value()
        if self._kind.form == "object":
            if is_json(text):
                return loads(text.encode(errors="replace"), ANY)
            return text if self.whole else {}
        return text
