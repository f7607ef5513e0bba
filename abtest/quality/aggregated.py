"""The ways in which rows that stand for many units mislead, each of which is refused."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise, repeat
from typing import NamedTuple

from abtest.errors import refusal
from abtest.ingest.files.totals import sum_of_the_others
from abtest.metrics.features import Feature
from abtest.planner.profile import Times
from abtest.planner.units import Units
from abtest.quality.labels import ADVICE, named_variants
from abtest.quality.running_totals import CountedRow, look_like_running_totals
from abtest.query.nodes import Query, Scan, aggregate, any_row, select
from abtest.query.relation import POSITION, Row, all_of, when
from abtest.spec.rules import MOST_VARIANTS
from abtest.text import fold, fold_value, shown

_MANY_UNITS = 30
_MOSTLY, _NEARLY_ALL = 0.8, 0.9
_TOP_SCORE = 100
_MOST_ROWS = 100_000

Guards = dict[Query, Callable[[list[Row]], None]]
"""Each query, with what refuses its answer if it misleads."""


class _Snapshot(NamedTuple):
    at: int
    values: tuple[str | None, ...]
    rows: int
    units: float


def guards_of_counted_rows(units: Units) -> Guards:
    times, inputs = units.times, units.times.inputs
    spec, guards = inputs.spec, Guards()
    if spec.data.cumulative:
        guards[_repeated_snapshots(times)] = partial(_refuse_repeats, inputs.data.label)
        keys = [str(inputs.data.time), inputs.label, *_own_segments(times)]
        totals = ["COUNT(*)", f"SUM({inputs.weight})"]
        guards[aggregate(inputs.data.rows(), keys, totals, times.is_enrolled)] = _refuse_tangles
    elif inputs.weight:
        guards[_counted_rows(times)] = partial(_refuse_sums_of_other_rows, times)
    for name, needs in inputs.needs.items():
        value = needs.values[0]
        has_numbers = isinstance(value, Feature) and value.cell_type in ("number", "anything")
        is_in_doubt = has_numbers and units.columns[value].weight and not needs.spread
        if is_in_doubt and not spec.data.frequencies:
            guards[_shape_of_values(units, name)] = partial(_refuse_totals, units, name)
    return guards


def _own_segments(times: Times) -> list[str]:
    return [it.sql for it in times.inputs.segments.values() if it.source == "data"]


def _shape_of_values(units: Units, name: str) -> Query:
    columns = [units.columns[value] for value in units.times.inputs.needs[name].values]
    weight, first = columns[0].weight, columns[0].sql
    largest = f"GREATEST(0, {', '.join(f'ABS({column.sql})' for column in columns)})"
    counts = [
        "COUNT(*)",
        f"COUNT({when(f'{weight} >= {_MANY_UNITS} AND {largest} > 0', '1')})",
        f"COUNT({when(f'{largest} >= {weight}', '1')})",
        f"COUNT(DISTINCT {first})",
        f"COUNT({when(f'{first} = FLOOR({first}) AND {largest} <= {_TOP_SCORE}', '1')})",
        "COUNT(DISTINCT variant)",
        f"COUNT(DISTINCT day_number * {MOST_VARIANTS} + variant)",
    ]
    return aggregate(units.node, [], counts, f"{weight} > 0 AND {first} IS NOT NULL")


def _refuse_totals(units: Units, name: str, answer: list[Row]) -> None:
    """In a true table of frequencies, a day has several values: scores, or ones that recur."""
    ((rows, full, above_count, values, scores, variants, days),) = answer
    inputs = units.times.inputs
    is_ratio_of_totals = len(inputs.needs[name].values) == 2 and above_count == rows
    never_recur = values > _MOSTLY * rows and scores < rows and full >= _NEARLY_ALL * rows
    # Clusters vary about each other, and a lone row is found to have no variance.
    can_mislead = not inputs.cluster and 2 <= variants < rows
    if 2 * full > rows and (is_ratio_of_totals or (can_mislead and (days == rows or never_recur))):
        raise refusal(
            f"beside `count`, a {inputs.spec.metrics[name].kind.name} reads each unit's own value, "
            "but these look like the rows' totals or averages, which hold no variance. Give one "
            "row per unit; or for a mean, `mean` and `sd`; or for a rate, `conversions`. If every "
            "unit of a row does have its value, set `frequencies: true` on `data`.",
            "metrics",
            name,
        )


def _counted_rows(times: Times) -> Query:
    """Each row's place in order, label, units, segments and conversions."""
    inputs, data = times.inputs, times.inputs.data
    counts = (inputs.row_value(it) for it in inputs.features if it.cell_type == "conversions")
    outcomes = [when(count.wanted, count.sql) for count in counts]
    order = times.clock.day(data.time) if data.time else POSITION
    columns = [order, inputs.label, str(inputs.weight), *_own_segments(times), *outcomes]
    where = all_of(times.is_enrolled, f"{inputs.weight} > 0")
    return select(data.rows(), columns, where, "1", _MOST_ROWS)


