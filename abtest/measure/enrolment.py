"""The census of `data`: its variants, when enrolment closed, and whether its units repeat."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from operator import itemgetter
from typing import NamedTuple

from abtest.engines.session import Session, count_repeats
from abtest.errors import refusal
from abtest.ingest.source import Days
from abtest.measure.days import DayCount, day_or_none, grain_of
from abtest.measure.measurements import Horizon
from abtest.planner import census
from abtest.planner.binding import Inputs
from abtest.planner.checks import Checks
from abtest.planner.profile import Profile, Times
from abtest.quality.diagnosis import explain
from abtest.quality.labels import Labels, resolve, too_many_labels
from abtest.query import clock
from abtest.query.nodes import Query
from abtest.text import fold

_ENOUGH_ROWS = 100
_MANY_ROWS, _PEEK = 3_000_000, 10_000


class Group(NamedTuple):
    """The rows that `where` keeps of one label, day and grain."""

    label: str
    day: date | None
    grain: int
    has_started: bool
    rows: int
    units: float
    fault: int | None


class Enrolment(NamedTuple):
    profile: Profile
    labels: Labels
    groups: list[Group]
    """Up to the horizon."""
    enrolled: list[Group]


def first_profile(inputs: Inputs, horizon: Horizon) -> Profile:
    """What the spec alone says."""
    plan, phases = inputs.spec.plan, inputs.spec.variants.phases
    starts = [it.start for it in (plan, *phases[:1]) if it]
    start = inputs.data.reader.clock.instant(max(starts)) if starts else None
    return Profile(start, plan.end if plan else None, horizon.last_day)


def census_queries(times: Times) -> list[Query]:
    inputs, plan = times.inputs, times.inputs.spec.plan
    queries: list[Query] = [census.kept_exposures(times)]
    if inputs.data.kept:
        queries.append(census.all_exposures(inputs, plan_days(times)))
    if inputs.data.unit:
        queries.append(count_repeats(census.unit_ids(times)))
    if plan and plan.units and inputs.data.time and not is_narrowed(inputs):
        if inputs.spec.data.cumulative:
            queries.append(census.running_totals(times))
        elif inputs.data.unit:
            queries.append(census.arrivals(times))
    return queries


def plan_days(times: Times) -> Days:
    start = times.profile.start
    return Days(None if start is None else times.clock.date_of(start), times.profile.horizon)


def is_narrowed(inputs: Inputs) -> bool:
    return bool(inputs.spec.data.trigger or inputs.spec.data.exclude)


def enrol(session: Session, times: Times, closes: bool = True) -> Enrolment:
    """`closes` finds the day on which the planned units were reached."""
    inputs, profile, data, plan = (
        times.inputs,
        times.profile,
        times.inputs.data,
        times.inputs.spec.plan,
    )
    groups = _groups(session, times)
    enrolled = _enrolled(groups, profile.closed if data.time else None)
    repeats = bool(data.unit and enrolled) and _has_repeats(session, times, enrolled)
    if closes and plan and plan.units and data.time and enrolled:
        closed, repeats_by = _closing_day(session, times, enrolled, repeats)
        if closed != profile.closed:
            profile, enrolled = profile._replace(closed=closed), _enrolled(groups, closed)
            if repeats and closed and not (repeats_by and repeats_by <= closed):
                repeats = _has_repeats(session, Times(inputs, profile), enrolled)
    if not enrolled and not plan:
        cause = f"is dated on or before {profile.horizon}" if profile.horizon else "is enrolled"
        if groups:
            message = f"is after the last row of {data.label} that can be read."
            raise refusal(message, "variants", "phases", 0, "start")
        raise refusal(f"no row of {data.label} {'passes `where`' if data.kept else cause}.", "data")
    if any(group.fault == census.BAD_LABEL for group in enrolled):
        where = Times(inputs, profile).is_enrolled
        raise explain(session, Checks(data, tuple(inputs.label_rules), where))

    _refuse_dates_by_variant(inputs, enrolled)
    labels = resolve(inputs.spec, data.reader, _by_label(enrolled))
    enrolled = [group for group in enrolled if group.label not in labels.strays]
    if repeats:
        _require_roll_ups(inputs)
    uses_history = any(it.window.anchor == "first_exposure" for it in inputs.features) or any(
        it.source != "data" and inputs.sources[it.source].time for it in inputs.covariates.values()
    )
    grain = grain_of(DayCount(it.day, it.grain, True, it.rows) for it in enrolled)
    profile = profile._replace(
        variants=labels.spellings,
        strays=tuple(labels.strays),
        repeats=repeats,
        has_earlier_exposures=uses_history and not all(it.has_started for it in groups),
        grains={**profile.grains, "data": grain} if data.time else profile.grains,
    )
    return Enrolment(profile, labels, groups, enrolled)


def _groups(session: Session, times: Times) -> list[Group]:
    inputs, data, read = times.inputs, times.inputs.data, Days(last=times.profile.horizon)
    answer = session.fetch(census.kept_exposures(times))
    if len(answer) == census.MOST_GROUPS:
        raise too_many_labels(data.label)
    every = []
    if data.kept:
        days = plan_days(times)
        every = session.fetch(census.all_exposures(inputs, days))
        broken = (day_or_none(data, day) for _, day, _, _, fault in every if fault is not None)
        if any(day is None or days.hold(day) for day in broken):
            raise explain(session, Checks(data, data.where_rules, census.within(data, days)))
    if not (answer or every or (data.kept and inputs.spec.plan)):
        raise refusal(f"{data.label} has a header but no rows.", "data")
    groups = [
        Group(label, day_or_none(data, day), grain, bool(started), rows, float(units or 0), fault)
        for label, day, grain, started, rows, units, fault in answer
    ]
    if any(group.fault == census.BAD_TIME for group in groups):
        raise explain(session, Checks(data, data.time_rules, data.kept))
    return [group for group in groups if group.day is None or read.hold(group.day)]


def _enrolled(groups: list[Group], closed: date | None) -> list[Group]:
    return [it for it in groups if it.has_started and not (closed and it.day and it.day > closed)]


def _by_label(groups: Iterable[Group]) -> dict[str, tuple[int, float]]:
    counts: dict[str, tuple[int, float]] = {}
    for group in groups:
        rows, units = counts.get(group.label, (0, 0.0))
        counts[group.label] = rows + group.rows, units + group.units
    return dict(sorted(counts.items()))


def _has_repeats(session: Session, times: Times, enrolled: list[Group]) -> bool:
    ids, rows = census.unit_ids(times), sum(group.rows for group in enrolled)
    # Logs repeat their units at once, which the first rows show at no cost.
    may_peek = rows > _MANY_ROWS and session.engine.can_keep
    if may_peek and session.has_repeats(ids._replace(limit=_PEEK), _PEEK):
        return True
    return session.has_repeats(ids, rows)


def _closing_day(
    session: Session, times: Times, enrolled: list[Group], repeats: bool
) -> tuple[date | None, date | None]:
    """Enrolment stays open until the planned units and `min_days` are both reached, or `end`.

    The second day is one by which some unit is known to have had two rows.
    """
    spec, totals, repeats_by = times.inputs.spec, dict[date, float](), None
    assert spec.plan and spec.plan.units
    if spec.data.cumulative:  # Running totals replace a variant's earlier ones.
        latest = {}
        for at, label, units in sorted(
            session.fetch(census.running_totals(times)), key=itemgetter(0)
        ):
            latest[fold(label or "")] = float(units or 0)
            totals[times.clock.date_of(at)] = sum(latest.values())
    else:
        daily: Counter[date] = Counter()
        if repeats or is_narrowed(times.inputs):
            arrivals = session.fetch(census.arrivals(times))
            daily.update({clock.day_of_number(day): units for day, units, _ in arrivals})
            known = [times.clock.date_of(at) for _, _, at in arrivals if at is not None]
            repeats_by = min(known, default=None)
        else:
            for group in enrolled:
                daily[group.day or date.min] += round(group.units)
        so_far = 0.0
        for day in sorted(daily):
            totals[day] = so_far = so_far + daily[day]
    reached = next((day for day, units in totals.items() if units >= spec.plan.units), None)
    if not reached:
        return times.profile.closed, repeats_by
    # A launch that slipped has not had its days. One row of counts may sum up many.
    first = spec.plan.first_day if spec.data.count else min(totals)
    long_enough = first + timedelta(days=min(spec.plan.min_days, 36_500) - 1)
    return min(max(reached, long_enough), spec.plan.end or date.max), repeats_by


def _refuse_dates_by_variant(inputs: Inputs, enrolled: list[Group]) -> None:
    """A variant with only dates would be credited with what happened before its exposures."""
    dated = _by_label(group for group in enrolled if group.grain == clock.DAY)
    shares = [
        dated.get(label, (0, 0))[0] / rows
        for label, (rows, _) in _by_label(enrolled).items()
        if rows >= _ENOUGH_ROWS
    ]
    data = inputs.data
    is_joined = any(source.time for source in inputs.sources.values() if source is not data)
    if is_joined and data.time_column and shares and max(shares) - min(shares) > 1 / 3:
        raise data.reader.dates_among_times(data.time_column)


def _require_roll_ups(inputs: Inputs) -> None:
    spec = inputs.spec
    for name in spec.metric_names:
        metric = spec.metrics.get(name) or spec.library[name]
        is_own_rows = not metric.formula and metric.table in (None, "data")
        is_plain_sum = "per_unit" in metric.kind.keys and metric.kind.summary == "mean"
        if is_plain_sum and is_own_rows and not metric.per_unit:
            raise refusal(
                f"{inputs.data.label} has several rows for some values of {spec.data.unit}. Say "
                "how they become one value with per_unit: sum, mean, max, min, first or last.",
                "metrics" if name in spec.metrics else "library",
                name,
            )
