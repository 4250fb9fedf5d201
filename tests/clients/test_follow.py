"""`follow` and `afollow` on every client: their requests, timeouts and redirects."""

import asyncio
import gc
import socket
import ssl
from contextlib import asynccontextmanager
from importlib import import_module

import aiohttp
import anyio.lowlevel
import httpx
import pytest
import requests
import urllib3

from sse_events.clients import (
    ResponseError,
    UnsupportedClientError,
    _attempts,
    _follow,
    afollow,
    follow,
)
from tests.clients.drivers import SYNC, each_client, each_client_but
from tests.clients.server import DROP, HANG, Reply, Server
from tests.clients.test_open import promptly
from tests.clients.test_reconnect import STOP, A, B, sent_ids
from tests.twins import collect, entered, on_loop

NO_AUTHORITY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the usual ones is slow.
each_httpx = each_client_but("requests", "urllib3", "urllib", "aiohttp")


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(_attempts.Attempts, "_pause", lambda *_: 0)


def make_client(kind, secret=None, timeout=None):
    """A user's client. It sends `secret` in every way that it can."""
    headers = {"X-Client-Key": secret} if secret else {}
    cookies = {"session": secret} if secret else {}
    auth = ("user", secret) if secret else None
    if kind.startswith("httpx"):
        module = import_module(kind.split()[0])
        twin = module.Client if kind in SYNC else module.AsyncClient
        options = {"verify": NO_AUTHORITY, "timeout": timeout, "follow_redirects": True}
        return twin(headers=headers, cookies=cookies, auth=auth, **options)
    if kind == "requests":
        session = requests.Session()
        session.headers.update(headers)
        session.cookies.update(cookies)
        session.auth = auth
        return session
    if kind == "urllib3":
        return urllib3.PoolManager(headers=headers, timeout=timeout)
    limits = aiohttp.ClientTimeout(total=timeout)
    return aiohttp.ClientSession(
        headers=headers, cookies=cookies, timeout=limits, raise_for_status=True
    )


@asynccontextmanager
async def followed(kind, url, secret=None, client_timeout=None, **options):
    if kind == "urllib":
        with follow(url, **options) as feed:
            yield feed
        return
    twin = follow if kind in SYNC else afollow
    async with (
        entered(make_client(kind, secret, client_timeout)) as client,
        entered(twin(url, client=client, **options)) as feed,
    ):
        yield feed


async def data_of(kind, url, **options):
    async with followed(kind, url, **options) as feed:
        return [event.data for event in await collect(feed)]


def redirect(location, status=302):
    return Reply([b"moved"], status, {"Location": location})


@each_client
@on_loop
async def test_it_sends_a_browsers_headers_and_resumes(kind, server):
    url = server.script(Reply(["id: é\n".encode() + A, 0.01, DROP]), Reply([B]), STOP)
    assert await data_of(kind, url + "ü b?q=1", headers={"X-Key": "k"}) == ["a", "b"]
    assert [id and id.encode("latin-1").decode() for id in sent_ids(server)] == [None, "é", "é"]
    assert set(server.paths) == {"/%C3%BC%20b?q=1"}
    for sent in server.requests:
        assert sent.get_all("Accept") == ["text/event-stream"]
        assert (sent["Cache-Control"], sent["X-Key"]) == ("no-cache", "k")


@each_client
@on_loop
async def test_the_users_headers_win_except_over_the_feeds_place(kind, server):
    url = server.script(Reply([b"id: 8\n" + A]), STOP)
    await data_of(kind, url, headers={"accept": "*/*", "last-event-id": "7"})
    sent = [(each.get_all("Accept"), each.get_all("Last-Event-ID")) for each in server.requests]
    assert sent == [(["*/*"], ["7"]), (["*/*"], ["8"])]


@each_client
@on_loop
async def test_it_never_gives_up_on_what_is_retryable_and_raises_the_rest(kind, server):
    url = server.script(*[Reply([], 503)] * 8, Reply([b"no"], 403))
    with pytest.raises(ResponseError, match="403") as caught:
        await data_of(kind, url)
    assert caught.value.body == b"no"


