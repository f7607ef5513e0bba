"""One look at every source, day by day. It gives the profile that the plan is compiled for."""

import math
from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import NamedTuple

from abtest.engines.session import Session
from abtest.errors import refusal
from abtest.ingest.source import Days, TypedSource
from abtest.measure.days import DayCount, day_or_none, grain_of, rows_by_day
from abtest.measure.enrolment import Enrolment, census_queries, enrol, first_profile, is_narrowed
from abtest.measure.measurements import Horizon
from abtest.planner import census as queries
from abtest.planner.binding import Inputs
from abtest.planner.checks import Checks
from abtest.planner.levels import Subject, spellings_query, subjects
from abtest.planner.profile import Profile, Times
from abtest.quality.diagnosis import explain
from abtest.quality.last_day import LastDay, last_day
from abtest.query import clock
from abtest.query.nodes import Query
from abtest.query.relation import Row

_DAY = timedelta(days=1)


class Census(NamedTuple):
    times: Times
    enrolment: Enrolment
    tables: dict[str, list[DayCount]]
    """Each table's rows on the days that can matter."""
    last_days: dict[str, LastDay | None]
    """Of each source that has times."""
    rough_levels: dict[Subject, list[Row]]
    """On a server, spellings counted by rows. They save a scan if the units then agree."""


def take_census(
    session: Session, inputs: Inputs, horizon: Horizon, guesses_levels: bool = False
) -> Census:
    # Where rows can be kept, asking the units themselves for their levels costs no second join.
    guesses_levels = guesses_levels or not session.engine.can_keep
    times = Times(inputs, first_profile(inputs, horizon))
    rough = _rough_level_queries(times, ["data"], {}) if guesses_levels else {}
    session.expect([*census_queries(times), *rough.values()])
    enrolment = enrol(session, times, closes=not is_narrowed(inputs))
    if is_narrowed(inputs) and inputs.spec.plan and inputs.spec.plan.units and enrolment.enrolled:
        # Only the units that are left count towards the plan, so their tables are needed first.
        counts = _count_tables(session, inputs, _days_needed(inputs, enrolment))
        grains = {**enrolment.profile.grains, **_grains(inputs, counts)}
        enrolment = enrol(session, Times(inputs, times.profile._replace(grains=grains)))

    exposures = (DayCount(it.day, it.grain, True, it.units) for it in enrolment.groups)
    last_days = {"data": last_day(rows_by_day(exposures))} if inputs.data.time else {}
    if not enrolment.enrolled:
        return Census(Times(inputs, enrolment.profile), enrolment, {}, last_days, {})

    days = _days_needed(inputs, enrolment)
    # With no plan, the last day of any source is the report's, so all of their later rows matter.
    counted = (
        days
        if inputs.spec.plan
        else {name: span._replace(last=horizon.last_day) for name, span in days.items()}
    )
    if guesses_levels:
        rough |= _rough_level_queries(times, list(inputs.spec.tables), counted)
    tables = _count_tables(session, inputs, counted, list(rough.values()))
    for name, source in inputs.sources.items():
        if source.time and name != "data":
            last_days[name] = _last_day(session, source, tables[name], counted[name], horizon)
    profile = enrolment.profile._replace(
        days=days,
        grains={**enrolment.profile.grains, **_grains(inputs, tables)},
        complete_to=_complete_to(last_days, horizon),
    )
    times = Times(inputs, profile)
    _refuse_parts_of_days(times)
    answers = {subject: session.fetch(query) for subject, query in rough.items()}
    return Census(times, enrolment, tables, last_days, answers)


def _days_needed(inputs: Inputs, enrolment: Enrolment) -> dict[str, Days]:
    profile = enrolment.profile
    days = [group.day for group in enrolment.enrolled if group.day]
    enrolled = Days(min(days, default=None), max(days, default=None))
    if not days and profile.start is not None:
        enrolled = Days(inputs.data.reader.clock.date_of(profile.start))
    first_seen = enrolled.first
    if profile.has_earlier_exposures:
        first_seen = min(group.day for group in enrolment.groups if group.day)
    return days_needed(inputs, profile, enrolled, first_seen)


