import http.client
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from sse_events import Assembler, encode
from tests.gateway.conftest import HASTY
from tests.gateway.process import Gateway, ask, error_of, raw_post, read_until
from tests.gateway.upstream import PATIENCE, Chat, whole

CONVERTED, TRANSPARENT = "/v1/responses", "/v1/chat/completions"
both_routes = pytest.mark.parametrize("path", [CONVERTED, TRANSPARENT])
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")


def flood(turn):
    """Send until the gateway stops reading, note how much that was, and wait for it to close."""
    part, sent = Chat.text("x" * 50_000), 0
    turn.start(Chat.opening)
    turn.connection.settimeout(0.5)
    try:
        while sent < 60_000_000:
            turn.send(part)
            sent += len(part)
    except TimeoutError:
        turn.connection.settimeout(PATIENCE)
    turn.server.notes.put(sent)
    turn.hold()


def test_an_unreachable_upstream_is_502_and_the_log_says_why():
    with socket.socket() as bound:  # It holds a port, and does not listen.
        bound.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound.getsockname()[1]}"
        with Gateway(f"http://{address}/v1") as gateway:
            for path in CONVERTED, TRANSPARENT:
                response = gateway.post(path)
                assert (response.status, error_of(response)["code"]) == (502, "unreachable")
                line = gateway.log()
                assert (line["status"], line["upstream_status"]) == (502, None)
                assert address in line["detail"]


@both_routes
def test_an_upstream_that_never_answers_is_504(gateway_with, upstream, path):
    gateway = gateway_with(*HASTY)
    upstream.plays(lambda turn: turn.hold())
    response = gateway.post(path)
    assert (response.status, error_of(response)["code"]) == (504, "timeout")
    assert gateway.ended() == (504, "timeout")
    upstream.wait_for("closed")


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0\r\n\r\n"])
def test_an_upstream_that_gives_no_http_is_502_and_is_not_asked_twice(gateway, upstream, answer):
    upstream.plays(lambda turn: (turn.wfile.write(answer), turn.hang_up()))
    assert (gateway.post().status, len(upstream.requests)) == (502, 1)
    assert gateway.ended() == (502, "broken")


@both_routes
def test_a_client_that_leaves_while_uploading_is_499(gateway, upstream, path):
    with gateway.raw(raw_post(path, b"{", "Expect: 100-continue", length=99)) as client:
        read_until(client, b"Continue\r\n\r\n")
    assert (gateway.ended(), upstream.requests) == ((499, "cancelled"), [])


def test_a_client_that_leaves_as_soon_as_it_has_asked_is_499(gateway):
    for _ in range(30):
        gateway.raw(raw_post(CONVERTED, b"{", length=99)).close()
    assert [gateway.ended() for _ in range(30)] == [(499, "cancelled")] * 30


@both_routes
@pytest.mark.parametrize("started", [False, True], ids=["before-headers", "after-headers"])
def test_a_client_that_leaves_while_waiting_closes_the_upstream(gateway, upstream, path, started):
    upstream.plays(lambda turn: (started and turn.start(Chat.opening), turn.hold()))
    with gateway.raw(raw_post(path, ask(path, stream=False))):
        upstream.wait_for("holding")
    upstream.wait_for("closed")
    assert gateway.ended() == (499, "cancelled")


@both_routes
def test_a_client_that_leaves_after_the_terminal_has_succeeded(gateway, upstream, path):
    upstream.plays(lambda turn: (turn.start(whole(Chat)), turn.hold()))
    with gateway.raw(raw_post(path, ask(path))) as client:
        read_until(client, b"response.completed" if path == CONVERTED else b"[DONE]")
    upstream.wait_for("closed")
    assert gateway.ended() == (200, "completed")


@both_routes
def test_a_stalled_client_stalls_the_upstream(gateway, upstream, path):
    upstream.plays(flood)
    with gateway.raw(raw_post(path, ask(path))):
        assert upstream.notes.get(timeout=PATIENCE) < 30_000_000  # Four socket buffers, mostly.
    upstream.wait_for("closed")
    assert gateway.ended() == (499, "cancelled")


def test_a_stalled_client_is_not_a_silent_upstream_and_loses_nothing_to_a_break(
    gateway_with, upstream
):
    gateway, part = gateway_with(*HASTY), encode("x" * 50_000)
    upstream.plays(lambda turn: (turn.start(*[part] * 300), turn.hang_up()))
    with gateway.open("GET", "/v1/events") as response:
        threading.Event().wait(0.6)
        with pytest.raises(http.client.IncompleteRead) as caught:
            response.read()
    assert len(caught.value.partial) == len(part) * 300
    assert gateway.ended() == (502, "broken")


@both_routes
@pytest.mark.parametrize("leaves", [False, True], ids=["client-waits", "client-leaves"])
def test_a_connection_whose_body_ends_just_after_the_terminal_is_reused(
    gateway, upstream, path, leaves
):
    upstream.plays(lambda turn: (turn.start(whole(Chat)), upstream.wait_for("read"), turn.end()))
    for _ in range(4):
        with gateway.raw(raw_post(path, ask(path))) as client:
            read_until(client, b"response.completed" if path == CONVERTED else b"[DONE]")
            if leaves:
                client.close()
            threading.Event().wait(0.01)
            upstream.notes.put("read")
            assert gateway.ended() == (200, "completed")
    closed = [sent for sent in upstream.requests if sent.connection.fileno() < 0]
    assert len(closed) <= 1  # A busy machine can miss the wait for the end once.


