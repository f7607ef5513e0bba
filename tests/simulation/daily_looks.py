"""Seeded experiments that are read every day, judged by the product's own decision code.

Values are normal, with a deviation of 1. An experiment stops at its first `ship` or `do_not_ship`.
"""

import math
from collections import Counter
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from abtest.decide.analysis import compare, recommend
from abtest.decide.checks import run_checks
from abtest.decide.stopping import stage_of
from abtest.measure.measurements import Assignment, Calendar, Horizon, Measurements, MetricData
from tests.simulation.measured import MEAN, START, in_phases, normal_sums, slice_of, spec_of

DAYS, UNITS = 28, 11_200
EFFECT = (1.959964 + 0.841621) * 2 / math.sqrt(UNITS)
"""What one look at UNITS finds 80% of the time."""


def planned(rule, units, other=None, **keys):
    """`other` is the role of a second metric, y."""
    end = START + timedelta(days=DAYS - 1)
    plans = {"fixed": {"end": end}, "sequential": {"units": units}, "anytime": {}}
    metrics = {"x": MEAN | {"role": "primary"}} | ({"y": MEAN | {"role": other}} if other else {})
    plan = {"start": START, **plans[rule], **keys.pop("plan", {})}
    return spec_of(metrics, {"time": "day"}, plan=plan, **keys)


def steady(units):
    """Each variant's new units, as [variant][day]."""
    return np.full((2, DAYS), units / 2 / DAYS)


class Experiment(NamedTuple):
    spec: object
    arrivals: np.ndarray
    is_growing: bool = False
    """Whether every unit so far adds to its value on every day."""
    ramp_day: int = DAYS


SEQUENTIAL = planned("sequential", UNITS)
_RAMP = [(START, {"A": 95, "B": 5}), (START + timedelta(days=14), {"A": 50, "B": 50})]
_EARLY = 0.8 ** np.arange(DAYS) + 0.01
SITUATIONS = {
    "No window, steady arrivals": Experiment(SEQUENTIAL, steady(UNITS), is_growing=True),
    "No window, most units arrive early": Experiment(
        SEQUENTIAL, steady(UNITS) * _EARLY / _EARLY.mean(), is_growing=True
    ),
    "Units reached on day 4, `min_days: 28`": Experiment(
        planned("sequential", UNITS // 7, plan={"min_days": DAYS}), steady(UNITS)
    ),
    "Ramp from 5% to 50% on day 15": Experiment(
        planned(
            "sequential",
            UNITS,
            variants={
                "control": "A",
                "phases": [{"start": day, "split": split} for day, split in _RAMP],
            },
        ),
        steady(UNITS) * np.where(np.arange(DAYS) < 14, [[1.9], [0.1]], 1),
        ramp_day=14,
    ),
}


def _measured(spec, arrivals, metrics):
    days, units = arrivals.shape[1], dict(zip("AB", arrivals.sum(axis=1), strict=True))
    today = START + timedelta(days=days - 1)
    daily = {START + timedelta(days=day): count for day, count in enumerate(arrivals.sum(axis=0))}
    closed = spec.plan.end or (today if spec.plan.units and days == DAYS else None)
    calendar = Calendar(today, closed, {"data": today}, daily_units=daily)
    assignment = Assignment(units, by_day=arrivals)
    measured = Measurements(["A", "B"], "A", units, assignment, calendar, metrics)
    return measured, stage_of(spec, measured, Horizon(), watched=False)


def _so_far(experiment, observations, totals, day):
    """From each day's new observations and their totals, as [variant][day]."""
    stretches = [slice(0, min(day + 1, experiment.ramp_day)), slice(experiment.ramp_day, day + 1)]
    phases = []
    for days in stretches[: 1 + (day >= experiment.ramp_day)]:
        units, counts = (side[:, days].sum(axis=1) for side in (experiment.arrivals, observations))
        phases.append(
            slice_of(*map(normal_sums, units, totals[:, days].sum(axis=1), counts / units))
        )
    return MetricData(in_phases(phases), is_growing=experiment.is_growing)


def outcomes(experiment, effects, runs):
    """The shares that stop on each verdict, and a ship's mean day. `effects` are by metric."""
    spec, arrivals = experiment.spec, experiment.arrivals
    random, seen, ship_days = np.random.default_rng(2), Counter(), []
    observations = arrivals
    if experiment.is_growing:  # Scaled to end with the information of one value a unit.
        observations = arrivals.cumsum(axis=1) * arrivals.sum() / arrivals.cumsum(axis=1).sum()
    precisions = observations.prod(axis=0) / observations.sum(axis=0)
    for _ in range(runs):
        totals = {
            name: random.normal([[0], [effects.get(name, 0)]] * observations, observations**0.5)
            for name in spec.metrics
        }
        scores = [
            np.cumsum(precisions * np.diff(own / observations, axis=0)[0])
            for own in totals.values()
        ]
        # No rule stops below 1.96, so the other days need not be analysed.
        for day in np.flatnonzero(np.abs(scores).max(axis=0) > 1.9 * precisions.cumsum() ** 0.5):
            metrics = {
                name: _so_far(experiment, observations, totals[name], day) for name in totals
            }
            measured, stage = _measured(spec, arrivals[:, : day + 1], metrics)
            verdict = recommend(spec, measured, stage, {}, compare(spec, measured, stage)).verdict
            if verdict in ("ship", "do_not_ship"):
                seen[verdict] += 1
                ship_days += [day + 1] if verdict == "ship" else []
                break
    shares = {verdict: seen[verdict] / runs for verdict in ("ship", "do_not_ship")}
    return shares | {"ship_day": np.mean(ship_days) if ship_days else math.nan}


def under(rule, units, effects, runs, other=None):
    return outcomes(Experiment(planned(rule, units, other), steady(units)), effects, runs)


def alarms(runs):
    """The share of sound experiments in which each check ever warns or fails."""
    spec, random, seen = planned("anytime", None), np.random.default_rng(3), Counter()
    for _ in range(runs):
        arrivals, raised = random.poisson(500, (2, DAYS)).astype(float), set()
        for day in range(DAYS):
            checks = run_checks(spec, *_measured(spec, arrivals[:, : day + 1], {}))
            raised |= {(name, check.status) for name, check in checks.items()}
        seen.update(alarm for alarm in raised if alarm[1] != "pass")
    return {alarm: count / runs for alarm, count in seen.items()}
