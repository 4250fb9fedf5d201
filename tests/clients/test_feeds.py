"""A feed as a service uses it: without a limit, watched, and stopped from outside."""

import asyncio
import logging
import signal
import socket
import threading
from contextlib import closing

import anyio
import httpx
import pytest

from sse_events import SizeLimitError, StreamConsumedError
from sse_events._streams import _idle
from sse_events.clients import ReconnectError, ResponseError, _attempts, areconnect, reconnect
from tests.clients.drivers import ASYNC, SYNC, client, each_client, each_client_but
from tests.clients.server import DROP, HANG, SSE, Reply, http2_heartbeats
from tests.clients.test_open import PROMPT, promptly
from tests.clients.test_reconnect import STOP, A, B, following
from tests.twins import END, close, close_during_read, collect, entered, on_loop, pull

each_twin = pytest.mark.parametrize("kind", ["httpx", "httpx asyncio", "httpx trio"])


@pytest.fixture
def _no_pause(monkeypatch):
    monkeypatch.setattr(_attempts.Attempts, "_pause", lambda *_: 0)


@pytest.mark.usefixtures("_no_pause")
def test_without_a_limit_it_outlasts_any_number_of_refusals():
    replies = iter([httpx.Response(503)] * 200 + [httpx.Response(200, headers=SSE, content=A)])
    assert next(reconnect(lambda id: next(replies), max_attempts=None)).data == "a"


def test_the_pause_stays_bounded_however_long_the_outage():
    attempts = _attempts.Attempts("", None, 1, 30)
    attempts.begin()
    assert 30 <= [attempts.lost(None) for _ in range(2000)][-1] <= 45


@each_twin
@on_loop
async def test_each_opening_and_loss_is_logged_and_told(kind, server, caplog):
    caplog.set_level(logging.INFO, "sse_events")
    told = []
    url = server.script(Reply([], 503), Reply([A]), Reply([0.01, B, DROP]), STOP)
    options = {
        "on_open": lambda: told.append("open"),
        "on_loss": lambda error, pause: told.append((type(error), 0.05 <= pause <= 0.075)),
    }
    async with following(kind, url + "?key=secret", delay=0, **options) as events:
        assert len(await collect(events)) == 2
    cut = httpx.RemoteProtocolError
    assert told == [(ResponseError, True), "open", (type(None), True), "open", (cut, True)]
    assert [(r.levelname, r.message.replace("0.1", "0.0")) for r in caplog.records] == [
        ("WARNING", "could not open the stream (HTTP status 503); connecting again in 0.0 s"),
        ("INFO", "the stream is open"),
        ("INFO", "lost the stream (the server ended the response); connecting again in 0.0 s"),
        ("INFO", "the stream is open"),
        ("WARNING", "lost the stream (RemoteProtocolError); connecting again in 0.0 s"),
    ]


@each_client
@on_loop
async def test_a_refused_connection_is_logged_without_its_url(kind, caplog):
    with socket.socket() as reserved:  # Bound and not listening, so it is ours and it refuses.
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/?key=secret"
        async with following(kind, url, max_attempts=1) as events:
            with pytest.raises(ReconnectError):
                await collect(events)
    [line] = caplog.messages
    assert line.endswith("; giving up")
    assert "secret" not in line
    assert "refused" in line or kind not in SYNC  # The event loops word it in their own ways.


@each_twin
@pytest.mark.parametrize("callback", ["on_open", "on_loss", "retry_if"])
@on_loop
async def test_a_callbacks_error_is_raised_and_never_retried(kind, server, callback):
    def fail(*args):
        raise ConnectionError("mine")

    async with following(kind, server.script(Reply([A, DROP])), **{callback: fail}) as events:
        with pytest.raises(ConnectionError, match="mine"):
            await collect(events)
    assert len(server.requests) == 1


@each_twin
@pytest.mark.parametrize("callback", ["on_open", "on_loss", "retry_if"])
@on_loop
async def test_a_callback_may_close_the_feed(kind, server, callback):
    stop = {callback: lambda *_: events.close() if kind in SYNC else events.aclose()}
    async with following(kind, server.script(Reply([DROP])), delay=60, **stop) as events:
        with promptly():
            assert await collect(events) == []


