"""Tests of conversion rates, with the score intervals that invert them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from abtest.stats.distributions import critical, upper_tail
from abtest.stats.evidence import Bounds, Evidence, Untestable, lift_error_of, lift_of
from abtest.stats.roots import crossing
from abtest.stats.summaries import Array

_FAR = 50  # Standard deviations, or log ratios, beyond which nothing is left to count.


class Rate(NamedTuple):
    conversions: float
    units: float

    @property
    def value(self) -> float:
        return self.conversions / self.units

    @property
    def variance(self) -> float:
        return self.value * (1 - self.value) / self.units

    def wilson(self, tail: float) -> Bounds:
        weight = critical(tail) ** 2 / self.units
        if math.isinf(weight):
            return 0.0, 1.0
        half = math.sqrt(weight * self.value * (1 - self.value) + weight**2 / 4)
        high = (self.value + weight / 2 + half) / (1 + weight)
        # The ends' product gives the lower one without cancellation, and exactly 0 at 0.
        return self.value**2 / (1 + weight) / high, min(high, 1.0)


def smallest_expected(control: Rate, treatment: Rate) -> float:
    pooled = _pooled(control, treatment)
    return min(pooled, 1 - pooled) * min(control.units, treatment.units)


def pooled_variance(control: Rate, treatment: Rate) -> float:
    """Of the difference, were the rates equal."""
    pooled = _pooled(control, treatment)
    return pooled * (1 - pooled) * (1 / control.units + 1 / treatment.units)


def score(control: Rate, treatment: Rate, continuity: bool) -> Evidence | Untestable:
    """The pooled z test. Its intervals are Mee's (1984) and, for the lift, Koopman's (1984)."""
    pooled = _pooled(control, treatment)
    if pooled in (0, 1):
        return Untestable(f"{'every' if pooled else 'no'} unit converted in either variant")
    effect = treatment.value - control.value
    error = math.sqrt(pooled_variance(control, treatment))

    def distance(gap: float, base: float, rate: float, ratio: float = 1) -> float:
        """The statistic's size, when the null leaves this gap and fits these two rates."""
        gap = abs(gap) - continuity * (ratio / control.units + 1 / treatment.units) / 2
        variance = (
            rate * (1 - rate) / treatment.units + ratio**2 * base * (1 - base) / control.units
        )
        return 0.0 if gap <= 0 else gap / math.sqrt(variance) if variance > 0 else math.inf

    def at_difference(difference: float) -> float:
        base = _base_given_difference(control, treatment, difference)
        return distance(effect - difference, base, base + difference)

    def at_log_ratio(log_ratio: float) -> float:
        ratio = math.exp(log_ratio)
        base = _base_given_ratio(control, treatment, ratio)
        return distance(treatment.value - ratio * control.value, base, ratio * base, ratio)

    def interval(tail: float) -> Bounds:
        bound = critical(tail)
        low, high = (
            crossing(lambda at: at_difference(at) - bound, effect, 2.5 * error, limit)
            for limit in (-1.0, 1.0)
        )
        return low, high

    def lift_interval(tail: float) -> Bounds | None:
        if not control.conversions:
            return None
        bound, step = critical(tail), 2.5 * error / pooled
        start = math.log(max(treatment.conversions, 1e-3) / treatment.units / control.value)
        low, high = (
            crossing(lambda at: at_log_ratio(at) - bound, start, step, limit)
            for limit in (-_FAR, _FAR)
        )
        return math.expm1(low), math.expm1(high) if high < _FAR else math.inf

    statistic = math.copysign(distance(effect, pooled, pooled), effect)
    variance = control.variance + treatment.variance or error**2
    return Evidence(
        effect=effect,
        lift=lift_of(effect, control.value),
        p_greater=upper_tail(statistic),
        p_less=upper_tail(-statistic),
        interval=interval,
        lift_interval=lift_interval,
        standard_error=math.sqrt(variance),
        lift_error=lift_error_of(effect, control.value, variance, control.variance),
        statistic=statistic,
        critical_value=critical,
    )


def chi_square(control: Rate, treatment: Rate, continuity: bool) -> Evidence | Untestable:
    """Pearson's test of a 2 x 2 table, whose statistic is the pooled z squared."""
    evidence = score(control, treatment, continuity)
    if isinstance(evidence, Untestable):
        return evidence
    squared = (evidence.statistic or 0.0) ** 2
    return evidence._replace(statistic=squared, df=1, critical_value=lambda at: critical(at) ** 2)


