"""The relation of units: exposures joined to their tables, and what that left out."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple

from abtest.errors import refusal
from abtest.measure.audit import audit
from abtest.measure.diagnosis import refuse_faults
from abtest.measure.enrolment import Enrolment, tally
from abtest.measure.measurements import Calendar, Horizon
from abtest.measure.session import Session
from abtest.query import clock
from abtest.query.relation import all_of, nested, select, subquery
from abtest.result import LeftOut
from abtest.spec.models import Spec
from abtest.sql.layout import Layout, Rows
from abtest.sql.units import Scope, UnitQueries, Units

SAMPLE_UNITS = 200


class Population(NamedTuple):
    queries: UnitQueries
    units: Units
    relation: str
    """What to select the units from."""
    sample: str
    """The same, for a query that wants only the first SAMPLE_UNITS."""
    clusters: str | None
    calendar: Calendar
    mixed: float
    left_out: list[LeftOut]


def populate(
    session: Session, spec: Spec, layout: Layout, enrolment: Enrolment, horizon: Horizon
) -> Population:
    queries = UnitQueries(spec, layout, enrolment.scope, _date_test(session, enrolment.scope))
    _refuse_partial_days(spec, layout, queries)
    variants, repeats = enrolment.labels.variants, enrolment.scope.repeats
    exposures = queries.exposures()
    exposures = session.keep("exposures", exposures) if repeats else subquery(exposures)
    randomised = subquery(queries.randomised(exposures))
    clusters = layout.cluster and session.keep("clusters", queries.clusters(exposures))
    mixed, left_out = 0.0, list[LeftOut]()
    if repeats or clusters:
        mixed, left_out = _mixed(session, queries, clusters or randomised, variants)
    if clusters and (mixed or layout.data.time):  # Otherwise, a unit's cluster adds nothing.
        randomised = subquery(queries.randomised(exposures, clusters))

    reached = {"data": enrolment.reached} if layout.data.time else {}
    rollups, counted = {}, {}
    for index, name in enumerate(queries.joined_sources):
        rollups[name] = session.keep(f"rollup_{index}", queries.rollup(name, randomised))
        if name != "data":
            latest, counted[name], steps = audit(
                session, queries, name, rollups[name], randomised, variants
            )
            reached |= {name: latest} if layout.sources[name].time else {}
            left_out += steps
        else:
            faults = select([f"MIN(t{index}_fault)"], f"{rollups[name]} AS rollup")
            refuse_faults(session, queries.faults, list(session.fetch(faults)[0]))

    as_of = horizon.last_day if horizon.given else max(filter(None, reached.values()), default=None)
    zone = layout.data.reader.clock
    as_of_end = session.constant("as_of_end", str(zone.end_of(as_of) if as_of else clock.LATEST))
    units = queries.units(randomised, rollups, as_of_end)
    is_costly = rollups and _reads_units_again(spec)
    relation = session.keep("units", units.sql) if is_costly else subquery(units.sql)
    sample = relation
    if rollups and not is_costly:  # A limit after the join would wait for the join to be built.
        first = select(["*"], f"{randomised} AS randomised", tail=f"LIMIT {SAMPLE_UNITS}")
        sample = subquery(queries.units(subquery(first), rollups, as_of_end).sql)
    calendar = Calendar(as_of, enrolment.closed, reached, counted)
    if spec.plan:
        calendar.window_ends = _window_ends(session, queries, relation)
    return Population(queries, units, relation, sample, clusters, calendar, mixed, left_out)


def _reads_units_again(spec: Spec) -> bool:
    return bool(spec.plan or spec.segments) or any(
        it.covariates or not it.needs_only_sums for it in spec.metrics.values()
    )


def _date_test(session: Session, scope: Scope) -> Callable[[Rows], bool]:
    """Whether a source holds dates. Midnights count, as data frames store dates that way."""
    known: dict[str, bool] = {}

    def by_date(rows: Rows) -> bool:
        if rows.name not in known:
            read = all_of(scope.visible(rows), rows.kept)
            timed, every = (
                select(["1"], rows.typed, it, tail="LIMIT 1")
                for it in (all_of(read, f"NOT {rows.at_midnight}"), read)
            )
            known[rows.name] = not session.fetch(timed) and bool(session.fetch(every))
        return known[rows.name]

    return by_date


def _refuse_partial_days(spec: Spec, layout: Layout, queries: UnitQueries) -> None:
    for name, metric in spec.metrics.items():
        rows = layout.sources[layout.metrics[name].source]
        if any(it.seconds for it in metric.durations) and queries.compares_dates(rows):
            message = "needs whole days for `window` and `before`, as its data has dates only."
            raise refusal(message, "metrics", name)


def _mixed(
    session: Session, queries: UnitQueries, randomised: str, variants: list[str]
) -> tuple[float, list[LeftOut]]:
    """`randomised` has a row for each cluster, or else for each unit."""
    layout, faults = queries.layout, queries.faults
    columns = ["lowest", "highest", "COUNT(*)", "SUM(weight)", "MIN(fault)"]
    left_out = "lowest <> highest OR cluster IS NULL"
    found = session.fetch(select(columns, f"{randomised} AS randomised", left_out, group_by=2))
    # Rows with no id pass for one unit or cluster in every variant, and reach no later scan.
    indices = [row[4] for row in found if row[4] is not None]
    of_ids = layout.data.id_rules + layout.data.repeat_rules
    refuse_faults(session, faults, [it for it in indices if faults.known[it].rule in of_ids])
    amounts = [(variants[index], float(row[3])) for row in found for index in row[:2]]
    step = f"{'in a cluster ' if layout.cluster else ''}seen in two variants (counted in both)"
    return sum(row[2] for row in found), [tally(step, "units", variants, amounts)]


def _window_ends(session: Session, queries: UnitQueries, units: str) -> dict[str, date]:
    ends = {
        name: queries.edge(metric, metric.window)
        for name, metric in queries.layout.metrics.items()
        if metric.window
    }
    if not ends:
        return {}
    last = nested(select(["MAX(exposed_at) AS exposed_at"], f"{units} AS units"), "last_unit")
    found = zip(ends, session.fetch(select(list(ends.values()), last))[0], strict=True)
    return {name: queries.clock.date_of(end - 1) for name, end in found if end is not None}