@each_client
@pytest.mark.parametrize("steps", [[A, HANG], [A]], ids=["a read", "a pause"])
@on_loop
async def test_another_thread_or_task_ends_a_wait(kind, server, steps):
    async with following(kind, server.script(Reply(steps)), delay=60) as events:
        await pull(events)
        with promptly():
            rest = await close_during_read(events, events, 0.05)
    assert (rest, len(server.requests)) == ([], 1)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("kind", ["httpx"])
@pytest.mark.parametrize("steps", [[A, HANG], [A]], ids=["a read", "a pause"])
@on_loop
async def test_a_signal_handler_ends_a_wait(kind, server, steps):
    async with following(kind, server.script(Reply(steps)), delay=60) as events:
        next(events)
        previous = signal.signal(signal.SIGUSR1, lambda *_: events.close())
        threading.Timer(0.03, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
        try:
            with promptly():
                assert list(events) == []
        finally:
            signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("kind", ASYNC)
@on_loop
async def test_another_task_ends_a_wait_for_the_headers(kind):
    with socket.create_server(("127.0.0.1", 0)) as silent, promptly():
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        async with following(kind, url) as events, anyio.create_task_group() as tasks:
            tasks.start_soon(collect, events)
            await anyio.sleep(0.05)
            await close(events)


@each_twin
@pytest.mark.parametrize(
    ("body", "error"), [(b": k\n\n", ReconnectError), (b"x" * 30, SizeLimitError)]
)
@on_loop
async def test_the_loss_that_ends_a_feed_is_logged_and_told(kind, server, caplog, body, error):
    pauses = []
    options = {"max_attempts": 1, "max_frame_bytes": 20, "on_loss": lambda _, s: pauses.append(s)}
    async with following(kind, server.script(Reply([body])), **options) as events:
        with pytest.raises(error):
            await collect(events)
    assert (pauses, len(caplog.records)) == ([None], 1)


@each_twin
@pytest.mark.usefixtures("_no_pause")
@on_loop
async def test_retry_if_overrules_the_default_unless_it_returns_none(kind, server):
    asked = []

    def rule(error):
        asked.append(error.status)
        return {404: True, 502: False}.get(error.status)

    async def async_rule(error):
        return rule(error)

    url = server.script(Reply([], 404), Reply([], 503), Reply([A]), Reply([], 502), Reply([], 403))
    for last in "502", "403":
        async with following(kind, url, retry_if=rule if kind in SYNC else async_rule) as events:
            with pytest.raises(ResponseError, match=last):
                await collect(events)
    assert asked == [404, 503, 502, 403]


@each_twin
@pytest.mark.usefixtures("_no_pause")
@on_loop
async def test_what_retry_if_allows_still_uses_up_the_attempts(kind, server):
    url = server.script(*[Reply([], 401)] * 2)
    async with following(kind, url, retry_if=lambda _: True, max_attempts=2) as events:
        with pytest.raises(ReconnectError) as caught:
            await collect(events)
        assert await pull(events) is END
    assert caught.value.__cause__.status == 401


@each_twin
@on_loop
async def test_the_last_id_follows_what_was_delivered_and_shows_in_the_repr(kind, server):
    name = "Feed" if kind in SYNC else "AsyncFeed"
    url = server.script(Reply([b"id: 1\n" + A + b"id: 2\n\nid: 3\ndata: cut"]), STOP)
    async with following(kind, url, last_event_id="0", delay=0) as events:
        assert repr(events) == f"<{name} not connected, last_event_id='0'>"
        await pull(events)
        assert repr(events) == f"<{name} connected, last_event_id='1'>"
        assert (await pull(events), await pull(events), events.last_event_id) == (END, END, "2")
        assert repr(events) == f"<{name} closed, last_event_id='2'>"


@pytest.mark.parametrize("kind", ASYNC)
@pytest.mark.parametrize("steps", [[A, HANG], [A]], ids=["a read", "a pause"])
@on_loop
async def test_a_feed_that_is_read_again_after_a_timeout_raises(kind, server, steps):
    async with following(kind, server.script(Reply(steps)), delay=60) as events:
        await pull(events)
        with anyio.move_on_after(0.03):
            await pull(events)
        with pytest.raises(StreamConsumedError, match="cancelled"):
            await pull(events)
    assert await pull(events) is END


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_a_feed_whose_first_read_was_cancelled_before_it_began_raises(kind):
    feed = areconnect(lambda id: anyio.sleep_forever())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(feed), 0)
    with pytest.raises(StreamConsumedError, match="cancelled"):
        await anext(feed)


