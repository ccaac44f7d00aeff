"""`tinyldp simulate`, from a file to an estimate."""

import io
import re

import pytest

from support.cli import run
from support.tools import require
from tinyldp_collector.local_broker import free_port
from tinyldp_collector.simulation import Sandbox

PLAN = """
fleet = "office"
period = "1d"
budget = {per_period = 64, delta = 1e-6}
[metrics]
door = {kind = "flag", epsilon = 2}
drink = {kind = "category", epsilon = 4, values = ["tea", "coffee"], optional = true}
heat = {kind = "number", epsilon = 4, range = [-10, 30]}
spread = {kind = "distribution", epsilon = 4, range = [-10, 30]}
arm = {kind = "flag", epsilon = 4, by = ["old", "new"]}
habit = {kind = "flag", epsilon = 2, memoize = true}
word = {kind = "text", epsilon = 6, max_bytes = 4}
gesture = {kind = "choice", epsilon = 16, values = ["wave", "tap"], score_range = 1}
update = {kind = "vector", epsilon = 8, length = 2, clip = 1, delta = 1e-6}
model = {kind = "vector", epsilon = 8, length = 2, clip = 1, delta = 1e-6, rounds = 3}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "metrics.toml").write_text(PLAN)


def simulate(metric, content, *options):
    with open("input.csv", "w", encoding="utf-8") as file:
        file.write(content)
    where = [] if "--broker" in options else ["--store", "counts.db"]
    arguments = ["metrics.toml", metric, "--input", "input.csv", "--seed", 7, "--format", "json"]
    return run("simulate", *arguments, *where, *options)


def estimate(metric, *options):
    return run("estimate", metric, "--store", "counts.db", "--format", "json", *options).json()


def status():
    return run("status", "--store", "counts.db", "--format", "json").json()


@pytest.mark.parametrize(
    ("metric", "first", "second", "row", "truth"),
    [
        ("door", "yes", "no", "true", 0.75),
        ("drink", "tea", "coffee", "tea", 0.75),
        ("heat", "-4", "20", "mean", 2.0),
        ("spread", "-4", "20", "mean", 2.0),
        ("habit", "1", "0", "true", 0.75),
        ("word", "héy", "none", "héy", 0.75),
        ("gesture", "1 -1", "-3 0.5", "wave", 0.75),
        ("update", "0.5 -0.5", "-0.5 0", "0", 0.25),
    ],
)
def test_every_kind_goes_from_a_file_to_its_estimate(metric, first, second, row, truth):
    content = f"x,n\n{first},30000\n{second},10000\n"
    summary = simulate(metric, content, "--count-column", "n").json()
    assert summary == {
        "metric": metric,
        "devices": 40000,
        "unlisted": 0,
        "missing": 0,
        "clamped": 0,
    }
    answer = estimate(metric, "--value", row)
    assert answer["reports"] == 40000
    assert abs(answer["rows"][0]["unbiased"] - truth) < 5 * answer["rows"][0]["stderr"] + 1e-3


def test_a_split_metric_takes_its_groups_from_a_column():
    content = "arm,version,n\n1,old,2000\n0,old,8000\n1,new,6000\n0,new,4000\n"
    simulate("arm", content, "--count-column", "n", "--by-column", "version").json()
    rows = {row["group"]: row for row in estimate("arm")["rows"] if row["value"] == "true"}
    for group, truth in {"old": 0.2, "new": 0.6}.items():
        assert abs(rows[group]["unbiased"] - truth) < 5 * rows[group]["stderr"]


@pytest.mark.parametrize(
    ("metric", "cells", "counts", "warning"),
    [
        ("drink", "tea\nTea\nmilk\nNA", (2, 1, 0), "did you mean 'tea'"),
        ("heat", "20\n31\n-1e300\nnan", (0, 1, 2), "biases the estimate"),
        ("word", 'word\nwords\n""', (0, 1, 1), "clamped"),
        ("update", "3 4\n0 1\nnan 0", (0, 0, 2), "clamped"),
    ],
)
def test_it_says_what_was_unlisted_missing_or_clamped(metric, cells, counts, warning):
    outcome = simulate(metric, f"x\n{cells}\n", "--column", "x")
    assert tuple(outcome.json()[key] for key in ("unlisted", "missing", "clamped")) == counts
    assert warning in outcome.stderr


def test_a_repeated_run_is_dropped_but_any_other_counts():
    for content, options in [
        ("1\n0\n", []),
        ("1\n0\n", []),
        ("1\n1\n", []),
        ("1\n0\n", ["--at", "2d"]),
        ("1\n0\n", ["--devices", 100]),
    ]:
        simulate("door", content, *options).json()
    assert (status()["accepted"], status()["duplicate"]) == (106, 2)
    assert estimate("door", "--until", "yesterday")["reports"] == 2


@pytest.mark.parametrize("at", ["30d", "2200-01-01"])
def test_a_time_that_the_store_refuses_is_an_error(at):
    outcome = simulate("door", "1\n", "--at", at)
    assert outcome.status == 2
    assert "max_delay" in outcome.stderr


def test_vectors_report_in_the_round_given():
    simulate("model", "0 1\n", "--round", 2, "--devices", 30).json()
    assert [estimate("model", "--round", number)["reports"] for number in (1, 2)] == [0, 30]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"1\n0\n1\n")))
    assert run("simulate", "metrics.toml", "door", "--input", "-", "--store", "counts.db")[0] == 0
    assert status()["accepted"] == 3


@pytest.mark.parametrize(("devices", "bundle"), [(156_941, []), (5000, ["--bundle", 1])])
def test_every_device_is_counted_through_mosquitto(devices, bundle):
    require("mosquitto")
    with Sandbox("metrics.toml") as sandbox:
        options = ["--count-column", "n", "--broker", sandbox.broker.url, *bundle]
        outcome = simulate("drink", f"drink,n\ntea,{devices - 9}\ncoffee,9\n", *options)
        assert (outcome.json()["devices"], outcome.stderr) == (devices, "")
        assert sandbox.estimate("drink").reports == devices


def test_it_warns_when_no_collector_listens(broker):
    outcome = simulate("door", "door\n1\n", "--broker", broker.url)
    assert outcome.status == 0
    assert "no collector confirmed" in outcome.stderr


def test_an_absent_broker_is_a_failure_at_run_time():
    outcome = simulate("door", "door\n1\n", "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "cannot reach the broker" in outcome.stderr


@pytest.mark.parametrize(
    ("metric", "content", "options", "message"),
    [
        ("dor", "1\n", [], "did you mean 'door'"),
        ("door", "state,n\n1,2\n", ["--column", "stat"], "did you mean 'state'"),
        ("door", "door,n\n1,0\n", ["--count-column", "n"], "add up to 0 devices"),
        ("door", "1\n", ["--input", "absent.csv"], "cannot read absent.csv"),
        ("door", "1\n", ["--input", "."], "cannot read ."),
        ("door", "1\n", ["--bundle", 5], "are for --broker"),
        ("door", "1\n", ["--broker", "http://x"], "mqtt://"),
        ("door", "1\n", ["--broker", "mqtt://127.0.0.1:9", "--store", "x"], "either --broker or"),
        ("door", "1\n", ["--by-column", "2"], "drop --by-column"),
        ("door", "1\n", ["--devices", 10**30], "must be from 0 to"),
        ("door", "1\n", ["--decimal", ";"], "--decimal"),
        ("door", "1\n", ["--round", 1], "has no `rounds`"),
        ("model", "0 1\n", ["--round", 4], "rounds 1 to 3"),
        ("arm", "1\n", [], "name the groups with --by-column"),
        ("update", "0 1\n1 2 3\n", [], "line 2: 'update' takes 2 numbers"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_store(
    tmp_path, metric, content, options, message
):
    outcome = simulate(metric, content, *options)
    assert (outcome.status, outcome.stdout) == (2, "")
    [error] = re.findall("^error: .*", outcome.stderr, re.MULTILINE)
    assert message in error
    assert not (tmp_path / "counts.db").exists()
