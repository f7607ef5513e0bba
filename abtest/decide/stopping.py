"""Where an experiment stands in its plan, and so what a look at it may conclude."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from abtest.decide.pace import Pace, pace_of
from abtest.measure.measurements import Calendar, Horizon, Measurements, Slice
from abtest.result import Result, Stopping
from abtest.spec.models import Plan, Spec
from abtest.stats.boundaries import TUNED_UNITS, Anytime, Boundary, Sequential, SingleLook
from abtest.stats.evidence import Evidence

EARLY_HARM_SHARE = 0.25
"""Of alpha, for stopping a fixed plan early. The last look needs nearly all of it."""
_LAG = timedelta(days=2)
"""How far a table may trail the exposures before an early `ship` waits for it."""
_MANY_ROWS = 20


class Allowance(NamedTuple):
    """How much of alpha one look at one comparison may use."""

    alpha: float
    units: float
    """Those that have a value, or will never get one."""
    boundary: Boundary = SingleLook()
    unsided: Anytime | None = None
    """The rule for a test with several degrees of freedom. None for a single look."""
    fraction: float = 1.0
    """The share of the plan's information that is in."""
    is_final: bool = True

    @property
    def tail(self) -> float:
        """What this look's own p-value must be under, on each side."""
        return self.boundary.nominal(self.alpha / 2)

    def two_sided(self, evidence: Evidence) -> float:
        """The p-value that holds over all looks."""
        if evidence.has_sides:
            return min(1.0, 2 * self.boundary.valid(evidence.p_two_sided / 2))
        if self.unsided:
            return self.unsided.valid_chi_square(evidence.p_two_sided, evidence.df or 1)
        return evidence.p_two_sided


class Stage(NamedTuple):
    rule: Stopping
    complete: bool
    may_ship: bool
    is_repeated: bool
    """Whether the data is looked at again and again."""
    units: float
    planned_units: int | None = None
    pace: Pace = Pace()
    days: int = 0
    waiting_for: tuple[str, ...] = ()
    is_stalled: bool = False
    earlier: Callable[[date], "Stage | None"] = lambda day: None

    def on(self, day: date) -> "Stage":
        """As it was on that day. With no plan, or from the last day read, it is as it is now."""
        return self.earlier(day) or self

    def allowance(
        self, alpha: float, units: float, efficiency: float = 1.0, is_growing: bool = False
    ) -> Allowance:
        """For a metric that has a value for this many units, each worth `efficiency` of one."""
        if self.rule == "fixed" and self.complete:
            return Allowance(alpha, units)
        # A plan that ends short of its units has no later look to save alpha for.
        fraction = 1.0 if self.complete else self.pace.fraction(units, efficiency, is_growing)
        tuned = self.planned_units / 2 if self.planned_units else TUNED_UNITS
        share = EARLY_HARM_SHARE if self.rule == "fixed" else 1.0
        anytime = Anytime(units * efficiency, tuned, share)
        boundary: Boundary = anytime
        if self.rule == "sequential" and self.planned_units:
            boundary = Sequential(fraction, self.pace.step)
        return Allowance(alpha, units, boundary, anytime, fraction, self.complete)

    def matured(self, part: Slice) -> float:
        return max(self.units - sum(part.pending.values()), 0.0)


def is_watched(spec: Spec, measured: Measurements, previous: Result | None) -> bool:
    """Whether data that has no cut-off has grown since a report that was final."""
    if not previous or (spec.plan and spec.data.time):
        return False
    now = spec.normal_form()
    if previous.spec.get("plan") != now.get("plan"):
        return False
    was_final = previous.progress is None or previous.progress.complete
    has_grown = round(sum(measured.units.values())) > sum(previous.units.values())
    same_data = previous.spec.get("data") == now["data"]
    return previous.watched or (was_final and has_grown and same_data)


