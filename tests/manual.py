"""Follows a page of the manual as a reader would, block by block.

| Block                               | What the reader does                                  |
| `python` that starts with `# a.py`  | Saves it under that name                              |
| Any other `python`                  | Runs it, and sees the `output` block that follows     |
| `sh`                                | Runs it. A server stays up until its port is needed   |
| `console`                           | Runs the command after `$`, and sees the lines below  |

In shown output, `...` stands for any text. Only port numbers are changed: each server takes a free
port, which then replaces the documented one. If a page names `sse-events serve` in its text, or
links to the example server, that is running from the start.
"""

import doctest
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PATIENCE = 60  # Seconds. Only a failing test waits this long.
SERVE = "sse-events serve"
PORTS = {"sse-events gateway": "4000", "uvicorn": "8000"}
ENVIRONMENT = {
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
    "no_proxy": "127.0.0.1",
    "PYTEST_ADDOPTS": "",
    # A function for bash, since curl hangs at its start under the ASan that .ci/sanitize preloads.
    "BASH_FUNC_curl%%": '() { LD_PRELOAD= command curl "$@"; }',
    **dict.fromkeys(["SSE_EVENTS_PORT", "UVICORN_PORT"], "0"),
    # What the gateway's examples leave to the reader. No request is sent through those gateways.
    **dict.fromkeys(["AZURE_KEY", "RESOURCE", "NAME", "UPSTREAM_KEY", "GATEWAY_TOKEN"], "example"),
}


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file_name(self):
        return (named := re.match(r"(?m)# (\w+\.py)$", self.text)) and named[1]


def blocks(page):
    found = re.findall(r"^```(\w+)\s(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [Block(*block) for block in found]


class Reader:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "examples", folder / "examples")
        self._servers = {}  # Processes, by their documented port.
        self._ports = {}  # The real ones, by the same.

    def follow(self, page):
        if re.search(f"`{SERVE}`|#the-example-server", page.read_text("utf-8")):
            self.shell(SERVE)
        for block, after in pairwise([*blocks(page), Block("", "")]):
            if block.file_name:
                self.save(block)
            elif block.language == "python":
                shown = after.text if after.language == "output" else ""
                self._expect(shown, [sys.executable, "-W", "error", "-c", self.local(block.text)])
            elif block.language == "console":
                command, shown = re.fullmatch(r"\$ (.*)\s((?s:.*))", block.text).groups()
                self._expect(shown, ["bash", "-c", self.local(command)])
            elif block.language == "sh":
                self.shell(block.text)

    def save(self, block):
        (self.folder / block.file_name).write_text(block.text, "utf-8")

    def shell(self, script):
        # The suite runs in an installation already, and .ci/run makes one as the README says.
        script = re.sub(r"(?m)^.*pip install.*\n", "", script)
        if line := re.search(f"(?m)^{SERVE}(.*)$", script):  # Later lines may ask that server.
            self._serve(f"{SERVE} --port 0 {line[1]}", "8080")
            script = script.replace(line[0], "")
        for command, port in PORTS.items():
            if command in script:
                return self._serve(script, port)
        self._expect("...", ["bash", "-eo", "pipefail", "-c", self.local(script)])

    def local(self, text):
        """`text` with the real ports. One that the page has started no server for is an error."""
        return re.sub(r"(?<=//127\.0\.0\.1:)\d+", lambda port: self._ports[port[0]], text)

    def close(self):
        for port in list(self._servers):
            self._stop(port)

    def _start(self, command, output):
        for program in "bash", "curl", "jq":
            if re.search(rf"\b{program}\b", " ".join(command)) and not shutil.which(program):
                pytest.skip(f"the example needs {program}")
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

    def _expect(self, shown, command):
        with self._start(command, subprocess.PIPE) as process:
            try:
                printed, _ = process.communicate(timeout=PATIENCE)
            finally:
                kill_group(process)
        same = doctest.OutputChecker().check_output(
            shown.strip(), printed.strip(), doctest.ELLIPSIS
        )
        assert (process.returncode, same) == (0, True), f"{command[-1]}\nprinted:\n{printed}"

    def _serve(self, script, port):
        self._stop(port)
        script = re.sub(r"--port \S+", "--port 0", self.local(script))
        log = self.folder / f"{port}.log"
        with log.open("w") as output:
            process = self._servers[port] = self._start(["bash", "-c", f"{script}\nwait"], output)
        deadline = time.monotonic() + PATIENCE
        while not (listening := re.search(r"on http://127\.0\.0\.1:(\d+)\D", log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        self._ports[port] = listening[1]

    def _stop(self, port):
        if process := self._servers.pop(port, None):
            kill_group(process)
            process.wait()
            log = (self.folder / f"{port}.log").read_text()
            assert not re.search("Traceback|Warning", log), log


def kill_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