def fisher(control: Rate, treatment: Rate) -> Evidence | Untestable:
    evidence = score(control, treatment, continuity=True)
    if isinstance(evidence, Untestable):
        return evidence
    converted, drawn = control.conversions + treatment.conversions, treatment.units
    centre = drawn * _pooled(control, treatment)
    counts = _support(centre, max(0, converted - control.units), min(converted, drawn))
    steps = (converted - counts) * (drawn - counts)
    steps /= (counts + 1) * (control.units - converted + counts + 1)
    return _exactly(evidence, counts, steps, treatment.conversions)._replace(
        interval_note="The intervals are continuity-corrected score intervals, and do not invert "
        "Fisher's test.",
    )


def target_score(rate: Rate, target: float) -> Evidence:
    """The one-sample z test, which Wilson's interval inverts."""
    statistic = (rate.value - target) / math.sqrt(target * (1 - target) / rate.units)
    return _against(rate, target, statistic, exact=False)


def binomial(rate: Rate, target: float) -> Evidence:
    counts = _support(rate.units * target, 0, rate.units)
    steps = (rate.units - counts) / (counts + 1) * target / (1 - target)
    evidence = _against(rate, target, 0.0, exact=True)
    return _exactly(evidence, counts, steps, rate.conversions)._replace(
        interval_note="The intervals are Clopper and Pearson's, which invert each one-sided test.",
    )


def _against(rate: Rate, target: float, statistic: float, exact: bool) -> Evidence:
    def interval(tail: float) -> Bounds:
        low, high = _clopper_pearson(rate, tail) if exact else rate.wilson(tail)
        return low - target, high - target

    error = math.sqrt(rate.variance or target * (1 - target) / rate.units)
    return Evidence(
        effect=rate.value - target,
        lift=lift_of(rate.value - target, target),
        p_greater=upper_tail(statistic),
        p_less=upper_tail(-statistic),
        interval=interval,
        lift_interval=lambda tail: (interval(tail)[0] / target, interval(tail)[1] / target),
        standard_error=error,
        lift_error=error / target,
        statistic=statistic,
        critical_value=critical,
    )


def _clopper_pearson(rate: Rate, tail: float) -> Bounds:
    yes, no = rate.conversions, rate.units - rate.conversions
    return (
        float(special.betaincinv(yes, no + 1, tail)) if yes else 0.0,
        float(special.betainccinv(yes + 1, no, tail)) if no else 1.0,
    )


def _support(centre: float, least: float, most: float) -> Array:
    reach = _FAR * (math.sqrt(centre) + 10)
    first, last = max(least, math.floor(centre - reach)), min(most, math.ceil(centre + reach))
    return np.arange(first, last + 1, dtype=np.float64)


def _exactly(evidence: Evidence, counts: Array, steps: Array, observed: float) -> Evidence:
    """With exact tails, from each count's probability relative to the one before it."""
    logs = np.concatenate(([0.0], np.cumsum(np.log(steps[:-1]))))
    chances = np.exp(logs - logs.max())
    chances /= chances.sum()
    as_likely = chances[counts == observed].sum() * (1 + 1e-9)
    return evidence._replace(
        p_greater=min(1.0, float(chances[counts >= observed].sum())),
        p_less=min(1.0, float(chances[counts <= observed].sum())),
        exact_p=min(1.0, float(chances[chances <= as_likely].sum())),
        statistic=None,
        critical_value=None,
    )


def _pooled(control: Rate, treatment: Rate) -> float:
    return (control.conversions + treatment.conversions) / (control.units + treatment.units)


def _base_given_difference(control: Rate, treatment: Rate, difference: float) -> float:
    """The control's likeliest rate if the true difference is this: a cubic's middle root."""
    total = control.units + treatment.units
    converted = control.conversions + treatment.conversions
    second = ((total + control.units) * difference - total - converted) / total
    first = (
        (control.units * difference - total - 2 * control.conversions) * difference + converted
    ) / total
    constant = control.conversions * difference * (1 - difference) / total
    radius = math.sqrt(max(second**2 / 9 - first / 3, 1e-30))
    cosine = (second**3 / 27 - first * second / 6 + constant / 2) / radius**3
    angle = (math.pi + math.acos(min(1.0, max(-1.0, cosine)))) / 3
    root = 2 * radius * math.cos(angle) - second / 3
    if control.conversions and treatment.conversions and root < 0.01:
        # For rare conversions the formula leaves few digits. Newton's method restores them.
        for _ in range(2):
            slope = (3 * root + 2 * second) * root + first
            root -= (((root + second) * root + first) * root + constant) / slope if slope else 0
    return min(max(root, 0.0, -difference), 1.0, 1 - difference)


def _base_given_ratio(control: Rate, treatment: Rate, ratio: float) -> float:
    """The control's likeliest rate if the true ratio is this: a quadratic's smaller root."""
    converted = control.conversions + treatment.conversions
    linear = ratio * (treatment.units + control.conversions) + treatment.conversions + control.units
    product = 4 * ratio * (control.units + treatment.units) * converted
    return 2 * converted / (linear + math.sqrt(max(linear**2 - product, 0.0)))
