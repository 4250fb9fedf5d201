"""Turns a reply, which names no protocol, into the response to one request."""

import re
import time
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal, get_args
from urllib.parse import unquote

from .._backend import Assembler
from ._answer import OVERLOADED, Answer, Object, Part, compact
from ._anthropic import Anthropic
from ._google import Gemini, Interactions
from ._openai import Chat, Responses
from ._server import Request, Response

Fault = Literal["cut", "reset", "stall", "silence", "error"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
INPUT_TOKENS = 9
JSON = {"Content-Type": "application/json"}

_PATHS: dict[str, type[Answer]] = {
    r"/chat/completions$": Chat,
    r"/responses$": Responses,
    r"/messages$|:(streamR|r)awPredict$": Anthropic,
    r":(streamG|g)enerateContent$": Gemini,
    r"/interactions$": Interactions,
}


def words(text: str) -> list[str]:
    """The pieces of a text: each word, with the white space before it."""
    return re.findall(r"\s*\S+|\s+", text)


def frames_of(capture: bytes) -> list[bytes]:
    """The bytes of each frame, and last those of one that was cut."""
    assembler = Assembler(max_frame_bytes=None)
    frames = [frame.raw for frame in (*assembler.feed(capture), *assembler.finish().frames)]
    unfinished = capture[sum(map(len, frames)) :]
    return [*frames, unfinished] if unfinished else frames


class Question:
    """What a request asks for. A path of no model API gets errors and heartbeats as Chat's."""

    def __init__(self, request: Request, number: int) -> None:
        self.request = request
        self.path = unquote(request.path.partition("?")[0])
        protocol = next((kind for end, kind in _PATHS.items() if re.search(end, self.path)), None)
        self.is_for_model = protocol is not None and request.method == "POST"
        self.body: Object | None = None
        with suppress(ValueError, RecursionError):
            if isinstance(body := request.json(), dict):
                self.body = body
        fields = self.body or {}
        in_path = re.search(r"/models/([^/]+):", self.path)
        self.model = in_path[1] if in_path else str(fields.get("model", "example"))
        self.is_streamed = bool(fields.get("stream")) or ":stream" in self.path
        options = fields.get("stream_options")
        wants_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        self.answer = (protocol or Chat)(
            model=self.model, number=number, created=int(time.time()), wants_usage=wants_usage
        )

    def refuse(self, status: int, message: str) -> Response:
        return Response([compact(self.answer.error(status, message)).encode()], status, JSON)


@dataclass(frozen=True)
class Reply:
    """An answer of `parts`, the `frames` of a capture, or an error status with its `message`."""

    parts: Sequence[Part] = ()
    usage: tuple[int, int] | None = None
    frames: Sequence[bytes] | None = None
    status: int = 200
    message: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    fault: Fault | None = None
    after: int | None = None

    def __post_init__(self) -> None:
        if self.fault not in (None, *FAULTS):
            raise ValueError(f"fault must be one of {', '.join(FAULTS)}, not {self.fault!r}")
        if self.status != 200 and not (400 <= self.status < 600 and self.fault is None):
            raise ValueError("status must be 200, or else from 400 to 599 and without a fault")
        if not all(f"{name}{value}".isprintable() for name, value in self.headers.items()):
            raise ValueError("a header must not have a line end or another control character")
        if self.after is not None and self.fault is None:
            raise ValueError("after says when a fault comes, so it needs a fault")
        if self.after is not None and not 0 <= self.after <= self._length:
            raise ValueError(f"after must be from 0 to {self._length}, the length of this reply")

    @property
    def _length(self) -> int:
        return len(self.frames or ()) + sum(len(part.pieces) for part in self.parts)

    def suits(self, question: Question) -> bool:
        """Only a made-up answer needs a request that a model would accept."""
        is_answer = self.frames is None and self.status == 200
        return not is_answer or (question.is_for_model and question.body is not None)

    def response(self, question: Question) -> Response:
        input_tokens, output_tokens = self.usage or (INPUT_TOKENS, self._length)
        answer = replace(question.answer, parts=self.parts)
        answer.input_tokens, answer.output_tokens = input_tokens, output_tokens
        after = (self._length + 1) // 2 if self.after is None else self.after
        if self.status != 200:
            response = question.refuse(self.status, self.message or f"Error {self.status}.")
        elif self.frames is not None:
            response = self._stream(answer, self.frames[: after if self.fault else None])
        elif question.is_streamed:
            events = list(answer.events())
            if self.fault:  # Stop at the event that has the last delta to be sent.
                totals = list(accumulate(event.deltas for event in events[:-1]))
                fitting = bisect_right(totals, after)
                events = events[: fitting and totals.index(totals[fitting - 1]) + 1]
            response = self._stream(answer, list(map(answer.frame, events)))
        else:
            response = self._unstreamed(question, compact(answer.whole()).encode())
        return response._replace(headers={**response.headers, **self.headers})

    def _stream(self, answer: Answer, frames: Sequence[bytes]) -> Response:
        match self.fault:
            case "error":
                return Response([*frames, answer.frame(answer.failure(len(frames)))])
            case "reset" | "stall" | "silence":
                return Response(frames, then=self.fault, heartbeat=answer.heartbeat)
        return Response(frames)

    def _unstreamed(self, question: Question, body: bytes) -> Response:
        match self.fault:
            case "error":
                return question.refuse(503, OVERLOADED)
            case "cut" | "reset":
                half = [body[: len(body) // 2]]
                return Response(half, headers=JSON, then="end" if self.fault == "cut" else "reset")
            case "stall" | "silence":  # Servers keep a JSON body alive with white space.
                return Response([], headers=JSON, then=self.fault, heartbeat=b"\n")
        return Response([body], headers=JSON)
