"""The command as a part of a pipeline."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from _thread import interrupt_main
from math import inf
from pathlib import Path
from threading import Event

import msgspec
import pytest

import sse_events
from sse_events.cli._shell import ReadAhead

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX processes and terminals")


def test_each_frame_is_shown_while_standard_input_stays_open(spawn):
    process = spawn("inspect", "--data")
    for payload in (b"1", b"\x1a2"):  # Ctrl-Z would end a text-mode read on Windows.
        process.stdin.write(b"data: %b\r\n\r\n" % payload)
        assert process.stdout.readline() == payload + b"\n"
    assert process.communicate()[1].strip() == b"2 frames, 2 events, 23 bytes: complete"
    assert process.returncode == 0


def test_a_limit_ends_the_command_while_standard_input_stays_open(spawn):
    process = spawn("inspect", "--max-frame-bytes", "9")
    process.stdin.write(b"data: a\n\ndata: far too long")
    assert process.wait(60) == 1


def test_a_closed_pipe_is_quiet(spawn):
    process = spawn("inspect")
    process.stdout.close()
    process.stdin.write(b"data: a\n\n")
    assert (process.wait(60), process.stderr.read()) == (141, b"")


@posix
def test_an_output_that_was_never_open_is_quiet(spawn):
    process = spawn("inspect", preexec_fn=lambda: os.close(1))
    assert (process.communicate(b"data: a\n\n")[1], process.returncode) == (b"", 141)


@posix
def test_notes_stay_out_of_the_output_when_standard_error_is_closed(spawn):
    process = spawn("inspect", "--raw", preexec_fn=lambda: os.close(2))
    assert (process.communicate(b"data: a\n\n")[0], process.returncode) == (b"data: a\n\n", 0)


@posix
def test_ctrl_c_is_quiet(spawn):
    # A background job inherits SIGINT ignored, which Python would respect.
    process = spawn(
        "inspect", "--data", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    process.stdin.write(b"data: a\n\n")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_ctrl_c_ends_a_wait_that_the_signal_itself_does_not_wake(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    stopped, sent = Event(), []

    def quiet_stream():
        time.sleep(0.05)  # So that the wait has begun.
        interrupt_main()
        stopped.wait(10)
        sent.append(b"")
        yield from sent

    with pytest.raises(KeyboardInterrupt):
        ReadAhead(quiet_stream()).take(until=inf)
    assert not sent
    stopped.set()


@posix
@pytest.mark.parametrize("view", ["--data", "--raw"])
def test_a_terminal_gets_no_control_characters_from_any_view(spawn, view):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        spawn("inspect", view, stdout=terminal).communicate(b"data: \x1b[2J\xc2\x9b\n\n")
        assert rb"\x1b[2J\x9b" in screen.readline()


def test_output_is_utf_8_in_any_locale(spawn):
    process = spawn("inspect", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "data: 字".encode() in process.communicate("data: 字\n\n".encode())[0]


def test_a_file_that_cannot_be_read_is_named_safely(cli):
    status, _, err = cli("inspect", "no\x1bsuch.sse")
    assert status == 1
    assert err.startswith(r"sse-events: no\x1bsuch.sse: ")


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["inspect", "--json", "--raw"],
        ["inspect", "--max-frame-bytes", "0"],
        ["inspect", "--max-line-bytes", "1k"],
        ["bench", "--seconds", "nan"],
    ],
    ids=" ".join,
)
def test_wrong_arguments_give_the_usage(cli, args):
    status, _, err = cli(*args)
    assert status == 2
    assert err.startswith("usage: sse-events")


def test_the_installed_script_names_its_backend():
    script = shutil.which("sse-events", path=sysconfig.get_path("scripts"))
    out = subprocess.check_output([script, "--version"], text=True)
    assert f"({sse_events.BACKEND} backend)" in out


@pytest.mark.parametrize(
    ("args", "shown"),
    [
        (["inspect"], b"data: a"),
        pytest.param(["bench", "--seconds", "0"], b"Not installed: ", marks=pytest.mark.slow),
    ],
    ids=["inspect", "bench"],
)
def test_a_command_works_with_only_msgspec_installed(tmp_path, args, shown):
    for package in sse_events, msgspec:
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)
    command = [sys.executable, "-S", "-m", "sse_events", *args]  # -S: no site-packages.
    assert shown in subprocess.check_output(command, cwd=tmp_path, input=b"data: a\n\n")
