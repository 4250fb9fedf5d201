import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import make_mocked_request

from sse_events.gateway._errors import RefusalError
from sse_events.gateway._routes._guard import check_client
from tests.gateway.process import KEY, TOKEN, ask, error_of, read_until
from tests.gateway.upstream import Chat, Upstream, whole

KEYED = "--api-key-env", "KEY"
TOKENED = "--client-token-env", "TOKEN"
PATHS = ["/v1/responses", "/v1/chat/completions"]


@pytest.fixture(autouse=True)
def _answers(upstream):
    upstream.plays(lambda turn: turn.stream(whole(Chat)))


@pytest.mark.parametrize("path", PATHS)
def test_a_held_key_replaces_every_credential_of_the_clients(gateway_with, upstream, path):
    gateway = gateway_with(*KEYED)
    names = "authorization", "X-API-Key", "api-key", "x-goog-api-key", "Cookie"
    gateway.post(path, [*((name, "own") for name in names), ("Connection", "Authorization")])
    [sent] = upstream.requests
    assert sent.headers.get_all("Authorization") == [f"Bearer {KEY}"]
    assert "own" not in sent.headers.values()
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize(
    "header",
    [
        ("Origin", "https://page.example"),
        ("Origin", "http://localhost:3000"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Host", "rebound.example:4000"),
        ("Host", "localhost.rebound.example"),
        ("Host", "127.0.0.1.rebound.example"),
        ("Host", "[nonsense"),
    ],
    ids="-".join,
)
def test_a_web_page_cannot_spend_a_held_key(gateway_with, upstream, header):
    gateway = gateway_with(*KEYED)
    response = gateway.post(headers=[header])
    assert (response.status, error_of(response)["code"]) == (403, "forbidden")
    assert (gateway.ended(), upstream.requests) == ((403, "forbidden"), [])


BROWSER = ("User-Agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0")
CROSS_SITE = ("Sec-Fetch-Site", "cross-site")


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "headers",
    [
        [("Origin", "https://page.example"), ("Content-Type", "text/plain")],
        [("Origin", "http://localhost.page.example")],
        [("Origin", "http://192.168.1.7:3000")],
        [("Origin", "null")],
        [CROSS_SITE],
        [CROSS_SITE, ("Referer", "https://page.example/")],
        [("Host", "page.example:4000")],
        [("Host", "127.0.0.1.page.example")],
        [("Host", "[nonsense")],
    ],
    ids=str,
)
def test_without_a_key_or_a_token_no_other_site_is_served(gateway, upstream, path, headers):
    response = gateway.post(path, headers)
    assert (response.status, error_of(response)["code"]) == (403, "forbidden")
    assert (gateway.ended(), upstream.requests) == ((403, "forbidden"), [])


@pytest.mark.parametrize(
    "headers",
    [
        [("Origin", "http://localhost:3000"), CROSS_SITE, BROWSER],
        [("Origin", "http://[::1]:3000")],
        [("Origin", "http://tauri.localhost")],
        [("Origin", "vscode-webview://abc")],
        [CROSS_SITE, ("Referer", "http://localhost:3000/chat")],
        [("Referer", "https://my-app.example")],
        [("Host", "host.docker.internal:4000")],
        [("Host", "gateways")],
    ],
    ids=str,
)
def test_without_a_key_local_pages_and_programs_are_served(gateway, headers):
    assert gateway.post(headers=headers).status == 200
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize(
    ("headers", "status"),
    [([], 200), ([BROWSER], 403), ([("Origin", "http://models.example:4000")], 403)],
    ids=["program", "page-without-origin", "page"],
)
def test_beyond_loopback_only_a_program_may_use_a_public_name(headers, status):
    request = make_mocked_request("GET", "/v1/models", [("Host", "models.example"), *headers])
    settings = SimpleNamespace(client_token=None, keys=[], host="0.0.0.0")
    with pytest.raises(RefusalError) if status == 403 else nullcontext():
        check_client(request, settings)


