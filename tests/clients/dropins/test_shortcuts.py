"""The SDKs and our own readers with the shortcuts, against the same without `install`."""

import asyncio
import contextvars
import gc
import gzip
import json
import pkgutil
import random
import socket
import time
import weakref
from contextlib import asynccontextmanager
from functools import wraps
from itertools import cycle, product

import anyio
import httpx2
import openai
import pytest

from sse_events import IncompleteStreamError, encode
from sse_events.clients import aopen_stream, install, open_stream, uninstall
from sse_events.clients._dropins._guard import Guard
from sse_events.clients._dropins._guarded import aread
from sse_events.clients._dropins._sdk_parsers import SdkParser
from sse_events.clients._dropins._shortcuts import with_shortcut
from tests.clients.dropins import wire
from tests.clients.dropins.sdks import CLIENTS, describe
from tests.clients.dropins.test_body_reader import (
    LOOPS,
    count_calls,
    described,
    each_http,
    each_kind,
    each_loop,
    on_loop,
    pause,
    some_writes,
)
from tests.clients.dropins.test_models import PLACE, TEXT
from tests.clients.dropins.test_models import chunk as chat_chunk
from tests.clients.dropins.wire import HEAD, LAST, Gate, Wire, chunk
from tests.twins import collect, entered, iterate, pull, settle

KINDS = ["sync", *LOOPS]
WARM = 40  # Enough tokens for their shape to be learnt.
WORDS = ["a", " b", "", "é", "\ud83d", "[DONE]", "x" * 5000]


def payload(api, text):
    if api == "anthropic":
        return TEXT | {"delta": {"type": "text_delta", "text": text}}
    if api == "responses":
        return {"type": "response.output_text.delta", **PLACE, "delta": text, "logprobs": []}
    return chat_chunk({"content": text}, finish_reason=None)


def token(api, text="a", **more):
    data = payload(api, text)
    return encode(json.dumps(data | more), event=data.get("type"))


def tokens(api, count=WARM):
    return chunk(token(api)) * count


def finish(api):
    if api == "anthropic":
        data = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}}
    else:
        data = chat_chunk({}, finish_reason="stop")
    return chunk(encode(json.dumps(data), event=data.get("type")))


def odd_frames(api):
    """What an SDK has a rule about, what it raises for, and what only looks like a token."""
    usual, data = token(api), json.dumps(payload(api, "a"))
    return [
        *(b": ping\n\n", b"\n", b"id: 7\n\n", b"retry: 5\n\n", b"data:\n\n", b"data: [DONE]\n\n"),
        *(b"id: 8\n" + usual, b": \xff\n" + usual, usual.replace(b'"a"', b'"\xff"')),
        *(usual.replace(b"\n", end) for end in (b"\r\n", b"\r")),
        *(encode(data, event=name) for name in (None, "ping", "error", "thread.run", "other")),
        *(encode(text, event="x") for text in ("[1]", "null", "{", '"a"', data + " 1")),
        *(token(api, error=error) for error in ("", None, "failed", {"message": "failed"})),
        *(token(api, 5), token(api, None), token(api, type="unheard.of"), usual * 3),
    ]


@asynccontextmanager
async def connected(api, kind, route="plain"):
    module, name, library = CLIENTS[api]
    with Wire(route) as server:
        make = getattr(module, name if kind == "sync" else f"Async{name}")
        http = server.client(library, kind)
        async with entered(http):
            yield server, make(api_key="k", base_url=server.url, http_client=http, max_retries=0)


async def ask(server, client, api, *script):
    server.scripts.append(script)
    if api == "anthropic":
        return await settle(
            client.messages.create(model="m", messages=[], max_tokens=1, stream=True)
        )
    if api == "responses":
        return await settle(client.responses.create(model="m", input="", stream=True))
    return await settle(client.chat.completions.create(model="m", messages=[], stream=True))


async def alike(scenario):
    """What `scenario` returns, having checked that `install` does not change it."""
    uninstall()
    expected = await scenario()
    install(strict=False)
    assert await scenario() == expected
    return expected


@pytest.fixture
def by_sdk(monkeypatch):
    """Has an item for each frame that went the SDK's own way."""
    return count_calls(monkeypatch, SdkParser, "to_event")


