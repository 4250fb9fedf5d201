"""Each host under `install`, against the same host without it."""

import gzip
import pickle
import subprocess
import sys
import tracemalloc
from functools import wraps
from unittest.mock import Mock

import anthropic
import httpx
import httpx2
import httpx_sse
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sse_events import SizeLimitError
from sse_events.clients import UnsupportedClientError, accelerate, install, uninstall
from tests.clients.dropins.sdks import RECORDINGS, make_client, outcome, read
from tests.clients.server import DROP, HANG, SSE, Reply
from tests.reference import BOM
from tests.twins import collect, entered, on_loop, pull

HOSTS = ["httpx_sse", "httpx2", "openai", "anthropic"]
OTHERS = ["groq", "together", "httpx"]
SDKS = {"openai": openai._streaming, "anthropic": anthropic._streaming}
CLASSES = [httpx_sse.EventSource, httpx2.EventSource]
CLASSES += [sdk._streaming.SSEDecoder for sdk in (openai, anthropic)]
CLASSES += [sdk._streaming.ServerSentEvent for sdk in (openai, anthropic)]
CLASSES += [sdk._base_client.BaseClient for sdk in (openai, anthropic)]
CLASSES += [openai._streaming]  # A module, for its `is_mapping`.

each_host = pytest.mark.parametrize("host", HOSTS)
each_source = pytest.mark.parametrize("host", HOSTS[:2])
# On trio, the hosts warn about their own generators whenever a stream stops before its body does.
each_kind = pytest.mark.parametrize("kind", ["sync", "asyncio"])
only_sync = pytest.mark.parametrize("kind", ["sync"])


def events_of(host, kind, response, **options):
    if host == "httpx2":
        source = httpx2.EventSource(response, **options)
        return iter(source) if kind == "sync" else aiter(source)
    source = httpx_sse.EventSource(response)
    return source.iter_sse() if kind == "sync" else source.aiter_sse()


def in_memory(host, kind, chunks, headers=SSE, **options):
    async def arriving():
        for chunk in chunks:
            yield chunk

    content = iter(chunks) if kind == "sync" else arriving()
    if host in SDKS:
        decoder = SDKS[host].SSEDecoder()
        return (decoder.iter_bytes if kind == "sync" else decoder.aiter_bytes)(content)
    http = httpx2 if host == "httpx2" else httpx
    request = http.Request("GET", "http://127.0.0.1/")
    response = http.Response(200, headers=headers, content=content, request=request)
    return events_of(host, kind, response, **options)


async def seen(host, events):
    """All that a caller can tell of a host's events, and of the error that ends them."""
    got, failure = [], None
    try:
        await collect(events, got)
    except Exception as error:
        # A decoding error's offset is in a line there, and in a frame here.
        message = error.reason if isinstance(error, UnicodeError) else str(error)
        failure = type(error), message, getattr(error, "_request", None) is None
    return [(type(event), vars(event)) for event in got], failure


async def alike(host, kind, chunks, **options):
    """The events and the failure, having checked that `install` changes neither."""
    uninstall()
    expected = await seen(host, in_memory(host, kind, chunks, **options))
    install(host)
    assert await seen(host, in_memory(host, kind, chunks, **options)) == expected
    return expected


def methods():
    return [dict(vars(owner)) for owner in CLASSES]


def test_install_is_idempotent_and_uninstall_undoes_it():
    before = methods()
    assert install("httpx2", "httpx2") == ["httpx2"]
    assert install() == ["httpx_sse", "openai", "anthropic", *OTHERS]
    during = methods()
    assert all(old != new for old, new in zip(before, during, strict=True))
    assert (install(), install("openai"), methods()) == ([], [], during)
    assert uninstall("openai") == ["openai"]
    assert uninstall() == ["httpx_sse", "httpx2", "anthropic", *OTHERS]
    assert (uninstall(), methods()) == ([], before)


def passing_on(method):
    """A patch such as a tracing library makes."""
    return wraps(method)(lambda *args, **kwargs: method(*args, **kwargs))


@each_host
@each_kind
@on_loop
async def test_uninstall_keeps_a_later_patch_and_ours_steps_aside_under_it(host, kind, parsed):
    async def is_ours():
        parsed.clear()
        assert [e.data for e in await collect(in_memory(host, kind, [b"data: a\n\n"]))] == ["a"]
        return bool(parsed)

    before = methods()
    install(host)
    changed = [
        (owner, name, own)
        for owner, old in zip(CLASSES, before, strict=True)
        for name, own in old.items()
        if vars(owner)[name] is not own
    ]
    try:
        with pytest.MonkeyPatch.context() as later:
            for owner, name, _ in changed:
                later.setattr(owner, name, passing_on(vars(owner)[name]))
            patched = methods()
            assert await is_ours()
            assert (uninstall(), methods()) == ([host], patched)
            assert not await is_ours()
        # Undoing the later patch has put ours back.
        assert not await is_ours()
        assert install(host) == [host]
        assert await is_ours()
        assert (uninstall(), methods()) == ([host], before)
    finally:
        uninstall()
        for owner, name, own in changed:
            setattr(owner, name, own)


