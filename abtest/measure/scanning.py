"""The measuring pass. It is compiled again if the units belie what it assumed of them."""

from typing import NamedTuple

from abtest.engines.session import Session
from abtest.errors import AbtestError, refusal
from abtest.measure.cells import Cells, better_centres, cells_of
from abtest.measure.census import Census
from abtest.measure.levels import find_levels, levels_of
from abtest.planner.exposures import BAD_ID, UNKNOWN_VARIANT
from abtest.planner.queries import Queries, Scan, level_queries, plan_queries
from abtest.planner.sums import Assumptions, SumsPlan, plan_sums
from abtest.planner.units import Units, plan_units
from abtest.quality.aggregated import guards_of_counted_rows
from abtest.quality.audit import Joined, audit, audit_queries
from abtest.quality.diagnosis import CHANGED, explain
from abtest.query import clock
from abtest.query.nodes import Query

_MANY_MIDNIGHTS = 100
_MOST_RECENTRINGS = 2


class Scanned(NamedTuple):
    sums: SumsPlan
    queries: Queries
    cells: list[Cells]
    """Of each scan."""
    joined: dict[str, Joined]


def first_assumptions(session: Session, census: Census) -> Assumptions:
    spec = census.times.inputs.spec
    levels = {it: levels_of(spec, it, answer) for it, answer in census.rough_levels.items()}
    # On a server, allowing for empty cells at once costs less than reading the tables again.
    return Assumptions(levels, has_empty_covariates=not session.engine.can_keep)


def every_query(sums: SumsPlan, queries: Queries) -> list[Query]:
    units, exposures = sums.units, sums.units.exposures
    return [
        *filter(None, [exposures.mixed]),
        *exposures.narrowing.excluded.values(),
        *audit_queries(units),
        *level_queries(units).values(),
        *queries.main,
        *queries.further,
        *sums.constants.values(),
        *guards_of_counted_rows(units),
    ]


def scan(session: Session, census: Census) -> Scanned:
    units, variants = plan_units(census.times), len(census.enrolment.labels.variants)

    def compiled(assumptions: Assumptions) -> tuple[SumsPlan, Queries]:
        sums = plan_sums(units, assumptions)
        queries = plan_queries(sums)
        session.expect(every_query(sums, queries))
        return sums, queries

    sums, queries = compiled(first_assumptions(session, census))
    joined = _audit_joins(session, census, units)
    if (levels := find_levels(session, units)) != sums.assumptions.levels:
        sums, queries = compiled(sums.assumptions._replace(levels=levels))
    cells = fetch_cells(session, sums, queries.scans[0])
    if cells.total(variants)[:, sums.empty_covariates].any():
        sums, queries = compiled(sums.assumptions._replace(has_empty_covariates=True))
        cells = fetch_cells(session, sums, queries.scans[0])
    for _ in range(_MOST_RECENTRINGS):
        if (centres := better_centres(sums, cells.total(variants))) != sums.assumptions.centres:
            sums, queries = compiled(sums.assumptions._replace(centres=centres))
            cells = fetch_cells(session, sums, queries.scans[0])
    for query, refuse_if_misleading in guards_of_counted_rows(units).items():
        refuse_if_misleading(session.fetch(query))
    others = [fetch_cells(session, sums, later) for later in queries.scans[1:]]
    return Scanned(sums, queries, [cells, *others], joined)


def fetch_cells(session: Session, sums: SumsPlan, scan: Scan) -> Cells:
    keys = len(scan.queries[0].keys)
    cells = cells_of(map(session.fetch, scan.queries), keys, sums.cells.width)
    refuse_faults(session, sums.units, cells.faults)
    if any(key[0] == UNKNOWN_VARIANT for key in cells.keys):  # The census did not see its label.
        raise refusal(CHANGED, "data")
    return cells


def refuse_faults(session: Session, units: Units, faults: list[int]) -> None:
    if faults and (fault := min(faults)) in units.formula_faults:
        raise AbtestError(units.formula_faults[fault])
    if faults:
        raise explain(session, units.exposures.checks[min(faults)])


def _audit_joins(session: Session, census: Census, units: Units) -> dict[str, Joined]:
    mixed = units.exposures.mixed
    if mixed and any(row[-1] == BAD_ID for row in session.fetch(mixed)):
        refuse_faults(session, units, [BAD_ID])
    joined = {}
    for name in units.times.inputs.sources:
        counts = [count for count in census.tables.get(name, []) if count.is_kept]
        midnights = sum(count.rows for count in counts if count.grain == clock.DAY)
        has_many = midnights >= max(_MANY_MIDNIGHTS, sum(count.rows for count in counts) / 3)
        joined[name] = audit(session, units, name, has_many)
    return joined
