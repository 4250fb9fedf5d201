import subprocess
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from sse_events.cli import main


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
