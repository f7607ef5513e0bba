"""The permutation test of two means, from sums alone.

The difference's first three moments over all relabellings are known exactly, in each stratum. A
gamma distribution with those moments (Pearson type III) stands in for the rest.

Relabelling assumes that the variants have the same spread. When the smaller one has more, it finds
differences of means that are not there, so two tests that allow for that set floors under it.
"""

import math
from typing import NamedTuple

from scipy import special

from abtest.stats.contrasts import Contrast
from abtest.stats.distributions import critical, upper_tail
from abtest.stats.estimates import Estimate
from abtest.stats.evidence import Bounds, Evidence, Untestable, lift_error_of, lift_of
from abtest.stats.means import CONSTANT, effect_variance, welch_df
from abtest.stats.roots import crossing

_SLACK = 1.1
"""How far below a floor's tail the permutation's may be. Each is only near its true level."""


class _Null(NamedTuple):
    """That the variants are alike once the treatment's values are scaled, and then shifted."""

    factor: float = 1.0
    shift: float = 0.0

    def gap(self, control: Estimate, treatment: Estimate) -> float:
        return treatment.minus(control) + (self.factor - 1) * treatment.value - self.shift


def skewness(contrast: Contrast) -> float:
    """Of the difference in means, were both variants drawn from the pooled sample."""
    if contrast.control.cubes is None or contrast.treatment.cubes is None:
        return 0.0
    return _standardised(contrast, _Null())[1]


def permutation(contrast: Contrast) -> Evidence | Untestable:
    control, treatment = contrast.control, contrast.treatment
    if not control.squares + treatment.squares:
        return CONSTANT
    effect, variance = treatment.minus(control), effect_variance(control, treatment)
    error = math.sqrt(control.squares + treatment.squares) / min(
        control.observations, treatment.observations
    )

    def shifted(by: float, side: int) -> float:
        return critical(_p_value(contrast, _Null(shift=by), side))

    def scaled(log_ratio: float, side: int) -> float:
        return critical(_p_value(contrast, _Null(factor=math.exp(-log_ratio)), side))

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

    return Evidence(
        effect=effect,
        lift=lift_of(effect, control.value),
        p_greater=_p_value(contrast, _Null(), 1),
        p_less=_p_value(contrast, _Null(), -1),
        interval=interval,
        lift_interval=lift_interval,
        standard_error=math.sqrt(variance),
        lift_error=lift_error_of(effect, control.value, variance, control.variance),
        statistic=_standardised(contrast, _Null())[0],
    )


def _standardised(contrast: Contrast, null: _Null) -> tuple[float, float]:
    """The effect in standard deviations of its permutation distribution, and its skewness."""
    effect = variance = third = 0.0
    for weight, control, treatment in contrast.layers:
        gap = null.gap(control, treatment)
        counts = (
            control.observations * contrast.active[0],
            treatment.observations * contrast.active[1],
        )
        total = sum(counts)
        squares = cubes = 0.0
        for arm, count, scale, offset in (
            (control, counts[0], contrast.active[0], -gap * counts[1] / total),
            (treatment, counts[1], contrast.active[1] * null.factor, gap * counts[0] / total),
        ):
            own_squares = arm.squares * scale**2
            squares += own_squares + count * offset**2
            cubes += (arm.cubes or 0.0) * scale**3 + 3 * offset * own_squares + count * offset**3
        effect += weight * gap
        if total > 2:
            reach = weight * total / math.prod(counts)
            variance += weight * reach * squares / (total - 1)
            third += weight * reach**2 * cubes * (counts[0] - counts[1]) / (total - 1) / (total - 2)
    spread = math.sqrt(variance)
    return (effect / spread, third / spread**3) if spread**3 else (0.0, 0.0)


def _p_value(contrast: Contrast, null: _Null, side: int) -> float:
    statistic, skew = _standardised(contrast, null)
    tail, floor = 0.0, _two_part_tail(contrast, null, side)
    for scale in contrast.skew_scales:
        tail = max(tail, _tail(side * statistic, side * skew * scale))
        floor = max(floor, _studentised(contrast.control, contrast.treatment, null, side, scale))
    return max(tail, min(floor / _SLACK, 0.25))


def _two_part_tail(contrast: Contrast, null: _Null, side: int) -> float:
    """Of the logarithm of the means' ratio, with the variances of buyers times baskets."""
    if not contrast.two_part:
        return 0.0
    control, treatment = contrast.control.value, contrast.treatment.value * null.factor
    variances = contrast.two_part.variances
    # The shift goes to the better known mean, where it changes the logarithm's error least.
    if variances[0] < variances[1]:
        control += null.shift
    else:
        treatment -= null.shift
    if min(control, treatment) <= 0:
        return float(side * (treatment - control) < 0)
    return upper_tail(side * math.log(treatment / control) / math.sqrt(sum(variances)))


def studentised_tail(control: Estimate, treatment: Estimate, side: int) -> float:
    """Welch's, with the first-order effect of each variant's own skew taken out (Hall, 1992)."""
    return _studentised(control, treatment, _Null(), side, 1.0)


def _studentised(
    control: Estimate, treatment: Estimate, null: _Null, side: int, skew_scale: float
) -> float:
    gap = null.gap(control, treatment)
    if null.factor != 1:
        treatment = treatment._replace(variance=treatment.variance * null.factor**2)
    error = math.sqrt(effect_variance(control, treatment))
    if not (error**3 > 0 and control.variance + treatment.variance > 0):
        return 0.0
    third = treatment.third * null.factor**3 - control.third
    statistic, skew = side * gap / error, side * skew_scale * third / error**3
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
