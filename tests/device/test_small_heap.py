import json

import pytest

from support import romfs
from support.device import METRICS, Board, make_plan

LABELS = [chr(0x1F300 + n // 10) + chr(0x1F600 + n % 10) for n in range(2600)]
EMOJI = f"""
[metrics.emoji]
kind = "category"
epsilon = 4
values = {json.dumps(LABELS, ensure_ascii=False)}
"""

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


def make_board(directory):
    return Board(directory, make_plan("per_period = 1000000", METRICS + EMOJI))


@pytest.mark.parametrize("batches", [4, pytest.param(2084, marks=pytest.mark.slow)])
def test_from_flash_the_client_reports_in_64k_without_growing(tmp_path, broker, batches):
    board = make_board(tmp_path)
    romfs.write_image(tmp_path / "lib")
    variables = {"URL": broker.url, "BATCHES": batches, "LABEL": LABELS[-1]}
    used = heap_in_use(board.run(REPORT, heap="64k", first=romfs.MOUNT, **variables))
    assert max(used[batches // 2 :]) <= max(used[: batches // 2]) + 256  # A few stale pointers.


def test_from_source_the_client_reports_in_80k(tmp_path, broker):
    variables = {"URL": broker.url, "BATCHES": 1, "LABEL": LABELS[-1]}
    assert heap_in_use(make_board(tmp_path).run(REPORT, heap="80k", **variables))
