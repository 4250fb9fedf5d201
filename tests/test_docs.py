"""The manual's examples run, its links lead somewhere, and its chart is that of its figures."""

import dataclasses
import importlib
import json
import re
import subprocess
import sys
from contextlib import closing
from itertools import islice

import httpx
import pytest

from sse_events.cli import COMMANDS
from sse_events.clients import open_stream
from sse_events.llm import Stats
from tests.manual import PAGES, PATIENCE, ROOT, Reader, blocks

RECIPES = ROOT / "docs/recipes.md"
# The commands of these two are the benchmarks and the checks, which .ci/run has steps for.
FOR_USERS = [page for page in PAGES if page.stem not in ("performance", "contributing")]
WITH_PYTHON = [page for page in PAGES if any(b.language == "python" for b in blocks(page))]


@pytest.fixture
def reader(tmp_path):
    with closing(Reader(tmp_path)) as reader:
        yield reader


@pytest.fixture
def client():
    with httpx.Client(timeout=PATIENCE, trust_env=False) as client:
        yield client


def serve_recipe(reader, module, **appended):
    """Start a recipe's server with the page's command, and return the URL of its events."""
    for block in blocks(RECIPES):
        if block.file_name:
            reader.save(block._replace(text=block.text + appended.get(block.file_name[:-3], "")))
    [command] = [block.text for block in blocks(RECIPES) if f"uvicorn {module}:" in block.text]
    reader.shell(command)
    return reader.local("http://127.0.0.1:8000/events")


@pytest.mark.slow
@pytest.mark.parametrize("page", FOR_USERS, ids=lambda page: page.stem)
def test_every_example_does_what_its_page_shows(reader, page):
    reader.follow(page)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.stem)
def test_the_types_of_every_example_pass_a_strict_check(page, tmp_path):
    for number, block in enumerate(blocks(page), 1):
        if block.language == "python":
            (tmp_path / (block.file_name or f"block_{number}.py")).write_text(block.text, "utf-8")
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / "build/mypy", "."]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.slow
@pytest.mark.parametrize("module", ["fastapi_app", "starlette_app", "django_app"])
def test_a_server_recipe_resumes_and_sends_each_event_as_it_is_made(reader, client, module):
    # A source that never ends shows that nothing waits for the end.
    never_ending = """
finite = ticks
async def ticks(last_event_id):
    async for frame in finite(last_event_id):
        yield frame
    await asyncio.Event().wait()
"""
    url = serve_recipe(reader, module, ticks=never_ending)
    with client.stream("GET", url, headers={"Last-Event-ID": "1"}) as response:
        events = list(islice(open_stream(response).events(), 2))
    assert events == [("tick", json.dumps({"number": n}), str(n)) for n in (2, 3)]
    assert response.headers["Cache-Control"] == "no-cache"
    assert response.headers["X-Accel-Buffering"] == "no"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_has_its_target(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def missing_from_manual(names):
    manual = "".join(page.read_text("utf-8") for page in FOR_USERS)
    assert names
    return [name for name in names if not re.search(rf"[`.\[ ]{name}(?![\w-])", manual)]


@pytest.mark.parametrize("package", ["", ".clients", ".clients.httpx_sse", ".llm", ".testing"])
def test_every_public_name_is_documented(package):
    assert missing_from_manual(importlib.import_module(f"sse_events{package}").__all__) == []


def test_every_stat_is_documented():
    assert missing_from_manual([field.name for field in dataclasses.fields(Stats)]) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(command):
    usage = subprocess.check_output([sys.executable, "-m", "sse_events", command, "-h"], text=True)
    assert missing_from_manual(re.findall(r"(?m)^  (--[\w-]+)", usage)) == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_chart_is_drawn_from_the_published_run():
    report = (ROOT / "docs/bench.json").read_text("utf-8")
    command = [sys.executable, ROOT / "benchmarks/chart.py"]
    drawn = subprocess.check_output(command, input=report, encoding="utf-8")
    assert drawn == (ROOT / "docs/bench.svg").read_text("utf-8")
