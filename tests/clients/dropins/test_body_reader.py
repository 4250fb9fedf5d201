"""httpx and httpx2 with the body reader, against the same client without it."""

import asyncio
import gc
import gzip
import pkgutil
import random
import select
import socket
import sys
import threading
import time
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from functools import wraps
from itertools import accumulate, pairwise

import anyio
import h2.config
import h2.connection
import h11
import httpcore
import httpcore2
import httpx
import httpx2
import pytest

from sse_events.clients import UnsupportedClientError, install, open_stream, uninstall
from sse_events.clients._dropins._chunked import ChunkedBody
from sse_events.clients._dropins._shortcuts import load
from tests.clients.dropins import wire
from tests.clients.dropins.wire import HEAD, LAST, ROUTES, Gate, Wire, authority, chunk
from tests.twins import END, close, collect, entered, iterate, pull

DirectReader = load("_direct_reads").DirectReader
LOOPS = ["asyncio"] if sys.platform == "win32" else ["asyncio", "uvloop"]

each_http = pytest.mark.parametrize("http", [httpx, httpx2], ids=lambda http: http.__name__)
each_kind = pytest.mark.parametrize("kind", ["sync", *LOOPS])
each_loop = pytest.mark.parametrize("kind", LOOPS)
each_route = pytest.mark.parametrize("route", ROUTES)
direct_routes = pytest.mark.parametrize("route", ["plain", "TLS"])


def is_httpcores_own(context):
    """What httpcore2 2.12 logs, without `install` too, when a loop ends soon after a failed stream.

    asyncio closes the generators that the SDK left, in no fixed order. httpcore2's context manager
    fails if the one behind it was closed first.
    """
    error = context.get("exception")
    if "asyncgen" not in context or str(error) != "generator didn't stop after athrow()":
        return False
    return "httpcore2" in traceback.extract_tb(error.__traceback__)[-2].filename


def on_loop(test):
    """Runs a test on the loop that `kind` names. An error in a loop's callback fails it."""

    @wraps(test)
    def run(**arguments):
        kind, errors = arguments["kind"], []

        async def bounded():
            if kind != "trio":
                asyncio.get_running_loop().set_exception_handler(lambda _, e: errors.append(e))
            with anyio.fail_after(60):
                await test(**arguments)

        if kind == "trio":
            anyio.run(bounded, backend="trio")
        else:
            new_loop = __import__("uvloop").new_event_loop if kind == "uvloop" else None
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(bounded())
        assert [error for error in errors if not is_httpcores_own(error)] == []

    return run


def count_calls(monkeypatch, owner, name):
    calls, own = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or own(*args))
    return calls


@pytest.fixture
def fed(monkeypatch):
    """Has an item for each read that the body reader took in."""
    return count_calls(monkeypatch, ChunkedBody, "feed")


@pytest.fixture
def direct(monkeypatch):
    """Has an item for each read that came straight from a transport."""
    return count_calls(monkeypatch, DirectReader, "buffer_updated")


@pytest.fixture
def trusted_by_default(monkeypatch):
    """The oldest httpx's async client ignores a proxy's own SSL context."""
    with authority().cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        yield


@asynccontextmanager
async def connected(http, kind, route):
    with Wire(route) as server:
        async with entered(server.client(http, kind)) as client:
            yield server, client


@asynccontextmanager
async def streaming(server, client, *script, patience=20):
    """A response to which the server plays `script`, and an iterator of its pieces."""
    server.scripts.append(script)
    async with entered(client.stream("GET", server.url)) as response:
        response.request.extensions["timeout"]["read"] = patience  # For the body alone.
        is_sync = hasattr(client, "close")
        yield response, response.iter_bytes() if is_sync else response.aiter_bytes()


def described(error):
    """An error and its causes, without addresses."""
    if error is None:
        return []
    text = "" if isinstance(error, asyncio.CancelledError) else str(error)
    return [(type(error), text), *described(error.__cause__)]


async def ending(pieces, into=None):
    try:
        await collect(pieces, into)
    except Exception as error:
        return described(error)
    return []


