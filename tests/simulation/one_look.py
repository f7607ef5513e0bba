"""Seeded experiments that are read once, judged by the product's own decision code.

Each draw takes a generator and the factor by which B's true value differs from A's.
"""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from abtest.decide.checks import setting_of
from abtest.decide.looks import doubt_of
from abtest.decide.metrics import MetricAnalysis
from abtest.decide.overall import effects_alike
from abtest.decide.stopping import Stage
from abtest.measure.measurements import (
    Assignment,
    Calendar,
    Measurements,
    MetricData,
    Slice,
    Stratum,
    Term,
)
from abtest.stats.evidence import Evidence
from tests.simulation.measured import (
    CONVERSION,
    MEAN,
    START,
    counted,
    in_phases,
    order_of,
    slice_of,
    spec_of,
    sums_of,
)

RATIO = {"type": "ratio", "numerator": "k", "denominator": "n"}
QUANTILE = {"type": "quantile", "quantile": 0.9}


class Scenario(NamedTuple):
    units: str
    draw: Callable
    lift: float
    """At which the power is measured."""
    metric: dict = MEAN
    clustered: bool = False
    unordered: int = 0
    is_waived: bool = False


def two_arms(sizes, draw, lift, *more, treated=None, **keys):
    """`draw` gives one variant's sums from a generator, its size and its factor."""

    def both(random, factor):
        return slice_of(draw(random, sizes[0], 1), (treated or draw)(random, sizes[1], factor))

    return Scenario(" + ".join(f"{size:,}" for size in sizes), both, lift, *more, **keys)


def ramp(sizes, draw, lift, *more, **keys):
    """B goes from a tenth to a half, as the metric doubles in both variants."""

    def phases(random, factor):
        return in_phases(
            [
                slice_of(draw(random, control, level), draw(random, treatment, level * factor))
                for level, (control, treatment) in enumerate(sizes, start=1)
            ]
        )

    return Scenario(f"{np.sum(sizes):,}", phases, lift, *more, **keys)


def waived_ramp(draw, lift, *more):
    """Over 14 days, B goes from a twentieth to a half, as the metric doubles in both variants."""

    def days(random, factor):
        strata = {}
        for day, share in enumerate(np.linspace(0.05, 0.5, 14)):
            treated, level = random.binomial(700, share), 1 + day / 13
            arms = draw(random, 700 - treated, level), draw(random, treated, level * factor)
            strata[Stratum(0, START + timedelta(days=day))] = slice_of(*arms)
        return Slice(in_phases(list(strata.values())).sums, strata=strata)

    return Scenario("9,800", days, lift, *more, is_waived=True)


def conversions(rate):
    return lambda random, size, factor: counted(size, random.binomial(size, rate * factor))


def _spend(random, size, share, sigma=1.0):
    """With a mean that does not depend on the share of buyers, or on the baskets' shape."""
    values, buyers = np.zeros(size), random.binomial(size, share)
    values[:buyers] = random.lognormal(-(sigma**2) / 2, sigma, buyers) / share
    return values


def revenue(share, sigma=1.0):
    return lambda random, size, factor: sums_of(factor * _spend(random, size, share, sigma))


def _shop(random, size, factor):
    keen = random.standard_exponential(size)
    orders = (random.random(size) < 0.04 * keen) * random.integers(1, 3, size)
    spend, earlier, bought = np.zeros(size), np.zeros(size), random.random(size) < 0.15 * keen
    baskets = random.lognormal(3, 1, (2, np.count_nonzero(orders)))
    spend[orders > 0] = factor * (baskets[0] + baskets[1] * (orders[orders > 0] - 1))
    earlier[bought] = random.lognormal(3, 1, np.count_nonzero(bought))
    return spend, orders, earlier


def _shop_revenue(*arguments):
    return sums_of(_shop(*arguments)[0])


def _adjusted_revenue(*arguments):
    spend, _, earlier = _shop(*arguments)
    return sums_of(spend, earlier)


def _order_value(*arguments):
    return sums_of(*_shop(*arguments)[:2], is_ratio=True)


def _regulars(random, size, factor):
    """Their past spending explains about half of the variance."""
    taste = random.lognormal(0, 1.1, size)
    now, before = taste * random.gamma(3, 1, (2, size))
    return sums_of(factor * now, before)


def _sessions(random, users):
    owner = np.repeat(np.arange(users), 1 + random.poisson(random.gamma(2, 2, users)))
    return random.normal(0, 1, users)[owner] + random.normal(0, 1, len(owner)), owner