def some_script(rng, api):
    """Tokens and odd frames, in any chunks and writes, to any end."""
    odd, share = odd_frames(api), rng.choice([0, 0.05, 0.3])
    frames = [token(api, error="")] * rng.choice([0, WARM]) + [token(api)] * WARM
    for _ in range(30):
        frames.append(rng.choice(odd) if rng.random() < share else token(api, rng.choice(WORDS)))
    pieces = rng.choice([frames, frames, some_writes(rng, frames)])
    sizes = [b"%x\r\n"] * 30 + [b"%x;a\r\n"]
    parts = [rng.choice(sizes) % len(piece) + piece + b"\r\n" for piece in pieces]
    end = rng.choice([LAST, LAST, chunk(b"data: [DONE]\n\n") + LAST, b"zz\r\n", wire.corrupt, None])
    if end is None:
        parts[-1], end = parts[-1][: rng.randrange(len(parts[-1]))], wire.close
    elif isinstance(end, bytes):
        parts[-1], end = parts[-1] + end, b""
    first, rest = b"".join(parts[:-30]), parts[-30:]
    return [HEAD + first, *(step for each in some_writes(rng, rest) for step in (pause, each)), end]


async def play(server, client, api, seed):
    rng, items, failure = random.Random(seed), [], None
    async with entered(await ask(server, client, api, *some_script(rng, api))) as stream:
        try:
            await collect(stream, items)
        except UnicodeDecodeError:  # Its message has a place, in the line or in the frame.
            failure = UnicodeDecodeError
        except Exception as error:
            failure = described(error)
    # A reader that stops early has read as far as the last piece happened to go.
    has_ended = failure is None and len(items) >= WARM + 30
    size = stream.response.num_bytes_downloaded
    return describe(items), failure, stream.response.is_closed, has_ended and size


@pytest.mark.parametrize(
    ("api", "kind", "count"),
    [
        *(("chat", "sync", 3), ("anthropic", "asyncio", 3)),
        *(pytest.param(*each, 16, marks=pytest.mark.slow) for each in product(CLIENTS, KINDS)),
    ],
)
@on_loop
async def test_generated_streams_give_the_sdks_models_and_errors(api, kind, count):
    async with connected(api, kind, "TLS") as (server, client):
        for number in range(count):
            await alike(
                lambda seed=f"{api} {kind} {count} {number}": play(server, client, api, seed)
            )


@pytest.mark.parametrize("kind", ["sync", "asyncio"])
@pytest.mark.parametrize("api", ["chat", pytest.param("anthropic", marks=pytest.mark.slow)])
@on_loop
async def test_each_odd_frame_among_tokens_is_read_as_the_sdk_reads_it(api, kind):
    async def scenario():
        results = []
        for odd in odd_frames(api):
            items, failure = [], None
            body = tokens(api, 3 if results else WARM) + chunk(odd) * 3 + tokens(api, 2) + LAST
            try:
                await collect(await ask(server, client, api, HEAD + body), items)
            except Exception as error:
                failure = type(error)
            results.append((describe(items), failure))
        return results

    async with connected(api, kind) as (server, client):
        assert {failure for _, failure in await alike(scenario)} > {None, UnicodeDecodeError}


@pytest.mark.parametrize(("api", "kind"), [*zip(CLIENTS, cycle(KINDS))])
@on_loop
async def test_tokens_skip_the_sdk_and_keep_its_byte_count_and_connection(api, kind, by_sdk):
    async def scenario():
        gate, counts = Gate(), []
        stream = await ask(server, client, api, HEAD + tokens(api), gate, tokens(api, 30) + LAST)
        items = iterate(stream)
        for number in range(WARM + 30):
            gate.set() if number == WARM else None
            await pull(items)
            counts.append(stream.response.num_bytes_downloaded)
        assert await collect(items) == []
        await collect(await ask(server, client, api, HEAD + LAST))
        return counts, server.sockets[-1] is server.sockets[-2]

    async with connected(api, kind) as (server, client):
        assert (await alike(scenario))[1]
    assert len(by_sdk) < WARM


# Layers that someone has wrapped


def tracing(own, seen):
    """Wraps a function as a tracer would, and notes each item of what it returns, or each call."""

    def each(items):
        for item in items:
            seen.append(1)
            yield item

    async def each_async(items):
        async for item in items:
            seen.append(1)
            yield item

    @wraps(own)
    def traced(*args, **kwargs):
        result = own(*args, **kwargs)
        if hasattr(result, "__next__") or hasattr(result, "__anext__"):
            return each(result) if hasattr(result, "__next__") else each_async(result)
        seen.append(1)
        return result

    return traced