async def reuses(server, client):
    """Whether the next request, which must work, goes over the same connection."""
    gate = Gate()
    async with streaming(server, client, HEAD, gate, chunk(b"next") + LAST) as (_, pieces):
        gate.set()
        assert await collect(pieces) == [b"next"]
    return server.sockets[-1] is server.sockets[-2]


async def alike(scenario):
    """What `scenario` returns, having checked that the body reader does not change it."""
    uninstall()
    expected = await scenario()
    install("httpx")
    assert await scenario() == expected
    return expected


# Generated bodies

SIZE_LINES = [b"%x\r\n"] * 8 + [b"%X\r\n", b"%08x\r\n", b"%020x\r\n", b"%x;a=b\r\n"]
CONTENTS = [b"data: a\n\n", b"x", b"\r\n", LAST, chunk(b"a")]
GOOD_ENDS = [LAST, b"000\r\n\r\n", b"0;a\r\n\r\n", b"0\r\nTrailer: a\r\n\r\n"]
# What becomes of these depends on the reads, or on the version of h11.
ODD_CHUNKS = [b"1\r\nab\r\n", b"1\r\nxab", b"1 \r\nx\r\n", b"1" * 200_000]
BAD_CHUNKS = [b"1\nx\n\r\n", b"0x1\r\nx\r\n", b"-1\r\nx\r\n", b"+1\r\nx\r\n"]
BAD_CHUNKS += [b" 1\r\nx\r\n", b"1_0\r\n" + b"x" * 16 + b"\r\n", b"\r\n", b"0\r\nbad\r\n\r\n"]
BAD_CHUNKS += [b"%021x\r\nx\r\n" % 1, b"f" * 16 + b"\r\nx\r\n"]


def some_chunks(rng):
    """The data of some chunks, and each as it is sent."""
    repeats = [1] * 20 + [30, 30, 3000, 20000]
    datas = [rng.choice(CONTENTS) * rng.choice(repeats) for _ in range(rng.randrange(12))]
    return datas, [rng.choice(SIZE_LINES) % len(data) + data + b"\r\n" for data in datas]


def some_writes(rng, parts):
    """The same bytes, cut at some of the parts' ends and at other places."""
    whole = b"".join(parts)
    share = rng.choice([0, 0.5, 1])
    ends = [end for end in accumulate(map(len, parts)) if rng.random() < share]
    near = [max(end + rng.randint(-3, 3), 0) for end in ends if rng.random() < 0.3]
    cuts = {0, len(whole), *ends, *near, *rng.choices(range(len(whole) + 1), k=rng.randrange(3))}
    return [whole[start:end] for start, end in pairwise(sorted(cuts)) if start < len(whole)]


@pytest.mark.parametrize("core", [httpcore, httpcore2], ids=lambda core: core.__name__)
def test_the_same_reads_give_the_same_pieces_and_errors(core, fed):
    def read(reads):
        pieces, origin = [], core.Origin(b"http", b"host", 80)
        connection = core.HTTP11Connection(origin, core.MockStream(list(reads)))
        try:
            with connection.stream("GET", "http://host/") as response:
                for piece in response.iter_stream():
                    pieces.append((type(piece), piece))
        except core.RemoteProtocolError as error:
            pieces.append(described(error))
        return pieces, connection.is_idle()

    rng, cases = random.Random(0), []
    for _ in range(200):
        parts = [HEAD, *some_chunks(rng)[1], rng.choice(GOOD_ENDS), rng.choice([b"", b"", LAST])]
        if rng.random() < 0.4:
            parts.insert(rng.randrange(1, len(parts)), rng.choice([*BAD_CHUNKS, *ODD_CHUNKS]))
        reads = some_writes(rng, parts)
        cases.append(reads[: rng.choice([None, None, rng.randrange(1, len(reads) + 1)])])
    expected = [*map(read, cases)]
    install("httpx")
    for reads, result in zip(cases, expected, strict=True):
        assert read(reads) == result
    assert len(fed) > len(cases)


def pause(sock, top):
    time.sleep(0.0005)  # Mostly long enough for the next write to be a read of its own.


CUTS = [wire.close, wire.close_politely, wire.close_inside_a_record]


