"""Writes one Chat Completions stream, and owns that protocol's ordering.

Invariants:
- The first chunk has the role, and the id, model and time that it gives never change.
- Calls are numbered from 0, and each one's id and name are sent once.
- Citations go out in one chunk at the end: the SDK's accumulator fails on a second.
- A good stream ends with one finish reason, then usage, then [DONE]; a failed one with an error.
"""

from collections import defaultdict
from io import StringIO

from .._converting._failure import Failure
from .._converting._options import ReplyOptions
from .._converting._writer import ITEM_COST, Send, Writer
from .._protocol._common import Logprob, Object
from .._protocol._json import dumps, encode, present
from .._reading._progress import Progress


class ChatWriter(Writer):
    def __init__(self, client: ReplyOptions, account: Progress, max_output: int) -> None:
        super().__init__(client, account, max_output)
        self.content_length = 0  # In characters, as citations count.
        self._head: Object = {}
        self._templates: dict[str | int, bytes] = {}  # By text field, or by call index.
        self._calls: list[Object] = []
        self._annotations: list[Object] = []
        self._details: list[Object] = []
        # Kept only for a client that wants one body.
        self._texts: defaultdict[str | int, StringIO] = defaultdict(StringIO)
        self._logprobs: list[Object] = []

    def start(self) -> None:
        if self.started:
            return
        self.started = True
        self._head = {
            "id": self._account.response_id or f"chatcmpl-{self._client.fallback_id}",
            "object": "chat.completion.chunk" if self._client.stream else "chat.completion",
            "created": int(self.created),
            "model": self._account.stats.model or self._client.model,
        }
        self._emit({"role": "assistant"})

    def keepalive(self) -> None:
        # The SDK would hand a JSON ping to its caller as a chunk.
        if self._client.stream:
            self._out.append(b": keep-alive\n\n")

    def text(self, target: str | int, text: str, logprobs: list[Logprob] | None = None) -> None:
        """A delta of the text field that `target` names, or of the arguments of call `target`."""
        encoded = dumps(text)
        self.spend(len(encoded) - 2)
        if target == "content":
            self.content_length += len(text)
            if logprobs:
                return self._text_with_logprobs(text, logprobs)
        if self._client.stream:
            self._out.append((self._templates.get(target) or self._template(target)) % encoded)
        else:
            self._texts[target].write(text)

    def text_sender(self, target: str | None) -> Send | None:
        """`text` in one call, if `target` is a text field that a stream has had."""
        if not (target and (template := self._templates.get(target))):
            return None
        write, is_content = self._out.append, target == "content"

        def send(text: str) -> bool:
            encoded = encode(text)
            if (room := self._room - len(encoded) + 2) < 0:
                return False
            self._room = room
            if is_content:
                self.content_length += len(text)
            write(template % encoded)
            return True

        return send

    def open_call(self, id: str | None, name: str) -> int:
        index = len(self._calls)
        id = id or self._make_id("call", index)
        self.spend(ITEM_COST + len(id) + len(name))
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": ""}}
        self._emit({"tool_calls": [{"index": index, **call}]})
        self._calls.append(call)
        return index

    def cite(self, citation: Object) -> None:
        self.spend_on(citation)
        self._annotations.append({"type": "url_citation", "url_citation": citation})

    def carry(self, packed: str) -> None:
        self.spend(len(packed))
        detail = {"index": len(self._details), "type": "reasoning.encrypted", "data": packed}
        self._emit({"reasoning_details": [detail]})
        self._details.append(detail)

    def complete(self, finish_reason: str | None) -> None:
        self.start()
        if finish_reason in (None, "stop"):
            finish_reason = "tool_calls" if self._calls else "stop"
        usage = self._usage()
        if not self._client.stream:
            choice = {
                "index": 0,
                "message": self._message(),
                "logprobs": {"content": self._logprobs} if self._logprobs else None,
                "finish_reason": finish_reason,
            }
            self._out.append(dumps(self._head | present(choices=[choice], usage=usage)))
            return
        self._flush_citations()
        self._emit({}, finish_reason=finish_reason)
        if usage and self._client.include_usage:
            self._out.append(b"data: %b\n\n" % dumps(self._head | {"choices": [], "usage": usage}))
        self._out.append(b"data: [DONE]\n\n")

    def fail(self, failure: Failure) -> None:
        self._flush_citations()
        body = dumps(failure.body())
        self._out.append(b"data: %b\n\n" % body if self._client.stream else body)

    def _text_with_logprobs(self, text: str, logprobs: list[Logprob]) -> None:
        entries = [
            entry.filled() | {"top_logprobs": [top.filled() for top in entry.top_logprobs or ()]}
            for entry in logprobs
        ]
        self.spend_on(entries)
        self._emit({"content": text}, logprobs={"content": entries})
        if not self._client.stream:
            self._texts["content"].write(text)
            self._logprobs += entries

    def _flush_citations(self) -> None:
        if self._annotations:
            self._emit({"annotations": self._annotations})

    def _template(self, target: str | int) -> bytes:
        """Deltas are nearly the whole stream, so all but their text is encoded once."""
        hole = "\0"
        delta: Object = (
            {target: hole}
            if isinstance(target, str)
            else {"tool_calls": [{"index": target, "function": {"arguments": hole}}]}
        )
        before, _, after = self._chunk(delta).replace(b"%", b"%%").rpartition(dumps(hole))
        self._templates[target] = template = before + b"%b" + after
        return template

    def _chunk(self, delta: Object, **fields: object) -> bytes:
        self.start()
        choice = {"index": 0, "delta": delta, "finish_reason": None, **fields}
        return b"data: %b\n\n" % dumps(self._head | {"choices": [choice]})

    def _emit(self, delta: Object, **fields: object) -> None:
        if self._client.stream:
            self._out.append(self._chunk(delta, **fields))

    def _message(self) -> Object:
        message: Object = {"role": "assistant", "content": None, "refusal": None}
        for target, text in self._texts.items():
            if isinstance(target, str):
                message[target] = text.getvalue()
            else:
                self._calls[target]["function"]["arguments"] = text.getvalue()
        return message | present(
            tool_calls=self._calls or None,
            annotations=self._annotations or None,
            reasoning_details=self._details or None,
        )

    def _usage(self) -> Object | None:
        totals = self._totals()
        return totals and present(
            prompt_tokens=totals.input,
            completion_tokens=totals.output,
            total_tokens=totals.total,
            prompt_tokens_details=totals.input_details or None,
            completion_tokens_details=totals.output_details or None,
        )
