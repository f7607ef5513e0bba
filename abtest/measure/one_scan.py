"""A large file in a single pass, where reading it is nearly all of the work.

The first rows stand in for every scan that would prepare the real one. That scan then proves them
right: on any surprise, or any bad cell, the caller starts again the long way, which can explain it.
"""

import math
from dataclasses import replace

import numpy as np

from abtest.errors import AbtestError
from abtest.ingest.reader import Rule
from abtest.measure.assembly import assemble
from abtest.measure.cells import CellPlan, Cells, fetch_cells
from abtest.measure.enrolment import WHERE_STEP, Enrolment, enrol, has_repeats, tally
from abtest.measure.measurements import MISSING, Horizon, Measurements
from abtest.measure.population import populate
from abtest.measure.session import Session
from abtest.measure.vectors import Levels, Vectors
from abtest.query.clock import day_of_number
from abtest.query.relation import Row, nested, subquery
from abtest.spec.models import Spec
from abtest.sql.layout import Layout
from abtest.sql.units import UnitQueries
from abtest.stats.summaries import Array
from abtest.text import fold

_HEAD_ROWS = 5000
_MOST_SEGMENT_CELLS = 200


class _Surprise(Exception):
    """The first rows were not like the rest."""


def measure_in_one_scan(
    session: Session, spec: Spec, layout: Layout, horizon: Horizon
) -> Measurements | None:
    relation, data = layout.data.reader.relation, spec.data
    plain = not (spec.plan or spec.tables or data.cluster or layout.weight)
    if not (relation.is_large and plain):
        return None
    if not all(it.needs_only_sums and not it.window for it in spec.metrics.values()):
        return None
    try:
        return _measure(session, spec, layout, horizon)
    except (_Surprise, AbtestError):
        return None


def _measure(session: Session, spec: Spec, layout: Layout, horizon: Horizon) -> Measurements:
    rows = layout.data
    first_rows = session.keep("head", f"{rows.reader.typed_query()}\nLIMIT {_HEAD_ROWS}")
    head = replace(layout, sources={"data": replace(rows, typed=f"{first_rows} AS typed")})
    enrolment = enrol(session, spec, head, horizon)
    labels, variants = enrolment.labels, len(enrolment.labels.variants)
    if enrolment.scope.repeats or len(set(labels.spellings.values())) < variants:
        raise _Surprise
    population = populate(session, spec, head, enrolment, horizon)
    vectors = Vectors(session, spec, population, variants)
    segments = vectors.segments.values()
    if vectors.categorical or vectors.empty_covariates or any(it.is_folded for it in segments):
        raise _Surprise
    if math.prod(len(levels.values) for levels in segments) > _MOST_SEGMENT_CELLS:
        raise _Surprise

    plan = CellPlan(vectors)
    session.shown.clear()
    cells, filtered = _split(
        _scan(session, plan, enrolment, layout), list(segments), bool(rows.kept)
    )
    names = [f"segment {name}" for name in vectors.segments] + ["day"] * bool(rows.time)
    breakdowns = {name: cells.by(index, variants) for index, name in enumerate(names)}
    total = cells.by(None, variants)[None]
    if plan.recentre(total):
        raise _Surprise
    if rows.time:
        population.calendar.reached["data"] = last = day_of_number(max(breakdowns["day"]))
        population.calendar.as_of = horizon.last_day if horizon.given else last
    amounts = ((labels.variants[at] if at >= 0 else None, it[plan.units]) for at, it in filtered)
    left_out = [tally(WHERE_STEP, "rows", labels.variants, amounts)]
    return assemble(spec, plan, labels, population, total, breakdowns, left_out)


def _scan(session: Session, plan: CellPlan, enrolment: Enrolment, layout: Layout) -> Cells:
    """Keyed by variant, each segment as it is spelt, any day, and whether `where` keeps the row."""
    rows, spec = layout.data, plan.vectors.spec
    untrimmed = [it.value.sql for it in layout.segments.values()]
    typed = nested(rows.reader.typed_query(unchecked=untrimmed), "typed")
    quick = replace(layout, sources={"data": replace(rows, typed=typed)})
    queries = UnitQueries(spec, quick, enrolment.scope, lambda _: False)
    # An empty covariate takes the pooled mean, which the first rows cannot give.
    guesses = [Rule(f"{it.value.sql} IS NULL", (), "") for it in layout.covariates.values()]
    exposures = subquery(queries.exposures(guesses))
    units = queries.units(subquery(queries.randomised(exposures)), {}, "0")
    keys = ["variant", *units.segments.values(), *["day"] * bool(rows.time)]
    keys += ["is_kept"] * bool(rows.kept)

    def fetch(query: str) -> list[Row]:
        if rows.unit and rows.reader.relation.is_parsed:
            found = session.fetch_if_unique(query)
        elif rows.unit and has_repeats(session, layout, enrolment.scope):  # One column is cheap.
            found = None
        else:
            found = session.fetch(query, shown=True)
        if found is None:
            raise _Surprise
        return found

    return fetch_cells(fetch, plan.query.queries(subquery(units.sql), keys, None), len(keys))


def _split(
    every: Cells, segments: list[Levels], has_where: bool
) -> tuple[Cells, list[tuple[int, Array]]]:
    """The cells that `where` keeps, under their segments' names; and the others, by variant."""
    known = [{fold(value): value for value in levels.values} for levels in segments]
    keys, kept, filtered = [], [], []
    for (variant, *rest), sums, fault in zip(every.keys, every.sums, every.faults, strict=True):
        is_kept = rest.pop() if has_where else True
        spelt, days = rest[: len(segments)], rest[len(segments) :]
        if fault is not None or any(it is not None and it != (it.strip() or None) for it in spelt):
            raise _Surprise
        if not is_kept:
            filtered.append((variant, sums))
            continue
        values = [names.get(fold(it or MISSING)) for names, it in zip(known, spelt, strict=True)]
        if variant < 0 or None in values:
            raise _Surprise
        keys.append((variant, *values, *days))
        kept.append(sums)
    return Cells(keys, np.array(kept), []), filtered
