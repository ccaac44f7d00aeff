"""Differences in which one side lacks a row, or a time range lacks an end."""

from support.cli import run
from support.web import DAY, DatelessFleet, lab_plan, small_plan, today
from tinyldp_collector import open_store
from tinyldp_collector.simulation import Fleet


def test_strings_that_appear_or_vanish_are_compared(tmp_path):
    store = tmp_path / "counts.db"
    fleet = DatelessFleet(small_plan(metric='kind = "text"\nepsilon = 4.0\nmax_bytes = 3'))
    for at, string in [(today() - DAY, "old"), (today(), "new")]:
        fleet.report("m", [string, ""], counts=[2000, 2000], at=at).count_into(store)
    with open_store(store) as answers:
        change = answers.compare("m", since=today(), versus_until=today())
    for string, truth in [("new", 0.5), ("old", -0.5), ("", 0)]:
        row = change.row(string)
        assert abs(row.unbiased - truth) < 5 * row.stderr < 0.4
    assert '\n"" ' in run("estimate", "m", "--store", store).stdout


def test_comparing_with_an_empty_group_says_why_there_are_no_rows(tmp_path):
    plan = small_plan(metric='kind = "flag"\nepsilon = 4.0\nby = ["a", "b"]')
    Fleet(plan, insecure_seed=1).report("m", [True] * 900, by="a").count_into(tmp_path / "s.db")
    with open_store(tmp_path / "s.db") as answers:
        difference = answers.compare("m", group="a", versus="(other)")
    assert difference.rows == ()
    assert "too few reports belong to '(other)'" in " ".join(difference.warnings)


def test_a_later_range_without_a_start_begins_where_the_earlier_ends(lab_store):
    ends = {"until": today(), "versus_until": today() - 2 * DAY}
    with open_store(lab_store) as answers:
        change = answers.compare("fruit", **ends)
        assert change == answers.compare("fruit", since=ends["versus_until"], **ends)
    assert [side.reports for side in change.sides] == [4500, 9000]


def test_the_compare_command_takes_a_round_and_a_version(lab_store):
    version = f"{lab_plan().metric('step').fingerprint:08x}"
    command = ["compare", "step", "--store", lab_store, f"--versus-until={today()}"]
    reports = [
        run(*command, "--format=json", "--round", number, "--version", version).json()["reports"]
        for number in (1, 2)
    ]
    assert reports == [2000, 0]
    assert "has no version" in run(*command, "--version", "0").stderr