@pytest.mark.parametrize("host", ["LocalHost:4000", "127.0.0.1", "[::1]:4000"])
def test_a_program_may_call_loopback_by_any_of_its_names(gateway_with, host):
    gateway = gateway_with(*KEYED)
    assert gateway.post(headers=[("Host", host)]).status == 200
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize("flags", [TOKENED, TOKENED + KEYED], ids=["no-key", "key"])
@pytest.mark.parametrize("header", [("Authorization", f"bearer {TOKEN}"), ("x-api-key", TOKEN)])
@pytest.mark.parametrize("path", PATHS)
def test_the_token_admits_a_client_and_goes_no_further(gateway_with, upstream, flags, header, path):
    gateway = gateway_with(*flags)
    gateway.post(path, [header, ("Host", "gateway.example")])
    [sent] = upstream.requests
    assert TOKEN not in str(sent.headers)
    assert sent.headers["Authorization"] == (f"Bearer {KEY}" if "KEY" in flags else None)
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize(
    "offer", [None, "Bearer", f"Bearer {KEY}", f"Basic {TOKEN}", "Bearer \xff"]
)
def test_anything_but_the_token_is_401(gateway_with, upstream, offer):
    gateway = gateway_with(*TOKENED, *KEYED)
    response = gateway.post(headers=[("Authorization", offer)] if offer else [])
    assert (response.status, error_of(response)["code"]) == (401, "unauthorized")
    assert (gateway.ended(), upstream.requests) == ((401, "unauthorized"), [])


def test_health_needs_no_token(gateway_with):
    gateway = gateway_with(*TOKENED, *KEYED)
    assert gateway.request("GET", "/healthz").status == 200
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize(
    ("status", "target"),
    [
        *((404, target) for target in ["/", "/v1x/models", "/admin", "//v1/models", "/v1%2fx"]),
        *(
            (400, f"/v1/{rest}")
            for rest in [
                *("..", "../admin", "a/../../admin", "./responses", "%2e%2E/admin", ".%2e/admin"),
                *("..%2fadmin", "%252e%252e/admin", "%25252e%25252e/admin", "..;/admin"),
                *("..\\admin", "a%5c..%5c..%5cadmin", "..%20/admin", "..%00/admin", "..%3f"),
            ]
        ),
    ],
)
def test_no_path_leaves_the_base_url(gateway, upstream, status, target):
    response = gateway.request("GET", target)
    assert (response.status, upstream.requests) == (status, [])
    assert gateway.ended() == (status, error_of(response)["code"])


def test_trace_cannot_echo_a_held_key(gateway_with, upstream):
    gateway = gateway_with(*KEYED)
    assert (gateway.request("TRACE", "/v1/models").status, upstream.requests) == (405, [])
    assert gateway.ended() == (405, "bad_method")


def test_no_target_header_or_redirect_reaches_another_server(gateway, upstream):
    with Upstream() as other:
        host = f"127.0.0.1:{other.server_port}"
        upstream.plays(lambda turn: turn.reply(b"", 307, [("Location", other.url)]))
        headers = [("Host", host), ("X-Forwarded-Host", host), ("X-Original-URL", f"//{host}")]
        for target in f"{other.origin}/v1/models", f"/v1//{host}/", f"/v1/@{host}":
            response = gateway.request("GET", target, headers=headers)
            assert (response.status, response.headers["Location"]) == (307, other.url)
            assert gateway.ended() == (307, "completed")
        assert gateway.post().status == 502
        assert gateway.ended() == (502, "redirected")
        assert other.requests == []
    assert [sent.target[:9] for sent in upstream.requests] == ["/base/v1/"] * 4
    assert not any(host in str(sent.headers) for sent in upstream.requests)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("status", [200, 400])
def test_the_log_has_no_content_query_or_credentials(gateway_with, upstream, path, status):
    gateway = gateway_with(*TOKENED, *KEYED)
    upstream.plays(lambda turn: turn.stream(whole(Chat, "secret"), status=status))
    body = ask(path).replace(b"Hi", b"secret")
    gateway.request("POST", f"{path}?key=secret", body, [("Authorization", f"Bearer {TOKEN}")])
    line = gateway.log()
    assert (line["path"], line["status"]) == (path, status)
    assert not any(word in json.dumps(line) for word in ("secret", KEY, TOKEN))


def test_a_request_that_is_not_http_is_logged_without_being_quoted(gateway):
    with gateway.raw(b"GET /v1/models HTTP/1.1\r\nAuthorization : secret\r\n\r\n") as client:
        assert b" 400 " in read_until(client, b"\r\n")
    line = gateway.log()
    assert (line["status"], line["reason"]) == (400, "bad_http")
    assert "secret" not in json.dumps(line)
