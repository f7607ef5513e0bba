"""Fetches the cells, and adds them up into totals, segments and days."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from abtest.measure.measurements import Slice
from abtest.measure.vectors import Vectors
from abtest.query.relation import Row
from abtest.sql.cells import ZERO, CellQuery, Places
from abtest.stats.summaries import Array, Sums

_MOST_CELLS = 5000
_WELL_CENTRED = 1e-6

Breakdown = dict[Any, Array]
"""For each value of a key, the sums as [variant][place]."""


class Cells(NamedTuple):
    keys: list[Row]
    """Each cell's variant, then its value of every other key."""
    sums: Array
    faults: list[int | None]

    def by(self, key: int | None, variants: int) -> Breakdown:
        """`key` counts from the first after the variant. None gives one entry, the total."""
        values = [None if key is None else row[key + 1] for row in self.keys]
        order = {value: index for index, value in enumerate(dict.fromkeys(values))}
        added = np.zeros((len(order), variants, self.sums.shape[1]))
        at = [order[value] for value in values], [row[0] for row in self.keys]
        np.add.at(added, tuple(np.array(it, dtype=int) for it in at), self.sums)
        return dict(zip(order, added, strict=True))


def fetch_cells(fetch: Callable[[str], list[Row]], queries: list[str], keys: int) -> Cells:
    # Sorted, so that the cells are added in the same order on every run.
    runs = [sorted(fetch(query), key=lambda row: repr(row[:keys])) for query in queries]
    rows = [
        (0, *(it for row in parts for it in row[keys + 1 :])) for parts in zip(*runs, strict=True)
    ]
    sums = np.array(rows, dtype=np.float64).reshape(len(rows), -1 if rows else 1)
    sums[np.isnan(sums)] = 0
    return Cells([row[:keys] for row in runs[0]], sums, [row[keys] for row in runs[0]])


def batches(sizes: Mapping[str, int], variants: int, clustered: bool) -> list[list[str]]:
    """Keys that one scan can group by together. A cluster's totals do not add across keys."""
    groups: list[list[str]] = [[]]
    for key, size in sizes.items():
        cells = variants * size * math.prod(sizes[other] for other in groups[-1])
        if (clustered and key != "day") or (groups[-1] and cells > _MOST_CELLS):
            groups.append([])
        groups[-1].append(key)
    return groups


class Unpacker:
    """Knows where one vector's sums are in a cell."""

    def __init__(
        self, places: Places, origins: Array, is_ratio: bool, pending: int, eligible: int
    ) -> None:
        self.observations, self.origins, self.is_ratio = places.observations, origins, is_ratio
        self.totals, self.products = np.array(places.totals), np.array(places.products)
        self.cubes = None if places.cubes is None else np.array(places.cubes)
        self.pending, self.eligible = pending, eligible

    def sums(self, cell: Array, variant: int) -> Sums:
        return Sums(
            float(cell[self.observations]),
            self.origins[min(variant, len(self.origins) - 1)],
            cell[self.totals],
            cell[self.products],
            None if self.cubes is None else cell[self.cubes],
            self.is_ratio,
        )

    def slice(self, cells: Array, variants: Sequence[str]) -> Slice:
        return Slice(
            {name: self.sums(cells[index], index) for index, name in enumerate(variants)},
            dict(zip(variants, cells[:, self.pending].tolist(), strict=True)),
            eligible=dict(zip(variants, cells[:, self.eligible].tolist(), strict=True)),
        )


class CellPlan:
    """Everything that the scan of the units asks for."""

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.query = CellQuery(vectors.dialect, vectors.layout.cluster is not None)
        self.units = self.query.count(None, "weight" if vectors.layout.weight else None)
        self.metrics = {name: self._unpacker(name, True) for name in vectors.readings}
        self.uncapped = {
            name: self._unpacker(name, False)
            for name, reading in vectors.readings.items()
            if reading.clippings
        }
        self.clipped = {
            name: [self.query.count(it.clipped, reading.columns.weight) for it in reading.clippings]
            for name, reading in vectors.readings.items()
        }
        self.eligible = {
            name: self.query.count(None, reading.columns.weight)
            for name, reading in vectors.readings.items()
        }

    def _unpacker(self, name: str, clipped: bool) -> Unpacker:
        reading = self.vectors.readings[name]
        vector, origins = self.vectors.vector(name, clipped)
        pending = reading.columns.pending
        waiting = self.query.count(pending, reading.columns.weight) if pending else ZERO
        return Unpacker(
            self.query.add(vector),
            origins,
            reading.metric.type == "ratio",
            waiting,
            self.query.count(None, reading.columns.weight),
        )

    def recentre(self, total: Array) -> bool:
        """Moves each centre that lay too far from a variant's values. True if any did."""
        moved: dict[tuple[str, int], float] = {}
        for unpackers, clipped in ((self.metrics, True), (self.uncapped, False)):
            for name, unpacker in unpackers.items():
                reading = self.vectors.readings[name]
                sides = reading.sides if clipped else reading.columns.sides
                for variant, cell in enumerate(total):
                    sums = unpacker.sums(cell, variant)
                    for at, side in enumerate(sides, start=1):
                        if side in reading.numbers and (offset := _far_offset(sums, at)):
                            moved[side, variant] = sums.origin[at] + offset
        for (side, variant), centre in moved.items():
            self.vectors.centres[side][variant] = centre
        return bool(moved)


def _far_offset(sums: Sums, at: int) -> float:
    if not sums.units:
        return 0.0
    offset, products = sums.totals[at] / sums.units, sums.products
    spread = products[at, at] - 2 * offset * products[0, at] + offset**2 * products[0, 0]
    return float(offset) if spread < _WELL_CENTRED * products[at, at] else 0.0