def days_needed(
    inputs: Inputs, profile: Profile, enrolled: Days, first_seen: date | None
) -> dict[str, Days]:
    """For each source, from the start of the earliest window to the end of the latest."""
    trigger, first = inputs.spec.data.trigger, enrolled.first
    last = profile.closed if trigger else enrolled.last
    # A change of the clocks can move a window's edge into the next day.
    slack = timedelta() if inputs.data.reader.clock.zone == "UTC" else _DAY

    spans: dict[str, list[Days]] = {name: [] for name in inputs.sources}
    for feature in inputs.features:
        start, end, anchor = feature.window
        since = first if anchor == "enrolment" else first_seen
        until = profile.closed if end is None else last and last + _whole_days(end) + slack
        earlier = slack if start else timedelta()
        spans[feature.source].append(Days(since and since - _whole_days(-start) - earlier, until))
    for attribute in inputs.attributes:
        spans[attribute.source].append(Days(None, enrolled.last))
    if trigger:
        spans[trigger.table].append(Days(first, profile.closed))
    for name in (*inputs.spec.data.exclude, *(it.via for it in inputs.spec.tables.values())):
        if name:
            spans[name].append(Days())
    return {name: union(wanted, profile.horizon) for name, wanted in spans.items()}


def _whole_days(length: timedelta) -> timedelta:
    return math.ceil(length / _DAY) * _DAY


def union(spans: list[Days], horizon: date | None) -> Days:
    first = min((span.first or date.min for span in spans), default=date.min)
    last = min(
        max((span.last or date.max for span in spans), default=date.max), horizon or date.max
    )
    return Days(None if first == date.min else first, None if last == date.max else last)


def _count_tables(
    session: Session, inputs: Inputs, days: Mapping[str, Days], beside: list[Query] | None = None
) -> dict[str, list[DayCount]]:
    sources = [inputs.sources[name] for name in inputs.spec.tables]
    session.expect([*(queries.table_rows(it, days[it.name]) for it in sources), *(beside or [])])
    return {source.name: _count_rows(session, source, days[source.name]) for source in sources}


def _count_rows(
    session: Session, source: TypedSource, days: Days, checks: bool = True
) -> list[DayCount]:
    counts = []
    for number, grain, is_kept, rows, fault in session.fetch(queries.table_rows(source, days)):
        day = day_or_none(source, number)
        if day is None or days.hold(day):
            if checks and fault is not None:
                rules = queries.table_rules(source)
                raise explain(session, Checks(source, rules, queries.within(source, days)))
            counts.append(DayCount(day, grain, bool(is_kept), rows))
    return counts


def _grains(inputs: Inputs, tables: Mapping[str, list[DayCount]]) -> dict[str, int]:
    return {name: grain_of(counts) for name, counts in tables.items() if inputs.sources[name].time}


def _last_day(
    session: Session, source: TypedSource, counts: list[DayCount], days: Days, horizon: Horizon
) -> LastDay | None:
    last = last_day(rows_by_day(counts))
    falls_short = days.last and not (last and last.reached >= days.last)
    if days.last and falls_short and days.last != horizon.last_day and not horizon.given:
        # A sparse table may have nothing on the last day needed, and still have gone past it.
        later = _count_rows(session, source, Days(days.last + _DAY, horizon.last_day), checks=False)
        last = last_day(rows_by_day([*counts, *later]))
    return last


def _complete_to(last_days: Mapping[str, LastDay | None], horizon: Horizon) -> dict[str, date]:
    """A table's windows close on its own last day or that of `data`, whichever is later."""
    if not (exposures := last_days.get("data")):
        return {}
    if horizon.given and horizon.last_day:
        return dict.fromkeys(last_days, horizon.last_day)
    return {
        name: max(exposures.reached, last.reached if last else date.min)
        for name, last in last_days.items()
    }


def _rough_level_queries(
    times: Times, sources: list[str], days: Mapping[str, Days]
) -> dict[Subject, Query]:
    inputs, found = times.inputs, dict[Subject, Query]()
    for subject, (name, column) in subjects(inputs).items():
        if name in sources:
            source = inputs.sources[name]
            rows = source.rows(days.get(name), with_undated=True)
            where = times.is_enrolled if name == "data" else source.kept
            weight = inputs.weight if name == "data" and inputs.weight else "1"
            found[subject] = spellings_query(times.clock.dialect, rows, column, weight, where)
    return found


def _refuse_parts_of_days(times: Times) -> None:
    for feature in times.inputs.features:
        edges = (feature.window.start, feature.window.end or timedelta())
        if any(edge.seconds for edge in edges) and times.grain(feature.source) == clock.DAY:
            message = "needs whole days for `window` and `before`, as its data has dates only."
            raise refusal(message, *feature.owner)
    for index, phase in enumerate(times.inputs.spec.variants.phases):
        if index and phase.start.time() != time() and times.profile.grains["data"] == clock.DAY:
            raise refusal(
                "has a time of day, but `data` has dates only, so that day's units cannot be told "
                "apart. Start at the next day, and leave this one out with `where`.",
                *("variants", "phases", index, "start"),
            )
