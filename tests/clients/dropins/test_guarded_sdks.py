"""Under each SDK, a cut, failed or stalled answer raises what a broken connection would."""

import json
import pickle
import sys
from contextlib import asynccontextmanager
from importlib import import_module

import aiohttp
import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
from google import genai

from sse_events import IncompleteStreamError, encode
from sse_events.clients import accelerate, install, is_retryable, uninstall
from sse_events.testing import FakeModel
from tests.clients.dropins import sdks
from tests.clients.dropins.test_guard import DONE, ERROR, HALF, HALF_MESSAGE, STOP, gemini
from tests.clients.server import DROP, Reply
from tests.twins import collect, entered, iterate, on_loop, pull, settle

TEXT = "one two three four"
BRIEFLY = 0.04  # Less than the time between two heartbeats of the model.

pytestmark = pytest.mark.filterwarnings("ignore:Inheritance class Aiohttp")  # By google-genai.
each_kind = pytest.mark.parametrize("kind", ["sync", "asyncio"])


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


@asynccontextmanager
async def generated(kind, api, url, http=None, prepare=lambda client: client):
    """A function that reads an answer, through an SDK that is generated as openai's is."""
    client = sdks.make_client(kind, api, url=url)
    if http:
        await client.close()
        client = client.copy(http_client=http)
    async with entered(client):
        yield lambda into=None: sdks.read(prepare(client), api, into)


@asynccontextmanager
async def google(kind, api, url, http):
    unverified = {"verify": False}
    options = {"base_url": url, "client_args": unverified, "async_client_args": unverified}
    if http == "httpx":  # With no transport of its own, the async client chooses aiohttp.
        options["async_client_args"] = {"transport": httpx.AsyncHTTPTransport(verify=False)}
    whole = genai.Client(api_key="k", http_options=options)
    if http == "requests":  # As it does for some of Google's credentials.
        whole._api_client._use_google_auth_sync = lambda: True
        session = whole._api_client._authorized_session = requests.Session()
        session._is_mtls, session.trust_env = False, False

    async def read(into=None):
        if api == "gemini":
            stream = client.models.generate_content_stream(model="m", contents="Hi")
        else:
            stream = client.interactions.create(model="m", input="Hi", stream=True)
        return await collect(await settle(stream), into)

    async with entered(whole if kind == "sync" else whole.aio) as client:
        yield read


def reader(kind, api, url, http, **options):
    if api in ("gemini", "interactions"):
        return google(kind, api, url, http)
    if http == "accelerate":
        uninstall()
        return generated(
            kind, api, url, prepare=lambda client: accelerate(client, **options).copy()
        )
    return generated(
        kind, api, url, http == "aiohttp" and sdks.CLIENTS[api][0].DefaultAioHttpClient()
    )


SLOW = "responses", "groq", "interactions"  # Their models take long to build.
CASES = [
    *(
        (kind, api, http)
        for kind in ("sync", "asyncio")
        for api in ("chat", "responses", "anthropic", "groq")
        for http in ("httpx", "accelerate")
    ),
    *((kind, api, "httpx") for kind in ("sync", "asyncio") for api in ("gemini", "interactions")),
    ("asyncio", "chat", "aiohttp"),
    ("asyncio", "anthropic", "aiohttp"),
    ("asyncio", "gemini", "aiohttp"),
    ("asyncio", "interactions", "aiohttp"),
    ("sync", "gemini", "requests"),
]
each_sdk = pytest.mark.parametrize(
    ("kind", "api", "http"),
    [pytest.param(*case, marks=pytest.mark.slow if case[1] in SLOW else ()) for case in CASES],
)


async def outcome(model, read, **fault):
    model.reply(TEXT, **fault)
    got = []
    try:
        await read(got)
    except Exception as error:
        return len(got), error
    return len(got), None


def broken_connection(api, http):
    """The class of the error for a body that lacks its last HTTP chunk, and that of a timeout."""
    if api in ("chat", "responses", "anthropic"):
        sdk = sdks.CLIENTS[api][0]
        return sdk.APIConnectionError, sdk.APITimeoutError
    if api == "interactions":
        errors = import_module("google.genai._gaos.lib.compat_errors")
        return errors.APIConnectionError, errors.APITimeoutError
    return {
        "aiohttp": (aiohttp.ClientPayloadError, aiohttp.SocketTimeoutError),
        "requests": (requests.exceptions.ChunkedEncodingError, requests.ConnectionError),
    }.get(http, (httpx.RemoteProtocolError, httpx.ReadTimeout))


