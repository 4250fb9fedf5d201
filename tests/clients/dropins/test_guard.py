"""The guard's rules, on bodies of httpx and httpx2. test_guarded_sdks.py has the real SDKs."""

import asyncio
import gzip
import itertools
import json
import pickle
import sys
import threading
from contextlib import nullcontext

import httpx
import httpx2
import httpx_sse
import pytest

from sse_events import AsyncStream, IncompleteStreamError, Stream, encode
from sse_events.clients import aopen_stream, install, open_stream, uninstall
from sse_events.clients._dropins import _guarded
from sse_events.llm import AnswerError, AnswerStream, AsyncAnswerStream, ChatToResponses, pump
from tests.clients.server import SSE, Reply, http2_heartbeats
from tests.shared import shared_files
from tests.twins import collect, entered, on_loop, settle


def chat(delta, finish_reason=None, index=0):
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
    return encode(json.dumps({"object": "chat.completion.chunk", "choices": [choice]}))


def typed(kind, **fields):
    return encode(json.dumps({"type": kind, **fields}), kind)


def gemini(text, **fields):
    return encode(json.dumps({"candidates": [{"content": {"parts": [{"text": text}]}, **fields}]}))


HALF = chat({"role": "assistant"}) + chat({"content": "a"})
STOP, DONE, HEARTBEAT = chat({}, "stop"), encode("[DONE]"), b": ping\n\n"
ERROR = encode('{"error": {"message": "no"}}')
HALF_RESPONSE = typed("response.created", response={}) + typed(
    "response.output_text.delta", delta="a"
)
COMPLETED = typed("response.completed", response={"status": "completed"})
HALF_MESSAGE = typed("message_start", message={}) + typed(
    "content_block_start", index=0, content_block={"type": "text", "text": "a"}
)
END_TURN = typed("message_delta", delta={"stop_reason": "end_turn"})
GEMINI = gemini("a") + gemini("b", finishReason="STOP")
ASKED = httpx.Request("POST", "http://127.0.0.1/v1/chat/completions")

each_kind = pytest.mark.parametrize("kind", ["sync", "asyncio"])
each_http = pytest.mark.parametrize("http", [httpx, httpx2], ids=lambda http: http.__name__)


@pytest.fixture(autouse=True)
def _installed():
    install("httpx")


def responding(chunks, http=httpx, kind="sync", headers=SSE, **options):
    async def arriving():
        for chunk in chunks:
            yield chunk

    content = iter(chunks) if kind == "sync" else arriving()
    return http.Response(options.pop("status", 200), headers=headers, content=content, **options)


def read(chunks, **options):
    """The bytes that a reader gets, and the error after them."""
    got = bytearray()
    try:
        for chunk in responding(chunks, **options).iter_bytes():
            got += chunk
    except httpx.TransportError as error:
        return got, error
    return got, None


def split(body, size):
    return [body[start : start + size] for start in range(0, len(body), size)]


