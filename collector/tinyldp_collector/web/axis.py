"""Places numbers along a chart, in percent of its length, so that a chart fits any width."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_MOST_STEPS = 4


class Tick(NamedTuple):
    at: float
    text: str


class Axis:
    """Runs between round numbers that hold all of `numbers`."""

    def __init__(self, numbers: Iterable[float], shares: bool) -> None:
        held = list(numbers) or [0.0]
        low, high = min(held), max(held)
        finest = (high - low or abs(high) or 1) / _MOST_STEPS
        power = 10.0 ** math.floor(math.log10(finest))
        self._step = next(power * m for m in (1, 2, 2.5, 5, 10, 20) if power * m >= finest)
        self._first = math.floor(low / self._step + 1e-9)
        self._last = max(math.ceil(high / self._step - 1e-9), self._first + 1)
        self._shares = shares

    def at(self, number: float) -> float:
        fraction = (number / self._step - self._first) / (self._last - self._first)
        return round(100 * min(max(fraction, 0), 1), 2)

    @property
    def ticks(self) -> list[Tick]:
        scale, unit = (100, "%") if self._shares else (1, "")
        numbers = (index * self._step for index in range(self._first, self._last + 1))
        return [Tick(self.at(number), f"{scale * number:z,.10g}{unit}") for number in numbers]
