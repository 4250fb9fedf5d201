import gzip
import http.client
import time
from contextlib import suppress

import pytest

from sse_events import encode
from tests.gateway.conftest import HASTY
from tests.gateway.process import ask, raw_post, read_until
from tests.gateway.upstream import JSON, SSE, Chat, whole

CHAT = "/v1/chat/completions"


@pytest.mark.parametrize(
    ("method", "target"),
    [
        ("POST", "/v1/messages?beta=true"),
        ("POST", CHAT),
        ("GET", "/v1/responses"),
        ("POST", "/v1/responses/resp_1/cancel"),
        ("DELETE", "/v1/models/org%2Fname%7e..1?a=%2f+b&a=&c"),
        ("PUT", "/v1"),
    ],
)
def test_method_target_status_and_bodies_are_unchanged(gateway, upstream, method, target):
    body = bytes(range(256)) * 5000
    upstream.plays(lambda turn: turn.reply(turn.body[::-1], 207))
    response = gateway.request(method, target, body)
    assert (response.status, response.body) == (207, body[::-1])
    [sent] = upstream.requests
    assert (sent.command, sent.target) == (method, f"/base{target}")
    line = gateway.log()
    assert (line["route"], line["status"], line["stats"]) == ("transparent", 207, None)


def test_a_stream_keeps_every_byte_and_no_part_waits_for_the_next(gateway, upstream):
    parts = [b"\xef\xbb\xbf: hi\r", b"\n\r\nevent: a\rdata: \xff", b"\r\r", b"odd: tail"]

    def script(turn):
        turn.start(headers=[("content-type", "Text/Event-Stream; charset=utf-8")])
        for part in parts:
            turn.send(part)
            upstream.wait_for(part)
        turn.end()

    upstream.plays(script)
    with gateway.open("GET", "/v1/events") as response:
        for part in parts:
            assert response.read(len(part)) == part
            upstream.notes.put(part)
        assert response.read() == b""
    line = gateway.log()
    assert (line["status"], line["reason"]) == (502, "truncated")
    assert (line["stats"]["events"], line["stats"]["discarded_bytes"]) == (1, len(parts[-1]))


def test_the_upstream_gets_the_end_to_end_headers_and_no_others(gateway, upstream):
    kept = [("Authorization", "Bearer sk-own"), ("X-Twice", "1"), ("x-twice", "2")]
    hops = [
        ("Connection", "X-Hop, Upgrade"),
        ("x-hop", "1"),
        ("Upgrade", "h2c"),
        ("TE", "trailers"),
    ]
    others = [("Proxy-Authorization", "Basic eA=="), ("Accept-Encoding", "gzip")]
    gateway.request("POST", "/v1/messages", b"body", kept + hops + others)
    [sent] = upstream.requests
    assert sent.body == b"body"
    assert [(name.lower(), value) for name, value in sent.headers.items()] == [
        ("host", f"127.0.0.1:{upstream.server_port}"),
        *((name.lower(), value) for name, value in kept),
        ("accept-encoding", "identity"),
        ("content-length", "4"),
    ]
    assert gateway.ended() == (200, "completed")


def test_the_client_gets_the_end_to_end_headers_and_no_cookie_is_kept(gateway, upstream):
    kept = [*JSON, ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Server", "s"), ("Date", "d")]
    hops = [("Connection", "x-hop"), ("X-Hop", "1"), ("Keep-Alive", "timeout=5")]
    upstream.plays(lambda turn: turn.reply(headers=kept + hops))
    for _ in range(2):
        headers = gateway.request("GET", "/v1/models").getheaders()
        added = [("Content-Length", "2"), ("X-Gateway-Request-Id", gateway.log()["id"])]
        assert headers == kept + added
    assert "Cookie" not in upstream.requests[1].headers


def test_a_long_header_goes_both_ways(gateway, upstream):
    token = "x" * 20_000
    upstream.plays(lambda turn: turn.reply(headers=[("X-Token", turn.headers["X-Token"])]))
    assert gateway.request("GET", "/v1/x", headers=[("X-Token", token)]).headers["X-Token"] == token
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize("value", [b"a\x01b", b"caf\xe9"])
def test_a_header_that_cannot_go_on_as_it_is_costs_only_itself(gateway, upstream, value):
    answer = b"HTTP/1.1 200 OK\r\nX-Odd: %b\r\nContent-Length: 2\r\n\r\n{}" % value
    upstream.plays(lambda turn: turn.wfile.write(answer))
    response = gateway.request("GET", "/v1/models")
    assert (response.body, response.headers["X-Odd"]) == (b"{}", None)
    assert gateway.ended() == (200, "completed")


def test_responses_without_a_body_leave_the_connection_usable(gateway, upstream):
    scripts = [
        ("HEAD", lambda turn: turn.reply(b"12345", headers=SSE), 200, "5"),
        ("DELETE", lambda turn: turn.head(204, []), 204, None),
        ("GET", lambda turn: turn.head(304, SSE), 304, None),
        ("GET", lambda turn: turn.reply(b""), 200, "0"),
    ]
    with gateway.connect() as client:
        for method, script, status, length in scripts:
            upstream.plays(script)
            client.request(method, "/v1/files/1")
            response = client.getresponse()
            assert (response.status, response.headers["Content-Length"]) == (status, length)
            assert (response.read(), response.will_close) == (b"", False)
            assert gateway.ended() == (status, "completed")


def test_compressed_bodies_stay_compressed_both_ways(gateway, upstream):
    asked, answered = gzip.compress(ask(CHAT)), gzip.compress(whole(Chat))
    gzipped = [("Content-Encoding", "gzip")]
    upstream.plays(lambda turn: turn.stream(answered, headers=SSE + gzipped))
    response = gateway.request("POST", CHAT, asked, gzipped)
    assert (response.body, response.headers["Content-Encoding"]) == (answered, "gzip")
    [sent] = upstream.requests
    assert (sent.body, sent.headers["Content-Encoding"]) == (asked, "gzip")
    assert gateway.ended() == (200, "completed")


@pytest.mark.parametrize(
    ("framing", "body", "reason"),
    [
        ([*JSON, ("Content-Length", 99)], b"{", "broken"),
        ([*JSON, ("Transfer-Encoding", "chunked")], b"1\r\n{\r\n", "broken"),
        (SSE, encode("whole") + encode("half")[:-3], "truncated"),
        (SSE, Chat.opening + Chat.text("Hello"), "truncated"),
        ([], Chat.opening + Chat.text("Hello"), "truncated"),
        ([], b"", "truncated"),
    ],
    ids=[
        "length",
        "chunked",
        "closed-inside-a-frame",
        "closed-before-the-terminal",
        "no-label",
        "no-label-and-no-byte",
    ],
)
def test_a_broken_body_never_ends_cleanly(gateway, upstream, framing, body, reason):
    upstream.plays(lambda turn: (turn.head(200, framing), turn.wfile.write(body), turn.hang_up()))
    with pytest.raises(http.client.IncompleteRead) as caught:
        gateway.post(CHAT)
    assert caught.value.partial == (b"{" if reason == "broken" else body)
    assert gateway.ended() == (502, reason)


@pytest.mark.parametrize("label", [None, "application/json", "text/plain"])
@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([Chat.opening, Chat.text("Hello")], "truncated"),
        ([b"\xef\xbb\xbf\r\nda", Chat.opening[2:-9]], "truncated"),
        ([b": hi\n\n", Chat.opening, Chat.error], "upstream_error"),
        ([whole(Chat)], "completed"),
        ([b'{"data": "not a stream"}'], "completed"),
        ([b"data was spoken"], "completed"),
    ],
    ids=range(6),
)
def test_a_stream_is_known_by_its_start_whatever_its_label(gateway, upstream, label, parts, reason):
    def script(turn):
        turn.start(headers=[("Content-Type", label)] if label else [])
        for part in parts:
            turn.send(part)
            upstream.wait_for(part)
        turn.end()

    upstream.plays(script)
    with gateway.open("POST", CHAT, ask(CHAT)) as response:
        for part in parts:
            assert response.read(len(part)) == part
            upstream.notes.put(part)
        assert response.read() == b""
    assert gateway.ended()[1] == reason


