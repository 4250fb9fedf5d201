"""Declares the extension. Everything else is in pyproject.toml."""

import os

from Cython.Build import cythonize
from setuptools import Extension, setup

native = Extension(
    "sse_events._native",
    ["sse_native/_native.pyx"],
    include_dirs=["sse_native"],
    # Some Pythons build with -O2, at which gcc does not vectorise the search for non-ASCII bytes.
    extra_compile_args=[] if os.name == "nt" else ["-O3"],
)
[native] = cythonize([native], build_dir="build", include_path=["sse_native"])
# Without a compiler a source install warns and goes pure. A published wheel must not.
native.optional = os.environ.get("CIBUILDWHEEL") != "1"

setup(ext_modules=[native])
