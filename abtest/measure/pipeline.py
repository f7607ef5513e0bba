"""The scans in order: enrolment, the join, the cells, and then any test that needs order."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from abtest.engines.base import Engine
from abtest.errors import refusal
from abtest.measure import aggregated, orders
from abtest.measure.assembly import assemble
from abtest.measure.assignment import count_assignment
from abtest.measure.cells import Breakdown, CellPlan, Cells, batches, fetch_cells
from abtest.measure.diagnosis import refuse_faults
from abtest.measure.enrolment import Enrolment, enrol
from abtest.measure.labels import named_variants
from abtest.measure.measurements import Assignment, Calendar, Horizon, Measurements
from abtest.measure.one_scan import measure_in_one_scan
from abtest.measure.population import Population, populate
from abtest.measure.session import Session
from abtest.measure.snapshots import daily_gains
from abtest.measure.sources import stage, with_layout
from abtest.measure.vectors import Vectors
from abtest.spec.models import Spec
from abtest.sql.layout import Layout
from abtest.stats.summaries import Array

_USUAL_DAYS = 30


def measure(
    spec: Spec, engine: Engine, horizon: Horizon, on_start: Callable[[], object] = lambda: None
) -> Measurements:
    """`on_start` is called once the spec's expressions are compiled, and the scans begin."""
    session = Session(engine)

    def scans(layout: Layout) -> Measurements:
        on_start()
        if found := measure_in_one_scan(session, spec, layout, horizon):
            return found
        session.shown.clear()
        stage(session, layout)
        enrolment = enrol(session, spec, layout, horizon)
        if enrolment.is_empty:
            as_of = horizon.last_day if horizon.given else enrolment.reached
            calendar = Calendar(as_of, enrolment.closed, {"data": enrolment.reached})
            return replace(no_units(spec, calendar), left_out=enrolment.left_out)
        population = populate(session, spec, layout, enrolment, horizon)
        return _measure(session, spec, enrolment, population)

    found = with_layout(session, spec, scans)
    return replace(found, sql=session.shown, statements=session.statements)


def no_units(spec: Spec, calendar: Calendar) -> Measurements:
    variants = named_variants(spec)
    control = spec.variants.control_among(variants)
    zeros = dict.fromkeys(variants, 0.0)
    return Measurements(variants, control, zeros, Assignment(zeros), calendar)


def _measure(
    session: Session, spec: Spec, enrolment: Enrolment, population: Population
) -> Measurements:
    labels = enrolment.labels
    vectors = Vectors(session, spec, population, len(labels.variants))
    plan = CellPlan(vectors)
    total, breakdowns = _cells(session, plan, population, len(labels.variants))
    if plan.recentre(total):
        plan = CellPlan(vectors)
        total, breakdowns = _cells(session, plan, population, len(labels.variants))
    found = assemble(spec, plan, labels, population, total, breakdowns, enrolment.left_out)
    aggregated.refuse_misleading_rows(session, enrolment.scope, vectors, found)
    count_assignment(session, vectors, population, labels, found.assignment)
    for name, metric in spec.metrics.items():
        if metric.uses_order:
            orders.add_order(session, vectors, population, found, name)
    return found


def _cells(
    session: Session, plan: CellPlan, population: Population, variants: int
) -> tuple[Array, dict[str, Breakdown]]:
    """The totals, and the sums by each key: `day`, or `segment` and its name."""
    vectors, layout = plan.vectors, plan.vectors.layout
    keys = {f"segment {name}": levels.sql for name, levels in vectors.segments.items()}
    sizes = {f"segment {name}": len(levels.values) for name, levels in vectors.segments.items()}
    is_cumulative = vectors.spec.data.cumulative
    if layout.data.time and not is_cumulative:
        keys, sizes = {"day": "day"} | keys, {"day": _USUAL_DAYS} | sizes

    def scan(grouping: list[str], where: str | None) -> Cells:
        queries = plan.query.queries(population.relation, ["variant", *grouping], where)
        cells = fetch_cells(lambda it: session.fetch(it, shown=True), queries, len(grouping) + 1)
        refuse_faults(session, population.queries.faults, cells.faults)
        if any(key[0] < 0 for key in cells.keys):  # A label that the earlier scan did not find.
            raise refusal("changed while it was being read. Run again.", "data")
        return cells

    total: Array | None = None
    breakdowns: dict[str, Breakdown] = {}
    for batch in batches(sizes, variants, bool(layout.cluster)):
        cells = scan([keys[name] for name in batch], vectors.current)
        breakdowns |= {key: cells.by(index, variants) for index, key in enumerate(batch)}
        if total is None:
            total = cells.by(None, variants).get(None, np.zeros((variants, plan.query.width)))
    if is_cumulative:
        snapshots = scan(["day", *population.units.segments.values()], None)
        breakdowns["day"] = daily_gains(snapshots, variants)
    assert total is not None
    return total, breakdowns
