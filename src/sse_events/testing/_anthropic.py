"""Anthropic's Messages."""

import json
from collections.abc import Iterator
from zlib import crc32

from .._encode import encode
from ._answer import OVERLOADED, SIGNATURE, Answer, Event, Object, Part, compact

_DELTAS = {  # A delta's type, and the field that has its text.
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "arguments": ("input_json_delta", "partial_json"),
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _event(name: str, deltas: int = 0, **fields: object) -> Event:
    return Event(name, {"type": name, **fields}, deltas)


class Anthropic(Answer):
    heartbeat = encode('{"type": "ping"}', "ping")

    def events(self) -> Iterator[Event]:
        message = self.whole()
        usage = {"input_tokens": self.input_tokens, "output_tokens": 1}
        start: Object = message | {"content": [], "stop_reason": None, "usage": usage}
        yield _event("message_start", message=start)
        for index, part in enumerate(self.parts):
            empty = self._block(index, part._replace(pieces=()))
            yield _event("content_block_start", index=index, content_block=empty)
            kind, field = _DELTAS[part.kind]
            for piece in part.pieces:
                delta = {"type": kind, field: piece}
                yield _event("content_block_delta", deltas=1, index=index, delta=delta)
            if part.kind == "reasoning":
                delta = {"type": "signature_delta", "signature": SIGNATURE}
                yield _event("content_block_delta", index=index, delta=delta)
            yield _event("content_block_stop", index=index)
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield _event("message_delta", delta=stop, usage=message["usage"])
        yield _event("message_stop")

    def whole(self) -> Object:
        return {
            "id": self.id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [self._block(index, part) for index, part in enumerate(self.parts)],
            "stop_reason": "tool_use" if self.has_calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
        }

    def error(self, status: int, message: str) -> Object:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def failure(self, position: int) -> Event:
        return Event("error", self.error(529, OVERLOADED))

    def frame(self, event: Event) -> bytes:
        """Anthropic pads each payload with white space, before its last brace."""
        data = compact(event.payload).encode()
        return encode(data[:-1] + b" " * (crc32(data) % 16) + b"}", event.name)

    def _block(self, index: int, part: Part) -> Object:
        if part.kind == "text":
            return {"type": "text", "text": part.text}
        if part.kind == "reasoning":
            return {"type": "thinking", "thinking": part.text, "signature": part.text and SIGNATURE}
        call = {"type": "tool_use", "id": self.id("toolu_", index), "name": part.name}
        return call | {"input": json.loads(part.text or "{}")}
