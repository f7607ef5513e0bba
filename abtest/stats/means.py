"""t and z tests of a difference between two estimates."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from abtest.stats.distributions import critical, upper_tail
from abtest.stats.estimates import Estimate
from abtest.stats.evidence import Bounds, Evidence, Untestable, lift_error_of, lift_of

_TOO_FEW = Untestable("a variant has fewer than two observations, so its variance is unknown")
CONSTANT = Untestable("the metric does not vary within the variants")


def welch(control: Estimate, treatment: Estimate) -> Evidence | Untestable:
    """Variances may differ (Welch, 1947). Against a known value, this is the one-sample t."""
    variance = control.variance + treatment.variance
    if math.isnan(variance):
        return _TOO_FEW
    if variance == 0:
        return CONSTANT
    return _difference(control, treatment, welch_df(control, treatment))


def welch_df(*arms: Estimate) -> float:
    df = satterthwaite([arm.variance for arm in arms], [arm.df for arm in arms])
    if not all(arm.concentration for arm in arms):
        return df
    # A variant that a few clusters carry often understates its variance, and so its own weight.
    return min(df, satterthwaite([arm.concentration for arm in arms], [arm.df for arm in arms]))


def satterthwaite(variances: Sequence[float], dfs: Sequence[float]) -> float:
    """The degrees of freedom of a sum of variances."""
    total = sum(variances)
    # Shares of the variance, not its square, which underflows for tiny values.
    return 1 / sum((each / total) ** 2 / df for each, df in zip(variances, dfs, strict=True))


def half_width(arms: Sequence[Estimate], cautious: bool) -> float:
    """Of Welch's 95% interval. `cautious` allows for large observations that pull the estimate."""
    if cautious:
        if any(arm.leverage > 0.99 or arm.effective < 1.01 for arm in arms):
            return math.inf
        arms = [
            arm._replace(
                variance=arm.variance / (1 - arm.leverage) ** 2, df=min(arm.df, arm.effective - 1)
            )
            for arm in arms
        ]
    return critical(0.025, welch_df(*arms)) * math.sqrt(sum(arm.variance for arm in arms))


def student(control: Estimate, treatment: Estimate) -> Evidence | Untestable:
    df = control.df + treatment.df
    if df < 1:
        return _TOO_FEW
    if not (pooled := (control.squares + treatment.squares) / df):
        return CONSTANT
    return _difference(with_spread(control, pooled), with_spread(treatment, pooled), df)


def known_sigma(control: Estimate, treatment: Estimate, sigma: float) -> Evidence:
    return _difference(with_spread(control, sigma**2), with_spread(treatment, sigma**2), math.inf)


def with_spread(arm: Estimate, unit_variance: float) -> Estimate:
    return arm._replace(variance=unit_variance / arm.observations)


def effect_variance(control: Estimate, treatment: Estimate) -> float:
    from_slopes = zip_longest(control.loading, treatment.loading, fillvalue=0.0)
    return control.variance + treatment.variance + sum((b - a) ** 2 for a, b in from_slopes)


def fieller(
    effect: float, baseline: float, effect_half: float, baseline_half: float, shared: float
) -> Bounds | None:
    """The lifts that the test would not reject (Fieller, 1954); None when they are unbounded.

    The halves are the intervals' half-widths. `shared` is the part of the baseline's that is also
    in the effect's.
    """
    if not abs(baseline) > baseline_half or not math.isfinite(effect_half):
        return None
    lift, spread, base, overlap = (
        amount / abs(baseline) for amount in (effect, effect_half, baseline_half, shared)
    )
    quadratic = 1 - base**2
    linear = lift + math.copysign(overlap**2, baseline)
    # Expanded, so that the squared lift cancels on paper and not in floating point.
    discriminant = (
        spread * spread * quadratic
        + (lift * base) ** 2
        + math.copysign(overlap**2, baseline) * (linear + lift)
    )
    if not math.isfinite(discriminant):
        return None
    half = math.sqrt(max(discriminant, 0.0))
    return (linear - half) / quadratic, (linear + half) / quadratic


def _difference(control: Estimate, treatment: Estimate, df: float) -> Evidence:
    effect = treatment.minus(control)
    error = math.sqrt(effect_variance(control, treatment))

    def interval(tail: float) -> Bounds:
        half = critical(tail, df) * error
        return effect - half, effect + half

    def lift_interval(tail: float) -> Bounds | None:
        bound = critical(tail, df)
        whole = bound * math.sqrt(control.variance + control.shared_variance)
        own = bound * math.sqrt(control.variance)
        return fieller(effect, control.value, bound * error, whole, own)

    return Evidence(
        effect=effect,
        lift=lift_of(effect, control.value),
        p_greater=upper_tail(effect / error, df),
        p_less=upper_tail(-effect / error, df),
        interval=interval,
        lift_interval=lift_interval,
        standard_error=error,
        lift_error=lift_error_of(effect, control.value, error**2, control.variance),
        statistic=effect / error,
        df=df if math.isfinite(df) else None,
        critical_value=lambda tail: critical(tail, df),
    )
