"""The drop-in against the real package."""

import gc
import inspect

import httpx
import httpx_sse as theirs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sse_events
from sse_events.clients import httpx_sse as ours
from tests.clients.server import HANG, SSE, Reply
from tests.shared import shared_files
from tests.twins import collect, entered, on_loop, pull

each_kind = pytest.mark.parametrize("kind", ["sync", "asyncio", "trio"])


def fields(events):
    return [(e.event, e.data, e.id, e.retry) for e in events]


def read(module, body, size=4096, headers=SSE):
    chunks = (body[i : i + size] for i in range(0, len(body), size))
    return fields(
        module.EventSource(httpx.Response(200, headers=headers, content=chunks)).iter_sse()
    )


def make_client(kind):
    twin = httpx.Client if kind == "sync" else httpx.AsyncClient
    return entered(twin(limits=httpx.Limits(max_connections=1), verify=False))


def connect(module, kind, client, url, **kwargs):
    twin = module.connect_sse if kind == "sync" else module.aconnect_sse
    return entered(twin(client, "POST", url, **kwargs))


def events_of(kind, source):
    return source.iter_sse() if kind == "sync" else source.aiter_sse()


def test_the_public_names_and_their_bases_match():
    assert set(ours.__all__) == set(theirs.__all__) - {"__version__"}
    assert ours.SSEError.__bases__ == (*theirs.SSEError.__bases__, sse_events.SSEError)
    for name in "connect_sse", "aconnect_sse", "EventSource", "ServerSentEvent":
        mine, real = (list(inspect.signature(getattr(m, name)).parameters) for m in (ours, theirs))
        assert [parameter for parameter in mine if parameter != "max_frame_bytes"] == real


@pytest.mark.parametrize("args", [(), ("", "", "", 0), ("e", "[1]", "7", 5), (None, "1")])
def test_an_event_made_by_hand_matches(args):
    mine, real = ours.ServerSentEvent(*args), theirs.ServerSentEvent(*args)
    assert (fields([mine]), repr(mine)) == (fields([real]), repr(real))
    assert not real.data or mine.json() == real.json()


@pytest.mark.parametrize("path", shared_files("streams/*/*.sse"))
def test_recordings_give_the_same_events(path):
    assert read(ours, path.read_bytes(), 997) == read(theirs, path.read_bytes(), 997)


LINES = st.sampled_from(
    ["data: a", "data", "data:  é\u2028:", "event: e", "event:", "retry: 5", "retry: x", ": k", "x"]
)
IDS = st.sampled_from(["id: 1", "id:2", "id", "id: \0"])


@given(
    # Once there is an id, httpx-sse makes an event of every frame, so each has a field.
    frames=st.lists(st.lists(LINES, max_size=3), max_size=5)
    | st.lists(st.lists(LINES | IDS, max_size=3).map(lambda lines: [*lines, "data"]), max_size=5),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    tail=st.sampled_from(["", "data: cut"]),
    size=st.integers(1, 40),
)
def test_generated_streams_give_the_same_events(frames, end, tail, size):
    body = ("".join(line + end for frame in frames for line in [*frame, ""]) + tail).encode()
    assert read(ours, body, size) == read(theirs, body, size)


def test_frames_without_data_are_events_as_in_httpx_sse():
    body = b"event: end\n\nretry: 5\n\nid: 1\n\n"
    expected = [("end", "", "", None), ("message", "", "", 5), ("message", "", "1", None)]
    assert read(ours, body) == read(theirs, body) == expected


X = ("message", "x", "", None)
DIFFERENCES = {
    "comment after an id": (b"id: 1\ndata: x\n\n: k\n\n", SSE, [("message", "x", "1", None)]),
    "BOM": (b"\xef\xbb\xbfdata: x\n\n", SSE, [X]),
    "negative retry": (b"retry: -5\ndata: x\n\n", SSE, [X]),
    "huge retry": (b"retry: 2147483648\ndata: x\n\n", SSE, [X]),
    "charset": (
        "data: Å\n\n".encode(),
        {"Content-Type": "text/event-stream; charset=latin-1"},
        [("message", "Å", "", None)],
    ),
}


@pytest.mark.parametrize(("body", "headers", "expected"), DIFFERENCES.values(), ids=DIFFERENCES)
def test_where_httpx_sse_leaves_the_standard_this_follows_it(body, headers, expected):
    assert read(ours, body, headers=headers) == expected != read(theirs, body, headers=headers)


def test_the_content_type_may_be_in_any_case():
    assert read(ours, b"data: x\n\n", headers={"Content-Type": "Text/Event-Stream"}) == [X]


@each_kind
@on_loop
async def test_a_request_and_its_events_match(kind, server):
    results = []
    async with make_client(kind) as client:
        for module in ours, theirs:
            url = server.script(Reply([b"id: 1\nda", b"ta: a\n\nevent: e\ndata: b\n\ndata: cut"]))
            async with connect(module, kind, client, url, headers={"X-A": "b"}, json=[1]) as source:
                events = fields(await collect(events_of(kind, source)))
                results.append((source.response.status_code, events))
    assert results == [(200, [("message", "a", "1", None), ("e", "b", "1", None)])] * 2
    assert dict(server.requests[0]) == dict(server.requests[1])


@each_kind
@on_loop
async def test_a_wrong_content_type_raises_alike_and_leaves_the_body_readable(kind, server):
    async with make_client(kind) as client:
        for module in ours, theirs:
            url = server.script(Reply([b"{}"], 400, {"Content-Type": "application/json; a=b"}))
            async with connect(module, kind, client, url) as source:
                events, response = events_of(kind, source), source.response
                with pytest.raises(module.SSEError, match=r"text/event-stream.*'application/json'"):
                    await pull(events)
                assert (response.read() if kind == "sync" else await response.aread()) == b"{}"


@each_kind
@on_loop
async def test_the_callers_headers_are_overridden_in_any_case_and_never_changed(kind, server):
    headers = {"accept": "application/json"}
    async with (
        make_client(kind) as client,
        connect(ours, kind, client, server.script(Reply()), headers=headers),
    ):
        assert server.requests[0].get_all("Accept") == ["text/event-stream"]
    assert headers == {"accept": "application/json"}


@each_kind
@on_loop
async def test_leaving_after_one_event_frees_a_pool_of_one_without_a_warning(kind, server):
    async with make_client(kind) as client:
        for _ in range(2):
            url = server.script(Reply([b"data: x\n\n", HANG]))
            async with connect(ours, kind, client, url) as source:
                assert fields([await pull(events_of(kind, source))]) == [X]
            gc.collect(1)


@each_kind
@on_loop
async def test_the_size_limit_can_be_set(kind, server):
    url = server.script(Reply([b"x" * 200, HANG]))
    async with (
        make_client(kind) as client,
        connect(ours, kind, client, url, max_frame_bytes=100) as source,
    ):
        with pytest.raises(sse_events.SizeLimitError):
            await pull(events_of(kind, source))