def _refuse_sums_of_other_rows(times: Times, answer: list[Row]) -> None:
    """A variant that is the total of the others, or rows that hold the earlier ones."""
    spec, data, split = times.inputs.spec, times.inputs.data, len(_own_segments(times))
    is_dated, rows, totals = bool(data.time), [], dict[str, list[float]]()
    for order, label, units, *rest in sorted(answer, key=lambda row: row[0]):
        segments, outcomes = tuple(rest[:split]), rest[split:]
        rows.append(CountedRow(fold(label), order if is_dated else None, segments, units, outcomes))
        amounts = [units, *(outcome or 0 for outcome in outcomes)]
        totals[label] = list(map(sum, zip(amounts, totals.get(label, repeat(0)), strict=False)))
    total = sum_of_the_others(totals)
    if total and fold(total) not in map(fold, named_variants(spec)):
        message = f"{data.label} has the label {shown(total)}, which is a row of totals."
        raise refusal(f"{message} {ADVICE}", "data", "variant")
    has_order = is_dated or data.reader.relation.is_ordered
    is_unsaid = "cumulative" not in spec.data.model_fields_set
    if has_order and is_unsaid and look_like_running_totals(rows):
        raise refusal(
            "has counts that rise as running totals do. If they are, set `cumulative: true`"
            f"{'' if is_dated else ' and `time`'}. If each row's units are new, set it to false.",
            "data",
        )


def _repeated_snapshots(times: Times) -> Query:
    spec, relation = times.inputs.spec, times.inputs.data.reader.relation
    amounts = [spec.data.count]
    for metric in spec.metrics.values():
        amounts += [metric.count, metric.conversions, metric.mean, metric.sd]
    measured = set(map(fold, filter(None, amounts)))
    keys = [
        it.sql for it in relation.columns if fold(it.name) not in measured and it.type != "other"
    ]
    keys += [relation.variant] if relation.variant else []
    return any_row(aggregate(Scan(relation.sql), keys, {"copies": "COUNT(*)"}), "copies > 1")


def _refuse_repeats(label: str, answer: list[Row]) -> None:
    if answer:
        message = "has two running totals for the same variant and time. Keep only the later one."
        raise refusal(f"{label} {message}", "data", "cumulative")


def _refuse_tangles(answer: list[Row]) -> None:
    """Only the latest time of a variant and segment is read, so it must hold all of their units."""
    series: dict[tuple[str, ...], list[_Snapshot]] = defaultdict(list)
    for at, label, *values, rows, units in sorted(answer, key=lambda row: row[0]):
        name = tuple(fold_value(it or "") for it in (label, *values))
        series[name].append(_Snapshot(at, tuple(values), rows, units or 0))
    for name, snapshots in sorted(series.items()):
        latest = [it for it in snapshots if it.at == snapshots[-1].at]
        falls = sum(
            a.at < b.at and 0 < b.units < _NEARLY_ALL * a.units for a, b in pairwise(snapshots)
        )
        advice = "If another column tells series apart, such as a platform, add it to `segments`."
        if {it.values for it in snapshots} - {it.values for it in latest}:
            cause, advice = "spells a segment in two ways", "Spell it alike, as with lower()."
        elif max(it.rows for it in snapshots) > sum(it.rows for it in latest):
            cause = "has fewer rows at its latest time than before"
        elif falls > 1 and len(latest) == 1:
            cause = "falls and rises"
        else:
            continue
        message = f"the running total of {shown(', '.join(name))} {cause}. {advice}"
        raise refusal(message, "data", "cumulative")
