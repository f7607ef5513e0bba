"""Which rows of `data` are in the experiment: the labels, the plan's dates, and repeated units."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

from abtest.errors import refusal
from abtest.measure.diagnosis import refuse_faults
from abtest.measure.labels import Labels, resolve
from abtest.measure.measurements import Horizon
from abtest.measure.session import Session
from abtest.query import clock
from abtest.query.relation import nested, select, when
from abtest.result import LeftOut
from abtest.spec.models import Spec, source_key
from abtest.sql.faults import Faults
from abtest.sql.layout import Layout, Rows
from abtest.sql.units import Scope
from abtest.text import fold

NO_VARIANT = "(none)"
WHERE_STEP = "data: `where`"
_STEPS = ("enrolled", WHERE_STEP, "before the plan's start", "after enrolment closed")
_MOST_GROUPS = 5000
_ENOUGH_ROWS = 100
_MANY_ROWS, _PEEK = 3_000_000, 10_000


class Enrolment(NamedTuple):
    scope: Scope
    labels: Labels
    closed: date | None
    reached: date | None
    left_out: list[LeftOut]
    is_empty: bool


class _Group(NamedTuple):
    """The rows that have one label, and that one step leaves out or enrols."""

    step: int
    label: str
    rows: int
    units: float | None
    latest: int
    fault: int | None
    midnights: int
    """Counted only where a table's times will be compared with these."""


def enrol(session: Session, spec: Spec, layout: Layout, horizon: Horizon) -> Enrolment:
    data, zone, plan = layout.data, layout.data.reader.clock, spec.plan
    until = zone.end_of(horizon.last_day) if horizon.last_day else 2**62
    scope = Scope(session.constant("read_until", str(until)))
    closed = None
    if plan:
        scope = replace(scope, start=str(zone.end_of(plan.first_day - timedelta(days=1))))
        closed = plan.end
        if plan.units and data.time:
            reached_on = _day_reached(session, spec, layout, scope, plan.units)
            closed = min(filter(None, [closed, reached_on]), default=None)
        scope = replace(scope, close=str(zone.end_of(closed)) if closed else None)
    census = _census(session, layout, scope)
    if not census:
        refuse_if_empty(session, data)
    enrolled = {it.label: it.rows for it in census if it.step == 0}
    if not enrolled and not plan:
        cause = "passes `where`" if census else f"is dated on or before {horizon.last_day}"
        raise refusal(f"no row of {data.reader.relation.label} {cause}.", "data")
    _refuse_dates_by_variant(data, census)
    labels = resolve(spec, data.reader, enrolled)
    scope = replace(scope, variants=labels.spellings)
    if data.unit and enrolled:
        scope = replace(scope, repeats=has_repeats(session, layout, scope, sum(enrolled.values())))
    if scope.repeats:
        _require_roll_ups(spec, layout)
    latest = [it.latest for it in census if it.step != 1] if data.time else []
    counted = "units" if layout.weight and not spec.data.cumulative else "rows"
    left_out = [
        tally(
            _STEPS[step],
            counted,
            labels.variants,
            (
                (it.label, it.units or 0 if counted == "units" else it.rows)
                for it in census
                if it.step == step
            ),
        )
        for step in range(1, len(_STEPS))
    ]
    reached = zone.date_of(max(latest)) if latest else None
    return Enrolment(scope, labels, closed, reached, left_out, not enrolled)


def refuse_if_empty(session: Session, rows: Rows) -> None:
    if not session.fetch(select(["1"], rows.typed, tail="LIMIT 1")):
        message = f"{rows.reader.relation.label} has a header but no rows."
        raise refusal(message, *source_key(rows.name))


def tally(
    step: str, counted: str, variants: list[str], amounts: Iterable[tuple[str | None, float]]
) -> LeftOut:
    names = {fold(name): name for name in variants}
    totals: Counter[str] = Counter()
    for label, amount in amounts:
        totals[names.get(fold(label or ""), NO_VARIANT)] += round(amount)
    by_variant = {name: totals[name] for name in [*variants, NO_VARIANT] if totals[name]}
    return LeftOut(step, "units" if counted == "units" else "rows", by_variant)


