"""Seeded experiments with a known truth, judged by the product's own decision code.

Rows are summed here and not in an engine, for speed. Other tests hold the engines to these sums.
"""

import math
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from abtest.decide.analysis import compare, recommend
from abtest.decide.checks import run_checks
from abtest.decide.choice import run_test
from abtest.decide.looks import look_at
from abtest.decide.samples import Method, Sample, Setting
from abtest.decide.stopping import Allowance, stage_of
from abtest.measure.measurements import (
    Assignment,
    Calendar,
    Horizon,
    Measurements,
    MetricData,
    Slice,
)
from abtest.measure.orders import design_effect
from abtest.spec.loader import load
from abtest.stats.summaries import OrderStatistics, Sums

DAYS, START = 28, date(2026, 3, 2)
UNITS = 11_200
EFFECT = (1.959964 + 0.841621) * 2 / math.sqrt(UNITS)
"""What one look at UNITS finds 80% of the time."""


def spec_of(metrics, data=None, **keys):
    data = {"path": "unread.csv", "variant": "arm", **(data or {})}
    return load({"data": data, "variants": {"control": "A"}, "metrics": metrics, **keys}).spec


def sums_of(*columns, clusters=None, is_ratio=False):
    rows = np.column_stack([np.ones(len(columns[0])), *columns])
    if clusters is not None:
        rows = np.column_stack([np.bincount(clusters, column) for column in rows.T])
    leading = rows[:, : 2 + is_ratio]
    cubes = np.array([(leading * column[:, None]).T @ leading for column in leading.T])
    return Sums(len(rows), np.zeros(rows.shape[1]), rows.sum(0), rows.T @ rows, cubes, is_ratio)


def _ordered(values, level, clusters=None):
    order = OrderStatistics(len(values), np.arange(len(values), dtype=float), np.sort(values))
    if clusters is not None:
        rows, below = np.bincount(clusters), np.bincount(clusters, values <= order.at(level))
        sums = rows.sum(), below.sum(), rows @ rows, rows @ below, below @ below
        order = replace(order, design_effect=design_effect(len(rows), *sums), clusters=len(rows))
    return sums_of(values), order


def _revenue(random, size):
    return (random.random(size) < 0.03) * random.lognormal(3, 1, size)


def _baskets(random, size):
    share = 0.15 if size > 5000 else 0.05
    return sums_of((random.random(size) < share) * random.lognormal(3, 1, size) / share)


def _sessions(random, users):
    owner = np.repeat(np.arange(users), 1 + random.poisson(random.gamma(2, 2, users)))
    return random.normal(0, 1, users)[owner] + random.normal(0, 1, len(owner)), owner


def _ratio(random, size):
    views = 1 + random.poisson(random.gamma(2, 3, size))
    return sums_of(random.binomial(views, random.beta(2, 8, size)), views, is_ratio=True)


def _clustered(random, size):
    values, owner = _sessions(random, size)
    return sums_of(values, clusters=owner)


def _adjusted(random, size):
    before = random.normal(0, 1, size)
    return sums_of(before + random.normal(0, 1 if size > 500 else 2, size), before)


def _latencies(random, size):
    values, owner = _sessions(random, size)
    return _ordered(np.exp(values), 0.9, owner)


MEAN, QUANTILE = {"type": "mean"}, {"type": "quantile", "quantile": 0.9}
CONVERSION = {"type": "conversion"}
HARDEST = "Revenue split 90/10, from a third as many buyers in the 10%"
ONE_LOOK = {
    "Conversion of 10%": (CONVERSION, (2000, 2000), lambda r, n: sums_of(r.random(n) < 0.1)),
    "Conversion of 1%": (CONVERSION, (300, 300), lambda r, n: sums_of(r.random(n) < 0.01)),
    "Mean, unequal variances": (MEAN, (400, 40), lambda r, n: sums_of(r.normal(5, 400 / n, n))),
    "Revenue from 3% of units": (MEAN, (5000, 5000), lambda r, n: sums_of(_revenue(r, n))),
    "The same, split 90/10": (MEAN, (9000, 1000), lambda r, n: sums_of(_revenue(r, n))),
    HARDEST: (MEAN, (9000, 1000), _baskets),
    "Ratio": ({"type": "ratio", "numerator": "k", "denominator": "n"}, (1000, 1000), _ratio),
    "Mean by cluster": (MEAN, (40, 40), _clustered),
    "Adjusted mean, unequal variances": (MEAN | {"covariates": "before"}, (900, 100), _adjusted),
    "90% quantile": (QUANTILE, (1000, 1000), lambda r, n: _ordered(r.lognormal(size=n), 0.9)),
    "90% quantile, several rows a unit": (QUANTILE, (400, 400), _latencies),
}


