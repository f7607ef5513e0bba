"""Posteriors: of the lift, and of which rate is the higher one."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import special

from abtest.stats.distributions import critical, upper_tail
from abtest.stats.evidence import Bounds, Evidence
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


class Normal(NamedTuple):
    mean: float
    sd: float

    @property
    def chance_positive(self) -> float:
        return upper_tail(-self.mean / self.sd)

    def interval(self, tail: float) -> Bounds:
        half = critical(tail) * self.sd
        return self.mean - half, self.mean + half


def posterior_lift(evidence: Evidence, prior: Normal) -> Normal | None:
    """None when the lift has no standard error."""
    error = evidence.lift_error
    if evidence.lift is None or not error or not math.isfinite(error):
        return None
    trust = prior.sd**2 / (prior.sd**2 + error**2)
    return Normal(prior.mean + trust * (evidence.lift - prior.mean), math.sqrt(trust) * error)


def _posterior(rate: Rate) -> tuple[float, float]:
    return rate.conversions + 1, rate.units - rate.conversions + 1


def _variance(shape: tuple[float, float]) -> float:
    return math.prod(shape) / (sum(shape) ** 2 * (sum(shape) + 1))


@cache
def _quadrature() -> tuple[Array, Array]:
    nodes, weights = leggauss(64)
    return nodes, weights