@each_sdk
@on_loop
async def test_a_cut_is_a_broken_connection_and_an_error_always_raises(kind, api, http, model):
    async with reader(kind, api, model.url, "httpx" if http == "accelerate" else http) as read:
        whole = await outcome(model, read)
        half, _ = await outcome(model, read, fault="cut")
        failed, own_error = await outcome(model, read, fault="error")
    install()
    async with reader(kind, api, model.url, http) as read:
        assert await outcome(model, read) == whole
        count, error = await outcome(model, read, fault="cut")
        assert (count, str(error)) == (half, "the stream ended before its final frame")
        for each in error, pickle.loads(pickle.dumps(error)):
            assert isinstance(each, broken_connection(api, http)[0])
            assert isinstance(each, IncompleteStreamError)
            assert is_retryable(each)

        count, error = await outcome(model, read, fault="error")
        assert count == failed
        if own_error:
            assert (type(error), str(error)) == (type(own_error), str(own_error))
        else:
            assert isinstance(error, broken_connection(api, http)[0])
            assert str(error).startswith("the answer failed: ")
            assert is_retryable(error)


@each_sdk
@on_loop
async def test_a_stall_is_a_read_timeout(kind, api, http, model):
    install(idle_timeout=BRIEFLY)
    async with reader(kind, api, model.url, http, idle_timeout=BRIEFLY) as read:
        _, error = await outcome(model, read, fault="stall")
    assert type(error) is broken_connection(api, http)[1]
    assert (str(error), is_retryable(error)) == ("the answer did not move for 0.04 s", True)


@pytest.mark.parametrize(("kind", "api", "http"), [c for c in CASES if c[2] != "accelerate"])
@pytest.mark.slow
@on_loop
async def test_that_is_the_class_which_the_library_raises_itself(kind, api, http, server):
    async with reader(kind, api, server.script(Reply([b"\n", 0.05, DROP])), http) as read:
        with pytest.raises(broken_connection(api, http)[0]):
            await read()


@each_kind
@pytest.mark.parametrize("way", ["httpx", "accelerate"])
@pytest.mark.parametrize(
    "rest",
    [DONE, ERROR[:-2], b'error: {"message":"x"}\n\n' + DONE, b'{"error": {"message": "x"}}\n'],
    ids=["[DONE]", "an error with no blank line", "an error field", "a bare error"],
)
@on_loop
async def test_an_ending_that_openai_takes_for_a_success_raises(kind, way, rest, server):
    install("openai")
    got = []
    async with reader(kind, "chat", server.script(Reply([HALF + rest])), way) as read:
        with pytest.raises(openai.APIConnectionError):
            await read(got)
    assert len(got) == 2


@each_kind
@pytest.mark.parametrize("way", ["httpx", "accelerate"])
@on_loop
async def test_a_whole_answer_needs_no_last_blank_line(kind, way, server):
    install("openai")
    async with reader(kind, "chat", server.script(Reply([HALF + STOP + DONE[:-2]])), way) as read:
        assert len(await read()) == 3


@pytest.mark.parametrize(
    ("kind", "http"), [("sync", "httpx"), ("sync", "requests"), ("asyncio", "aiohttp")]
)
@pytest.mark.parametrize("indent", [None, 2])
@on_loop
async def test_google_genai_raises_its_own_error_for_an_unended_line(kind, http, indent, server):
    install()
    error = json.dumps({"error": {"code": 503, "message": "no"}}, indent=indent).encode()
    async with google(kind, "gemini", server.script(Reply([gemini("a"), error])), http) as read:
        with pytest.raises(genai.errors.ServerError):
            await read()


@each_kind
@pytest.mark.parametrize("status", ["in_progress", "requires_continuation"])
@pytest.mark.slow
@on_loop
async def test_google_genai_still_resumes_an_interaction_from_its_checkpoint(kind, status, server):
    def event(name, **fields):
        return encode(json.dumps({"event_type": name, **fields}), name)

    def hop(text, *ending):
        start = event("step.start", index=0, step={"type": "model_output"})
        delta = event("step.delta", index=0, delta={"type": "text", "text": text})
        created = event("interaction.created", interaction={"id": text, "status": "in_progress"})
        return Reply([created, start, delta, *ending])

    state = {"status": status, "continuation_token": "t"}
    checkpoint = event("interaction.status_update", interaction_id="a", **state)
    pause = event("interaction.completed", interaction={"id": "a", **state})
    completed = event("interaction.completed", interaction={"id": "b", "status": "completed"})
    url = server.script(
        hop("a", checkpoint if status == "in_progress" else pause), hop("b", completed, DONE)
    )
    install()
    async with google(kind, "interactions", url, "httpx") as read:
        assert [e.delta.text for e in await read() if e.event_type == "step.delta"] == ["a", "b"]


@each_kind
@pytest.mark.parametrize("content_type", ["application/json", "text/plain"])
@on_loop
async def test_what_an_sdk_reads_as_a_stream_is_guarded_whatever_its_type(
    kind, content_type, server
):
    install("openai")
    headers, unstreamed = {"Content-Type": content_type}, b'{"choices": []}'
    url = server.script(Reply([HALF], headers=headers), *[Reply([unstreamed], headers=headers)] * 2)
    async with entered(sdks.make_client(kind, "chat", url=url)) as client:
        for retryable in True, False:
            with pytest.raises(openai.APIConnectionError) as raised:
                await sdks.read(client, "chat")
            assert raised.value.retryable == retryable
        assert await settle(client.chat.completions.create(model="m", messages=[]))


