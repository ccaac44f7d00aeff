"""Places numbers along a chart, in percent of its length, so that a chart fits any width."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_MOST_STEPS = 5
_MARGIN = 0.04


class Tick(NamedTuple):
    at: float
    text: str


class Axis:
    """Holds all of `numbers`, with a margin at each end that is not zero."""

    def __init__(self, numbers: Iterable[float], shares: bool) -> None:
        held = list(numbers) or [0.0]
        low, high = min(held), max(held)
        if low == high:
            high += abs(high) or 1
        margin = _MARGIN * (high - low)
        self._low, self._high = low and low - margin, high and high + margin
        self._shares = shares

    def at(self, number: float) -> float:
        return round(100 * (number - self._low) / (self._high - self._low), 2)

    @property
    def ticks(self) -> list[Tick]:
        """At the multiples of 1, 2 or 5 times a power of ten."""
        finest = (self._high - self._low) / _MOST_STEPS
        power = 10.0 ** math.floor(math.log10(finest))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= finest)
        indexes = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        scale, unit = (100, "%") if self._shares else (1, "")
        return [Tick(self.at(i * step), f"{scale * i * step:z,.12g}{unit}") for i in indexes]
