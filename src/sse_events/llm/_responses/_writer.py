"""Writes one Responses stream, and owns that protocol's ordering.

Invariants:
- `response.created` comes first, and the id that it gives never changes.
- An item and a part are announced before their deltas; sequence numbers count up from 0.
- One message or reasoning item is open at a time, which is all that Codex follows.
- Calls stay open until the terminal: Chat may interleave them, and may fail after any.
"""

from base64 import b64encode

from msgspec import Raw

from .._ending._failure import Failure, FailureError
from .._ending._outcome import Reason
from .._json._codec import dumps, present
from .._json._wire import Logprob, Object, UrlCitation
from .._output._limits import ItemList, OutputLimit, Text
from .._output._media import BuildMedia
from .._output._options import ReplyOptions, Tool
from .._output._reasoning import ReasoningState, pack
from .._output._writer import B, Call, TextKind, WireWriter
from .._reading._progress import Progress
from ._call_kinds import CALL_KINDS, CUSTOM, FUNCTION
from ._events import PART_KINDS, Events, OutputCall, OutputPart

# What Open Responses requires of a response, where the request did not say: a default, or null.
_DEFAULTS: Object = {
    "completed_at": None,
    "previous_response_id": None,
    "instructions": None,
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
    "text": {"format": {"type": "text"}},
    "reasoning": None,
    "temperature": 1.0,
    "top_p": 1.0,
    "top_logprobs": 0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "truncation": "disabled",
    "store": False,
    "background": False,
    "service_tier": "default",
    "metadata": {},
    "safety_identifier": None,
    "prompt_cache_key": None,
}
# Other servers' names for the ordinary tier, which is also that of a server that names none.
_TIERS = dict.fromkeys([None, "on_demand", "standard"], "default")
_UNCARRIED_MEDIA, _UNCARRIED_IMAGE = (
    Failure(
        Reason.MALFORMED,
        f"The answer has {what}, which Responses cannot carry.",
        "unsupported_media",
    )
    for what in ("audio or a file", "an image that is not given as Base64")
)


