"""Accelerated SDK clients against plain ones."""

import json
import pickle
import sys
from contextlib import suppress

import anthropic
import pytest

from sse_events import IncompleteStreamError, SizeLimitError, encode
from sse_events.clients import UnsupportedClientError, accelerate
from sse_events.clients._dropins import _models
from tests.clients.dropins.sdks import RECORDINGS, make_client, outcome, read
from tests.clients.server import Reply
from tests.reference import BOM
from tests.twins import entered, on_loop

FRAMES = {
    "chat": encode(json.dumps({"choices": [{"index": 0, "delta": {"content": "é"}}]})),
    "anthropic": encode('{"type": "message_stop"}', "message_stop"),
}

each_kind = pytest.mark.parametrize("kind", ["sync", "asyncio", "trio"])
# On trio, the SDKs warn about their own generators whenever a stream stops before its body does.
sync_and_asyncio = pytest.mark.parametrize("kind", ["sync", "asyncio"])
each_api = pytest.mark.parametrize("api", FRAMES)


@pytest.mark.slow
@sync_and_asyncio
@pytest.mark.parametrize("path", RECORDINGS)
@on_loop
async def test_recordings_give_the_same_results(kind, path, monkeypatch):
    monkeypatch.setattr(_models, "ENOUGH_PAYLOADS", 2)
    api, body = path.parent.name, path.read_bytes()
    expected = await outcome(make_client(kind, api, body), api)
    assert expected[0]
    is_whole = path.stem != "evroc-cut-off"
    for _ in range(3):  # A shape that comes once in a stream is learnt from the second.
        assert (
            await outcome(accelerate(make_client(kind, api, body), strict=is_whole), api)
            == expected
        )


@sync_and_asyncio
@each_api
@on_loop
async def test_a_bom_and_frames_without_data_are_harmless(kind, api):
    frame = FRAMES[api]
    body = BOM + frame + b"retry: 5\n\ndata:\n\nevent: ping\n\nid: 1\n\n: k\n\n" + frame
    expected = await read(make_client(kind, api, frame * 2), api)
    assert len(expected) == 2
    assert await read(accelerate(make_client(kind, api, body), strict=False), api) == expected
    with suppress(json.JSONDecodeError):
        assert await read(make_client(kind, api, body), api) != expected


@each_kind
@each_api
@on_loop
async def test_a_cut_frame_raises_after_the_whole_ones(kind, api, server):
    url, got = server.script(*[Reply([FRAMES[api], FRAMES[api][:-5]])] * 2), []
    async with entered(accelerate(make_client(kind, api, url=url), strict=False)) as client:
        with pytest.raises(IncompleteStreamError):
            await read(client, api, got)
        assert len(got) == 1
        assert await read(accelerate(client, strict=False, on_incomplete="discard"), api) == got


@sync_and_asyncio
@each_api
@on_loop
async def test_copies_keep_the_limit_and_other_clients_are_untouched(kind, api):
    client = make_client(kind, api, FRAMES[api])
    assert accelerate(client, max_frame_bytes=10) is client
    twice = client.copy().with_options(timeout=7)
    assert (type(twice), twice.timeout) == (type(client), 7)
    for each in client, client.with_options(max_retries=1), twice:
        with pytest.raises(SizeLimitError):
            await read(each, api)
    assert len(await read(make_client(kind, api, FRAMES[api]), api)) == 1


@pytest.mark.parametrize("kind", ["asyncio"])
@on_loop
async def test_openai_still_reuses_its_connection_after_done(kind, server):
    url = server.script(*[Reply([FRAMES["chat"] + b"data: [DONE]\n\n"])] * 2)
    async with accelerate(make_client(kind, "chat", url=url)) as client:
        assert [len(await read(client, "chat")) for _ in range(2)] == [1, 1]
    assert len(set(server.peers)) == 1


@pytest.mark.parametrize("kind", ["sync"])
@on_loop
async def test_anthropics_error_event_needs_no_data(kind):
    with pytest.raises(anthropic.APIStatusError):
        await read(accelerate(make_client(kind, "anthropic", b"event: error\n\n")), "anthropic")


def test_anthropics_events_keep_every_attribute_and_can_be_pickled():
    body = b": k\r\nid: 1\r\nretry: 5\r\nevent: e\r\nx\r\ndata:[1]\r\n\r\ndata: 2\n\n"

    def events(client):
        decoded = client._make_sse_decoder(None).iter_bytes(iter([body]))
        copies = pickle.loads(pickle.dumps(list(decoded)))
        return [(e.event, e.data, e.id, e.retry, e.raw, e.json()) for e in copies]

    client = make_client("sync", "anthropic", body)
    assert events(client) == events(accelerate(client))


def test_bedrocks_binary_decoder_is_left_alone(monkeypatch):
    decoder = sys.modules[anthropic.AnthropicBedrock.__module__].AWSEventStreamDecoder
    monkeypatch.setattr(decoder, "__init__", lambda self: None)  # It would import botocore.
    client = anthropic.AnthropicBedrock(aws_region="r", api_key="k", base_url="http://127.0.0.1/")
    with client:
        assert type(accelerate(client).with_options()._make_sse_decoder()) is decoder


def test_a_missing_hook_or_a_bad_argument_is_named(monkeypatch):
    client = make_client("sync", "chat", b"\n")
    with pytest.raises(UnsupportedClientError, match="openai or anthropic client, not str"):
        accelerate("client")
    with pytest.raises(ValueError, match="max_frame_bytes"):
        accelerate(client, max_frame_bytes=0)
    monkeypatch.delattr("openai._base_client.BaseClient._make_sse_decoder")
    with pytest.raises(UnsupportedClientError, match="this version of openai"):
        accelerate(client)


@pytest.mark.parametrize("kind", ["sync"])
@on_loop
async def test_invalid_utf8_is_replaced(kind):
    body = b'data: {"id": "\xff"}\n\n'
    with pytest.raises(UnicodeDecodeError):
        await read(make_client(kind, "chat", body), "chat")
    [chunk] = await read(accelerate(make_client(kind, "chat", body), strict=False), "chat")
    assert chunk.id == "\ufffd"
