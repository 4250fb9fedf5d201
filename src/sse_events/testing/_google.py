"""Gemini's two protocols: generateContent and Interactions."""

import json
from collections.abc import Iterator
from http.client import responses

from ._answer import OVERLOADED, SIGNATURE, Answer, Event, Object, Part

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Answer):
    heartbeat = b"\r\n"  # Its SDK would take a comment for an error.

    def events(self) -> Iterator[Event]:
        for part in self.parts:
            if part.kind == "arguments":  # A call comes in one piece.
                yield Event(None, self._chunk([part]), len(part.pieces))
            else:
                for piece in part.pieces:
                    yield Event(None, self._chunk([part._replace(pieces=[piece])]), 1)
        yield Event(None, self._chunk([Part("text", [])], is_last=True))

    def whole(self) -> Object:
        return self._chunk([*self.parts], is_last=True)

    def error(self, status: int, message: str) -> Object:
        name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}

    def frame(self, event: Event) -> bytes:
        return super().frame(event).replace(b"\n", b"\r\n")

    def _chunk(self, parts: list[Part], is_last: bool = False) -> Object:
        content = {"parts": [self._part(part) for part in parts], "role": "model"}
        candidate = {"content": content, "index": 0}
        usage = {"promptTokenCount": self.input_tokens, "totalTokenCount": self.input_tokens}
        if is_last:
            candidate["finishReason"] = "STOP"
            usage["candidatesTokenCount"] = self.output_tokens - self.reasoning_tokens
            usage["thoughtsTokenCount"] = self.reasoning_tokens
            usage["totalTokenCount"] = self.total_tokens
        origin = {"modelVersion": self.model, "responseId": self.id("")}
        return {"candidates": [candidate], "usageMetadata": usage} | origin

    def _part(self, part: Part) -> Object:
        if part.kind == "arguments":
            call = {"name": part.name, "args": json.loads(part.text)}
            return {"functionCall": call, "thoughtSignature": SIGNATURE}
        return {"text": part.text} | ({"thought": True} if part.kind == "reasoning" else {})


def _event(name: str, deltas: int = 0, **fields: object) -> Event:
    return Event(name, {**fields, "event_type": name}, deltas)


class Interactions(Answer):
    def events(self) -> Iterator[Event]:
        yield _event("interaction.created", interaction=self._interaction("in_progress"))
        yield _event("interaction.status_update", interaction_id=self._id, status="in_progress")
        for index, part in enumerate(self.parts):
            step = self._step(index, part)
            empty = step | {"arguments": {}} if part.kind == "arguments" else {"type": step["type"]}
            yield _event("step.start", index=index, step=empty)
            for piece in part.pieces:
                text = {"type": "text", "text": piece}
                deltas = {
                    "text": text,
                    "reasoning": {"type": "thought_summary", "content": text},
                    "arguments": {"type": "arguments_delta", "arguments": piece},
                }
                yield _event("step.delta", deltas=1, index=index, delta=deltas[part.kind])
            if part.kind == "reasoning":
                signature = {"type": "thought_signature", "signature": SIGNATURE}
                yield _event("step.delta", index=index, delta=signature)
            yield _event("step.stop", index=index)
        yield _event("interaction.completed", interaction=self._finished())
        yield Event("done", "[DONE]")

    def whole(self) -> Object:
        steps = [self._step(index, part) for index, part in enumerate(self.parts)]
        return self._finished() | {"steps": steps}

    def error(self, status: int, message: str) -> Object:
        code = responses.get(status, "api error").lower().replace(" ", "_")
        return {"error": {"code": code, "message": message}}

    def failure(self, position: int) -> Event:
        return _event("error", **self.error(503, OVERLOADED))

    @property
    def _id(self) -> str:
        return self.id("v1_", length=64)

    def _interaction(self, status: str) -> Object:
        return {"id": self._id, "status": status, "object": "interaction", "model": self.model}

    def _finished(self) -> Object:
        usage = {
            "total_tokens": self.total_tokens,
            "total_input_tokens": self.input_tokens,
            "total_output_tokens": self.output_tokens - self.reasoning_tokens,
            "total_thought_tokens": self.reasoning_tokens,
        }
        status = "requires_action" if self.has_calls else "completed"
        return self._interaction(status) | {"usage": usage}

    def _step(self, index: int, part: Part) -> Object:
        if part.kind == "arguments":
            call = {"type": "function_call", "id": self.id("", index, 8), "name": part.name}
            return call | {"arguments": json.loads(part.text)}
        content = [{"type": "text", "text": part.text}]
        if part.kind == "reasoning":
            return {"type": "thought", "summary": content, "signature": SIGNATURE}
        return {"type": "model_output", "content": content}
