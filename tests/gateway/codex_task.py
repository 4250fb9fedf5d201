"""Runs Codex on a scripted task through the gateway, and prints what each party saw.

Usage, inside a network namespace: python -m tests.gateway.codex_task FOLDER
"""

import io
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from codex_cli_bin import bundled_codex_path

from tests.gateway.process import TOKEN, Gateway
from tests.gateway.upstream import Chat, Upstream, chunk

PATCH = "*** Begin Patch\n*** Update File: greeting.txt\n@@\n-Helo\n+Hello\n*** End Patch\n"
CONFIG = """
model = "gpt-5.5"  # Codex offers apply_patch only to a model that it knows.
model_provider = "gateway"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ apps = false, plugins = false, remote_plugin = false, shell_snapshot = false }}

[model_providers.gateway]
name = "sse-events"
base_url = "{url}"
wire_api = "responses"
env_key = "GATEWAY_TOKEN"
request_max_retries = 0
stream_max_retries = 0
"""


def thought(text):
    detail = {"type": "reasoning.text", "index": 0, "text": text, "signature": f"signed: {text}"}
    return [chunk(reasoning=text, reasoning_details=[detail])]


def call(id, name, arguments):
    text = json.dumps(arguments)
    pieces = [{"arguments": text[start : start + 7]} for start in range(0, len(text), 7)]
    return [
        chunk(tool_calls=[{"index": 0, "id": id, "type": "function", "function": {"name": name}}]),
        *(chunk(tool_calls=[{"index": 0, "function": piece}]) for piece in pieces),
        Chat.ending(finish="tool_calls"),
    ]


TURNS = [
    thought("Look first.") + call("call_1", "exec_command", {"cmd": "cat greeting.txt"}),
    thought("A letter is missing.") + call("call_2", "apply_patch", {"input": PATCH}),
    [Chat.text("Fixed "), Chat.text("the typo."), Chat.ending()],
]


def main(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Codex must have only loopback"
    home = folder / "home"
    home.mkdir()
    flags = "--api-key-env", "KEY", "--client-token-env", "TOKEN"
    with Upstream() as upstream, Gateway(upstream.url, *flags) as gateway:
        turns = iter(TURNS)
        upstream.plays(lambda turn: turn.stream(Chat.opening, *next(turns)))
        (home / "config.toml").write_text(CONFIG.format(url=gateway.url))
        env = {"PATH": os.environ["PATH"], "HOME": home, "CODEX_HOME": home, "GATEWAY_TOKEN": TOKEN}
        flags = "--json", "--strict-config", "--skip-git-repo-check"
        codex = subprocess.run(
            [bundled_codex_path(), "exec", *flags, "Fix the typo."],
            cwd=folder / "project",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=90,
        )
        seen = {
            "exit_status": codex.returncode,
            "requests": [json.loads(sent.body) for sent in upstream.requests],
            "log": [gateway.log() for _ in upstream.requests] + gateway.unread_log(),
            "events": [json.loads(line) for line in io.BytesIO(codex.stdout)],
        }
    print(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
