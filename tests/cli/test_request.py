"""`inspect URL`: what it sends, how it reads the response, and what it never prints."""

import gzip
import json
import socket
import threading
import zlib
from base64 import b64encode
from contextlib import ExitStack

import pytest

from sse_events.testing import FakeModel

KEY = "sk-Zq81+secret/77"
ASK = "-d", '{"model": "m", "stream": true}'
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
EVENTS = b"data: a\n\ndata: b\n\n"


@pytest.fixture
def model():
    with FakeModel() as model:
        model.chat = f"{model.url}/v1/chat/completions"
        yield model


@pytest.fixture
def answering():
    """Starts a server that answers one request with these bytes, and returns its URL."""
    with ExitStack() as stack:

        def start(response):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.settimeout(60)

            def serve():
                with listener.accept()[0] as connection, connection.makefile("rb") as request:
                    while request.readline().strip():
                        pass
                    connection.sendall(response)

            thread = threading.Thread(target=serve)
            thread.start()
            stack.callback(thread.join)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield start


def test_a_healthy_answer_has_no_finding(cli, model):
    model.reply("Hi")
    status, out, err = cli("inspect", model.chat, *ASK)
    assert (status, b"data: [DONE]" in out, "sse-events:" in err) == (0, True, False)
    assert err.startswith("status 200 at ")
    assert err.endswith(": complete\n")


@pytest.mark.parametrize(
    "path", ["chat/completions", "responses", "messages", "m:streamGenerateContent", "interactions"]
)
def test_each_protocol_is_read_and_judged(cli, model, path):
    model.reply("One two", calls=[("f", {"a": 1})])
    status, out, _ = cli("inspect", "--answer", f"{model.url}/v1/{path}", *ASK)
    assert (status, out.startswith(b"One two\n\ncall: f({")) == (0, True)
    model.reply("One two", fault="cut", after=1)
    status, _, err = cli("inspect", f"{model.url}/v1/{path}", *ASK)
    assert (status, "truncated" in err) == (1, True)


def test_the_request_is_a_browsers(cli, model):
    model.replay(EVENTS)
    assert cli("inspect", "--raw", f"{model.url}/café au lait?a=%20&b#top")[:2] == (0, EVENTS)
    [request] = model.requests
    assert (request.method, request.path) == ("GET", "/caf%C3%A9%20au%20lait?a=%20&b")
    assert request.headers["Accept"] == "text/event-stream"
    assert request.headers["Accept-Encoding"] == "gzip"


def test_a_header_replaces_the_default_and_an_empty_one_removes_it(cli, model):
    model.replay(EVENTS)
    cli("inspect", model.url, "-H", "ACCEPT:*/*\r", "-H", "Cache-Control:", "-H", "X-A: b: c")
    headers = model.requests[0].headers
    assert headers.get_all("Accept") == ["*/*"]
    assert (headers["Cache-Control"], headers["X-A"]) == (None, "b: c")


@pytest.mark.parametrize(
    ("data", "body", "kind"),
    [
        ('{"a": "é"}', '{"a": "é"}'.encode(), "json"),
        (b'{\n"a": 1}\n', b'{\n"a": 1}\n', "json"),
        ("a=1", b"a=1", "x-www-form-urlencoded"),
        ("", b"", "x-www-form-urlencoded"),
    ],
)
def test_a_body_is_posted_from_the_flag_or_a_file(cli, model, tmp_path, data, body, kind):
    if isinstance(data, bytes):
        (tmp_path / "body").write_bytes(data)
        data = f"@{tmp_path / 'body'}"
    model.replay(EVENTS)
    cli("inspect", model.url, "-d", data)
    [request] = model.requests
    assert (request.method, request.body) == ("POST", body)
    assert request.headers["Content-Type"] == f"application/{kind}"


def test_a_login_in_the_url_is_sent_as_basic_authentication(cli, model):
    model.replay(EVENTS)
    cli("inspect", model.url.replace("//", "//ann:p%40ss@"))
    assert model.requests[0].headers["Authorization"] == f"Basic {b64encode(b'ann:p@ss').decode()}"


@pytest.mark.parametrize("status", [302, 307, 401, 503])
def test_the_request_is_sent_once(cli, model, answering, status):
    url = answering(b"HTTP/1.1 %d X\r\nLocation: %b/next\r\n\r\n" % (status, model.url.encode()))
    ran = cli("inspect", url)
    assert (ran.status, f"the status is {status}" in ran.err, model.requests) == (1, True, [])


