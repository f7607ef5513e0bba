"""Comparisons within strata, for a split that changed while the experiment ran.

Each stratum counts by n0 n1 / (n0 + n1), which is the precision of its difference. Both variants
get the same weights, so what differs between strata cannot pass for an effect.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from abtest.stats.estimates import Estimate, total_of
from abtest.stats.means import satterthwaite
from abtest.stats.proportions import Rate, pooled_variance
from abtest.stats.summaries import Array, Sums


def precision(control_units: float, treatment_units: float) -> float:
    return control_units * treatment_units / ((control_units + treatment_units) or 1)


def weights_of(sizes: Sequence[Sequence[float]]) -> list[float]:
    """From each stratum's units in the control and in the treatment."""
    precisions = [precision(*pair) for pair in sizes]
    total = sum(precisions)
    return [each / total for each in precisions]


def effective_size(weights: Sequence[float], sizes: Sequence[float]) -> float:
    """How many equally weighted units would be as precise (Kish, 1965)."""
    return 1 / sum(weight**2 / size for weight, size in zip(weights, sizes, strict=True))


def combined(weights: Sequence[float], parts: Sequence[Estimate]) -> Estimate:
    """One variant's weighted estimate, as if from an unweighted sample of its effective size."""
    weighted = list(zip(weights, parts, strict=True))
    variance = sum(weight**2 * part.variance for weight, part in weighted)
    size = effective_size(weights, [part.observations for part in parts])
    # By the strata's sizes, as their own variances are too noisy when they are small.
    expected = [
        weight**2 * (part.concentration or 1 / part.observations) for weight, part in weighted
    ]
    df = satterthwaite(expected, [part.df for part in parts])
    offset = sum(weight * part.minus(parts[0]) for weight, part in weighted) + parts[0].residue
    value = parts[0].value + offset
    third = sum(weight**3 * part.third for weight, part in weighted)
    loadings = zip_longest(*(part.loading for part in parts), fillvalue=0.0)
    return Estimate(
        value=value,
        variance=variance,
        df=df,
        observations=size,
        squares=variance * size * df,
        cubes=None if parts[0].cubes is None else third * size**3,
        residue=offset - (value - parts[0].value),
        concentration=sum(expected) if parts[0].concentration else 0.0,
        shared_variance=parts[0].shared_variance,
        loading=tuple(float(np.dot(weights, loading)) for loading in loadings),
    )


def linearised(weights: Sequence[float], parts: Sequence[Sums]) -> list[Sums] | None:
    """One variant's ratio as a mean, in each stratum. None if it has no denominator.

    The ratio is of the weighted numerator to the weighted denominator, so a stratum may have none.
    """
    numerator, denominator = (
        sum(
            weight * total_of(sums, entry) / sums.units
            for weight, sums in zip(weights, parts, strict=True)
        )
        for entry in (1, 2)
    )
    if not denominator:
        return None
    ratio, means = numerator / denominator, []
    for sums in parts:
        matrix = np.delete(np.eye(len(sums.totals)), 2, axis=0)
        matrix[1, 1:3] = 1 / denominator, -ratio / denominator
        origin = matrix @ sums.origin
        origin[1] += ratio
        leading = matrix[:2, :3]
        means.append(
            Sums(
                sums.observations,
                origin,
                matrix @ sums.totals,
                matrix @ sums.products @ matrix.T,
                None if sums.cubes is None else _mapped_cubes(sums.cubes, leading),
            )
        )
    return means


def _mapped_cubes(cubes: Array, matrix: Array) -> Array:
    mapped: Array = np.einsum("ai,bj,ck,ijk->abc", matrix, matrix, matrix, cubes)
    return mapped


def effective_rates(strata: Sequence[tuple[Rate, Rate]]) -> tuple[Rate, Rate]:
    """The weighted rates, at sizes that make their score test Cochran, Mantel and Haenszel's."""
    weights = weights_of([(control.units, treatment.units) for control, treatment in strata])
    rates = []
    for arms in zip(*strata, strict=True):
        size = effective_size(weights, [arm.units for arm in arms])
        value = min(float(np.dot(weights, [arm.value for arm in arms])), 1.0)
        rates.append(Rate(value * size, size))
    within = 0.0
    for weight, pair in zip(weights, strata, strict=True):
        units = pair[0].units + pair[1].units
        within += weight**2 * pooled_variance(*pair) * units / max(units - 1, 1)
    scale = pooled_variance(*rates) / within if within else 1.0
    control, treatment = (Rate(rate.conversions * scale, rate.units * scale) for rate in rates)
    return control, treatment


def reweighted(weights: Sequence[float], parts: Sequence[Sums]) -> Sums:
    """One variant's sums, with each unit counted by its stratum's weight."""
    units = sum(sums.units for sums in parts)
    scales = [weight * units / sums.units for weight, sums in zip(weights, parts, strict=True)]
    scaled = list(zip(scales, parts, strict=True))
    return Sums(
        sum(sums.observations for sums in parts),
        parts[0].origin,
        np.sum([scale * sums.totals for scale, sums in scaled], axis=0),
        np.sum([scale**2 * sums.products for scale, sums in scaled], axis=0),
        None,
    )
