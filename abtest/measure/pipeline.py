"""The scans in order: enrolment, the join, the cells, and then any test that needs order."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from abtest.engines.base import Engine
from abtest.errors import refusal
from abtest.measure import aggregated, orders
from abtest.measure.assembly import assemble
from abtest.measure.cells import Breakdown, CellPlan, Cells, batches, fetch_cells
from abtest.measure.diagnosis import refuse_faults
from abtest.measure.enrolment import Enrolment, enrol
from abtest.measure.labels import Labels, named_variants
from abtest.measure.measurements import Assignment, Calendar, Horizon, Measurements, pairs
from abtest.measure.one_scan import measure_in_one_scan
from abtest.measure.population import Population, populate
from abtest.measure.session import Session
from abtest.measure.sources import read_sources, stage
from abtest.measure.vectors import Vectors
from abtest.spec.models import Spec
from abtest.sql.relation import nested, select
from abtest.stats.summaries import Array
from abtest.text import fold

_USUAL_DAYS = 30


def measure(
    spec: Spec, engine: Engine, horizon: Horizon, on_start: Callable[[], object] = lambda: None
) -> Measurements:
    """`on_start` is called once the spec's expressions are compiled, and the scans begin."""
    session = Session(engine)
    layout = read_sources(session, spec)
    on_start()
    found = measure_in_one_scan(session, spec, layout, horizon)
    if found is None:
        session.shown.clear()
        stage(session, layout)
        enrolment = enrol(session, spec, layout, horizon)
        if enrolment.is_empty:
            as_of = horizon.last_day if horizon.given else enrolment.reached
            calendar = Calendar(as_of, enrolment.closed, {"data": enrolment.reached})
            return replace(no_units(spec, calendar), left_out=enrolment.left_out)
        found = _measure(
            session, spec, enrolment, populate(session, spec, layout, enrolment, horizon)
        )
    return replace(found, sql=session.shown, statements=session.statements)


def no_units(spec: Spec, calendar: Calendar) -> Measurements:
    variants = named_variants(spec)
    control = next((it for it in variants if fold(it) == fold(spec.variants.control or "")), None)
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
    aggregated.refuse_misleading_rows(session, spec, vectors)
    found = assemble(spec, plan, labels, population, total, breakdowns, enrolment.left_out)
    _count_assignment(session, vectors, population, labels, found.assignment)
    for name, metric in spec.metrics.items():
        if metric.uses_order:
            _add_order(session, vectors, population, found, name)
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
        breakdowns["day"] = aggregated.daily_gains(snapshots, variants)
    assert total is not None
    return total, breakdowns


def _count_assignment(
    session: Session,
    vectors: Vectors,
    population: Population,
    labels: Labels,
    assignment: Assignment,
) -> None:
    """Adds what the cells cannot give: counts of clusters, and by categorical covariate."""
    dialect, clustered = session.dialect, vectors.layout.cluster

    def by_level(key: str) -> Array:
        source, where, weight = vectors.source, vectors.current, "SUM(weight)"
        if clustered:
            first = dialect.first(key, "exposed_at", "TRUE")
            clusters = select(["cluster", "variant", f"{first} AS level"], source, where, 2)
            source, where, weight, key = nested(clusters, "clusters"), None, "COUNT(*)", "level"
        return table(select([key, "variant", weight], source, where, group_by=2))

    def table(query: str) -> Array:
        rows = session.fetch(query)
        levels = {level: index for index, level in enumerate(sorted({row[0] for row in rows}))}
        counts = np.zeros((len(labels.variants), len(levels)))
        for level, variant, amount in rows:
            counts[variant, levels[level]] = amount
        return counts

    attributes = vectors.categorical | (vectors.segments if clustered else {})
    assignment.by_level |= {
        name: by_level(dialect.by_code_point(levels.sql))
        for name, levels in attributes.items()
        if clustered or name not in assignment.by_level
    }
    if population.clusters:
        columns = [population.queries.first_day, "lowest", "COUNT(*)"]
        by_day = table(select(columns, f"{population.clusters} AS clusters", "lowest = highest", 2))
        assignment.counts = dict(zip(labels.variants, by_day.sum(axis=1).tolist(), strict=True))
        assignment.by_day = by_day if vectors.layout.data.time else None


def _add_order(
    session: Session, vectors: Vectors, population: Population, found: Measurements, name: str
) -> None:
    metric, data, variants = vectors.spec.metrics[name], found.metrics[name], found.variants
    parts = [(session.dialect.to_text("'all'"), {"all": data.total})]
    parts += [(vectors.segments[segment].sql, it) for segment, it in data.segments.items()]
    for part, slices in parts:
        source = orders.observations(vectors, population, name, part)
        if metric.quantile is not None:
            clustered = bool(vectors.layout.cluster) or orders.is_over_rows(population, name)
            orders.add_order_statistics(
                session, source, slices, variants, metric.quantile, clustered
            )
        elif metric.test == "bootstrap":
            orders.add_histograms(session, source, slices, variants, data.total)
        else:
            # The totals also serve to compare the best treatment with the others.
            compare = "all_pairs" if "all" in slices else vectors.spec.variants.compare
            compared = pairs(variants, found.control, compare)
            orders.add_ranks(session, source, slices, variants, compared)