def test_a_sync_feed_that_is_read_again_after_ctrl_c_raises():
    def connect(id):
        raise KeyboardInterrupt

    with reconnect(connect) as feed:
        with pytest.raises(KeyboardInterrupt):
            next(feed)
        with pytest.raises(StreamConsumedError, match="interrupted"):
            next(feed)
    assert list(feed) == []


def test_a_response_that_comes_after_the_close_is_closed():
    def connect(id):
        feed.close()
        return response

    response = httpx.Response(200, headers=SSE, content=iter([A]))
    feed = reconnect(connect)
    assert (list(feed), response.is_closed) == ([], True)


@each_twin
@on_loop
async def test_with_closes_the_response_and_ends_the_feed(kind, server):
    url = server.script(Reply([A + A, HANG]), Reply([B]))
    async with client(kind) as get:
        for data in "ab":
            twin = reconnect if kind in SYNC else areconnect
            async with entered(twin(lambda id: get(url))) as events:
                assert (await pull(events)).data == data
            assert await pull(events) is END


def test_a_sync_feed_that_is_dropped_or_delegated_to_is_closed():
    responses = [httpx.Response(200, headers=SSE, content=iter([A * 3])) for _ in range(2)]
    connections = iter(responses)

    def delegate():
        yield from reconnect(lambda id: next(connections))

    with closing(delegate()) as outer:
        assert next(outer).data == "a"
    for _ in reconnect(lambda id: next(connections)):
        break  # It is dropped here.
    assert [response.is_closed for response in responses] == [True] * 2


@pytest.mark.slow
@each_client
@pytest.mark.parametrize("wait", [[HANG], [b":\n\n", 0.01] * 2000], ids=["silence", "comments"])
@on_loop
async def test_idle_timeout_replaces_a_connection_that_brings_no_event(kind, server, wait, caplog):
    url, losses = server.script(Reply(wait), STOP), []
    options = {"idle_timeout": 0.05, "delay": 0, "on_loss": lambda error, _: losses.append(error)}
    async with following(kind, url, **options) as events:
        with promptly():
            assert await collect(events) == []
    assert [type(loss) for loss in losses] == [TimeoutError]
    assert "no event came for 0.05 s" in caplog.text


@each_client_but("requests", "urllib3", "urllib", "aiohttp")
@on_loop
async def test_idle_timeout_works_behind_http2s_heartbeats(kind):
    with http2_heartbeats(A) as url, promptly():
        options = {"idle_timeout": 0.05, "delay": 0, "on_loss": lambda *_: stop()}
        async with following(kind, url, {"http2": True}, **options) as events:
            stop = events.close if kind in SYNC else events.aclose
            assert len(await collect(events)) <= 1


@pytest.mark.slow
@each_twin
@on_loop
async def test_events_reset_the_idle_timeout_and_the_callers_time_is_not_counted(kind, server):
    gate = threading.Event()
    url = server.script(Reply([A, gate, *[0.2, B] * 7]), STOP)
    async with following(kind, url, idle_timeout=1, delay=0) as events:
        await pull(events)
        await anyio.sleep(1.2)
        gate.set()
        assert len(await collect(events)) == 7


@pytest.mark.parametrize("kind", ["httpx asyncio", "httpx trio"])
@on_loop
async def test_a_timed_feed_can_be_cancelled(kind, server):
    async with following(kind, server.script(Reply([A, HANG])), idle_timeout=60) as events:
        await pull(events)
        with anyio.move_on_after(0.03) as scope:
            await pull(events)
    assert (scope.cancelled_caught, len(server.requests)) == (True, 1)


@pytest.mark.parametrize("leave", ["close", "drop"])
def test_the_thread_of_an_idle_timeout_ends_with_the_last_feed(leave, monkeypatch):
    monkeypatch.setattr(_idle, "_watchdog", _idle._Watchdog())
    monkeypatch.setattr(_idle, "_LONGEST_SLEEP", 0.01)
    response = httpx.Response(200, headers=SSE, content=iter([A * 2]))
    before = set(threading.enumerate())
    feeds = [reconnect(lambda id: response, idle_timeout=60)]
    next(feeds[0])
    [timer] = [each for each in set(threading.enumerate()) - before if "sse-events" in each.name]
    feeds[0].close() if leave == "close" else feeds.clear()
    timer.join(PROMPT)
    assert not timer.is_alive()
