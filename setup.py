"""Declares the extensions. Everything else is in pyproject.toml."""

import os

from Cython.Build import cythonize
from setuptools import Extension, setup

declared = [
    Extension(
        f"sse_events.{name}",
        [f"sse_native/{name}.pyx"],
        include_dirs=["sse_native"],
        # Some Pythons build with -O2, at which gcc does not vectorise the search for non-ASCII.
        extra_compile_args=[] if os.name == "nt" else ["-O3"],
    )
    for name in ("_native", "_templates")
]
extensions = cythonize(declared, build_dir="build", include_path=["sse_native"])
for extension in extensions:
    # Without a compiler a source install warns and goes pure. A published wheel must not.
    extension.optional = os.environ.get("CIBUILDWHEEL") != "1"

setup(ext_modules=extensions)
