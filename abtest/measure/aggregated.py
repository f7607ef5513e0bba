"""The ways in which rows that stand for many units mislead, each of which is refused."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from abtest.errors import refusal
from abtest.measure.measurements import Measurements
from abtest.measure.session import Session
from abtest.measure.vectors import Reading, Vectors
from abtest.query.relation import select, when
from abtest.spec.models import Spec
from abtest.spec.rules import MOST_VARIANTS
from abtest.sql.layout import Layout
from abtest.sql.units import Scope
from abtest.stats.summaries import Array
from abtest.text import fold, fold_value, shown

_MANY_UNITS = 30
_MOSTLY, _NEARLY_ALL = 0.8, 0.9
_TOP_SCORE = 100
_TELLING_DAYS = 5


class _Snapshot(NamedTuple):
    at: int
    values: tuple[str | None, ...]
    rows: int
    units: float


def refuse_misleading_rows(
    session: Session, scope: Scope, vectors: Vectors, found: Measurements
) -> None:
    spec = vectors.spec
    if spec.data.cumulative:
        _refuse_repeated_snapshots(session, spec, vectors)
        _refuse_tangled_series(session, scope, vectors.layout)
    elif vectors.layout.weight and "cumulative" not in spec.data.model_fields_set:
        _refuse_running_totals(found.assignment.by_day)
    for name, reading in vectors.readings.items():
        metric = reading.metric
        is_in_doubt = metric.type in ("mean", "ratio", "quantile") and reading.columns.weight
        if is_in_doubt and not (metric.mean or spec.data.frequencies):
            _refuse_totals(session, vectors, name)


def _refuse_totals(session: Session, vectors: Vectors, name: str) -> None:
    reading = vectors.readings[name]
    if _holds_totals(session, vectors, reading):
        raise refusal(
            f"beside `count`, a {reading.metric.type} reads each unit's own value, but these look "
            "like the rows' totals or averages, which hold no variance. Give one row per unit; or "
            "for a mean, `mean` and `sd`; or for a rate, `conversions`. If every unit of a row "
            "does have its value, set `frequencies: true` on `data`.",
            "metrics",
            name,
        )


def _holds_totals(session: Session, vectors: Vectors, reading: Reading) -> bool:
    """In a true table of frequencies, a day has several values: scores, or ones that recur."""
    weight, sides = reading.columns.weight, reading.columns.sides
    largest = f"GREATEST(0, {', '.join(f'ABS({it})' for it in sides)})"
    columns = [
        "COUNT(*)",
        f"COUNT({when(f'{weight} >= {_MANY_UNITS} AND {largest} > 0', '1')})",
        f"COUNT({when(f'{largest} >= {weight}', '1')})",
        f"COUNT(DISTINCT {sides[0]})",
        f"COUNT({when(f'{sides[0]} = FLOOR({sides[0]}) AND {largest} <= {_TOP_SCORE}', '1')})",
        "COUNT(DISTINCT variant)",
        f"COUNT(DISTINCT day * {MOST_VARIANTS} + variant)",
    ]
    query = select(columns, vectors.source, f"{weight} > 0 AND {sides[0]} IS NOT NULL")
    ((rows, full, above_count, values, scores, variants, days),) = session.fetch(query)
    if 2 * full <= rows:
        return False
    if reading.metric.type == "ratio" and above_count == rows:
        return True
    # Clusters vary about each other, and a lone row is found to have no variance.
    if vectors.layout.cluster or variants < 2 or rows <= variants:
        return False
    never_recur = values > _MOSTLY * rows and scores < rows and full >= _NEARLY_ALL * rows
    return bool(days == rows or never_recur)


def _refuse_running_totals(by_day: Array | None) -> None:
    if by_day is None or (days := by_day.shape[1]) < _TELLING_DAYS:
        return
    steps = np.diff(by_day)
    is_rising = (steps >= 0).all() and ((steps > 0).sum(axis=1) >= _TELLING_DAYS - 1).all()
    # From the second day, as the first is often only part of one.
    if is_rising and (by_day[:, -1] > 1.5 * by_day[:, 1]).all():
        raise refusal(
            f"has counts that rise and never fall in {days} days, as running totals do. If they "
            "are, set `cumulative: true`. If each day's units are new, set it to false.",
            "data",
        )


def _refuse_repeated_snapshots(session: Session, spec: Spec, vectors: Vectors) -> None:
    amounts = [spec.data.count]
    for metric in spec.metrics.values():
        amounts += [metric.count, metric.conversions, metric.mean, metric.sd]
    relation, measured = vectors.layout.data.reader.relation, set(map(fold, filter(None, amounts)))
    keys = [
        it.sql for it in relation.columns if fold(it.name) not in measured and it.type != "other"
    ]
    keys += [relation.variant] if relation.variant else []
    if session.fetch(select(keys, relation.sql, None, len(keys), "HAVING COUNT(*) > 1 LIMIT 1")):
        message = "has two running totals for the same variant and time. Keep only the later one."
        raise refusal(f"{relation.label} {message}", "data", "cumulative")


def _refuse_tangled_series(session: Session, scope: Scope, layout: Layout) -> None:
    """Only the latest time of a variant and segment is read, so it must hold all of their units."""
    data = layout.data
    segments = [it.value.sql for it in layout.segments.values() if it.source == "data"]
    keys = [str(data.time), layout.label, *segments]
    columns = [*keys, "COUNT(*)", f"SUM({layout.weight})"]
    query = select(columns, data.typed, scope.enrolled(data), len(keys), "ORDER BY 1")
    series: dict[tuple[str, ...], list[_Snapshot]] = defaultdict(list)
    for at, label, *values, rows, units in session.fetch(query):
        name = tuple(fold_value(it or "") for it in (label, *values))
        series[name].append(_Snapshot(at, tuple(values), rows, units or 0))
    for name, snapshots in series.items():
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
