"""Rows that stand for many units: running totals, and the ways in which such rows mislead."""

from itertools import groupby

import numpy as np

from abtest.errors import refusal
from abtest.measure.cells import Breakdown, Cells
from abtest.measure.measurements import Measurements
from abtest.measure.session import Session
from abtest.measure.vectors import Reading, Vectors
from abtest.spec.models import Spec
from abtest.spec.rules import MOST_VARIANTS
from abtest.sql.relation import select, when
from abtest.stats.summaries import Array
from abtest.text import fold

_MANY_UNITS = 30
_MOSTLY, _NEARLY_ALL = 0.8, 0.9
_TOP_SCORE = 100
_TELLING_DAYS = 5
_IN_PLACE_OF_TOTALS = {
    "ratio": "Give one row per unit; or for a rate, use type: conversion with `conversions`.",
    "mean": "Give one row per unit, or each row's `mean` and `sd`; if they are alike, `sd: 0`.",
}


def daily_gains(snapshots: Cells, variants: int) -> Breakdown:
    """From running totals keyed by variant, day and segments, what each day added.

    A day that lacks one of the series is added to the next, or it would pass for a changed split.
    """
    latest: dict[tuple[object, ...], Array] = {}
    gains: Breakdown = {}
    previous = np.zeros((variants, snapshots.sums.shape[1]))
    rows = sorted(zip(snapshots.keys, snapshots.sums, strict=True), key=lambda row: row[0][1])
    for day, found in groupby(rows, key=lambda row: row[0][1]):
        today = {(key[0], *key[2:]): sums for key, sums in found}
        latest |= today
        is_whole = len(today) == len(latest) and len({key[0] for key in today}) == variants
        if is_whole or day == rows[-1][0][1]:
            total = np.zeros_like(previous)
            np.add.at(total, np.array([key[0] for key in latest]), list(latest.values()))
            gains[day], previous = total - previous, total
    return gains


def refuse_misleading_rows(session: Session, vectors: Vectors, found: Measurements) -> None:
    spec = vectors.spec
    if spec.data.cumulative:
        _refuse_repeated_snapshots(session, spec, vectors)
    elif vectors.layout.weight and "cumulative" not in spec.data.model_fields_set:
        _refuse_running_totals(found.assignment.by_day)
    for name, reading in vectors.readings.items():
        metric = reading.metric
        advice = None if metric.mean else _IN_PLACE_OF_TOTALS.get(metric.type)
        if advice and reading.columns.weight and _holds_totals(session, vectors, reading):
            message = (
                f"beside `count`, a {metric.type} reads each unit's own value, but these look like "
                f"the rows' totals or averages, which hold no variance. {advice}"
            )
            raise refusal(message, "metrics", name)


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
    if not rows or full < _NEARLY_ALL * rows:
        return False
    if reading.metric.type == "ratio" and above_count == rows:
        return True
    # Clusters vary about each other, and a lone row is found to have no variance.
    if vectors.layout.cluster or variants < 2 or rows <= variants:
        return False
    return bool(days == rows or (values > _MOSTLY * rows and scores < rows))


def _refuse_running_totals(by_day: Array | None) -> None:
    if by_day is None or (days := by_day.shape[1]) < _TELLING_DAYS:
        return
    if (np.diff(by_day) > 0).all() and (by_day[:, -1] > by_day[:, 0] * days / 2).all():
        raise refusal(
            f"has counts that rise on each of {days} days, as running totals do. If that is what "
            "they are, set `cumulative: true`. If each day's units are new, set it to false.",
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