@pytest.mark.parametrize(("kind", "http"), [("sync", "httpx"), ("asyncio", "aiohttp")])
@on_loop
async def test_google_genai_still_reads_an_answer_that_comes_as_plain_json(kind, http, server):
    install()
    body = gemini("a", finishReason="STOP").removeprefix(b"data: ")
    url = server.script(Reply([body], headers={"Content-Type": "application/json"}))
    async with google(kind, "gemini", url, http) as read:
        assert [chunk.text for chunk in await read()] == ["a"]


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_google_genai_is_guarded_when_it_reads_lines_as_before_version_3(
    kind, model, monkeypatch
):
    async def read_lines(self):
        try:
            while line := await self.response_stream.content.readline():
                if line.strip():
                    yield line.removeprefix(b"data: ").decode()
        finally:
            self.response_stream.release()

    monkeypatch.setattr(genai._api_client.HttpResponse, "_aiter_response_stream", read_lines)
    install()
    async with google(kind, "gemini", model.url, "aiohttp") as read:
        assert (await outcome(model, read))[1] is None
        assert isinstance((await outcome(model, read, fault="cut"))[1], aiohttp.ClientPayloadError)


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_google_genai_is_guarded_if_it_is_imported_after_hosts_were_named(
    kind, model, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "google.genai")
        install("openai")
    async with google(kind, "gemini", model.url, "aiohttp") as read:
        assert isinstance((await outcome(model, read, fault="cut"))[1], aiohttp.ClientPayloadError)


@each_kind
@pytest.mark.slow
@on_loop
async def test_the_helpers_that_gather_an_answer_raise_too(kind, model):
    install()
    chat, claude = (sdks.make_client(kind, api, url=model.url) for api in ("chat", "anthropic"))
    async with entered(chat), entered(claude):
        for manager, error in [
            (lambda: chat.chat.completions.stream(model="m", messages=[]), openai),
            (lambda: chat.responses.stream(model="m", input="Hi"), openai),
            (lambda: claude.messages.stream(model="m", messages=[], max_tokens=1), anthropic),
        ]:
            model.reply(TEXT, fault="cut")
            with pytest.raises(error.APIConnectionError) as raised:
                async with entered(manager()) as stream:
                    await settle(stream.until_done())
            assert isinstance(raised.value, IncompleteStreamError)


def test_a_raw_response_raises_what_its_sdk_does_there(server):
    install()
    url = server.script(Reply([HALF]), Reply([HALF_MESSAGE]))
    request = {"model": "m", "messages": [], "max_tokens": 1, "stream": True}
    with (
        sdks.make_client("sync", "chat", url=url) as client,
        client.chat.completions.with_streaming_response.create(**request) as response,
        pytest.raises(httpx2.RemoteProtocolError),
    ):
        list(response.iter_lines())
    with (
        sdks.make_client("sync", "anthropic", url=url) as client,
        client.messages.with_streaming_response.create(**request) as response,
        pytest.raises(anthropic.APIConnectionError),
    ):
        list(response.iter_lines())


@each_kind
@pytest.mark.parametrize("way", [lambda client: install("openai") and client, accelerate])
@on_loop
async def test_a_reader_that_leaves_early_is_untouched(kind, way):
    client = way(sdks.make_client(kind, "chat", HALF + DONE))
    stream = client.chat.completions.create(model="m", messages=[], stream=True)
    async with entered(await settle(stream)) as stream:
        assert (await pull(iterate(stream))).choices[0].delta.role == "assistant"


@pytest.mark.parametrize("kind", ["sync"])
@on_loop
async def test_accelerate_guards_just_its_client_unless_told_not_to(kind):
    with pytest.raises(openai.APIConnectionError):
        await sdks.read(accelerate(sdks.make_client(kind, "chat", HALF)), "chat")
    client = sdks.make_client(kind, "chat", HALF)
    assert len(await sdks.read(client, "chat")) == 2
    assert len(await sdks.read(accelerate(client, strict=False).copy(), "chat")) == 2


@pytest.mark.parametrize("kind", ["sync"])
@on_loop
async def test_the_idle_timeout_of_accelerate_outranks_that_of_install(kind, model):
    install("openai", idle_timeout=None)
    prepare = lambda client: accelerate(client, idle_timeout=BRIEFLY)  # noqa: E731
    async with generated(kind, "chat", model.url, prepare=prepare) as read:
        assert type((await outcome(model, read, fault="stall"))[1]) is openai.APITimeoutError


def test_an_error_holds_no_key_that_the_sdk_would_have_left_out():
    install("openai")
    client = sdks.make_client("sync", "chat", HALF + encode("[DONE]"))
    with pytest.raises(openai.APIConnectionError) as raised:
        list(client.chat.completions.create(model="m", messages=[], stream=True))
    own = openai.APIConnectionError(request=raised.value.__cause__.request)
    assert raised.value.request.headers == own.request.headers
