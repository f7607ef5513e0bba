"""Variances that allow for clusters of unequal size.

A large cluster pulls the estimate towards itself, so its residual looks too small. CR2 divides each
squared residual by one less the cluster's share of the whole, and Bell and McCaffrey's (2002)
degrees of freedom fall as a few clusters take over. With equal clusters, nothing changes.
"""

import numpy as np

from abtest.stats.estimates import Estimate, deviation_weights, share_weights
from abtest.stats.summaries import Sums

_MOST_LEVERAGE = 1 - 1e-9
_ROUNDING = 1e-9


def with_cr2(arm: Estimate, sums: Sums) -> Estimate:
    """Exact for the clusters in `sums.largest`. The rest are taken at their average leverage."""
    if not arm.squares or arm.df < 1 or sums.cubes is None:
        return arm
    to_share, to_deviation = share_weights(sums), deviation_weights(sums)
    size = len(to_share)
    listed = np.empty((0, size)) if sums.largest is None else sums.largest[:, :size]
    shares = np.clip(listed @ to_share, 0, _MOST_LEVERAGE)
    squares = (listed @ to_deviation) ** 2
    corrected = float(np.sum(squares / (1 - shares)))
    loads = shares**2 / (1 - shares)
    load, load_squares = float(loads.sum()), float(loads @ loads)
    concentration = float(to_share @ sums.products[:size, :size] @ to_share)

    if (other_squares := arm.squares - float(squares.sum())) > _ROUNDING * arm.squares:
        weighted = sums.cubes @ to_share @ to_deviation @ to_deviation - shares @ squares
        corrected += other_squares / (1 - _as_leverage(float(weighted) / other_squares))
    if (other_concentration := concentration - float(shares @ shares)) > _ROUNDING * concentration:
        cubed = sums.cubes @ to_share @ to_share @ to_share - np.sum(shares**3)
        leverage = _as_leverage(float(cubed) / other_concentration)
        load += other_concentration / (1 - leverage)
        load_squares += other_concentration * (leverage / (1 - leverage)) ** 2

    df = 1 / (concentration + max(load**2 - load_squares, 0.0))
    return arm._replace(
        variance=float(corrected) / arm.observations**2,
        df=min(max(float(df), 1.0), arm.df),
        concentration=concentration,
    )


def _as_leverage(share: float) -> float:
    return min(max(share, 0.0), _MOST_LEVERAGE)
