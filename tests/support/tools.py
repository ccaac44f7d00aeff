"""Finds the programs that tests run against."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(what, how_to_get_it):
    """Skip the test on a developer's machine; in CI, where nothing may be skipped, fail it."""
    message = f"{what} is missing; get it with: {how_to_get_it}"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def require(program, debian_package=None):
    """The path of a program. `make test` fetches those that name no Debian package."""
    how = f"apt-get install {debian_package}" if debian_package else "make tools"
    return shutil.which(program) or missing(program, how)
