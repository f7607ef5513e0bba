"""What became of a table's rows in the join, and whether its ids and times can be trusted."""

from datetime import date
from typing import NamedTuple

from abtest.measure.diagnosis import refuse_faults
from abtest.measure.enrolment import refuse_if_empty, tally
from abtest.measure.id_checks import refuse_strangers, refuse_twins
from abtest.measure.session import Session
from abtest.query import clock
from abtest.query.relation import all_of, nested, select, when
from abtest.result import LeftOut
from abtest.sql.layout import Rows
from abtest.sql.units import COUNTED, FILTERED, OUTSIDE, UNMATCHED, UnitQueries

_MANY_MIDNIGHTS = 100
_TABLE_STEPS = {
    FILTERED: "`where`",
    UNMATCHED: "no analysed unit",
    OUTSIDE: "outside the time that counts",
}


class _Group(NamedTuple):
    """The rows of one variant that had one fate."""

    fate: int
    variant: int | None
    rows: int
    latest: int | None
    fault: int | None
    odd_ids: int
    midnights: int


def audit(
    session: Session,
    queries: UnitQueries,
    name: str,
    rollup: str,
    randomised: str,
    variants: list[str],
) -> tuple[date | None, int, list[LeftOut]]:
    """Refuses a table's bad rows and ids. Gives its last day, the rows that count, and the rest."""
    rows, prefix = queries.layout.sources[name], f"t{queries.joined_sources.index(name)}"
    columns = [f"{prefix}_fate", f"{prefix}_variant", f"SUM({prefix}_rows)"]
    columns += [f"MAX({prefix}_latest)", f"MIN({prefix}_fault)"]
    columns += [f"SUM({prefix}_odd_ids)", f"SUM({prefix}_midnights)"]
    query = select(columns, f"{rollup} AS rollup", group_by=2)
    found = [_Group(*row) for row in session.fetch(query)]
    joined = sum(it.rows for it in found)
    refuse_faults(session, queries.faults, [it.fault for it in found])
    fates, skips = {it.fate for it in found}, queries.worth_joining(name)
    if sum(it.midnights for it in found) >= max(_MANY_MIDNIGHTS, joined / 3):
        _refuse_dates_among_times(session, queries, rows, randomised)
    if UNMATCHED in fates:
        if rows.unit_kind == "text":
            refuse_twins(session, queries, rows, randomised, any(it.odd_ids for it in found))
        any_row = select(["1"], queries.joined(rows, randomised, "JOIN"), rows.kept, tail="LIMIT 1")
        if not (fates & {COUNTED, OUTSIDE} or (skips and session.fetch(any_row))):
            refuse_strangers(session, queries, rows, randomised)
    elif not (found or queries.spec.plan):
        refuse_if_empty(session, rows)
    steps = []
    for fate, step in _TABLE_STEPS.items():
        amounts = (
            (None if it.variant is None else variants[it.variant], it.rows)
            for it in found
            if it.fate == fate
        )
        steps.append(tally(f"{name}: {step}", "rows", variants, amounts))
    latest = max((it.latest for it in found if it.latest is not None), default=None)
    if skips:
        every, latest = _extent(session, queries, rows)
        skipped = [(None, every - joined)]
        steps.append(tally(f"{name}: no metric's `where`", "rows", variants, skipped))
    counted = sum(it.rows for it in found if it.fate == COUNTED)
    return None if latest is None else rows.reader.clock.date_of(latest), counted, steps


def _refuse_dates_among_times(
    session: Session, queries: UnitQueries, rows: Rows, randomised: str
) -> None:
    """Taken for midnight, a date comes before an exposure on the same day, and does not count."""
    layout, column = queries.layout, rows.time_column
    is_measured = any(it.source == rows.name for it in layout.metrics.values())
    if not (column and is_measured and layout.data.time) or queries.compares_dates(rows):
        return
    same_day = f"{rows.time} < exposed_at AND {rows.time} > exposed_at - {clock.DAY}"
    lost = all_of(rows.kept, rows.at_midnight, same_day)
    if session.fetch(select(["1"], queries.joined(rows, randomised, "JOIN"), lost, tail="LIMIT 1")):
        raise rows.reader.dates_among_times(column)


def _extent(session: Session, queries: UnitQueries, rows: Rows) -> tuple[int, int | None]:
    """A table's count of rows, and its latest time."""
    reader, visible = rows.reader, queries.scope.visible(rows)
    columns = ["COUNT(*)", f"MAX({when(rows.kept, rows.time or '0')})"]
    time = rows.time_column
    if time and time.type in ("date", "timestamp", "instant") and not reader.relation.is_parsed:
        # Parquet's own statistics answer these, where the plain query reads a whole column.
        whole = reader.relation.sql
        last = reader.typed_query(numbered=False)
        last += f"\nWHERE {time.sql} = (SELECT MAX({time.sql}) FROM {whole})"
        latest = session.fetch(select(columns, nested(last, "typed"), visible))[0][1]
        if latest is not None:
            return session.fetch(select(["COUNT(*)"], whole))[0][0], latest
    ((every, latest),) = session.fetch(select(columns, rows.typed, visible))
    return every, latest