def _clicks(random, size, factor):
    views = 1 + random.poisson(random.gamma(2, 3, size))
    return sums_of(
        random.binomial(views, factor * random.beta(2, 8, size) / 2), views, is_ratio=True
    )


def _stores(spread):
    def draw(random, size, factor):
        owner = np.repeat(np.arange(size), np.ceil(random.lognormal(2, spread, size)).astype(int))
        values = random.normal(0, 0.5, size)[owner] + random.normal(5 * factor, 1, len(owner))
        return sums_of(values, clusters=owner)

    return draw


def _noisy_when_small(random, size, factor):
    return sums_of(random.normal(50 * factor, 400 / size, size))


def _adjusted(random, size, factor):
    before = random.normal(0, 1, size)
    return sums_of(before + random.normal(5 * factor, 1 if size > 500 else 2, size), before)


def _moved_covariate(moved):
    def draw(random, size, factor):
        keen = random.gamma(2, 1.5, size)
        return sums_of(random.poisson(0.2 * keen * factor), 1 + random.poisson(keen * moved))

    return draw


def _quantiles(several_rows):
    def draw(random, factor):
        part = slice_of(None, None)
        for arm, scale in (("A", 1), ("B", factor)):
            logs, owner = (
                _sessions(random, 400) if several_rows else (random.normal(size=1000), None)
            )
            part.sums[arm] = sums_of(logs)
            part.orders[arm] = order_of(scale * np.exp(logs), 0.9, owner)
        return part

    return draw


def _filtered(keeps_in_b):
    """The filter keeps the keener units, who spend more."""

    def draw(random, factor):
        control, treatment = random.random((2, 2000))
        kept = control[control > 0.5], factor * treatment[treatment > 1 - keeps_in_b]
        return slice_of(*map(sums_of, kept), eligible={"A": 2000, "B": 2000})

    return draw


def _dealt_twice(keeps_first):
    """Of 25,000 units on 90/10, 1,000 loyal ones are dealt a second time."""

    def draw(random, factor):
        arms = []
        for share, scale in ((0.9, 1), (0.1, factor)):
            loyal = random.binomial(1000, share if keeps_first else share**2)
            others = round(24_000 * share)
            paid = random.binomial(loyal, 0.9) + random.binomial(others, 0.055 * scale - 0.035)
            arms.append(counted(loyal + others, paid))
        return slice_of(*arms)

    return draw


SMALL_ARM, SHOP = (9000, 1000), (45_000, 5000)
RAMP = ((4500, 500), (2500, 2500))
FEWER_BUYERS = "Revenue, a third as many buyers in the small variant"
HEAVIER_TAIL = "Revenue, a heavier tail in the small variant"
FILTERED_UNEQUALLY = "A filter that keeps 50% of A and 40% of B"
LEFT_OUT = "Units in two variants, order unknown"
SCENARIOS = {
    "Conversion of 10%": two_arms((2000, 2000), conversions(0.1), 0.3, CONVERSION),
    "Conversion of 1%": two_arms((300, 300), conversions(0.01), 4, CONVERSION),
    "Mean, unequal variances": two_arms((400, 40), _noisy_when_small, 0.1),
    "Revenue from 3% of units": two_arms((5000, 5000), revenue(0.03), 0.7),
    "The same, split 90/10": two_arms(SMALL_ARM, revenue(0.03), 1.2),
    FEWER_BUYERS: two_arms(SMALL_ARM, revenue(0.15), 1, treated=revenue(0.05)),
    "The same, with a sixth as many": two_arms(
        SMALL_ARM, revenue(0.12), 1.5, treated=revenue(0.02)
    ),
    HEAVIER_TAIL: two_arms(SMALL_ARM, revenue(0.1), 1, treated=revenue(0.1, 1.5)),
    "Shop revenue": two_arms(SHOP, _shop_revenue, 0.4),
    "Shop revenue, adjusted": two_arms(SHOP, _adjusted_revenue, 0.4),
    "Shop order value": two_arms(SHOP, _order_value, 0.25, RATIO),
    "Regulars' revenue, adjusted": two_arms((4500, 500), _regulars, 0.2),
    "Clicks per view": two_arms((1000, 1000), _clicks, 0.2, RATIO),
    "Adjusted mean, unequal variances": two_arms((900, 100), _adjusted, 0.12),
    "A covariate that B raises by 15%": two_arms(
        (4000, 4000), _moved_covariate(1), 0.1, treated=_moved_covariate(1.15)
    ),
    "Similar clusters": two_arms((40, 40), _stores(0.4), 0.08, clustered=True),
    "Very unequal clusters": two_arms((50, 50), _stores(1.5), 0.15, clustered=True),
    "90% quantile": Scenario("1,000 + 1,000", _quantiles(False), 0.25, QUANTILE),
    "90% quantile, several rows a unit": Scenario("400 + 400", _quantiles(True), 0.4, QUANTILE),
    "Ramp, conversion": ramp(RAMP, conversions(0.04), 0.3, CONVERSION),
    "Ramp, revenue": ramp(RAMP, revenue(0.05), 0.7),
    "Ramp, adjusted revenue": ramp(((9000, 1000), (2000, 500)), _regulars, 0.12),
    "Ramp, order value": ramp(((18_000, 2000), (4000, 1000)), _order_value, 0.4, RATIO),
    "Ramp, clusters": ramp(((90, 10), (30, 30)), _stores(0.8), 0.05, clustered=True),
    "Waived ramp, conversion": waived_ramp(conversions(0.04), 0.3, CONVERSION),
    "Waived ramp, revenue": waived_ramp(revenue(0.05), 0.6),
    "A filter that keeps half of each variant": Scenario("2,000 + 2,000", _filtered(0.5), 0.025),
    FILTERED_UNEQUALLY: Scenario("2,000 + 2,000", _filtered(0.4), 0.025),
    "Units in two variants, kept in their first": Scenario(
        "22,500 + 2,500", _dealt_twice(True), 0.25, CONVERSION
    ),
    LEFT_OUT: Scenario("22,500 + 2,500", _dealt_twice(False), 0.25, CONVERSION, unordered=180),
}