async def play(server, client, seed):
    """Reads one generated response. Returns its bytes and error, and what became of the socket."""
    rng = random.Random(seed)
    datas, parts = some_chunks(rng)
    end = rng.choice(["whole", "whole", "cut", "bad chunk", "corrupt", "reset"])
    all_read = Gate()  # A reset destroys what has not been read.
    steps = {"corrupt": [wire.corrupt], "reset": [all_read, wire.reset], "whole": []}.get(end)
    if end == "whole":
        parts.append(rng.choice(GOOD_ENDS))
    elif end == "bad chunk":
        parts.append(rng.choice(BAD_CHUNKS))
    elif end == "cut" and parts:
        parts[-1] = parts[-1][: rng.randrange(len(parts[-1]) + 1)]
    elif end == "reset" and parts:
        # Nothing may follow the data: uvloop calls a reset that comes with unread bytes an end.
        parts[-1] = parts[-1][:-2]
    head_read = Gate()  # Without it, a short body may all come with the head.
    script, parts = rng.choice([([HEAD, head_read], parts), ([], [HEAD, *parts])])
    script += [step for write in some_writes(rng, parts) for step in (write, pause)]
    script += [rng.choice(CUTS)] if steps is None else steps
    delay, size = rng.choice([None, None, 0, 0.001]), sum(map(len, datas))

    got, failure = [], []
    async with streaming(server, client, *script) as (_, pieces):
        head_read.set()
        try:
            while True:
                if sum(map(len, got)) >= size:
                    all_read.set()
                if (piece := await pull(pieces)) is END:
                    break
                got.append(piece)
                if delay is not None:
                    await anyio.sleep(delay)
        except Exception as error:
            failure = described(error)
    body = b"".join(got)
    chunk_ends = {end for end in accumulate(map(len, datas)) if end <= len(body)}
    assert chunk_ends <= set(accumulate(map(len, got))), "a piece spans two chunks"
    assert bool(failure) == (end != "whole")
    return body, failure, await reuses(server, client)


@pytest.mark.slow
@each_http
@each_kind
@each_route
@pytest.mark.parametrize("count", [4, pytest.param(24, marks=pytest.mark.slow)])
@pytest.mark.usefixtures("trusted_by_default")
@on_loop
async def test_generated_responses_read_alike_over_a_socket(http, kind, route, count, fed, direct):
    async with connected(http, kind, route) as (server, client):
        for number in range(count):
            seed = f"{http.__name__} {kind} {route} {count} {number}"
            await alike(lambda seed=seed: play(server, client, seed))
    assert fed
    assert bool(direct) == (kind != "sync" and route != "TLS in TLS")


@each_http
@pytest.mark.parametrize("kind", ["trio"])
@direct_routes
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # Of httpx's own generators.
@on_loop
async def test_trio_does_its_own_reads(http, kind, route, fed, direct):
    async with connected(http, kind, route) as (server, client):
        for seed in range(8):
            await alike(lambda seed=seed: play(server, client, seed))
    assert fed
    assert not direct


@each_http
@each_kind
@on_loop
async def test_plain_chunks_do_not_reach_h11_even_after_an_odd_one(http, kind, monkeypatch):
    install("httpx")
    events = count_calls(monkeypatch, h11.Connection, "next_event")
    body = b"1;odd\r\nx\r\n" + chunk(b"data: a\n\n") * 10_000 + LAST
    async with (
        connected(http, kind, "TLS") as (server, client),
        streaming(server, client, HEAD, body) as (_, pieces),
    ):
        assert b"".join(await collect(pieces)) == b"x" + b"data: a\n\n" * 10_000
    assert len(events) < 100


# Timeouts, cancelling and closing


@pytest.mark.slow
@each_http
@each_kind
@direct_routes
@on_loop
async def test_a_read_timeout_is_the_clients_own(http, kind, route):
    async def scenario():
        async with streaming(server, client, HEAD + chunk(b"a"), patience=0.05) as (_, pieces):
            assert await pull(pieces) == b"a"
            started = time.monotonic()
            failure = await ending(pieces)
        assert time.monotonic() - started > 0.04
        return failure, await reuses(server, client)

    async with connected(http, kind, route) as (server, client):
        failure, reused = await alike(scenario)
    assert (failure[0][0], reused) == (http.ReadTimeout, False)


