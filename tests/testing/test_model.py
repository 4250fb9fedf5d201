import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import httpx
import pytest

from sse_events import Stream
from sse_events.clients import open_stream, reconnect, resume_headers
from sse_events.llm import AnswerError, AnswerStream, Reason
from sse_events.testing import FakeModel
from tests.testing.sdks import PATHS

CHAT = PATHS["chat"]
STREAMED = {"model": "m", "stream": True}
CAPTURE = b"\xef\xbb\xbf: hi\r\n\r\ndata: 1\n\ndata: 2\r\rdata: unfini"
REASONS = {"cut": Reason.TRUNCATED, "error": Reason.UPSTREAM_ERROR}

each_protocol = pytest.mark.parametrize("protocol", PATHS)


def answer(client, path=CHAT, idle_timeout=60, **request):
    with client.stream("POST", path, json=STREAMED | request) as response:
        return AnswerStream(open_stream(response), idle_timeout=idle_timeout).answer()


def failure(*args, **kwargs):
    with pytest.raises(AnswerError) as raised:
        answer(*args, **kwargs)
    return raised.value


def exchange(model, request):
    with socket.create_connection(("127.0.0.1", httpx.URL(model.url).port), 60) as connection:
        connection.sendall(request)
        return b"".join(iter(lambda: connection.recv(65536), b""))


@each_protocol
@pytest.mark.parametrize("fault", REASONS)
def test_a_fault_comes_after_that_many_deltas_and_is_retryable(model, client, protocol, fault):
    model.reply("One two three", reasoning="Hm.", fault=fault, after=3)
    error = failure(client, PATHS[protocol])
    assert (error.reason, error.partial.text, error.retryable) == (REASONS[fault], "One two", True)


@each_protocol
@pytest.mark.parametrize(("text", "after"), [("", 0), ("One", 0), ("One", 1)])
def test_a_cut_at_either_end_is_still_a_cut(model, client, protocol, text, after):
    model.reply(text, fault="cut", after=after)
    error = failure(client, PATHS[protocol])
    assert (error.reason, error.partial.text) == (Reason.TRUNCATED, text * after)


def test_a_reset_breaks_the_connection_after_the_deltas_have_come(model, client):
    model.reply("One two", fault="reset")
    with client.stream("POST", CHAT, json=STREAMED) as response:
        deltas = iter(AnswerStream(open_stream(response)))
        assert next(deltas).text == "One"
        with pytest.raises(httpx.ReadError):
            next(deltas)


def test_a_lone_surrogate_is_sent_as_an_escape(model, client):
    model.reply("\ud83d")
    assert client.post(PATHS["anthropic"], json={}).json()["content"][0]["text"] == "\ud83d"


@each_protocol
def test_a_stalls_heartbeats_are_no_progress(model, client, protocol):
    model.reply("One two", fault="stall")
    assert failure(client, PATHS[protocol], idle_timeout=0.15).reason == Reason.TIMEOUT


@pytest.mark.parametrize(
    ("protocol", "heartbeat"),
    [
        ("chat", b": ping\n\n"),
        ("responses", b'event: keepalive\ndata: {"type":"keepalive"}\n\n'),
        ("anthropic", b'event: ping\ndata: {"type": "ping"}\n\n'),
        ("gemini", b"\r\n"),
    ],
)
def test_a_stall_goes_on_with_the_heartbeats_of_the_paths_protocol(
    model, client, protocol, heartbeat
):
    model.replay(b"data: 1\n\ndata: 2\n\n", fault="stall", after=1)
    with client.stream("POST", PATHS[protocol]) as response:
        frames = [frame.raw for frame in islice(Stream(response.iter_raw()), 3)]
    assert frames == [b"data: 1\n\n", heartbeat, heartbeat]


@pytest.mark.parametrize(
    ("fault", "error"),
    [("cut", json.JSONDecodeError), ("reset", httpx.ReadError), ("silence", httpx.ReadTimeout)],
)
def test_an_unstreamed_answer_has_faults_too(model, client, fault, error):
    model.reply("One two", fault=fault)
    with pytest.raises(error):
        client.post(CHAT, json={}, timeout=0.2 if fault == "silence" else 60).json()


def test_replies_are_used_in_order_and_the_requests_are_kept(model, client):
    model.reply(status=429, headers={"Retry-After": "7"})
    model.reply("Second")
    refused = client.post(f"{CHAT}?a=1", json={"n": 1}, headers={"X-Key": "k"})
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "7")
    assert [answer(client).text for _ in range(2)] == ["Second", "Hello from the example server!"]
    first, _, _ = model.requests
    assert (first.method, first.path, first.json()) == ("POST", f"{CHAT}?a=1", {"n": 1})
    assert first.headers["x-key"] == "k"


def test_a_request_that_no_model_would_take_leaves_the_answer_queued(model, client):
    model.reply("Kept")
    assert client.post("/v1/embeddings", json={}).status_code == 404
    assert client.post(CHAT, content=b"[").status_code == 400
    assert answer(client).text == "Kept"


