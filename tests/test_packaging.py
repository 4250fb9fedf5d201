"""The pure wheel, built from the sdist as a release builds it, and the description for PyPI."""

import email
import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from readme_renderer.markdown import render

ROOT = Path(__file__).parents[1]
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "*.egg-info")


def python(code, folder, *options):
    env = {name: value for name, value in os.environ.items() if not name.startswith("SSE_EVENTS_")}
    env["SSE_EVENTS_PURE_WHEEL"] = "1"
    command = [sys.executable, *options, "-c", code]
    ran = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def build(kind, source):
    python(f"from setuptools import build_meta; build_meta.build_{kind}('dist')", source)
    [built] = (source / "dist").iterdir()
    return built


def description_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        [name] = fnmatch.filter(archive.namelist(), "*/METADATA")
        message = email.message_from_string(archive.read(name).decode())
    assert message["Description-Content-Type"] == "text/markdown"
    return message.get_payload()


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    """The sdist, unpacked."""
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(
        build("sdist", shutil.copytree(ROOT, folder / "tree", ignore=NOT_SOURCE))
    ) as tar:
        tar.extractall(folder, filter="data")
    [unpacked] = folder.glob("sse_events-*")
    return unpacked


@pytest.fixture(scope="module")
def wheel(sdist):
    return build("wheel", sdist)


def test_the_pure_wheel_has_every_module_and_nothing_compiled(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    source = ROOT / "src"
    files = [path for pattern in ("*.py", "*.pyi", "py.typed") for path in source.rglob(pattern)]
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(source).as_posix() for path in files}


@pytest.mark.parametrize("package", ["sse_events", "app.vendor.sse_events"])
def test_the_pure_wheel_works_alone_under_any_name(wheel, tmp_path, package):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path.joinpath(*package.split(".")).parent)
    code = f"""
import {package}.clients
from {package} import BACKEND, Assembler, encode
print(BACKEND, *(frame.text for frame in Assembler().feed(encode("Hello"))))
"""
    # These options keep the installed package out of sight.
    assert python(code, tmp_path, "-S", "-E").split() == ["pure", "Hello"]


def test_the_description_renders_with_no_link_or_image_that_pypi_would_break(wheel):
    readme, page = (ROOT / "README.md").read_text("utf-8"), render(description_in(wheel))
    assert page.count("<pre") == render(readme).count("<pre") > 0
    for target in re.findall(r'(?:href|src)="([^"]*)"', page):
        assert target.startswith("#") or ("://" in target and target in readme)


def test_the_files_that_the_description_names_are_in_the_sdist(sdist):
    targets = re.findall(r'href="([^"#:]+)["#]', render((ROOT / "README.md").read_text("utf-8")))
    assert targets
    assert [target for target in targets if not (sdist / target).exists()] == []


def test_only_relative_links_and_images_are_rewritten(sdist, tmp_path):
    rewritten = {
        "[The guide](docs/a.md#part)": "The guide (`docs/a.md`)",
        "[`a.py`](a.py)": "`a.py`",
        "![A chart](docs/a.svg)": "",
    }
    kept = ["[Out](https://example.com/a)", "[Up](#top)", "`a[0](b)`", "```\na[0](b) `\n```"]
    tree = shutil.copytree(sdist, tmp_path / "tree", ignore=NOT_SOURCE)
    (tree / "README.md").write_text("\n\n".join([*rewritten, *kept]))
    expected = "\n\n".join([*rewritten.values(), *kept])
    assert description_in(build("wheel", tree)).startswith(expected)
