"""The demo tells the truth, and leaves nothing behind."""

import os
import re
import signal
import socket
import subprocess

import pytest

from support.cli import TINYLDP, run
from support.tools import require


def start(scratch, *arguments):
    return subprocess.Popen(
        [*TINYLDP, "demo", *arguments],
        cwd=scratch,
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def assert_nothing_left(scratch, remarks):
    assert not list(scratch.iterdir())
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", int(re.search(r"127.0.0.1:(\d+)", remarks)[1])))


def test_truth_stands_beside_an_estimate_near_it():
    require("mosquitto")
    status, stdout, stderr = run("demo", "--seed", 1)
    assert status == 0
    assert "Mosquitto" in stderr
    assert "from 100,000 reports" in stdout
    assert re.search(r"One device typed . and sent only these \d\d bytes", stdout)
    rows = re.findall(r"([\d.]+)%? +([\d.]+)%? +([\d.]+)%? to ([\d.]+)", stdout)
    assert len(rows) == 14
    for true, estimate, low, high in (map(float, row) for row in rows):
        assert abs(estimate - true) < high - low  # four standard errors


def test_it_runs_without_mosquitto(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    status, stdout, stderr = run("demo", "--devices", 5000)
    assert status == 0
    assert "amqtt" in stderr
    assert "from 5,000 reports" in stdout


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["ctrl-c", "sigterm"],
)
def test_an_interrupted_demo_cleans_up(tmp_path, send, number):
    with start(tmp_path, "--devices", "5000000") as demo:
        running = demo.stderr.readline()
        send(demo.pid, number)
        _, remarks = demo.communicate(timeout=120)
    assert (demo.returncode, remarks) == (128 + number, "")
    assert_nothing_left(tmp_path, running)
