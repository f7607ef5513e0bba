"""Where a test's verdict flips, which is where its interval ends.

scipy.optimize would do, but importing it after scipy.special adds 0.1 s to every run.
"""

import math
from collections.abc import Callable


def crossing(excess: Callable[[float], float], start: float, step: float, limit: float) -> float:
    """The first point from `start` towards `limit` where `excess` turns positive, else `limit`."""
    inside, below = start, excess(start)
    if below >= 0:
        return start
    direction = math.copysign(1, limit - start)
    for doubling in range(64):
        distance = step * 2**doubling
        outside = start + direction * distance if distance < abs(limit - start) else limit
        if (above := excess(outside)) > 0:
            return _illinois(excess, inside, below, outside, above)
        if outside == limit:
            break
        inside, below = outside, above
    return limit


def _illinois(
    excess: Callable[[float], float], old: float, at_old: float, new: float, at_new: float
) -> float:
    tolerance = 1e-13 * abs(new - old)
    for attempt in range(200):
        # Halving takes over at jumps and infinities, where a secant makes no progress.
        secant = attempt < 25 and math.isfinite(at_new - at_old)
        point = new - (new - old) * (at_new / (at_new - at_old) if secant else 0.5)
        at_point = excess(point)
        if abs(at_point) < 1e-12 or abs(new - old) < tolerance:
            break
        if (at_point > 0) == (at_new > 0):
            at_old /= 2
        else:
            old, at_old = new, at_new
        new, at_new = point, at_point
    return point
