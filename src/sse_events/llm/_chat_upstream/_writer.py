"""Writes one Responses stream, and owns that protocol's ordering.

Invariants:
- `response.created` comes first, and the id that it gives never changes.
- An item and a part are announced before their deltas; sequence numbers count up from 0.
- One message or reasoning item is open at a time, which is all that Codex follows.
- Calls stay open until the terminal: Chat may interleave them, and may fail after any.
"""

from io import StringIO
from typing import Any

from .._converting._failure import Failure
from .._converting._options import ReplyOptions
from .._converting._writer import ITEM_COST, Send, Writer
from .._protocol._calls import InputReader, Tool, unwrap_input
from .._protocol._common import Citation, Logprob, Object
from .._protocol._json import ANY, dumps, encode, is_json, loads, present
from .._protocol._reasoning import ReasoningBuilder
from .._reading._progress import Progress

# For each kind of text: its events' stem, and the field that holds it when done.
_EVENTS = {
    "output_text": ("response.output_text", "text"),
    "refusal": ("response.refusal", "refusal"),
    "summary_text": ("response.reasoning_summary_text", "text"),
    "function_call": ("response.function_call_arguments", "arguments"),
    "custom_tool_call": ("response.custom_tool_call_input", "input"),
    "tool_search_call": ("", "arguments"),
}
_ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "tool_search_call": "tsc",
}


def _logprob(entry: Logprob) -> Object:
    fields = entry.filled()
    if entry.bytes is None:
        fields["bytes"] = list(fields["token"].encode(errors="replace"))
    return fields


class Text:
    """Anything that grows by deltas: a part of an item, or a call's arguments."""

    def __init__(self, kind: str, place: Object) -> None:
        self.kind = kind
        self.place = place  # The fields by which events point at it.
        self.text = StringIO()
        self.logprobs: list[Object] = []
        self.annotations: list[Object] = []
        name = f"{_EVENTS[kind][0]}.delta"
        head = dumps({"type": name, **place})[:-1]
        tail = b',"logprobs":%b' if kind == "output_text" else b"%.0b"
        # Deltas are nearly the whole stream, so all but their three values is encoded once.
        self.template = (
            b"event: %b\ndata: %b" % (name.encode(), head)
            + b',"sequence_number":%d,"delta":%b'
            + tail
            + b"}\n\n"
        )

    def as_part(self) -> Object:
        part = {"type": self.kind, _EVENTS[self.kind][1]: self.text.getvalue()}
        if self.kind == "output_text":
            return part | {"annotations": self.annotations, "logprobs": self.logprobs}
        return part


class Call(Text):
    def __init__(self, item: Object, index: int, wrapped: bool) -> None:
        super().__init__(item["type"], {"item_id": item["id"], "output_index": index})
        self.item = item
        # The upstream's arguments, where they are not themselves what the client is sent.
        self.wrapped = StringIO() if wrapped else None
        self.reader = InputReader()

    def arguments(self) -> str:
        return (self.wrapped or self.text).getvalue()

    def size(self) -> int:
        return (self.wrapped or self.text).tell()

    def clear(self) -> None:
        arguments = self.wrapped or self.text
        arguments.truncate(arguments.seek(0))

    def rename(self, tool: Tool) -> None:
        if "name" in self.item:
            self.item |= present(name=tool.name, namespace=tool.namespace)

    def has_json(self) -> bool:
        """Whether the upstream has sent arguments that are meant to be JSON."""
        return self.size() > 0 and (self.kind == "function_call" or self.wrapped is not None)

    def is_whole(self) -> bool:
        """Whether the arguments show by themselves that nothing was cut from them."""
        return is_json(self.arguments())


