"""The chance that a test finds an effect, in one look or in many."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from abtest.stats.distributions import critical, upper_tail

POWER = 0.8
_GRID = 161
_REACH = 6.0


def detectable_errors(tail: float) -> float:
    """The effect, in standard errors, that a test at this level finds with the usual power."""
    return critical(tail) + critical(1 - POWER)


def one_look(drift: float, bound: float, df: float = math.inf) -> float:
    """That a statistic whose mean is `drift` passes `bound`."""
    if df > 1e5:
        return upper_tail(bound - drift)
    below = float(special.nctdtr(df, drift, bound))
    return upper_tail(bound - drift) if math.isnan(below) else 1 - below


def many_looks(drift: float, bounds: Sequence[float]) -> float:
    """That z passes its bound at any of these evenly spaced looks. `drift` is its mean at the last.

    The density of the paths that have not yet passed is carried from look to look (Armitage,
    McPherson and Rowe, 1969).
    """
    step = 1 / len(bounds)
    points, masses, passed = np.zeros(1), np.ones(1), 0.0
    for look, bound in enumerate(bounds, start=1):
        spread = math.sqrt(look * step)
        # The path less its drift, so that it stays near zero.
        ceiling = bound * spread - drift * look * step
        passed += float(masses @ special.ndtr((points - ceiling) / math.sqrt(step)))
        if ceiling <= -_REACH * spread:
            return 1.0
        grid, width = np.linspace(
            -_REACH * spread, min(ceiling, _REACH * spread), _GRID, retstep=True
        )
        simpson = np.array([1, *[4, 2] * (_GRID // 2 - 1), 4, 1]) * width / 3
        kernel = np.exp(-((grid[:, None] - points) ** 2) / (2 * step)) / math.sqrt(
            2 * math.pi * step
        )
        points, masses = grid, simpson * (kernel @ masses)
    return passed
