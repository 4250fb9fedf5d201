"""Which failures a feed outlives: by each client's tree of errors, and on sockets."""

import errno
import socket
import ssl
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module

import h2.config
import h2.connection
import h2.events
import httpx
import pytest
import requests
import urllib3
from hyperframe.frame import DataFrame, GoAwayFrame

from sse_events.clients import ReconnectError, _attempts, areconnect, is_retryable, reconnect
from tests.clients.drivers import ASYNC, SYNC, each_client
from tests.clients.server import SSE, Reply
from tests.clients.test_reconnect import STOP, A, B, following
from tests.twins import collect, entered, on_loop


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(_attempts.Attempts, "_pause", lambda *_: 0)


# Every error of a module is retried, but for these and their subclasses.
HTTPX = """CookieConflict HTTPStatusError InvalidURL LocalProtocolError SSEError StreamError
    TooManyRedirects UnsupportedProtocol"""
HTTPCORE = "ConnectionNotAvailable LocalProtocolError UnsupportedProtocol"
NEVER_RETRIED = {
    "httpx": HTTPX,
    "httpx2": HTTPX,
    "httpcore": HTTPCORE,
    "httpcore2": HTTPCORE,
    "h11": "LocalProtocolError",
    "h2.exceptions": "RFC1122Error",
    "ssl": "SSLCertVerificationError",
    "http.client": "ImproperConnectionState InvalidURL NotConnected UnimplementedFileMode",
    "requests.exceptions": """HTTPError InvalidHeader InvalidJSONError InvalidSchema InvalidURL
        MissingSchema StreamConsumedError TooManyRedirects UnrewindableBodyError URLRequired""",
    "urllib3.exceptions": """BodyNotHttplibCompatible ClosedPoolError HostChangedError
        LocationValueError ProxySchemeUnsupported ResponseNotChunked TimeoutStateError
        UnrewindableBodyError""",
    "aiohttp.client_exceptions": """ClientConnectorCertificateError ClientResponseError InvalidURL
        NonHttpUrlClientError RedirectClientError ServerFingerprintMismatch WSMessageTypeError""",
    "aiohttp.http_exceptions": "",
}
NEVER_RAISED = {"httpx.HTTPError", "httpx2.HTTPError", "h11.ProtocolError", "h2.exceptions.H2Error"}
NEVER_RAISED |= {"ssl._GiveupOnSSLSendfile"}  # Python 3.15 catches it inside `sendfile`.


def blank(cls):
    """An error of this class, made without the arguments that each wants."""
    fields = {"__init__": Exception.__init__, "__str__": Exception.__str__}
    return type(cls.__name__, (cls,), {**fields, "status": 404, "headers": None})()


@pytest.mark.parametrize("name", NEVER_RETRIED)
def test_every_error_of_a_client_is_retried_unless_no_retry_cures_it(name):
    module = import_module(name)
    permanent = tuple(getattr(module, each, ()) for each in NEVER_RETRIED[name].split())
    tree = [
        cls
        for cls in vars(module).values()
        if isinstance(cls, type) and issubclass(cls, Exception) and not issubclass(cls, Warning)
        if cls.__module__.split(".")[0] == name.split(".")[0]
        if f"{name}.{cls.__name__}" not in NEVER_RAISED
    ]
    assert tree
    assert [cls for cls in tree if is_retryable(blank(cls)) == issubclass(cls, permanent)] == []


def caused(error, cause):
    error.__cause__ = cause
    return error


def exhausted(reason):
    return urllib3.exceptions.MaxRetryError(None, "/", reason)