def stage_of(spec: Spec, measured: Measurements, horizon: Horizon, watched: bool) -> Stage:
    plan, calendar, units = spec.plan, measured.calendar, sum(measured.units.values())
    if not plan:
        rule: Stopping = "anytime" if watched else "fixed"
        trailing = () if horizon.given else _stalled(spec, measured)
        stalled = tuple(name for name in trailing if _missing_rows(name, measured) >= _MANY_ROWS)
        return Stage(
            rule,
            complete=not watched,
            may_ship=not stalled,
            is_repeated=watched,
            units=units,
            days=len(calendar.daily_units),
            waiting_for=stalled,
            is_stalled=bool(stalled),
        )
    rule = "anytime" if watched else plan.rule
    days = _days(plan, calendar, calendar.as_of)
    waiting = _waiting_for(spec, measured, horizon)
    complete = not watched and not waiting and _is_due(spec, measured)
    # Undated data cannot show its days, so the calendar has to.
    is_long_undated = not calendar.as_of and (
        horizon.last_day or date.min
    ) >= plan.first_day + timedelta(days=min(plan.min_days, 36_500) - 1)
    stalled = () if complete or horizon.given else _stalled(spec, measured)
    is_long = _has_had_its_days(spec, plan, calendar, days) or is_long_undated

    def earlier(day: date) -> Stage | None:
        if not calendar.as_of or day >= calendar.as_of:
            return None
        days = _days(plan, calendar, day)
        units = sum(units for each, units in calendar.daily_units.items() if each <= day)
        may_ship = rule != "fixed" and _has_had_its_days(spec, plan, calendar, days)
        pace = pace_of(spec, plan, calendar, day, units)
        return Stage(rule, False, may_ship, True, units, plan.units, pace, days)

    return Stage(
        rule,
        complete,
        may_ship=complete or (rule != "fixed" and is_long and not stalled),
        is_repeated=True,
        units=units,
        planned_units=plan.units,
        pace=pace_of(spec, plan, calendar, calendar.as_of, units),
        days=days,
        waiting_for=tuple(dict.fromkeys(waiting + stalled)),
        is_stalled=bool(stalled),
        earlier=earlier,
    )


def _days(plan: Plan, calendar: Calendar, as_of: date | None) -> int:
    """Days of enrolment so far. A feed that has stalled adds none."""
    if not as_of:
        return 0
    last = min(filter(None, [as_of, calendar.closed, calendar.reached.get("data")]))
    return max((last - plan.first_day).days + 1, 0)


def _has_had_its_days(spec: Spec, plan: Plan, calendar: Calendar, days: int) -> bool:
    """A launch that slipped has not, though the calendar has. One row may sum up many days."""
    first = plan.first_day if spec.data.count else min(calendar.daily_units, default=plan.first_day)
    return days - max((first - plan.first_day).days, 0) >= plan.min_days


def has_rows(spec: Spec, name: str, calendar: Calendar) -> bool:
    return not set(spec.sources_of(name)) <= set(calendar.empty_tables)


def _awaited(spec: Spec, calendar: Calendar) -> list[tuple[str, str]]:
    """Each deciding metric with each of its sources. A guardrail's may rightly never get a row."""
    return [
        (name, source)
        for name in spec.deciding
        for source in spec.sources_of(name)
        if spec.role_of(name) != "guardrail" or source not in calendar.empty_tables
    ]


def _stalled(spec: Spec, measured: Measurements) -> tuple[str, ...]:
    """The deciding tables that have fallen silent. Their missing days would pass for zeros."""
    reached = measured.calendar.reached
    if not (exposures := reached.get("data")):
        return ()
    awaited = _awaited(spec, measured.calendar)
    tables = [table for _, table in awaited if table != "data"]
    return tuple(
        name
        for name in dict.fromkeys(tables)
        if name in reached and (reached[name] or date.min) < exposures - _LAG
    )


def _missing_rows(table: str, measured: Measurements) -> float:
    """Of the units first exposed after a table fell silent. A sparse one may rightly end early."""
    calendar = measured.calendar
    last, daily = calendar.reached[table] or date.min, calendar.daily_units
    later = sum(units for day, units in daily.items() if day > last)
    return calendar.counted_rows[table] * later / max(sum(daily.values()) - later, 1)


def days_needed(spec: Spec, measured: Measurements) -> dict[str, date]:
    """The day that each source must reach before the plan is complete."""
    closed = measured.calendar.closed
    if not closed:
        return {}
    needs = {"data": closed}
    if trigger := spec.data.trigger:
        needs[trigger.table] = closed
    for name, source in _awaited(spec, measured.calendar):
        if spec.sources[source].time:
            last = measured.calendar.window_ends.get(name, closed)
            needs[source] = max(needs.get(source, last), last)
    return needs


def _is_undated_and_full(spec: Spec, measured: Measurements) -> bool:
    planned = spec.plan and spec.plan.units
    return bool(not spec.data.time and planned and sum(measured.units.values()) >= planned)


def _is_due(spec: Spec, measured: Measurements) -> bool:
    needs, as_of = days_needed(spec, measured), measured.calendar.as_of
    return _is_undated_and_full(spec, measured) or bool(
        needs and as_of and as_of >= max(needs.values())
    )


def _waiting_for(spec: Spec, measured: Measurements, horizon: Horizon) -> tuple[str, ...]:
    """The sources that have not reached the day that the plan needs of them."""
    if horizon.given or _is_undated_and_full(spec, measured):
        return ()
    reached = measured.calendar.reached
    return tuple(
        name
        for name, day in days_needed(spec, measured).items()
        if (reached.get(name) or date.min) < day
    )