UNTOUCHED = {
    "a finish reason and no [DONE]": HALF + STOP,
    "[DONE] and no blank line": (HALF + STOP + DONE)[:-2],
    "a token limit": HALF + chat({}, "length"),
    "[DONE] as text": HALF + chat({"content": "\ndata: [DONE]\n\n"}) + STOP + DONE,
    "[DONE] in a comment": HALF + b": data: [DONE]%b\n\n" % (b" " * 40) + STOP,
    "a stop reason and no message_stop": HALF_MESSAGE + END_TURN,
    "message_stop and no blank line": (HALF_MESSAGE + END_TURN + typed("message_stop"))[:-2],
    "half a comment after the end": HALF_RESPONSE + COMPLETED + b": pi",
    "Gemini's end and no blank line": GEMINI[:-2],
    "another kind": encode('{"jsonrpc": "2.0"}') + encode("a"),
    "another kind, with an error": encode('{"jsonrpc": "2.0", "error": {"message": "no"}}'),
    "another kind, cut in a frame": encode("a") + b"data: b",
    "Google ADK's": encode('{"content": {"parts": []}, "author": "a", "usageMetadata": {}}'),
    "nothing": b"",
}
RAISING = {
    "cut between frames": HALF,
    "cut in a frame": HALF[:-9],
    "cut before a heartbeat": HALF + HEARTBEAT,
    "CRLF and a BOM": b"\xef\xbb\xbf" + HALF.replace(b"\n", b"\r\n"),
    "an end that the SDK would drop": (HALF_RESPONSE + COMPLETED)[:-1],
    "last words that the SDK would drop": (HALF + chat({"content": "b"}, "stop"))[:-2],
    "one choice of two": HALF + chat({"content": "b"}, index=1) + STOP,
    "Gemini's, cut in its last frame": GEMINI[:-4],
    "Gemini's, cut after the STOP of its code": GEMINI + gemini("c"),
    "a reported error": HALF + ERROR,
    "an error with no blank line": HALF + ERROR[:-2],
    "an error field": HALF + b'error: {"message":"x"}\n\n',
    "an error on a bare line": HALF + b'{"error": {"code": 503, "message": "no"}}\n',
    "an error, and the failed response after it": (
        HALF_RESPONSE + typed("error", message="no") + typed("response.failed", response={})
    ),
    "message_stop and no stop reason": (
        typed("message_start", message={"stop_reason": None}) + typed("message_stop")
    ),
    "a second answer": HALF_MESSAGE + HALF_MESSAGE + END_TURN + typed("message_stop"),
}


@pytest.mark.parametrize("body", UNTOUCHED.values(), ids=UNTOUCHED)
def test_a_whole_answer_and_any_other_stream_are_untouched(body):
    assert [read(split(body, size)) for size in (1, 7, 10_000)] == [(body, None)] * 3


@pytest.mark.parametrize("body", RAISING.values(), ids=RAISING)
def test_a_cut_or_failed_answer_raises_after_every_byte(body):
    for size in 1, 7, 10_000:
        got, error = read(split(body, size))
        assert got == body
        assert isinstance(error, IncompleteStreamError)
        assert isinstance(error, httpx.RemoteProtocolError)


@pytest.mark.parametrize(
    "body",
    [HALF, HALF_RESPONSE, HALF + ERROR, HALF + chat({"content": "\ndata: [DONE]\n\n"})],
    ids=["chat", "responses", "an error", "[DONE] as text"],
)
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("done", [DONE, DONE[:-1], b"data:  [DONE] \n\n"])
def test_a_reader_that_would_stop_at_done_never_gets_it_after_half_an_answer(body, end, done):
    body, done = body.replace(b"\n", end), done.replace(b"\n", end)
    whole = body + done
    for cut in range(len(body) - 2, len(whole) + 1):
        for chunks in [whole[:cut], whole[cut:]], [body, *split(done, cut - len(body) + 3)]:
            got, error = read(chunks)
            assert isinstance(error, IncompleteStreamError)
            assert got.startswith(body)
            assert b"[DONE]" not in got[len(body) :]


def test_a_split_done_is_found_after_the_shortcut_has_taken_over():
    words = [chat({"content": "a"})] * 100
    for cut in range(len(DONE)):
        got, error = read([HALF, *words, words[0] + DONE[:cut], DONE[cut:-1], b"\n"])
        assert (b"[DONE]" in got, isinstance(error, IncompleteStreamError)) == (False, True)


@pytest.mark.parametrize(
    "path",
    shared_files(
        *(f"streams/{api}/*.sse" for api in ("chat", "responses", "anthropic", "gemini")),
    ),
)
def test_a_recording_raises_just_where_an_answer_fails(path):
    body = path.read_bytes()
    try:
        has_failed = not AnswerStream(Stream([body])).answer()
    except AnswerError:
        has_failed = True
    assert (read(split(body, 4096))[1] is not None) == has_failed


