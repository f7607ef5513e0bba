"""Counts of what was randomised, for the checks: by variant, phase, day and level."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from abtest.engines.session import Session
from abtest.measure.assembly import Parts
from abtest.measure.measurements import Assignment
from abtest.measure.scanning import Scanned
from abtest.quality.labels import Labels, stray_name
from abtest.stats.summaries import Array

_Count = tuple[int, int, Any, float]
"""A variant, a phase, a day or level, and how many."""


def assignment_of(session: Session, scanned: Scanned, parts: Parts, labels: Labels) -> Assignment:
    plan, queries, variants = scanned.sums, scanned.queries, labels.variants
    spec = plan.units.times.inputs.spec

    def counts_in(sums: Array, phase: int, key: object) -> list[_Count]:
        amounts = np.maximum(sums[:, plan.randomised_count], 0).tolist()
        return [(variant, phase, key, amount) for variant, amount in enumerate(amounts)]

    days = [it for (phase, day), sums in parts.daily.items() for it in counts_in(sums, phase, day)]
    levels: dict[str, list[Any]] = {}
    for name, by_value in parts.segments.items():
        levels[name] = []
        for value, part in by_value.items():
            by_phase = [(key.phase, sums) for key, sums in part.strata.items()] or [(0, part.sums)]
            levels[name] += [it for phase, sums in by_phase for it in counts_in(sums, phase, value)]
    for name, query in queries.by_level.items():
        levels[name] = sorted(session.fetch(query), key=lambda row: row[2])
    exposed = session.fetch(queries.exposed) if queries.exposed else None

    def of_phase(phase: int | None) -> Assignment:
        def table(counts: Iterable[_Count]) -> Array:
            return _table([it for it in counts if phase in (None, it[1])], len(variants))

        totals = parts.total.sums[:, plan.randomised_count] if phase is None else table(days).sum(1)
        assignment = Assignment(
            dict(zip(variants, totals.tolist(), strict=True)),
            by_day=table(days) if days else None,
            by_level={name: table(counts) for name, counts in levels.items() if counts},
        )
        if exposed is not None:
            amounts = table((variant, at, None, count) for variant, at, count in exposed).sum(1)
            assignment.exposed = dict(zip(variants, amounts.tolist(), strict=True))
        return assignment

    whole = of_phase(None)
    whole.phases = [of_phase(phase) for phase in range(len(spec.variants.phases))]
    if mixed := plan.units.exposures.mixed:
        seen = session.fetch(mixed)
        whole.mixed = sum(count for _, _, _, count, *_ in seen)
        whole.unordered = sum(count for _, _, has_first, count, *_ in seen if not has_first)
    strays: Counter[str] = Counter()
    for label, units in labels.strays.items():
        strays[stray_name(label)] += round(units)
    whole.strays = dict(strays)
    return whole


def _table(counts: list[_Count], variants: int) -> Array:
    """As [variant][day or level]."""
    columns = {key: index for index, key in enumerate(dict.fromkeys(it[2] for it in counts))}
    table = np.zeros((variants, len(columns)))
    for variant, _, key, amount in counts:
        table[variant, columns[key]] += amount
    return table