LAYERS = [
    ("chat", "sync", "openai:Stream.__stream__"),
    ("chat", "sync", "openai:Stream._iter_events"),
    ("chat", "sync", "openai._streaming:SSEDecoder.iter_bytes"),
    ("chat", "sync", "openai._streaming:ServerSentEvent.json"),
    ("chat", "sync", "openai._base_client:BaseClient._process_response_data"),
    ("chat", "sync", "httpx2:Response.iter_bytes"),
    ("chat", "sync", "httpx2:Response.iter_raw"),
    ("chat", "sync", "httpx2._client:BoundSyncStream.__iter__"),
    ("chat", "sync", "httpx2._transports.default:ResponseStream.__iter__"),
    ("chat", "sync", "httpcore2._sync.connection_pool:PoolByteStream.__iter__"),
    ("chat", "sync", "httpcore2._sync.http11:HTTP11ConnectionByteStream.__iter__"),
    ("chat", "asyncio", "openai:AsyncStream.__stream__"),
    ("chat", "asyncio", "httpx2:Response.aiter_bytes"),
    ("chat", "asyncio", "httpx2._client:BoundAsyncStream.__aiter__"),
    ("anthropic", "asyncio", "anthropic:AsyncStream._iter_events"),
    ("groq", "asyncio", "httpx:Response.aiter_raw"),
]


@pytest.mark.parametrize(("api", "kind", "layer"), LAYERS)
@pytest.mark.parametrize("is_first", [True, False], ids=["before install", "after install"])
@on_loop
async def test_a_layer_that_is_wrapped_sees_every_item(api, kind, layer, is_first):
    place, _, name = layer.rpartition(".")
    owner, seen = pkgutil.resolve_name(place), []
    with pytest.MonkeyPatch.context() as patch:
        install() if not is_first else None
        patch.setattr(owner, name, tracing(getattr(owner, name), seen))
        install() if is_first else None
        async with connected(api, kind) as (server, client):
            await collect(await ask(server, client, api, HEAD + tokens(api) + finish(api) + LAST))
        uninstall()
    assert len(seen) == WARM + 1


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_a_wrapper_around_anyios_socket_sees_every_byte(kind, monkeypatch):
    stream_class = pkgutil.resolve_name("anyio._backends._asyncio:SocketStream")
    receive, seen, body = (
        stream_class.receive,
        [],
        HEAD + tokens("chat", 2000) + finish("chat") + LAST,
    )

    async def recording(self, **options):
        seen.append(await receive(self, **options))
        return seen[-1]

    monkeypatch.setattr(stream_class, "receive", recording)
    install()
    async with connected("chat", kind) as (server, client):
        await collect(await ask(server, client, "chat", body))
    assert b"".join(seen).startswith(body.removesuffix(LAST))


@pytest.mark.parametrize("kind", ["sync"])
@on_loop
async def test_a_recorder_around_one_responses_body_gets_every_byte(kind):
    class Recorder(httpx2.SyncByteStream):
        def __init__(self, stream):
            self._stream, self.close = stream._stream, stream.close  # As the layer it replaces.

        def __iter__(self):
            return map(lambda piece: recorded.append(piece) or piece, self._stream)  # noqa: C417

    install(strict=False)
    recorded = []
    async with connected("chat", kind) as (server, client):
        stream = await ask(server, client, "chat", HEAD + tokens("chat", 50) + LAST)
        stream.response.stream = Recorder(stream.response.stream)
        assert len(list(stream)) == 50
    assert recorded == [token("chat")] * 50


@each_kind
@on_loop
async def test_a_compressed_body_goes_through_the_clients_decoder(kind):
    async def scenario():
        packed = gzip.compress(token("chat") * 50, compresslevel=0)
        body = b"".join(chunk(packed[at : at + 100]) for at in range(0, len(packed), 100))
        head = HEAD[:-2] + b"Content-Encoding: gzip\r\n\r\n"
        return describe(await collect(await ask(server, client, "chat", head + body + LAST)))

    async with connected("chat", kind) as (server, client):
        assert len(await alike(scenario)) == 50


# Timeouts, cancelling and closing, once a shortcut is reading


async def under_way(server, client, *script, api="chat"):
    """A stream, and its iterator after the tokens that come before `script`."""
    gate = Gate()
    stream = await ask(server, client, api, HEAD + tokens(api), gate, tokens(api, 1), *script)
    items = iterate(stream)
    for number in range(WARM + 1):
        gate.set() if number == WARM else None
        await pull(items)
    return stream, items


async def error_of(items):
    try:
        await collect(items)
    except Exception as error:
        return [kind for kind, _ in described(error)]
    return None


