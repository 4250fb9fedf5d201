import gzip
import socket
import sys
import time
from contextlib import asynccontextmanager
from email.utils import formatdate

import anyio
import httpx
import pytest

from sse_events import EncodeError, SizeLimitError
from sse_events.clients import (
    ReconnectError,
    ResponseError,
    _attempts,
    areconnect,
    reconnect,
    resume_headers,
)
from tests.clients.drivers import SYNC, client, each_client, each_client_but
from tests.clients.server import DROP, HANG, SSE, Reply
from tests.twins import close, collect, on_loop, pull

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

A, B = b"data: a\n\n", b"data: b\n\n"
STOP = Reply([], 204, {})


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that were chosen. None is waited out."""
    chosen, pause = [], _attempts.Attempts._pause
    monkeypatch.setattr(_attempts.Attempts, "_pause", lambda *a: chosen.append(pause(*a)) or 0)
    return chosen


@asynccontextmanager
async def following(kind, url, via=None, **options):
    """A feed. `via` has the arguments of the client."""
    async with client(kind, **via or {}) as get:
        twin = reconnect if kind in SYNC else areconnect
        events = twin(lambda id: get(url, resume_headers(id)), **options)
        try:
            yield events
        finally:
            await close(events)


def sent_ids(server):
    return [headers["Last-Event-ID"] for headers in server.requests]


@each_client
@on_loop
async def test_the_last_id_survives_drops_and_a_cut_frame_never_counts(kind, server, pauses):
    url = server.script(
        Reply([0.01, b"id: 7\n" + A, DROP]),
        Reply([0.01, b"id: 8\ndata: cut", DROP]),
        Reply([b"id: 9\ndata: cut"]),
        Reply([b"busy"], 503),
        Reply([b"\xef\xbb\xbf" + B + b"id\n\n"]),
        STOP,
    )
    async with following(kind, url) as events:
        assert await collect(events) == [("message", "a", "7"), ("message", "b", "7")]
    assert sent_ids(server) == [None, "7", "7", "7", "7", None]


@each_client_but("aiohttp")  # It sends the request again by itself.
@on_loop
async def test_a_hang_up_before_the_headers_is_retried(kind, server, pauses):
    async with following(kind, server.script(DROP, Reply([A]), STOP), last_event_id="6") as events:
        assert await collect(events) == [("message", "a", "6")]
    assert sent_ids(server) == ["6"] * 3


HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Type: text/event-stream\r\n\r\n"


@each_client_but("aiohttp")  # As above.
@on_loop
async def test_a_cut_anywhere_in_the_status_line_or_headers_is_retried(kind, server, pauses):
    cuts = [HEAD[:size] for size in range(1, len(HEAD), 3)]
    url = server.script(*cuts, Reply([A]), STOP)
    async with following(kind, url, max_attempts=None) as events:
        assert await collect(events) == [("message", "a", "")]
    assert len(pauses) == len(cuts) + 1


@each_client_but("urllib")
@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
@on_loop
async def test_a_cut_in_a_compressed_body_is_retried(kind, server, pauses, encoding):
    body = {"gzip": gzip, "zstd": zstd}[encoding].compress(b": a comment\n\n")
    headers = {**SSE, "Content-Encoding": encoding}
    cuts = [Reply([body[:size]], 200, headers, "close") for size in (1, 11, len(body) - 1)]
    async with following(kind, server.script(*cuts, Reply([A]), STOP)) as events:
        assert await collect(events) == [("message", "a", "")]


@each_client
@pytest.mark.parametrize(("id", "sent"), [("é…😀", "é…😀"), ("  a b\t", "a b")])
@on_loop
async def test_any_printable_id_is_sent_as_utf8(kind, server, pauses, id, sent):
    async with following(kind, server.script(Reply([f"id: {id}\n\n".encode()]), STOP)) as events:
        await collect(events)
    assert sent_ids(server)[1].encode("latin-1") == sent.encode()


@pytest.mark.parametrize("id", ["1\r\nX-Other: 2", "1\n", "\0", "a\x1bb", "\x7f"])
def test_an_id_that_no_header_can_carry_is_refused(id):
    with pytest.raises(EncodeError, match="control character"):
        resume_headers(id)


FATAL = {
    "status": (Reply([b"no"], 401), ResponseError, "401"),
    "content type": (Reply([A], 200, {"Content-Type": "text/html"}), ResponseError, "text/html"),
    "empty": (Reply([], 200, {"Content-Length": "0"}, "length"), ResponseError, "Content-Type"),
    "size limit": (Reply([b"x" * 200]), SizeLimitError, "100 bytes"),
    "id": (Reply([b"id: \x01\n\n"]), EncodeError, "control"),
}


@each_client
@pytest.mark.parametrize(("reply", "error", "message"), FATAL.values(), ids=FATAL)
@on_loop
async def test_what_retrying_cannot_fix_is_raised(kind, server, pauses, reply, error, message):
    async with following(kind, server.script(reply, STOP), max_frame_bytes=100) as events:
        with pytest.raises(error, match=message):
            await collect(events)
    assert len(server.requests) == 1


@each_client
@on_loop
async def test_a_bad_certificate_is_not_retried(kind, tls_server, pauses):
    async with following(kind, tls_server.url) as events:
        # On trio, httpx's error has no message.
        with pytest.raises(Exception, match="^$" if "trio" in kind else "CERTIFICATE_VERIFY"):
            await collect(events)
    assert pauses == []


@each_client
@on_loop
async def test_refused_connections_are_retried_up_to_the_bound(kind, pauses):
    with socket.socket() as reserved:  # Bound and not listening, so it is ours and it refuses.
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/"
        async with following(kind, url, max_attempts=3) as events:
            with pytest.raises(ReconnectError, match="attempt 3") as caught:
                await collect(events)
    assert (caught.value.attempts, len(pauses)) == (3, 2)
    assert isinstance(caught.value.__cause__, Exception)


@each_client
@on_loop
async def test_the_servers_retry_time_is_really_waited(kind, server):
    start = time.monotonic()
    async with following(
        kind, server.script(Reply([b"retry: 60\n" + A]), STOP), delay=60
    ) as events:
        assert len(await collect(events)) == 1
    assert time.monotonic() - start >= 0.06


@each_client
@on_loop
async def test_leaving_early_closes_the_response(kind, server):
    url = server.script(Reply([A, HANG]), Reply([B]))
    async with client(kind) as get:
        for data in "ab":
            events = (reconnect if kind in SYNC else areconnect)(lambda id: get(url))
            assert (await pull(events)).data == data
            await close(events)


@pytest.mark.parametrize("kind", ["httpx asyncio", "httpx trio"])
@on_loop
async def test_cancellation_ends_a_pause(kind, server):
    async with following(kind, server.script(Reply([A])), delay=60) as events:
        await pull(events)
        with anyio.move_on_after(0.05) as scope:
            await pull(events)
    assert (scope.cancelled_caught, len(server.requests)) == (True, 1)


def follow(*bodies, **options):
    """The events of these in-memory responses, and then of a 204."""
    responses = (
        httpx.Response(200, headers=SSE, content=body) if isinstance(body, bytes) else body
        for body in (*bodies, httpx.Response(204))
    )
    return list(reconnect(lambda id: next(responses), **options))


BUSY = httpx.Response(429, headers={"Retry-After": "20"})


@pytest.mark.parametrize(
    ("bodies", "options", "least"),
    [
        ([b""] * 5, {"max_attempts": 6, "max_delay": 5}, [1, 2, 4, 5, 5]),
        ([b"", b"", A, b"", b""], {"max_attempts": 3}, [1, 2, 1, 1, 2]),
        ([b"", b"id: 1\n\n", b""], {"max_attempts": 2}, [1, 1, 1]),
        ([b"retry: 3000\n" + A, b"", b""], {}, [3, 3, 6]),
        ([b"retry: 90000\n\n", b""], {}, [90, 90]),
        ([b"retry: 0\n" + A, b"", b""], {}, [0.05, 0.05, 0.1]),
        ([A, A], {"delay": 0, "max_delay": 0}, [0.05, 0.05]),
        ([BUSY, b""], {}, [20, 2]),
    ],
)
def test_pauses_back_off_with_jitter_and_never_undercut_the_server(pauses, bodies, options, least):
    follow(*bodies, **options)
    assert all(low <= pause <= 1.5 * low for pause, low in zip(pauses, least, strict=True))
    assert pauses != least


@pytest.mark.parametrize(
    ("value", "least"),
    [
        ("Sun, 06 Nov 1994 08:50:07 GMT", 30),
        ("Sunday, 06-Nov-94 08:50:07 GMT", 30),
        ("Sun Nov  6 08:50:07 1994", 30),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 1),
        ("Sun, 06 Nov 2094 08:00:00 GMT", 3600),
        ("Sun, 06 Nov 99999999999 08:00:00 GMT", 1),
        ("9" * 400, 3600),
        ("soon", 1),
    ],
)
def test_a_retry_after_date_counts_from_the_servers_own_clock(pauses, value, least):
    headers = {"Retry-After": value, "Date": "Sun, 06 Nov 1994 08:49:37 GMT"}
    follow(httpx.Response(503, headers=headers))
    assert least <= pauses[0] <= 1.5 * least


def test_without_a_date_header_it_counts_from_ours(pauses):
    follow(httpx.Response(503, headers={"Retry-After": formatdate(time.time() + 100, usegmt=True)}))
    assert 90 <= pauses[0] <= 150


def test_empty_responses_use_up_the_attempts_unless_they_lasted(pauses, monkeypatch):
    with pytest.raises(ReconnectError):
        follow(*[b": k\n\n"] * 5)
    monkeypatch.setattr(_attempts, "_STABLE_SECONDS", 0)
    assert follow(*[b": k\n\n"] * 5, A) == [("message", "a", "")]


def test_a_clients_own_error_for_a_status_goes_by_that_status(server, pauses):
    url = server.script(Reply([], 503), Reply([], 404))
    with pytest.raises(httpx.HTTPStatusError, match="404"):
        list(reconnect(lambda id: httpx.get(url).raise_for_status()))
    assert len(pauses) == 1


@each_client_but("urllib3", "urllib")
@on_loop
async def test_a_response_refused_by_raise_for_status_frees_a_pool_of_one(kind, server, pauses):
    url, responses = server.script(Reply([b"busy", HANG], 503), Reply([A]), STOP), []

    def checked(response):
        responses.append(response)  # So that no finaliser does the closing.
        response.raise_for_status()
        return response

    async def aconnect(id):
        return checked(await get(url))

    async with client(kind) as get:
        events = reconnect(lambda id: checked(get(url))) if kind in SYNC else areconnect(aconnect)
        assert await collect(events) == [("message", "a", "")]
    assert len(responses) == 3


def test_a_fault_in_the_connect_function_is_not_retried(tmp_path):
    with pytest.raises(FileNotFoundError):
        list(reconnect(lambda id: (tmp_path / "token").read_text()))


@pytest.mark.parametrize("kind", ["sync", "asyncio"])
@pytest.mark.parametrize(
    "option",
    [
        {"max_attempts": 0},
        {"delay": -1},
        {"max_delay": -1},
        {"max_line_bytes": 0},
        {"idle_timeout": 0},
        {"timeout": 1},
    ],
)
@on_loop
async def test_a_senseless_option_is_named_before_connecting(kind, option):
    twin = reconnect if kind == "sync" else areconnect
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        await collect(twin(lambda id: pytest.fail("it connected"), **option))
