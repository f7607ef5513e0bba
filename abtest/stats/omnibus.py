"""Tests that several estimates are all alike."""

from collections.abc import Sequence

from abtest.result import Omnibus
from abtest.stats.distributions import chi_square_tail, f_tail
from abtest.stats.estimates import Estimate


def welch_anova(arms: Sequence[Estimate]) -> Omnibus | None:
    """Welch (1951). None when an arm has no variance to be weighted by."""
    if len(arms) < 2 or not all(arm.variance > 0 for arm in arms):
        return None
    count = len(arms)
    precision = sum(1 / arm.variance for arm in arms)
    imbalance = sum((1 - 1 / arm.variance / precision) ** 2 / arm.df for arm in arms)
    imbalance /= count**2 - 1
    between = _weighted_squares([(arm.minus(arms[0]), arm.variance) for arm in arms])
    statistic = between / (count - 1) / (1 + 2 * (count - 2) * imbalance)
    df = 1 / (3 * imbalance)
    return Omnibus("welch_anova", statistic, count - 1, f_tail(statistic, count - 1, df), df)


def cochran_q(estimates: Sequence[tuple[float, float]]) -> Omnibus | None:
    """For independent (value, variance) pairs from large samples."""
    usable = [pair for pair in estimates if 0 < pair[1] < float("inf")]
    if len(usable) < 2:
        return None
    statistic, df = _weighted_squares(usable), len(usable) - 1
    return Omnibus("cochran_q", statistic, df, chi_square_tail(statistic, df))


def _weighted_squares(estimates: Sequence[tuple[float, float]]) -> float:
    precision = sum(1 / variance for _, variance in estimates)
    centre = sum(value / variance for value, variance in estimates) / precision
    return sum((value - centre) ** 2 / variance for value, variance in estimates)
