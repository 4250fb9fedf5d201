import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

BACKENDS = [pytest.param("native", marks=pytest.mark.native)]
# Free-threaded CPython 3.14 itself crashes in PyList_New if it cannot allocate `[frame]`.
if not sysconfig.get_config_var("Py_GIL_DISABLED"):
    BACKENDS.append("pure")


@pytest.mark.parametrize("name", BACKENDS)
def test_any_failed_allocation_is_a_memory_error_and_no_stream_goes_on_with_a_gap(name):
    pytest.importorskip("_testcapi", reason="this Python was built without its test modules")
    command = [sys.executable, "-m", "tests.assembler.starve", f"sse_events._{name}"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert min(json.loads(ran.stdout).values()) > 0
