"""Whether two variants still hold the same kind of people, once some units are left out."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from abtest.decide.samples import Match, Sample
from abtest.decide.tested import Tested
from abtest.formatting import percent
from abtest.measure.measurements import Assignment
from abtest.spec.models import Variants
from abtest.stats import strata, tables
from abtest.stats.distributions import chi_square_tail
from abtest.stats.evidence import Evidence
from abtest.stats.summaries import Array

_UNEQUAL_BELOW = 0.01
_FARTHEST = 10
"""How many standard deviations from the rest the units in two variants are allowed to lie."""


def kept_table(sample: Sample, variants: Sequence[str]) -> list[Array]:
    """For each stratum, and in it each variant: the units with a value, and those with none."""
    counts = []
    for part in sample.strata:
        kept = np.array([part.sums[name].units for name in variants])
        known = [part.eligible.get(name, 0) - part.pending.get(name, 0) for name in variants]
        counts.append(np.column_stack([kept, np.maximum(known - kept, 0)]))
    return counts


def kept_shares_test(sample: Sample, variants: Sequence[str]) -> tables.ChiSquare | None:
    """The test that a metric keeps one share of each variant. None if it keeps every unit."""
    counts = kept_table(sample, variants)
    if not any(table[:, 1].any() for table in counts):
        return None
    test = tables.independence_within(counts)
    if not isinstance(test, tables.ChiSquare):
        return None
    if not sample.clustered:
        return test
    # At worst a cluster's units are kept or left out together, which makes this the design effect.
    groups = [sample.part.sums[name] for name in variants]
    size = sum(sums.products[0, 0] for sums in groups) / sum(sums.units for sums in groups)
    kept_share = test.observed[:, 0].sum() / test.observed.sum()
    return test._replace(statistic=test.statistic / max(1 + (size - 1) / kept_share, 1))


def doubt_of_kept_units(match: Match) -> str | None:
    test = kept_shares_test(match.sample, match.names)
    if not test or test.p_value >= _UNEQUAL_BELOW:
        return None
    # A few units on one side only are no evidence, whatever chi-square makes of them.
    gap = float(np.abs(test.observed - test.expected).max())
    if chi_square_tail(test.statistic * max(1 - 0.5 / gap, 0) ** 2, 1) >= _UNEQUAL_BELOW:
        return None
    baseline, variant = shares_in_words(match.names, test.observed)
    return f"it counts {baseline} and {variant}, so it compares different people"


def shares_in_words(variants: Sequence[str], table: Array) -> list[str]:
    """Like `30% of B`, from each variant's row of those counted and those not."""
    return [
        f"{percent(counted / (counted + others), 3)} of {name}"
        for name, (counted, others) in zip(variants, table, strict=True)
        if counted + others
    ]


def lost_shares(variants: Variants, assignment: Assignment) -> Mapping[str, float]:
    """The share of each variant that was left out for being in two. Empty on an even split.

    A unit that is dealt twice leaves its first variant when the second deal differs, so a small
    variant loses more of such units, and they are seldom typical.
    """
    weights = set((variants.weights or {}).values())
    total = sum(assignment.counts.values())
    if not (assignment.unordered and total) or (len(weights) < 2 and not variants.phases):
        return {}
    others = {name: 1 - count / total for name, count in assignment.counts.items()}
    exposure = sum(count * others[name] for name, count in assignment.counts.items()) or 1
    return {name: assignment.unordered * other / exposure for name, other in others.items()}


def bias_from_lost_units(match: Match, tested: Tested) -> float:
    """The most standard errors by which the units in two variants could have moved the effect."""
    lost, evidence = match.sample.method.setting.lost, tested.evidence
    if not (lost and isinstance(evidence, Evidence)):
        return 0.0
    gap = abs(lost[match.names[1]] - lost[match.names[0]])
    if match.sample.summary == "rate" and tested.values and evidence.standard_error:
        return gap * max(tested.values[0], 1 - tested.values[0]) / evidence.standard_error
    precision = strata.precision(*(sums.observations for sums in match.pooled))
    return gap * _FARTHEST * math.sqrt(precision)
