"""Every wait here is on a server that would hang for 20 s, so PROMPT is far from both outcomes."""

import asyncio
import errno
import gc
import http.client
import io
import pickle
import signal
import socket
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import chain, cycle, repeat
from types import SimpleNamespace

import aiohttp
import anyio
import httpx
import httpx2
import openai
import pytest
import requests
import urllib3

from sse_events import DONE, Frame, IncompleteStreamError, SizeLimitError
from sse_events.clients import (
    ResponseError,
    UnsupportedClientError,
    _open,
    _responses,
    aopen_stream,
    open_stream,
)
from tests.clients.drivers import ASYNC, SYNC, client, each_client, each_client_but, opener
from tests.clients.server import DROP, HANG, SSE, Reply, http2_heartbeats, serve_http2
from tests.twins import (
    END,
    close,
    close_during_read,
    collect,
    entered,
    iterate,
    on_loop,
    pull,
    settle,
)

A, B, FINAL = b"data: a\n\n", b"data: b\n\n", b"data: [DONE]\n\n"
PROMPT = 8

each_framing = pytest.mark.parametrize("framing", ["chunked", "close"])


@contextmanager
def promptly():
    start = time.monotonic()
    yield
    assert time.monotonic() - start < PROMPT


def until_done(frame):
    return DONE if frame.data == b"[DONE]" else frame.text


async def texts(stream, into=None):
    return await collect(stream.map(until_done), into)


@each_client
@each_framing
@on_loop
async def test_each_event_is_delivered_as_it_arrives(kind, server, framing):
    gates = [threading.Event(), threading.Event()]
    steps = [b"data: thirty bytes of event\n\n\n", gates[0], b"data: 1\r\r", gates[1]]
    async with opener(kind) as open:
        events = (await open(server.script(Reply(steps, framing=framing)))).events()
        for gate, data in zip(gates, ["thirty bytes of event", "1"], strict=True):
            with promptly():
                assert (await pull(events)).data == data
            gate.set()
        assert await pull(events) is END


@each_client
@on_loop
async def test_awkward_splits_and_a_wrong_charset_change_nothing(kind, server):
    parts = [b"\xef", b"\xbb\xbfdata: \xc3", b"\x85\xe2\x80\xa8\r", b"\ndata: 2\r\n\r\n"]
    steps = [step for part in parts for step in (part, 0.002)]
    latin = {"Content-Type": "text/event-stream; charset=iso-8859-1"}
    async with opener(kind) as open:
        for reply in Reply(steps), Reply(steps, headers=latin):
            assert await texts(await open(server.script(reply))) == ["Å\u2028\n2"]


@each_client
@on_loop
async def test_a_3_mib_line_is_delivered_unless_a_limit_is_set(kind, server):
    reply = Reply([A + b"data: " + b"x" * 3 * 2**20 + b"\n\n"])
    async with opener(kind) as open:
        assert await texts(await open(server.script(reply))) == ["a", "x" * 3 * 2**20]
        for limit in "max_frame_bytes", "max_line_bytes":
            got = []
            stream = await open(server.script(Reply([A + b"x" * 200, HANG])), **{limit: 100})
            with promptly(), pytest.raises(SizeLimitError):
                await texts(stream, got)
            assert got == ["a"]