@each_loop
@pytest.mark.slow
@on_loop
async def test_the_timeout_is_for_each_read_and_not_for_the_callers_pauses(kind):
    install("httpx")
    gate, drip = Gate(), [lambda *_: time.sleep(0.05), chunk(b"a")] * 15
    script = HEAD, *drip, gate, pause, chunk(b"b")
    async with (
        connected(httpx2, kind, "TLS") as (server, client),
        streaming(server, client, *script, patience=0.5) as (_, pieces),
    ):
        assert [await pull(pieces) for _ in range(15)] == [b"a"] * 15
        await asyncio.sleep(0.6)
        gate.set()
        assert await pull(pieces) == b"b"
        assert (await ending(pieces))[0][0] is httpx2.ReadTimeout


@each_loop
@on_loop
async def test_a_tls_record_that_drips_does_not_put_off_the_timeout(kind):
    def drip(sock, top):
        for byte in top.encrypt(chunk(b"x" * 1000)):
            sock.sendall(bytes([byte]))
            time.sleep(0.002)

    install("httpx")
    async with (
        connected(httpx2, kind, "TLS") as (server, client),
        streaming(server, client, HEAD, drip, patience=0.1) as (_, pieces),
    ):
        with pytest.raises(httpx2.ReadTimeout):
            await pull(pieces)


@each_loop
@direct_routes
@pytest.mark.parametrize("step", [chunk(b"b") + LAST, wire.close], ids=["data", "close"])
@on_loop
async def test_what_came_while_the_loop_was_blocked_is_no_timeout(kind, route, step):
    async def scenario():
        gate, sent = Gate(), threading.Event()

        def block():
            gate.set()
            sent.wait(20)
            time.sleep(0.06)

        script = HEAD, gate, step, lambda *_: sent.set()
        async with streaming(server, client, *script, patience=0.05) as (_, pieces):
            asyncio.get_running_loop().call_soon(block)
            return [error for error, _ in await ending(pieces)][:1]

    async with connected(httpx2, kind, route) as (server, client):
        assert await alike(scenario) != [httpx2.ReadTimeout]


def test_loops_that_move_to_other_threads_do_not_share_a_buffer(monkeypatch):
    """Sync code that steps a loop from a pool of threads moves it so."""
    both_have_read, own = threading.Barrier(2), DirectReader.buffer_updated

    def after_the_other_read(self, nbytes):
        if threading.current_thread() is not threading.main_thread():
            both_have_read.wait(20)
        own(self, nbytes)

    def stepped(name):
        gate = Gate()
        with Wire("plain") as server, closing(asyncio.new_event_loop()) as loop:
            server.scripts.append([HEAD + chunk(b"first"), gate, chunk(name) + LAST])
            run, client = loop.run_until_complete, server.client(httpx2, "asyncio")
            response = run(client.send(client.build_request("GET", server.url), stream=True))
            pieces = response.aiter_raw()
            yield run(pull(pieces))
            loop.call_soon(gate.set)
            yield from run(collect(pieces))
            run(client.aclose())

    monkeypatch.setattr(DirectReader, "buffer_updated", after_the_other_read)
    install("httpx")
    streams = [stepped(b"Ann's"), stepped(b"Bob's")]
    assert [next(stream) for stream in streams] == [b"first"] * 2
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(list, streams)) == [[b"Ann's"], [b"Bob's"]]


async def reading(pieces, gate):
    """A task that has had one piece from the socket, and now waits for the next."""
    gate.set()
    assert await pull(pieces) == b"a"
    task = asyncio.create_task(ending(pieces))
    await asyncio.sleep(0.01)
    return task


@each_http
@each_loop
@direct_routes
@pytest.mark.parametrize("action", ["cancel", "close the response", "close the client"])
@on_loop
async def test_another_task_can_end_a_read(http, kind, route, action, direct):
    async def scenario():
        gate = Gate()
        async with connected(http, kind, route) as (server, client):
            async with streaming(server, client, HEAD, gate, chunk(b"a")) as (response, pieces):
                task = await reading(pieces, gate)
                if action == "cancel":
                    task.cancel()
                else:
                    await close(response if action == "close the response" else client)
                await asyncio.wait([task])
            reused = action != "close the client" and await reuses(server, client)
            return task.cancelled() or task.result()[0], reused

    expected = True if action == "cancel" else (http.ReadError, "")
    assert await alike(scenario) == (expected, False)
    assert direct


