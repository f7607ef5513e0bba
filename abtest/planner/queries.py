"""Every query of the measuring pass, compiled at once for an engine to answer together."""

import math
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import combinations
from typing import NamedTuple

from abtest.metrics.features import Feature
from abtest.planner import order
from abtest.planner.exposures import is_joined
from abtest.planner.levels import Subject, column_of, spellings_query, subjects
from abtest.planner.rollups import first_of, join_to_units
from abtest.planner.sums import SumsPlan
from abtest.planner.units import Units
from abtest.query.nodes import Aggregate, Node, Query, Shared, aggregate, extend, select
from abtest.query.relation import all_of

DAY_KEY, PHASE_KEY = "day_number", "phase"
_MOST_CELLS = 5000
_USUAL_DAYS = 30
_CURVE_PARTS = 12


class Scan(NamedTuple):
    """One pass over the units. Its cells are keyed by variant, then by `times`, then `segments`."""

    times: list[str]
    segments: list[str]
    queries: list[Aggregate]


class OrderQueries(NamedTuple):
    """For one metric, over all units or by one segment."""

    ranks: dict[tuple[tuple[int, int], ...], Query]
    """By the pairs of variants that each ranks."""
    histogram: Query | None = None
    statistics: Query | None = None
    shares_below: Query | None = None


class Queries(NamedTuple):
    scans: list[Scan]
    snapshots: Scan | None
    """Of running totals, by day. Each series of them is told apart by further keys."""
    largest_clusters: Query | None
    by_level: dict[str, Aggregate]
    """What was randomised, by variant, phase and level, where the cells cannot count it."""
    exposed: Aggregate | None
    window_ends: dict[str, Query]
    curves: dict[str, tuple[float, float, Aggregate]]
    """For a time to an event: a step and the window in days, and the units by variant and step."""
    orders: dict[tuple[str, str | None], OrderQueries]
    """By metric and segment."""

    @property
    def main(self) -> list[Query]:
        """Those that a report shows."""
        queries: list[Query] = []
        for scan in [*self.scans, *([self.snapshots] if self.snapshots else [])]:
            queries += scan.queries
        for ranks, *others in self.orders.values():
            queries += [*ranks.values(), *filter(None, others)]
        return queries

    @property
    def further(self) -> Iterator[Query]:
        yield from filter(None, [self.largest_clusters, self.exposed])
        yield from self.by_level.values()
        yield from self.window_ends.values()
        yield from (query for _, _, query in self.curves.values())


def level_queries(units: Units) -> dict[Subject, Aggregate]:
    dialect = units.times.clock.dialect
    return {
        subject: spellings_query(dialect, units.node, *column_of(units, subject), units.current)
        for subject in subjects(units.times.inputs)
    }


def plan_queries(sums: SumsPlan) -> Queries:
    units, inputs = sums.units, sums.units.times.inputs
    scans, snapshots, largest, exposed = _scans(sums), None, None, None
    if inputs.spec.data.cumulative:
        series = [units.attributes[it] for it in inputs.segments.values()]
        keys = ["variant", DAY_KEY, PHASE_KEY, *sums.segments.values(), *series]
        queries = sums.cells.queries(sums.source, keys, None)
        snapshots = Scan([DAY_KEY, PHASE_KEY], list(sums.segments), queries)
    if inputs.cluster:
        keys = ["variant", *scans[0].times]
        largest = sums.cells.largest_clusters(sums.source, keys, units.current)
    if everyone := units.exposures.narrowing.exposed:
        count = "COUNT(DISTINCT cluster_id)" if inputs.cluster else "COUNT(*)"
        exposed = aggregate(everyone, ["variant", units.times.phase("dealt_at")], [count])
    orders = {
        (name, segment): _order_queries(sums, name, segment)
        for name, metric in inputs.spec.metrics.items()
        if metric.uses_order
        for segment in (None, *sums.segments)
    }
    by_level = _counts_by_level(sums)
    return Queries(
        scans, snapshots, largest, by_level, exposed, _window_ends(units), _curves(units), orders
    )


def observations(sums: SumsPlan, name: str, part: str, variant: str = "variant") -> Shared:
    """The metric's values: one for each unit, or for a quantile, each row."""
    units, times = sums.units, sums.units.times
    feature = times.inputs.needs[name].values[0]
    column, metric = units.columns[feature], times.inputs.spec.metrics[name]
    source, where, value = sums.source, column.present, sums.metrics[name].value
    if is_over_rows(units, name):
        assert isinstance(feature, Feature)
        row, table = times.inputs.row_value(feature), times.inputs.sources[feature.source]
        rows = times.rows(table, row.wanted)
        source = join_to_units(times, table, rows, extend(source, {}), units.exposures.enrolled)
        counts = times.in_window(feature) if is_joined(times, feature) else times.is_enrolled
        where, value = all_of(where, counts, row.dropped and f"NOT {row.dropped}"), row.sql
    elif column.is_added_up and metric.needs == "ranks":
        value = order.without_rounding_noise(value)
    columns = {
        "part": part,
        "arm": variant,
        "owner": "cluster_id" if times.inputs.cluster else "unit",
        "x": f"{times.clock.dialect.double(value)} + 0",  # Adding zero clears a negative zero.
        "amount": column.weight or "1",
    }
    query = select(source, columns, all_of(where, units.current))
    return Shared("observations", query, "if_reused" if units.rollups else "on_servers")


def is_over_rows(units: Units, name: str) -> bool:
    value, times = units.times.inputs.needs[name].values[0], units.times
    is_of_rows = isinstance(value, Feature) and value.aggregate == "rows"
    return is_of_rows and (times.profile.repeats or is_joined(times, value))  # type: ignore[arg-type]