@each_client_but("urllib")
@each_framing
@pytest.mark.parametrize(("encoding", "wbits"), [("gzip", 31), ("deflate", 15)])
@on_loop
async def test_a_compressed_body_is_decoded_as_it_arrives(kind, server, framing, encoding, wbits):
    gate, packer = threading.Event(), zlib.compressobj(wbits=wbits)
    first = packer.compress(b"data: " + b"x" * 200_000 + b"\n\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    steps = [first, gate, packer.compress(B) + packer.flush()]
    reply = Reply(steps, headers={**SSE, "Content-Encoding": encoding}, framing=framing)
    async with opener(kind) as open:
        values = (await open(server.script(reply))).map(until_done)
        with promptly():
            assert await pull(values) == "x" * 200_000
        gate.set()
        assert await collect(values) == ["b"]


@pytest.mark.parametrize("kind", ["urllib"])
@on_loop
async def test_urllib_names_an_encoding_that_it_cannot_decode(kind, server):
    reply = Reply([zlib.compress(A)], headers={**SSE, "Content-Encoding": "deflate"})
    async with opener(kind) as open:
        with pytest.raises(ResponseError, match="Content-Encoding 'deflate'"):
            await open(server.script(reply))


CUT_ERRORS = {
    "httpx": httpx.RemoteProtocolError,
    "httpx2": httpx2.RemoteProtocolError,
    "requests": requests.exceptions.ChunkedEncodingError,
    "urllib3": urllib3.exceptions.ProtocolError,
    "urllib": http.client.IncompleteRead,
    "aiohttp": aiohttp.ClientPayloadError,
}


@each_client
@pytest.mark.parametrize("framing", ["chunked", "length"])
@on_loop
async def test_a_truncated_body_gives_its_frames_then_the_clients_error(kind, server, framing):
    headers = {**SSE, "Content-Length": "99"} if framing == "length" else SSE
    gate, got = threading.Event(), []
    async with opener(kind) as open:
        stream = await open(server.script(Reply([gate, A, B, DROP], 200, headers, framing)))
        gate.set()
        await anyio.sleep(0.03)  # A slow reader: aiohttp sees the cut before the first read.
        with pytest.raises(CUT_ERRORS[kind.split()[0]]):
            await texts(stream, got)
    assert got == ["a", "b"]


@each_client
@pytest.mark.parametrize(
    ("rest", "expected"), [(b"ff\r\n" + B, ["a", "b"]), (b"9\r\n" + B, ["a", "b"]), (b"f", ["a"])]
)
@on_loop
async def test_a_cut_inside_an_http_chunk_keeps_its_whole_frames(kind, server, rest, expected):
    by_hand, got = {**SSE, "Transfer-Encoding": "chunked"}, []
    reply = Reply([b"9\r\n%b\r\n" % A, 0.01, rest], headers=by_hand, framing="close")
    async with opener(kind) as open:
        with pytest.raises(CUT_ERRORS[kind.split()[0]]):
            await texts(await open(server.script(reply)), got)
    assert got == expected


@each_client
@pytest.mark.parametrize("size", [b"9", b"ff"], ids=["its line end", "its rest"])
@on_loop
async def test_an_event_does_not_wait_for_its_http_chunk_to_end(kind, server, size):
    by_hand = {**SSE, "Transfer-Encoding": "chunked"}
    reply = Reply([size + b"\r\n" + A, HANG], headers=by_hand, framing="close")
    async with opener(kind) as open, entered(await open(server.script(reply))) as stream:
        with promptly():
            assert (await pull(stream.events())).data == "a"


@pytest.mark.slow
def test_a_timeout_in_a_chunked_body_is_the_clients_own_error(server):
    url = server.script(*[Reply([A, HANG])] * 2)
    with urllib3.PoolManager() as pool:
        response = pool.request("GET", url, preload_content=False, timeout=0.5)
        with pytest.raises(urllib3.exceptions.ReadTimeoutError):
            list(open_stream(response))
    with pytest.raises(requests.ConnectionError, match="timed out"):
        list(open_stream(requests.get(url, stream=True, timeout=0.5)))


@each_client
@on_loop
async def test_a_body_that_ends_inside_a_frame_raises_unless_discarded(kind, server):
    reply = Reply([A + b"data: cut"], framing="close")
    async with opener(kind) as open:
        with pytest.raises(IncompleteStreamError, match="9 bytes"):
            await texts(await open(server.script(reply)))
        assert await texts(await open(server.script(reply), on_incomplete="discard")) == ["a"]


@each_client
@on_loop
async def test_the_content_type_is_compared_as_a_media_type(kind, server):
    async with opener(kind) as open:
        for value in "Text/Event-Stream ; charset=UTF-8", "text/event-stream, text/event-stream":
            url = server.script(Reply([A], headers={"content-TYPE": value}))
            assert await texts(await open(url)) == ["a"]
        for value in "text/event-streams", "text/plain; x=text/event-stream", None:
            reply = Reply([A], headers={"Content-Type": value} if value else {})
            with pytest.raises(ResponseError, match=f"got {value or ''!r}") as caught:
                await open(server.script(reply))
            assert (caught.value.status, caught.value.body) == (200, A)
            assert await texts(await open(server.script(reply), check_content_type=False)) == ["a"]


@each_client
@on_loop
async def test_an_error_status_raises_with_the_headers_and_the_body(kind, server):
    reply = Reply([b'{"error":', 0.002, b'"slow down"}'], 429, {**SSE, "Retry-After": "3"})
    async with opener(kind) as open:
        with pytest.raises(ResponseError, match=r"status 429$") as caught:
            await open(server.script(reply), check_content_type=False)
        assert await texts(await open(server.script(Reply([A])))) == ["a"]
    error = caught.value
    assert (error.status, error.body) == (429, b'{"error":"slow down"}')
    assert error.headers["retry-after"] == error.headers["RETRY-AFTER"] == "3"
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.status, copy.body) == (str(error), 429, error.body)