@each_http
@direct_routes
def test_another_thread_can_close_a_stream_that_is_being_read(http, route, fed):
    install("httpx")
    with Wire(route) as server, server.client(http, "sync") as client:
        server.scripts.append([HEAD, chunk(b"data: a\n\n")])
        stream = open_stream(client.send(client.build_request("GET", server.url), stream=True))
        events = stream.events()
        assert next(events).data == "a"
        threading.Timer(0.02, stream.close).start()
        assert list(events) == []
        assert not asyncio.run(reuses(server, client))
    assert fed


@each_loop
@on_loop
async def test_a_cancel_scope_stops_a_reader_that_always_has_data(kind):
    def flood(sock, top):
        for _ in range(200):
            top.sendall(chunk(b"x" * 60_000))

    install("httpx")
    sizes = []
    async with (
        connected(httpx2, kind, "plain") as (server, client),
        streaming(server, client, HEAD, flood, LAST) as (_, pieces),
    ):
        with anyio.CancelScope() as scope:
            async for piece in pieces:
                time.sleep(0.001)  # noqa: ASYNC251
                sizes.append(len(piece))
                if sum(sizes) > 1_000_000:
                    scope.cancel()
    assert sum(sizes) < 1_200_000


@each_loop
@on_loop
async def test_two_tasks_cannot_read_at_once(kind):
    async def scenario():
        gate = Gate()
        async with (
            connected(httpx2, kind, "plain") as (server, client),
            streaming(server, client, HEAD, gate, chunk(b"a")) as (response, pieces),
        ):
            task = await reading(pieces, gate)
            return await ending(response.stream), (await task)[0]

    assert (await alike(scenario))[0][0][0] is anyio.BusyResourceError


@each_http
@each_kind
@direct_routes
@on_loop
async def test_a_stream_goes_on_as_it_began_after_uninstall(http, kind, route, fed):
    install("httpx")
    first, second = Gate(), Gate()
    script = HEAD, first, chunk(b"a"), second, chunk(b"b") + LAST
    async with connected(http, kind, route) as (server, client):
        async with streaming(server, client, *script) as (_, pieces):
            first.set()
            assert await pull(pieces) == b"a"
            assert uninstall() == ["httpx"]
            second.set()
            assert await collect(pieces) == [b"b"]
        reads = len(fed)
        assert await reuses(server, client)
    assert len(fed) == reads > 0


@each_loop
@on_loop
async def test_a_stream_that_is_left_leaves_nothing_on_the_loop(kind):
    install("httpx")
    gate = Gate()
    async with connected(httpx2, kind, "TLS") as (server, client):
        async with streaming(server, client, HEAD, gate, chunk(b"a")) as (response, pieces):
            gate.set()
            assert await pull(pieces) == b"a"
            transport = response.extensions["network_stream"]._stream.transport_stream._transport
            reader = weakref.ref(transport.get_protocol())
            assert type(reader()) is DirectReader
            await pieces.aclose()
        del response, pieces, transport
        for _ in range(10):  # Older versions leave their generators to the loop's finalizer.
            await asyncio.sleep(0)
        gc.collect()
        assert reader() is None


# Memory and reuse


@each_loop
@direct_routes
@on_loop
async def test_a_reader_that_falls_behind_stops_the_socket(kind, route, direct):
    gate, piece = Gate(), b"x" * 2**16
    flood = [chunk(piece)] * 100
    install("httpx")
    async with connected(httpx2, kind, route) as (server, client):
        async with streaming(server, client, HEAD, gate, *flood, LAST) as (_, pieces):
            gate.set()
            first = await pull(pieces)
            for _ in range(20):
                await asyncio.sleep(0.01)
            assert 0 < len(direct) <= 4  # Of 256 KiB at most.
            assert first + b"".join(await collect(pieces)) == piece * 100
        assert await reuses(server, client)