@each_kind
@on_loop
async def test_a_read_timeout_is_the_sdks_own(kind):
    async def scenario():
        stream = await ask(server, client, "chat", HEAD + tokens("chat"))
        stream.response.request.extensions["timeout"]["read"] = 0.05
        return await error_of(stream), stream.response.is_closed

    async with connected("chat", kind, "TLS") as (server, client):
        assert (await alike(scenario))[0][:2] == [openai.APITimeoutError, httpx2.ReadTimeout]


@each_loop
@pytest.mark.parametrize("api", ["chat", "anthropic"])
@pytest.mark.parametrize("action", ["cancel", "close", "read too"])
@on_loop
async def test_another_task_meets_a_waiting_read_as_it_would_the_sdks(api, kind, action):
    async def scenario():
        stream, items = await under_way(server, client, api=api)
        task, other = asyncio.create_task(error_of(items)), None
        await asyncio.sleep(0.01)
        if action == "read too":
            other = await error_of(stream)
        task.cancel() if action != "close" else await stream.close()
        await asyncio.wait([task])
        return task.cancelled() or task.result(), other, stream.response.is_closed

    async with connected(api, kind) as (server, client):
        assert (await alike(scenario))[2]


@each_loop
@on_loop
async def test_a_cancel_scope_stops_a_stream_whose_tokens_never_pause(kind):
    def flood(sock, top):
        while True:
            top.sendall(tokens("chat", 500))

    install("openai")
    count = 0
    async with connected("chat", kind) as (server, client):
        _, items = await under_way(server, client, flood)
        with anyio.CancelScope() as scope:
            async for _ in items:
                count += 1
                if count == 100:
                    scope.cancel()
                assert count < 5000
    assert scope.cancelled_caught


@each_loop
@on_loop
async def test_a_woken_reader_runs_as_its_own_task_in_its_own_context(kind):
    install("openai")
    name, gate = contextvars.ContextVar("name"), Gate()
    async with connected("chat", kind) as (server, client):
        stream, items = await under_way(server, client, gate, tokens("chat", 1))
        task, mark = asyncio.current_task(), name.set("reader")
        asyncio.get_running_loop().call_soon(gate.set)
        await pull(items)
        assert (asyncio.current_task(), name.get()) == (task, "reader")
        name.reset(mark)
        await stream.close()
        await error_of(items)  # An older SDK leaves its generators to end this way.


@each_loop
@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_an_exit_in_a_woken_reader_stops_the_loop(kind, error):
    async def read(server, client):
        gate = Gate()
        stream, items = await under_way(server, client, gate, tokens("chat", 1))
        try:
            asyncio.get_running_loop().call_soon(gate.set)
            await pull(items)
            raise error
        finally:
            opened.append((stream, items))

    async def main():
        async with connected("chat", kind) as (server, client):
            try:
                await asyncio.wait([task := asyncio.create_task(read(server, client))])
            finally:
                [(stream, items)] = opened
                await stream.close()
                await error_of(items)
                task.exception()

    install("openai")
    opened = []
    new_loop = __import__("uvloop").new_event_loop if kind == "uvloop" else None
    with pytest.raises(error), asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())


@pytest.mark.parametrize("kind", ["sync"])
@pytest.mark.parametrize("api", ["chat", "anthropic"])
@on_loop
async def test_a_dropped_stream_is_freed_as_soon_as_the_sdks_own(api, kind):
    async def scenario():
        gc.disable()
        try:
            stream, items = await under_way(server, client, api=api)
            response, left = stream.response, weakref.ref(stream)
            del stream, items
            return left() is None, response.is_closed, response.close()
        finally:
            gc.enable()

    async with connected(api, kind) as (server, client):
        await alike(scenario)


@each_loop
@pytest.mark.parametrize(
    "wrap",
    [
        lambda chain: with_shortcut(chain, lambda: None),
        lambda chain: aread(lambda: None, chain, None),
    ],
    ids=["shortcut", "guard"],
)
@on_loop
async def test_a_chain_that_is_open_when_the_loop_ends_is_closed_once_without_an_error(kind, wrap):
    async def chain():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            closed.append(1)

    closed, items = [], wrap(chain())
    assert await anext(items) == 1
    await asyncio.get_running_loop().shutdown_asyncgens()
    assert closed == [1]


# The guard, once a shortcut is reading


def repeating(data):
    def step(sock, top):
        while True:
            top.sendall(data)
            time.sleep(0.005)

    return step


