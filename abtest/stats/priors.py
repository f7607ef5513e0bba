"""What many experiments say about the size of true effects, and so about each one's own.

True effects are taken to follow Student's t, with an unknown centre, scale and weight of tails. A t
is a mixture of normals of different widths, and under each of those a posterior has a closed form.
The three unknowns are averaged over a grid, so that intervals allow for not knowing them.

Effects are logs of ratios throughout. The posterior does not depend on when an experiment stopped,
or on why it was picked out, provided that the losers are given along with the winners.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from abtest.stats.summaries import Array

_TAILS = np.array([2.5, 4.0, 8.0, 20.0, 50.0])
"""Degrees of freedom. At 50 a t is all but normal."""
_FREAKS = 0.005
"""The share of experiments that may have an effect of any size, so that one cannot set the rest."""
_FREAK_DISTANCE = 4
"""A freak lies this many times as far from the centre as 95% of experiments do."""
_CLEAR = 3
"""Standard errors from the centre, at which a result counts half as clear."""
_LEEWAY = 1.5
_WIDTH_STEP = 0.17
_GRID_POINTS = 9
_MOST_ZOOMS = 8
_NEGLIGIBLE = 1e-6


class Measured(NamedTuple):
    """One variant's effect. Its error is the sum of two independent parts."""

    effect: float
    own_error: float
    control_error: float
    """Shared with the other variants of its experiment."""


class Belief(NamedTuple):
    """The mean and standard deviation of a lift."""

    mean: float
    sd: float


class _Grid(NamedTuple):
    centres: Array
    mixtures: Array
    """[width, shape]: each width's weight under each pair of a scale and a weight of tails."""
    likelihoods: Array
    """[centre, experiment, width], up to a factor for each centre and experiment."""
    weights: Array
    """[centre, shape]: the posterior."""


