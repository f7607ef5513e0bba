"""The generated SQL against the rules from rows to units, applied one row at a time."""

import math
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings

from abtest.decide.analysis import analyse
from abtest.runner import horizon_of, measure_spec
from abtest.spec.loader import load
from tests.measure import logs
from tests.measure.reference import DAY, PENDING, Experiment, window_of

# Each log comes from one seed, so there is nothing to shrink.
few = settings(max_examples=25, phases=[Phase.generate])


def measured(seed, metrics):
    spec, as_of = logs.experiment(seed, metrics)
    loaded = load(spec)
    horizon = horizon_of(loaded.spec, as_of)
    measurements = measure_spec(loaded, horizon)
    assert analyse(loaded.spec, measurements, horizon, None).to_json()
    return measurements, Experiment(spec, as_of)


def is_number(value):
    return value not in (None, PENDING)


def total(sums, entry=1):
    return sums.totals[entry] + sums.origin[entry] * sums.units


def assert_sums(part, values):
    """`values` is by unit. The squares, taken by cluster, show that each value met its own unit."""
    for arm, sums in part.sums.items():
        own = {unit: value for unit, value in values.items() if unit.arm == arm}
        numbers = {unit: value for unit, value in own.items() if is_number(value)}
        assert (sums.units, part.pending[arm]) == (len(numbers), [*own.values()].count(PENDING))
        assert total(sums) == pytest.approx(sum(numbers.values()))
        by_cluster = Counter()
        for unit, value in numbers.items():
            by_cluster[unit.cluster] += value - sums.origin[1]
        assert sums.products[1, 1] == pytest.approx(sum(it**2 for it in by_cluster.values()))


def age_group(age):
    if age is None:
        return "(missing)"
    return "under 30" if age < 30 else "30 to 50" if age < 50 else "50 and over"


def assert_metrics(measurements, experiment):
    for name, metric in experiment.spec["metrics"].items():
        data = measurements.metrics[name]
        values = {unit: experiment.value(unit, metric) for unit in experiment.units}
        assert_sums(data.total, values)
        phases = {unit.phase for unit in values if "phases" in experiment.spec["variants"]}
        assert {stratum.phase for stratum in data.total.strata} == phases
        for stratum, part in data.total.strata.items():
            assert_sums(part, {it: values[it] for it in values if it.phase == stratum.phase})
        if "segments" in experiment.spec:
            groups = {unit: age_group(experiment.known(unit, "users.age")) for unit in values}
            assert set(data.segments["age"]) == set(groups.values())
            for group, part in data.segments["age"].items():
                assert_sums(part, {it: values[it] for it in values if groups[it] == group})


def randomised(units):
    return {arm: len({unit.cluster for unit in units if unit.arm == arm}) for arm in "AB"}


@settings(few, max_examples=40)
@given(logs.seeds)
def test_units_and_their_roll_ups(seed):
    measurements, experiment = measured(seed, logs.roll_ups)
    assignment, units = measurements.assignment, experiment.units
    assert measurements.units == Counter(unit.arm for unit in units)
    assert assignment.counts == randomised(units)
    assert assignment.mixed == len(experiment.mixed)
    assert assignment.unordered == len(experiment.unordered)
    for index, phase in enumerate(assignment.phases):
        assert phase.counts == randomised([unit for unit in units if unit.phase == index])
    if "trigger" in experiment.data:
        assert assignment.exposed == randomised(experiment.exposed)
    assert_metrics(measurements, experiment)


@few
@given(logs.seeds)
def test_formulas(seed):
    assert_metrics(*measured(seed, logs.formulas))


@few
@given(logs.seeds)
def test_periods_and_times_to_an_event(seed):
    measurements, experiment = measured(seed, logs.over_time)
    assert_metrics(measurements, experiment)
    metrics, units = experiment.spec["metrics"], experiment.units
    for name in ("spent", "acted"):
        start, end = (edge.days for edge in window_of(metrics[name]))
        periods = [
            {
                unit: experiment.value(unit, metrics[name], (day * DAY, (day + 1) * DAY))
                for unit in units
            }
            for day in range(start, end)
        ]
        for part, values in zip(measurements.metrics[name].periods.values(), periods, strict=True):
            assert_sums(part, values)
        changes = dict(periods[-1])
        for unit, last in periods[-1].items():
            if is_number(last):
                changes[unit] = None if periods[0][unit] is None else last - periods[0][unit]
        assert_sums(measurements.metrics[name].change, changes)

    curve = measurements.metrics["wait"].curve
    start, end = window_of(metrics["wait"])
    assert (curve.days[0], curve.days[-1]) == (0, (end - start).days)
    for arm, shares in curve.shares.items():
        waits = [experiment.value(unit, metrics["wait"]) for unit in units if unit.arm == arm]
        waits = list(filter(is_number, waits))
        reached = [sum(wait < day - 1e-9 for wait in waits) for day in curve.days]
        assert [share * len(waits) for share in shares] == pytest.approx(reached)


@few
@given(logs.seeds)
def test_history_ends_at_the_first_exposure_ever(seed):
    measurements, experiment = measured(seed, logs.histories)
    assert_metrics(measurements, experiment)
    metric = experiment.spec["metrics"]["one"]

    def history(unit, days, per_unit="sum"):
        return experiment.value(unit, metric | {"per_unit": per_unit}, (-days * DAY, timedelta()))

    def automatic(unit):
        terms = {"any history": history(unit, 91, "count") > 0}
        for days in (7, 28, 91):
            for noun, per_unit in (("amount", "sum"), ("rows", "count")):
                terms[f"{noun}, {days}d before"] = amount = history(unit, days, per_unit)
                terms[f"root of {noun}, {days}d before"] = math.copysign(abs(amount) ** 0.5, amount)
        return terms

    for name, terms_of in (
        ("automatic", automatic),
        ("one", lambda unit: {"2d before": history(unit, 2)}),
    ):
        data = measurements.metrics[name]
        for arm, sums in data.total.sums.items():
            units = [unit for unit in experiment.units if unit.arm == arm]
            terms = [terms_of(unit) for unit in units if is_number(experiment.value(unit, metric))]
            for entry, term in enumerate(data.covariates, start=2):
                assert total(sums, entry) == pytest.approx(sum(it[term.label] for it in terms))
        assert len(data.covariates) == (13 if name == "automatic" else 1)


@settings(few, max_examples=40)
@given(logs.seeds)
def test_funnels(seed):
    measurements, experiment = measured(seed, logs.funnels)
    for name, funnel in experiment.spec["metrics"].items():
        data = measurements.metrics[name]
        reached = {unit: experiment.steps_reached(unit, funnel) for unit in experiment.units}
        parts = [*enumerate(data.steps.values(), start=1), (len(funnel["steps"]), data.total)]
        for step, part in parts:
            least, most = (
                {unit: it if it == PENDING else pick(it) >= step for unit, it in reached.items()}
                for pick in (min, max)
            )
            # Of three steps that overlap, no order of tied rows is best for every step.
            if name != "overlapping" or least == most:
                assert_sums(part, most)
                continue
            for arm, sums in part.sums.items():
                low, high = (
                    sum(value is True for unit, value in bound.items() if unit.arm == arm)
                    for bound in (least, most)
                )
                assert low <= round(total(sums)) <= high
