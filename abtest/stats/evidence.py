"""The one shape that every test returns, so that sides, stopping and verdicts are written once."""

import math
from collections.abc import Callable
from typing import NamedTuple

Bounds = tuple[float, float]
"""An end is infinite where nothing bounds it."""
UNBOUNDED: Bounds = (-math.inf, math.inf)


class Untestable(NamedTuple):
    reason: str


class Evidence(NamedTuple):
    """One look's test of "no effect". The callables take the probability left in one tail."""

    effect: float
    lift: float | None
    p_greater: float
    p_less: float
    interval: Callable[[float], Bounds]
    lift_interval: Callable[[float], Bounds | None]
    standard_error: float | None = None
    lift_error: float | None = None
    """The lift's standard error."""
    statistic: float | None = None
    df: float | None = None
    critical_value: Callable[[float], float] | None = None
    exact_p: float | None = None
    """The two-sided p, where it is not twice the smaller tail."""
    interval_note: str | None = None
    has_sides: bool = True
    """False for a test of several shares at once, which has a p-value but no effect."""

    @property
    def p_two_sided(self) -> float:
        doubled = min(1.0, 2 * min(self.p_greater, self.p_less))
        return doubled if self.exact_p is None else self.exact_p

    @property
    def direction(self) -> int:
        """Which way the test points. A rank test can differ from the effect."""
        return (self.p_greater < self.p_less) - (self.p_greater > self.p_less)


def without_sides(
    p_value: float, statistic: float, df: float, critical_value: Callable[[float], float]
) -> Evidence:
    return Evidence(
        effect=0.0,
        lift=None,
        p_greater=p_value,
        p_less=p_value,
        interval=lambda tail: UNBOUNDED,
        lift_interval=lambda tail: None,
        statistic=statistic,
        df=df,
        critical_value=critical_value,
        exact_p=p_value,
        has_sides=False,
    )


def lift_of(effect: float, baseline: float) -> float | None:
    return effect / abs(baseline) if baseline else None


def lift_error_of(
    effect: float, baseline: float, effect_variance: float, baseline_variance: float
) -> float | None:
    """By the delta method, for two independent estimates."""
    if not baseline:
        return None
    ratio = 1 + effect / baseline
    variance = effect_variance + (ratio**2 - 1) * baseline_variance
    return math.sqrt(max(variance, 0.0)) / abs(baseline)
