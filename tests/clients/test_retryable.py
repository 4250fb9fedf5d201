"""`is_retryable` on the errors that the real SDKs raise, and on our own."""

import asyncio
import json
import socket
import ssl
from contextlib import closing

import anthropic
import httpx
import openai
import pytest
from google import genai

from sse_events import IncompleteStreamError, MissingDoneError, SizeLimitError, Stream, encode
from sse_events.clients import ReconnectError, ResponseError, is_retryable
from sse_events.llm import AnswerError, AnswerStream, BrokenStreamError, Reason
from tests.clients.server import DROP, Reply

JSON = {"Content-Type": "application/json"}
NO_AUTHORITY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the usual ones is slow.
NO_CREDIT = {"message": "m", "type": "insufficient_quota", "code": "insufficient_quota"}
RATE = {"message": "m", "type": "invalid_request_error", "code": "rate_limit_exceeded"}


def ask_openai(url):
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0, http_client=http(openai)) as sdk:
        list(sdk.chat.completions.create(model="m", messages=[], stream=True))


def ask_anthropic(url):
    options = {"base_url": url, "api_key": "k", "max_retries": 0, "http_client": http(anthropic)}
    with anthropic.Anthropic(**options) as sdk:
        list(sdk.messages.create(model="m", messages=[], max_tokens=1, stream=True))


def ask_gemini(url):
    with closing(gemini(url)) as sdk:
        list(sdk.models.generate_content_stream(model="m", contents="Hi"))


def http(sdk):
    return sdk.DefaultHttpxClient(verify=NO_AUTHORITY)


def gemini(url):
    tls = {"verify": NO_AUTHORITY}
    options = {"client_args": tls, "async_client_args": {**tls, "ssl": NO_AUTHORITY}}
    return genai.Client(api_key="k", http_options={"base_url": url, **options})


def raised(ask, url):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        ask(url)
    return caught.value


def refusal(status, error, headers=JSON):
    return Reply([json.dumps({"error": error}).encode()], status, headers)


each_sdk = pytest.mark.parametrize("ask", [ask_openai, ask_anthropic, ask_gemini])

FAILURES = {
    "400": (refusal(400, {"message": "m"}), False),
    "401": (refusal(401, {"message": "m"}), False),
    "429": (refusal(429, RATE), True),
    "429 with no credit": (refusal(429, NO_CREDIT), False),
    "429 that says when": (refusal(429, NO_CREDIT, {**JSON, "Retry-After": "1"}), True),
    "429 in plain text": (Reply([b"over quota"], 429, {}), True),
    "529": (refusal(529, {"message": "m", "type": "overloaded_error"}), True),
    "no response": (DROP, True),
    "a broken body": (Reply([b"\n", DROP]), True),
}


@each_sdk
@pytest.mark.parametrize(("reply", "retryable"), FAILURES.values(), ids=FAILURES)
def test_an_sdks_error_goes_by_the_rule_of_feeds(ask, reply, retryable, server):
    assert is_retryable(raised(ask, server.script(reply))) is retryable


@each_sdk
def test_an_sdks_refused_connection_is_retryable_and_a_bad_certificate_is_not(ask, tls_server):
    with socket.socket() as reserved:  # Bound and not listening, so it is ours and it refuses.
        reserved.bind(("127.0.0.1", 0))
        assert is_retryable(raised(ask, f"http://127.0.0.1:{reserved.getsockname()[1]}/"))
    assert not is_retryable(raised(ask, tls_server.url))


@pytest.mark.parametrize(
    ("ask", "error", "retryable"),
    [
        (ask_openai, {"message": "m", "type": "server_error"}, True),
        (ask_openai, {"message": "m", "code": 502}, True),
        (ask_openai, {"message": "m", "code": "context_length_exceeded"}, False),
        (ask_openai, NO_CREDIT, False),
        (ask_anthropic, {"message": "m", "type": "overloaded_error"}, True),
        (ask_anthropic, {"message": "m", "type": "invalid_request_error"}, False),
        (ask_gemini, {"message": "m", "code": 503, "status": "UNAVAILABLE"}, True),
        (ask_gemini, {"message": "m", "code": 429, "status": "RESOURCE_EXHAUSTED"}, True),
        (ask_gemini, {"message": "m", "code": 400, "status": "INVALID_ARGUMENT"}, False),
    ],
)
def test_an_error_in_mid_stream_goes_by_its_code_as_in_an_answer(ask, error, retryable, server):
    frame = encode(json.dumps({"error": error}), event="error" if ask is ask_anthropic else None)
    assert is_retryable(raised(ask, server.script(Reply([frame])))) is retryable
    with pytest.raises(AnswerError) as caught:
        list(AnswerStream(Stream([frame])))
    assert is_retryable(caught.value) is retryable


@pytest.mark.parametrize(("status", "retryable"), [(400, False), (503, True)])
def test_the_errors_of_googles_interactions_api_go_by_their_status(status, retryable, server):
    def ask(url):
        with closing(gemini(url)) as sdk:
            sdk.interactions.create(model="m", input="Hi", stream=True)

    reply = refusal(status, {"message": "m"}, {**JSON, "Retry-After-Ms": "1"})
    assert is_retryable(raised(ask, server.script(*[reply] * 9))) is retryable


@each_sdk
def test_an_error_that_a_fallback_was_handling_does_not_decide(ask, server):
    try:
        raise MissingDoneError(0)
    except MissingDoneError:
        error = raised(ask, server.script(refusal(401, {})))
    assert not is_retryable(error)


def test_a_frameworks_error_goes_by_the_sdks_error_that_it_was_raised_from(server):
    for status, retryable in (503, True), (400, False):
        wrapper = RuntimeError("the model failed")
        wrapper.__cause__ = raised(ask_openai, server.script(refusal(status, {})))
        assert is_retryable(wrapper) is retryable


@pytest.mark.parametrize(
    ("error", "retryable"),
    [
        (IncompleteStreamError(1), True),
        (MissingDoneError(0), True),
        (ReconnectError(5), True),
        (BrokenStreamError(Reason.TIMEOUT), True),
        (ResponseError("", 429, {}, json.dumps({"error": RATE}).encode()), True),
        (ResponseError("", 429, {}, json.dumps({"error": NO_CREDIT}).encode()), False),
        (SizeLimitError("frame_too_large", 1, 0), False),
        (KeyboardInterrupt(), False),
        (asyncio.CancelledError(), False),
    ],
    ids=repr,
)
def test_a_cut_is_retryable_and_a_limit_or_a_cancellation_is_not(error, retryable):
    assert is_retryable(error) is retryable


def test_a_clients_own_error_for_a_429_with_no_credit_is_not_retryable(server):
    url = server.script(refusal(429, NO_CREDIT))
    assert not is_retryable(raised(lambda url: httpx.get(url).raise_for_status(), url))
