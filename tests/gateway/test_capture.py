import gzip
import json
import re
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

from sse_events.cli import main
from tests.gateway.conftest import both_routes, linux_only, posix_only
from tests.gateway.process import CONVERTED, KEY, TOKEN, Gateway, ask, eventually
from tests.gateway.upstream import Chat, Responses, whole

BODIES = "client-request", "upstream-request", "upstream-response", "client-response"
STORED = Path(__file__).parent / "stored"  # As earlier releases wrote them. Never write them again.
MADE_UP = re.compile(rb'"completed_at":\d+|"(msg|rs)_\w+')


@pytest.fixture
def capturing(upstream, tmp_path):
    upstream.plays(lambda turn: turn.stream(whole(Chat)))

    @contextmanager
    def start(*flags, url=upstream.url):
        with Gateway(url, "--capture", str(tmp_path / "captures"), *flags) as gateway:
            assert gateway.process.stderr.readline().startswith("storing the content of every")
            yield gateway

    return start


@pytest.fixture
def folder_of(tmp_path):
    """The folder of a response's capture, once it is whole."""

    def find(response):
        pattern = f"captures/*-{response.headers['X-Gateway-Request-Id']}/log.json"
        return eventually(lambda: [p for p in tmp_path.glob(pattern) if p.stat().st_size])[0].parent

    return find


def bodies(folder):
    return [(folder / f"{name}.body").read_bytes() for name in BODIES]


@both_routes
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("words", [1, 5000])
def test_a_capture_has_four_bodies_and_the_log_line(
    capturing, folder_of, upstream, path, stream, words
):
    answer = [Chat.opening, *[Chat.text("twenty letters or so")] * words, Chat.ending()]
    upstream.plays(lambda turn: turn.stream(*answer))
    with capturing() as gateway:
        response = gateway.post(path, [("Authorization", f"Bearer {KEY}")], stream=stream)
        folder = folder_of(response)
        assert json.loads((folder / "log.json").read_text()) == gateway.log()
    sent = upstream.requests[0].body
    assert bodies(folder) == [ask(path, stream=stream), sent, b"".join(answer), response.body]


@pytest.mark.parametrize(("spoken", "heard"), [(Chat, Responses), (Responses, Chat)])
@pytest.mark.parametrize("stream", [True, False])
def test_convert_replays_a_capture(
    capturing, folder_of, upstream, capsysbinary, spoken, heard, stream
):
    upstream.plays(lambda turn: turn.stream(whole(spoken)))
    with capturing("--protocol", spoken.name, "--model", "local", "--pass", "top_k") as gateway:
        response = gateway.post(f"/v1{heard.path}", stream=stream, temperature=0.25)
        folder = folder_of(response)
    assert main(["convert", str(folder)]) == 0
    replayed = capsysbinary.readouterr().out
    assert b"Hello" in replayed
    assert MADE_UP.sub(b"", replayed) == MADE_UP.sub(b"", response.body)


@pytest.mark.parametrize("name", ["v1-chat-upstream", "v1-responses-upstream"])
def test_a_capture_of_version_1_replays_as_its_client_saw_it(capsysbinary, name):
    assert main(["convert", str(STORED / name)]) == 0
    replayed = capsysbinary.readouterr().out
    assert b"<think>Hm.</think>Hello" in replayed
    # The release that stored it repeated the client's top_p, though `--set` had removed that.
    seen = bodies(STORED / name)[3].replace(b'"top_p":0.5', b'"top_p":1.0')
    assert MADE_UP.sub(b"", replayed) == MADE_UP.sub(b"", seen)


def test_a_capture_records_the_flags_that_a_replay_needs(
    capturing, folder_of, upstream, capsysbinary
):
    upstream.plays(lambda turn: turn.stream(whole(Chat, "<think>Hm.</think>Hello")))
    flags = "--model", "local", "--pass", "top_k", "--rename", "top_k=k", "--think-tags"
    with capturing(*flags) as gateway:
        folder = folder_of(gateway.post(top_k=40))
    assert json.loads((folder / "capture.json").read_text()) == {
        "version": 1,
        "route": "converted",
        "protocol": "chat",
        "set": {"model": "local"},
        "pass": ["top_k"],
        "rename": {"top_k": "k"},
        "think_tags": True,
    }
    assert main(["convert", str(folder)]) == 0
    replayed = capsysbinary.readouterr().out
    assert b"<think>" not in replayed
    assert MADE_UP.sub(b"", replayed) == MADE_UP.sub(b"", bodies(folder)[3])


def test_a_replay_breaks_where_the_connection_did(capturing, folder_of, upstream, capsys):
    upstream.plays(lambda turn: (turn.start(Chat.opening), turn.hang_up()))
    with capturing() as gateway:
        assert main(["convert", str(folder_of(gateway.post()))]) == 1
    assert "broken at frame 1" in capsys.readouterr().err


def test_a_request_that_is_refused_is_captured_unpacked(capturing, folder_of):
    with capturing() as gateway:
        headers = [("Content-Encoding", "gzip")]
        response = gateway.request("POST", CONVERTED, gzip.compress(b"{"), headers)
        assert bodies(folder_of(response)) == [b"{", b"", b"", response.body]


def test_only_a_client_that_is_let_in_can_fill_the_disk(capturing, folder_of):
    with capturing("--client-token-env", "TOKEN") as gateway:
        assert (gateway.post().status, gateway.request("GET", "/healthz").status) == (401, 200)
        folder = folder_of(gateway.post(headers=[("x-api-key", TOKEN)]))
    assert list(folder.parent.iterdir()) == [folder]


@posix_only
def test_only_the_owner_can_read_a_capture(capturing, folder_of):
    with capturing() as gateway:
        folder = folder_of(gateway.post())
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, folder.parent)} == {0o700}
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


@both_routes
@pytest.mark.parametrize("held", [True, False], ids=["held-key", "clients-key"])
def test_a_key_is_in_no_capture_even_if_it_is_quoted_in_two_reads(
    capturing, folder_of, upstream, tmp_path, path, held
):
    def script(turn):
        turn.start(b"Bad key".ljust(99) + KEY[:5].encode(), status=401)
        saved = "captures/*/upstream-response.body"
        eventually(lambda: any(file.stat().st_size for file in tmp_path.glob(saved)))
        turn.send(KEY[5:].encode() + b".", b"")

    upstream.plays(script)
    with capturing(*["--api-key-env", "KEY"] * held) as gateway:
        folder = folder_of(gateway.post(path, [("Authorization", f"Bearer {KEY}")] * (not held)))
    assert bodies(folder)[2] == b"Bad key".ljust(99) + b"[redacted]."
    assert not any(KEY in file.read_text() for file in folder.iterdir())


@linux_only
@both_routes
def test_a_disk_that_takes_no_more_fails_the_capture_alone(capturing, upstream, tmp_path, path):
    upstream.plays(lambda turn: turn.stream(whole(Chat, "x" * 20_000)))
    with capturing() as gateway:
        gateway.limit("FSIZE", 10_000)
        gateway.post(path)
        lines = {line["event"]: line for line in (gateway.log(), gateway.log())}
    assert lines["request_complete"]["reason"] == "completed"
    assert lines["capture_failed"]["id"] == lines["request_complete"]["id"]
    assert not list(tmp_path.glob("captures/*/log.json"))


def test_the_folder_may_be_cleared_away_meanwhile(capturing, folder_of, tmp_path):
    with capturing() as gateway:
        shutil.rmtree(tmp_path / "captures")
        assert bodies(folder_of(gateway.post()))[0] == ask()
