"""A feed of every client, from a real broker, and behind a real nginx and a real proxy."""

import re
import signal
import ssl
import time
from contextlib import ExitStack
from itertools import count

import anyio
import httpx
import pytest

from sse_events import encode
from tests.clients import conftest
from tests.clients.drivers import ASYNC, SYNC, each_client
from tests.clients.server import Reply, Server
from tests.clients.test_follow import followed
from tests.clients.test_reconnect import following
from tests.real.proxies import _running, free_port, nginx, squid
from tests.twins import collect, on_loop, pull

pytestmark = pytest.mark.real
certificate, server, tls_server = conftest.certificate, conftest.server, conftest.tls_server


@pytest.fixture(autouse=True)
def _no_bypass(monkeypatch):
    monkeypatch.setenv("no_proxy", "nothing.invalid")


@pytest.fixture(scope="module")
def proxy(request, tmp_path_factory):
    with squid(tmp_path_factory.mktemp("squid"), request.param) as url:
        yield url


def ticks(origin):
    """The steps of a reply that goes on from the request's last id, for ever."""
    for number in count(int(origin.requests[-1].get("Last-Event-ID", 0)) + 1):
        yield encode("tick", id=number)
        yield 0.01


# Only httpx and httpx2 speak HTTP/2. TLS gives them a record at a time, which mostly parts a GOAWAY
# from the frames after it. Without TLS, they read both at once, and h2 raises an error of its own.
RELOADS = [(kind, "https") for kind in SYNC + ASYNC]
RELOADS += [(kind, "http") for kind in SYNC + ASYNC if "httpx" in kind]


@pytest.mark.parametrize(("kind", "scheme"), RELOADS)
@on_loop
async def test_a_feed_loses_nothing_while_nginx_reloads(
    kind, scheme, server, certificate, tmp_path
):
    server.script(*[Reply(ticks(server)) for _ in range(20)])
    ids, losses = [], []

    async def read():
        ids.append(int((await pull(feed)).last_event_id))

    with nginx(tmp_path, scheme, server.url, certificate) as (url, process):
        via = {"trust": certificate, "http2": True}
        options = {"delay": 0, "on_loss": lambda error, _: losses.append(error)}
        async with following(kind, url, via, max_attempts=None, **options) as feed:
            await read()
            for _ in range(2):
                before = len(losses)
                process.send_signal(signal.SIGHUP)
                await anyio.sleep(0.3)  # Fall behind, so that a GOAWAY is read with what follows.
                while len(losses) == before:
                    await read()
    assert ids == list(range(1, len(ids) + 1))
    if "httpx" in kind:
        goaway = "ConnectionState.CLOSED" if scheme == "http" else "Connection(Terminated|State)"
        assert re.search(goaway, str(losses))


@each_client
@pytest.mark.parametrize("proxy", ["allow"], indirect=True)
@on_loop
async def test_a_feed_outlives_a_proxys_503(kind, proxy, certificate, caplog):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with Server(tls, listening=False) as origin:
        url, via = origin.script(Reply(ticks(origin))), {"trust": certificate, "proxy": proxy}
        async with following(kind, url, via, delay=0, on_loss=lambda *_: origin.listen()) as feed:
            assert (await pull(feed)).data == "tick"
    [line] = caplog.messages
    assert "HTTP status 503" in line


@each_client
@pytest.mark.parametrize(
    ("proxy", "status"),
    [("deny", "403"), ("allow user", "407")],
    indirect=["proxy"],
    scope="module",
)
@on_loop
async def test_a_proxys_refusal_ends_a_feed(kind, proxy, status, tls_server, certificate):
    via = {"trust": certificate, "proxy": proxy}
    async with following(kind, tls_server.url, via, max_attempts=None) as feed:
        with pytest.raises(Exception, match=status):
            await collect(feed)
    assert tls_server.requests == []


NCHAN = """
load_module /usr/lib/nginx/modules/ngx_nchan_module.so;
daemon off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp;
    fastcgi_temp_path tmp;
    proxy_temp_path tmp;
    scgi_temp_path tmp;
    uwsgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port};
        location = /old {{ return 308 /news; }}
        location = /news {{
            nchan_pubsub;
            nchan_channel_id news;
            nchan_subscriber_timeout 1;
        }}
    }}
}}
"""


@each_client
@on_loop
async def test_follow_gets_each_of_nchans_messages_once_through_a_restart(
    kind, tmp_path, monkeypatch
):
    monkeypatch.setenv("no_proxy", "*")
    port, config, losses = free_port(), tmp_path / "nginx.conf", []
    config.write_text(NCHAN.format(port=port))
    url = f"http://127.0.0.1:{port}/"

    def publish(*messages):
        for message in messages:
            httpx.post(url + "news", content=message, verify=False).raise_for_status()

    def restart_after_refusals(error, pause):
        losses.append(error)
        if len(losses) == 7:  # More than `reconnect` would bear.
            time.sleep(1)  # nchan's ids are the second and a count, which starts again.
            broker.enter_context(_running("nginx", ["-p", tmp_path, "-c", config], port))
            publish("four", "five")

    async def read(count):
        return [(await pull(feed)).data for _ in range(count)]

    options = {"delay": 0, "max_delay": 0, "on_loss": restart_after_refusals}
    with ExitStack() as broker:
        broker.enter_context(_running("nginx", ["-p", tmp_path, "-c", config], port))
        publish("one", "two\nlines")
        async with followed(kind, url + "old", **options) as feed:
            assert await read(2) == ["one", "two\nlines"]
            publish("três")
            assert await read(1) == ["três"]
            broker.close()
            assert await read(2) == ["four", "five"]
            await anyio.sleep(1.5)  # nchan hangs up, and the next message waits in its buffer.
            publish("six")
            assert await read(1) == ["six"]
    assert len(losses) > 7
