import json
import shutil

import pytest

from support import romfs
from support.device import METRICS, Board, make_plan
from support.tools import ROOT

LABELS = [chr(0x1F300 + n // 10) + chr(0x1F600 + n % 10) for n in range(2600)]
EMOJI = f"""
[metrics.emoji]
kind = "category"
epsilon = 4
values = {json.dumps(LABELS, ensure_ascii=False)}
"""

MOST_IN_USE = 57_000  # bytes; a report needs about 6 KB more while it runs

REPORT = """
import gc
tinyldp.provision(PLAN, "state")
client = tinyldp.Client(PLAN, "state", URL)
for batch in range(BATCHES):
    for n in range(16):
        client.report("emoji", LABEL if n == 0 else n)
        client.report("door", True)
        client.report("level", n)
    sent = client.flush(60)
    gc.collect()
    print(sent, gc.mem_alloc())
"""


def heap_in_use(lines):
    assert {line.split()[0] for line in lines} == {"48"}
    return [int(line.split()[1]) for line in lines]


def run(board, broker, heap, batches=2, first=""):
    variables = {"URL": broker.url, "BATCHES": batches, "LABEL": LABELS[-1]}
    return heap_in_use(board.run(REPORT, heap=heap, first=first, **variables))


@pytest.fixture
def board(tmp_path):
    return Board(tmp_path, make_plan("per_period = 1000000", METRICS + EMOJI))


@pytest.mark.parametrize("batches", [4, pytest.param(2084, marks=pytest.mark.slow)])
def test_the_generated_client_reports_in_64k_without_growing(board, broker, batches):
    used = run(board, broker, "64k", batches)
    assert max(used[batches // 2 :]) <= max(used[: batches // 2]) + 1024  # A few stale pointers.
    assert min(used) <= MOST_IN_USE


def test_compiled_by_mpy_cross_it_reports_in_64k(board, broker):
    romfs.compile_in_place(board.directory / "lib")
    assert min(run(board, broker, "64k")) <= MOST_IN_USE


def test_from_flash_the_client_needs_less(board, broker):
    romfs.write_image(board.directory / "lib")
    assert run(board, broker, "52k", first=romfs.MOUNT)


def test_the_package_as_mip_installs_it_reports_in_96k(board, broker):
    library = board.directory / "lib"
    shutil.rmtree(library / "tinyldp")
    for target, source in json.loads((ROOT / "package.json").read_text())["urls"]:
        (library / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / source, library / target)
    assert run(board, broker, "96k")