class ResponsesWriter(WireWriter):
    def __init__(self, options: ReplyOptions, progress: Progress, limit: OutputLimit) -> None:
        super().__init__(options, progress, limit)
        self._events = Events(self.out if options.stream else None)
        self._id = ""
        self._output: ItemList[Object] = ItemList(limit)
        self._calls: list[OutputCall] = []
        self._item: Object | None = None  # The open message or reasoning item, the last in output.
        self._part: OutputPart | None = None  # Its open part.
        self._text_before = 0  # Characters in closed text parts, where citations count from.

    def start(self) -> None:
        if not self.started:
            self.started = True
            self._id = self._progress.response_id or f"resp_{self._options.fallback_id}"
            response = Raw(dumps(self._response("in_progress")))
            self._events.emit("response.created", response=response)
            self._events.emit("response.in_progress", response=response)

    def keepalive(self) -> None:
        # Comments do not reset Codex's idle timer.
        if self.started:
            self._events.emit("response.in_progress", response=self._response("in_progress"))
        elif self._options.stream:
            self.start()

    def open_text(self, kind: TextKind) -> Text:
        self._close_part()
        part = PART_KINDS[kind]
        item = self._open_item(part.item)
        place = {
            "item_id": item["id"],
            "output_index": len(self._output) - 1,
            f"{part.list}_index": len(item[part.list]),
        }
        self._part = OutputPart(self._limit, self._events, part, place)
        return self._part

    def add_with_logprobs(self, text: Text, delta: str, logprobs: list[Logprob]) -> None:
        assert isinstance(text, OutputPart)
        text.add_with_logprobs(delta, logprobs)

    def cite(self, citation: UrlCitation, offset: int) -> None:
        if self._part is None or self._part.kind.type != "output_text":
            return self._progress.see_skipped()  # Only open text can be annotated.
        self._part.annotate(
            {"type": "url_citation", **citation.shifted(offset - self._text_before)}
        )

    def reasoning(self, builder: type[B], may_wait: bool = False) -> B:
        """What the open reasoning item will carry. Opening one would close a message early."""
        if not (may_wait and self._in_message()):
            self._open_item("reasoning")
        return super().reasoning(builder)

    def add_media(self, build: BuildMedia) -> None:
        """Responses has an item for an image's bytes, and no form for a sound or a link."""
        for media in build():
            kind, _, format = media.mime_type.partition("/")
            if kind != "image" or not media.data:
                raise FailureError(_UNCARRIED_IMAGE if kind == "image" else _UNCARRIED_MEDIA)
            self._end_items("completed")
            item = self._output.add(self._new_item("image_generation_call", "ig", {"result": None}))
            self._announce(item)
            item |= {"status": "completed", "result": b64encode(media.data).decode()}
            item |= present(output_format=format if format in ("png", "jpeg", "webp") else None)
            index = len(self._output) - 1
            self._events.emit("response.output_item.done", output_index=index, item=item)

    def new_call_id(self, calls_before: int) -> str:
        return self._make_id("call", len(self._output))

    def open_call(self, id: str, name: str, custom: bool, arguments: str) -> Call:
        self._end_items("completed")
        tool = self._tool(name)
        kind = CUSTOM if custom else CALL_KINDS[tool.kind]
        fields: Object = {"call_id": id, **kind.constants}
        if kind.named:
            fields |= present(name=tool.name, namespace=tool.namespace)
        fields[kind.field] = {} if kind.form == "object" else ""
        item = self._new_item(kind.item, kind.id_prefix, fields)
        call = OutputCall(self._limit, self._events, item, len(self._output), name, custom)
        self._calls.append(call)
        self._output.append(item)  # A call is counted by its reader, and by its arguments.
        self._announce(item)
        if arguments:
            call.arguments.add(arguments)
        return call

    def complete(self, finish_reason: str | None) -> None:
        self.start()
        mark = self._events.mark()
        try:
            self._write_end(finish_reason)
        except Exception:  # A failure follows, so no call may stay marked done.
            self._events.rewind(*mark)
            raise

    def fail(self, failure: Failure) -> None:
        # Codex ignores a bare `error` event. The output is left out to keep the error bounded.
        self.start()
        error = {"code": failure.code or "server_error", "message": failure.message}
        response = self._response("failed") | {"error": error, "usage": self._usage()}
        self._events.emit("response.failed", response=response)
        if not self._options.stream:
            self.out.append(dumps(failure.body()))

    def _write_end(self, finish_reason: str | None) -> None:
        for call in self._calls:
            call.finish(self._tool(call.name))
        status = "completed" if finish_reason in (None, "stop") else "incomplete"
        self._end_items(status)
        response = self._response(status) | {"output": list(self._output), "usage": self._usage()}
        if status == "incomplete":
            why = "max_output_tokens" if finish_reason == "length" else finish_reason
            response["incomplete_details"] = {"reason": why}
        self._events.emit(f"response.{status}", response=response)
        if not self._options.stream:
            self.out.append(dumps(response))

    def _tool(self, name: str) -> Tool:
        return self._options.tools.get(name) or Tool(FUNCTION.item, name)

    def _in_message(self) -> bool:
        return self._item is not None and self._item["type"] == "message"

    def _new_item(self, kind: str, id_prefix: str, fields: Object) -> Object:
        self.start()
        id = self._make_id(id_prefix, len(self._output))
        return {"id": id, "type": kind, "status": "in_progress", **fields}

    def _announce(self, item: Object) -> None:
        index = len(self._output) - 1
        self._events.emit("response.output_item.added", output_index=index, item=item)

    def _open_item(self, kind: str) -> Object:
        if self._item is None or self._item["type"] != kind:
            self._close_item("completed")
            if kind == "message":
                item = self._new_item(kind, "msg", {"role": "assistant", "content": []})
            else:
                item = self._new_item(kind, "rs", {"summary": []})
            self._item = self._output.add(item)
            self._announce(item)
        return self._item

    def _end_items(self, status: str) -> None:
        """Close the open item. Signatures that were held for a message follow it in their own."""
        if self._reasoning and self._in_message():
            self._close_item(status)
            self._open_item("reasoning")
        self._close_item(status)

    def _close_item(self, status: str) -> None:
        item = self._item
        if item is None:
            return
        self._close_part()
        if item["type"] == "reasoning":
            text = "".join([part["text"] for part in item["summary"]])
            state = self._reasoning.state(text) if self._reasoning else ReasoningState()
            item["encrypted_content"] = pack(state)
            self._reasoning = None
        item["status"] = status
        index = len(self._output) - 1
        self._events.emit("response.output_item.done", output_index=index, item=item)
        self._item = None

    def _close_part(self) -> None:
        part, item = self._part, self._item
        if part is None or item is None:
            return
        item[part.kind.list].append(part.close())
        if part.kind.type == "output_text":
            self._text_before += part.length
        self._part = None

    def _response(self, status: str) -> Object:
        return {
            "id": self._id,
            "object": "response",
            "created_at": int(self._created),
            "model": self._progress.model or self._options.model,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "output": [],
            "usage": None,
            **_DEFAULTS,
            **self._options.echo,
            "service_tier": _TIERS.get(tier := self._progress.service_tier, tier),
        }

    def _usage(self) -> Object | None:
        totals = self._progress.totals()
        if totals is None:
            return None
        return {
            "input_tokens": totals.input,
            "output_tokens": totals.output,
            "total_tokens": totals.total,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}
            | totals.input_details,
            "output_tokens_details": {"reasoning_tokens": 0} | totals.output_details,
        }