@pytest.mark.parametrize("view", ["--json", "--raw", "--stats", "--answer"])
@pytest.mark.parametrize(
    ("fault", "finding"),
    [("cut", "truncated: "), ("reset", "the connection was cut"), ("error", "upstream_error: ")],
)
def test_every_view_ends_with_the_findings(cli, model, view, fault, finding):
    model.reply("One two three", fault=fault, after=2)
    status, _, err = cli("inspect", view, model.chat, *ASK)
    assert (status, f"sse-events: {finding}" in err, "complete" in err) == (1, True, False)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [({}, "completed"), ({"fault": "reset"}, "broken"), ({"status": 500}, "upstream_error")],
)
def test_stats_have_the_outcome_of_the_connection(cli, model, reply, reason):
    model.reply("One two", **reply)
    assert json.loads(cli("inspect", "--stats", model.chat, *ASK).out)["reason"] == reason


@pytest.mark.parametrize(("status", "cure"), [(401, "credentials"), (429, "Wait"), (503, "logs")])
def test_an_error_status_has_its_message_and_its_cure(cli, model, status, cure):
    model.reply("Why not", status=status)
    *_, evidence, advice = cli("inspect", model.chat, *ASK).err.splitlines()
    assert ("Why not" in evidence, cure in advice) == (True, True)


def test_only_heartbeats_from_a_models_path_are_a_cut_answer(cli, model):
    model.replay(b": ping\n\n")
    status, _, err = cli("inspect", model.chat, *ASK)
    assert (status, "truncated" in err) == (1, True)


def test_an_answer_that_was_not_streamed_is_named(cli, model):
    status, _, err = cli("inspect", model.chat, "-d", "{}")
    assert status == 1
    assert "the content type is application/json" in err
    assert '"stream": true' in err


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        (b"gzip", gzip.compress(EVENTS)),
        (b"GZIP", gzip.compress(EVENTS[:9]) + gzip.compress(EVENTS[9:])),
        (b"deflate", zlib.compress(EVENTS)),
        (b"identity", EVENTS),
    ],
    ids=["gzip", "two members", "deflate", "identity"],
)
def test_a_compressed_body_is_read(cli, answering, encoding, body):
    url = answering(STREAM + b"Content-Encoding: %b\r\n\r\n%b" % (encoding, body))
    assert cli("inspect", "--raw", url).out == EVENTS


def test_a_small_body_that_inflates_past_the_limit_is_refused(cli, answering):
    body = gzip.compress(EVENTS + b"data: " + b"x" * 500_000)
    url = answering(STREAM + b"Content-Encoding: gzip\r\n\r\n" + body)
    status, out, err = cli("inspect", "--raw", "--max-frame-bytes", 400_000, url)
    assert (status, out, "--max-frame-bytes" in err) == (1, EVENTS, True)


BAD_RESPONSES = {
    "none": (b"", "failed with no response (closed early)"),
    "not HTTP": (b"SSH-2.0\r\n", "not HTTP/1.1"),
    "no last chunk": (STREAM + b"Transfer-Encoding: chunked\r\n\r\n9\r\ndata: a\n\n\r\n", "cut"),
    "short": (STREAM + b"Content-Length: 99\r\n\r\n" + EVENTS, "cut (closed early)"),
    "cut gzip": (STREAM + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(EVENTS)[:-8], "cut"),
    "false gzip": (STREAM + b"Content-Encoding: gzip\r\n\r\n" + EVENTS, "not the gzip"),
    "brotli": (STREAM + b"Content-Encoding: br\r\n\r\n" + EVENTS, "encoding is br"),
    "empty": (STREAM + b"\r\n", "before its first byte"),
    "no type": (b"HTTP/1.1 200 OK\r\n\r\n" + EVENTS, "content type is missing"),
    "aged": (STREAM + b"Age: 30\r\n\r\n" + EVENTS, "a cache answered"),
    "hit": (STREAM + b"X-Cache: Hit from cloudfront\r\n\r\n" + EVENTS, "a cache answered"),
}


@pytest.mark.parametrize(("response", "cause"), BAD_RESPONSES.values(), ids=BAD_RESPONSES)
def test_a_bad_response_is_named(cli, answering, response, cause):
    status, _, err = cli("inspect", answering(response))
    assert (status, cause in err, err.count("sse-events:")) == (1, True, 1), err


