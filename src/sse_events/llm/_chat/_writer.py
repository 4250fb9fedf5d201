"""Writes one Chat Completions stream, and owns that protocol's ordering.

Invariants:
- The first chunk has the role, and the id, model and time that it gives never change.
- Calls are numbered from 0, and each one's id and name are sent once.
- Citations go out in one chunk at the end: the SDK's accumulator fails on a second.
- A good stream ends with one finish reason, then usage, then [DONE]; a failed one with an error.
"""

from msgspec import Raw

from .._ending._failure import Failure, WrongShapeError
from .._json._codec import dumps, present
from .._json._wire import Logprob, Object, UrlCitation
from .._output._custom_input import open_as_function
from .._output._limits import ItemList, JSONArray, OutputLimit, Text
from .._output._options import ReplyOptions
from .._output._reasoning import ReasoningState, pack
from .._output._streamed import Pieces, StreamedText
from .._output._writer import Call, TextKind, WireWriter
from .._reading._progress import Progress
from ._history import call_entry
from ._moderation import chat_moderation

_FIELDS: dict[TextKind, str] = {
    "text": "content",
    "reasoning": "reasoning_content",
    "refusal": "refusal",
}
_HOLE = "\0"  # Stands for a delta's text while the rest of its chunk is encoded.
_ENCODED_HOLE = dumps(_HOLE)


class _BodyText(Text):
    """For a client that wants one body: its deltas are gathered in a field of the message."""

    __slots__ = ("_field",)

    def __init__(self, limit: OutputLimit, field: StreamedText) -> None:
        super().__init__(limit)
        self._field = field

    def add(self, delta: str) -> None:
        self._field.add(delta)  # This counts it.
        self._utf8 += delta.encode("utf-8", "surrogatepass")


