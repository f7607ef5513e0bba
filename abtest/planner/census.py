"""Queries that count a source's rows by day, from which the profile is read."""

from datetime import timedelta

from abtest.ingest.reader import Rule
from abtest.ingest.source import Days, TypedSource
from abtest.planner.binding import Inputs
from abtest.planner.checks import fault_column
from abtest.planner.exposures import narrowed
from abtest.planner.profile import Times
from abtest.planner.rollups import checks_ids_in_join
from abtest.query.nodes import Aggregate, Node, Select, aggregate, extend, select
from abtest.query.relation import all_of, when

MOST_GROUPS = 200_000
BAD_TIME, BAD_LABEL = 0, 1


def kept_exposures(times: Times) -> Aggregate:
    """By label, day, grain and whether enrolment had started: rows, units and any fault."""
    inputs, data, dialect = times.inputs, times.inputs.data, times.clock.dialect
    compares_times = bool(inputs.spec.variants.phases or inputs.spec.tables)
    compares_times = compares_times or any(it.window.end or it.after for it in inputs.features)
    started = times.has_started(data)
    keys = [
        inputs.label,
        _day(data),
        _grain(data) if compares_times else dialect.integer("1"),
        _flag(started, data),
    ]
    fault = fault_column(dialect, data.time_rules, inputs.label_rules)
    counts = ["COUNT(*)", _units(inputs), f"MIN({fault})"]
    return aggregate(data.rows(), keys, counts, data.kept, limit=MOST_GROUPS)


def all_exposures(inputs: Inputs, days: Days) -> Aggregate:
    """By label and day, whatever `where` says: rows, units and any fault of its cells."""
    data = inputs.data
    fault = fault_column(data.reader.dialect, data.where_rules)
    counts = ["COUNT(*)", _units(inputs), f"MIN({fault})"]
    rows = data.rows(days if data.reader.relation.is_ordered else None, with_undated=True)
    return aggregate(rows, [inputs.label, _day(data)], counts)


def table_rows(source: TypedSource, days: Days) -> Aggregate:
    """By day, grain and whether `where` keeps them: rows and any fault."""
    fault = fault_column(source.reader.dialect, table_rules(source))
    keys = [_day(source), _grain(source), _flag(source.kept, source)]
    return aggregate(source.rows(days, with_undated=True), keys, ["COUNT(*)", f"MIN({fault})"])


def table_rules(source: TypedSource) -> tuple[Rule, ...]:
    of_ids = () if checks_ids_in_join(source) else source.id_rules
    of_kept = (rule.where(source.kept) for rule in source.time_rules + of_ids)
    return (*source.where_rules, *of_kept)


def unit_ids(times: Times) -> Select:
    """Of the rows of `data` that are enrolled, or that may lie in a window."""
    data, closed = times.inputs.data, times.profile.closed
    ends = [it.window.end for it in times.inputs.features if it.source == "data" and it.window.end]
    if ends and closed:
        later = closed + timedelta(days=max(ends).days + 1)
        times = Times(times.inputs, times.profile._replace(closed=later))
    return select(data.rows(), {"unit": data.join_key}, times.is_enrolled)


def arrivals(times: Times) -> Aggregate:
    """By day: the units first enrolled, and the earliest time by which one is known to repeat."""
    data = times.inputs.data
    ends = {"exposed_at": f"MIN({data.time})", "last_at": f"MAX({data.time})", "seen": "COUNT(*)"}
    firsts: Node = aggregate(data.rows(), {"unit": data.join_key}, ends, times.is_enrolled)
    enrolled = narrowed(times, extend(firsts, {"variant": "0"})).node
    counts = ["COUNT(*)", f"MIN({when('seen > 1', 'last_at')})"]
    return aggregate(enrolled, [times.clock.day("enrolled_at")], counts)


def running_totals(times: Times) -> Aggregate:
    """By time and label: the units so far."""
    inputs, data = times.inputs, times.inputs.data
    return aggregate(
        data.rows(), [str(data.time), inputs.label], [_units(inputs)], times.is_enrolled
    )


def within(source: TypedSource, days: Days) -> str | None:
    """Holds for the rows of these days, and for those whose day cannot be told."""
    clock, time = source.reader.clock, source.time
    inside = time and all_of(
        f"{time} >= {clock.start_of(days.first)}" if days.first else None,
        f"{time} < {clock.end_of(days.last)}" if days.last else None,
    )
    undated = " OR ".join(rule.broken for rule in source.time_rules)
    return inside and f"(({inside}) OR {undated})"


def _day(source: TypedSource) -> str:
    clock = source.reader.clock
    return clock.day(source.time) if source.time else clock.dialect.integer("0")


def _grain(source: TypedSource) -> str:
    clock = source.reader.clock
    return clock.grain(source.time) if source.time else clock.dialect.integer("1")


def _flag(condition: str | None, source: TypedSource) -> str:
    if not condition:
        return source.reader.dialect.integer("1")
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def _units(inputs: Inputs) -> str:
    weight = inputs.weight
    return f"SUM({when(f'{weight} BETWEEN 0 AND 1e15', weight)})" if weight else "COUNT(*)"
