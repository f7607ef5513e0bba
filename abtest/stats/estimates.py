"""From sums to an estimate, its variance and its degrees of freedom.

Conversions, means and ratios, clustered or not, are all one total over another. Their variance is
the delta method's, which for a plain mean is the usual one with n - 1.
"""

import math
from typing import NamedTuple

import numpy as np

from abtest.stats.distributions import critical
from abtest.stats.evidence import Bounds
from abtest.stats.summaries import Array, Sums

# Sums carry this much rounding, so a spread below it is no spread.
SUM_NOISE = 1e-11
_VALUE_NOISE = 1e-14


class Estimate(NamedTuple):
    """`variance` is that of the estimate, and NaN when one observation cannot give it."""

    value: float
    variance: float
    df: float
    observations: float
    squares: float = 0.0
    """The sum of squared deviations of the observations, on the scale of `value`."""
    cubes: float | None = None
    residue: float = 0.0
    """What rounding took from `value`. It matters when values near 1e9 differ by 0.01."""
    shared_variance: float = 0.0
    """From the covariates' pooled mean: it moves every variant alike, and leaves effects alone."""
    loading: tuple[float, ...] = ()
    """How each independent error in the adjustment's coefficients moves this estimate."""

    effective: float = math.inf
    """How many equal observations would pin the variance down as well as these unequal ones."""
    leverage: float = 0.0
    """The share of the denominator held by the observations that matter most to the variance."""
    concentration: float = 0.0
    """With clusters: the sum of their squared shares, which `variance` is expected to follow."""

    @property
    def third(self) -> float:
        """The estimate's third cumulant."""
        return (self.cubes or 0.0) / self.observations**3

    def minus(self, other: "Estimate") -> float:
        return (self.value - other.value) + (self.residue - other.residue)

    def interval(self, tail: float) -> Bounds:
        half = critical(tail, self.df) * math.sqrt(self.variance + self.shared_variance)
        return self.value - half, self.value + half


def known(value: float) -> Estimate:
    """A target: a value with no error."""
    return Estimate(value, 0.0, math.inf, math.inf)


def estimate(sums: Sums) -> Estimate | None:
    """None when there are no units, or a ratio's denominator adds up to zero."""
    if not sums.units or not _denominator(sums):
        return None
    if sums.is_ratio:
        value, residue = total_of(sums, 1) / _denominator(sums), 0.0
    else:
        origin, offset = float(sums.origin[1]), float(sums.totals[1]) / sums.units
        value = origin + offset
        residue = offset - (value - origin)
    if abs(value) < _VALUE_NOISE * abs(sums.origin[1]) and not sums.is_ratio:
        value = residue = 0.0
    count, size = sums.observations, sums.first_covariate
    weights = deviation_weights(sums)
    products = sums.products[:size, :size]
    squares = float(weights @ products @ weights)
    noise = SUM_NOISE * float(weights**2 @ products.diagonal())
    if squares <= max(noise, count * (_VALUE_NOISE * value) ** 2):
        squares = 0.0
    cubes = None
    if sums.cubes is not None:
        cubes = float(sums.cubes @ weights @ weights @ weights) if squares else 0.0
    variance = squares / (count - 1) / count if count > 1 else math.nan
    arm = Estimate(value, variance, count - 1, count, squares, cubes, residue)
    return arm if sums.cubes is None else _with_leverage(arm, sums, sums.cubes)


def _with_leverage(arm: Estimate, sums: Sums, cubes: Array) -> Estimate:
    if not sums.is_ratio and sums.units == sums.observations:
        return arm
    to_share = share_weights(sums)
    second = float(to_share @ sums.products[: len(to_share), : len(to_share)] @ to_share)
    third = float(cubes @ to_share @ to_share @ to_share)
    if not (second > 0 and third > 0):
        return arm
    return arm._replace(effective=second**3 / third**2, leverage=min(third / second, 1.0))


def share_weights(sums: Sums) -> Array:
    """Turns an observation's vector into its share of the denominator."""
    weights: Array = np.array([sums.origin[2], 0, 1] if sums.is_ratio else [1, 0])
    return weights / _denominator(sums)


def total_of(sums: Sums, index: int) -> float:
    offset, shift = float(sums.totals[index]), float(sums.origin[index]) * sums.units
    return offset + shift if abs(offset + shift) > _VALUE_NOISE * abs(shift) else 0.0


def _denominator(sums: Sums) -> float:
    return total_of(sums, 2) if sums.is_ratio else sums.units


def deviation_weights(sums: Sums) -> Array:
    """Turns an observation's vector into its deviation from the estimate."""
    scale = sums.observations / _denominator(sums)
    if not sums.is_ratio:
        return np.array([-scale * sums.totals[1] / sums.units, scale])
    ratio = total_of(sums, 1) / _denominator(sums)
    shift = sums.origin[1] - ratio * sums.origin[2]
    return np.array([scale * shift, scale, -scale * ratio])