class ResponsesWriter(Writer):
    def __init__(self, client: ReplyOptions, account: Progress, max_output: int) -> None:
        super().__init__(client, account, max_output)
        self._id = ""
        self._sequence = 0
        self._output: list[Object] = []
        self._calls: list[Call] = []
        self._open: Object | None = None  # The message or reasoning item, and its place.
        self._open_index = 0
        self._part: Text | None = None
        self._thought = ReasoningBuilder()
        self._text_before = 0  # Characters in closed text parts, where citations count from.

    def start(self) -> None:
        if not self.started:
            self.started = True
            self._id = self._account.response_id or f"resp_{self._client.fallback_id}"
            self._emit("response.created", response=self._response("in_progress"))
            self._emit("response.in_progress", response=self._response("in_progress"))

    def keepalive(self) -> None:
        # Comments do not reset Codex's idle timer.
        if self.started:
            self._emit("response.in_progress", response=self._response("in_progress"))
        elif self._client.stream:
            self.start()

    def has_output(self) -> bool:
        return bool(self._output)

    def new_id(self, prefix: str) -> str:
        """An id for the next item, unique to this response."""
        self.start()
        return self._make_id(prefix, len(self._output))

    def text(self, kind: str, text: str, logprobs: list[Logprob] | None = None) -> None:
        """A delta of `output_text`, `refusal` or `summary_text`."""
        part = self._part
        if part is None or part.kind != kind:
            part = self._open_part(kind)
        if not logprobs:
            return self._delta(part, text)
        entries = [
            _logprob(entry) | {"top_logprobs": [_logprob(top) for top in entry.top_logprobs or ()]}
            for entry in logprobs
        ]
        encoded = dumps(entries)
        self.spend(len(encoded))
        part.logprobs += entries
        self._delta(part, text, encoded)

    def text_sender(self) -> Send | None:
        """`text` in one call, if the open part is a stream's output text without logprobs."""
        part = self._part
        if not (self._client.stream and part and part.kind == "output_text") or part.logprobs:
            return None
        keep, write, template = part.text.write, self._out.append, part.template

        def send(text: str) -> bool:
            encoded = encode(text)
            if (room := self._room - len(encoded) + 2) < 0:
                return False
            self._room = room
            keep(text)
            write(template % (self._sequence, encoded, b"[]"))
            self._sequence += 1
            return True

        return send

    def cite(self, citation: Citation) -> None:
        self.spend_on(citation)
        part = self._part
        if part is None or part.kind != "output_text":
            part = self._open_part("output_text")
        annotation = {"type": "url_citation", **citation.shifted(-self._text_before)}
        self._emit(
            "response.output_text.annotation.added",
            **part.place,
            annotation_index=len(part.annotations),
            annotation=annotation,
        )
        part.annotations.append(annotation)

    def thought(self) -> ReasoningBuilder:
        """What the open reasoning item will carry. One is opened if need be."""
        self._open_item("reasoning", summary=[])
        return self._thought

    def sign(self, opaque: Object) -> None:
        """Carry a message's signatures. They wait for its end, which a new item would hasten."""
        self.spend_on(opaque)
        in_message = self._open and self._open["type"] == "message"
        (self._thought if in_message else self.thought()).opaque.update(opaque)

    def open_call(self, tool: Tool, call_id: str, custom: bool) -> Call:
        """`custom` says that the upstream sends a custom tool's input as it is."""
        self._flush_signatures()
        self._close_item("completed")
        self.spend(len(call_id) + len(tool.name))
        kind = "custom_tool_call" if custom else tool.kind
        if kind == "tool_search_call":
            fields: Object = {"execution": "client", "arguments": {}}
        else:
            fields = {**present(name=tool.name, namespace=tool.namespace), _EVENTS[kind][1]: ""}
        item = self._add_item(kind, call_id=call_id, **fields)
        call = Call(
            item, len(self._output) - 1, wrapped=tool.kind != "function_call" and not custom
        )
        self._calls.append(call)
        return call

    def arguments(self, call: Call, fragment: str) -> None:
        if call.wrapped is None:
            return self._delta(call, fragment)
        self.spend(len(fragment))
        call.wrapped.write(fragment)
        if call.kind == "custom_tool_call" and (text := call.reader.feed(fragment)):
            self._delta(call, text)

    def complete(self, finish_reason: str | None) -> None:
        self.start()
        written, sequence = len(self._out), self._sequence
        try:
            self._write_end(finish_reason)
        except Exception:  # A failure follows, so no call may stay marked done.
            del self._out[written:]
            self._sequence = sequence
            raise

    def fail(self, failure: Failure) -> None:
        # Codex ignores a bare `error` event. The output is left out to keep the error bounded.
        self.start()
        error = {"code": failure.code or "server_error", "message": failure.message}
        response = self._response("failed") | {"error": error, "usage": self._usage()}
        self._emit("response.failed", response=response)
        if not self._client.stream:
            self._out.append(dumps(failure.body()))

    def _write_end(self, finish_reason: str | None) -> None:
        cut = finish_reason in ("length", "content_filter")
        whole = [call for call in self._calls if self._fill_call(call, cut)]
        for call in whole:
            stem, field = _EVENTS[call.kind]
            call.item["status"] = "completed"
            if stem:
                name = {"name": call.item["name"]} if call.kind == "function_call" else {}
                self._emit(f"{stem}.done", **call.place, **name, **{field: call.item[field]})
            index = call.place["output_index"]
            self._emit("response.output_item.done", output_index=index, item=call.item)
        status = "incomplete" if cut else "completed"
        self._flush_signatures(status)
        self._close_item(status)
        response = self._response(status) | {"output": self._output, "usage": self._usage()}
        if cut:
            why = "max_output_tokens" if finish_reason == "length" else finish_reason
            response["incomplete_details"] = {"reason": why}
        self._emit(f"response.{status}", response=response)
        if not self._client.stream:
            self._out.append(dumps(response))

    def _flush_signatures(self, status: str = "completed") -> None:
        if self._thought.opaque and self._open and self._open["type"] == "message":
            self._close_item(status)
            self.thought()

    def _fill_call(self, call: Call, cut: bool) -> bool:
        """Give the call's item its final value, and return whether the call is whole."""
        arguments = call.arguments()
        # Without arguments to judge by, only a later item shows that a call was not cut.
        followed = call.item is not self._output[-1]
        whole = not cut or (call.is_whole() if call.has_json() else followed)
        value: Any = call.text.getvalue()
        if not whole:
            call.item["status"] = "incomplete"
        elif call.kind == "function_call" and not arguments:
            self._delta(call, value := "{}")
        elif call.kind == "custom_tool_call" and call.wrapped is not None:
            sent, value = value, unwrap_input(arguments)
            if value != sent and value.startswith(sent):
                self._delta(call, value[len(sent) :])
        if call.kind == "tool_search_call":
            value = loads(arguments.encode(errors="replace"), ANY) if call.is_whole() else {}
        call.item[_EVENTS[call.kind][1]] = value
        return whole

    def _delta(self, target: Text, text: str, logprobs: bytes = b"[]") -> None:
        encoded = dumps(text)
        self.spend(len(encoded) - 2)
        target.text.write(text)
        if self._client.stream:
            self._out.append(target.template % (self._sequence, encoded, logprobs))
            self._sequence += 1

    def _add_item(self, kind: str, **fields: Any) -> Object:
        self.spend(ITEM_COST)
        id = self.new_id(_ID_PREFIXES[kind])
        item = {"id": id, "type": kind, "status": "in_progress", **fields}
        self._emit("response.output_item.added", output_index=len(self._output), item=item)
        self._output.append(item)
        return item

    def _open_item(self, kind: str, **fields: Any) -> Object:
        if self._open is None or self._open["type"] != kind:
            self._close_item("completed")
            self._open = self._add_item(kind, **fields)
            self._open_index = len(self._output) - 1
        return self._open

    def _close_item(self, status: str) -> None:
        item = self._open
        if item is None:
            return
        self._close_part()
        if item["type"] == "reasoning":
            text = "".join(part["text"] for part in item["summary"])
            item["encrypted_content"] = self._thought.pack(text)
            self._thought = ReasoningBuilder()
        item["status"] = status
        self._emit("response.output_item.done", output_index=self._open_index, item=item)
        self._open = None

    def _open_part(self, kind: str) -> Text:
        self._close_part()
        self.spend(ITEM_COST)
        if kind == "summary_text":
            item = self._open_item("reasoning", summary=[])
            event, index = (
                "response.reasoning_summary_part",
                {"summary_index": len(item["summary"])},
            )
        else:
            item = self._open_item("message", role="assistant", content=[])
            event, index = "response.content_part", {"content_index": len(item["content"])}
        self._part = Text(kind, {"item_id": item["id"], "output_index": self._open_index, **index})
        self._emit(f"{event}.added", **self._part.place, part=self._part.as_part())
        return self._part

    def _close_part(self) -> None:
        part, item = self._part, self._open
        if part is None or item is None:
            return
        stem, field = _EVENTS[part.kind]
        done = part.as_part()
        extra = {}
        if part.kind == "output_text":
            extra = {"logprobs": part.logprobs}
            self._text_before += len(done[field])
        self._emit(f"{stem}.done", **part.place, **{field: done[field]}, **extra)
        if part.kind == "summary_text":
            self._emit("response.reasoning_summary_part.done", **part.place, part=done)
            item["summary"].append(done)
        else:
            self._emit("response.content_part.done", **part.place, part=done)
            item["content"].append(done)
        self._part = None

    def _emit(self, kind: str, **fields: Any) -> None:
        if self._client.stream:
            data = dumps({"type": kind, "sequence_number": self._sequence, **fields})
            self._out.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))
            self._sequence += 1

    def _response(self, status: str) -> Object:
        return {
            "id": self._id,
            "object": "response",
            "created_at": self.created,
            "model": self._account.stats.model or self._client.model,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **self._client.echo,
        }

    def _usage(self) -> Object | None:
        totals = self._totals()
        return totals and {
            "input_tokens": totals.input,
            "output_tokens": totals.output,
            "total_tokens": totals.total,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}
            | totals.input_details,
            "output_tokens_details": {"reasoning_tokens": 0} | totals.output_details,
        }
