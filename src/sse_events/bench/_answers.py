"""`AnswerStream` against the openai and anthropic SDKs, from the request to the last delta.

Each contender takes every delta and yields the text. Ours and `.stream()` also build the answer.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any

from ..clients import open_stream
from . import _captures
from ._llm_workloads import LlmWorkload, built_in
from ._race import Contender, Race, Result, Row, Suite
from ._sockets import serve_body

DELTAS = 500
OURS, PLAIN, HELPER = "AnswerStream", "openai stream=True", "openai .stream()"
ANTHROPIC = "anthropic stream=True"
PACKAGES = ["msgspec", "httpx", "httpx2", "openai", "anthropic"]

_MESSAGES = [{"role": "user", "content": "Hello"}]
_TEXT_DELTA = "response.output_text.delta"


def _ours(http: Any, url: str) -> Iterator[str]:
    from ..llm import AnswerError, AnswerStream

    request = {"model": "m", "messages": _MESSAGES, "stream": True}
    with (
        http.stream("POST", url, json=request) as response,
        AnswerStream(open_stream(response)) as stream,
        suppress(AnswerError),  # A capture may be cut. The race still checks the text.
    ):
        for delta in stream:
            if delta.kind == "text":
                yield delta.text
        stream.answer()


def _chat_plain(client: Any) -> Iterator[str]:
    for chunk in client.chat.completions.create(model="m", messages=_MESSAGES, stream=True):
        if chunk.choices and isinstance(text := chunk.choices[0].delta.content, str):
            yield text


def _chat_helper(client: Any) -> Iterator[str]:
    with (
        warnings.catch_warnings(action="ignore"),  # It warns of each delta with a list of parts.
        client.chat.completions.stream(model="m", messages=_MESSAGES) as stream,
    ):
        for event in stream:
            if event.type == "content.delta":
                yield event.delta


def _responses_plain(client: Any) -> Iterator[str]:
    for event in client.responses.create(model="m", input="Hello", stream=True):
        if event.type == _TEXT_DELTA:
            yield event.delta


def _responses_helper(client: Any) -> Iterator[str]:
    with client.responses.stream(model="m", input="Hello") as stream:
        for event in stream:
            if event.type == _TEXT_DELTA:
                yield event.delta


def _anthropic_plain(client: Any) -> Iterator[str]:
    for event in client.messages.create(model="m", messages=_MESSAGES, max_tokens=1, stream=True):
        if event.type == "content_block_delta" and event.delta.type == "text_delta":
            yield event.delta.text


# Each protocol's SDK, its client's class, and its ways to read.
_SDKS = {
    "chat": ("openai", "OpenAI", {PLAIN: _chat_plain, HELPER: _chat_helper}),
    "responses": ("openai", "OpenAI", {PLAIN: _responses_plain, HELPER: _responses_helper}),
    "anthropic": ("anthropic", "Anthropic", {ANTHROPIC: _anthropic_plain}),
}


def _http_client(httpx: Any, chunks: list[bytes] | None) -> Any:
    """A client for real sockets, or one that is answered with these chunks from memory."""
    if chunks is None:
        return httpx.Client(verify=False, trust_env=False)
    headers = {"Content-Type": "text/event-stream"}
    transport = httpx.MockTransport(
        lambda request: httpx.Response(200, headers=headers, content=iter(chunks))
    )
    return httpx.Client(transport=transport)


def _contender(read: Callable[..., Iterator[str]], *arguments: Any) -> Contender:
    def contender(chunks: Iterable[bytes]) -> Iterator[str]:
        return read(*arguments)  # The transport has the chunks already.

    return contender


def _race(answer: LlmWorkload, in_memory: bool) -> Race:
    import httpx
    import httpx2

    url = "http://in-memory.invalid" if in_memory else serve_body(answer.chunks)
    chunks = answer.chunks if in_memory else None
    package, class_name, peers = _SDKS[answer.protocol]
    client = getattr(import_module(package), class_name)
    sdk = client(api_key="-", base_url=url, max_retries=0, http_client=_http_client(httpx2, chunks))
    contenders = {OURS: _contender(_ours, _http_client(httpx, chunks), url)}
    for name, read in peers.items():
        contenders[name] = _contender(read, sdk)
    return Race(
        f"{answer.protocol}, {answer.name}, {'in memory' if in_memory else 'over a socket'}",
        answer.chunks,
        len(answer.payloads),
        contenders,
        lambda texts: "".join(texts) == answer.text,
        peers,
    )


def races(answers: Sequence[LlmWorkload]) -> Iterator[Race]:
    for in_memory, answer in product((True, False), answers):
        if answer.protocol in _SDKS:
            yield _race(answer, in_memory)


def _built_in_races() -> Iterator[Race]:
    return races([built_in(protocol, "text", DELTAS) for protocol in _SDKS])


def _summarize(results: list[Result]) -> list[Row]:
    ours = {r.workload: r.ns_per_event for r in results if r.contender == OURS}
    return [
        {"workload": r.workload, "against": r.contender, "speed": r.ns_per_event / own}
        for r in results
        if r.peer and r.ns_per_event and (own := ours[r.workload])
    ]


def on_captures(answers: Sequence[LlmWorkload]) -> Suite:
    def transport(workload: str) -> str:
        return workload.rpartition(", ")[2]

    return _captures.suite("answer-captures", partial(races, answers), PACKAGES, transport)


SUITE = Suite("answers", _built_in_races, 0.4, PACKAGES, _summarize)