@pytest.mark.slow
def test_a_whole_answer_with_a_huge_frame_is_untouched_and_half_of_one_raises():
    huge = chat({"content": "a" * 17 * 2**20})
    assert read([HALF, huge, STOP])[1] is None
    assert isinstance(read([HALF, huge, HALF[-90:]])[1], IncompleteStreamError)


@pytest.mark.slow
def test_an_answer_that_is_too_large_to_judge_is_not_called_whole():
    _, error = read([HALF, b"data: " + b" " * 65 * 2**20, b"\n\n", STOP, DONE])
    assert ("over the size limit" in str(error), error.retryable) == (True, False)


@pytest.mark.parametrize(
    ("body", "text", "code", "retryable"),
    [
        (HALF, "the stream ended before its final frame", None, True),
        (HALF + ERROR, "the answer failed: 'no'", None, True),
        (
            HALF + encode('{"error": {"message": "Pay\\nup", "code": "insufficient_quota"}}'),
            r"the answer failed: 'Pay\nup'",
            "insufficient_quota",
            False,
        ),
    ],
)
def test_the_error_says_what_happened_even_once_pickled(body, text, code, retryable):
    _, error = read([body], request=httpx.Request("POST", "http://127.0.0.1/a"))
    pickled = pickle.dumps(error)
    assert b"sse_events.clients." not in pickled
    for each in error, pickle.loads(pickled):
        assert (type(each), str(each), each.request.url.path) == (type(error), text, "/a")
        assert (each.code, each.retryable, each.discarded_bytes) == (code, retryable, 0)


@each_http
@each_kind
@pytest.mark.parametrize("view", ["raw", "bytes", "text", "lines"])
@on_loop
async def test_every_way_to_read_raises_until_the_last_host_is_uninstalled(http, kind, view):
    def pieces(body=HALF, **headers):
        response = responding([body], http, kind, SSE | headers)
        return collect(getattr(response, f"{'' if kind == 'sync' else 'a'}iter_{view}")())

    install("httpx_sse")
    uninstall("httpx")
    with pytest.raises(http.RemoteProtocolError):
        await pieces()
    with nullcontext() if view == "raw" else pytest.raises(http.RemoteProtocolError):
        await pieces(gzip.compress(HALF), **{"Content-Encoding": "gzip"})
    uninstall("httpx_sse")
    assert await pieces()


@pytest.mark.parametrize(
    ("method", "path", "status", "body", "is_cut"),
    [
        ("POST", "/v1/chat/completions?api-version=1", 200, b"", True),
        ("POST", "/v1/chat/completions", 200, HALF[:20], True),
        ("POST", "/v1/chat/completions", 200, DONE, True),
        ("POST", "/v1/messages", 200, typed("ping"), True),
        ("POST", "/v1/models/claude:streamRawPredict", 200, b"", True),
        ("POST", "/v1/chat/completions", 200, b'{"error": {"message": "no"}}', True),
        ("POST", "/v1/chat/completions", 429, HALF + ERROR, False),
        ("POST", "/surveys/responses", 200, encode("another kind"), False),
        ("GET", "/surveys/responses", 200, b"", False),
        ("POST", "/mcp", 200, b"", False),
    ],
)
def test_the_request_tells_if_a_stream_with_no_answer_is_cut(method, path, status, body, is_cut):
    request = httpx.Request(method, f"http://127.0.0.1{path}")
    assert (read([body], status=status, request=request)[1] is not None) == is_cut


def test_the_content_type_decides_and_may_come_twice():
    assert read([HALF], headers={"Content-Type": "text/plain"}) == (HALF, None)
    assert read([HALF], headers=[*SSE.items()] * 2)[1]


def test_the_latest_call_turns_it_on_or_off():
    assert install("httpx", strict=False) == []
    assert read([HALF]) == (HALF, None)
    assert install("httpx") == []
    assert read([HALF])[1]


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_bad_idle_timeout_is_refused(seconds):
    with pytest.raises(ValueError, match="idle_timeout must be above 0 seconds, or None"):
        install("httpx", idle_timeout=seconds)


