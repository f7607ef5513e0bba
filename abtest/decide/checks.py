"""Whether the experiment was run as intended. A failure voids every verdict."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from abtest.decide import balance, selection
from abtest.decide.balance import FAIL_BELOW, WARN_BELOW
from abtest.decide.phrases import p_in_words
from abtest.decide.samples import Method, Sample, Setting
from abtest.decide.stopping import Stage
from abtest.formatting import count, listing, percent
from abtest.measure.measurements import Assignment, Measurements
from abtest.metrics.features import Feature
from abtest.result import Check
from abtest.spec.models import Spec
from abtest.stats import tables
from abtest.stats.boundaries import Anytime
from abtest.stats.evidence import Untestable
from abtest.stats.proportions import Rate
from abtest.text import fold, shown

MOST_MIXED = 0.01
_MOST_STRAGGLERS = 0.001
"""The share of a phase that may still reach a variant that the phase has switched off."""


def setting_of(spec: Spec, measured: Measurements, stage: Stage) -> Setting:
    by_day = balance.chance_by_day(measured.assignment, stage) if spec.waive.balance else None
    return Setting(
        clustered=bool(spec.data.cluster),
        by_day=by_day is not None and by_day < FAIL_BELOW,
        lost=selection.lost_shares(spec.variants, measured.assignment),
    )


def run_checks(spec: Spec, measured: Measurements, stage: Stage) -> dict[str, Check]:
    assignment = measured.assignment
    if len(measured.variants) < 2 or not (stage.units or assignment.mixed):
        return {}
    noun, setting = "cluster" if spec.data.cluster else "unit", setting_of(spec, measured, stage)
    checks = {
        "sample_ratio": _with_strays(_sample_ratio(spec, assignment, stage, noun), assignment),
        "multiple_variants": _multiple_variants(spec, assignment, stage, noun),
        "balance": _balance(measured, stage, setting),
    }
    for name, check in checks.items():
        if check.status == "fail" and (reason := getattr(spec.waive, name)):
            checks[name] = replace(check, status="warn", waived=reason)
    if assignment.exposed is not None:
        checks["trigger"] = _trigger(assignment, stage, setting)
    if among := _among(spec, measured, stage, setting):
        checks["among"] = among
    return checks


def _not_checked(reason: str) -> Check:
    return Check("pass", None, f"Not checked: {reason}.", checked=False)


def _over_all_looks(test: tables.ChiSquare, stage: Stage) -> float:
    if not stage.is_repeated:
        return test.p_value
    return Anytime(test.observed.sum()).valid_chi_square(test.p_value, test.df)


def _sample_ratio(spec: Spec, assignment: Assignment, stage: Stage, noun: str) -> Check:
    """With phases, that of the phase which is furthest from its split."""
    stretches = [("The", spec.variants.split, assignment.counts)]
    if spec.variants.phases:
        phases = zip(spec.variants.phases, assignment.phases, strict=False)
        stretches = [
            (f"In the phase from {phase.start.date()}, the", phase.split, dealt.counts)
            for phase, dealt in phases
        ]
    checks = []
    for opening, split, counts in stretches:
        weights = {fold(name): weight for name, weight in (split or {}).items()}
        intended = {name: weights.get(fold(name), 0.0 if split else 1.0) for name in counts}
        checks.append(_one_split(counts, intended, stage, f"{opening} {noun}s", len(stretches)))
    tested = [check for check in checks if check.p_value is not None]
    if not tested:
        return _not_checked(f"there are no {noun}s to compare with a split")
    return min(tested, key=lambda check: check.p_value or 0.0)


def _one_split(
    counts: Mapping[str, float],
    weights: Mapping[str, float],
    stage: Stage,
    subject: str,
    tests: int,
) -> Check:
    unplanned = [name for name, weight in weights.items() if counts[name] and not weight]
    if sum(counts[name] for name in unplanned) > _MOST_STRAGGLERS * sum(counts.values()):
        message = f"{subject} include some of {listing(unplanned)}, to which the split gives none."
        return Check("fail", 0.0, message)
    planned = [name for name, weight in weights.items() if weight]
    observed, shares = (np.array([side[name] for name in planned]) for side in (counts, weights))
    test = tables.goodness_of_fit(observed[None], shares / (shares.sum() or 1))
    if isinstance(test, Untestable):
        return _not_checked(test.reason)
    p_value = min(1.0, tests * _over_all_looks(test, stage))
    seen, intended = (
        " / ".join(percent(amount / side.sum(), 3) for amount in side)
        for side in (observed, shares)
    )
    facts = f"{subject} are split {seen} between {listing(planned)}"
    facts += f", against {intended} intended ({p_in_words(p_value)})"
    if p_value >= WARN_BELOW:
        return Check("pass", p_value, f"{facts}.")
    if p_value >= FAIL_BELOW:
        return Check("warn", p_value, f"{facts}, which is unusual.")
    advice = "Look for a fault in assignment or logging, or correct the split in the spec."
    return Check("fail", p_value, f"{facts}. {advice}")


def _with_strays(check: Check, assignment: Assignment) -> Check:
    if not assignment.strays:
        return check
    rows = [
        f"{count(round(amount), 'row')} labelled {shown(label)}"
        for label, amount in assignment.strays.items()
    ]
    message = f"{check.message} Left out, as the label is no variant: {listing(rows)}."
    return replace(check, status="fail" if check.status == "fail" else "warn", message=message)


def _multiple_variants(spec: Spec, assignment: Assignment, stage: Stage, noun: str) -> Check:
    if not (spec.data.unit or spec.data.cluster):
        return _not_checked("the spec names no unit, so rows cannot be matched up")
    if not assignment.mixed:
        return Check("pass", None, f"No {noun} was seen in more than one variant.")
    everyone = assignment.unordered + sum(assignment.counts.values())
    rate = Rate(assignment.mixed, max(everyone, assignment.mixed))
    fate = "Each stays in its first."
    if assignment.unordered >= assignment.mixed:
        fate = "Their first is unknown, so they are left out."
    elif assignment.unordered:
        fate = f"The first variant of {assignment.unordered:,.0f} is unknown, so they are left out."
    seen = f"{count(round(assignment.mixed), noun)} ({percent(rate.value)})"
    # A running plan's share wanders, so it must be clearly over the limit.
    share = rate.value if stage.complete else rate.wilson(0.005)[0]
    status: Literal["warn", "fail"] = "fail" if share > MOST_MIXED else "warn"
    return Check(status, None, f"{seen} saw more than one variant. {fate}")


def _balance(measured: Measurements, stage: Stage, setting: Setting) -> Check:
    by_day = balance.chance_by_day(measured.assignment, stage)
    dropped: dict[str, float] = {}
    chances = balance.chances_by_level(measured.assignment, stage)
    for data in measured.metrics.values():
        own = balance.chances_by_covariate(data, setting)
        dropped |= {name: chance for name, chance in own.items() if chance < FAIL_BELOW}
        chances |= {name: chance for name, chance in own.items() if name not in chances} | dropped
    note = (
        f" No metric is adjusted for {listing(list(dropped))}, which the treatment may have moved."
        if dropped
        else ""
    )
    if by_day is not None and by_day < FAIL_BELOW:
        consequence = (
            "differences between days can pass for an effect. If traffic was ramped up, list its "
            "phases in the spec"
        )
        if setting.by_day:
            consequence = "variants are compared within each day"
        message = f"The split changes from day to day ({p_in_words(by_day)}), so {consequence}."
        return Check("fail", by_day, message + note)
    if uneven := {name: chance for name, chance in chances.items() if chance < FAIL_BELOW}:
        least = min(uneven.values())
        message = f"The variants differ in {listing(list(uneven))} ({p_in_words(least)})."
        return Check("warn", least, message + note)
    if by_day is not None:
        chances = {"day": by_day} | chances
    if not chances:
        return _not_checked("there are no days, segments or covariates to compare")
    message = f"The variants are alike in {listing(list(chances))}."
    return Check("pass", min(chances.values()), message)


def _trigger(assignment: Assignment, stage: Stage, setting: Setting) -> Check:
    phases = assignment.phases or [assignment]
    if setting.by_day or any(phase.exposed is None for phase in phases):
        return _not_checked("the split changed, so the variants had unequal time to trigger")
    counts = [
        np.array(
            [
                [triggered, max((phase.exposed or {}).get(name, 0) - triggered, 0)]
                for name, triggered in phase.counts.items()
            ]
        )
        for phase in phases
    ]
    test = tables.independence_within(counts)
    if isinstance(test, Untestable):
        return _not_checked("everyone triggered, or no one did")
    advice = "Choose a trigger that comes before the variants differ."
    subject, variants = "The trigger", list(assignment.counts)
    return _same_people(subject, variants, test, _over_all_looks(test, stage), advice)


def _among(spec: Spec, measured: Measurements, stage: Stage, setting: Setting) -> Check | None:
    """That of the metric whose `among` keeps the most unequal shares."""
    tests = {}
    for name, data in measured.metrics.items():
        if _only_among_leaves_out(spec, name):
            metric = spec.metrics[name]
            sample = Sample(Method.of(metric, setting), data.total)
            if test := selection.kept_shares_test(sample, measured.variants):
                tests[metric.title or name] = test
    if not tests:
        return None
    name = min(tests, key=lambda name: tests[name].p_value)
    p_value = min(1.0, len(tests) * _over_all_looks(tests[name], stage))
    advice = "Choose its units by something that was known before their exposure."
    return _same_people(f"The condition on {name}", measured.variants, tests[name], p_value, advice)


def _only_among_leaves_out(spec: Spec, name: str) -> bool:
    """Where a metric also leaves out units with no value, its shares are no test of `among`."""
    features = spec.features_of(name)
    has_among = spec.metrics[name].among or any(feature.among for feature in features)
    return bool(has_among) and all(map(_gives_every_unit_a_value, features))


def _gives_every_unit_a_value(feature: Feature) -> bool:
    always_has_a_row = feature.source == "data" and not feature.where
    needs_no_row = feature.is_zero_without_rows or feature.aggregate == "wait"
    return feature.missing != "drop" and (always_has_a_row or needs_no_row)


def _same_people(
    subject: str, variants: list[str], test: tables.ChiSquare, p_value: float, advice: str
) -> Check:
    shares = listing(selection.shares_in_words(variants, test.observed))
    facts = f"{subject} takes in {shares} ({p_in_words(p_value)})"
    if p_value >= WARN_BELOW:
        return Check("pass", p_value, f"{facts}.")
    if p_value >= FAIL_BELOW:
        return Check("warn", p_value, f"{facts}, which is unusual.")
    return Check("fail", p_value, f"{facts}, so the treatment changes who is counted. {advice}")