def test_a_token_that_is_renewed_in_the_headers_is_sent(server):
    headers = {"Authorization": "old"}
    url = server.script(Reply([], 401), STOP)
    list(follow(url, headers=headers, retry_if=lambda _: not headers.update(Authorization="new")))
    assert [sent["Authorization"] for sent in server.requests] == ["old", "new"]


@each_client_but("requests", "urllib")  # They have no timeout of their own.
@on_loop
async def test_the_clients_own_timeout_does_not_end_a_quiet_connection(kind, server):
    url = server.script(Reply([A, 0.1, B]), STOP)
    assert await data_of(kind, url, client_timeout=0.02) == ["a", "b"]


@each_client
@on_loop
async def test_a_connection_that_died_in_silence_is_replaced(kind, server):
    url = server.script(Reply([HANG]), *[STOP] * 50)  # A busy machine may time out others too.
    with promptly():
        assert await data_of(kind, url, read_timeout=0.1) == []
    assert len(server.requests) > 1


def test_by_default_five_silent_minutes_end_a_connection():
    def answer(request):
        timeouts.append(request.extensions["timeout"]["read"])
        return httpx.Response(204)

    timeouts = []
    with httpx.Client(transport=httpx.MockTransport(answer)) as client:
        for options in {}, {"read_timeout": None}, {"idle_timeout": float("inf")}:
            list(follow("http://127.0.0.1/", client, **options))
    assert timeouts == [300, None, 300]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["urllib", "aiohttp"])
@on_loop
async def test_idle_timeout_also_ends_a_wait_for_the_headers(kind):
    with socket.create_server(("127.0.0.1", 0)) as silent, promptly():
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        with pytest.raises(TimeoutError):
            await data_of(kind, url, idle_timeout=0.01, retry_if=lambda _: False)


@each_client
@on_loop
async def test_credentials_follow_a_redirect_only_within_their_origin(kind, server):
    with Server() as other:
        other.script(redirect("/next", 308), redirect(server.url + "back", 303))
        url = server.script(redirect("moved", 301), redirect(other.url, 307), STOP)
        options = {"secret": "secret", "headers": {"X-Key": "secret"}, "last_event_id": "7"}
        await data_of(kind, url, **options)
    assert (server.paths, other.paths) == (["/", "/moved", "/back"], ["/", "/next"])
    first, moved, back = server.requests
    assert first.items() == moved.items()
    assert (first["X-Key"], first["X-Client-Key"]) == (
        "secret",
        None if kind == "urllib" else "secret",
    )
    harmless = {"host", "user-agent", "accept", "accept-encoding", "cache-control", "connection"}
    for sent in *other.requests, back:
        assert {name.lower() for name in sent} - harmless == {"last-event-id"}
    assert other.requests[0]["Host"] == f"127.0.0.1:{other.server_port}"


@each_httpx
@on_loop
async def test_a_credential_that_a_hook_adds_does_not_follow_a_redirect(kind, server):
    def sign(request):
        request.headers["X-Key"] = "secret"
        return anyio.lowlevel.checkpoint() if kind not in SYNC else None

    with Server() as other:
        url = server.script(redirect(other.script(Reply([A]))), STOP)
        async with entered(make_client(kind)) as client:
            client.event_hooks = {"request": [sign]}
            await collect((follow if kind in SYNC else afollow)(url, client))
    assert [sent["X-Key"] for sent in server.requests + other.requests] == ["secret"] * 2 + [None]


@each_httpx
@on_loop
async def test_the_clients_params_add_to_the_query_of_the_url(kind, server):
    url = server.script(redirect("/?shard=2"), STOP)
    async with entered(make_client(kind)) as client:
        client.params = {"key": "k"}
        await collect((follow if kind in SYNC else afollow)(url + "?topic=a&topic=b", client))
    queries = [sorted(path.removeprefix("/?").split("&")) for path in server.paths]
    assert queries == [["key=k", "topic=a", "topic=b"], ["key=k", "shard=2"]]