@each_host
def test_an_event_pickles_as_the_hosts_own_does(host):
    chunks = [b"id: 1\nevent: e\ndata: [1]\n\n"]
    [theirs] = in_memory(host, "sync", chunks)
    install()
    [ours] = in_memory(host, "sync", chunks)
    pickled = pickle.dumps(ours)
    copy = pickle.loads(pickled)
    assert (type(copy), vars(copy), copy.json()) == (type(theirs), vars(theirs), [1])
    assert b"sse_events" not in pickled


@pytest.mark.parametrize("function", [install, uninstall])
def test_a_name_that_is_no_host_is_refused_with_the_choices(function):
    with pytest.raises(ValueError, match=r"'requests'.*httpx_sse, httpx2, openai, anthropic"):
        function("httpx2", "requests")
    assert uninstall() == []


def with_an_option(self, response):
    self._response, self._strict = response, True


def with_a_time(self):
    vars(self).update(dict.fromkeys(["_event", "_data", "_id", "_retry", "_raw", "_time"]))


UNKNOWN = {
    "absent": ("httpx_sse", lambda patch: patch.setitem(sys.modules, "httpx_sse", None)),
    "method gone": ("httpx_sse", lambda patch: patch.delattr("httpx_sse.EventSource.aiter_sse")),
    "new option": (
        "httpx_sse",
        lambda patch: patch.setattr("httpx_sse.EventSource.__init__", with_an_option),
    ),
    "parser gone": ("httpx2", lambda patch: patch.delattr("httpx2._sse._SSEParser")),
    "patched by another": (
        "httpx2",
        lambda patch: patch.setattr("httpx2.EventSource.__iter__", lambda self: iter(())),
    ),
    "decoder gone": ("openai", lambda patch: patch.delattr("openai._streaming.SSEDecoder")),
    "other events": (
        "openai",
        lambda patch: patch.setattr("openai._streaming.SSEDecoder.decode", lambda self, line: None),
    ),
    "new attribute": (
        "anthropic",
        lambda patch: patch.setattr("anthropic._streaming.ServerSentEvent.__init__", with_a_time),
    ),
}


@pytest.mark.parametrize(("host", "change"), UNKNOWN.values(), ids=UNKNOWN)
def test_an_unknown_host_is_left_out_or_raises_if_named(host, change, monkeypatch):
    change(monkeypatch)
    before = methods()
    with pytest.raises(UnsupportedClientError, match=host):
        install(*HOSTS)
    assert methods() == before
    assert install() == [other for other in [*HOSTS, *OTHERS] if other != host]


@pytest.mark.slow
def test_it_works_before_any_host_is_imported():
    code = """if True:
        import sys
        from sse_events.clients import install
        assert not {"httpx", "httpx2", "openai", "pydantic"} & set(sys.modules)
        print(*install("httpx_sse", "openai"))

        import httpx
        from httpx_sse import EventSource
        from openai._streaming import SSEDecoder
        body = b"\\xef\\xbb\\xbfdata: [1]\\n\\n"  # Neither host alone reads past a BOM.
        response = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=body)
        for events in EventSource(response).iter_sse(), SSEDecoder().iter_bytes([body]):
            print(next(events).json())
    """
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stdout.split() == ["httpx_sse", "openai", "[1]", "[1]"], ran.stderr


LINES = ["data: a", "data", "data:  é\u2028:", "event: e", "event:", "retry: 5", "retry: x"]
LINES += ["id: 1", "id:2", "id", "id: \0", ": k", ": " + "k" * 30, "x", "data: " + "b" * 30]
LINES += ["\ufeffdata: c"]


@st.composite
def streams(draw):
    ends = st.sampled_from(["\n", "\r\n", "\r"])
    if draw(st.booleans()):
        ends = st.just(draw(ends))
    lines = draw(st.lists(st.sampled_from(LINES) | st.just(""), max_size=20))
    tail = draw(st.sampled_from(["", "data: cut"]) | ends)
    body = ("".join(line + draw(ends) for line in lines) + tail).encode()
    body = body.removeprefix(BOM)  # One at the start is a listed difference.
    size = draw(st.integers(1, 200))
    return [body[start : start + size] for start in range(0, len(body), size)]


