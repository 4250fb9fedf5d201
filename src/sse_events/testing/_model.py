"""`FakeModel`: a server, and the queue of its replies."""

import json
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, Self

from . import _script
from ._answer import Part
from ._replies import Fault, Question, Reply, frames_of, words
from ._server import Request, Response, serve


class FakeModel:
    """A model's server at `url`, for the length of a `with` block, in sync and async tests alike.

    A request's path picks the protocol. Each request takes the oldest queued reply, or gets a
    greeting if there is none. `delay` is the seconds before each frame.
    """

    url: str

    def __init__(self, *, port: int = 0, delay: float = 0) -> None:
        self.requests: list[Request] = []
        self._port, self._delay = port, delay
        self._replies: deque[Reply] = deque()
        self._lock = Lock()
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self.url = self._running.enter_context(serve(self._respond, self._port, self._delay))
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def reply(
        self,
        text: str = "",
        *,
        reasoning: str = "",
        calls: Iterable[tuple[str, Mapping[str, Any]]] = (),
        usage: tuple[int, int] | None = None,
        fault: Fault | None = None,
        after: int | None = None,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Queue an answer, with a word in each delta. `usage` is the tokens in and out.

        A fault comes after `after` deltas, or else halfway. With an error status, `text` is the
        error's message.
        """
        parts = [Part("reasoning", words(reasoning)), Part("text", words(text))]
        for name, arguments in calls:
            parts.append(Part("arguments", words(json.dumps({**arguments})), name))
        parts = [part for part in parts if part.pieces] or [Part("text", [])]
        self._replies.append(Reply(parts, usage, None, status, text, headers or {}, fault, after))

    def replay(
        self,
        capture: str | PathLike[str] | bytes,
        *,
        fault: Fault | None = None,
        after: int | None = None,
    ) -> None:
        """Queue a file's bytes, or these bytes, as a stream for a request to any path.

        A fault comes after `after` frames, or else halfway.
        """
        data = capture if isinstance(capture, bytes) else Path(capture).read_bytes()
        self._replies.append(Reply(frames=frames_of(data), fault=fault, after=after))

    def _respond(self, request: Request) -> Response:
        with self._lock:
            self.requests.append(request)
            question = Question(request, len(self.requests))
            is_queued = self._replies and self._replies[0].suits(question)
            reply = self._replies.popleft() if is_queued else None
        return reply.response(question) if reply else _script.respond(question)
