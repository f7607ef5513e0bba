"""From sums to an estimate, its variance and its degrees of freedom.

Conversions, means and ratios, clustered or not, are all one total over another. Their variance is
the delta method's, which for a plain mean is the usual one with n - 1.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from abtest.stats.distributions import critical
from abtest.stats.evidence import Bounds
from abtest.stats.summaries import Array, Sums

# Sums carry this much rounding, so a spread below it is no spread.
_SUM_NOISE = 1e-11
_VALUE_NOISE = 1e-14
_COLLINEAR = 1e-9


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

    def minus(self, other: "Estimate") -> float:
        return (self.value - other.value) + (self.residue - other.residue)

    def interval(self, tail: float) -> Bounds:
        half = critical(tail, self.df) * math.sqrt(self.variance + self.shared_variance)
        return self.value - half, self.value + half


class Adjusted(NamedTuple):
    estimates: dict[str, Estimate]
    coefficients: list[float | None]
    """None for a covariate that is constant, or collinear with earlier ones."""
    variance_removed: float


def known(value: float) -> Estimate:
    """A target: a value with no error."""
    return Estimate(value, 0.0, math.inf, math.inf)


def estimate(sums: Sums) -> Estimate | None:
    """None when there are no units, or a ratio's denominator adds up to zero."""
    if not sums.units or not _denominator(sums):
        return None
    if sums.is_ratio:
        value, residue = _total(sums, 1) / _denominator(sums), 0.0
    else:
        origin, offset = float(sums.origin[1]), float(sums.totals[1]) / sums.units
        value = origin + offset
        residue = offset - (value - origin)
    if abs(value) < _VALUE_NOISE * abs(sums.origin[1]) and not sums.is_ratio:
        value = residue = 0.0
    count, size = sums.observations, sums.first_covariate
    weights = _deviation_weights(sums)
    products = sums.products[:size, :size]
    squares = float(weights @ products @ weights)
    noise = _SUM_NOISE * float(weights**2 @ products.diagonal())
    if squares <= max(noise, count * (_VALUE_NOISE * value) ** 2):
        squares = 0.0
    cubes = None
    if sums.cubes is not None:
        cubes = float(sums.cubes @ weights @ weights @ weights) if squares else 0.0
    variance = squares / (count - 1) / count if count > 1 else math.nan
    found = Estimate(value, variance, count - 1, count, squares, cubes, residue)
    return found if sums.cubes is None else _with_leverage(found, sums, sums.cubes)


def _with_leverage(found: Estimate, sums: Sums, cubes: Array) -> Estimate:
    if not sums.is_ratio and sums.units == sums.observations:
        return found
    size = np.array([sums.origin[2], 0, 1] if sums.is_ratio else [1, 0]) / _denominator(sums)
    second = float(size @ sums.products[: len(size), : len(size)] @ size)
    third = float(cubes @ size @ size @ size)
    if not (second > 0 and third > 0):
        return found
    return found._replace(effective=second**3 / third**2, leverage=min(third / second, 1.0))