@each_client
@on_loop
async def test_an_error_body_is_read_only_so_far_and_so_long(kind, server, monkeypatch):
    async def body_of(steps):
        with promptly(), pytest.raises(ResponseError) as caught:
            await open(server.script(Reply(steps, 500)))
        return caught.value.body

    async with opener(kind) as open:
        assert await body_of(repeat(b"x" * 50_000)) == b"x" * 65536
        assert await body_of([0.01, b"cut", DROP]) == b"cut"
        monkeypatch.setattr(_open, "ERROR_SECONDS", 0.05)
        assert await body_of([HANG]) == b""
        assert len(await body_of(cycle([b"x", 0.01]))) < 1000


@each_client
@on_loop
async def test_204_is_an_empty_stream(kind, server):
    async with opener(kind) as open:
        assert await collect(await open(server.script(Reply([], 204, {})))) == []


@each_client_but("urllib")
@pytest.mark.parametrize("framing", ["chunked", "length"])
@on_loop
async def test_the_connection_is_reused_after_done(kind, server, framing, monkeypatch):
    monkeypatch.setattr(_open, "DRAIN_SECONDS", PROMPT)  # A busy machine must not decide this.
    headers = {**SSE, "Content-Length": str(len(A + FINAL + B))} if framing == "length" else SSE
    async with opener(kind) as open:
        for steps in [A + FINAL, 0.01, B], [A + FINAL + B], [A + FINAL + B]:
            with promptly():
                url = server.script(Reply(steps, 200, headers, framing))
                assert await texts(await open(url)) == ["a"]
    assert len(set(server.peers)) == 1


@pytest.mark.slow
@each_client
@pytest.mark.parametrize(
    "after", [[b": k\n\n", 1.0], [b": k\n\n"], [DROP]], ids=["slow", "flood", "drop"]
)
@on_loop
async def test_the_wait_after_done_is_bounded_and_cannot_fail(kind, server, after):
    async with opener(kind) as open:
        with promptly():
            stream = await open(server.script(Reply(chain([0.01, A + FINAL], cycle(after)))))
            assert await texts(stream) == ["a"]
            assert await texts(await open(server.script(Reply([B])))) == ["b"]


@each_client
@on_loop
async def test_a_connection_that_cannot_be_reused_is_not_drained(kind, server, monkeypatch):
    monkeypatch.setattr(_open, "DRAIN_SECONDS", 20)
    async with opener(kind) as open:
        with promptly():
            stream = await open(server.script(Reply([A + FINAL, HANG], framing="close")))
            assert await texts(stream) == ["a"]