def _analysis(spec, data, unordered=0):
    units = {arm: sums.units for arm, sums in data.total.sums.items()}
    assignment = Assignment(units, unordered, unordered=unordered)
    if spec.waive.balance:
        days = data.total.strata.values()
        assignment.by_day = np.array([[day.sums[arm].units for day in days] for arm in "AB"])
    measured = Measurements(["A", "B"], "A", units, assignment, Calendar(), {"x": data})
    stage = Stage("fixed", True, True, False, sum(units.values()))
    return MetricAnalysis(spec, "x", measured, stage, setting_of(spec, measured, stage))


def rates(name, runs, has_effect=False):
    """The shares of experiments in which B is found higher or lower, or the test is withheld."""
    scenario, random, seen = SCENARIOS[name], np.random.default_rng(1), Counter()
    variants = {"control": "A"} | ({"split": {"A": 9, "B": 1}} if scenario.unordered else {})
    data = {"cluster": "store"} if scenario.clustered else None
    waive = {"balance": "Ramped up."} if scenario.is_waived else {}
    spec = spec_of({"x": scenario.metric}, data, variants=variants, waive=waive)
    for _ in range(runs):
        part = scenario.draw(random, 1 + scenario.lift if has_effect else 1)
        terms = [Term("before", "before")] * part.sums["A"].covariates
        panel = _analysis(spec, MetricData(part, covariates=terms), scenario.unordered).total
        tested, allowance = panel.tested(("A", "B")), panel.allowance_for(("A", "B"))
        evidence = tested.evidence
        if not isinstance(evidence, Evidence) or doubt_of(tested, evidence, allowance):
            seen["withheld"] += 1
        elif evidence.p_two_sided < spec.alpha:
            seen["higher" if evidence.direction > 0 else "lower"] += 1
    return {key: seen[key] / runs for key in ("higher", "lower", "withheld")}


def segments_differ(lifts, runs):
    """How often the lift is said to differ between two segments that convert 2% and 8%."""
    spec, random, differ = spec_of({"x": CONVERSION}), np.random.default_rng(5), 0
    for _ in range(runs):
        parts = {
            str(rate): slice_of(*(conversions(rate)(random, 100_000, by) for by in (1, 1 + lift)))
            for rate, lift in zip((0.02, 0.08), lifts, strict=True)
        }
        data = MetricData(slice_of(*in_phases(list(parts.values())).sums.values()), {"s": parts})
        panels = list(_analysis(spec, data).segments["s"].values())
        differ += effects_alike(panels)["B"].p_value < spec.alpha
    return differ / runs