def test_each_call_has_its_own_id(model, client):
    for _ in range(2):
        model.reply(calls=[("a", {}), ("a", {})])
    assert len({call.id for _ in range(2) for call in answer(client).calls}) == 4


def test_requests_at_once_each_get_one_reply(model, client):
    texts = [f"Answer {number}" for number in range(20)]
    for text in texts:
        model.reply(text)
    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda _: answer(client).text, texts)) == set(texts)


def test_a_capture_is_sent_byte_for_byte_to_any_path(model, client, tmp_path):
    (tmp_path / "a.sse").write_bytes(CAPTURE)
    model.replay(tmp_path / "a.sse")
    model.replay(CAPTURE, fault="cut", after=2)
    assert client.get("/feed").content == CAPTURE
    assert client.get("/feed").content == b"\xef\xbb\xbf: hi\r\n\r\ndata: 1\n\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fault": "hang"}, "one of cut, reset"),
        ({"after": 1}, "needs a fault"),
        ({"fault": "cut", "after": 3}, "from 0 to 2"),
        ({"fault": "cut", "status": 500}, "without a fault"),
        ({"status": 302}, "400 to 599"),
        ({"status": 500, "headers": {"X": "a\r\nb: c"}}, "line end"),
    ],
)
def test_a_reply_that_cannot_be_sent_is_refused_at_once(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.reply("One two", **options)


def test_leaving_ends_every_connection_and_thread():
    before = set(threading.enumerate())
    with ExitStack() as stack:
        client = stack.enter_context(httpx.Client(verify=False, trust_env=False, timeout=60))
        with FakeModel() as model:
            url, responses = model.url + CHAT, []
            for fault in "stall", "silence":
                asked = client.stream("POST", url, json=STREAMED | {"model": fault})
                responses.append(stack.enter_context(asked))
            client.post(url, json={})  # This connection is left idle.
        assert set(threading.enumerate()) <= before
        for response in responses:
            with pytest.raises(httpx.RemoteProtocolError):
                response.read()


def test_the_delay_comes_before_each_frame():
    with FakeModel(delay=0.02) as model:
        model.replay(b"data: 1\n\n" * 5)
        started = time.monotonic()
        exchange(model, b"GET / HTTP/1.0\r\n\r\n")
        assert time.monotonic() - started >= 0.09


def test_http_1_0_gets_a_body_that_a_close_ends(model):
    model.replay(CAPTURE)
    assert exchange(model, b"GET / HTTP/1.0\r\n\r\n").endswith(b"close\r\n\r\n" + CAPTURE)


def test_a_request_may_be_chunked(model, client):
    for _ in range(2):
        assert client.post(CHAT, content=iter([b'{"model"', b': "429"}'])).status_code == 429


@pytest.mark.parametrize("length", [b"x", b"-1", b"99999999999"])
def test_a_bad_length_is_refused(model, length):
    request = b"POST / HTTP/1.1\r\nContent-Length: %b\r\n\r\n" % length
    assert exchange(model, request).startswith(b"HTTP/1.1 400 ")


@pytest.mark.parametrize(
    ("origin", "allowed"), [("http://localhost:5173", True), ("http://localhost.example", False)]
)
def test_only_a_page_on_this_machine_may_read_it(client, origin, allowed):
    for method in "OPTIONS", "GET":
        response = client.request(method, "/events", headers={"Origin": origin})
        assert response.headers.get("Access-Control-Allow-Origin") == (origin if allowed else None)


@each_protocol
def test_the_models_name_chooses_a_fault(client, protocol):
    error = failure(client, PATHS[protocol].replace("/m:", "/cut:"), model="cut")
    assert (error.reason, error.partial.text) == (Reason.TRUNCATED, "Hello from the")


@each_protocol
def test_the_scripted_model_calls_the_weather_tool_and_reports_its_result(client, protocol):
    tools = [{"name": "get_weather"}]
    first = answer(client, PATHS[protocol], tools=tools)
    [call] = first.calls
    assert (call.name, call.json()) == ("get_weather", {"city": "Paris"})
    field = {"responses": "input", "interactions": "input", "gemini": "contents"}.get(
        protocol, "messages"
    )
    turns = {field: first.history + first.results({call.id: "Sunny"})}
    assert answer(client, PATHS[protocol], tools=tools, **turns).text == "The forecast: Sunny"


def test_the_countdown_resumes_and_ends(model, client):
    def connect(last_event_id):
        request = client.build_request("GET", "/events", headers=resume_headers(last_event_id))
        return client.send(request, stream=True)

    words = [event.data for event in reconnect(connect, delay=0.001)]
    assert words == ["five", "four", "three", "two", "one", "lift-off"]
    assert [request.headers["Last-Event-ID"] for request in model.requests] == [None, "3", "6"]