CASES = [
    (OSError(errno.EHOSTUNREACH, "No route to host"), True),
    (OSError(errno.ENOSPC, "No space left on device"), False),
    (OSError("Tunnel connection failed: 502 Bad Gateway"), True),
    (socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution"), True),
    (ssl.SSLError(1, "[SSL: DECRYPTION_FAILED_OR_BAD_RECORD_MAC]"), True),
    (caused(httpx.ReadError(""), ssl.SSLError(1, "[SSL: TLSV1_ALERT_UNKNOWN_CA]")), False),
    (ssl.SSLError(9, "[SSL] PEM lib"), False),
    (urllib.error.URLError(TimeoutError()), True),
    (urllib.error.URLError("unknown url type: htp"), False),
    (httpx.ProxyError("Proxy Server could not connect: Host unreachable."), True),
    (httpx.ProxyError("Invalid username/password"), False),
    (exhausted(urllib3.exceptions.SSLError("Fingerprints did not match.")), False),
    (exhausted(urllib3.exceptions.ResponseError("too many redirects")), False),
    (exhausted(urllib3.exceptions.ResponseError("too many 404 error responses")), False),
    (caused(httpx.LocalProtocolError(""), h2.exceptions.ProtocolError()), True),
    (caused(KeyError("the user's own"), httpx.ConnectError("")), False),
    (caused(RuntimeError("the user's own"), httpx.ProxyError("503 Service Unavailable")), False),
]


@pytest.mark.parametrize(("error", "retried"), CASES, ids=repr)
def test_where_a_class_says_too_little_its_cause_decides(error, retried):
    assert is_retryable(error) is retried


def test_an_error_that_the_caller_is_handling_is_no_cause():
    def connect(id):
        raise ConnectionError

    try:
        raise ssl.SSLCertVerificationError
    except ssl.SSLError:
        with pytest.raises(ReconnectError):
            next(reconnect(connect))


@each_client
@on_loop
async def test_a_cdns_statuses_and_an_answer_that_is_not_http_are_outlived(kind, server):
    replies = [Reply([b"down"], status) for status in range(520, 525)]
    url = server.script(*replies, b"SSH-2.0\r\n\r\n", Reply([A]), STOP)
    async with following(kind, url, max_attempts=None) as events:
        assert len(await collect(events)) == 1


@each_client
@pytest.mark.parametrize("url", ["htp://127.0.0.1/", "http://127.0.0.1:port/"])
@on_loop
async def test_a_bad_url_is_raised_at_once(kind, url):
    pauses = []
    async with following(kind, url, on_loss=lambda _, pause: pauses.append(pause)) as events:
        with pytest.raises(Exception, match=r"htp|port"):
            await collect(events)
    assert pauses == [None]


@each_client
@pytest.mark.parametrize("refusal", [403, 407])
@on_loop
async def test_a_proxys_503_is_outlived_and_its_refusal_is_not(
    kind, server, tls_server, certificate, refusal, monkeypatch, caplog
):
    monkeypatch.setenv("no_proxy", "nothing.invalid")
    server.tunnel_to, server.refusals = tls_server.server_address, [503, 200, refusal]
    url, got = tls_server.script(Reply([A], framing="close")), []
    async with following(kind, url, {"trust": certificate, "proxy": server.url}) as events:
        with pytest.raises(Exception, match=str(refusal)):
            await collect(events, got)
    assert (len(got), server.tunnels) == (1, 3)
    assert "HTTP status 503" in caplog.messages[0]


def test_a_clients_own_retries_may_run_out(server):
    url = server.script(*[Reply([], 503)] * 4, Reply([A]), STOP)
    retry = urllib3.Retry(total=1, status_forcelist=[503])
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        assert len(list(reconnect(lambda id: session.get(url, stream=True)))) == 1


def serve_goaway(listener, pool):
    """Answer as nginx does while it reloads, with a GOAWAY and then more. Then answer 204."""
    goaway = GoAwayFrame(last_stream_id=1).serialize() + DataFrame(1, B).serialize()
    for status, after in ("200", goaway), ("204", b""):
        pool.submit(answer_http2, listener.accept()[0], status, after)


def answer_http2(sock, status, after):
    connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    connection.initiate_connection()
    with sock, suppress(OSError):
        while data := sock.recv(65536):
            if h2.events.RequestReceived in map(type, connection.receive_data(data)):
                connection.send_headers(1, [(":status", status), *SSE.items()], not after)
                sock.sendall(connection.data_to_send() + after)


@pytest.mark.parametrize("name", ["httpx", "httpx2"])
@pytest.mark.parametrize("headers", [{"TE": "gzip"}, {":path": "/"}], ids=str)
def test_a_header_that_http2_forbids_is_raised_at_once(name, headers):
    module = import_module(name)
    http = module.Client(http1=False, http2=True, verify=False, trust_env=False)
    with socket.create_server(("127.0.0.1", 0)) as listener, http:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with pytest.raises(module.LocalProtocolError, match="header"):
            next(reconnect(lambda id: http.get(url, headers=headers), max_attempts=1))


@pytest.mark.parametrize("kind", [kind for kind in SYNC + ASYNC if "httpx" in kind])
@on_loop
async def test_a_frame_after_a_goaway_is_outlived(kind):
    module, losses = import_module(kind.split()[0]), []
    twin, follow = (module.Client, reconnect) if kind in SYNC else (module.AsyncClient, areconnect)

    def connect(id):
        return http.send(http.build_request("GET", url), stream=True)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(10)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        pool.submit(serve_goaway, listener, pool)
        async with entered(twin(http1=False, http2=True, verify=False)) as http:
            await collect(follow(connect, on_loss=lambda error, _: losses.append(error)))
    [loss] = losses
    assert "RECV_DATA in state ConnectionState.CLOSED" in str(loss)
