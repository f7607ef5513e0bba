"""A large file in a single pass, where reading it is nearly all of the work.

The first rows stand in for every scan that would prepare the real one. That scan then proves them
right: on any surprise, or any bad cell, the caller starts again the long way, which can explain it.
"""

import math
from dataclasses import replace

from abtest.errors import AbtestError
from abtest.measure.assembly import assemble
from abtest.measure.cells import CellPlan, Cells, fetch_cells
from abtest.measure.enrolment import WHERE_STEP, enrol, has_repeats, tally
from abtest.measure.measurements import Horizon, Measurements
from abtest.measure.population import populate
from abtest.measure.session import Session
from abtest.measure.vectors import Vectors
from abtest.spec.models import Metric, Spec
from abtest.sql.clock import day_of_number
from abtest.sql.layout import Layout
from abtest.sql.reader import Rule
from abtest.sql.relation import nested
from abtest.sql.units import UnitQueries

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
    if not all(map(_needs_only_sums, spec.metrics.values())):
        return None
    try:
        return _measure(session, spec, layout, horizon)
    except (_Surprise, AbtestError):
        return None


def _needs_only_sums(metric: Metric) -> bool:
    percentiles = any(bound and bound.percentile for bound in (metric.cap, metric.floor))
    return not (metric.uses_order or metric.window or metric.type == "category" or percentiles)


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

    typed = nested(rows.reader.typed_query(keep_nan=True), "typed")
    layout = replace(layout, sources={"data": replace(rows, typed=typed)})
    queries = UnitQueries(spec, layout, enrolment.scope, lambda _: False)
    # An empty covariate takes the pooled mean, which the first rows cannot give.
    guesses = [Rule(f"{it.value.sql} IS NULL", (), "") for it in layout.covariates.values()]
    exposures = f"(\n{queries.exposures(guesses)}\n)"
    units = queries.units(f"(\n{queries.randomised(exposures)}\n)", {}, "0")
    plan = CellPlan(vectors)
    named = {f"segment {name}": levels.sql for name, levels in vectors.segments.items()}
    named |= {"day": "day"} if rows.time else {}
    keys = ["variant", *named.values(), *["is_kept"] * bool(rows.kept)]
    session.shown.clear()

    def fetch(query: str) -> list[tuple[object, ...]]:
        if rows.unit and rows.reader.relation.is_parsed:
            found = session.fetch_if_unique(query)
        elif rows.unit and has_repeats(session, layout, enrolment.scope):  # One column is cheap.
            found = None
        else:
            found = session.fetch(query, shown=True)
        if found is None:
            raise _Surprise
        return found

    every = fetch_cells(fetch, plan.query.queries(f"(\n{units.sql}\n)", keys, None), len(keys))
    if any(fault is not None for fault in every.faults):
        raise _Surprise
    kept = [index for index, key in enumerate(every.keys) if key[-1] or not rows.kept]
    cells = Cells([every.keys[index] for index in kept], every.sums[kept], [])
    breakdowns = {name: cells.by(index, variants) for index, name in enumerate(named)}
    total = cells.by(None, variants)[None]
    unseen = any(
        set(breakdowns[f"segment {name}"]) != set(levels.values)
        for name, levels in vectors.segments.items()
    )
    if unseen or plan.recentre(total):
        raise _Surprise
    if rows.time:
        population.calendar.reached["data"] = last = day_of_number(max(breakdowns["day"]))
        population.calendar.as_of = horizon.last_day if horizon.given else last
    filtered = [
        (labels.variants[key[0]] if key[0] >= 0 else None, sums[plan.units])
        for key, sums in zip(every.keys, every.sums, strict=True)
        if rows.kept and not key[-1]
    ]
    left_out = [tally(WHERE_STEP, "rows", labels.variants, filtered)]
    return assemble(spec, plan, labels, population, total, breakdowns, left_out)
