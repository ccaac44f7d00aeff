"""The plan keys of a category."""

from tinyldp.cpython.definition import Definition
from tinyldp.cpython.kinds import resolve_labelled
from tinyldp.cpython.label_list import read_labels
from tinyldp.cpython.table import Table


def resolve(table: Table, epsilon_micros: int) -> Definition:
    values = read_labels(table, "values")
    other = table.boolean("other", True)
    if len(values) + other < 2:
        table.fail("values", "needs two labels when other is false")
    fields = {"values": values, "other": other, "labels": len(values) + other}
    return resolve_labelled(table, epsilon_micros, fields)
