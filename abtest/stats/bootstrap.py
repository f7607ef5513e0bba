"""The percentile bootstrap, drawn from summaries so that its cost does not depend on the rows."""

import math
import zlib

import numpy as np
from scipy import special

from abtest.stats.evidence import Bounds, Evidence, lift_of
from abtest.stats.quantiles import Quantile
from abtest.stats.summaries import Array, Histogram

DRAWS = 9999
_FEW_UNITS = 300
_NEARLY_NORMAL = 10_000
"""A Poisson count with this mean is drawn as a normal one."""


class _Stream:
    """Uniform numbers from a generator's raw bits. NumPy keeps those alike in every version, but
    not the draws that it makes from them."""

    def __init__(self, variant: str) -> None:
        # Seeded by the label, so that a variant's draws do not depend on which one is the control.
        self._bits = np.random.PCG64(zlib.crc32(variant.encode()))

    def uniform(self) -> Array:
        """One for each resample, strictly between 0 and 1."""
        return ((self._bits.random_raw(DRAWS) >> np.uint64(12)) + 0.5) / 2**52

    def poisson(self, mean: float) -> Array:
        if mean >= _NEARLY_NORMAL:
            counts: Array = mean + math.sqrt(mean) * special.ndtri(self.uniform())
            return counts
        reach = 8 * math.sqrt(mean) + 8
        support = np.arange(max(math.floor(mean - reach), 0), mean + reach, dtype=np.float64)
        return support[np.searchsorted(special.pdtr(support[:-1], mean), self.uniform())]


def resampled_means(histogram: Histogram, variant: str) -> Array:
    """Resamples the bins, and adds back the little spread that there is within them."""
    stream, units = _Stream(variant), round(histogram.counts.sum())
    sizes, totals, variances = np.zeros((3, DRAWS))
    # About the overall mean, so that large values keep their digits.
    centre = float(np.average(histogram.means, weights=histogram.counts))
    gaps = histogram.means - centre
    if units <= _FEW_UNITS:
        bin_of_unit = np.repeat(np.arange(len(gaps)), np.rint(histogram.counts).astype(int))
        for _ in range(units):
            bins = bin_of_unit[(stream.uniform() * len(bin_of_unit)).astype(int)]
            sizes += 1
            totals += gaps[bins]
            variances += histogram.variances[bins]
    else:  # With many units, a bin's count in a resample is all but Poisson.
        for count, gap, variance in zip(histogram.counts, gaps, histogram.variances, strict=True):
            picks = stream.poisson(count)
            sizes += picks
            totals += picks * gap
            variances += picks * variance
    means: Array = centre + (totals + np.sqrt(variances) * special.ndtri(stream.uniform())) / sizes
    return means


def resampled_quantiles(quantile: Quantile, variant: str) -> Array:
    """A resample's quantile is the original's value at a Beta-distributed level."""
    order, count, level = quantile.order, quantile.effective_count - 1, quantile.level
    shape = level * count + 1, (1 - level) * count + 1
    levels = special.betaincinv(*shape, _Stream(variant).uniform())
    return np.interp(np.floor(levels * order.count), order.ranks, order.values)


def bootstrap(effect: float, baseline: float, control: Array, treatment: Array) -> Evidence:
    effects = np.sort(treatment - control)
    bounded = bool(np.all(control * baseline > 0))
    lifts = np.sort((treatment - control) / np.abs(control)) if bounded else None

    def ends(draws: Array, tail: float) -> Bounds:
        # The order statistic that passes zero exactly when the p-value passes `tail`.
        index = math.ceil(round(tail * (DRAWS + 1), 6)) - 2
        if index < 0:
            return -math.inf, math.inf
        return float(draws[index]), float(draws[-1 - index])

    return Evidence(
        effect=effect,
        lift=lift_of(effect, baseline),
        p_greater=(1 + int(np.sum(effects <= 0))) / (DRAWS + 1),
        p_less=(1 + int(np.sum(effects >= 0))) / (DRAWS + 1),
        interval=lambda tail: ends(effects, tail),
        lift_interval=lambda tail: None if lifts is None else ends(lifts, tail),
        standard_error=float(effects.std()),
        lift_error=None if lifts is None else float(lifts.std()),
    )
