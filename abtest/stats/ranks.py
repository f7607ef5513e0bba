"""Rank tests. They say which variant tends to be larger, and nothing of how much."""

import math

import numpy as np

from abtest.stats.distributions import critical, upper_tail
from abtest.stats.estimates import Estimate
from abtest.stats.evidence import Evidence, Untestable
from abtest.stats.means import welch
from abtest.stats.summaries import RankSums

_NOTE = "The effect and its intervals are Welch's, for the means; the p-value is about ranks."
_EXACT_UP_TO, _EXACT_PAIRS = 8, 100_000


def welch_ranks(ranks: RankSums, of_means: Evidence) -> Evidence | Untestable:
    arms = []
    for count, total, raw_squares in zip(ranks.counts, ranks.ranks, ranks.squares, strict=True):
        squares = raw_squares - total**2 / count
        squares = squares if squares > 1e-12 * raw_squares else 0.0
        arms.append(Estimate(total / count, squares / (count - 1) / count, count - 1, count))
    evidence = welch(*arms)
    if isinstance(evidence, Untestable):
        return evidence
    return evidence._replace(
        effect=of_means.effect,
        lift=of_means.lift,
        interval=of_means.interval,
        lift_interval=of_means.lift_interval,
        standard_error=of_means.standard_error,
        lift_error=of_means.lift_error,
        interval_note=_NOTE,
    )


def mann_whitney(ranks: RankSums, of_means: Evidence) -> Evidence | Untestable:
    """Exact for a small variant without ties; else normal, corrected for ties and continuity."""
    total, pairs = sum(ranks.counts), math.prod(ranks.counts)
    excess = ranks.ranks[1]
    # The ranks' own spread already holds the correction for ties.
    error = math.sqrt(pairs * sum(ranks.squares) / (total * (total - 1)))
    if not error:
        return Untestable("every value is tied")
    wins = pairs / 2 + excess
    exact = min(ranks.counts) <= _EXACT_UP_TO and pairs <= _EXACT_PAIRS and not ranks.has_ties
    if exact:
        p_greater, p_less = (_at_most(count, *ranks.counts) for count in (pairs - wins, wins))
    else:
        p_greater, p_less = upper_tail((excess - 0.5) / error), upper_tail((-excess - 0.5) / error)

    def critical_value(tail: float) -> float:
        return pairs / 2 + math.copysign(0.5 + critical(tail) * error, excess)

    return of_means._replace(
        p_greater=p_greater,
        p_less=p_less,
        statistic=wins,
        df=None,
        critical_value=None if exact else critical_value,
        interval_note=_NOTE,
    )


def _at_most(wins: float, *counts: float) -> float:
    """U's distribution has the coefficients of a Gaussian binomial, built a factor at a time."""
    small, large = sorted(map(round, counts))
    ways = np.zeros(round(wins) + 1, dtype=object)
    ways[0] = 1
    for step in range(1, small + 1):
        if large + step < len(ways):
            ways[large + step :] = ways[large + step :] - ways[: -(large + step)]
        for start in range(step):
            ways[start::step] = np.cumsum(ways[start::step])
    return float(ways.sum() / math.comb(small + large, small))
