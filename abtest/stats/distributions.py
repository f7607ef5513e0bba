"""Tails and quantiles, from scipy.special: scipy.stats takes three times as long to import."""

import math

from scipy import special


def upper_tail(statistic: float, df: float = math.inf) -> float:
    """Of Student's t, or with infinite `df` of the standard normal."""
    return float(special.ndtr(-statistic) if math.isinf(df) else special.stdtr(df, -statistic))


def critical(tail: float, df: float = math.inf) -> float:
    """The inverse of `upper_tail`."""
    if tail <= 0:
        return math.inf
    if math.isinf(df):
        return -float(special.ndtri(tail))
    # Far in the tail of a small sample, the quantile overflows with either sign.
    return math.copysign(float(special.stdtrit(df, tail)), 0.5 - tail)


def chi_square_tail(statistic: float, df: float) -> float:
    return float(special.chdtrc(df, statistic))


def chi_square_critical(tail: float, df: float) -> float:
    return float(special.chdtri(df, tail))


def f_critical(tail: float, df: float, df_denominator: float) -> float:
    return float(special.fdtri(df, df_denominator, 1 - tail))


def f_tail(statistic: float, df: float, df_denominator: float) -> float:
    return float(special.fdtrc(df, df_denominator, statistic))
