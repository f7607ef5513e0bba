"""From values to positions, with round numbers for ticks."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

Label = Callable[[float], str]


class Scale(NamedTuple):
    low: float
    high: float
    ticks: list[float]
    label: Label

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def share(self, value: float) -> float:
        """0 at the low end and 1 at the high end. A value off the scale lies beyond them."""
        return (value - self.low) / (self.high - self.low)


def around_zero(reach: float, label: Label) -> Scale:
    """Symmetric, so that zero lines up from one metric to the next."""
    reach = 1.08 * reach or 1.0
    power = 10 ** math.floor(math.log10(reach * 0.8))
    tick = max(step * power for step in (1, 1.5, 2, 3, 5) if step * power <= reach * 0.8001)
    return Scale(-reach, reach, [-tick, 0, tick], label)


def spanning(values: Sequence[float], label: Label) -> Scale:
    """Holds zero and every value. It starts at zero if no value is negative."""
    low, high = min(0, *values), max(0, *values)
    margin = 0.08 * (high - low) or 1.0
    low, high = low - margin if low else 0.0, high + margin
    return Scale(low, high, round_ticks(low, high), label)


def round_ticks(low: float, high: float) -> list[float]:
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 5.5)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
