"""The posterior probability that the treatment's value is the higher one."""

import math
from functools import cache

import numpy as np
from scipy import special

from abtest.stats.distributions import upper_tail
from abtest.stats.evidence import Evidence
from abtest.stats.proportions import Rate
from abtest.stats.summaries import Array


def chance_rate_is_higher(control: Rate | float, treatment: Rate) -> float:
    """Under uniform priors, whose posteriors are Beta. `control` may be a target."""
    if not isinstance(control, Rate):
        return float(special.betaincc(*_posterior(treatment), control))
    # Integrating over the narrower posterior leaves the other's distribution function smooth.
    narrow, wide = sorted((_posterior(control), _posterior(treatment)), key=_variance)
    low, high = special.betaincinv(*narrow, 1e-15), special.betainccinv(*narrow, 1e-15)
    nodes, weights = _quadrature()
    rates = low + (high - low) * (nodes + 1) / 2
    logs = (narrow[0] - 1) * np.log(rates) + (narrow[1] - 1) * np.log1p(-rates)
    density = weights * np.exp(logs - logs.max())
    other_side = special.betainc if narrow == _posterior(treatment) else special.betaincc
    return float(density @ other_side(*wide, rates) / density.sum())


def chance_under_prior(evidence: Evidence, mean: float, sd: float) -> float | None:
    """Under a normal prior on the lift. None when the lift has no standard error."""
    bounds = evidence.lift_interval(upper_tail(1))
    if evidence.lift is None or bounds is None or not 0 < bounds[1] - bounds[0] < math.inf:
        return None
    variance = ((bounds[1] - bounds[0]) / 2) ** 2
    precision = 1 / variance + 1 / sd**2
    return upper_tail(-(evidence.lift / variance + mean / sd**2) / math.sqrt(precision))


def _posterior(rate: Rate) -> tuple[float, float]:
    return rate.conversions + 1, rate.units - rate.conversions + 1


def _variance(shape: tuple[float, float]) -> float:
    return math.prod(shape) / (sum(shape) ** 2 * (sum(shape) + 1))


@cache
def _quadrature() -> tuple[Array, Array]:
    nodes, weights = special.roots_legendre(64)
    return nodes, weights