def test_a_cache_that_passed_the_request_on_is_no_finding(cli, answering):
    headers = b"Age: 0\r\nX-Cache: Miss from cloudfront\r\nCF-Cache-Status: DYNAMIC\r\n\r\n"
    assert cli("inspect", answering(STREAM + headers + EVENTS)).status == 0


def test_a_refused_connection_is_the_only_message(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        ran = cli("inspect", "--stats", f"http://127.0.0.1:{unused.getsockname()[1]}/?key={KEY}")
    assert (ran.status, ran.out, ran.err.count("\n")) == (1, b"", 1)
    assert "could not be sent" in ran.err
    assert "secret" not in ran.err


@pytest.mark.parametrize("view", ["--json", "--raw", "--stats", "--answer"])
@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    "request_",
    [
        ("{url}", "-H", f"Authorization: Bearer {KEY}"),
        ("{url}", "-H", f"x-api-key: {KEY}"),
        ("{url}", "-H", f"Cookie: theme=dark; session={KEY}; a=1"),
        (f"{{url}}?alt=sse&key={KEY}",),
        ("http://ann:sk-Zq81+secret%2F77@{host}",),
    ],
    ids=["bearer", "key", "cookie", "query", "login"],
)
def test_a_secret_that_the_server_quotes_is_not_printed(cli, answering, view, status, request_):
    error = json.dumps({"error": {"message": f"Bad key {KEY}.", "code": KEY}}).encode()
    url = answering(
        STREAM.replace(b"200", b"%d" % status)
        + b"Set-Cookie: a=secret\r\nX-Other: secret\r\nVia: %b\r\n\r\n" % KEY.encode()
        + b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\ndata: %b\n\n' % error
    )
    args = [arg.format(url=url, host=url.removeprefix("http://")) for arg in request_]
    _, out, err = cli("inspect", view, *args)
    assert "Bad key [redacted]" in err
    assert "secret" not in out.decode() + err


def test_a_finding_does_not_quote_a_token_from_the_path_or_any_header(cli, answering):
    one, two = "secret-1111-2222-3333-4444", "secret5555666677778888"
    url = answering(
        b"HTTP/1.1 404 X\r\n\r\nCannot GET /feed/%b as %b" % (one.encode(), two.encode())
    )
    err = cli("inspect", f"{url}feed/{one}", "-H", f"X-User: {two}").err
    assert "Cannot GET /feed/[redacted] as [redacted]\n" in err


@pytest.mark.parametrize("key", ["sk-1234", "hunter"])
def test_a_short_key_is_not_printed(cli, model, key):
    model.reply(f"Who is {key}?", status=401)
    assert "Who is [redacted]?" in cli("inspect", model.url, "-H", f"X-Api-Key: {key}").err


def test_a_key_in_an_answers_text_is_not_printed(cli, model):
    model.reply(f"Your key is {KEY}")
    out = cli("inspect", "--answer", model.chat, *ASK, "-H", f"X-Api-Key: {KEY}").out
    assert out.startswith(b"Your key is [redacted]\n")


def test_a_refusal_with_a_location_is_quoted_and_not_called_a_redirect(cli, model):
    model.reply("Log in.", status=401, headers={"Location": "/login"})
    assert "Log in." in cli("inspect", model.url).err


def test_a_redirect_is_shown_without_its_login_and_query(cli, answering):
    url = answering(b"HTTP/1.1 302 Found\r\nLocation: https://a:secret@b.test/c?d=secret\r\n\r\n")
    assert "a redirect to https://b.test/c\n" in cli("inspect", url).err


@pytest.mark.parametrize(
    "args",
    [
        ["http://127.0.0.1:secret/"],
        ["http://[secret/"],
        ["http:///?key=secret"],
        ["{url}", "-H", "Bearer secret"],
        ["{url}", "-H", "A: secret\r\nB: c"],
        ["{url}", "-H", "A: “secret”"],
        ["-H", "A: secret"],
        ["127.0.0.1:1/events?key=secret"],
    ],
    ids=" ".join,
)
def test_a_mistake_is_named_and_not_quoted(cli, model, args):
    status, _, err = cli("inspect", *(arg.format(url=model.url) for arg in args))
    assert (status > 0, err.count("\n"), "secret" in err, model.requests) == (True, 1, False, [])
