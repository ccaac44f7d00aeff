"""The plan keys of a flag."""

from tinyldp.cpython.definition import Definition
from tinyldp.cpython.kinds import resolve_labelled
from tinyldp.cpython.table import Table


def resolve(table: Table, epsilon_micros: int) -> Definition:
    return resolve_labelled(table, epsilon_micros, {"labels": 2})