class Fit:
    """Lifts are numbered in the order given, across experiments."""

    def __init__(self, experiments: Sequence[Sequence[Measured]]) -> None:
        sizes = np.array([len(variants) for variants in experiments])
        measured = np.array([variant for variants in experiments for variant in variants])
        self._starts = np.cumsum(sizes) - sizes
        self._experiment = np.repeat(np.arange(len(sizes)), sizes)
        self._effects, self._own, self._control = measured.T
        reach = np.abs(self._effects - np.median(self._effects))
        errors = np.hypot(self._own, self._control)
        least, most = np.quantile(errors, 0.1) / 50, 3 * max(reach.max(), errors.max())
        self._widths = np.exp(np.arange(math.log(least), math.log(most), _WIDTH_STEP))
        # An experiment's covariance is a diagonal plus the control's part, which is of rank one.
        # So its inverse and determinant are sums over its variants (Sherman and Morrison).
        self._precision = 1 / (self._own[:, None] ** 2 + self._widths**2)
        self._damping = 1 + self._by_experiment(self._control[:, None] ** 2 * self._precision)
        typical = max(np.quantile(reach, 0.8), np.median(errors))
        grid = self._zoom(float(np.median(self._effects)), float(typical))
        self._centre = float(grid.centres @ grid.weights.sum(axis=1))
        self._summarise(grid)

    def lift(self, index: int) -> Belief:
        return self.total({index: 1.0})

    def total(self, factors: Mapping[int, float]) -> Belief:
        """Of the sum of some lifts, each times its factor."""
        chosen = np.array(sorted(factors))
        multipliers = np.array([factors[index] for index in chosen])
        means = self._means[:, chosen] @ multipliers
        # Variants of one experiment err together. Adding their spreads is the safe side of that.
        starts = np.flatnonzero(np.diff(self._experiment[chosen], prepend=-1))
        spreads = np.add.reduceat(self._sds[:, chosen] * np.abs(multipliers), starts, axis=1)
        mean = self._weights @ means
        variance = self._weights @ ((spreads**2).sum(axis=1) + (means - mean) ** 2)
        return Belief(float(mean), math.sqrt(variance))

    def prior(self) -> Belief:
        """The normal prior that shrinks clear results as much, on the whole, as this fit does.

        Those are the results that get shipped. A freak, far beyond the rest, has no say.
        """
        centre, lifts = self._centre, self._weights @ self._means
        shifts = np.log1p(lifts) - centre
        distances = np.maximum.reduceat(np.abs(shifts), self._starts)
        limit = _FREAK_DISTANCE * np.quantile(distances, 0.95, method="lower")
        is_ordinary = (distances <= limit)[self._experiment]
        gaps, variances = self._effects - centre, self._own**2 + self._control**2
        clearness = 1 / (1 + np.exp(3 * (_CLEAR - np.abs(gaps) / np.sqrt(variances))))
        say = np.sign(gaps) * clearness * is_ordinary
        trust = self._widths**2 / (self._widths**2 + variances[:, None])
        width = math.exp(np.interp(say @ shifts, (say * gaps) @ trust, np.log(self._widths)))
        # Where hardly any result is clear, that says little, so it is held near the plain spread.
        doubts = self._weights @ (self._sds**2 + (self._means - lifts) ** 2) / (1 + lifts) ** 2
        spread = math.sqrt(np.mean((shifts**2 + np.log1p(doubts))[is_ordinary]))
        width = min(max(width, spread / _LEEWAY), spread * _LEEWAY)
        ratio = math.exp(centre + width**2 / 2)
        return Belief(ratio - 1, ratio * math.sqrt(math.expm1(width**2)))

    def _by_experiment(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts, axis=0)

    def _zoom(self, centre: float, typical: float) -> _Grid:
        """Narrows the grid until its steps are as fine as the posterior."""
        ranges = [(centre - typical, centre + typical), (0.0, 2 * typical)]
        midpoints = (np.arange(_GRID_POINTS) + 0.5) / _GRID_POINTS
        for _ in range(_MOST_ZOOMS):
            centres, scales = (low + (high - low) * midpoints for low, high in ranges)
            grid = self._grid(centres, scales)
            weights = grid.weights.reshape(_GRID_POINTS, _GRID_POINTS, -1)
            is_fine, ranges = True, []
            for values, shares in ((centres, weights.sum((1, 2))), (scales, weights.sum((0, 2)))):
                mean, step = shares @ values, values[1] - values[0]
                sd = math.sqrt(shares @ (values - mean) ** 2)
                is_fine &= sd > 0.7 * step
                reach = 4 * max(sd, step / 2)
                ranges.append((mean - reach, mean + reach))
            if is_fine:
                break
            ranges[1] = max(ranges[1][0], 0.0), ranges[1][1]
        return grid

    def _grid(self, centres: Array, scales: Array) -> _Grid:
        logs = np.array([self._log_likelihoods(centre) for centre in centres])
        peaks = logs.max(axis=2, keepdims=True)
        likelihoods, mixtures = np.exp(logs - peaks), self._mixtures(scales)
        evidence = (np.log(likelihoods @ mixtures) + peaks).sum(axis=1)
        # A flat prior on the scale overstates it when experiments are few, and so flatters winners.
        weights = np.exp(evidence - evidence.max()) / np.sqrt(scales).repeat(len(_TAILS))
        return _Grid(centres, mixtures, likelihoods, weights / weights.sum())

    def _mixtures(self, scales: Array) -> Array:
        """A t is a normal whose variance is inverse gamma. This is that density, by log width."""
        ratios = (scales[:, None] / self._widths[:, None, None]) ** 2
        logs = (_TAILS / 2 * (np.log(ratios) - ratios)).reshape(len(self._widths), -1)
        weights = np.exp(logs - logs.max(axis=0))
        mixtures: Array = (1 - _FREAKS) * weights / weights.sum(axis=0) + _FREAKS / len(weights)
        return mixtures

    def _log_likelihoods(self, centre: float) -> Array:
        """[experiment, width]."""
        gaps = (self._effects - centre)[:, None]
        shared = self._by_experiment(self._control[:, None] * self._precision * gaps)
        separate = self._by_experiment(self._precision * gaps**2 - np.log(self._precision))
        logs: Array = -(separate - shared**2 / self._damping + np.log(self._damping)) / 2
        return logs

    def _moments(self, centre: float) -> tuple[Array, Array]:
        """[lift, width]: the posterior means of the ratio and of its square."""
        gaps, control = (self._effects - centre)[:, None], self._control[:, None]
        pull = self._by_experiment(control * self._precision * gaps) / self._damping
        trust = self._widths**2 * self._precision
        means = centre + trust * (gaps - control * pull[self._experiment])
        variances = trust * self._own[:, None] ** 2
        variances += (trust * control) ** 2 / self._damping[self._experiment]
        return np.exp(means + variances / 2), np.exp(2 * (means + variances))

    def _summarise(self, grid: _Grid) -> None:
        """Keeps each lift's mean and spread at each point of the grid that has any weight."""
        means, sds = [], []
        is_kept = grid.weights > _NEGLIGIBLE
        for centre, likelihoods, shapes in zip(
            grid.centres, grid.likelihoods, is_kept, strict=True
        ):
            mixtures, likelihoods = grid.mixtures[:, shapes], likelihoods[self._experiment]
            evidence = likelihoods @ mixtures
            ratio, square = ((likelihoods * m) @ mixtures / evidence for m in self._moments(centre))
            means.append(ratio.T - 1)
            sds.append(np.sqrt(np.maximum(square - ratio**2, 0)).T)
        self._means, self._sds = np.vstack(means), np.vstack(sds)
        self._weights = grid.weights[is_kept] / grid.weights[is_kept].sum()
