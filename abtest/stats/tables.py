"""Chi-square tests on tables of counts, with variants as rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abtest.stats.distributions import chi_square_critical, chi_square_tail, f_critical, f_tail
from abtest.stats.evidence import Evidence, Untestable, without_sides
from abtest.stats.summaries import Array, Sums


class ChiSquare(NamedTuple):
    statistic: float
    df: float
    observed: Array
    expected: Array
    df_denominator: float | None = None
    """Where the statistic's scale was itself estimated, from clusters, which makes it an F."""

    @property
    def p_value(self) -> float:
        if self.df_denominator:
            return f_tail(self.statistic / self.df, self.df, self.df_denominator)
        return chi_square_tail(self.statistic, self.df)

    def critical_value(self, alpha: float) -> float:
        if self.df_denominator:
            return self.df * f_critical(alpha, self.df, self.df_denominator)
        return chi_square_critical(alpha, self.df)

    @property
    def evidence(self) -> Evidence:
        return without_sides(self.p_value, self.statistic, self.df, self.critical_value)


def expected_counts(observed: Array) -> Array:
    return np.outer(observed.sum(axis=1), observed.sum(axis=0) / max(observed.sum(), 1))


def independence(observed: Array, continuity: bool = False) -> ChiSquare | Untestable:
    """Empty rows and columns count for nothing. `continuity` applies to one degree of freedom."""
    rows, columns = (int(np.count_nonzero(observed.sum(axis=axis))) for axis in (1, 0))
    if rows < 2 or columns < 2:
        return Untestable("a variant is empty, or all units are in one category")
    df = (rows - 1) * (columns - 1)
    return _pearson(observed, expected_counts(observed), df, continuity and df == 1)


def independence_within(strata: Sequence[Array]) -> ChiSquare | Untestable:
    """Cochran, Mantel and Haenszel's test of general association, over a table for each stratum."""
    strata = [table for table in strata if table.sum() > 1]
    if not strata:
        return Untestable("a variant is empty")
    observed = np.sum(strata, axis=0)
    expected = np.sum([expected_counts(table) for table in strata], axis=0)
    covariance = np.zeros((observed.size, observed.size))
    for table in strata:
        total = table.sum()
        rows, columns = table.sum(axis=1) / total, table.sum(axis=0) / total
        margins = (np.diag(shares) - np.outer(shares, shares) for shares in (rows, columns))
        covariance += np.kron(*margins) * total**2 / (total - 1)
    spreads, axes = np.linalg.eigh(covariance)
    varies = spreads > max(1e-12 * spreads.max(), 1e-12)
    if not varies.any():
        return Untestable("a variant is empty, or all units are in one category")
    gaps = (observed - expected).ravel() @ axes[:, varies]
    return ChiSquare(float(gaps**2 @ (1 / spreads[varies])), int(varies.sum()), observed, expected)


def goodness_of_fit(observed: Array, shares: Array) -> ChiSquare | Untestable:
    """`observed` is one row. `shares` are positive and add up to 1."""
    if observed.size < 2 or not observed.sum():
        return Untestable("there are no units, or only one category")
    return _pearson(observed, observed.sum() * shares.reshape(1, -1), observed.size - 1, False)


def is_sparse(expected: Array) -> bool:
    """Cochran's (1954) rule for when the chi-square distribution stops fitting."""
    cells = expected[expected > 0]
    return bool(cells.size and (cells.min() < 1 or np.mean(cells < 5) > 0.2))


def pooling(expected: Array, until_enough: bool = False) -> Array:
    """A matrix that keeps the columns with enough expected counts, and adds up the rest.

    `until_enough` lets the rest take in a common column too, which can hide a real difference.
    """
    smallest = expected[expected.sum(axis=1) > 0].min(axis=0, initial=np.inf)
    order = np.argsort(smallest, kind="stable")
    pooled = 0
    if is_sparse(expected):
        enough = int(np.searchsorted(np.cumsum(smallest[order]), 5)) + 1
        pooled = min(max(int(np.sum(smallest < 5)), enough * until_enough), len(order) - 1)
    identity = np.eye(len(order))
    if pooled < 2:
        return identity
    rest = identity[:, order[:pooled]].sum(axis=1)
    return np.column_stack([identity[:, np.sort(order[pooled:])], rest])


def rao_scott(test: ChiSquare, groups: Sequence[Sums], columns: Array) -> ChiSquare | Untestable:
    """The test corrected for clustering, to second order (Rao and Scott, 1984).

    `columns` maps the groups' categories to the table's. One group is a goodness of fit.
    """
    if min(group.observations for group in groups) < 2:
        return Untestable("a variant has fewer than two clusters")
    shares = test.expected.sum(axis=0) / test.expected.sum()
    scale = np.divide(1, np.sqrt(shares), out=np.zeros_like(shares), where=shares > 0)
    total = sum(group.units for group in groups)
    inflation = np.zeros((len(shares), len(shares)))
    for group in groups:
        centre = np.column_stack([-group.totals[1:] / group.units, np.eye(len(group.totals) - 1)])
        weights = scale[:, None] * (columns.T @ centre)
        spread = weights @ group.products @ weights.T / group.units
        share = (1 - group.units / total) / (len(groups) - 1) if len(groups) > 1 else 1
        inflation += share * spread * group.observations / (group.observations - 1)
    trace, squares = float(np.trace(inflation)), float(np.sum(inflation**2))
    if trace < 1e-9:
        return Untestable("the categories' shares do not vary between clusters")
    df = max(len(groups) - 1, 1) * trace**2 / squares
    spare = sum(group.observations - 1 for group in groups)
    statistic = test.statistic * trace / squares
    return test._replace(statistic=statistic, df=df, df_denominator=df * spare)


def _pearson(observed: Array, expected: Array, df: float, continuity: bool) -> ChiSquare:
    filled = expected > 0
    gaps = np.maximum(np.abs(observed - expected)[filled] - 0.5 * continuity, 0)
    return ChiSquare(float(np.sum(gaps**2 / expected[filled])), df, observed, expected)