def quantile_queries(sums: SumsPlan, name: str, values: Node) -> OrderQueries:
    inputs, dialect = sums.units.times.inputs, sums.cells.dialect
    level = inputs.spec.metrics[name].quantile or 0.5
    is_clustered = inputs.cluster or is_over_rows(sums.units, name)
    below = order.shares_below(dialect, values, level) if is_clustered else None
    return OrderQueries({}, None, order.order_statistics(dialect, values, level), below)


def _scans(sums: SumsPlan) -> list[Scan]:
    inputs, variants = sums.units.times.inputs, sums.units.times.profile.variants
    spec, is_cumulative = inputs.spec, inputs.spec.data.cumulative
    is_dated = inputs.data.time and not is_cumulative
    phases = [PHASE_KEY] if spec.variants.phases and not is_cumulative else []
    # Every scan keeps the strata apart. Only the first needs the days for their own sake.
    by_day = [DAY_KEY, *phases] if is_dated else []
    strata = by_day if spec.waive.balance else phases
    sizes = {
        name: len(sums.assumptions.levels[Subject("segment", name)].values)
        for name in sums.segments
        if Subject("segment", name) in sums.assumptions.levels
    }
    base = len(set(variants.values())) * max(len(spec.variants.phases), 1)
    most = math.inf if sums.units.times.profile.is_sampled else _MOST_CELLS
    scans = [Scan(by_day, [], [])]
    for name in sums.segments:
        last = scans[-1]
        cells = base * math.prod(sizes.get(it, 5) for it in [*last.segments, name])
        cells *= _USUAL_DAYS if DAY_KEY in last.times else 1
        # A cluster's totals do not add up across a segment's values.
        if inputs.cluster or ((last.segments or last.times != strata) and cells > most):
            scans.append(Scan(strata, [], []))
        scans[-1].segments.append(name)
    for scan in scans:
        keys = ["variant", *scan.times, *(sums.segments[name] for name in scan.segments)]
        scan.queries.extend(sums.cells.queries(sums.source, keys, sums.units.current))
    return scans


def _counts_by_level(sums: SumsPlan) -> dict[str, Aggregate]:
    units, dialect = sums.units, sums.cells.dialect
    inputs = units.times.inputs
    keys = dict(sums.segments) if inputs.cluster else {}
    for subject, levels in sums.assumptions.levels.items():
        if subject.role == "covariate" and subject.name not in sums.segments:
            keys[subject.name] = levels.sql(dialect, column_of(units, subject)[0])
    queries = {}
    for name, level in keys.items():
        source: Node = units.node
        count, where = "SUM(weight)", units.current
        if inputs.cluster:  # A cluster has the level of its first unit.
            first = {"first_level": first_of(dialect, level, "text", "exposed_at")}
            groups = {it: it for it in ("cluster_id", "variant", PHASE_KEY)}
            source, level = aggregate(source, groups, first, where), "first_level"
            count, where = "COUNT(*)", None
        queries[name] = aggregate(source, ["variant", PHASE_KEY, level], [count], where)
    return queries


def _window_ends(units: Units) -> dict[str, Query]:
    """For each metric with a window, the instant at which the last unit's ends."""
    times, spec = units.times, units.times.inputs.spec
    latest = aggregate(units.exposures.enrolled, [], {"last_enrolled_at": "MAX(enrolled_at)"})
    queries: dict[str, Query] = {}
    for name in spec.metrics if spec.plan else ():
        windows = {(it.source, it.window.end) for it in spec.features_of(name) if it.window.end}
        ends = [times.edge(source, "last_enrolled_at", end) for source, end in sorted(windows)]
        if ends:
            queries[name] = select(Shared("last_unit", latest), ends)
    return queries


def _curves(units: Units) -> dict[str, tuple[float, float, Aggregate]]:
    curves, dialect = {}, units.times.clock.dialect
    for name, needs in units.times.inputs.needs.items():
        if isinstance(wait := needs.values[0], Feature) and wait.aggregate == "wait":
            days = ((wait.window.end or timedelta()) - wait.window.start) / timedelta(days=1)
            step, column = 1.0 if days >= 3 else days / _CURVE_PARTS, units.columns[wait].sql
            keys = ["variant", f"FLOOR({column} / {dialect.number(step)})"]
            has_happened = f"{column} < {dialect.number(days)}"
            curves[name] = step, days, aggregate(units.node, keys, ["COUNT(*)"], has_happened)
    return curves


def _order_queries(sums: SumsPlan, name: str, segment: str | None) -> OrderQueries:
    dialect, times = sums.cells.dialect, sums.units.times
    needs = times.inputs.spec.metrics[name].needs
    part = sums.segments[segment] if segment else dialect.to_text("'all'")
    values = observations(sums, name, part)
    if needs == "order_statistics":
        return quantile_queries(sums, name, values)
    if needs == "histogram":
        return OrderQueries({}, order.histogram(dialect, values))
    # The totals also serve to compare the best treatment with the others.
    count = _variant_count(times.profile.variants)
    pairs = list(combinations(range(count), 2))
    if segment and times.inputs.spec.variants.compare == "control":
        pairs = pairs[: count - 1]  # The control comes first.
    most = dialect.most_columns // 8
    batches = (tuple(pairs[start : start + most]) for start in range(0, len(pairs), most))
    return OrderQueries(
        {batch: order.rank_sums(dialect, values, not segment, count, batch) for batch in batches}
    )


def _variant_count(spellings: Mapping[str, int]) -> int:
    return max(spellings.values()) + 1
