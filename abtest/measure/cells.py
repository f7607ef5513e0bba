"""The cells that an engine returns, added up into the summaries that the statistics read."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from abtest.measure.measurements import Slice, Stratum
from abtest.planner.sums import Series, SumsPlan
from abtest.query.relation import Row
from abtest.stats.summaries import Array, Sums

_WELL_CENTRED = 1e-4
"""Below this share of their squares, values' spread has lost too many digits to rounding."""
_SMALL_WHOLE = 1000


class Cells(NamedTuple):
    keys: list[Row]
    """Each cell's variant, then its other keys."""
    sums: Array
    """As [cell][place]."""
    faults: list[int]

    def added_by(self, group: Callable[[Row], Hashable], variants: int) -> dict[Any, Array]:
        """For each group of cells, their sums as [variant][place]."""
        groups = list(map(group, self.keys))
        order = {value: index for index, value in enumerate(dict.fromkeys(groups))}
        added = np.zeros((len(order), variants, self.sums.shape[1]))
        at = [order[value] for value in groups], [key[0] for key in self.keys]
        np.add.at(added, tuple(np.array(it, dtype=int) for it in at), self.sums)
        return dict(zip(order, added, strict=True))

    def total(self, variants: int) -> Array:
        nothing = np.zeros((variants, self.sums.shape[1]))
        return self.added_by(lambda _: None, variants).get(None, nothing)


class Part(NamedTuple):
    """Some of the units' sums, as [variant][place]."""

    sums: Array
    strata: dict[Stratum, Array]


def cells_of(answers: Iterable[list[Row]], keys: int, width: int) -> Cells:
    """From the answers to the queries of one scan, which each hold a run of the sums."""
    # Sorted, so that the cells are added in the same order on every run.
    runs = [sorted(answer, key=lambda row: repr(row[:keys])) for answer in answers]
    rows = [
        (0, *(it for row in parts for it in row[keys + 1 :])) for parts in zip(*runs, strict=True)
    ]
    sums = np.array(rows, dtype=np.float64).reshape(len(rows), width)
    sums[np.isnan(sums)] = 0
    faults = [row[keys] for row in runs[0] if row[keys] is not None]
    return Cells([row[:keys] for row in runs[0]], sums, faults)


class SeriesReader:
    """Takes one series' sums out of cells."""

    def __init__(self, plan: SumsPlan, series: Series, variants: Sequence[str]) -> None:
        self.series, self.variants, places = series, variants, series.places
        self._totals, self._products = np.array(places.totals), np.array(places.products)
        self._cubes = None if places.cubes is None else np.array(places.cubes)
        self._origins = np.zeros((len(variants), len(places.totals)))
        for position, number in enumerate(series.numbers, start=1):
            self._origins[:, position] = plan.assumptions.centres.get(number.sql, 0.0)
        self._strata: dict[int, tuple[Array, Slice]] = {}

    def sums(self, cell: Array, variant: int) -> Sums:
        series = self.series
        return Sums(
            float(cell[series.places.observations]),
            self._origins[variant],
            cell[self._totals],
            cell[self._products],
            None if self._cubes is None else cell[self._cubes],
            series.is_ratio,
            None if series.nonzero is None else float(cell[series.nonzero]),
        )

    def slice(self, part: Part) -> Slice:
        cells, variants = part.sums, self.variants
        pending = cells[:, self.series.pending]
        eligible = np.maximum(cells[:, self.series.eligible], cells[:, self._totals[0]] + pending)
        return Slice(
            {name: self.sums(cells[index], index) for index, name in enumerate(variants)},
            dict(zip(variants, pending.tolist(), strict=True)),
            eligible=dict(zip(variants, eligible.tolist(), strict=True)),
            strata={stratum: self._stratum(sums) for stratum, sums in part.strata.items()},
        )

    def _stratum(self, sums: Array) -> Slice:
        """A timeline's days hold the same earlier strata, which are unpacked once."""
        if id(sums) not in self._strata:
            self._strata[id(sums)] = sums, self.slice(Part(sums, {}))
        return self._strata[id(sums)][1]


def better_centres(plan: SumsPlan, total: Array) -> Mapping[str, tuple[float, ...]]:
    """The plan's centres, with each one moved that lay too far from a variant's values."""
    centres = dict(plan.assumptions.centres)
    for series in plan.every_series:
        totals, products = series.places.totals, series.places.products
        for at, number in enumerate(series.numbers, start=1):
            used = plan.assumptions.centres.get(number.sql, (0.0,) * len(total))
            for variant, cell in enumerate(() if number.is_binary else total):
                if not (units := cell[totals[0]]):
                    continue
                offset, squares = float(cell[totals[at]] / units), cell[products[at][at]]
                spread = squares - 2 * offset * cell[products[0][at]]
                spread += offset**2 * cell[products[0][0]]
                is_exact = number.is_whole and abs(offset) < _SMALL_WHOLE
                if spread < _WELL_CENTRED * squares and not is_exact:
                    moved = list(centres.get(number.sql, used))
                    moved[variant] = used[variant] + (round(offset) if number.is_whole else offset)
                    centres[number.sql] = tuple(moved)
    return centres
