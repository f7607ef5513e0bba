"""Differences of quantiles, from each variant's distribution-free interval.

A variant's interval is a pair of order statistics, set wider for clustering (Deng, Knoblich and Lu,
2018). The two combine by recovering a variance from each end (Zou and Donner, 2008). Unlike one
standard error, that keeps its level when values are tied and the quantile sits on a step.
"""

import math
from typing import NamedTuple

from abtest.stats.distributions import critical, upper_tail
from abtest.stats.evidence import Bounds, Evidence, Untestable, lift_error_of, lift_of
from abtest.stats.means import CONSTANT, fieller, satterthwaite
from abtest.stats.roots import crossing
from abtest.stats.summaries import OrderStatistics

_LEAST_BEYOND = 5
_SLOPE_ERRORS = 2
_LARGEST_STATISTIC = 37.0


class Quantile(NamedTuple):
    order: OrderStatistics
    level: float

    @property
    def value(self) -> float:
        return self.order.at(self.level)

    @property
    def df(self) -> float:
        return (self.order.clusters or self.order.count) - 1

    @property
    def effective_count(self) -> float:
        return self.order.count / self.order.design_effect

    @property
    def variance(self) -> float:
        """From the slope of the sorted values around the quantile (Siddiqui, 1960)."""
        return ((self.reach(-_SLOPE_ERRORS) + self.reach(_SLOPE_ERRORS)) / (2 * _SLOPE_ERRORS)) ** 2

    def reach(self, errors: float) -> float:
        """How far the value moves when its level moves by this many standard errors."""
        level = self.level + errors * math.sqrt(
            self.level * (1 - self.level) / self.effective_count
        )
        return abs(self.order.at(level) - self.value) if 0 <= level <= 1 else math.inf

    def interval(self, tail: float) -> Bounds:
        bound = critical(tail, self.df)
        return self.value - self.reach(-bound), self.value + self.reach(bound)


def obstacle(*arms: Quantile) -> Untestable | None:
    for arm in arms:
        if arm.df < 1 or arm.effective_count * min(arm.level, 1 - arm.level) < _LEAST_BEYOND - 1e-9:
            return Untestable(
                f"a variant has fewer than {_LEAST_BEYOND} independent values beyond the quantile"
            )
    return CONSTANT if all(arm.order.values[0] == arm.order.values[-1] for arm in arms) else None


def quantile_test(control: Quantile | float, treatment: Quantile) -> Evidence | Untestable:
    """`control` may be a target."""
    arms = [arm for arm in (control, treatment) if isinstance(arm, Quantile)]
    if reason := obstacle(*arms):
        return reason
    baseline = control.value if isinstance(control, Quantile) else control
    effect = treatment.value - baseline
    # Welch's, with each variant's share of the variance taken from its size.
    shares = [1 / arm.effective_count for arm in arms]
    df = satterthwaite(shares, [arm.df for arm in arms])

    def control_reach(errors: float) -> float:
        return control.reach(errors) if isinstance(control, Quantile) else 0.0

    def reach(errors: float) -> float:
        return math.hypot(treatment.reach(errors), control_reach(-errors))

    def interval(tail: float) -> Bounds:
        bound = critical(tail, df)
        return effect - reach(-bound), effect + reach(bound)

    def lift_interval(tail: float) -> Bounds | None:
        bound = critical(tail, df)
        low, high = (
            fieller(effect, baseline, reach(errors), *[control_reach(-errors)] * 2)
            for errors in (-bound, bound)
        )
        return (low[0], high[1]) if low and high else None

    statistic = 0.0
    if effect:
        side = math.copysign(1, effect)
        # Reaching zero exactly, as tied values do, already means that it is not excluded.
        statistic = side * crossing(
            lambda errors: (reach(-side * errors) / abs(effect) - 1) or 1.0,
            0.0,
            1.0,
            _LARGEST_STATISTIC,
        )
    variance = sum(arm.variance for arm in arms)
    return Evidence(
        effect=effect,
        lift=lift_of(effect, baseline),
        p_greater=upper_tail(statistic, df),
        p_less=upper_tail(-statistic, df),
        interval=interval,
        lift_interval=lift_interval,
        standard_error=math.sqrt(variance),
        lift_error=lift_error_of(effect, baseline, variance, variance - treatment.variance),
        statistic=statistic,
        df=df,
        critical_value=lambda tail: critical(tail, df),
    )
