"""Labels from strangers stay text."""

import csv
import io
import json
import logging

import pytest

from tinyldp_collector.cli import output
from tinyldp_collector.safe_text import printable, to_csv

HOSTILE = ["\x1b[2J", "\x9b31m", "a\nb", "a\rb", "\u202egnp.exe", "\x7f", "\ud800"]


@pytest.mark.parametrize("label", HOSTILE, ids=ascii)
def test_control_characters_never_reach_the_terminal(capsys, label):
    output.print_table([label], [[label]], title=label)
    output.say(label)
    output.warn(label)
    output.print_csv(["value"], [[label]])
    output.print_json({"value": label})
    printed = capsys.readouterr()
    assert label not in printed.out + printed.err
    assert (printed.out + printed.err).count(printable(label)) >= 6


@pytest.mark.parametrize("label", ["[bold]x[/bold]", "[/]", ":smile:", "[link=file:///]x"])
def test_markup_is_shown_as_written(capsys, label):
    output.print_table(["value"], [[label]])
    assert label in capsys.readouterr().out


@pytest.mark.parametrize("label", ["😂", "°C", "👩‍👩‍👧", "❤️", "می‌خواهم", "it's", "a-b"])
def test_honest_labels_are_untouched(label):
    assert printable(label) == label
    assert to_csv([label], []) == f"{label}\n"


def test_json_reads_back_exactly(capsys):
    output.print_json([*HOSTILE, "😂"])
    printed = capsys.readouterr().out
    assert json.loads(printed) == [*HOSTILE, "😂"]
    assert "😂" in printed


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "label", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\uff1d1", "a;=1+1", 'a;"=1']
)
def test_no_cell_starts_a_formula(label, delimiter):
    for row in csv.reader(io.StringIO(to_csv(["n", "value"], [[1, label]])), delimiter=delimiter):
        assert not any(cell.strip().startswith(tuple("=+-@\uff1d")) for cell in row)


def test_numbers_stay_numbers_in_csv():
    assert to_csv(["a", "b", "c"], [[-0.25, "-40", None]]) == "a,b,c\n-0.25,-40,\n"


def test_a_log_record_is_one_line(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    output.log_to_stderr(logging.root.level)
    logging.error("refused %s", "x\nERROR forged")
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(("fraction", "drawn"), [(-1, ""), (0.125, "▌"), (0.5, "██"), (9, "████")])
def test_bars(capsys, fraction, drawn):
    assert output.bar(fraction, width=4).plain == drawn
