"""Queries for the tests that need the order of values. Each returns a few rows per group.

They read observations, whose columns are part (a segment's value), arm, owner, x and amount.
"""

from collections.abc import Sequence

from abtest.query.dialect import Dialect
from abtest.query.nodes import Aggregate, Join, Node, Select, Shared, aggregate, extend, select

_RUNNING = "ORDER BY x ROWS UNBOUNDED PRECEDING"
_DENSE_RANKS = 64
"""About this many order statistics on each side of a quantile are all kept."""
BINS_PER_SD = 8


def rank_sums(
    dialect: Dialect,
    observations: Node,
    is_one_part: bool,
    variants: int,
    pairs: Sequence[tuple[int, int]],
) -> Aggregate:
    """For each pair, ranked alone: each side's count, sum and squares of ranks; the largest tie."""
    counts = {
        f"n{i}": f"SUM(CASE WHEN arm = {i} THEN {dialect.double('amount')} ELSE 0 END)"
        for i in range(variants)
    }
    if is_one_part and dialect.keeps_order:  # Summed as the rows go by, in a third of the time.
        per_value = aggregate(observations, {"x": "x"}, counts, order_by="x")
        part, window = dialect.text("all"), "ROWS UNBOUNDED PRECEDING"
    else:
        per_value = aggregate(observations, _same("part", "x"), counts)
        part, window = "part", f"PARTITION BY part {_RUNNING}"
    below = {f"up_to{i}": f"SUM(n{i}) OVER ({window})" for i in range(variants)}
    columns: list[str] = []
    for a, b in pairs:
        rank = f"(up_to{a} + up_to{b} - (n{a} + n{b} - 1) / 2)"
        for side in (a, b):
            terms = (f"n{side}", f"n{side} * {rank}", f"n{side} * {rank} * {rank}")
            columns += map(dialect.precise_sum, terms)
        columns.append(f"MAX(n{a} + n{b})")
    return aggregate(extend(per_value, below), [part], columns)


def order_statistics(dialect: Dialect, observations: Node, level: float) -> Select:
    """Values with their first and last rank: all near the quantile, and ever fewer further out."""

    def step(rank: str) -> str:
        distance = f"({rank} - {dialect.number(level)} * total) / {_DENSE_RANKS}"
        return f"FLOOR({round(1.5 * _DENSE_RANKS)} * {dialect.asinh(distance)})"

    wanted = f"up_to = n OR up_to = total OR {step('up_to')} <> {step('up_to - n')}"
    ranked = _ranked(dialect, observations, "part", "arm")
    return select(ranked, ["part", "arm", "up_to - n", "up_to - 1", "x"], wanted)


def shares_below(dialect: Dialect, observations: Node, level: float) -> Aggregate:
    """Sums over owners of their rows, and of their rows at or below their group's quantile."""
    ends = {"cut": _value_at(f"FLOOR({_position(dialect, level)})"), "highest": "MAX(x)"}
    ranked = _ranked(dialect, observations, "part", "arm")
    cuts = aggregate(ranked, {"cut_part": "part", "cut_arm": "arm"}, ends)
    joined = Join("JOIN", observations, cuts, "part = cut_part AND arm = cut_arm")
    # At the largest value, every row is at or below the quantile, which would show nothing.
    below = "SUM(CASE WHEN x <= cut AND x < highest THEN amount ELSE 0 END)"
    totals = {"n": dialect.double("SUM(amount)"), "below": dialect.double(below)}
    owners = aggregate(joined, _same("part", "arm", "owner"), totals)
    sums = [f"SUM({term})" for term in ("n", "below", "n * n", "n * below", "below * below")]
    return aggregate(owners, ["part", "arm"], ["COUNT(*)", *sums])


def histogram(dialect: Dialect, observations: Node) -> Aggregate:
    """Bins that widen away from the centre, so that a long tail keeps its shape in a few.

    Each row has the part, the arm, the centre and the bin, and three sums about the centre.
    """
    total, two = dialect.precise_sum, dialect.number(2)
    mean = aggregate(
        observations, [], {"mean_x": f"{total('amount * x')} / SUM(amount)"}, "amount > 0"
    )
    variance = f"{total('amount * (x - mean_x) * (x - mean_x)')} / SUM(amount)"
    spreads = aggregate(
        Join("CROSS JOIN", observations, mean),
        _same("mean_x"),
        {"variance_x": variance},
        "amount > 0",
    )
    # Rounded, so that noise in their last digits cannot move a value to another bin.
    spread = f"CASE WHEN variance_x > 0 THEN SQRT(variance_x) ELSE 1 END * {dialect.number(1.2345)}"
    grids = extend(spreads, {"grid": f"POWER({two}, FLOOR(LN({spread}) / LN({two})))"})
    centre = f"FLOOR(mean_x / grid + {dialect.number(0.62345)}) * grid"
    source = Join("CROSS JOIN", observations, extend(grids, {"centre": centre}))
    bin_number = f"FLOOR({BINS_PER_SD} * {dialect.asinh('(x - centre) / grid')})"
    terms = ("amount", "amount * (x - centre)", "amount * (x - centre) * (x - centre)")
    return aggregate(source, ["part", "arm", "centre", bin_number], map(total, terms), "amount > 0")


def percentile(dialect: Dialect, values: Node, level: float, name: str) -> Select:
    """One row, with the percentile of x where each row stands for `amount` values."""
    position = _position(dialect, level)
    ends = {
        "below": _value_at(f"FLOOR({position})"),
        "above": _value_at(f"CEIL({position})"),
        "share": f"MAX({position} - FLOOR({position}))",
    }
    around = aggregate(_ranked(dialect, values), [], ends)
    return select(around, {name: "below + share * (above - below)"})


def without_rounding_noise(column: str) -> str:
    """The value's top 31 bits (Veltkamp's split), so that sums that are equal on paper tie."""
    scaled = f"({column} * {2**22 + 1})"
    return f"({scaled} - ({scaled} - {column}))"


def _ranked(dialect: Dialect, observations: Node, *groups: str) -> Shared:
    """Each distinct x of each group, with its count n, the count `up_to` it, and the `total`."""
    counts = {"n": dialect.double("SUM(amount)")}
    per_value = aggregate(observations, _same(*groups, "x"), counts, "amount > 0")
    partition = f"PARTITION BY {', '.join(groups)}" if groups else ""
    sums = {"up_to": f"SUM(n) OVER ({partition} {_RUNNING})", "total": f"SUM(n) OVER ({partition})"}
    return Shared("ranked", extend(per_value, sums))


def _position(dialect: Dialect, level: float) -> str:
    return f"{dialect.number(level)} * (total - 1)"


def _value_at(rank: str) -> str:
    return f"MIN(CASE WHEN up_to > {rank} THEN x END)"


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}