@each_client
@pytest.mark.parametrize("taken", [0, 1])
@on_loop
async def test_leaving_early_frees_a_pool_of_one_without_a_warning(kind, server, taken):
    async with opener(kind) as open:
        async with entered(await open(server.script(Reply([A, B, HANG])))) as stream:
            for _ in range(taken):
                assert (await pull(iterate(stream))).text == "a"
        del stream
        gc.collect(1)
        with promptly():
            assert await texts(await open(server.script(Reply([B])))) == ["b"]


@pytest.mark.parametrize("kind", ASYNC)
@on_loop
async def test_leaving_a_large_backlog_gives_no_warning(kind, server):
    packer = zlib.compressobj(wbits=31)
    steps = [packer.compress(A * 4000) + packer.flush(zlib.Z_SYNC_FLUSH) for _ in range(8)]
    reply = Reply([*steps, HANG], headers={**SSE, "Content-Encoding": "gzip"})
    async with opener(kind) as open, await open(server.script(reply)) as stream:
        await anyio.sleep(0.03)  # So that one read brings it all.
        assert (await pull(iterate(stream))).text == "a"


@each_client
@each_framing
@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
@on_loop
async def test_close_wakes_a_waiting_read(kind, framing, secure, request, caplog):
    server = request.getfixturevalue("tls_server" if secure else "server")
    async with opener(kind, request.getfixturevalue("certificate") if secure else None) as open:
        stream = await open(server.script(Reply([A + b"data: cut", HANG], framing=framing)))
        values = stream.map(until_done, require_done=True)
        assert await pull(values) == "a"
        with promptly():
            rest = await close_during_read(stream, values, 0.03)
            assert await texts(await open(server.script(Reply([B])))) == ["b"]
    assert (rest, caplog.records) == ([], [])


@pytest.mark.parametrize("kind", SYNC)
@on_loop
async def test_close_wakes_a_read_with_no_descriptor_to_spare(kind, server, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.EMFILE, "Too many open files")

    async with opener(kind) as open:
        stream = await open(server.script(Reply([A, HANG])))
        frames = iter(stream)
        monkeypatch.setattr(socket, "dup", refuse)
        threading.Timer(0.05, stream.close).start()
        with promptly():
            assert list(frames) in ([], [Frame(A)])


