"""Whether the experiment was run as intended. A failure voids every verdict."""

from dataclasses import replace

import numpy as np

from abtest.decide.doubts import ENOUGH_UNITS
from abtest.decide.stopping import Stage
from abtest.formatting import count, listing, p_equals, percent
from abtest.measure.measurements import Measurements
from abtest.result import Check
from abtest.spec.models import Spec
from abtest.stats import tables
from abtest.stats.boundaries import Anytime
from abtest.stats.estimates import covariate_sums, estimate
from abtest.stats.omnibus import welch_anova
from abtest.stats.proportions import Rate
from abtest.stats.summaries import Array
from abtest.text import fold

WARN_BELOW, FAIL_BELOW = 0.01, 0.001
MOST_MIXED = 0.01
_UNDATED_LOOKS = 28


def run_checks(spec: Spec, found: Measurements, stage: Stage) -> dict[str, Check]:
    if len(found.variants) < 2 or not (stage.units or found.assignment.mixed):
        return {}
    noun = "cluster" if spec.data.cluster else "unit"
    checks = {
        "sample_ratio": _sample_ratio(spec, found, stage, noun),
        "multiple_variants": _multiple_variants(spec, found, stage, noun),
        "balance": _balance(found, stage),
    }
    for name, check in checks.items():
        if check.status == "fail" and (reason := getattr(spec.waive, name)):
            checks[name] = replace(check, status="warn", waived=reason)
    return checks


def _sample_ratio(spec: Spec, found: Measurements, stage: Stage, noun: str) -> Check:
    split = {fold(name): weight for name, weight in (spec.variants.split or {}).items()}
    counts = np.array(list(found.assignment.counts.values()))
    shares = np.array([split.get(fold(name), 1.0) for name in found.variants])
    shares /= shares.sum()
    if unplanned := [name for name, share in zip(found.variants, shares, strict=True) if not share]:
        return Check("fail", 0.0, f"{listing(unplanned)} has {noun}s, but no weight in the split.")
    test = tables.goodness_of_fit(counts[None], shares)
    if not isinstance(test, tables.ChiSquare):
        return Check("pass", None, f"There are no {noun}s to check.", checked=False)
    p_value = test.p_value
    if stage.is_repeated:
        p_value = Anytime(counts.sum()).valid_chi_square(p_value, test.df)
    observed, intended = (
        " / ".join(percent(it, 3) for it in side) for side in (counts / counts.sum(), shares)
    )
    facts = f"{observed}, against {intended} intended ({p_equals(p_value)})"
    if p_value >= WARN_BELOW:
        return Check("pass", p_value, f"The {noun}s are split {facts}.")
    if p_value >= FAIL_BELOW:
        return Check("warn", p_value, f"The {noun}s are split {facts}, which is unusual.")
    advice = "Look for a fault in assignment or logging, or correct `variants.split`."
    return Check("fail", p_value, f"The {noun}s are split {facts}. {advice}")


def _multiple_variants(spec: Spec, found: Measurements, stage: Stage, noun: str) -> Check:
    assignment = found.assignment
    if not (spec.data.unit or spec.data.cluster):
        return Check(
            "pass",
            None,
            "Not checked: with no `data.unit`, rows cannot be matched up.",
            checked=False,
        )
    if not assignment.mixed:
        return Check("pass", None, f"No {noun} was seen in more than one variant.")
    rate = Rate(assignment.mixed, assignment.mixed + sum(assignment.counts.values()))
    # A running plan's share wanders, so it must be clearly over the limit.
    share = rate.value if stage.complete else rate.wilson(0.005)[0]
    message = (
        f"{count(round(assignment.mixed), noun)} ({percent(rate.value)}) "
        "saw more than one variant, and had to be left out."
    )
    return Check("fail" if share > MOST_MIXED else "warn", None, message)


def _balance(found: Measurements, stage: Stage) -> Check:
    # Look k spends 1 / (k (k + 1)) of the level, which adds up to all of it over any run of looks.
    looks = stage.days or _UNDATED_LOOKS
    spent = looks * (looks + 1) if stage.is_repeated else 1
    tests = {name: _independence(it) for name, it in found.assignment.by_level.items()}
    tests |= _covariate_tests(found)
    p_values = {name: min(1.0, p * spent) for name, p in tests.items() if p is not None}
    by_day = _independence(found.assignment.by_day)
    by_day = by_day and min(1.0, by_day * spent)
    if by_day is not None and by_day < FAIL_BELOW:
        return Check(
            "fail",
            by_day,
            f"The split changes from day to day ({p_equals(by_day)}), so differences between days "
            "can pass for an effect. Analyse one stretch with a steady split.",
        )
    if uneven := {name: p for name, p in p_values.items() if p < FAIL_BELOW}:
        least = min(uneven.values())
        return Check(
            "warn", least, f"The variants differ in {listing(list(uneven))} ({p_equals(least)})."
        )
    p_values = ({} if by_day is None else {"day": by_day}) | p_values
    if not p_values:
        return Check(
            "pass",
            None,
            "Not checked: there are no days, segments or covariates to compare.",
            checked=False,
        )
    return Check(
        "pass", min(p_values.values()), f"The variants are alike in {listing(list(p_values))}."
    )


def _independence(counts: Array | None) -> float | None:
    if counts is None or not counts.any():
        return None
    test = tables.independence(
        counts @ tables.pooling(tables.expected_counts(counts), until_enough=True)
    )
    if isinstance(test, tables.ChiSquare) and not tables.is_sparse(test.expected):
        return test.p_value
    return None


def _covariate_tests(found: Measurements) -> dict[str, float | None]:
    tests: dict[str, float | None] = {}
    for data in found.metrics.values():
        for index, term in enumerate(data.covariates):
            if (name := term.covariate) not in tests and not term.is_level:
                arms = [estimate(covariate_sums(sums, index)) for sums in data.total.sums.values()]
                test = welch_anova([it for it in arms if it and it.observations >= ENOUGH_UNITS])
                tests[name] = test.p_value if test else None
    return tests
