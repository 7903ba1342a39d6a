"""What a test does when a real component, or the shared data, is not here."""

import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def missing(reason):
    """Skip loudly. In CI every real component must be there, so it is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"required in CI: {reason}")
    pytest.skip(f"NOT RUN: {reason}")


def need_root(why):
    if os.geteuid() != 0:
        missing(f"needs root {why}")


def shared_data(relative):
    path = SHARED_DATA / relative
    if not path.exists():
        pytest.skip(f"the public data set {relative} is not beside this checkout")
    return path
