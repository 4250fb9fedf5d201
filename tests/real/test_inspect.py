"""Each finding of `inspect` against a real nginx, and captures that a real curl saves."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from sse_events.testing import FakeModel
from tests.cli.conftest import cli, no_proxy  # noqa: F401
from tests.clients import conftest
from tests.gateway.process import eventually
from tests.real import proxies
from tests.real.proxies import _running, free_port, squid

pytestmark = pytest.mark.real
certificate = conftest.certificate

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
    access_log off; client_body_temp_path t; proxy_temp_path t;
    fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    proxy_cache_path cache keys_zone=streams:1m;
    server { listen 127.0.0.1:%d; location / { proxy_pass %s; %s } }
}
"""
CHAT = "/v1/chat/completions", "-d", '{"model": "m", "stream": true}'
SHORT, LONG = "word " * 12, "word " * 70  # Less than nginx's buffer of 4 KB, and more.
UNBUFFERED = "proxy_buffering off;"
GZIP = "gzip on; gzip_types text/event-stream;"
TICKS = b"data: tick\n\n" * 15


@pytest.fixture
def model():
    with FakeModel(delay=0.05) as model:
        yield model


@pytest.fixture
def nginx(model, tmp_path):
    """Starts nginx in front of the model, with these directives, and returns its URL."""
    with ExitStack() as stack:

        def start(directives, origin=model.url):
            port = free_port()
            (tmp_path / "nginx.conf").write_text(CONFIG % (port, origin, directives))
            arguments = ["-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
            stack.enter_context(_running("nginx", arguments, port))
            return f"http://127.0.0.1:{port}"

        yield start


@pytest.fixture
def findings(cli):  # noqa: F811
    def inspect(url, path, *args):
        status, _, err = cli("inspect", url + path, *args)
        found = err.split("sse-events: ")[1:]
        assert status == bool(found), err
        return found

    return inspect


@pytest.mark.parametrize(
    ("directives", "headers"),
    [
        (UNBUFFERED, {}),
        (UNBUFFERED + "proxy_http_version 1.1;", {}),
        (UNBUFFERED + GZIP, {}),
        ("", {"X-Accel-Buffering": "no"}),
        (GZIP, {"X-Accel-Buffering": "no"}),
    ],
)
def test_a_healthy_answer_has_no_finding(model, nginx, findings, directives, headers):
    model.reply(SHORT, headers=headers)
    assert findings(nginx(directives), *CHAT) == []
    assert len(model.requests) == 1


@pytest.mark.parametrize("text", [SHORT, LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    ("directives", "cause"), [("", "a proxy's buffer"), (GZIP, "gzip compression")]
)
def test_an_answer_that_is_held_back_is_found(model, nginx, findings, text, directives, cause):
    model.reply(text)
    [finding] = findings(nginx(directives), *CHAT)
    assert finding.startswith(f"{cause} held events back")
    assert "X-Accel-Buffering: no" in finding


def test_compression_alone_is_found_and_a_header_rules_it_out(model, nginx, findings):
    url = nginx(GZIP + "proxy_http_version 1.1; proxy_buffer_size 256; proxy_buffers 64 64;"
                "proxy_busy_buffers_size 256; postpone_output 0;")  # fmt: skip
    model.reply(SHORT)
    [finding] = findings(url, *CHAT)
    assert finding.startswith("gzip compression held events back")
    model.reply(SHORT)
    assert findings(url, *CHAT, "-H", "Accept-Encoding: identity") == []


def test_a_feed_that_never_fills_the_buffer_is_found_at_the_time_limit(model, nginx, findings):
    model.replay(TICKS, fault="silence", after=3)
    [finding] = findings(nginx(""), "/feed", "-m", 1)
    assert "came in 1.0 s, so a proxy's buffer may be holding it back" in finding


def test_a_healthy_feed_ends_at_the_time_limit(model, nginx, findings):
    model.replay(TICKS, fault="stall", after=3)
    assert findings(nginx(UNBUFFERED + "proxy_read_timeout 2s;"), "/feed", "-m", 3) == []


@pytest.mark.parametrize(
    ("start", "heartbeats"), [(b"", "no heartbeat"), (b": ping\n\n" * 2, "2 heartbeats")]
)
def test_a_proxys_timeout_is_found(model, nginx, findings, start, heartbeats):
    model.replay(start + TICKS, fault="silence", after=3)
    [finding] = findings(nginx(UNBUFFERED + "proxy_read_timeout 1500ms;"), "/feed")
    seconds = float(finding.partition(" after ")[2].split()[0])
    assert 1 < seconds < 5
    assert f"s of silence, with {heartbeats} before it" in finding
    assert "proxy_read_timeout" in finding


def test_a_timeout_is_found_where_only_a_close_ends_the_body(model, nginx, findings):
    model.replay(TICKS, fault="silence", after=3)
    url = nginx(UNBUFFERED + "proxy_read_timeout 2s; chunked_transfer_encoding off;")
    [finding] = findings(url, "/feed")
    assert finding.startswith("the connection was cut (closed) after")


def test_a_feed_with_nothing_to_say_has_no_finding(model, nginx, findings):
    model.replay(TICKS, fault="silence", after=0)
    assert findings(nginx(UNBUFFERED), "/feed", "-m", 2) == []


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("cut", ["truncated"]),
        ("reset", ["the connection was cut", "broken"]),
        ("silence", ["the connection was cut (closed early) after", "broken"]),
        ("stall", ["timeout: The answer did not move"]),
        ("error", ["upstream_error"]),
    ],
)
def test_an_answer_that_goes_wrong_is_found(model, nginx, findings, fault, expected):
    model.reply(SHORT, fault=fault, after=2)
    found = findings(nginx(UNBUFFERED + "proxy_read_timeout 1500ms;"), *CHAT, "-m", 4)
    assert [each[: len(start)] for each, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("directives", "evidence"),
    [
        ("deny all;", "403, not 200: 403 Forbidden"),
        ("return 301 https://127.0.0.1$request_uri;", "a redirect to https://127.0.0.1/feed\n"),
        (
            UNBUFFERED + "proxy_hide_header Content-Type; add_header Content-Type text/plain;",
            "the content type is text/plain",
        ),
    ],
)
def test_a_response_that_a_browser_refuses_is_found(model, nginx, findings, directives, evidence):
    model.replay(TICKS)
    [finding] = findings(nginx(directives), "/feed?key=secret-1234")
    assert evidence in finding


