"""A real llama-cpp-python with the tiny model, as .ci/install-real sets them up."""

import shlex
import subprocess
import sys
from contextlib import contextmanager

from tests.real.codex import documented
from tests.real.llama import FOLDER, HERE, free_port, wait_until_ready

PYTHON = FOLDER / "llama-cpp-python" / "bin" / "python"
PLAIN = "-m", "llama_cpp.server", "--model", FOLDER / "model.gguf", "--chat_format", "chatml"
# The likeliest tokens, and no penalty for the copying by which the tiny model makes its calls.
PREDICTABLE = "--set", "temperature=0", "--set", "repeat_penalty=1"


def documented_commands():
    """The arguments of the server and of the gateway, as the manual gives them."""
    server, gateway = (
        documented("shell", "llama-cpp-python").replace("\\\n", "").strip().split("\n")
    )
    return shlex.split(server.removesuffix("&"))[1:], shlex.split(gateway)[2:]


def prepare(folder):
    """Put the manual's files in `folder`. The model gets a template that writes the same tags."""
    template = (HERE / "template.jinja").read_text("utf-8").replace("call>", "tool_call>")
    copy = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--chat-template", template]
    subprocess.run([*copy, FOLDER / "model.gguf", folder / "model.gguf"], check=True)
    (folder / "examples").symlink_to(HERE.parents[1] / "examples")


@contextmanager
def serve(folder, *arguments, port=None):
    """Yields the server's base URL. It runs in `folder`, and writes its log there."""
    assert PYTHON.exists(), "llama-cpp-python is missing: run .ci/install-real"
    port, log = port or free_port(), folder / "log"
    url = f"http://127.0.0.1:{port}/v1"
    command = [
        PYTHON,
        *arguments,
        "--port",
        str(port),
        "--n_threads",
        "1",
        "--n_threads_batch",
        "1",
    ]
    env = {"MKL_NUM_THREADS": "1"}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output) as server,
    ):
        try:
            wait_until_ready(server, f"{url}/models", log)
            yield url
        finally:
            server.kill()
            if (copy := folder / "model.gguf").exists():
                copy.unlink()
