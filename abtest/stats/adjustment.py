"""Regression adjustment: CUPED, generalised to any number of covariates."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from abtest.stats.distributions import upper_tail
from abtest.stats.estimates import SUM_NOISE, Estimate, deviation_weights
from abtest.stats.strata import weights_of
from abtest.stats.summaries import Array, Sums

_COLLINEAR = 1e-9


class Adjusted(NamedTuple):
    estimates: list[Estimate]
    coefficients: list[float | None]
    """None for a covariate that is excluded, constant, or collinear with earlier ones."""
    variance_removed: float


def adjust(
    groups: Sequence[Sums],
    raw: Sequence[Estimate],
    excluded: Collection[int] = (),
    weights: Sequence[float] | None = None,
) -> Adjusted | None:
    """Least squares with an intercept per group and shared slopes.

    Each group keeps its own residual variance, so errors hold under unequal variances and splits.
    Estimates are moved to the covariates' mean over the groups, by their units or by `weights`.
    None when there are too few observations to fit the slopes.
    """
    scatters = [_scatter(sums) for sums in groups]
    pooled = np.sum(scatters, axis=0)
    raw_squares = np.sum(
        [
            sums.products.diagonal()[sums.first_covariate :] * (sums.observations / sums.units) ** 2
            for sums in groups
        ],
        axis=0,
    )
    kept = _independent(pooled[1:, 1:], raw_squares, excluded)
    observations = sum(arm.observations for arm in raw)
    spare = observations - len(raw) - len(kept)
    if spare < len(kept) or min(arm.df for arm in raw) < 1:
        return None
    if not kept:
        return Adjusted(list(raw), [None] * (len(pooled) - 1), 0.0)
    columns = [index + 1 for index in kept]
    whiten = np.linalg.inv(np.linalg.cholesky(pooled[np.ix_(columns, columns)]))
    explained = whiten @ pooled[columns, 0]
    slopes = whiten.T @ explained
    residual = np.zeros(len(pooled))
    residual[0], residual[columns] = 1, -slopes
    means = np.array([_covariate_means(sums)[kept] for sums in groups])
    gaps = means - np.average(means, axis=0, weights=weights or [sums.units for sums in groups])
    left = max(float(pooled[0, 0] - explained @ explained), 0.0)
    share_left = left / float(pooled[0, 0]) if pooled[0, 0] > 0 else 1.0
    share_of_df = spare / (spare + len(kept))
    estimates = []
    for arm, scatter, gap in zip(raw, scatters, gaps, strict=True):
        squares = float(residual @ scatter @ residual)
        squares = squares if squares > SUM_NOISE * 100 * arm.squares and arm.squares else 0.0
        estimates.append(
            arm._replace(
                value=arm.value - float(slopes @ gap),
                variance=squares and arm.variance * squares / arm.squares / share_of_df,
                df=arm.df * share_of_df,
                squares=squares,
                # The sums hold no cubes of covariates. This keeps the metric's own skewness.
                cubes=arm.cubes and arm.cubes * share_left**1.5,
                shared_variance=float(explained @ explained) / observations**2,
                loading=tuple(math.sqrt(left / spare) * (whiten @ gap)) if squares else (),
            )
        )
    slope_of = dict(zip(kept, slopes.tolist(), strict=True))
    coefficients = [slope_of.get(index) for index in range(len(pooled) - 1)]
    return Adjusted(estimates, coefficients, 1 - share_left)


def imbalance(strata: Sequence[tuple[Sums, Sums]]) -> Array:
    """For each covariate, the p-value of its difference between two variants, within strata.

    On a skewed covariate, each variant's own variance errs in one tail and the pooled one in the
    other, so this takes the larger.
    """
    weights = weights_of([(control.units, treatment.units) for control, treatment in strata])
    gaps, own, pooled, noise = np.zeros((4, strata[0][0].covariates))
    for weight, pair in zip(weights, strata, strict=True):
        means = [_covariate_means(sums) for sums in pair]
        counts = np.array([sums.observations for sums in pair])
        squares = np.array([_scatter(sums).diagonal()[1:] for sums in pair]).clip(0)
        gaps += weight * (means[1] - means[0])
        own += weight**2 * (1 / (counts * (counts - 1))) @ squares
        pooled += weight**2 * squares.sum(axis=0) / (counts.sum() - 2) * np.sum(1 / counts)
        noise += weight * SUM_NOISE * np.abs(means[0])
    errors = np.sqrt(np.maximum(own, pooled)) + noise
    statistics = np.divide(np.abs(gaps), errors, out=np.zeros_like(gaps), where=errors > 0)
    df = min(sum(pair[side].observations - 1 for pair in strata) for side in (0, 1))
    return np.array([2 * upper_tail(statistic, df) for statistic in statistics])


def _covariate_means(sums: Sums) -> Array:
    first = sums.first_covariate
    means: Array = sums.origin[first:] + sums.totals[first:] / sums.units
    return means


def _scatter(sums: Sums) -> Array:
    """Cross-products of the deviations of the metric (first) and of each covariate."""
    first, size = sums.first_covariate, len(sums.totals)
    scale = sums.observations / sums.units
    weights = np.zeros((size - first + 1, size))
    weights[0, :first] = deviation_weights(sums)
    weights[1:, 0] = -scale * sums.totals[first:] / sums.units
    weights[1:, first:] = scale * np.eye(size - first)
    scatter: Array = weights @ sums.products @ weights.T
    return scatter


def _independent(scatter: Array, raw_squares: Array, excluded: Collection[int]) -> list[int]:
    """The covariates that vary in a way that those before them do not."""
    remaining, kept = scatter.copy(), []
    for index in range(len(scatter)):
        pivot = remaining[index, index]
        least = max(_COLLINEAR * scatter[index, index], SUM_NOISE * raw_squares[index])
        if pivot > least and index not in excluded:
            kept.append(index)
            remaining -= np.outer(remaining[index], remaining[index] / pivot)
    return kept
