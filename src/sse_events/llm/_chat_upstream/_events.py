"""The events of a Responses stream: their numbering, and the parts and calls that they are of."""

from typing import Any, NamedTuple

from .._converting._output import JSONArray, OutputLimit, Text
from .._converting._writer import Call, TextKind
from .._protocol._calls import CALL_KINDS, FUNCTION, InputReader, Tool, unwrap_input
from .._protocol._common import Logprob, Object
from .._protocol._json import ANY, dumps, encode, is_json, loads, present


class Events:
    """Frames and numbers events. For a client that wants one body, it writes none."""

    __slots__ = ("out", "sequence", "stream")

    def __init__(self, out: list[bytes], stream: bool) -> None:
        self.out = out
        self.stream = stream
        self.sequence = 0

    def emit(self, kind: str, **fields: Any) -> None:
        if self.stream:
            data = dumps({"type": kind, "sequence_number": self.sequence, **fields})
            self.out.append(b"".join((b"event: ", kind.encode(), b"\ndata: ", data, b"\n\n")))
            self.sequence += 1


class StreamedText(Text):
    """Text whose every delta is an event."""

    __slots__ = ("_events", "_head", "_tail")

    def __init__(
        self, limit: OutputLimit, events: Events, stem: str, place: Object, tail: bytes = b""
    ) -> None:
        """`place` has the fields by which events point at it, and `tail` those that end a delta."""
        super().__init__(limit)
        self._events = events
        # Deltas are nearly the whole stream, so all but their number and text is encoded once.
        kind = f"{stem}.delta"
        fields = dumps({"type": kind, **place})[:-1]
        self._head = b'event: %b\ndata: %b,"sequence_number":' % (kind.encode(), fields)
        self._tail = tail + b"}\n\n"

    def add(self, delta: str) -> None:
        encoded, events = self._keep_as_json(delta), self._events
        if events.stream:
            number = encode(events.sequence)  # Five times as fast as formatting it.
            events.out.append(b"".join((self._head, number, b',"delta":', encoded, self._tail)))
            events.sequence += 1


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
_NO_LOGPROBS = b',"logprobs":[]'


def _logprob(entry: Logprob) -> Object:
    fields = entry.filled()
    if entry.bytes is None:
        fields["bytes"] = list(fields["token"].encode(errors="replace"))
    return fields


class OutputPart(StreamedText):
    """A part of a message or of a reasoning item. Making one announces it."""

    __slots__ = ("_annotations", "_logprobs", "_place", "kind")

    def __init__(self, limit: OutputLimit, events: Events, kind: PartKind, place: Object) -> None:
        tail = _NO_LOGPROBS if kind.type == "output_text" else b""
        super().__init__(limit, events, kind.events, place, tail)
        self.kind = kind
        self._place = place
        self._logprobs = JSONArray(limit)
        self._annotations = JSONArray(limit)
        events.emit(f"{kind.part_events}.added", **place, part=self._as_part())

    def add_with_logprobs(self, delta: str, logprobs: list[Logprob]) -> None:
        entries = [
            _logprob(entry) | {"top_logprobs": [_logprob(top) for top in entry.top_logprobs or ()]}
            for entry in logprobs
        ]
        plain, self._tail = self._tail, b',"logprobs":%b}\n\n' % self._logprobs.extend(entries)
        self.add(delta)
        self._tail = plain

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
        if self.kind.type == "output_text":
            part["annotations"] = self._annotations.value()
            part["logprobs"] = self._logprobs.value()
        return part


class _WrappedInput(Text):
    """A function's arguments that wrap a custom tool's input, which is streamed as it shows."""

    __slots__ = ("_input", "_reader")

    def __init__(self, limit: OutputLimit, input: Text) -> None:
        super().__init__(limit)
        self._input = input
        self._reader = InputReader()

    def add(self, delta: str) -> None:
        super().add(delta)
        if text := self._reader.feed(delta):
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
        self._sent = (
            StreamedText(limit, events, kind.events, self._place()) if kind.events else Text(limit)
        )
        wrapped = kind.form == "text" and not custom
        arguments = _WrappedInput(limit, self._sent) if wrapped else self._sent
        super().__init__(item["call_id"], name, custom, arguments)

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
            return loads(text.encode(errors="replace"), ANY) if is_json(text) else {}
        return text
