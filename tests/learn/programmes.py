"""Seeded programmes of experiments on a 10% conversion rate, whose true lifts are known.

Reports are built here from the counts, for speed. test_learn.py holds them to real runs.
"""

from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from abtest.learn.history import histories_of
from abtest.result import Comparison, Group, Metric, Recommendation, Result
from abtest.stats.boundaries import Sequential
from abtest.stats.distributions import critical

RATE, DAYS, FIRST_STOP, ALPHA = 0.1, 28, 7, 0.05
SPEC = {
    "data": {"variant": "arm"},
    "metrics": {"bought": {"type": "conversion", "conversions": "k"}},
}
TRUTHS = {
    "normal": lambda random, size: random.normal(0, 0.03, size),
    "heavy": lambda random, size: np.clip(0.02 * random.standard_t(3, size), -0.9, 5),
    "none": lambda random, size: np.zeros(size),
}


class Scenario(NamedTuple):
    truth: str
    treatments: int = 1
    is_sequential: bool = False
    experiments: int = 200


class Score(NamedTuple):
    """The first three are multiples of the winners' true lift."""

    observed: float
    expected: float
    with_printed_prior: float
    each_covered: float
    mean_covered: float


@cache
def _bounds(treatments, is_sequential):
    tail = ALPHA / 2 / treatments
    if not is_sequential:
        return np.array([np.inf] * (DAYS - 1) + [critical(tail)])
    looks = [Sequential(day / DAYS, 1 / DAYS).nominal(tail) for day in range(1, DAYS + 1)]
    return np.where(np.arange(DAYS) + 1 < FIRST_STOP, np.inf, [critical(look) for look in looks])


def draw(random, lifts, is_sequential=False):
    """Each arm's units and conversions when the experiment stops, and the bound on that day."""
    daily = round(np.exp(random.uniform(np.log(5_000), np.log(80_000))) / DAYS)
    units = daily * np.arange(1, DAYS + 1)
    chances = RATE * (1 + np.array([0, *lifts]))
    conversions = random.binomial(daily, chances[:, None], (len(chances), DAYS)).cumsum(1)
    rates = conversions / units
    variances = rates * (1 - rates) / units
    scores = (rates[1:] - rates[0]) / np.sqrt(variances[1:] + variances[0])
    bounds = _bounds(len(lifts), is_sequential)
    crossed = (np.abs(scores) > bounds).any(0)
    day = crossed.argmax() if crossed.any() else DAYS - 1
    return int(units[day]), conversions[:, day].tolist(), float(bounds[day])


def report_of(number, units, conversions, bound):
    rates = dict(zip("ABCDEFG", (count / units for count in conversions), strict=False))
    variances = {name: rate * (1 - rate) / units for name, rate in rates.items()}
    comparisons, verdicts = {}, {}
    for name in list(rates)[1:]:
        effect, error = rates[name] - rates["A"], (variances[name] + variances["A"]) ** 0.5
        side = int(np.sign(effect)) if abs(effect) > bound * error else 0
        ends = effect - bound * error, effect + bound * error
        p_value = float(2 * special.ndtr(-abs(effect) / error))
        comparisons[name] = Comparison(
            *(name, "A", "z", ""),
            p_value=p_value,
            p_adjusted=p_value,
            effect=effect,
            effect_ci=ends,
            lift=effect / rates["A"],
            lift_ci=(ends[0] / rates["A"], ends[1] / rates["A"]),
            standard_error=error,
            decides=True,
            outcome=["unclear", "better", "worse"][side],
        )
        verdicts[name] = ["inconclusive", "ship", "do_not_ship"][side]
    best = max(comparisons, key=rates.get)
    groups = {name: Group(units, rate) for name, rate in rates.items()}
    headline = f"{best} changes bought by {comparisons[best].lift:+.1%}."
    return Result(
        name=f"test-{number}",
        spec_hash="0",
        as_of=(date(2024, 1, 1) + timedelta(days=number)).isoformat(),
        alpha=ALPHA,
        correction="holm",
        stopping="fixed",
        stopping_note="",
        recommendation=Recommendation(verdicts[best], best, [], verdicts, [headline]),
        control="A",
        units=dict.fromkeys(rates, units),
        checks={},
        metrics={
            "bought": Metric(
                "conversion", "primary", "higher", "percent", "two_sided", groups, comparisons
            )
        },
        spec=SPEC,
    )


def programme(scenario, seed):
    """The reports, and the true lifts by report and variant."""
    random = np.random.default_rng(seed)
    reports, truths = [], {}
    for number in range(scenario.experiments):
        lifts = TRUTHS[scenario.truth](random, scenario.treatments)
        reports.append(report_of(number, *draw(random, lifts, scenario.is_sequential)))
        truths[reports[-1].name] = dict(zip("BCDEFG", lifts, strict=False))
    return reports, truths


def score(scenario, programmes):
    """Over all the winners of that many programmes."""
    rows, means_covered = [], []
    for seed in range(programmes):
        reports, truths = programme(scenario, seed)
        history = histories_of(reports)["bought"]
        if not history.winners:
            continue
        prior, true_lifts = history.prior, []
        for effect in history.winners.effects:
            truth = truths[effect.result.name][effect.comparison.variant]
            mean, (low, high) = history.expected_lift(effect)
            error = effect.comparison.standard_error / effect.baseline * (1 + effect.lift / 2)
            trust = prior.sd**2 / (prior.sd**2 + error**2)
            printed = prior.mean + trust * (effect.lift - prior.mean)
            rows.append((truth, effect.lift, mean, printed, low < truth < high))
            true_lifts.append(truth)
        low, high = history.winners.expected.interval
        means_covered.append(low < np.mean(true_lifts) < high)
    truth, *lifts, covered = np.mean(rows, axis=0)
    return Score(*(lift / truth for lift in lifts), covered, np.mean(means_covered))
