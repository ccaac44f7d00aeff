"""Local differential privacy on the device. One source for CPython and MicroPython."""

from tinyldp.errors import (
    BudgetExhausted,
    DeliveryError,
    EntropyError,
    InputError,
    PlanError,
    StateError,
    TinyldpError,
)
from tinyldp.metric import Metric
from tinyldp.plan import Budget, Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

__all__ = [
    "Budget",
    "BudgetExhausted",
    "DeliveryError",
    "EntropyError",
    "InputError",
    "Metric",
    "Plan",
    "PlanError",
    "StateError",
    "TinyldpError",
    "load_plan",
]


def load_plan(path: "str | PathLike[str]") -> Plan:
    """Read and check a TOML plan. A board imports `PLAN` from its generated module instead."""
    from tinyldp.cpython.plan_file import read_plan

    return read_plan(path)
