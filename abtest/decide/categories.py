"""Comparisons of a category metric, and the count tables that reports show for chi-square."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from abtest.decide.choice import Sample
from abtest.decide.doubts import ENOUGH_UNITS, OVERWHELMING
from abtest.decide.looks import TOO_EARLY, Look
from abtest.decide.stopping import Stage
from abtest.planner.levels import OTHER
from abtest.result import Comparison, CountTable
from abtest.stats import tables
from abtest.stats.evidence import Untestable
from abtest.stats.tables import ChiSquare


def chi_square_of(
    sample: Sample, variants: Sequence[str], categories: list[str]
) -> tuple[ChiSquare | Untestable, list[str]]:
    """With the table's columns: the categories, of which the rare ones may be pooled."""
    groups, target = [sample.part.sums[name] for name in variants], sample.metric.target
    observed = np.array([group.totals[1:] for group in groups])
    if not all(group.units for group in groups):
        return Untestable("a variant has no units with a value"), categories
    shares = np.array(list(target.values())) if isinstance(target, dict) else None
    expected = tables.expected_counts(observed) if shares is None else observed.sum() * shares[None]
    columns = tables.pooling(expected)
    labels = [categories[int(it.argmax())] if it.sum() == 1 else OTHER for it in columns.T]
    if shares is None:
        test = tables.independence(
            observed @ columns, sample.metric.continuity and not sample.clustered
        )
    else:
        test = tables.goodness_of_fit(observed @ columns, shares @ columns)
    if sample.clustered and isinstance(test, ChiSquare):
        test = tables.rao_scott(test, groups, columns)
    return test, labels


def is_too_sparse(test: ChiSquare) -> bool:
    is_clear = test.expected[test.expected > 0].min() >= 1 and test.p_value < OVERWHELMING
    return tables.is_sparse(test.expected) and not is_clear


def look_at_categories(
    sample: Sample,
    baseline: str | None,
    variant: str,
    categories: list[str],
    stage: Stage,
    units: float,
    alpha: float,
) -> Look:
    variants = [name for name in (baseline, variant) if name]
    test, columns = chi_square_of(sample, variants, categories)
    comparison = Comparison(variant, baseline, "chi_square", "")
    if isinstance(test, Untestable):
        return Look(replace(comparison, why=f"It cannot be tested: {test.reason}."), sample.metric)
    question = "independence" if baseline else "goodness of fit"
    why = [f"The metric is a category, so this tests {question}."]
    if len(columns) < len(categories):
        why.append(f"Rare categories are pooled as {OTHER}.")
    if sample.clustered:
        why.append("The statistic is Rao and Scott's, corrected for clustering.")
    doubt = "expected counts are too small" if is_too_sparse(test) else None
    if (
        not stage.complete
        and min(sample.part.sums[it].observations for it in variants) < ENOUGH_UNITS
    ):
        doubt = TOO_EARLY
    p_value, critical = test.p_value, test.critical_value(alpha)
    if rule := stage.unsided(units):
        p_value = rule.valid_chi_square(p_value, test.df)
        critical = rule.critical_chi_square(alpha, test.df)
    comparison = replace(
        comparison,
        why=" ".join(why + [f"It does not decide: {doubt}."] * bool(doubt)),
        statistic=test.statistic,
        df=test.df,
        p_value=p_value,
        decides=not doubt,
        critical_value=critical,
        counts=CountTable(variants, columns, test.observed.tolist(), test.expected.tolist()),
    )
    return Look(comparison, sample.metric, p_value)


def conversion_counts(sample: Sample, variants: list[str]) -> CountTable:
    rates = [sample.rate(name) for name in variants]
    observed = np.array([[rate.conversions, rate.units - rate.conversions] for rate in rates])
    expected = tables.expected_counts(observed)
    return CountTable(variants, ["converted", "did not"], observed.tolist(), expected.tolist())