def test_a_pooled_connection_that_the_upstream_closed_is_not_used(gateway, upstream):
    upstream.plays(lambda turn: (turn.stream(whole(Chat)), turn.hang_up(), turn.hold()))
    for _ in range(3):
        assert gateway.post().status == 200
        assert gateway.ended() == (200, "completed")
        upstream.wait_for("closed")


def test_requests_do_not_queue_for_a_connection(gateway, upstream):
    count = 110  # aiohttp's default is 100.
    upstream.plays(lambda turn: turn.hold())
    with ExitStack() as clients:
        for _ in range(count):
            clients.enter_context(gateway.raw(raw_post(CONVERTED, ask())))
            upstream.wait_for("holding")
    assert {gateway.ended() for _ in range(count)} == {(499, "cancelled")}


@needs_signals
def test_sigterm_lets_a_stream_finish_and_takes_no_new_request(upstream):
    def script(turn):
        turn.start(Chat.opening)
        upstream.wait_for("stopping")
        turn.send(Chat.text("Hello"), Chat.ending(), b"")

    upstream.plays(script)
    with Gateway(upstream.url, "--grace-period", "600") as gateway, gateway.connect() as idle:
        idle.request("GET", "/healthz")
        idle.getresponse().read()
        with gateway.open("POST", CONVERTED, ask()) as response:
            gateway.stop()
            with pytest.raises(ConnectionRefusedError):
                gateway.raw(b"")
            assert idle.sock.recv(1) == b""  # Or a load balancer would send its next request here.
            upstream.notes.put("stopping")
            assert Assembler().feed(response.read())[-1].event == "response.completed"
        assert gateway.process.wait(PATIENCE) == 0
        assert [gateway.ended()[0] for _ in range(2)] == [200, 200]


@needs_signals
@pytest.mark.parametrize("started", [False, True], ids=["before-headers", "after-headers"])
def test_after_sigterm_a_connection_closes_with_its_request(upstream, started):
    def script(turn):
        if started:
            turn.start(Chat.opening)
        asked.set()
        upstream.wait_for("stopping")
        (turn.send if started else turn.start)(Chat.text("Hello"), Chat.ending(), b"")

    asked = threading.Event()
    upstream.plays(lambda turn: (turn.start(), turn.hold()))
    with (
        Gateway(upstream.url, "--grace-period", "600") as gateway,
        gateway.open("POST", CONVERTED, ask()),  # It keeps the gateway running.
    ):
        upstream.plays(script)
        with gateway.raw(raw_post(CONVERTED, ask())) as client:
            assert asked.wait(PATIENCE)
            answer = read_until(client, b"response.created") if started else b""
            gateway.stop()
            upstream.notes.put("stopping")
            answer += b"".join(iter(lambda: client.recv(65536), b""))
        assert b"response.completed" in answer
        assert answer.endswith(b"\r\n0\r\n\r\n")
        assert (b"Connection: close" in answer) is not started
        assert gateway.ended() == (200, "completed")
        assert gateway.lines.empty()  # The other request has not ended.


@needs_signals
@pytest.mark.parametrize("grace", ["0.1", "600"], ids=["grace-ends", "second-signal"])
def test_after_the_grace_period_each_request_fails_in_its_own_way(upstream, grace):
    with Gateway(upstream.url, "--grace-period", grace) as gateway, ThreadPoolExecutor() as pool:
        upstream.plays(lambda turn: turn.hold())
        waiting = pool.submit(gateway.post)
        upstream.wait_for("holding")
        upstream.plays(lambda turn: (turn.start(Chat.opening), turn.hold()))
        with (
            gateway.open("POST", CONVERTED, ask()) as converted,
            gateway.open("POST", TRANSPARENT, ask(TRANSPARENT)) as transparent,
            gateway.raw(raw_post(CONVERTED, b"{", "Expect: 100-continue", length=9)) as uploading,
        ):
            read_until(uploading, b"Continue\r\n\r\n")
            gateway.stop()
            if grace == "600":
                gateway.process.terminate()
            last = json.loads(Assembler().feed(converted.read())[-1].data)
            assert "shut down" in last["response"]["error"]["message"]
            with pytest.raises(http.client.IncompleteRead):
                transparent.read()
            assert read_until(uploading, b"}}").startswith(b"HTTP/1.1 503")
        assert error_of(waiting.result())["code"] == "shutdown"
        assert gateway.process.wait(PATIENCE) == 0
        endings = sorted(gateway.ended() for _ in range(4))
        assert endings == [(502, "shutdown")] * 2 + [(503, "shutdown")] * 2
    assert gateway.lines.empty()


@needs_signals
def test_a_stalled_client_cannot_hold_up_the_exit(upstream):
    upstream.plays(flood)
    with Gateway(upstream.url, "--grace-period", "0") as gateway:
        with gateway.raw(raw_post(CONVERTED, ask())):
            upstream.wait_for("holding")
            gateway.stop()
            assert gateway.process.wait(PATIENCE) == 0
        assert gateway.ended() == (502, "shutdown")