@each_host
@each_kind
@settings(max_examples=60, deadline=None, derandomize=True)
@given(chunks=streams())
def test_generated_streams_give_the_hosts_events(host, kind, chunks):
    if host == "anthropic" and b"\r\r\n" in b"".join(chunks):
        chunks = [b"".join(chunks)]  # Alone, it can take a CRLF in two chunks for two line ends.
    on_loop(alike)(host=host, kind=kind, chunks=chunks)


@each_host
@only_sync
@pytest.mark.parametrize("end", [b"\r\r\n", b"\r\r\n\n", b"\r\r\r\n", b"\n\r\n", b"\r\n\r"])
@on_loop
async def test_mixed_line_ends_after_an_id_add_no_event(host, kind, end):
    await alike(host, kind, [b"id: 1\ndata: a" + end + b"data: b\n\n"])


@each_host
@only_sync
@pytest.mark.parametrize("end", [b"\n\n", b"\n\r", b"\n"])
@pytest.mark.parametrize("limit", [None, 30])
@on_loop
async def test_a_bom_after_the_start_is_text(host, kind, end, limit):
    options = {"max_event_size": limit} if host == "httpx2" else {}
    await alike(host, kind, [b"\n" + BOM + b"data: a\nevent: e" + end], **options)


@pytest.mark.parametrize("size", [1, 100])
def test_a_bom_at_the_start_is_skipped_even_near_httpx2s_limit(size):
    install()
    body = BOM + b"data: abcdefgh\n\n"
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    assert [e.data for e in in_memory("httpx2", "sync", chunks, max_event_size=20)] == ["abcdefgh"]


@pytest.mark.slow
@each_kind
@settings(max_examples=200, deadline=None, derandomize=True)
@given(chunks=streams(), limit=st.integers(0, 60) | st.sampled_from([None, 100.0, float("inf")]))
def test_httpx2_keeps_its_limit_to_the_byte(kind, chunks, limit):
    on_loop(alike)(host="httpx2", kind=kind, chunks=chunks, max_event_size=limit)


