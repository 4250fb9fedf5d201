"""The manual's code runs, its links lead somewhere, and its chart is that of its figures."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sse_events import encode
from tests.gateway.upstream import Chat, Upstream, whole

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SERVER = "http://127.0.0.1:8080"


def blocks(language):
    pattern = re.compile(rf"^```{language}$(.*?)^```$", re.MULTILINE | re.DOTALL)
    found = [(page, code) for page in PAGES for code in pattern.findall(page.read_text("utf-8"))]
    assert found
    return [pytest.param(code, id=page.stem) for page, code in found]


def run(command, **options):
    options |= {"cwd": ROOT, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": 60}
    ran = subprocess.run(command, encoding="utf-8", **options)
    assert ran.returncode == 0, ran.stdout
    return ran.stdout


@pytest.fixture(scope="module")
def server():
    bodies = {"/events": encode("Hello", id="1"), "/v1/chat/completions": whole(Chat)}
    with Upstream() as upstream:
        upstream.plays(lambda turn: turn.stream(bodies[turn.target]))
        yield upstream


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(server, code):
    assert "://" not in code.replace(SERVER, "")
    output = run([sys.executable, "-W", "error", "-c", code.replace(SERVER, server.origin)])
    assert "Traceback" not in output
    if SERVER in code:
        assert "Hello" in output


@pytest.mark.parametrize("transcript", blocks("console"))
def test_a_command_prints_what_is_shown(transcript):
    command, shown = re.fullmatch(r"\s\$ (.*)\s((?s:.*))", transcript).groups()
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    assert run(command, shell=True, env=os.environ | {"PATH": path}) == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_has_its_target(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_chart_is_drawn_from_the_published_run():
    report = (ROOT / "docs/bench.json").read_text("utf-8")
    drawn = run([sys.executable, "benchmarks/chart.py"], input=report)
    assert drawn == (ROOT / "docs/bench.svg").read_text("utf-8")
