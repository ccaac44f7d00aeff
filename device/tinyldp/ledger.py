"""The five integer accounts of a device's privacy budget."""

from tinyldp.errors import BudgetExhausted
from tinyldp.metric import Metric
from tinyldp.plan import Budget

EPSILON_PERIOD, EPSILON_LIFETIME, RHO_PERIOD, RHO_LIFETIME, DELTA = range(5)
ACCOUNTS = 5
MAX_MARKS = 255
_NAMES = ("this period's ε", "the lifetime ε", "this period's ρ", "the lifetime ρ", "δ")


def caps_of(budget: Budget) -> list[int]:
    """A budget's caps, in the order of the accounts."""
    return [
        budget.per_period,
        budget.lifetime,
        budget.rho_per_period,
        budget.rho_lifetime,
        budget.delta,
    ]


class Ledger:
    """What a device may spend and has spent.

    `marks` remembers, by fingerprint, what a pay-once metric has paid, or a vector's last round.
    """

    def __init__(self, caps: list[int], spent: list[int], marks: dict[int, int]) -> None:
        self.caps = caps
        self.spent = spent
        self.marks = marks

    def left(self, budget: Budget) -> list[int]:
        """Each account's balance. A later plan's `budget` can lower a cap, but not raise it."""
        return [
            max(0, min(cap, planned) - spent)
            for cap, planned, spent in zip(self.caps, caps_of(budget), self.spent)
        ]

    def refill(self) -> None:
        self.spent[EPSILON_PERIOD] = self.spent[RHO_PERIOD] = 0

    def charge(self, metric: Metric, budget: Budget, round_number: int = 0) -> None:
        """Charge one report to every account, or raise and change none."""
        cost = metric.cost
        # The price is the mark, so that a plan edited to a higher ε has not been paid for.
        mark = min(cost.epsilon_micros, 0xFFFFFFFF) if cost.once else round_number
        if cost.once and self.marks.get(metric.fingerprint) == mark:
            return
        if mark and metric.fingerprint not in self.marks and len(self.marks) >= MAX_MARKS:
            raise BudgetExhausted(f"the ledger has no room left to remember {metric.name!r}")
        amounts = (cost.epsilon_micros, cost.epsilon_micros, cost.rho, cost.rho, cost.delta)
        left = self.left(budget)
        # Lifetime accounts first: waiting for the next period would not help with those.
        for account in (EPSILON_LIFETIME, RHO_LIFETIME, DELTA, EPSILON_PERIOD, RHO_PERIOD):
            if amounts[account] > left[account]:
                raise BudgetExhausted(
                    f"{metric.name!r} costs more than is left of {_NAMES[account]} budget"
                )
        self.spent = [spent + amount for spent, amount in zip(self.spent, amounts)]
        if mark:
            self.marks[metric.fingerprint] = mark
