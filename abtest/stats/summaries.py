"""What an engine hands over about one metric in one group of units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Sums(NamedTuple):
    """Sums over independent observations: units, or clusters if those were randomised.

    An observation is a vector of totals over its units. The first entry counts the units. The
    metric's value follows, then a ratio's denominator, then covariates; a category has one entry
    per level. Each unit's value had `origin` taken off first, so that large values keep their
    variance.
    """

    observations: float
    origin: Array
    totals: Array
    products: Array
    cubes: Array | None
    """Triple products of the entries before the covariates. Summary statistics give none."""
    is_ratio: bool = False
    nonzero: float | None = None
    """For a mean that is not clustered: the units whose value is not zero, such as buyers."""
    largest: Array | None = None
    """With clusters, over all units only: the vectors of up to 2,000 with the most units."""

    @property
    def units(self) -> float:
        return float(self.totals[0])

    @property
    def first_covariate(self) -> int:
        return 3 if self.is_ratio else 2

    @property
    def covariates(self) -> int:
        return len(self.totals) - self.first_covariate

    def plus(self, other: "Sums") -> "Sums":
        """Over the observations of both, which must have one origin."""
        return self._replace(
            observations=self.observations + other.observations,
            totals=self.totals + other.totals,
            products=self.products + other.products,
            cubes=None if self.cubes is None or other.cubes is None else self.cubes + other.cubes,
            nonzero=None if self.nonzero is None else self.nonzero + (other.nonzero or 0),
            largest=None,
        )


class RankSums(NamedTuple):
    """Two variants ranked together, ties sharing their mean rank. Pairs are control, treatment."""

    counts: tuple[float, float]
    ranks: tuple[float, float]
    """Sums of ranks, each less the middle rank."""
    squares: tuple[float, float]
    has_ties: bool

    def swapped(self) -> "RankSums":
        return RankSums(self.counts[::-1], self.ranks[::-1], self.squares[::-1], self.has_ties)


class Histogram(NamedTuple):
    """Values in narrow bins, with each bin's count, mean and variance (over n)."""

    counts: Array
    means: Array
    variances: Array


@dataclass(frozen=True)
class OrderStatistics:
    """Values at ranks counted from 0: every one near the quantile, and fewer further out."""

    count: float
    ranks: Array
    values: Array
    design_effect: float = 1.0
    """How much clustering inflates the variance of the share of rows below the quantile."""
    clusters: float | None = None

    @staticmethod
    def of_runs(runs: Iterable[Sequence[float]]) -> "OrderStatistics":
        """From each value's first rank, last rank and self."""
        table = np.array(sorted(map(tuple, runs)), dtype=np.float64)
        return OrderStatistics(table[-1, 1] + 1, table[:, :2].ravel(), table[:, 2].repeat(2))

    def at(self, level: float) -> float:
        return float(np.interp(level * (self.count - 1), self.ranks, self.values))