def adjust(groups: Mapping[str, Sums], raw: Mapping[str, Estimate]) -> Adjusted | None:
    """Least squares with an intercept per variant and shared slopes: CUPED, generalised.

    Each variant keeps its own residual variance, so errors hold under unequal variances and
    splits. None when there are too few observations to fit the slopes.
    """
    scatters = {name: _scatter(groups[name]) for name in raw}
    pooled = np.sum(list(scatters.values()), axis=0)
    first = next(iter(groups.values())).first_covariate
    raw_squares = np.sum(
        [
            groups[name].products.diagonal()[first:]
            * (groups[name].observations / groups[name].units) ** 2
            for name in raw
        ],
        axis=0,
    )
    kept = _independent(pooled[1:, 1:], raw_squares)
    observations = sum(arm.observations for arm in raw.values())
    spare = observations - len(raw) - len(kept)
    if spare < len(kept) or min(arm.df for arm in raw.values()) < 1:
        return None
    if not kept:
        return Adjusted(dict(raw), [None] * (len(pooled) - 1), 0.0)
    columns = [index + 1 for index in kept]
    root = np.linalg.cholesky(pooled[np.ix_(columns, columns)])
    whiten = np.linalg.inv(root)
    explained = whiten @ pooled[columns, 0]
    slopes = whiten.T @ explained
    residual = np.zeros(len(pooled))
    residual[0], residual[columns] = 1, -slopes
    means = {name: _covariate_means(groups[name])[kept] for name in raw}
    overall = np.average(list(means.values()), axis=0, weights=[groups[name].units for name in raw])
    left = max(float(pooled[0, 0] - explained @ explained), 0.0)
    estimates = {}
    for name, arm in raw.items():
        squares = float(residual @ scatters[name] @ residual)
        squares = squares if squares > _SUM_NOISE * 100 * arm.squares and arm.squares else 0.0
        df = arm.df * spare / (spare + len(kept))
        gap = means[name] - overall
        estimates[name] = arm._replace(
            value=arm.value - float(slopes @ gap),
            variance=squares / df / arm.observations,
            df=df,
            squares=squares,
            shared_variance=float(explained @ explained) / observations**2,
            loading=tuple(math.sqrt(left / spare) * (whiten @ gap)) if squares else (),
        )
    coefficients = dict(zip(kept, slopes.tolist(), strict=True))
    removed = 1 - left / float(pooled[0, 0]) if pooled[0, 0] > 0 else 0.0
    return Adjusted(estimates, [coefficients.get(i) for i in range(len(pooled) - 1)], removed)


def covariate_sums(sums: Sums, index: int) -> Sums:
    """One covariate as a metric of its own."""
    pick = [0, sums.first_covariate + index]
    products = sums.products[np.ix_(pick, pick)]
    return Sums(sums.observations, sums.origin[pick], sums.totals[pick], products, None)


def _total(sums: Sums, index: int) -> float:
    offset, shift = float(sums.totals[index]), float(sums.origin[index]) * sums.units
    return offset + shift if abs(offset + shift) > _VALUE_NOISE * abs(shift) else 0.0


def _denominator(sums: Sums) -> float:
    return _total(sums, 2) if sums.is_ratio else sums.units


def _deviation_weights(sums: Sums) -> Array:
    """Turns an observation's vector into its deviation from the estimate."""
    scale = sums.observations / _denominator(sums)
    if not sums.is_ratio:
        return np.array([-scale * sums.totals[1] / sums.units, scale])
    ratio = _total(sums, 1) / _denominator(sums)
    shift = sums.origin[1] - ratio * sums.origin[2]
    return np.array([scale * shift, scale, -scale * ratio])


def _covariate_means(sums: Sums) -> Array:
    first = sums.first_covariate
    means: Array = sums.origin[first:] + sums.totals[first:] / sums.units
    return means


def _scatter(sums: Sums) -> Array:
    """Cross-products of the deviations of the metric (first) and of each covariate."""
    first, size = sums.first_covariate, len(sums.totals)
    scale = sums.observations / sums.units
    weights = np.zeros((size - first + 1, size))
    weights[0, :first] = _deviation_weights(sums)
    weights[1:, 0] = -scale * sums.totals[first:] / sums.units
    weights[1:, first:] = scale * np.eye(size - first)
    scatter: Array = weights @ sums.products @ weights.T
    return scatter


def _independent(scatter: Array, raw_squares: Array) -> list[int]:
    """The covariates that vary in a way that those before them do not."""
    remaining, kept = scatter.copy(), []
    for index in range(len(scatter)):
        pivot = remaining[index, index]
        if pivot > max(_COLLINEAR * scatter[index, index], _SUM_NOISE * raw_squares[index]):
            kept.append(index)
            remaining -= np.outer(remaining[index], remaining[index] / pivot)
    return kept
