"""The query that turns units into cells: for each group, the sums that every metric needs."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from abtest.query.dialect import Dialect
from abtest.query.relation import Projection, nested, select, when

ZERO = 0
"""The index of a sum that is known to be zero, and is not asked for."""


class Entry(NamedTuple):
    """One number that each unit has, already less its origin."""

    sql: str
    is_binary: bool = False
    level_of: str | None = None
    """Entries that are levels of the same category are never both 1."""
    is_exact: bool = False
    """Whether its values have so few bits that they and their products add up with no rounding."""


class Vector(NamedTuple):
    """What one metric needs to know of each unit."""

    entries: Sequence[Entry]
    present: str | None
    weight: str | None
    cubed: int
    """How many of the leading entries need triple products."""
    is_total: bool = False
    """Whether the first entry is already a sum over the row's units."""
    sd: str | None = None
    """The spread of the row's units about the first entry, which is their mean."""


class Places(NamedTuple):
    """Where in a cell a vector's sums are. Position 0 of the vector counts units."""

    observations: int
    totals: list[int]
    products: list[list[int]]
    cubes: list[list[list[int]]] | None


class CellQuery:
    """Collects sums, asking once for those that metrics share."""

    def __init__(self, dialect: Dialect, clustered: bool) -> None:
        self.dialect, self.clustered = dialect, clustered
        self._per_unit = Projection("x")
        self._per_cluster = Projection("s")
        self._sums: dict[str, int] = {}

    @property
    def width(self) -> int:
        return len(self._sums) + 1

    def count(self, condition: str | None, weight: str | None) -> int:
        """The units that meet the condition."""
        return self._total(self._moment(Vector([], condition, weight, 0), ()))

    def add(self, vector: Vector) -> Places:
        size, cubed = len(vector.entries) + 1, range(vector.cubed + 1)
        found: dict[tuple[int, ...], int] = {}

        def place(*positions: int) -> int:
            key = tuple(sorted(positions))
            if key not in found:
                found[key] = self._place(vector, key)
            return found[key]

        observations = place(0)
        if self.clustered:
            units = self._cluster_total(vector, 0)
            observations = self._sum(f"SUM({when(f'{units} > 0', '1')})")
        return Places(
            observations,
            [place(i) for i in range(size)],
            [[place(i, j) for j in range(size)] for i in range(size)],
            [[[place(i, j, k) for k in cubed] for j in cubed] for i in cubed]
            if vector.cubed
            else None,
        )

    def queries(self, units: str, keys: Sequence[str], where: str | None) -> list[str]:
        """Each gives the keys, the first fault, and the next run of sums, and passes on `unit`."""
        names = [f"key_{index}" for index in range(len(keys))]
        keyed = [f"{key} AS {name}" for key, name in zip(keys, names, strict=True)]
        columns = [*keyed, "unit", "cluster", "fault", *self._per_unit.columns]
        source = nested(select(columns, f"{units} AS units", where), "per_unit")
        if self.clustered:
            columns = [*names, "cluster", "MIN(fault) AS fault", *self._per_cluster.columns]
            source = nested(select(columns, source, group_by=len(keys) + 1), "per_cluster")
        sums, most = list(self._sums), self.dialect.most_columns - len(keys) - 1
        return [
            select([*names, "MIN(fault)", *sums[start : start + most]], source, None, len(keys))
            for start in range(0, len(sums), most)
        ]

    def _place(self, vector: Vector, positions: tuple[int, ...]) -> int:
        if not self.clustered or len(positions) == 1:
            return self._total(self._moment(vector, tuple(filter(None, positions))))
        factors = " * ".join(self._cluster_total(vector, position) for position in positions)
        return self._sum(self.dialect.precise_sum(factors))

    def _cluster_total(self, vector: Vector, position: int) -> str:
        moment = self._moment(vector, (position,) if position else ())
        return self._per_cluster.add(self.dialect.double(str(moment)))

    def _total(self, moment: str | None) -> int:
        if moment and self.clustered:
            moment = self.dialect.precise_sum(self._per_cluster.add(self.dialect.double(moment)))
        return self._sum(moment) if moment else ZERO

    def _sum(self, sql: str) -> int:
        return self._sums.setdefault(sql, len(self._sums) + 1)

    def _moment(self, vector: Vector, positions: tuple[int, ...]) -> str | None:
        """The sum over units of the product of these entries. None when it must be zero."""
        entries = [vector.entries[position - 1] for position in positions]
        binary = list(dict.fromkeys(entry for entry in entries if entry.is_binary))
        if any(
            a.level_of and a.level_of == b.level_of and a != b for a, b in product(binary, binary)
        ):
            return None
        others = [entry for entry in entries if not entry.is_binary]
        factors = sorted(self._column(vector, entry.sql) for entry in binary + others)
        weight = vector.weight and self._column(vector, vector.weight)
        if weight and not (vector.is_total and factors):
            factors.append(weight)
        if not factors:
            return f"SUM({self._column(vector, '1')})" if vector.present else "COUNT(*)"
        term = " * ".join(factors)
        if vector.sd and len(others) == 2:
            sd = self._column(vector, f"CASE WHEN {vector.weight} > 1 THEN {vector.sd} ELSE 0 END")
            term += f" + ({weight} - 1) * {sd} * {sd}"
        # Counts add up exactly, and the skewness that cubes give needs few digits.
        is_exact = not vector.sd and all(entry.is_exact for entry in others)
        return f"SUM({term})" if is_exact or len(others) > 2 else self.dialect.precise_sum(term)

    def _column(self, vector: Vector, sql: str) -> str:
        return self._per_unit.add(when(vector.present, sql))
