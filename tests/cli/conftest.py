import subprocess
import sys
from collections import deque
from contextlib import ExitStack
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from sse_events.cli import _inspect, main


class Ran(NamedTuple):
    status: int
    out: bytes
    err: str


@pytest.fixture
def cli(capsysbinary, tmp_path):
    """Runs the command in this process. An argument of bytes stands for a file that holds them."""

    def run(*args):
        argv = []
        for arg in args:
            if isinstance(arg, bytes):
                path = tmp_path / f"{len(argv)}.sse"
                path.write_bytes(arg)
                arg = path
            argv.append(str(arg))
        try:
            status = main(argv)
        except SystemExit as exit:
            status = exit.code
        out, err = capsysbinary.readouterr()
        return Ran(status, out, err.decode())

    return run


@pytest.fixture
def spawn():
    """Starts the command as a process, on pipes unless told otherwise."""
    with ExitStack() as stack:

        def start(*args, **options):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            command = [sys.executable, "-m", "sse_events", *args]
            process = stack.enter_context(subprocess.Popen(command, bufsize=0, **pipes | options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def paced(monkeypatch):
    """Scripts what `inspect` reads. Each read is a time, and a chunk or None for the end."""

    def script(*reads, is_endless=False):
        reads = deque(reads if is_endless else [*reads, (reads[-1][0], None)])
        clock = SimpleNamespace(now=0.0)

        def take(until):
            if not reads or reads[0][0] > until:
                clock.now = until
                raise TimeoutError
            return reads.popleft()

        reader = SimpleNamespace(take=take, now=lambda: clock.now)
        monkeypatch.setattr(_inspect, "ReadAhead", lambda chunks: reader)

    return script


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
