"""Two variants' estimates, made ready to be compared."""

from collections.abc import Sequence
from typing import NamedTuple

from abtest.stats.estimates import Estimate, share_weights, total_of
from abtest.stats.summaries import Sums


class Layer(NamedTuple):
    """One stratum. The weights of a contrast's layers add up to 1."""

    weight: float
    control: Estimate
    treatment: Estimate


class TwoPart(NamedTuple):
    """A mean of mostly zeros, as a share of buyers times their basket. Control, then treatment."""

    variances: tuple[float, float]
    """Each mean's variance over its square, were the variants' baskets of one shape."""
    spreads: tuple[float, float]
    """Each variant's own variance of baskets, over their mean's square."""


class Contrast(NamedTuple):
    control: Estimate
    treatment: Estimate
    layers: Sequence[Layer]
    """Without strata, there is one."""
    variance_removed: float = 0.0
    active: tuple[float, float] = (1.0, 1.0)
    """The share of each variant's observations that move its estimate. See `active_shares`."""
    two_part: TwoPart | None = None

    @property
    def skew_scales(self) -> tuple[float, ...]:
        """Multiples of the metric's skewness, between which that of its residuals should lie."""
        if not self.variance_removed:
            return (1.0,)
        left = max(1 - self.variance_removed, 0.1)
        return left**1.5, left**-0.5


def active_shares(control: Sums, treatment: Sums) -> tuple[float, float]:
    """Only units with a denominator move a ratio, so only they are relabelled.

    Their number is taken from each variant's denominator, at the typical unit's size.
    """
    totals = [total_of(sums, 2) for sums in (control, treatment)]
    if min(totals) <= 0:
        return 1.0, 1.0
    squares = sum(
        float(share_weights(sums) @ sums.products[:3, :3] @ share_weights(sums)) * total**2
        for sums, total in zip((control, treatment), totals, strict=True)
    )
    size = squares / sum(totals)
    return totals[0] / size / control.observations, totals[1] / size / treatment.observations


def two_part_of(
    groups: Sequence[Sums], raw: Sequence[Estimate], compared: Sequence[Estimate]
) -> TwoPart | None:
    """None unless the values look like amounts: some are zero, and none seems to be negative.

    A small variant has often not seen its largest baskets, and so understates their spread. The
    pooled spread does not.
    """
    buyers = [sums.nonzero or 0.0 for sums in groups]
    if min(buyers) < 1 or not 2 < sum(buyers) < sum(sums.units for sums in groups):
        return None
    if not all(map(_could_be_amounts, raw)) or min(arm.value for arm in compared) <= 0:
        return None
    # A mean's relative variance, times its buyers, is 1 - share + the baskets' relative variance.
    owns = [
        count * arm.squares / (arm.observations * arm.value) ** 2
        for count, arm in zip(buyers, raw, strict=True)
    ]
    if not min(owns):
        return None
    absent = [1 - count / sums.units for count, sums in zip(buyers, groups, strict=True)]
    spreads = max(owns[0] - absent[0], 0.0), max(owns[1] - absent[1], 0.0)
    baskets = (buyers[0] * spreads[0] + buyers[1] * spreads[1]) / (sum(buyers) - 2)
    control, treatment = (
        arm.variance / arm.value**2 * (share + baskets) / own
        for arm, share, own in zip(compared, absent, owns, strict=True)
    )
    return TwoPart((control, treatment), spreads) if control + treatment > 0 else None


def _could_be_amounts(arm: Estimate) -> bool:
    """Values that are never negative have E[x] E[x³] ≥ E[x²]², by Cauchy and Schwarz."""
    if arm.value <= 0 or arm.cubes is None:
        return False
    second = arm.squares / arm.observations / arm.value**2
    third = arm.cubes / arm.observations / arm.value**3
    return 1 + 3 * second + third >= (1 + second) ** 2 * (1 - 1e-6)