ENDINGS = {
    "cut": ([LAST], openai.APIConnectionError),
    "cut, then [DONE]": ([chunk(token("chat") + b"data: [DONE]\n\n"), LAST], IncompleteStreamError),
    "error": ([chunk(b'error: {"message":"no"}\n\n'), LAST], IncompleteStreamError),
    "heartbeats": ([repeating(chunk(b": ping\n\n"))], openai.APITimeoutError),
    "empty tokens": ([repeating(chunk(token("chat", "")))], openai.APITimeoutError),
    "odd chunks": (
        [repeating(chunk(token("chat", "")).replace(b"\r", b";a\r", 1))],
        openai.APITimeoutError,
    ),
}


@pytest.mark.parametrize("kind", ["sync", "asyncio"])
@pytest.mark.parametrize(("script", "error"), ENDINGS.values(), ids=ENDINGS)
@on_loop
async def test_the_guard_raises_for_what_a_shortcut_reads(kind, script, error, by_sdk):
    install("openai", idle_timeout=0.05)
    async with connected("chat", kind) as (server, client):
        stream, items = await under_way(server, client, *script)
        with pytest.raises(error):
            await collect(items)
        assert stream.response.is_closed
    assert error is openai.APITimeoutError or len(by_sdk) < WARM


@pytest.mark.parametrize("kind", ["sync", "asyncio"])
@pytest.mark.slow
@on_loop
async def test_the_callers_own_time_is_no_stall_and_a_broken_end_spares_a_whole_answer(kind):
    install("openai", idle_timeout=1)
    empty = chunk(token("chat", ""))
    async with connected("chat", kind) as (server, client):
        _, items = await under_way(server, client, pause, empty * 3, finish("chat"), wire.close)
        await anyio.sleep(1.1)
        assert len(await collect(items)) == 4


@pytest.mark.parametrize("kind", ["sync", "asyncio"])
@pytest.mark.parametrize("end", [LAST, wire.close, chunk(b"data: [DONE]\n\n") + LAST])
@on_loop
async def test_the_guard_has_seen_every_token_when_it_judges(kind, end, monkeypatch):
    seen, see = [], Guard.see
    monkeypatch.setattr(Guard, "see", lambda *args: seen.append(args[1]) or see(*args))
    install("openai")
    sent = [token("chat", str(number)) for number in range(150)]
    async with connected("chat", kind) as (server, client):
        stream = await ask(server, client, "chat", HEAD + b"".join(map(chunk, sent)), end)
        assert await error_of(stream)
    assert seen[:150] == sent


@each_kind
@on_loop
async def test_a_stall_that_is_found_late_does_not_replace_an_interruption(kind, monkeypatch):
    def interrupt(sock):  # Ctrl-C, as the next read begins.
        monkeypatch.setattr(socket.socket, "gettimeout", socket.SocketType.gettimeout)
        raise KeyboardInterrupt

    install("openai")
    async with connected("chat", kind) as (server, client):
        _, items = await under_way(server, client)
        monkeypatch.setattr(Guard, "see", lambda guard, *args: setattr(guard, "is_over", True))
        if kind == "sync":
            monkeypatch.setattr(socket.socket, "gettimeout", interrupt)
            with pytest.raises(KeyboardInterrupt):
                next(items)
        else:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.01):
                    await pull(items)


@pytest.mark.parametrize("kind", ["sync"])
@on_loop
async def test_a_token_inside_an_unfinished_frame_is_part_of_that_frame(kind):
    async def scenario():
        body = tokens("chat") + chunk(b"event: thread.run\n") + tokens("chat", 2) + LAST
        return describe(await collect(await ask(server, client, "chat", HEAD + body)))

    async with connected("chat", kind) as (server, client):
        before, inside, after = (await alike(scenario))[-3:]
    assert before == after != inside


# Our own readers


@each_http
@each_kind
@on_loop
async def test_our_own_streams_take_pieces_from_under_the_client(http, kind, monkeypatch):
    async def scenario():
        gate = Gate()
        server.scripts.append([HEAD + tokens("chat", 1), gate, tokens("chat", 20), b"zz\r\n"])
        response = await settle(client.send(client.build_request("GET", server.url), stream=True))
        stream = open_stream(response) if kind == "sync" else await aopen_stream(response)
        gate.set()
        events = []
        with pytest.raises(http.RemoteProtocolError) as raised:
            await collect(stream.events(), events)
        return events, described(raised.value), response.num_bytes_downloaded, response.is_closed

    chunked = count_calls(monkeypatch, http._decoders.ByteChunker, "decode")
    with Wire("TLS") as server:
        async with entered(server.client(http, kind)) as client:
            assert len((await alike(scenario))[0]) == 21
    assert len(chunked) == 21 + 1