@pytest.mark.parametrize("body", [b"", b": PROCESSING\n\n"])
@pytest.mark.parametrize(
    ("path", "ending"), [(CHAT, (502, "truncated")), ("/v1/feed", (200, "completed"))]
)
def test_a_stream_with_no_event_is_cut_where_an_answer_is_due(
    gateway, upstream, body, path, ending
):
    upstream.plays(lambda turn: turn.reply(body, headers=[("Content-Type", "text/event-stream")]))
    gateway.request("POST", path, ask(CHAT))
    assert gateway.ended() == ending


def test_a_stored_file_that_looks_like_a_stream_is_not_one(gateway, upstream):
    upstream.plays(lambda turn: turn.reply(b"id: 1\n", headers=[("Content-Type", "text/yaml")]))
    gateway.request("GET", "/v1/files/1/content")
    assert gateway.ended() == (200, "completed")


def test_a_whole_stream_may_end_by_closing(gateway, upstream):
    upstream.plays(
        lambda turn: (turn.head(200, SSE), turn.wfile.write(whole(Chat)), turn.hang_up())
    )
    assert gateway.post(CHAT).body == whole(Chat)
    assert gateway.ended() == (200, "completed")


def test_a_break_is_a_reset_to_an_http_1_0_client(gateway, upstream):
    upstream.plays(lambda turn: (turn.start(b"sign"), upstream.wait_for("read"), turn.hang_up()))
    with gateway.raw(raw_post(CHAT, ask(CHAT), version="1.0")) as client:
        read_until(client, b"sign")
        upstream.notes.put("read")
        with pytest.raises(ConnectionResetError):
            client.recv(1)
    assert gateway.ended() == (502, "broken")


def test_a_silent_body_that_is_not_a_stream_times_out(gateway_with, upstream):
    gateway = gateway_with(*HASTY)
    upstream.plays(lambda turn: (turn.start(b"{", headers=JSON), turn.hold()))
    with pytest.raises(http.client.IncompleteRead):
        gateway.request("GET", "/v1/models")
    assert gateway.ended() == (504, "timeout")


def test_health_is_answered_locally(gateway, upstream):
    assert gateway.request("GET", "/healthz").body == b'{"status":"ok"}'
    line = gateway.log()
    assert (line["route"], line["status"], upstream.requests) == ("local", 200, [])


@pytest.mark.parametrize(
    ("path", "headers", "beat", "ending"),
    [
        ("/v1/feed", SSE, b": alive\n\n", (200, "completed")),
        (CHAT, JSON, b"\n \n", (504, "timeout")),
    ],
    ids=["a-feed", "an-answer-in-one-body"],
)
def test_heartbeats_keep_only_a_feed_open(gateway_with, upstream, path, headers, beat, ending):
    def script(turn):
        turn.start(headers=headers)
        for _ in range(35 if ending[0] == 200 else 1000):
            turn.send(beat)
            time.sleep(0.02)
        turn.end()

    gateway = gateway_with(*HASTY)
    upstream.plays(script)
    with suppress(http.client.IncompleteRead):
        gateway.request("POST", path, ask(CHAT))
    assert gateway.ended() == ending
