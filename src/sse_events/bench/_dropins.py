"""What the drop-ins gain, for a whole request over an in-memory transport; what `Stream` costs."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from .._backend import BACKEND, Assembler, Frame
from .._streams._sync import Stream
from ..clients import accelerate, install, uninstall
from ._race import Contender, Race, Result, Row, Suite
from ._workloads import Event, Workload, chat_events, cut, text_events, write

URL = "http://in-memory.invalid"
HEADERS = {"Content-Type": "text/event-stream"}
HTTPX_EVENTS = 10_000
SDK_EVENTS = 500


class Api(NamedTuple):
    sdk: str
    client_class: str
    create: Callable[[Any], Any]


CHAT = Api("openai", "OpenAI", lambda client: partial(client.chat.completions.create, messages=[]))
RESPONSES = Api("openai", "OpenAI", lambda client: partial(client.responses.create, input=""))
ANTHROPIC = Api(
    "anthropic",
    "Anthropic",
    lambda client: partial(client.messages.create, messages=[], max_tokens=1),
)


def _feed_loop(chunks: Iterable[bytes]) -> list[Frame]:
    """This and `_stream_loop` return only the last frame, so that no generator slows either."""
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


def _stream_race() -> Race:
    chunks = write(chat_events(2000))
    contenders = {f"Stream ({BACKEND})": _stream_loop, "bare feed loop": _feed_loop}
    check = Assembler().feed(chunks[-1]).__eq__
    name = "Stream, a frame a read"
    return Race(name, chunks, len(chunks), contenders, check, ["bare feed loop"])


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


def _installed(host: str, contender: Contender) -> Contender:
    """`install` changes the peer too, so each pass calls it, and pays for it."""

    def installed(chunks: Iterable[bytes]) -> Iterator[Any]:
        install(host)
        try:
            yield from contender(chunks)
        finally:
            uninstall(host)

    return installed


def _httpx_races() -> Iterator[Race]:
    import httpx
    import httpx2
    import httpx_sse

    from ..clients import httpx_sse as drop_in

    def read_httpx_sse(module: Any, client: Any) -> Iterator[Event]:
        with module.connect_sse(client, "GET", URL) as source:
            for event in source.iter_sse():
                yield event.event, event.data

    def read_httpx2(client: Any) -> Iterator[Event]:
        with client.sse(URL) as source:
            for event in source:
                yield event.event, event.data

    plain_sse = _through(httpx, lambda client: partial(read_httpx_sse, httpx_sse, client))
    imported = _through(httpx, lambda client: partial(read_httpx_sse, drop_in, client))
    plain_httpx2 = _through(httpx2, lambda client: partial(read_httpx2, client))
    hosts = {
        "httpx-sse": {
            f"drop-in ({BACKEND})": imported,
            f"install ({BACKEND})": _installed("httpx_sse", plain_sse),
            "httpx-sse": plain_sse,
        },
        "httpx2": {
            f"install ({BACKEND})": _installed("httpx2", plain_httpx2),
            "httpx2": plain_httpx2,
        },
    }
    events = chat_events(HTTPX_EVENTS)
    chunkings = {"a frame a read": write(events), "16 KiB reads": cut(write(events))}
    for host, contenders in hosts.items():
        for reads, chunks in chunkings.items():
            yield Race(f"{host}, {reads}", chunks, len(events), contenders, events.__eq__, [host])


def _sdk_race(api: Api, workload: Workload) -> Race:
    import httpx2

    sdk = import_module(api.sdk)

    def read(client: Any) -> Iterator[Any]:
        with suppress(sdk.APIError):  # A capture may end with the provider's error.
            yield from api.create(client)(model="m", stream=True)

    def contender(prepare: Callable[[Any], Any]) -> Contender:
        make = partial(getattr(sdk, api.client_class), api_key="-", base_url=URL)
        return _through(httpx2, lambda http: partial(read, prepare(make(http_client=http))))

    plain = contender(lambda client: client)

    def check(models: list[Any]) -> bool:
        return bool(models) and models == list(plain(workload.chunks))

    contenders = {f"accelerated ({BACKEND})": contender(accelerate), api.sdk: plain}
    return Race(workload.name, workload.chunks, len(workload.events), contenders, check, [api.sdk])


def races() -> Iterator[Race]:
    yield _stream_race()
    yield from _httpx_races()
    for api, name, protocol in (
        (CHAT, "Chat", "chat"),
        (RESPONSES, "Responses", "responses"),
        (ANTHROPIC, "Messages", "anthropic"),
    ):
        title, events = f"{api.sdk} SDK, {name}, a frame a read", text_events(protocol, SDK_EVENTS)
        yield _sdk_race(api, Workload(title, write(events), events))


def summarize(results: list[Result]) -> list[Row]:
    """Each ratio both ways up, since `Stream` is judged by its cost and a drop-in by its speed."""
    return [
        {"workload": r.workload, "contender": r.contender, "speed": r.ratio, "cost": 1 / r.ratio}
        for r in results
        if r.ratio and not r.peer
    ]


PACKAGES = ["httpx", "httpx-sse", "httpx2", "openai", "anthropic"]
SUITE = Suite("streams", races, 0.4, PACKAGES, summarize)


def _api_of(events: Iterable[Event]) -> Api | None:
    """The API that a capture came from, by the first payload that tells."""
    for _, text in events:
        with suppress(ValueError, RecursionError):
            match json.loads(text):
                case {"choices": list()}:
                    return CHAT
                case {"type": str(kind)} if kind.startswith("response."):
                    return RESPONSES
                case {"type": "message_start" | "content_block_delta"}:
                    return ANTHROPIC
    return None


def on_captures(workloads: Sequence[Workload]) -> Suite | None:
    """A suite for the captures that an SDK can read, if there are any."""
    known = [(api, workload) for workload in workloads if (api := _api_of(workload.events))]
    suite = replace(SUITE, name="sdk-captures", races=lambda: (_sdk_race(*pair) for pair in known))
    return suite if known else None