def test_a_server_that_never_answers_is_found(nginx, findings):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = nginx("proxy_read_timeout 300ms;", f"http://127.0.0.1:{mute.getsockname()[1]}")
        [finding] = findings(url, "/feed")
    assert finding.startswith("the status is 504, not 200: 504 Gateway Time-out")


def test_a_cache_is_found(model, nginx, findings):
    url = nginx(
        "proxy_cache streams; proxy_cache_valid 1m; proxy_ignore_headers Cache-Control;"
        "add_header X-Cache-Status $upstream_cache_status;"
    )
    model.replay(b"data: old\n\n")
    assert findings(url, "/feed") == []
    [finding] = findings(url, "/feed")
    assert finding.startswith("a cache answered in place of the server (x-cache-status: HIT)")
    assert len(model.requests) == 1


def test_ctrl_c_ends_with_the_findings(model, nginx):
    model.replay(TICKS, fault="silence", after=0)
    with subprocess.Popen(
        [sys.executable, "-m", "sse_events", "inspect", nginx("") + "/feed"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually(lambda: model.requests)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert "a proxy's buffer may be holding it back" in process.stderr.read()
    assert process.returncode == 130


def test_a_certificate_is_checked(model, findings, certificate, tmp_path, monkeypatch):
    with proxies.nginx(tmp_path, "https", model.url, certificate) as (url, _):
        [refusal] = findings(url.rstrip("/"), *CHAT)
        assert ("CERTIFICATE_VERIFY_FAILED" in refusal, model.requests) == (True, [])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert findings(url.rstrip("/"), *CHAT) == []


def test_the_proxy_of_the_environment_is_used(model, findings, tmp_path, monkeypatch):
    with squid(tmp_path, "deny") as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        assert "the status is 403" in findings(model.url, *CHAT)[-1]
    assert model.requests == []


@pytest.mark.parametrize("flags", ["-N", "-iN", "-vN", "-viN", "-v", "-sSN", "-si"])
def test_what_curl_saves_is_read(cli, model, tmp_path, flags):  # noqa: F811
    def save(**fault):
        model.reply(text, **fault)
        command = ["curl", flags, model.url + CHAT[0], *CHAT[1:], "-H", "X-Key: secret-1234"]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout

    text = " ".join(map(str, range(30)))  # It takes over a second, so the meter moves.
    whole, cut = save(), save(fault="reset", after=2)
    status, out, _ = cli("inspect", "--answer", whole)
    assert (status, out.decode().splitlines()[0]) == (0, text)
    status, out, _ = cli("convert", "--from", "chat", "--to", "responses", whole)
    assert (status, text.encode() in out) == (0, True)
    status, out, err = cli("inspect", cut)
    assert (status, "truncated" in err or "the connection was cut" in err) == (1, True)
    assert "secret" not in out.decode() + err
