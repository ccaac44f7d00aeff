"""The step from scores to gaps, which comes before the mechanism, is constant-time too."""

import subprocess
from pathlib import Path

import pytest

from support import golden
from support.tools import require


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_no_branch_or_address_depends_on_a_score(tmp_path, compiler, level):
    harness = Path(__file__).with_name("scores_taint.c")
    program = golden.build(tmp_path, require(compiler, compiler), "-gdwarf-4", level, harness)
    valgrind = [require("valgrind", "valgrind"), "-q", "--error-exitcode=99"]
    done = subprocess.run([*valgrind, program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
