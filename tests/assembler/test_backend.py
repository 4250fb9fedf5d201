"""The choice is made at import, so each case is a new process."""

import os
import subprocess
import sys

import pytest

native = pytest.mark.native


def start(wanted, extension=True):
    code = "" if extension else "import sys; sys.modules['sse_events._native'] = None; "
    code += "import sse_events as s; print(s.BACKEND, s.Assembler.__module__, s.Frame.__module__)"
    env = {name: value for name, value in os.environ.items() if name != "SSE_EVENTS_BACKEND"}
    if wanted is not None:
        env["SSE_EVENTS_BACKEND"] = wanted
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("wanted", "extension", "chosen"),
    [
        pytest.param(None, True, "native", marks=native),
        pytest.param("", True, "native", marks=native),
        pytest.param("native", True, "native", marks=native),
        ("pure", True, "pure"),
        (None, False, "pure"),
    ],
)
def test_native_is_used_when_it_imports_unless_pure_is_forced(wanted, extension, chosen):
    result = start(wanted, extension)
    assert result.stdout.split() == [chosen, *[f"sse_events._{chosen}"] * 2], result.stderr


def test_forcing_a_missing_extension_fails_the_import():
    assert "ImportError: SSE_EVENTS_BACKEND is 'native', but" in start("native", False).stderr


def test_an_unknown_backend_fails_the_import():
    assert "ImportError: SSE_EVENTS_BACKEND must be 'native' or 'pure'" in start("fast").stderr
