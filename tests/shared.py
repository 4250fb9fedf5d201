"""Other people's recordings and test cases, which live beside the checkout and not in it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def shared_files(*patterns):
    """Parameters for each matching file, or one that skips with a reason."""
    if not SHARED.is_dir():
        return [pytest.param(None, marks=needs_shared, id="absent")]
    paths = sorted(path for pattern in patterns for path in SHARED.glob(pattern))
    assert paths, f"nothing in ../shared matches {patterns}"
    return [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in paths]