# If anyio is cancelled inside its own connect, it leaves the socket to the garbage collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("stop", ["close", "cancel"])
@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_a_feed_that_is_stopped_as_it_connects_frees_its_place(kind, stop, server):
    url = server.script(*[Reply([HANG])] * 30)
    for turns in range(1, 30):
        async with httpx.AsyncClient(verify=NO_AUTHORITY) as client, afollow(url, client) as feed:
            read = asyncio.ensure_future(anext(feed, None))
            for _ in range(turns):
                await asyncio.sleep(0)
            await feed.aclose() if stop == "close" else read.cancel()
            await asyncio.wait([read])
            assert client._transport._pool.connections == []
    gc.collect()


@pytest.mark.parametrize(
    ("url", "location", "is_trusted"),
    [
        ("http://a.test/", "http://A.test:80/b", True),
        ("http://a.test/", "https://a.test/", True),
        ("https://a.test/", "http://a.test/", False),
        ("https://a.test/", "https://a.test:8443/", False),
        ("https://a.test/", "https://b.a.test/", False),
        ("https://a.test/", "//b.test/", False),
        ("https://a.test/", "https://a.test@b.test/", False),
        ("https://a.test/", "https://b.test\\@a.test/", False),
    ],
)
def test_an_origin_is_a_scheme_a_host_and_a_port(url, location, is_trusted):
    get = _follow._Get(url, {"X-Key": "k"}, "")
    assert get.redirect(httpx.Response(302, headers={"Location": location}))
    assert ("X-Key" in get.headers, get.is_anonymous) == (is_trusted, not is_trusted)


@each_client
@on_loop
async def test_a_login_in_the_url_is_sent_to_its_own_origin_alone(kind, server):
    with Server() as other:
        url = server.script(redirect(other.script(STOP)))
        await data_of(kind, url.replace("//", "//me:p%40ss@"))
    assert server.requests[0].get_all("Authorization") == ["Basic bWU6cEBzcw=="]
    assert "Authorization" not in other.requests[0]


@each_client
@on_loop
async def test_each_connection_starts_from_the_first_url(kind, server):
    url = server.script(redirect("/shärd".encode().decode("latin-1")), Reply([A]), STOP)
    assert await data_of(kind, url) == ["a"]
    assert server.paths == ["/", "/sh%C3%A4rd", "/"]


@each_client
@pytest.mark.parametrize(("location", "count"), [("/", 21), ("ftp://127.0.0.1/", 1), ("", 1)])
@on_loop
async def test_a_redirect_that_leads_nowhere_is_raised(kind, server, location, count):
    with pytest.raises(ResponseError, match="302"):
        await data_of(kind, server.script(*[redirect(location)] * count))
    assert len(server.requests) == count


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_a_url_may_be_relative_to_the_clients_base(kind, server):
    for make in (
        lambda **base: httpx.AsyncClient(verify=NO_AUTHORITY, **base),
        aiohttp.ClientSession,
    ):
        url = server.script(redirect("moved"), STOP)
        async with make(base_url=url + "v1/") as client:
            await collect(afollow("events", client, {"X-Key": "k"}))
    assert server.paths == ["/v1/events", "/v1/moved"] * 2
    assert {sent["X-Key"] for sent in server.requests} == {"k"}


def test_without_a_client_it_checks_certificates_and_opens_no_file(
    tls_server, certificate, monkeypatch
):
    url = tls_server.script(Reply([A]), STOP)
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY"):
        next(follow(url))
    with pytest.raises(OSError, match="unknown url type"):
        next(follow(f"file://{certificate}"))
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    assert [event.data for event in follow(url)] == ["a"]


def test_a_wrong_client_or_option_is_named_before_connecting():
    with pytest.raises(UnsupportedClientError, match=r"afollow takes async.*httpx\.AsyncClient"):
        follow("", httpx.AsyncClient(verify=NO_AUTHORITY))
    with pytest.raises(UnsupportedClientError, match=r"follow takes sync.*NoneType"):
        afollow("", None)
    for name in "read_timeout", "idle_timeout":
        with pytest.raises(ValueError, match=name):
            follow("", **{name: 0})
