import subprocess
from pathlib import Path

import pytest

from support.golden import build
from support.tools import require


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_a_stream_neither_branches_on_nor_indexes_by_its_entries_or_noise(tmp_path, level):
    valgrind = [require("valgrind"), "-q", "--error-exitcode=9"]
    program = build(tmp_path, require("gcc"), level, Path(__file__).with_name("stream_taint.c"))
    assert subprocess.run([*valgrind, program]).returncode == 0
    assert subprocess.run([*valgrind, program, "leak"], capture_output=True).returncode == 9
