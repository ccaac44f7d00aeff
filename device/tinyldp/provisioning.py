"""Gives a device its state: at manufacture, and again if that state is lost."""

from os import urandom

from tinyldp import files
from tinyldp.clock import Position
from tinyldp.entropy import fresh
from tinyldp.errors import EntropyError, InputError
from tinyldp.ledger import ACCOUNTS, EPSILON_PERIOD, RHO_PERIOD, Ledger, caps_of
from tinyldp.plan import NO_LIMIT, Plan
from tinyldp.runtime import system
from tinyldp.state import State, parse
from tinyldp.transaction import LOCK, storage_failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tinyldp.broker_url import FilePath
    from tinyldp.entropy import Source

_MILLION = 1_000_000


def provision(plan: Plan, state: "FilePath", *, entropy: "Source" = urandom) -> None:
    """Create a new device's state file, with the plan's caps and period. Never overwrites one."""
    path = system.resolve(state)

    def create() -> State:
        if files.settle(path):
            raise InputError(
                f"{path} exists, and a state is never overwritten; "
                "if it is damaged, `tinyldp provision --recover` replaces it"
            )
        return _new_state(plan, entropy)

    # The directory is locked, so that a production line is left with no lock file for each unit.
    _write(path, path.rpartition("/")[0] or "/", create)


def recover(
    plan: Plan, state: "FilePath", *, lifetime_spent: float = 0, entropy: "Source" = urandom
) -> bool:
    """Replace a damaged or missing state by one with new keys and the current period spent.

    A lost state takes its lifetime accounts with it: `lifetime_spent` is the share of them, from
    0 to 1, to count as used. A state that can still be read keeps its caps and accounts, and only
    then is the result True.
    """
    if not 0 <= lifetime_spent <= 1:
        raise InputError("the share of the lifetime budget that was spent must be from 0 to 1")
    path = system.resolve(state)
    old = None

    def rebuild() -> State:
        nonlocal old
        new = _new_state(plan, entropy)
        old = parse(files.read(path)) if files.settle(path) else None
        if old:
            # The new secret gives new memoized answers, which have to be paid for again.
            new.ledger = Ledger(old.ledger.caps, old.ledger.spent, _rounds(plan, old.ledger))
            new.position = Position(old.position.length)
            new.losses = old.losses
        _spend(new.ledger, lifetime_spent)
        return new

    _write(path, path + LOCK, rebuild)
    return old is not None


def _new_state(plan: Plan, entropy: "Source") -> State:
    seed, secret = fresh(entropy), fresh(entropy)
    if seed == secret:
        raise EntropyError("the source of randomness gave the same bytes twice")
    ledger = Ledger(caps_of(plan.budget), [0] * ACCOUNTS, {})
    return State(ledger, Position(plan.period), seed, secret)


def _rounds(plan: Plan, ledger: Ledger) -> dict[int, int]:
    federated = [metric.fingerprint for metric in plan.metrics.values() if metric.rounds]
    return {key: mark for key, mark in ledger.marks.items() if key in federated}


def _spend(ledger: Ledger, lifetime_share: float) -> None:
    """Spend the period, lifetime accounts included, and at least that share of the lifetime."""
    for account in (EPSILON_PERIOD, RHO_PERIOD):
        ledger.spent[account + 1] += max(0, ledger.caps[account] - ledger.spent[account])
        ledger.spent[account] = ledger.caps[account]
    millionths = round(lifetime_share * _MILLION)
    for account, cap in enumerate(ledger.caps):
        share = 0 if cap == NO_LIMIT else -(-cap * millionths // _MILLION)
        ledger.spent[account] = min(cap, max(ledger.spent[account], share))


def _write(path: str, lock_path: str, make: "Callable[[], State]") -> None:
    directory = path.rpartition("/")[0]
    lock = system.Lock(lock_path)
    try:
        if directory and not files.exists(directory):
            raise InputError(f"there is no directory {directory}")
        lock.acquire()
        try:
            files.replace(path, make().to_bytes())
        finally:
            lock.release()
    except OSError as error:
        raise storage_failure(path, error)
