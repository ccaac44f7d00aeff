import re
import shutil
import subprocess

import pytest

from support import golden
from support.tools import ROOT, require

pytestmark = pytest.mark.slow

EVA = ["-eva", "-eva-no-print", "-eva-no-show-progress", "-eva-msg-key=-initial-state"]
PRECISION = ["-eva-auto-loop-unroll=300", "-eva-split-return=auto", "-eva-slevel=20"]


def analyse(directory, harness, machine="gcc_x86_32", native=ROOT / "native"):
    """Eva's alarms, and the functions that it never reached."""
    golden.write_cases(directory)
    includes = " ".join(f"-I{path}" for path in (native / "include", directory, golden.HARNESS))
    command = [require("frama-c", "frama-c-base"), f"-machdep={machine}"]
    command += [
        f"-cpp-extra-args={includes}",
        *golden.kernel_sources(native),
        golden.HARNESS / harness,
    ]
    command += [*EVA, *PRECISION, "-then", "-metrics", "-metrics-eva-cover"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "No errors or warnings raised" in done.stdout, done.stdout
    (directory / "log").write_text(done.stdout)
    return re.findall(r"\[eva:alarm\] (.*(?:\n  .*)+)", done.stdout)


@pytest.mark.parametrize("machine", ["gcc_x86_16", "gcc_x86_32", "gcc_x86_64"])
def test_the_kernel_has_no_undefined_behaviour(tmp_path, machine):
    assert analyse(tmp_path, "proof_kernel.c", machine) == []


def test_a_seeded_overrun_raises_an_alarm(tmp_path):
    native = shutil.copytree(ROOT / "native", tmp_path / "native")
    source = native / "src/frame.c"
    source.write_text(source.read_text().replace("LENGTH_OFFSET + 1 +", "LENGTH_OFFSET +"))
    assert any(
        "out of bounds write" in a for a in analyse(tmp_path, "proof_kernel.c", native=native)
    )
