"""`strict=True`: a cut answer raises inside the SDKs, and nothing else changes."""

import gzip
import json
from contextlib import nullcontext

import httpx
import httpx2
import httpx_sse
import openai
import pytest
from google import genai

from sse_events import Assembler, IncompleteStreamError, encode
from sse_events.clients import accelerate, install, open_stream, uninstall
from sse_events.clients._dropins import _strict
from sse_events.llm import AnswerError, AnswerStream, Reason
from tests.clients.dropins.sdks import make_client, read
from tests.clients.server import SSE, Reply
from tests.shared import shared_files
from tests.twins import collect, entered, iterate, on_loop, pull, settle


def chat(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return encode(json.dumps({"object": "chat.completion.chunk", "choices": [choice]}))


def typed(kind, **fields):
    return encode(json.dumps({"type": kind, **fields}), kind)


def gemini(text, **fields):
    return encode(json.dumps({"candidates": [{"content": {"parts": [{"text": text}]}, **fields}]}))


# In each, the third frame ends the answer.
CHAT = [chat({"role": "assistant"}), chat({"content": "a"}), chat({}, "stop"), encode("[DONE]")]
ANSWERS = {
    "chat": CHAT,
    "groq": CHAT,
    "together": CHAT,
    "responses": [
        typed("response.created", response={}),
        typed("response.output_text.delta", delta="a"),
        typed("response.completed", response={"status": "completed"}),
    ],
    "anthropic": [
        typed("message_start", message={}),
        typed("content_block_start", index=0, content_block={"type": "text", "text": "a"}),
        typed("message_stop"),
    ],
    "gemini": [gemini("a"), gemini("b"), gemini("c", finishReason="STOP")],
}
CUT = b"".join(CHAT[:2])

each_kind = pytest.mark.parametrize("kind", ["sync", "asyncio"])
only_sync = pytest.mark.parametrize("kind", ["sync"])
each_http = pytest.mark.parametrize("http", [httpx, httpx2], ids=lambda http: http.__name__)


async def read_gemini(kind, url, into):
    # With no transport of its own, the async client would choose aiohttp.
    transport = {"transport": httpx.AsyncHTTPTransport(verify=False)}
    options = {"base_url": url, "client_args": {"verify": False}, "async_client_args": transport}
    client = genai.Client(api_key="k", http_options=options)
    async with entered(client if kind == "sync" else client.aio) as client:
        stream = client.models.generate_content_stream(model="m", contents="Hi")
        await collect(await settle(stream), into)


async def count(kind, api, url, way):
    """How many items an SDK gives, and whether it then raises for a cut."""
    got = []
    try:
        if api == "gemini":
            await read_gemini(kind, url, got)
        else:
            async with entered(make_client(kind, api, url=url)) as client:
                strict = accelerate(client, strict=True).copy() if way == "accelerate" else client
                await read(strict, api, got)
    except IncompleteStreamError:
        return len(got), "cut"
    return len(got), "whole"


@each_kind
@pytest.mark.parametrize(
    ("api", "way"),
    [(api, "install") for api in ANSWERS] + [(api, "accelerate") for api in [*ANSWERS][:-1]],
)
@on_loop
async def test_a_cut_answer_raises_after_the_frames_that_came(kind, api, way, server):
    frames = ANSWERS[api]
    url = server.script(Reply([b"\n"]), Reply(frames[:2]), Reply(frames))
    if way == "install":
        assert install("httpx", strict=True) == ["httpx"]
    assert await count(kind, api, url, way) == (0, "cut")
    assert await count(kind, api, url, way) == (2, "cut")
    assert await count(kind, api, url, way) == (3, "whole")


def responding(http, kind, chunks, headers=SSE):
    async def arriving():
        for chunk in chunks:
            yield chunk

    content = iter(chunks) if kind == "sync" else arriving()
    return http.Response(200, headers=headers, content=content)


def is_cut(body, size=7):
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    try:
        assert responding(httpx, "sync", chunks).read() == body
    except IncompleteStreamError:
        return True
    return False


BODIES = {
    "a finish reason and no [DONE]": (b"".join(CHAT[:3]), False),
    "[DONE] and no blank line": (b"".join(CHAT)[:-2], False),
    "a token limit": (CUT + chat({}, "length"), False),
    "a reported error": (CUT + encode('{"error": {"message": "no"}}'), False),
    "a failed response": (ANSWERS["responses"][0] + typed("response.failed", response={}), False),
    "half a comment after the end": (b"".join(ANSWERS["anthropic"]) + b": pi", False),
    "Gemini's end and no blank line": (b"".join(ANSWERS["gemini"])[:-2], False),
    "Gemini's bare error": (gemini("a") + b'{"error": {"code": 503, "message": "no"}}', False),
    "another kind": (encode('{"jsonrpc": "2.0"}') + encode("a"), False),
    "another kind, cut in a frame": (encode("a") + b"data: b", False),
    "nothing": (b"", False),
    "cut in a frame": (CUT[:-9], True),
    "cut before a keep-alive": (CUT + b": ping\n\n", True),
    "an end that the SDK would drop": (b"".join(ANSWERS["responses"])[:-1], True),
    "Gemini's, cut in its last frame": (b"".join(ANSWERS["gemini"])[:-4], True),
    "CRLF and a BOM": (b"\xef\xbb\xbf" + CUT.replace(b"\n", b"\r\n"), True),
}


@pytest.mark.parametrize(("body", "expected"), BODIES.values(), ids=BODIES)
@pytest.mark.parametrize("batch", [20, _strict._BATCH_BYTES])
def test_only_an_answer_with_no_end_is_cut(body, expected, batch, monkeypatch):
    monkeypatch.setattr(_strict, "_BATCH_BYTES", batch)
    install("httpx", strict=True)
    assert [is_cut(body, size) for size in (1, 7, 10_000)] == [expected] * 3


@pytest.mark.parametrize(
    "path",
    shared_files(*(f"streams/{api}/*.sse" for api in ("chat", "responses", "anthropic", "gemini"))),
)
def test_a_recording_is_whole_and_its_start_is_cut(path):
    install("httpx", strict=True)
    frames = [frame.raw for frame in Assembler().feed(path.read_bytes()) if frame.data]
    assert is_cut(path.read_bytes(), 4096) == (path.stem == "evroc-cut-off")
    assert len(frames) < 8 or is_cut(b"".join(frames[:3]), 4096)


@each_http
@each_kind
@pytest.mark.parametrize("view", ["raw", "bytes", "text", "lines"])
@on_loop
async def test_every_way_to_read_raises_until_uninstall(http, kind, view):
    def pieces(body=CUT, **headers):
        response = responding(http, kind, [body], SSE | headers)
        return collect(getattr(response, f"{'' if kind == 'sync' else 'a'}iter_{view}")())

    install("httpx2", strict=True)
    install("httpx_sse")
    uninstall("httpx2")
    with pytest.raises(IncompleteStreamError, match="ended before its final frame"):
        await pieces()
    packed = pieces(gzip.compress(CUT), **{"Content-Encoding": "gzip"})
    if view == "raw":
        await packed
    else:
        with pytest.raises(IncompleteStreamError):
            await packed
    uninstall("httpx_sse")
    assert await pieces()


@pytest.mark.parametrize(
    ("method", "path", "status", "body", "expected"),
    [
        ("POST", "/v1/chat/completions?api-version=1", 200, b"", True),
        ("POST", "/v1/chat/completions", 200, CUT[:20], True),
        ("POST", "/v1/chat/completions", 200, encode("[DONE]"), False),
        ("POST", "/v1/chat/completions", 200, b'{"error": {"message": "no"}}', False),
        ("POST", "/v1/chat/completions", 429, b"", False),
        ("POST", "/surveys/responses", 200, encode("another kind"), False),
        ("GET", "/surveys/responses", 200, b"", False),
        ("POST", "/mcp", 200, b"", False),
    ],
)
def test_the_request_tells_if_a_stream_with_no_events_is_cut(method, path, status, body, expected):
    install("httpx", strict=True)
    request = httpx.Request(method, f"http://127.0.0.1{path}")
    response = httpx.Response(status, headers=SSE, content=iter([body]), request=request)
    with pytest.raises(IncompleteStreamError) if expected else nullcontext():
        assert response.read() == body


@pytest.mark.parametrize("way", ["install", "accelerate"])
@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_an_sdk_on_its_aiohttp_transport_is_watched(kind, way, server):
    url, http = server.script(Reply(CHAT[:2])), openai.DefaultAioHttpClient()
    async with openai.AsyncOpenAI(api_key="k", base_url=url, http_client=http) as client:
        install("openai", strict=True) if way == "install" else accelerate(client, strict=True)
        with pytest.raises(IncompleteStreamError):
            await read(client, "chat")


def test_a_body_of_another_type_is_not_watched():
    install("httpx", strict=True)
    assert responding(httpx, "sync", [CUT], {"Content-Type": "text/plain"}).read() == CUT


@only_sync
@on_loop
async def test_it_is_off_unless_asked_for_and_can_be_asked_for_later(kind):
    client = make_client(kind, "chat", CUT)
    install("openai")
    accelerate(make_client(kind, "chat", CUT), strict=True)
    assert len(await read(client, "chat")) == len(await read(accelerate(client), "chat")) == 2
    assert install("openai", strict=True) == []
    with pytest.raises(IncompleteStreamError):
        await read(client, "chat")


@each_kind
@on_loop
async def test_leaving_early_and_the_sdks_own_error_are_untouched(kind, server):
    install("openai", strict=True)
    url = server.script(Reply(CHAT[:2]), Reply([CUT, encode('{"error": {"message": "no"}}')]))
    async with entered(make_client(kind, "chat", url=url)) as client:
        stream = client.chat.completions.create(model="m", messages=[], stream=True)
        async with entered(await settle(stream)) as stream:
            assert await pull(iterate(stream))
        with pytest.raises(openai.APIError, match="no"):
            await read(client, "chat")


def test_httpx_sse_raises_and_an_answer_stream_keeps_its_own_error():
    install("httpx_sse", strict=True)
    with pytest.raises(IncompleteStreamError):
        list(httpx_sse.EventSource(responding(httpx, "sync", [CUT])).iter_sse())
    with pytest.raises(AnswerError) as raised:
        AnswerStream(open_stream(responding(httpx, "sync", [CUT]))).answer()
    assert (raised.value.reason, raised.value.partial.text) == (Reason.TRUNCATED, "a")
