"""OpenAI's two protocols: Chat Completions and Responses."""

from collections.abc import Iterator

from .._encode import encode
from ._answer import OVERLOADED, Answer, Event, Object, Part

_ERROR_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
_CHAT_FIELDS = {"text": "content", "reasoning": "reasoning_content"}


def _obfuscation(number: int) -> str:
    """OpenAI hides the length of a token with a field that differs in every frame."""
    return f"{number * 2654435761:016x}"[::-1][: number * 7 % 16]


class _OpenAI(Answer):
    def error(self, status: int, message: str) -> Object:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = _ERROR_CODES.get(status)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def _usage(self, input: str, output: str) -> Object:
        return {
            f"{input}_tokens": self.input_tokens,
            f"{input}_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            f"{output}_tokens": self.output_tokens,
            f"{output}_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
            "total_tokens": self.total_tokens,
        }


class Chat(_OpenAI):
    def events(self) -> Iterator[Event]:
        head = self._head("chat.completion.chunk")
        for number, (delta, count) in enumerate(self._deltas()):
            rest = {"choices": self._choices(None, delta=delta)}
            yield Event(None, head | rest | {"obfuscation": _obfuscation(number)}, count)
        finish = head | {"choices": self._choices(self._finish_reason, delta={})}
        usage = {"usage": self._usage("prompt", "completion")}
        if self.wants_usage:
            yield Event(None, finish)
            yield Event(None, head | {"choices": []} | usage)
        else:  # As DeepSeek and Mistral do. Such a client may not expect a chunk with no choice.
            yield Event(None, finish | usage)
        yield Event(None, "[DONE]")

    def whole(self) -> Object:
        message: Object = {"role": "assistant", "content": None if self.has_calls else ""}
        for index, part in enumerate(self.parts):
            if part.kind == "arguments":
                message.setdefault("tool_calls", []).append(self._call(index, part.text))
            else:
                message[_CHAT_FIELDS[part.kind]] = part.text
        choices = self._choices(self._finish_reason, message=message)
        usage = self._usage("prompt", "completion")
        return self._head("chat.completion") | {"choices": choices, "usage": usage}

    def _deltas(self) -> Iterator[tuple[Object, int]]:
        yield {"role": "assistant", "content": None if self.has_calls else ""}, 0
        calls = 0
        for index, part in enumerate(self.parts):
            if part.kind == "arguments":
                yield {"tool_calls": [{"index": calls} | self._call(index, "")]}, 0
                for piece in part.pieces:
                    yield {"tool_calls": [{"index": calls, "function": {"arguments": piece}}]}, 1
                calls += 1
            else:
                yield from (({_CHAT_FIELDS[part.kind]: piece}, 1) for piece in part.pieces)

    def _head(self, kind: str) -> Object:
        head = {"id": self.id("chatcmpl-", length=29), "object": kind, "created": self.created}
        served = {"service_tier": "default", "system_fingerprint": "fp_5c1e8a02b7"}
        return head | {"model": self.model} | served

    def _choices(self, finish_reason: str | None, **content: Object) -> list[Object]:
        return [{"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}]

    def _call(self, index: int, arguments: str) -> Object:
        function = {"name": self.parts[index].name, "arguments": arguments}
        return {"id": self.id("call_", index), "type": "function", "function": function}

    @property
    def _finish_reason(self) -> str:
        return "tool_calls" if self.has_calls else "stop"


class Responses(_OpenAI):
    heartbeat = encode('{"type":"keepalive"}', "keepalive")

    def events(self) -> Iterator[Event]:
        for number, (name, fields) in enumerate(self._steps()):
            yield self._event(number, name, fields)

    def whole(self) -> Object:
        output = [self._item(index, part, done=True) for index, part in enumerate(self.parts)]
        return self._response("completed", output=output, usage=self._usage("input", "output"))

    def failure(self, position: int) -> Event:
        response = self._response("failed", error={"code": "server_error", "message": OVERLOADED})
        return self._event(position, "failed", {"response": response})

    def _event(self, number: int, name: str, fields: Object) -> Event:
        payload = {"type": f"response.{name}", "sequence_number": number, **fields}
        if is_delta := "delta" in fields:
            payload["obfuscation"] = _obfuscation(number)
        return Event(f"response.{name}", payload, int(is_delta))

    def _steps(self) -> Iterator[tuple[str, Object]]:
        yield "created", {"response": self._response("in_progress")}
        yield "in_progress", {"response": self._response("in_progress")}
        for index, part in enumerate(self.parts):
            item = self._item(index, part, done=True)
            place = {"item_id": item["id"], "output_index": index}
            opened = self._item(index, part, done=False)
            yield "output_item.added", {"output_index": index, "item": opened}
            if part.kind == "arguments":
                stem = "function_call_arguments"
                yield from ((f"{stem}.delta", place | {"delta": piece}) for piece in part.pieces)
                yield f"{stem}.done", place | {"name": part.name, "arguments": part.text}
            else:
                yield from self._text_steps(part, item, place)
            yield "output_item.done", {"output_index": index, "item": item}
        yield "completed", {"response": self.whole()}

    def _text_steps(self, part: Part, item: Object, place: Object) -> Iterator[tuple[str, Object]]:
        if part.kind == "text":
            field, outer, inner = "content", "content_part", "output_text"
        else:
            field, outer, inner = "summary", "reasoning_summary_part", "reasoning_summary_text"
        place = place | {f"{field}_index": 0}
        within = place | {"logprobs": []} if part.kind == "text" else place
        yield f"{outer}.added", place | {"part": item[field][0] | {"text": ""}}
        yield from ((f"{inner}.delta", within | {"delta": piece}) for piece in part.pieces)
        yield f"{inner}.done", within | {"text": part.text}
        yield f"{outer}.done", place | {"part": item[field][0]}

    def _item(self, index: int, part: Part, done: bool) -> Object:
        item: Object
        if part.kind == "arguments":
            prefix, item = "fc_", {"type": "function_call", "call_id": self.id("call_", index)}
            item |= {"name": part.name, "arguments": part.text if done else ""}
        elif part.kind == "reasoning":
            summary = [{"type": "summary_text", "text": part.text}] if done else []
            prefix, item = "rs_", {"type": "reasoning", "summary": summary}
        else:
            text = {"type": "output_text", "text": part.text, "annotations": [], "logprobs": []}
            content = [text] if done else []
            prefix, item = "msg_", {"type": "message", "role": "assistant", "content": content}
        status = "completed" if done else "in_progress"
        return {"id": self.id(prefix, index, 50), "status": status} | item

    def _response(self, status: str, **fields: object) -> Object:
        head = {"id": self.id("resp_", length=50), "object": "response", "created_at": self.created}
        state = {"status": status, "error": None, "incomplete_details": None, "usage": None}
        tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        return head | state | {"model": self.model, "output": []} | tools | fields
