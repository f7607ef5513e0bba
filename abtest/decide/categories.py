"""Tests of a metric of shares, and the count tables that reports show for chi-square."""

from collections.abc import Sequence

import numpy as np

from abtest.decide.doubts import OVERWHELMING
from abtest.decide.samples import Match, Sample, rate_of
from abtest.decide.tested import Tested
from abtest.metrics import tests
from abtest.planner.levels import OTHER
from abtest.result import CountTable
from abtest.stats import strata, tables
from abtest.stats.evidence import Untestable
from abtest.stats.summaries import Array, Sums
from abtest.stats.tables import ChiSquare


def between(match: Match) -> Tested:
    sample = match.sample
    if len(match.strata) == 1:
        test, columns = independence_of(sample, match.strata[0])
    elif sample.clustered:
        groups = [strata.reweighted(match.weights, side) for side in match.sides]
        test, columns = independence_of(sample, groups)
    else:
        counts = [_counts(pair) for pair in match.strata]
        columns = tables.pooling(np.sum(list(map(tables.expected_counts, counts)), axis=0))
        test = tables.independence_within([table @ columns for table in counts])
    return _tested(sample, match.names, test, columns, "independence")


def independence_of(sample: Sample, groups: Sequence[Sums]) -> tuple[ChiSquare | Untestable, Array]:
    """With the matrix that turns categories into the table's columns, pooling the rare ones."""
    observed = _counts(groups)
    columns = tables.pooling(tables.expected_counts(observed))
    continuity = sample.metric.continuity and not sample.clustered
    test = tables.independence(observed @ columns, continuity)
    return _for_clusters(sample, test, groups, columns), columns


def against_target(sample: Sample, variant: str) -> Tested:
    assert isinstance(sample.metric.target, dict)
    groups, shares = [sample.part.sums[variant]], np.array(list(sample.metric.target.values()))
    observed = _counts(groups)
    columns = tables.pooling(observed.sum() * shares[None])
    test = tables.goodness_of_fit(observed @ columns, shares @ columns)
    test = _for_clusters(sample, test, groups, columns)
    return _tested(sample, [variant], test, columns, "goodness of fit")


def conversion_table(groups: Sequence[Sums]) -> Array:
    rates = map(rate_of, groups)
    return np.array([[rate.conversions, rate.units - rate.conversions] for rate in rates])


def conversion_counts(match: Match) -> CountTable:
    counts = [conversion_table(pair) for pair in match.strata]
    observed, expected = (
        np.sum(counts, axis=0),
        np.sum(list(map(tables.expected_counts, counts)), axis=0),
    )
    return CountTable(
        list(match.names), ["converted", "did not"], observed.tolist(), expected.tolist()
    )


def _counts(groups: Sequence[Sums]) -> Array:
    return np.array([group.totals[1:] for group in groups])


def _for_clusters(
    sample: Sample, test: ChiSquare | Untestable, groups: Sequence[Sums], columns: Array
) -> ChiSquare | Untestable:
    if sample.clustered and isinstance(test, ChiSquare):
        return tables.rao_scott(test, groups, columns)
    return test


def _tested(
    sample: Sample,
    variants: Sequence[str],
    test: ChiSquare | Untestable,
    columns: Array,
    question: str,
) -> Tested:
    if isinstance(test, Untestable):
        return Tested(tests.CHI_SQUARE, "", test)
    names = sample.method.categories
    labels = [names[int(column.argmax())] if column.sum() == 1 else OTHER for column in columns.T]
    why = f"The metric is a category, so this tests {question}."
    if len(labels) < len(names):
        why += f" Rare categories are pooled as {OTHER}."
    if sample.clustered:
        why += " The statistic is Rao and Scott's, corrected for clustering."
    is_clear = test.expected[test.expected > 0].min() >= 1 and test.p_value < OVERWHELMING
    is_too_sparse = tables.is_sparse(test.expected) and not is_clear
    return Tested(
        tests.CHI_SQUARE,
        why,
        test.evidence,
        doubt="expected counts are too small" if is_too_sparse else None,
        counts=CountTable(list(variants), labels, test.observed.tolist(), test.expected.tolist()),
    )