def test_it_needs_no_library_to_guard(monkeypatch):
    uninstall()
    for name in "httpx", "httpx2", "google.genai._api_client":
        monkeypatch.setitem(sys.modules, name, None)
    install()
    assert read([HALF]) == (HALF, None)


def test_a_response_that_was_guarded_can_be_pickled():
    response = responding([HALF, STOP])
    assert response.read() == pickle.loads(pickle.dumps(response)).content


class Clock:
    now = 0.0

    def paced(self, chunks, seconds):
        for chunk in chunks:
            self.now += seconds
            yield chunk


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_guarded, "monotonic", lambda: clock.now)
    return clock


def forever(first, chunk):
    return itertools.chain([first], itertools.repeat(chunk, 1000))


def arguments(text):
    return chat({"tool_calls": [{"index": 0, "function": {"arguments": text}}]})


@each_kind
@pytest.mark.parametrize(
    ("first", "filler"),
    [
        (HALF, HEARTBEAT),
        (HALF, chat({"content": ""})),
        (HALF + arguments("{"), arguments(" \n")),
        (HALF_MESSAGE, typed("ping")),
        (HALF_RESPONSE, typed("keepalive")),
        (gemini("a"), b"\n"),
    ],
    ids=["comments", "empty deltas", "white space", "pings", "keep-alives", "blank lines"],
)
@on_loop
async def test_by_default_ten_minutes_of_heartbeats_are_a_timeout(kind, first, filler, clock):
    threads = threading.active_count()
    response, got = responding(clock.paced(forever(first, filler), 60), kind=kind), []
    with pytest.raises(httpx.ReadTimeout, match="the answer did not move for 600 s"):
        await collect(response.iter_bytes() if kind == "sync" else response.aiter_bytes(), got)
    assert (got, response.is_closed) == ([first] + [filler] * 10, True)
    assert threading.active_count() <= threads


@pytest.mark.parametrize(
    ("first", "filler", "last"),
    [
        (HALF, chat({"content": "a"}), STOP),
        (HALF, chat({"audio": {"data": "AAAA"}}), STOP),
        (
            HALF_RESPONSE,
            typed("response.shell_call_output_content.delta", delta={"stdout": "a"}),
            COMPLETED,
        ),
        (encode("a feed"), HEARTBEAT, b""),
        (HEARTBEAT, HEARTBEAT, b""),
    ],
    ids=["text", "audio", "a tool's output", "a feed", "a feed with no event yet"],
)
def test_a_slow_answer_and_a_quiet_feed_never_time_out(first, filler, last, clock):
    chunks = [first, *[filler, HEARTBEAT] * 100, last]
    assert read(clock.paced(chunks, 500)) == (b"".join(chunks), None)


def test_an_answer_that_is_waiting_behind_a_late_heartbeat_is_no_stall(clock):
    chunks = itertools.chain([HALF], clock.paced([HEARTBEAT], 5000), [HEARTBEAT] * 9, [STOP])
    assert read(chunks)[1] is None


def test_none_waits_for_ever(clock):
    install("httpx", idle_timeout=None)
    assert read(clock.paced([*forever(HALF, HEARTBEAT), STOP], 500))[1] is None


def test_the_time_that_the_caller_takes_does_not_count(clock):
    chunks = [HALF, *[HEARTBEAT] * 5, STOP]
    assert list(clock.paced(responding(chunks).iter_bytes(), 5000)) == chunks


def test_a_stall_after_a_whole_answer_ends_the_body(clock):
    got, error = read(clock.paced(forever(HALF + STOP, HEARTBEAT), 60), request=ASKED)
    assert (got, error) == (HALF + STOP + HEARTBEAT * 10, None)


def test_heartbeats_after_an_error_do_not_hold_it_back(clock):
    got, error = read(clock.paced(forever(HALF + ERROR, HEARTBEAT), 0.5))
    assert (got, str(error)) == (HALF + ERROR + HEARTBEAT * 2, "the answer failed: 'no'")


