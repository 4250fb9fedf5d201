import json
import subprocess
import sys
from pathlib import Path

import pytest

ONLY_LOOPBACK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.mark.codex
def test_codex_reasons_runs_a_command_and_edits_a_file_through_a_chat_upstream(tmp_path):
    greeting = tmp_path / "project" / "greeting.txt"
    greeting.parent.mkdir()
    greeting.write_text("Helo\n")
    task = [sys.executable, "-m", "tests.gateway.codex_task", tmp_path]
    root = Path(__file__).parents[2]
    seen = json.loads(subprocess.check_output([*ONLY_LOOPBACK, *task], cwd=root, timeout=150))

    assert seen["exit_status"] == 0, seen["events"]
    assert greeting.read_text() == "Hello\n", seen["requests"][-1]["messages"][-4:]
    items = [event["item"] for event in seen["events"] if event["type"] == "item.completed"]
    assert [(item["type"], item.get("text")) for item in items] == [
        ("reasoning", "Look first."),
        ("command_execution", None),
        ("reasoning", "A letter is missing."),
        ("file_change", None),
        ("agent_message", "Fixed the typo."),
    ]
    assert seen["events"][-1]["usage"]["output_tokens"] == 6
    assert [(line["route"], line["status"]) for line in seen["log"]] == [("converted", 200)] * 3

    messages = seen["requests"][-1]["messages"]
    assert [message["role"] for message in messages].count("system") == 1
    looked, shown, patched, applied = messages[-4:]
    assert looked["reasoning_details"][0]["signature"] == "signed: Look first."
    assert patched["reasoning_details"][0]["signature"] == "signed: A letter is missing."
    assert (shown["tool_call_id"], applied["tool_call_id"]) == ("call_1", "call_2")
    assert "Helo" in shown["content"]
