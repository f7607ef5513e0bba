"""Queries for the tests that need the order of values. Each returns a few rows per group.

They read `observations`, whose columns are part (a segment's value), variant, cluster, x, weight.
"""

from collections.abc import Mapping, Sequence

from abtest.query.dialect import Dialect
from abtest.query.relation import nested, select, when

_RUNNING = "ORDER BY x ROWS UNBOUNDED PRECEDING"
_DENSE_RANKS = 64
"""About this many order statistics on each side of a quantile are all kept."""
BINS_PER_SD = 8


def rank_sums(
    dialect: Dialect,
    observations: str,
    parts: Sequence[str],
    variants: int,
    pairs: Sequence[tuple[int, int]],
) -> str:
    """For each pair, ranked alone: each side's count, sum and squares of ranks; the largest tie."""
    counts = [
        f"SUM(CASE WHEN variant = {i} THEN {dialect.double('weight')} ELSE 0 END) AS n{i}"
        for i in range(variants)
    ]
    keys, part, window, tail = ["part", "x"], "part", f"PARTITION BY part {_RUNNING}", ""
    if len(parts) == 1 and dialect.keeps_order:  # Summed as the rows go by, in a third of the time.
        keys, part = ["x"], dialect.text(parts[0])
        window, tail = "ROWS UNBOUNDED PRECEDING", "ORDER BY x"
    per_value = nested(select([*keys, *counts], observations, None, len(keys), tail), "per_value")
    below = [f"SUM(n{i}) OVER ({window}) AS up_to{i}" for i in range(variants)]
    columns = [part]
    for a, b in pairs:
        rank = f"(up_to{a} + up_to{b} - (n{a} + n{b} - 1) / 2)"
        for side in (a, b):
            terms = (f"n{side}", f"n{side} * {rank}", f"n{side} * {rank} * {rank}")
            columns += map(dialect.precise_sum, terms)
        columns.append(f"MAX(n{a} + n{b})")
    return select(columns, nested(select(["*", *below], per_value), "ranked"), group_by=1)


def order_statistics(dialect: Dialect, observations: str, level: float) -> str:
    """Values with their first and last rank: all near the quantile, and ever fewer further out."""
    counted = ["part", "variant", "x", f"{dialect.double('SUM(weight)')} AS n"]
    per_value = nested(select(counted, observations, "weight > 0", group_by=3), "per_value")
    positions = [
        "*",
        f"SUM(n) OVER (PARTITION BY part, variant {_RUNNING}) AS up_to",
        "SUM(n) OVER (PARTITION BY part, variant) AS total",
    ]

    def step(rank: str) -> str:
        distance = f"({rank} - {dialect.number(level)} * total) / {_DENSE_RANKS}"
        return f"FLOOR({1.5 * _DENSE_RANKS} * ASINH({distance}))"

    wanted = f"up_to = n OR up_to = total OR {step('up_to')} <> {step('up_to - n')}"
    source = nested(select(positions, per_value), "ranked")
    return select(["part", "variant", "up_to - n", "up_to - 1", "x"], source, wanted)


def shares_below(
    dialect: Dialect, observations: str, tests: Mapping[tuple[str, int], tuple[str, float]]
) -> str:
    """Sums over clusters of their rows, and of their rows that pass each group's test."""
    whens = " ".join(
        f"WHEN part = {dialect.text(part)} AND variant = {variant} "
        f"AND x {operator} {dialect.number(value)} THEN weight"
        for (part, variant), (operator, value) in tests.items()
    )
    totals = [
        f"{dialect.double('SUM(weight)')} AS n",
        f"{dialect.double(f'SUM(CASE {whens} ELSE 0 END)')} AS below",
    ]
    clusters = select(["part", "variant", "cluster", *totals], observations, group_by=3)
    sums = [f"SUM({term})" for term in ("n", "below", "n * n", "n * below", "below * below")]
    return select(["part", "variant", "COUNT(*)", *sums], nested(clusters, "clusters"), None, 2)


def histogram(dialect: Dialect, observations: str, centre: str, spread: str) -> str:
    """Bins that widen away from the centre, so that a long tail keeps its shape in a few."""
    gap = f"(x - {centre})"
    bin_ = f"FLOOR({BINS_PER_SD} * ASINH({gap} / {spread}))"
    sums = map(dialect.precise_sum, ("weight", f"weight * {gap}", f"weight * {gap} * {gap}"))
    return select(["part", "variant", bin_, *sums], observations, "weight > 0", group_by=3)


def percentile(column: str, level: float) -> str:
    """An aggregate over the values that are not zero."""
    values = when(f"{column} <> 0", column)
    return f"PERCENTILE_CONT({level:.12f}) WITHIN GROUP (ORDER BY {values})"


def without_rounding_noise(column: str) -> str:
    """The value's top 31 bits (Veltkamp's split), so that sums that are equal on paper tie."""
    scaled = f"({column} * {2**22 + 1})"
    return f"({scaled} - ({scaled} - {column}))"
