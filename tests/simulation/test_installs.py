"""Every way of installing gives a `tinyldp demo` that works far from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from support.tools import ROOT, require

pytestmark = pytest.mark.slow

OUTSIDE = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


def call(*command, cwd, env=OUTSIDE):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def commit_working_tree(repository):
    """A repository of the checkout as it is now, uncommitted edits included."""
    git = require("git", "git")
    listed = call(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    call(git, "init", cwd=repository)
    call(git, "add", ".", cwd=repository)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=no"]
    call(git, *author, "commit", "--message", "Snapshot", cwd=repository)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    repository, built = tmp_path_factory.mktemp("repository"), tmp_path_factory.mktemp("built")
    commit_working_tree(repository)
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", built, cwd=repository)
    return {
        "wheel": next(built.glob("*.whl")),
        "sdist": next(built.glob("*.tar.gz")),
        "git": f"git+{repository.as_uri()}",
    }


def test_wheel_sdist_and_git_url_each_run_the_demo(sources, tmp_path):
    """One environment serves all three, so that the dependencies are fetched once."""
    require("mosquitto")
    programs = tmp_path / "environment" / "bin"
    call(sys.executable, "-m", "venv", "--without-pip", programs.parent, cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    for form, source in sources.items():
        empty = tmp_path / form
        empty.mkdir()
        call(*pip, "install", "--no-compile", source, cwd=empty)
        bare = form == "wheel"  # no Mosquitto, and no compiler either
        environment = OUTSIDE | {"PATH": str(programs)} if bare else OUTSIDE
        printed = call(programs / "tinyldp", "demo", cwd=empty, env=environment)
        assert ("amqtt" if bare else "Mosquitto") in printed
        assert "from 100,000 reports" in printed
        assert not list(empty.iterdir())
        assert call(programs / "tinyldp", "--version", cwd=empty).split()[1][0].isdigit()
        assert call(programs / "tinyldp", "init", cwd=empty).startswith("Wrote")
        markers = programs.parent.glob("lib/*/site-packages/tinyldp*/py.typed")
        assert {marker.parent.name for marker in markers} == {"tinyldp", "tinyldp_collector"}
        call(*pip, "uninstall", "--yes", "tinyldp", cwd=empty)