def one_look(name, runs):
    """The shares of A/A tests that are falsely higher or lower, or whose interval covers 0."""
    keys, sizes, draw = ONE_LOOK[name]
    metric, random, seen = spec_of({"x": keys}).metrics["x"], np.random.default_rng(1), Counter()
    for _ in range(runs):
        part = Slice({arm: draw(random, size) for arm, size in zip("AB", sizes, strict=True)})
        for arm in "AB" if metric.quantile else ():
            part.sums[arm], part.orders[arm] = part.sums[arm]
        sample = Sample(Method.of(metric, Setting(draw is _clustered)), part)
        look = look_at(sample, ("A", "B"), run_test(sample, "A", "B"), Allowance(0.05, sum(sizes)))
        if look.comparison.decides and look.comparison.p_value < 0.05:
            seen["higher" if look.towards > 0 else "lower"] += 1
        seen["covers"] += look.effect_bounds[0] <= 0 <= look.effect_bounds[1]
    return {key: seen[key] / runs for key in ("higher", "lower", "covers")}


def planned(rule, units, **metric):
    end = START + timedelta(days=DAYS - 1)
    plans = {"fixed": {"end": end}, "sequential": {"units": units}, "anytime": {}}
    metrics = {"x": MEAN | metric} | ({"y": MEAN} if metric.get("role") else {})
    return spec_of(metrics, {"time": "day"}, plan={"start": START, **plans[rule]})


def _measured(spec, day, daily, parts):
    """`daily` holds the units so far, as [variant][day]."""
    units, today = dict(zip("AB", daily.sum(axis=1), strict=True)), START + timedelta(days=day)
    by_day = {START + timedelta(days=index): it for index, it in enumerate(daily.sum(axis=0))}
    closed = spec.plan.end or (today if spec.plan.units and day == DAYS - 1 else None)
    calendar = Calendar(today, closed, {"data": today}, {}, by_day)
    metrics = {name: MetricData(part) for name, part in parts.items()}
    found = Measurements(["A", "B"], "A", units, Assignment(units, 0, daily), calendar, metrics)
    return found, stage_of(spec, found, Horizon(), watched=False)


def _normal_sums(units, total):
    products = np.array([[units, total], [total, units - 1 + total**2 / units]])
    return Sums(units, np.zeros(2), products[0], products, None)


def daily_looks(spec, units, effect, runs):
    """The share of experiments that stop on each verdict, when `x` has a deviation of 1."""
    random, seen, each = np.random.default_rng(2), Counter(), units / 2 / DAYS
    sizes = each * np.arange(1, DAYS + 1)
    for _ in range(runs):
        totals = random.normal([[0], [effect * each]], np.sqrt(each), (2, DAYS)).cumsum(axis=1)
        # No rule stops below 1.96, so the other days need not be analysed.
        for day in np.flatnonzero(np.abs(totals[1] - totals[0]) / np.sqrt(2 * sizes) > 1.9):
            parts = {name: Slice(dict.fromkeys("AB", _normal_sums(sizes[day], 0))) for name in "xy"}
            parts["x"].sums |= zip("AB", (_normal_sums(sizes[day], it) for it in totals[:, day]))  # noqa: B905
            parts = {name: parts[name] for name in spec.metrics}
            found, stage = _measured(spec, int(day), np.full((2, day + 1), each), parts)
            verdict = recommend(spec, found, stage, {}, compare(spec, found, stage)).verdict
            if verdict in ("ship", "do_not_ship"):
                seen[verdict] += 1
                break
    return {verdict: seen[verdict] / runs for verdict in ("ship", "do_not_ship")}


def daily_checks(runs):
    """The share of sound experiments in which each check ever warns or fails."""
    spec, random, seen = planned("anytime", None), np.random.default_rng(3), Counter()
    for _ in range(runs):
        daily, alarms = random.poisson(500, (2, DAYS)).astype(float), set()
        for day in range(DAYS):
            checks = run_checks(spec, *_measured(spec, day, daily[:, : day + 1], {}))
            alarms |= {(name, it.status) for name, it in checks.items() if it.status != "pass"}
        seen.update(alarms)
    return {key: count / runs for key, count in seen.items()}