class ChatWriter(WireWriter):
    def __init__(self, options: ReplyOptions, progress: Progress, limit: OutputLimit) -> None:
        super().__init__(options, progress, limit)
        self._head: Object = {}  # What every chunk starts with.
        self._frames: dict[str, Pieces] = {}  # Of a delta, by its field.
        self._calls: list[Call] = []
        self._arguments: ItemList[Text] = ItemList(limit)  # Of each call, as a function's.
        self._annotations = JSONArray(limit)
        self._details = JSONArray(limit)
        self._logprobs = JSONArray(limit)
        self._gathered: dict[str, StreamedText] = {}  # For one body.
        self._moderation: Object | Raw | None = None

    def start(self) -> None:
        if self.started:
            return
        self.started = True
        self._head = {
            "id": self._progress.response_id or f"chatcmpl-{self._options.fallback_id}",
            "object": "chat.completion.chunk" if self._options.stream else "chat.completion",
            "created": int(self._created),
            "model": self._progress.model or self._options.model,
        }
        self._emit({"role": "assistant"})

    def keepalive(self) -> None:
        # The SDK would hand a JSON ping to its caller as a chunk.
        if self._options.stream:
            self.out.append(b": keep-alive\n\n")

    def open_text(self, kind: TextKind) -> Text:
        field = _FIELDS[kind]
        if not self._options.stream:
            if field not in self._gathered:
                self._gathered[field] = StreamedText(self._limit, None)
            return _BodyText(self._limit, self._gathered[field])
        if field not in self._frames:
            self._frames[field] = self._frame({field: _HOLE})
        return StreamedText(self._limit, self.out, self._frames[field])

    def add_with_logprobs(self, text: Text, delta: str, logprobs: list[Logprob]) -> None:
        entries = [
            entry.filled() | {"top_logprobs": [top.filled() for top in entry.top_logprobs or ()]}
            for entry in logprobs
        ]
        encoded = self._logprobs.extend(entries)
        text.add(delta)
        if self._options.stream:  # This takes the place of the plain chunk.
            self.out[-1] = self._chunk({"content": delta}, logprobs={"content": Raw(encoded)})

    def open_call(self, id: str, name: str, custom: bool, arguments: str) -> Call:
        index = len(self._calls)
        if self._options.stream:
            delta = {"tool_calls": [{"index": index, "function": {"arguments": _HOLE}}]}
            text = StreamedText(self._limit, self.out, self._frame(delta))
        else:
            text = StreamedText(self._limit, None)
        self._arguments.add(text, id, name)
        self._emit({"tool_calls": [{"index": index, **call_entry(id, name, "")}]})
        self._calls.append(open_as_function(self._limit, text, id, name, custom, arguments))
        return self._calls[-1]

    def correct_call(self, call: Call, name: str, arguments: str) -> None:
        if self._options.stream:  # Deltas cannot be taken back.
            raise WrongShapeError("a finished call contradicts its deltas")
        super().correct_call(call, name, arguments)

    def correct_text(self, kind: TextKind, parts: list[Text], whole: str) -> None:
        if self._options.stream:
            raise WrongShapeError("a finished message contradicts its deltas")
        self._gathered[_FIELDS[kind]].replace(whole)

    def cite(self, citation: UrlCitation, offset: int) -> None:
        annotation = {"type": "url_citation", "url_citation": citation.shifted(offset)}
        self._annotations.extend([annotation])

    def carry(self, item: Object) -> None:
        packed = pack(ReasoningState(item=item))
        detail = {"index": self._details.length, "type": "reasoning.encrypted", "data": packed}
        self._emit({"reasoning_details": Raw(self._details.extend([detail]))})

    def moderate(self, moderation: Raw) -> None:
        self._moderation = chat_moderation(moderation)

    def complete(self, finish_reason: str | None) -> None:
        self.start()
        if finish_reason in (None, "stop"):
            finish_reason = "tool_calls" if self._calls else "stop"
        usage = self._usage()
        if self._moderation:
            self._head["moderation"] = self._moderation
        if self._options.asks_tier and self._progress.service_tier:
            self._head["service_tier"] = self._progress.service_tier
        if not self._options.stream:
            choice = {
                "index": 0,
                "message": self._message(),
                "logprobs": {"content": self._logprobs.value()} if self._logprobs.length else None,
                "finish_reason": finish_reason,
            }
            self.out.append(dumps(self._head | present(choices=[choice], usage=usage)))
            return
        self._flush_citations()
        self._emit({}, finish_reason=finish_reason)
        if usage and self._options.include_usage:
            self.out.append(b"data: %b\n\n" % dumps(self._head | {"choices": [], "usage": usage}))
        self.out.append(b"data: [DONE]\n\n")

    def fail(self, failure: Failure) -> None:
        self._flush_citations()
        body = dumps(failure.body())
        self.out.append(b"data: %b\n\n" % body if self._options.stream else body)

    def _flush_citations(self) -> None:
        if self._annotations.length:
            self._emit({"annotations": self._annotations.value()})

    def _frame(self, delta: Object) -> Pieces:
        before, _, after = self._chunk(delta).rpartition(_ENCODED_HOLE)
        return before, b"", after

    def _chunk(self, delta: Object, **fields: object) -> bytes:
        self.start()
        choice = {"index": 0, "delta": delta, "finish_reason": None, **fields}
        return b"data: %b\n\n" % dumps({**self._head, "choices": [choice]})

    def _emit(self, delta: Object, **fields: object) -> None:
        if self._options.stream:
            self.out.append(self._chunk(delta, **fields))

    def _message(self) -> Object:
        message: Object = {"role": "assistant", "content": None, "refusal": None}
        message |= {
            field: text.value() for field, text in self._gathered.items() if not text.is_empty
        }
        calls = [
            call_entry(call.id, call.name, text.value())
            for call, text in zip(self._calls, self._arguments, strict=True)
        ]
        return message | present(
            tool_calls=calls or None,
            annotations=self._annotations.value() if self._annotations.length else None,
            reasoning_details=self._details.value() if self._details.length else None,
        )

    def _usage(self) -> Object | None:
        totals = self._progress.totals()
        if totals is None:
            return None
        return present(
            prompt_tokens=totals.input,
            completion_tokens=totals.output,
            total_tokens=totals.total,
            prompt_tokens_details=totals.input_details or None,
            completion_tokens_details=totals.output_details or None,
        )
