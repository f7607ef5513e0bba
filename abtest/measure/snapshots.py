"""Running totals as what each day added."""

from itertools import groupby

import numpy as np

from abtest.measure.cells import Breakdown, Cells
from abtest.stats.summaries import Array


def daily_gains(snapshots: Cells, variants: int) -> Breakdown:
    """From running totals keyed by variant, day and segments, what each day added.

    A day that lacks one of the series is added to the next, or it would pass for a changed split.
    """
    latest: dict[tuple[object, ...], Array] = {}
    gains: Breakdown = {}
    previous = np.zeros((variants, snapshots.sums.shape[1]))
    rows = sorted(zip(snapshots.keys, snapshots.sums, strict=True), key=lambda row: row[0][1])
    for day, found in groupby(rows, key=lambda row: row[0][1]):
        today = {(key[0], *key[2:]): sums for key, sums in found}
        latest |= today
        is_whole = len(today) == len(latest) and len({key[0] for key in today}) == variants
        if is_whole or day == rows[-1][0][1]:
            total = np.zeros_like(previous)
            np.add.at(total, np.array([key[0] for key in latest]), list(latest.values()))
            gains[day], previous = total - previous, total
    return gains