def _refuse_dates_by_variant(data: Rows, census: list[_Group]) -> None:
    """A variant with only dates would be credited with what happened before its exposures."""
    shares = [it.midnights / it.rows for it in census if not it.step and it.rows >= _ENOUGH_ROWS]
    if data.time_column and shares and max(shares) - min(shares) > 1 / 3:
        raise data.reader.dates_among_times(data.time_column)


def _census(session: Session, layout: Layout, scope: Scope) -> list[_Group]:
    data, faults, visible = layout.data, Faults(), scope.visible(layout.data)
    tests = [
        data.kept and f"NOT {data.kept}",
        data.time and scope.start and f"{data.time} < {scope.start}",
        data.time and scope.close and f"{data.time} >= {scope.close}",
    ]
    whens = " ".join(f"WHEN {test} THEN {step}" for step, test in enumerate(tests, 1) if test)
    rules = data.rules + [rule.where(scope.enrolled(data)) for rule in layout.label_rules]
    is_joined = any(rows.time for rows in layout.sources.values() if rows is not data)
    columns = [
        f"CASE {whens} ELSE 0 END" if whens else "CAST(0 AS INT)",
        layout.label,
        "COUNT(*)",
        f"SUM({when(f'{layout.weight} BETWEEN 0 AND 1e15', layout.weight)})"
        if layout.weight
        else "0",
        f"MAX({data.time or 0})",
        f"MIN({faults.column(rules, data, data.typed, visible)})",
        f"COUNT({when(data.at_midnight, '1')})" if is_joined and data.time else "0",
    ]
    tail = f"ORDER BY 6 NULLS LAST, 1, 3 DESC, 2 LIMIT {_MOST_GROUPS}"
    query = select(columns, data.typed, visible, group_by=2, tail=tail)
    groups = [_Group(*row) for row in session.fetch(query)]
    refuse_faults(session, faults, [it.fault for it in groups])
    return groups


def _day_reached(
    session: Session, spec: Spec, layout: Layout, scope: Scope, planned: int
) -> date | None:
    """The day on which the planned units were reached, counting each at its first exposure."""
    data, weight = layout.data, layout.weight or "1"
    source, where, time = data.typed, scope.enrolled(data), str(data.time)
    if data.unit:
        firsts = select([data.unit, f"MIN({time}) AS first_at"], source, where, group_by=1)
        source, where, time = nested(firsts, "firsts"), None, "first_at"
    # Running totals replace a variant's earlier ones. Anything else adds to them.
    day, replaces = data.reader.clock.day(time), spec.data.cumulative
    keys = [day, time, layout.label] if replaces else [day]
    query = select([*keys, f"SUM({weight})"], source, where, len(keys), "ORDER BY 1, 2")
    totals: dict[str, float] = {}
    for number, *rest, units in session.fetch(query):
        totals[fold(rest[1] or "") if replaces else number] = float(units or 0)
        if sum(totals.values()) >= planned:
            return clock.day_of_number(number)
    return None


def has_repeats(session: Session, layout: Layout, scope: Scope, rows: float = math.inf) -> bool:
    data = layout.data
    if any(metric.window and metric.source == "data" for metric in layout.metrics.values()):
        scope = replace(scope, close=None)  # Later rows still count, while their window is open.
    ids = select([f"{data.unit} AS unit"], data.typed, scope.enrolled(data))
    # Logs repeat their units at once, which the first rows show at no cost.
    if _MANY_ROWS < rows < math.inf and session.has_repeats(f"{ids}\nLIMIT {_PEEK}", _PEEK):
        return True
    return session.has_repeats(ids, rows)


def _require_roll_ups(spec: Spec, layout: Layout) -> None:
    for name, metric in spec.metrics.items():
        if metric.type == "mean" and not metric.per_unit and layout.metrics[name].source == "data":
            raise refusal(
                f"{layout.data.reader.relation.label} has several rows for some values of "
                f"{spec.data.unit}. Say how they become one value with per_unit: sum, mean, max, "
                "min or count.",
                "metrics",
                name,
            )
