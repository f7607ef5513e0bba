"""The query that turns units into cells: for each group, the sums that every metric needs."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from abtest.query.dialect import Dialect
from abtest.query.nodes import Aggregate, Node, Select, Shared, aggregate, extend, select
from abtest.query.relation import Projection, when

_LARGEST = 2000
ZERO = 0
"""The index of a sum that is known to be zero, and is not asked for."""


class Factor(NamedTuple):
    """One number that each unit has, already less its origin."""

    sql: str
    is_binary: bool = False
    level_of: str | None = None
    """Factors that are levels of the same category are never both 1."""
    is_exact: bool = False
    """Whether its values have so few bits that they and their products add up with no rounding."""


class Vector(NamedTuple):
    """What one metric needs to know of each unit."""

    factors: Sequence[Factor]
    present: str | None
    weight: str | None
    cubed: int
    """How many of the leading factors need triple products."""
    is_total: bool = False
    """Whether the first factor is already a sum over the row's units."""
    sd: str | None = None
    """The spread of the row's units about the first factor, which is their mean."""


class Places(NamedTuple):
    """Where in a cell a vector's sums are. Position 0 of the vector counts units."""

    observations: int
    totals: list[int]
    products: list[list[int]]
    cubes: list[list[list[int]]] | None
    in_cluster: list[str]
    """With clusters, the column of `cluster_columns` for each position."""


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
        size, cubed = len(vector.factors) + 1, range(vector.cubed + 1)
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
            [self._cluster_total(vector, i) for i in range(size)] if self.clustered else [],
        )

    def count_clusters(self) -> int:
        return self._sum("COUNT(*)")

    def queries(self, units: Node, keys: Sequence[str], where: str | None) -> list[Aggregate]:
        """Each gives the keys, the first fault, and the next run of sums."""
        names = [f"group_{index}" for index in range(len(keys))]
        source = self._observations(units, dict(zip(names, keys, strict=True)), where)
        fault = "MIN(cluster_fault)" if self.clustered else "MIN(unit_fault)"
        sums, most = list(self._sums), self.dialect.most_columns - len(keys) - 1
        return [
            aggregate(source, names, [fault, *sums[start : start + most]])
            for start in range(0, len(sums), most)
        ]

    def largest_clusters(self, units: Node, keys: Sequence[str], where: str | None) -> Select:
        """The variant, which is the first key, and then `cluster_columns`."""
        names = [f"group_{index}" for index in range(len(keys))]
        source = self._observations(units, dict(zip(names, keys, strict=True)), where)
        # Ties are cut by every total, so that any engine keeps clusters that are alike.
        order = ", ".join(f"COALESCE({column}, 0) DESC" for column in self.cluster_columns)
        rank = f"ROW_NUMBER() OVER (PARTITION BY group_0 ORDER BY {order})"
        ranked = extend(source, {"size_rank": rank})
        return select(ranked, ["group_0", *self.cluster_columns], f"size_rank <= {_LARGEST}")

    @property
    def cluster_columns(self) -> list[str]:
        """Each cluster's totals. The first counts its units."""
        return list(self._per_cluster.columns)

    def _observations(self, units: Node, keys: dict[str, str], where: str | None) -> Node:
        carried = {name: name for name in ("unit", "cluster_id", "unit_fault")}
        per_unit = select(units, keys | carried | self._per_unit.columns, where)
        if not self.clustered:
            return per_unit
        by_cluster = {name: name for name in (*keys, "cluster_id")}
        totals = {"cluster_fault": "MIN(unit_fault)"} | self._per_cluster.columns
        return Shared("per_cluster", aggregate(per_unit, by_cluster, totals))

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
        """The sum over units of the product of these factors. None when it must be zero."""
        chosen = [vector.factors[position - 1] for position in positions]
        binary = list(dict.fromkeys(factor for factor in chosen if factor.is_binary))
        if any(
            a.level_of and a.level_of == b.level_of and a != b for a, b in product(binary, binary)
        ):
            return None
        others = [factor for factor in chosen if not factor.is_binary]
        factors = sorted(self._column(vector, factor.sql) for factor in binary + others)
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
        is_exact = not vector.sd and all(factor.is_exact for factor in others)
        return f"SUM({term})" if is_exact or len(others) > 2 else self.dialect.precise_sum(term)

    def _column(self, vector: Vector, sql: str) -> str:
        return self._per_unit.add(when(vector.present, sql))
