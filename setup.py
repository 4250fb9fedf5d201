"""Declares the extensions and the description. Everything else is in pyproject.toml."""

import os
import re
from glob import glob
from pathlib import Path

from setuptools import Extension, setup

# Code is matched first, and kept, since `a[0](b)` looks like a link.
CODE_OR_RELATIVE_LINK = re.compile(
    r"(?P<code>(?P<ticks>`+)(?s:.*?)(?P=ticks))"
    r"|(?P<image>!?)\[(?P<text>[^]]*)]\((?![a-z]+:|#)(?P<path>[^)#]+)[^)]*\)"
)


def unlink(match):
    if match["code"]:
        return match["code"]
    text, path = match["text"], match["path"]
    if match["image"]:
        return ""
    return text if text.strip("`") == path else f"{text} (`{path}`)"


def description():
    """The README for PyPI, which cannot follow a relative link or show a relative image."""
    readme = CODE_OR_RELATIVE_LINK.sub(unlink, Path("README.md").read_text("utf-8"))
    return f"{readme}\nThe files that this page names are in the source distribution.\n"


def compiled():
    from Cython.Build import cythonize

    sources = {
        "_native": "sse_native/_native.pyx",
        "_templates": "sse_native/_templates.pyx",
        "_stencils": "sse_native/_stencils.pyx",
        # These two are plain Python, which also runs as it is. Their types are in a .pxd file.
        "_loop": "src/sse_events/clients/_dropins/_loop.py",
        "_direct_reads": "src/sse_events/clients/_dropins/_direct_reads.py",
    }
    declared = [
        Extension(
            f"sse_events.{name}",
            [source],
            include_dirs=["sse_native"],
            depends=glob(f"src/sse_events/{name}.pxd"),
            # Some Pythons build with -O2, where gcc does not vectorise the search for non-ASCII.
            extra_compile_args=[] if os.name == "nt" else ["-O3"],
        )
        for name, source in sources.items()
    ]
    extensions = cythonize(declared, build_dir="build", include_path=["sse_native", "src"])
    for extension in extensions:
        # Without a compiler a source install warns and goes pure. A published wheel must not.
        extension.optional = os.environ.get("CIBUILDWHEEL") != "1"
    return extensions


setup(
    ext_modules=[] if os.environ.get("SSE_EVENTS_PURE_WHEEL") == "1" else compiled(),
    options={"build_ext": {"parallel": 2}},
    long_description=description(),
    long_description_content_type="text/markdown",
)
