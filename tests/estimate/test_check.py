import pytest

from support.cli import run
from support.noised import plan_text

BASE = {"kind": "category", "epsilon": 2.0, "values": ["a", "b"], "budget": "per_period = 4.0"}


@pytest.fixture
def check(tmp_path):
    def check(*options, extra="", **change):
        (tmp_path / "old.toml").write_text(plan_text(**BASE))
        (tmp_path / "new.toml").write_text(plan_text(**BASE | change) + extra)
        return run("check", tmp_path / "old.toml", tmp_path / "new.toml", *options)

    return check


def test_the_same_plan_changes_nothing(check):
    document = check("--format", "json").json()
    (metric,) = document["metrics"]
    assert metric["change"] == "unchanged"
    assert metric["old_fingerprint"] == metric["new_fingerprint"]
    assert document["warnings"] == []


@pytest.mark.parametrize(
    ("change", "differences", "combined"),
    [
        ({"epsilon": 3.0}, ["epsilon"], True),
        ({"values": ["b", "a"]}, ["order of labels"], True),
        ({"period": "1h"}, ["period"], True),
        ({"values": ["a", "b", "c"]}, ["labels"], False),
        ({"fleet": "field"}, ["fleet"], False),
    ],
)
def test_a_changed_metric_says_what_changed_and_whether_estimates_go_on(
    check, change, differences, combined
):
    (metric,) = check("--format", "json", **change).json()["metrics"]
    assert metric["old_fingerprint"] != metric["new_fingerprint"]
    assert (metric["differences"], metric["combined"]) == (differences, combined)
    table = check(**change).stdout
    assert f"{metric['old_fingerprint']} -> {metric['new_fingerprint']}" in table
    assert ("combined" if combined else "kept apart") in table


def test_a_renamed_metric_is_one_removed_and_one_added(check):
    lines = check("--format", "csv", name="n").stdout.splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [["n", "added"], ["m", "removed"]]


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"budget": "per_period = 9.0"}, "only to devices provisioned from the new plan"),
        ({"budget": "per_period = 9.0", "epsilon": 5.0}, "can never report 'm'"),
        ({"extra": '[metrics.n]\nkind = "flag"\nepsilon = 3.0'}, "will not send them all"),
        ({"period": "1h"}, "every 86,400 s"),
        ({"fleet": "field"}, "will not hear"),
        ({"memoize": True, "epsilon": 1.0}, "pays for the new version afresh"),
    ],
)
def test_what_devices_in_the_field_will_do_is_spelt_out(check, change, warning):
    outcome = check(**change)
    assert outcome.status == 0
    assert warning in outcome.stderr


def test_a_bad_plan_is_named(check):
    outcome = check(epsilon=50.0)
    assert outcome.status == 2
    assert "new.toml" in outcome.stderr
