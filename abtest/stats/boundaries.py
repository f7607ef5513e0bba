"""Stopping rules, as maps between one look's tail probability and one that holds over all looks.

Working on tails lets each rule serve every test, and none needs a record of earlier looks.
"""

import math
from dataclasses import dataclass
from typing import Protocol

from abtest.stats.distributions import chi_square_critical, critical, upper_tail

TUNED_UNITS = 5000
"""Where a confidence sequence is tightest when no plan gives a size."""

# Tails underflow past this statistic, so no boundary beyond it can be crossed.
_LARGEST_STATISTIC = 37.0
# units / tuned units times this is the mixture's weight; it minimises the width at alpha = 0.05.
_TUNING = 8.2


class Boundary(Protocol):
    def valid(self, tail: float) -> float:
        """The one-sided p-value that holds over all looks, from this look's own."""

    def nominal(self, tail: float) -> float:
        """The inverse: what this look's own p-value must be under."""


@dataclass(frozen=True)
class SingleLook:
    def valid(self, tail: float) -> float:
        return tail

    def nominal(self, tail: float) -> float:
        return tail


@dataclass(frozen=True)
class Sequential:
    """Rejects when z * sqrt(fraction) passes a constant, as O'Brien and Fleming's bounds do.

    A Brownian motion passes a level twice as often as it ends above it, which gives the constant
    for continuous watching. Looks that are `step` apart in information miss some crossings, so the
    constant can drop by 0.583 * sqrt(step) as the step shrinks (Siegmund, 1985). Taking 0.4 of
    that root, for steps of at most a tenth, stays on the safe side of the exact constants.
    """

    fraction: float
    step: float = 0.0

    def valid(self, tail: float) -> float:
        position = _statistic(tail) * math.sqrt(self.fraction) + self._relief
        return max(tail, min(0.5, 2 * upper_tail(position)))

    def nominal(self, tail: float) -> float:
        if not self.fraction:
            return 0.0
        return min(tail, _tail((critical(tail / 2) - self._relief) / math.sqrt(self.fraction)))

    @property
    def _relief(self) -> float:
        return 0.4 * math.sqrt(min(self.step, 0.1))


@dataclass(frozen=True)
class Anytime:
    """Robbins's (1970) normal mixture: the confidence sequence, valid however long it is watched.

    `share` is the part of alpha that it may spend.
    """

    units: float
    tuned_units: float = TUNED_UNITS
    share: float = 1.0

    def valid(self, tail: float) -> float:
        return tail if tail >= 0.5 else self._p_value(_statistic(tail) ** 2, 1) / 2

    def nominal(self, tail: float) -> float:
        return _tail(math.sqrt(self.critical_chi_square(2 * tail, 1)))

    def valid_chi_square(self, p_value: float, df: float) -> float:
        """The same mixture in `df` dimensions, for a test that has no side."""
        return self._p_value(chi_square_critical(max(p_value, 1e-300), df), df)

    def critical_chi_square(self, alpha: float, df: float) -> float:
        if not (weight := self._weight):
            return math.inf
        return (1 + 1 / weight) * (df * math.log1p(weight) - 2 * math.log(alpha * self.share))

    def _p_value(self, statistic: float, df: float) -> float:
        weight = self._weight
        log_p = (df * math.log1p(weight) - statistic * weight / (1 + weight)) / 2
        return math.exp(min(log_p - math.log(self.share), 0.0))

    @property
    def _weight(self) -> float:
        return _TUNING * self.units / self.tuned_units


def _statistic(tail: float) -> float:
    return max(-_LARGEST_STATISTIC, min(critical(tail), _LARGEST_STATISTIC))


def _tail(statistic: float) -> float:
    return upper_tail(statistic) if statistic < _LARGEST_STATISTIC else 0.0
