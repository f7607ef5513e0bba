"""The permutation test of two means, from sums alone.

The difference's first three moments over all relabellings are known exactly. A gamma distribution
with those moments (Pearson type III) stands in for the rest.

Relabelling assumes that the variants have the same spread. When the smaller one has more, it finds
differences of means that are not there, so a t test that allows for skew sets a floor under it.
"""

import math

from scipy import special

from abtest.stats.distributions import critical, upper_tail
from abtest.stats.estimates import Estimate
from abtest.stats.evidence import Bounds, Evidence, Untestable, lift_error_of, lift_of
from abtest.stats.means import CONSTANT, effect_variance, welch_df
from abtest.stats.roots import crossing

_SLACK = 1.1
"""How far below the t test's tail the permutation's may be. Either is only near its true level."""


def skewness(control: Estimate, treatment: Estimate) -> float:
    """Of the difference in means, were both variants drawn from the pooled sample."""
    if control.cubes is None or treatment.cubes is None:
        return 0.0
    return _standardised(control, treatment, treatment.minus(control))[1]


def permutation(control: Estimate, treatment: Estimate) -> Evidence | Untestable:
    if not control.squares + treatment.squares:
        return CONSTANT
    effect = treatment.minus(control)
    error = math.sqrt(control.squares + treatment.squares) / min(
        control.observations, treatment.observations
    )

    def shifted(by: float, side: int) -> float:
        return critical(_p_value(control, treatment, effect - by, side))

    def scaled(log_ratio: float, side: int) -> float:
        factor = math.exp(-log_ratio)
        rescaled = treatment._replace(
            variance=treatment.variance * factor**2,
            squares=treatment.squares * factor**2,
            cubes=(treatment.cubes or 0) * factor**3,
        )
        return critical(_p_value(control, rescaled, treatment.value * factor - control.value, side))

    def interval(tail: float) -> Bounds:
        bound = critical(tail)
        return (
            crossing(lambda by: shifted(by, 1) - bound, effect, error, -math.inf),
            crossing(lambda by: shifted(by, -1) - bound, effect, error, math.inf),
        )

    def lift_interval(tail: float) -> Bounds | None:
        if control.value * treatment.value <= 0:
            return None
        sign, bound = 1 if control.value > 0 else -1, critical(tail)
        start, step = math.log(treatment.value / control.value), error / abs(control.value)
        low = crossing(lambda at: scaled(at, sign) - bound, start, step, start - 20)
        high = crossing(lambda at: scaled(at, -sign) - bound, start, step, start + 20)
        ends = sign * math.expm1(low), sign * (math.expm1(high) if high < start + 20 else math.inf)
        return min(ends), max(ends)

    variance = effect_variance(control, treatment)
    return Evidence(
        effect=effect,
        lift=lift_of(effect, control.value),
        p_greater=_p_value(control, treatment, effect, 1),
        p_less=_p_value(control, treatment, effect, -1),
        interval=interval,
        lift_interval=lift_interval,
        standard_error=math.sqrt(variance),
        lift_error=lift_error_of(effect, control.value, variance, control.variance),
        statistic=_standardised(control, treatment, effect)[0],
    )


def _standardised(control: Estimate, treatment: Estimate, effect: float) -> tuple[float, float]:
    """The effect in standard deviations of its permutation distribution, and its skewness."""
    total = control.observations + treatment.observations
    squares = cubes = 0.0
    for arm, gap in (
        (control, -effect * treatment.observations / total),
        (treatment, effect * control.observations / total),
    ):
        squares += arm.squares + arm.observations * gap**2
        cubes += (arm.cubes or 0.0) + 3 * gap * arm.squares + arm.observations * gap**3
    spread = math.sqrt(squares / total)
    if not (spread**3) or total < 3:
        return 0.0, 0.0
    scale = math.sqrt((total - 1) / (control.observations * treatment.observations))
    imbalance = (control.observations - treatment.observations) / (total - 2)
    statistic = effect / (spread * scale * total / (total - 1))
    return statistic, cubes / total / spread**3 * imbalance * scale


def _p_value(control: Estimate, treatment: Estimate, effect: float, side: int) -> float:
    statistic, skew = _standardised(control, treatment, effect)
    floor = studentised_tail(control, treatment, effect, side) / _SLACK
    return max(_tail(side * statistic, side * skew), min(floor, 0.25))


def studentised_tail(control: Estimate, treatment: Estimate, effect: float, side: int) -> float:
    """Welch's, with the first-order effect of each variant's own skew taken out (Hall, 1992)."""
    error = math.sqrt(control.variance + treatment.variance)
    if not error**3 > 0:
        return 0.0
    thirds = [(arm.cubes or 0.0) / arm.observations**3 for arm in (control, treatment)]
    statistic, skew = side * effect / error, side * (thirds[1] - thirds[0]) / error**3
    bend = skew * statistic / 3
    # Hall's cubic goes flat on the short side, and would hide any effect there. A logarithm with
    # the same first terms keeps rising.
    stretch = 1 + bend + bend**2 / 3 if bend >= 0 else math.log1p(-2 * bend) / (-2 * bend)
    return upper_tail(statistic * stretch + skew / 6, welch_df(control, treatment))


def _tail(statistic: float, skew: float) -> float:
    if abs(skew) < 1e-5:
        return upper_tail(statistic)
    shape = 4 / skew**2
    position = max(shape + 2 * statistic / skew, 0.0)
    if skew > 0:
        tail = float(special.gammaincc(shape, position))
    else:
        tail = float(special.gammainc(shape, position))
    # A gamma's short tail ends abruptly, where the data's does not, and would claim p = 0. A
    # lognormal with the same moments reaches further, so that side takes the heavier of the two.
    if statistic * skew >= 0:
        return tail
    short = _lognormal_short_tail(abs(statistic), abs(skew))
    return max(tail, short) if statistic > 0 else min(tail, 1 - short)


def _lognormal_short_tail(distance: float, skew: float) -> float:
    variation = 2 * math.sinh(math.asinh(skew / 2) / 3)
    sigma = math.sqrt(math.log1p(variation**2))
    if distance * variation >= 1:
        return 0.0
    return upper_tail(-(math.log1p(-distance * variation) + sigma**2 / 2) / sigma)
