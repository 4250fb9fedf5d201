"""Prints pip constraints that pin each dependency with a lower bound to that bound."""

import re
import tomllib
from pathlib import Path

pyproject = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
extras = pyproject["project"]["optional-dependencies"]
required = pyproject["build-system"]["requires"], pyproject["project"]["dependencies"]
for group in *required, *extras.values():
    for requirement in group:
        if bound := re.match(r"([\w.-]+)>=([\w.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
