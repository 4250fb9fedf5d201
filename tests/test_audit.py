"""Only the assemblers and the tests' reference read SSE lines, and imports point one way."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PARSERS = {"src/sse_events/_pure.py", "tests/reference.py"}
# These look for the line ends of HTTP's own framing, and never read a body's.
PARSERS |= {
    "src/sse_events/bench/_live_readers.py",
    "src/sse_events/bench/_tls_server.py",
}
# These read what curl or an editor did to a capture, or the lines of an error's text.
PARSERS |= {
    "src/sse_events/cli/_capture.py",
    "src/sse_events/cli/_findings.py",
    "src/sse_events/cli/_response.py",
    "src/sse_events/gateway/_telemetry/_capture.py",
    "src/sse_events/gateway/_telemetry/_redaction.py",
    "tests/cli/test_captures.py",
}
# This reads a stream by lines, as the programs under the guard do.
PARSERS |= {"tests/clients/dropins/test_guarded_sdks.py"}
# These read the lines of a page of the manual, or of what a program printed.
PARSERS |= {
    "benchmarks/publish.py",
    "tests/cli/test_answer.py",
    "tests/cli/test_findings.py",
    "tests/cli/test_request.py",
    "tests/gateway/process.py",
    "tests/real/llama_python.py",
    "tests/real/test_codex.py",
    "tests/real/test_inspect.py",
    "tests/real/test_nginx.py",
}
FOLDERS = "src", "tests", "benchmarks", "examples", "fuzz"
MODULES = sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))

LINE_READERS = {"splitlines", "iter_lines", "aiter_lines", "readlines"}
SEARCHES = {
    *("split", "rsplit", "partition", "rpartition", "find", "rfind", "index", "rindex"),
    *("startswith", "removeprefix", "lstrip", "readuntil"),
    *("compile", "match", "fullmatch", "search", "findall", "finditer"),
}
# A line end or a field's name, as text or as a regular expression. A data URL is neither.
SSE_SYNTAX = re.compile(r"[\r\n]|\\[rn]|\b(data|event|id|retry):(?!\w+/)")


def texts(nodes):
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")


def parsing_lines(source):
    """The numbers of the lines that look for line ends or field names."""
    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(func=ast.Attribute(attr=name)) if name in LINE_READERS:
                found.append(node.lineno)
            case ast.Call(func=ast.Attribute(attr=name), args=args) if name in SEARCHES:
                found += [node.lineno for text in texts(args[:1]) if SSE_SYNTAX.search(text)]
            case ast.Compare(left=ast.Subscript(slice=ast.Slice()), comparators=others):
                found += [node.lineno for text in texts(others) if re.fullmatch(r"\w+: ?", text)]
    return found


def test_no_other_module_parses_lines():
    offenders = {
        name: lines
        for path in MODULES
        if (name := path.relative_to(ROOT).as_posix()) != "tests/test_audit.py"
        and (lines := parsing_lines(path.read_bytes()))
    }
    assert {name: lines for name, lines in offenders.items() if name not in PARSERS} == {}
    assert set(offenders) == PARSERS


@pytest.mark.parametrize(
    "source",
    [
        "body.splitlines()",
        "response.iter_lines()",
        r"body.split(b'\n\n')",
        r"body.find('\r\n')",
        r"re.split(r'\r?\n', body)",
        "line.startswith(('data:', 'event:'))",
        "re.findall(rb'^data: (.*)', body)",
        "line[:6] == b'data: '",
    ],
)
def test_the_audit_sees(source):
    assert parsing_lines(source)


def test_imports_keep_their_contracts():
    lint = "from importlinter.cli import lint_imports_command as main; main()"
    ran = subprocess.run([sys.executable, "-c", lint, "--no-cache"], cwd=ROOT, capture_output=True)
    assert ran.returncode == 0, ran.stdout.decode()
    assert b" 0 broken" in ran.stdout