@pytest.mark.parametrize("kind", SYNC)
@on_loop
async def test_where_a_shutdown_wakes_no_read_the_servers_hang_up_does(kind, server, monkeypatch):
    monkeypatch.setattr(socket, "SHUT_RDWR", socket.SHUT_WR)  # All that it does on Windows.
    async with opener(kind) as open:
        stream = await open(server.script(Reply([A, HANG])))
        frames = iter(stream)
        next(frames)
        threading.Timer(0.05, stream.close).start()
        with promptly():
            assert list(frames) == []


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("kind", SYNC)
@on_loop
async def test_a_signal_handler_may_close_the_read_that_it_interrupts(kind, server):
    async with opener(kind) as open:
        stream = await open(server.script(Reply([A, HANG])))
        values = stream.map(until_done)
        assert next(values) == "a"
        previous = signal.signal(signal.SIGUSR1, lambda *_: stream.close())
        threading.Timer(0.03, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
        try:
            with promptly():
                assert list(values) == []
        finally:
            signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("kind", ASYNC)
@on_loop
async def test_cancelling_a_read_frees_the_connection(kind, server):
    async with opener(kind) as open:
        stream = await open(server.script(Reply([A, HANG])))
        with anyio.move_on_after(0.03):
            await collect(stream)
        assert stream.closed
        with promptly():
            assert await texts(await open(server.script(Reply([B])))) == ["b"]


@pytest.mark.parametrize("kind", ["httpx asyncio", "httpx2 asyncio", "aiohttp"])
@on_loop
async def test_cancelling_a_task_at_any_step_frees_the_connection(kind, server):
    async with opener(kind) as open:
        for turns in range(1, 20):
            with promptly():
                stream = await open(server.script(Reply([A])))
            await asyncio.sleep(0.005)  # So that the whole body is there, and each turn is a step.
            task = asyncio.create_task(collect(stream))
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert stream.closed


@pytest.mark.parametrize("kind", ["httpx", "httpx2", "requests", "urllib3"])
@on_loop
async def test_a_late_wake_spares_a_socket_that_went_back_to_the_pool(kind, server):
    gate = threading.Event()
    async with client(kind) as get:
        first = _responses.adapt(get(server.script(Reply([A]))))
        assert b"".join(first.chunks) == A
        second = open_stream(get(server.script(Reply([gate, B]))))
        first.wake()
        gate.set()
        assert await texts(second) == ["b"]
    assert len(set(server.peers)) == 1


@pytest.mark.parametrize("kind", [kind for kind in SYNC + ASYNC if "httpx" in kind])
@on_loop
async def test_closing_one_http2_stream_spares_the_others(kind):
    module = import_module(kind.split()[0])
    twin, open = (
        (module.Client, open_stream) if kind in SYNC else (module.AsyncClient, aopen_stream)
    )

    async def get():
        request = http.build_request("GET", f"http://127.0.0.1:{listener.getsockname()[1]}/")
        return await settle(open(await settle(http.send(request, stream=True))))

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(serve_http2, listener, A + FINAL, B)
        async with entered(twin(http1=False, http2=True, verify=False)) as http:
            done, kept = await get(), await get()
            with promptly():
                assert await texts(done) == ["a"]
            await close(await get())
            assert [frame.text for frame in await collect(kept)] == ["a", "[DONE]", "b"]


@each_client_but("requests", "urllib3", "urllib", "aiohttp")
@on_loop
async def test_close_ends_a_read_over_http2_by_the_next_chunk(kind):
    with http2_heartbeats(A) as url:
        async with opener(kind, http2=True) as open:
            stream = await open(url)
            events = stream.events()
            assert (await pull(events)).data == "a"
            with promptly():
                rest = await close_during_read(stream, events, 0.05)
            assert (rest, stream._close) == ([], [])


@each_client
@pytest.mark.parametrize("late", [False, True], ids=["during a read", "before the first read"])
@on_loop
async def test_a_bad_chunk_size_gives_the_frames_before_it_then_the_clients_error(
    kind, server, late
):
    by_hand, gate, got = {**SSE, "Transfer-Encoding": "chunked"}, threading.Event(), []
    steps = [gate, b"9\r\n%b\r\n" % A, 0.01, b"zz\r\n", HANG]
    async with client(kind) as get:
        response = await settle(get(server.script(Reply(steps, 200, by_hand, "close"))))
        gate.set()
        await anyio.sleep(0.05 if late else 0)
        stream = await settle((open_stream if kind in SYNC else aopen_stream)(response))
        with promptly(), pytest.raises(CUT_ERRORS[kind.split()[0]]):
            await texts(stream, got)
    assert got == ["a"]


def test_a_response_that_was_read_already_gives_its_frames(server):
    url = server.script(*[Reply([A, B])] * 4)
    with urllib3.PoolManager() as pool:
        preloaded = pool.request("GET", url)
    for response in httpx.get(url), httpx2.get(url), requests.get(url), preloaded:
        assert [frame.raw for frame in open_stream(response)] == [A, B]


@pytest.mark.parametrize("kind", ASYNC)
@on_loop
async def test_an_async_response_that_was_read_already_gives_its_frames(kind, server):
    async with client(kind) as get:
        response = await get(server.script(Reply([A, B])))
        await (response.read() if kind == "aiohttp" else response.aread())
        assert await texts(await aopen_stream(response)) == ["a", "b"]


def test_a_chunked_body_of_which_urllib3_has_read_a_part_gives_the_rest(server):
    with urllib3.PoolManager() as pool:
        response = pool.request("GET", server.script(Reply([A + B, A])), preload_content=False)
        assert response.read(len(A)) == A
        assert [frame.raw for frame in open_stream(response)] == [B, A]


def test_responses_made_by_hand_for_tests_are_read():
    by_hand = requests.Response()
    by_hand.status_code, by_hand.raw = 200, io.BytesIO(A)
    by_hand.headers.update(SSE)
    for response in (
        by_hand,
        httpx.Response(200, headers=SSE, content=iter([A])),
        urllib3.HTTPResponse(io.BytesIO(A), SSE, 200, preload_content=False),
    ):
        assert [frame.raw for frame in open_stream(response)] == [A]


@each_client
@on_loop
async def test_the_wrong_twin_names_the_right_one(kind, server):
    right, wrong = (open_stream, aopen_stream) if kind in SYNC else (aopen_stream, open_stream)
    async with client(kind) as get:
        response = await settle(get(server.script(Reply([A]))))
        with pytest.raises(UnsupportedClientError, match=f"use {right.__name__}"):
            await settle(wrong(response))
        assert await texts(await settle(right(response))) == ["a"]


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_a_request_that_is_not_yet_a_response_says_what_is_missing(kind, server):
    with pytest.raises(UnsupportedClientError, match="enter it first"):
        open_stream(httpx.stream("GET", server.url))
    async with httpx.AsyncClient() as http:
        with pytest.raises(UnsupportedClientError, match="enter it first"):
            await aopen_stream(http.stream("GET", server.url))
        request = http.get(server.url)
        with closing(request), pytest.raises(UnsupportedClientError, match="await it first"):
            await aopen_stream(request)


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_what_is_no_supported_response_gets_advice_that_fits(kind):
    other = SimpleNamespace(status_code=200, iter_content=list)
    for open, stream in (open_stream, "Stream"), (aopen_stream, "AsyncStream"):
        with pytest.raises(UnsupportedClientError, match=rf"body's iterator, as in {stream}\("):
            await settle(open(other))
        with pytest.raises(UnsupportedClientError, match="request the URL"):
            await settle(open("http://127.0.0.1/"))


def test_an_sdks_stream_is_read_by_its_response(server):
    with openai.OpenAI(base_url=server.script(Reply([A])), api_key="key") as sdk:
        stream = sdk.chat.completions.create(model="m", messages=[], stream=True)
        with pytest.raises(UnsupportedClientError, match=r"pass its \.response"):
            open_stream(stream)
        assert [frame.raw for frame in open_stream(stream.response)] == [A]


def test_an_sdks_other_ways_to_stream_get_advice_that_fits(server):
    request = {"model": "m", "messages": []}
    with openai.OpenAI(base_url=server.script(Reply([A]), Reply([A])), api_key="key") as sdk:
        with sdk.chat.completions.with_streaming_response.create(**request, stream=True) as raw:
            with pytest.raises(UnsupportedClientError, match=r"pass its \.http_response"):
                open_stream(raw)
            assert [frame.raw for frame in open_stream(raw.http_response)] == [A]
        with (
            sdk.chat.completions.stream(**request) as helper,
            pytest.raises(UnsupportedClientError, match=r"create\(stream=True\)"),
        ):
            open_stream(helper)


def test_a_repr_gives_the_status_and_the_state():
    stream = open_stream(httpx.Response(200, headers=SSE, content=A))
    assert repr(stream) == "<ResponseStream of HTTP 200, unread>"


@pytest.mark.parametrize("kind", ["requests", "urllib3"])
@pytest.mark.parametrize("ended_by", ["done", "close"])
def test_a_read_through_an_https_proxy_can_be_ended(kind, ended_by, tls_server, certificate):
    url = tls_server.script(Reply([A + FINAL if ended_by == "done" else A, HANG]))
    with requests.Session() as session, urllib3.ProxyManager(url, ca_certs=certificate) as pool:
        if kind == "requests":
            session.trust_env = False
            response = session.get(url, stream=True, verify=certificate, proxies={"https": url})
        else:
            response = pool.request("GET", url, preload_content=False)
        assert tls_server.tunnels == 1
        with promptly(), open_stream(response) as stream:
            values = stream.map(until_done)
            assert next(values) == "a"
            if ended_by == "close":
                threading.Timer(0.03, stream.close).start()
            assert list(values) == []
