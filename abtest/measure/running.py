"""Running totals as what each day added."""

from itertools import groupby

import numpy as np

from abtest.measure.cells import Cells
from abtest.query.relation import Row
from abtest.stats.summaries import Array


def daily_gains(snapshots: Cells, variants_at_once: int) -> Cells:
    """Both are keyed by variant, day, phase, and whatever tells series apart.

    A day that lacks one of the series is added to the next, or it would pass for a changed split.
    """
    rows = sorted(zip(snapshots.keys, snapshots.sums, strict=True), key=lambda row: row[0][1:3])
    latest: dict[Row, Array] = {}
    counted: dict[Row, Array] = {}
    keys, gains = [], []
    for when, group in groupby(rows, key=lambda row: row[0][1:3]):
        today = {(key[0], *key[3:]): sums for key, sums in group}
        latest |= today
        is_whole = len(today) == len(latest) and len({it[0] for it in today}) >= variants_at_once
        if is_whole or when == rows[-1][0][1:3]:
            for series, sums in latest.items():
                keys.append((series[0], *when, *series[1:]))
                gains.append(sums - counted.get(series, 0))
            counted = dict(latest)
    return Cells(keys, np.array(gains).reshape(len(keys), snapshots.sums.shape[1]), [])
