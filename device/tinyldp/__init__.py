"""Local differential privacy on the device. One source for CPython and MicroPython."""

from tinyldp.broker_url import Broker
from tinyldp.client import Client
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
    from tinyldp.broker_url import FilePath
    from tinyldp.provisioning import provision
    from tinyldp.recovery import recover

__all__ = [
    "Broker",
    "Budget",
    "BudgetExhausted",
    "Client",
    "DeliveryError",
    "EntropyError",
    "InputError",
    "Metric",
    "Plan",
    "PlanError",
    "StateError",
    "TinyldpError",
    "load_plan",
    "provision",
    "recover",
]


def load_plan(path: "FilePath") -> Plan:
    """Read and check a TOML plan. A board imports `PLAN` from its generated module instead."""
    from tinyldp.cpython.plan_file import read_plan

    return read_plan(path)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Loads what a device needs once in its life only when it is asked for."""
        if name == "provision":
            from tinyldp.provisioning import provision

            return provision
        if name == "recover":
            from tinyldp.recovery import recover

            return recover
        raise AttributeError(name)