@each_loop
@on_loop
async def test_a_read_empties_the_socket_as_far_as_the_clients_own(kind):
    """What is left there holds up the server, and a reset destroys what that could not send."""

    async def scenario():
        gate, sent = Gate(), threading.Event()

        def block():
            gate.set()
            sent.wait(20)
            time.sleep(0.05)

        script = HEAD, gate, chunk(b"x" * 100_000), lambda *_: sent.set()
        transport = httpx2.AsyncHTTPTransport(verify=False, socket_options=[roomy])
        async with (
            httpx2.AsyncClient(transport=transport) as client,
            streaming(server, client, *script) as (response, pieces),
        ):
            asyncio.get_running_loop().call_soon(block)
            size = len(await pull(pieces))
            sock = response.extensions["network_stream"].get_extra_info("socket")
            return size <= 2**16, select.select([sock], [], [], 0)[0] == []

    roomy = socket.SOL_SOCKET, socket.SO_RCVBUF, 2**20
    with Wire("plain") as server:
        assert (await alike(scenario))[0]


@each_http
@each_loop
@direct_routes
@pytest.mark.parametrize("after", [b"HTTP/1.1 408 Timeout\r\n\r\n", wire.close, wire.reset])
@on_loop
async def test_a_connection_that_stirs_after_the_last_chunk_is_not_reused(http, kind, route, after):
    async def scenario():
        first, second, sent = Gate(), Gate(), threading.Event()
        script = HEAD, first, chunk(b"a") + LAST, second, after, lambda *_: sent.set()
        async with streaming(server, client, *script) as (_, pieces):
            first.set()
            assert await pull(pieces) == b"a"
            second.set()
            sent.wait(20)
            await asyncio.sleep(0.01)
            assert await collect(pieces) == []
        return await reuses(server, client)

    async with connected(http, kind, route) as (server, client):
        assert not await alike(scenario)


@each_http
@each_kind
@on_loop
async def test_a_second_iterator_goes_on_where_the_first_stopped(http, kind):
    """The openai SDK drains a body so."""

    async def scenario():
        first, second = Gate(), Gate()
        script = HEAD, first, chunk(b"a") + chunk(b"b"), second, chunk(b"c") + LAST
        async with streaming(server, client, *script) as (response, pieces):
            first.set()
            assert await pull(pieces) == b"a"
            second.set()
            rest = await collect(iterate(response.stream))
        return rest, await reuses(server, client), await close(pieces)

    async with connected(http, kind, "TLS") as (server, client):
        assert await alike(scenario) == ([b"b", b"c"], True, None)


# Where it applies

BODY = chunk(b"data: a\n\n") + LAST
PACKED = gzip.compress(b"data: a\n\n")
RESPONSES = {
    "gzip": (
        HEAD[:-2]
        + b"Content-Encoding: gzip\r\n\r\n"
        + chunk(PACKED[:12])
        + chunk(PACKED[12:])
        + LAST,
        True,
    ),
    "other case": (HEAD.upper().replace(b"STREAM", b"STREAM ; charset=utf-8") + BODY, True),
    "after a 103": (b"HTTP/1.1 103 Early Hints\r\n\r\n" + HEAD + BODY, True),
    "a length too": (HEAD[:-2] + b"Content-Length: 3\r\n\r\n" + BODY, True),
    "only a length": (
        HEAD.replace(b"Transfer-Encoding: chunked", b"Content-Length: %d" % len(BODY)) + BODY,
        False,
    ),
    "another type": (HEAD.replace(b"event-stream", b"plain") + BODY, False),
    "no body": (HEAD.replace(b"200 OK", b"204 No Content"), False),
}


@each_http
@each_kind
@pytest.mark.parametrize(("response", "applies"), RESPONSES.values(), ids=RESPONSES)
@on_loop
async def test_it_reads_only_chunked_event_streams(http, kind, response, applies, fed):
    async def scenario():
        async with streaming(server, client, response) as (_, pieces):
            got = await collect(pieces)
        reads = len(fed)
        return got, reads, await reuses(server, client)

    async with connected(http, kind, "plain") as (server, client):
        expected, _, _ = await scenario()
        install("httpx")
        got, reads, reused = await scenario()
    assert (got, bool(reads), reused) == (expected, applies, True)