MIB = 2**20
AT_THE_DEFAULT_LIMIT = {
    "at it": ([b"data:" + b"x" * (MIB - 5) + b"\r\n\r\n"], 2, False),
    "a byte past it": ([b"data:" + b"x" * (MIB - 4) + b"\n\n"], 1, True),
    "past it and never ended": ([b"data:", *[b"x" * 2**16] * 16], 1, True),
    "past it once decoded": ([b"data:" + b"\xff" * (MIB // 2) + b"\n\n"], 1, True),
    "past it only with comments": ([*[b":" + b"k" * 2**16 + b"\n"] * 20, b"data\n\n"], 2, False),
}


@only_sync
@pytest.mark.parametrize(
    ("chunks", "count", "fails"), AT_THE_DEFAULT_LIMIT.values(), ids=AT_THE_DEFAULT_LIMIT
)
@on_loop
async def test_httpx2_keeps_its_default_limit(kind, chunks, count, fails):
    events, failure = await alike("httpx2", kind, [b"id: 7\ndata: a\n\n", *chunks])
    assert (len(events), failure and failure[0]) == (count, httpx2.SSEError if fails else None)


def test_a_chunk_past_httpx2s_limit_is_still_ours_if_its_frames_are_small(parsed):
    install()
    chunk = b"data: a\n\n" * 1000
    assert len(list(in_memory("httpx2", "sync", [chunk], max_event_size=100))) == 1000
    assert sum(parsed) == len(chunk)


def test_endless_comment_lines_are_not_held_under_httpx2s_limit():
    install()
    tracemalloc.start()
    try:
        assert list(in_memory("httpx2", "sync", [b":" + b"k" * 2**16 + b"\n"] * 300)) == []
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()


@each_host
@only_sync
@on_loop
async def test_a_frame_of_17_mb_still_works(host, kind):
    options = {"max_event_size": None} if host == "httpx2" else {}
    install()
    chunks = [b"data: ", *[b"x" * 10**6] * 17, b"\n\n"]
    assert [len(event.data) for event in in_memory(host, kind, chunks, **options)] == [17 * 10**6]


@each_host
@each_kind
@on_loop
async def test_a_cut_frame_is_dropped_in_silence(host, kind, parsed):
    events, failure = await alike(host, kind, [b"data: a\n\ndata: b\n"])
    assert (len(events), failure, parsed) == (1, None, [17])


@each_host
@only_sync
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@on_loop
async def test_a_body_cut_at_any_byte_ends_as_in_the_host(host, kind, end):
    body = f"id: 1{end}{end}data: é{end}data: €{end}{end}".encode()
    for size in range(len(body) + 1):
        await alike(host, kind, [body[:size]])


@each_host
@each_kind
@on_loop
async def test_invalid_utf8_is_replaced_or_raises_as_in_the_host(host, kind):
    events, failure = await alike(host, kind, [b"data: a\n\ndata: \xff\n\n"])
    expected = (1, UnicodeDecodeError) if host in SDKS else (2, None)
    assert (len(events), failure and failure[0]) == expected


BODIES = {
    "charset": ("text/event-stream; charset=latin-1", None, "data: Å\n\n".encode("latin-1"), 1),
    "UTF-16": ("text/event-stream; charset=utf-16", None, "data: Å\n\n".encode("utf-16"), 1),
    "gzip": ("text/event-stream; charset=UTF8", "gzip", gzip.compress(b"data: a\n\n"), 1),
    "bad gzip": ("text/event-stream", "gzip", b"data: a\n\n", 0),
    "JSON": ("application/json", None, b"data: a\n\n", 0),
}


@each_source
@each_kind
@pytest.mark.parametrize(("media_type", "encoding", "body", "count"), BODIES.values(), ids=BODIES)
@on_loop
async def test_headers_mean_what_they_do_to_the_host(host, kind, media_type, encoding, body, count):
    headers = {"Content-Type": media_type} | ({"Content-Encoding": encoding} if encoding else {})
    events, failure = await alike(host, kind, [body], headers=headers)
    assert (len(events), failure is None) == (count, bool(count))


@each_host
@pytest.mark.parametrize("body", [BOM + b"data: a\n\n", b"retry: -5\ndata: a\n\n"])
def test_a_bom_and_a_bad_retry_time_follow_the_standard(host, body):
    install()
    assert [(e.data, e.retry) for e in in_memory(host, "sync", [body])] == [("a", None)]


def test_a_stand_in_for_a_response_and_a_subclass_of_a_decoder_keep_the_hosts_code():
    class Shouting(openai._streaming.SSEDecoder):
        def decode(self, line):
            return super().decode(line.replace(": a", ": A"))

    install()
    response = Mock(headers={"content-type": "text/event-stream"})
    response.iter_text.return_value = ["data: a\n\n"]
    assert [event.data for event in httpx_sse.EventSource(response).iter_sse()] == ["a"]
    assert [event.data for event in Shouting().iter_bytes([b"data: a\n\n"])] == ["A"]


def connect(host, kind, client, url, connect_sse=httpx_sse.connect_sse):
    """`connect_sse` was imported before `install`, as by `from httpx_sse import connect_sse`."""
    if host == "httpx2":
        return entered(client.sse(url))
    return entered((connect_sse if kind == "sync" else httpx_sse.aconnect_sse)(client, "GET", url))


def pool_of_one(host, kind):
    http = httpx2 if host == "httpx2" else httpx
    twin = http.Client if kind == "sync" else http.AsyncClient
    return entered(twin(limits=http.Limits(max_connections=1), verify=False))


@each_source
@pytest.mark.parametrize("kind", ["sync", "asyncio", "trio"])
@on_loop
async def test_over_a_socket_a_connection_is_reused_and_its_loss_is_the_hosts_error(
    host, kind, server, parsed
):
    results = []
    async with pool_of_one(host, kind) as client:
        for _ in "plain", "installed":
            url = server.script(Reply([b"data: a\n\n"]), Reply([b"data: b\n\nda", DROP]))
            for _ in range(2):
                async with connect(host, kind, client, url) as source:
                    results.append(await seen(host, events_of(host, kind, source.response)))
            install()
    assert results[:2] == results[2:]
    assert results[3][1][0].__name__ == "RemoteProtocolError"
    assert server.peers[2] == server.peers[3]
    assert sum(parsed) == 20


@each_source
@each_kind
@on_loop
async def test_an_event_comes_at_once_and_leaving_frees_the_connection(host, kind, server):
    install()
    async with pool_of_one(host, kind) as client:
        for _ in range(2):
            url = server.script(Reply([b"data: a\n\n", HANG]))
            async with connect(host, kind, client, url) as source:
                assert (await pull(events_of(host, kind, source.response))).data == "a"


@pytest.mark.slow
@each_kind
@pytest.mark.parametrize("path", RECORDINGS)
@on_loop
async def test_a_client_that_already_exists_gives_the_same_results(kind, path, parsed):
    api = path.parent.name
    client = make_client(kind, api, path.read_bytes())
    expected = await outcome(client, api)
    assert not parsed
    install(strict=path.stem != "evroc-cut-off")
    assert await outcome(client, api) == expected
    assert parsed


@only_sync
@on_loop
async def test_an_accelerated_client_keeps_its_options_under_install_and_after(kind):
    install()
    client = accelerate(make_client(kind, "chat", b"data: {}\n\n"), max_frame_bytes=5)
    for _ in range(2):
        with pytest.raises(SizeLimitError):
            await read(client, "chat")
        uninstall()
