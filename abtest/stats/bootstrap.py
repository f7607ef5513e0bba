"""The percentile bootstrap, drawn from summaries so that its cost does not depend on the rows."""

import math
import zlib

import numpy as np

from abtest.stats.evidence import Bounds, Evidence, lift_of
from abtest.stats.quantiles import Quantile
from abtest.stats.summaries import Array, Histogram

DRAWS = 9999


def resampled_means(histogram: Histogram, variant: str) -> Array:
    """Resamples the bins, and adds back the little spread that there is within them."""
    random, total = _generator(variant), histogram.counts.sum()
    picks = random.multinomial(round(total), histogram.counts / total, DRAWS)
    within = np.sqrt(picks @ histogram.variances) * random.standard_normal(DRAWS)
    means: Array = (picks @ histogram.means + within) / total
    return means


def resampled_quantiles(quantile: Quantile, variant: str) -> Array:
    """A resample's quantile is the original's value at a Beta-distributed level."""
    order, count, level = quantile.order, quantile.effective_count - 1, quantile.level
    levels = _generator(variant).beta(level * count + 1, (1 - level) * count + 1, DRAWS)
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


def _generator(variant: str) -> "np.random.Generator":
    # Seeded by the label, so that a variant's draws do not depend on which one is the control.
    return np.random.default_rng(zlib.crc32(variant.encode()))
