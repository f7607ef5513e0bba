"""Rows that stand for many units: running totals, and the ways in which such rows mislead."""

from itertools import groupby

import numpy as np

from abtest.errors import refusal
from abtest.measure.cells import Breakdown, Cells
from abtest.measure.session import Session
from abtest.measure.vectors import Vectors
from abtest.spec.models import Spec
from abtest.sql.relation import select, when
from abtest.stats.summaries import Array
from abtest.text import fold

_MANY_UNITS = 30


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


def refuse_misleading_rows(session: Session, spec: Spec, vectors: Vectors) -> None:
    if spec.data.cumulative:
        _refuse_repeated_snapshots(session, spec, vectors)
    for name, reading in vectors.readings.items():
        if reading.metric.type == "ratio" and (weight := reading.columns.weight):
            largest = f"GREATEST({', '.join(f'ABS({it})' for it in reading.columns.sides)})"
            is_total = when(f"{weight} >= {_MANY_UNITS} AND {largest} >= {weight}", "1")
            query = select([f"COUNT({is_total})", "COUNT(*)"], vectors.source, f"{weight} > 0")
            ((totals, rows),) = session.fetch(query)
            if rows and totals == rows:
                raise refusal(
                    "beside `count`, a ratio's sides are each unit's own, but these look like the "
                    "rows' totals, which hold no variance. Give one row per unit; or for a rate, "
                    "use type: conversion with `conversions` and `count`.",
                    "metrics",
                    name,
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