@each_http
def test_a_head_request_has_no_body(http, fed):
    install("httpx")
    with Wire("plain") as server, server.client(http, "sync") as client:
        server.scripts.append([HEAD])
        assert (client.head(server.url).content, fed) == (b"", [])


@each_http
def test_http2_is_left_to_the_client(http, fed):
    def answer(sock):
        peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        peer.initiate_connection()
        while not peer.streams:
            peer.receive_data(sock.recv(65536))
        peer.send_headers(1, [(":status", "200"), ("content-type", "text/event-stream")])
        peer.send_data(1, BODY, end_stream=True)
        sock.sendall(peer.data_to_send())
        while sock.recv(65536):
            pass

    def serve():
        with listener.accept()[0] as sock, suppress(OSError):
            answer(sock)

    install("httpx")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with http.Client(http1=False, http2=True, verify=False) as client:
            response = client.get(f"http://127.0.0.1:{listener.getsockname()[1]}/")
    assert (response.http_version, response.content, fed) == ("HTTP/2", BODY, [])


def rename(monkeypatch, owner, name):
    """Make an instance attribute private to its own package, as if it had another name."""
    package = owner.__module__.partition(".")[0]

    def get(self):
        if not sys._getframe(1).f_globals["__name__"].startswith(package):
            raise AttributeError(name)
        return vars(self)[name]

    hidden = property(get, lambda self, value: vars(self).update({name: value}))
    monkeypatch.setattr(owner, name, hidden, raising=False)


@pytest.mark.parametrize("kind", ["asyncio"])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        ("h11.Connection", "_receive_buffer"),
        ("httpcore2.AsyncHTTP11Connection", "_h11_state"),
        ("httpcore2._backends.anyio.AnyIOStream", "_stream"),
        ("anyio.streams.tls.TLSStream", "_read_bio"),
        ("anyio._backends._asyncio.SocketStream", "_transport"),
        ("anyio._backends._asyncio.StreamProtocol", "read_event"),
    ],
)
@on_loop
async def test_the_clients_own_code_runs_where_a_private_name_is_gone(
    kind, owner, name, monkeypatch, direct
):
    rename(monkeypatch, pkgutil.resolve_name(owner), name)
    install("httpx")
    async with connected(httpx2, kind, "TLS") as (server, client):
        async with streaming(server, client, HEAD, pause, BODY) as (_, pieces):
            assert await collect(pieces) == [b"data: a\n\n"]
        assert await reuses(server, client)
    assert not direct


def test_an_httpcore_of_another_shape_is_left_alone(monkeypatch):
    before = dict(vars(httpcore.HTTP11Connection))
    monkeypatch.delattr(httpcore.AsyncHTTP11Connection, "_receive_response_body")
    assert install("httpx") == ["httpx"]  # For httpx2.
    assert vars(httpcore.HTTP11Connection) == before
    uninstall()
    monkeypatch.setattr(httpcore2.HTTP11Connection, "_receive_event", lambda self, timeout: None)
    with pytest.raises(UnsupportedClientError, match=r"_receive_response_body.*_receive_event"):
        install("httpx")
    assert install("httpx2") == ["httpx2"]


def test_it_comes_with_the_first_host_and_goes_with_the_last_or_by_name():
    def is_in():
        return [
            hasattr(core.HTTP11Connection.handle_request, "__wrapped__")
            for core in (httpcore, httpcore2)
        ]

    yes, no = [True, True], [False, False]
    assert (install("httpx2", "httpx_sse"), is_in()) == (["httpx2", "httpx_sse"], yes)
    assert (uninstall("httpx2"), is_in()) == (["httpx2"], yes)
    assert (uninstall("httpx_sse"), is_in()) == (["httpx_sse"], no)
    assert (install("httpx2"), uninstall("httpx"), is_in()) == (["httpx2"], ["httpx"], no)
    assert (install("httpx"), uninstall("httpx2"), is_in()) == (["httpx"], ["httpx2"], yes)
    assert (uninstall(), is_in()) == (["httpx"], no)