@pytest.mark.parametrize("failure", [httpx.ReadError("reset"), httpx.ReadTimeout("silence")])
def test_the_clients_own_error_stays_unless_the_answer_was_whole(failure):
    def failing(body, error=failure):
        yield body
        raise error

    for body in HALF, HALF + ERROR, encode("a feed"):
        assert read(failing(body), request=ASKED) == (body, failure)
    assert read(failing(HALF + STOP), request=ASKED) == (HALF + STOP, None)
    with pytest.raises(KeyError):
        read(failing(HALF + STOP, KeyError("a bug in a transport")), request=ASKED)


@pytest.mark.parametrize("answer", [HALF + STOP, HALF_RESPONSE + COMPLETED])
def test_an_agents_stream_does_not_end_with_its_first_answer(answer, clock):
    request = httpx.Request("POST", "http://127.0.0.1/agent")
    chunks = [answer, *[HEARTBEAT] * 20, answer]
    assert read(clock.paced(chunks, 60), request=request) == (b"".join(chunks), None)

    def reset():
        yield answer
        raise httpx.ReadError("reset")

    assert type(read(reset(), request=request)[1]) is httpx.ReadError


@each_http
@each_kind
@on_loop
async def test_a_stall_over_http2_is_a_timeout(http, kind):
    install("httpx", idle_timeout=0.05)
    make = http.Client if kind == "sync" else http.AsyncClient
    with http2_heartbeats(HALF) as url:
        async with entered(make(http1=False, http2=True, verify=False)) as client:
            with pytest.raises(http.ReadTimeout, match="did not move"):
                await settle(client.post(url))


@each_http
@each_kind
@on_loop
async def test_a_stall_frees_its_connection(http, kind, server):
    install("httpx", idle_timeout=0.02)
    url = server.script(Reply([HALF, *[0.01, HEARTBEAT] * 2000]), Reply([HALF, STOP]))
    make = http.Client if kind == "sync" else http.AsyncClient
    async with entered(make(limits=http.Limits(max_connections=1), verify=False)) as client:
        with pytest.raises(http.ReadTimeout, match="did not move"):
            await settle(client.post(url))
        install("httpx")
        assert (await settle(client.post(url))).content == HALF + STOP
    assert len(set(server.peers)) == 2


def test_httpx_sse_raises_too():
    install("httpx_sse")
    with pytest.raises(httpx.RemoteProtocolError):
        list(httpx_sse.EventSource(responding([HALF])).iter_sse())


def our_results(body):
    """What each of our own readers makes of a body from httpx."""

    async def answer(stream):
        try:
            return (await settle(stream.answer())).text
        except AnswerError as error:
            return error.reason, str(error), error.partial.text, type(error.__cause__)

    async def relayed(response):
        async for chunk in response.aiter_bytes():
            yield chunk

    async def results():
        def later():
            return responding([body], kind="asyncio")

        relay = ChatToResponses()
        await collect(pump(relay, relayed(later())))
        return [
            [frame.raw for frame in open_stream(responding([body]))],
            [frame.raw async for frame in await aopen_stream(later())],
            await answer(AnswerStream(open_stream(responding([body])))),
            await answer(AnswerStream(Stream(responding([body]).iter_bytes()))),
            await answer(AsyncAnswerStream(await aopen_stream(later()))),
            await answer(AsyncAnswerStream(AsyncStream(later().aiter_bytes()))),
            relay.outcome,
        ]

    return asyncio.run(results())


@pytest.mark.parametrize("body", [HALF, HALF + DONE, HALF + ERROR + DONE, HALF + STOP])
def test_our_own_readers_give_the_same_results_as_without_it(body):
    guarded = our_results(body)
    uninstall()
    assert guarded == our_results(body)


def test_a_request_that_is_made_inside_one_of_our_readers_is_guarded():
    [error] = Stream([encode("a")]).map(lambda frame: read([HALF])[1])
    assert isinstance(error, IncompleteStreamError)
