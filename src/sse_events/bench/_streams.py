"""What the layers above the assembler cost, and what the drop-ins gain."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from .._backend import BACKEND, Assembler, Frame
from .._streams._sync import Stream
from ..clients import accelerate
from ._race import Contender, Race, Result, Row, Suite
from ._workloads import chat_events, cut, tokens, write

URL = "http://in-memory.invalid"
HEADERS = {"Content-Type": "text/event-stream"}
SDK_EVENTS = 200


def _bare_loop(chunks: Iterable[bytes]) -> list[Frame]:
    """This and `_stream_loop` return the last frame only, so that no generator pads either."""
    feed = Assembler().feed
    for chunk in chunks:
        for frame in feed(chunk):  # noqa: B007
            pass
    return [frame]


def _stream_loop(chunks: Iterable[bytes]) -> list[Frame]:
    with Stream(chunks) as stream:
        for frame in stream:  # noqa: B007
            pass
    return [frame]


def _through(httpx: Any, make_reader: Callable[[Any], Callable[[], Iterable[Any]]]) -> Contender:
    """A contender whose chunks are the body that an in-memory HTTP client is answered with."""
    bodies: list[Iterable[bytes]] = []
    transport = httpx.MockTransport(
        lambda request: httpx.Response(200, headers=HEADERS, content=iter(bodies.pop()))
    )
    read = make_reader(httpx.Client(transport=transport))

    def contender(chunks: Iterable[bytes]) -> Iterable[Any]:
        bodies.append(chunks)
        return read()

    return contender


def _stream_race() -> Race:
    chunks = write(chat_events(2000))
    contenders = {f"Stream ({BACKEND})": _stream_loop, "bare feed loop": _bare_loop}
    last = Assembler().feed(chunks[-1])
    name = "Stream, a frame a read"
    return Race(name, chunks, len(chunks), contenders, last.__eq__, ["bare feed loop"])


def _drop_in_races() -> Iterator[Race]:
    import httpx
    import httpx_sse

    from ..clients import httpx_sse as drop_in

    def read(module: Any, client: Any) -> Iterator[tuple[str, str]]:
        with module.connect_sse(client, "GET", URL) as source:
            for event in source.iter_sse():
                yield event.event, event.data

    contenders = {
        f"drop-in ({BACKEND})": _through(httpx, lambda client: partial(read, drop_in, client)),
        "httpx-sse": _through(httpx, lambda client: partial(read, httpx_sse, client)),
    }
    events = chat_events(2000)
    for reads, chunks in ("a frame a read", write(events)), ("16 KiB reads", cut(write(events))):
        yield Race(f"httpx, {reads}", chunks, len(events), contenders, events.__eq__, ["httpx-sse"])


def _sdk_race(
    sdk: str, kind: Any, chunks: list[bytes], read: Callable[[Any], Iterable[str]]
) -> Race:
    import httpx2

    def contender(prepare: Callable[[Any], Any]) -> Contender:
        return _through(
            httpx2,
            lambda http: partial(read, prepare(kind(api_key="-", base_url=URL, http_client=http))),
        )

    contenders = {f"accelerated ({BACKEND})": contender(accelerate), sdk: contender(lambda c: c)}
    check = list(tokens(SDK_EVENTS)).__eq__
    return Race(f"{sdk} SDK, a frame a read", chunks, SDK_EVENTS, contenders, check, [sdk])


def _openai_race() -> Race:
    from openai import OpenAI

    def read(client: Any) -> Iterator[str]:
        for chunk in client.chat.completions.create(model="m", messages=[], stream=True):
            yield chunk.choices[0].delta.content

    return _sdk_race("openai", OpenAI, write(chat_events(SDK_EVENTS)), read)


def _anthropic_race() -> Race:
    from anthropic import Anthropic

    def read(client: Any) -> Iterator[str]:
        for event in client.messages.create(model="m", messages=[], max_tokens=1, stream=True):
            yield event.delta.text

    name = "content_block_delta"
    deltas = ({"type": "text_delta", "text": token} for token in tokens(SDK_EVENTS))
    events = [(name, json.dumps({"type": name, "index": 0, "delta": delta})) for delta in deltas]
    return _sdk_race("anthropic", Anthropic, write(events), read)


def races() -> Iterator[Race]:
    yield _stream_race()
    yield from _drop_in_races()
    yield _openai_race()
    yield _anthropic_race()


def summarize(results: list[Result]) -> list[Row]:
    """Each ratio both ways up, since `Stream` is judged by its cost and a drop-in by its speed."""
    return [
        {"workload": result.workload, "speed": result.ratio, "cost": 1 / result.ratio}
        for result in results
        if result.ratio and not result.peer
    ]


SUITE = Suite(
    "streams", races, 1.5, ["httpx", "httpx-sse", "httpx2", "openai", "anthropic"], summarize
)
