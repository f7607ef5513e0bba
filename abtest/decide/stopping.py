"""Where an experiment stands in its plan, and so what a look at it may conclude."""

from datetime import date, timedelta
from typing import NamedTuple

from abtest.measure.measurements import Horizon, Measurements, Slice
from abtest.result import Result, Stopping
from abtest.spec.models import Plan, Spec
from abtest.stats.boundaries import TUNED_UNITS, Anytime, Boundary, Sequential, SingleLook

EARLY_HARM_SHARE = 0.25
"""Of alpha, for stopping a fixed plan early. The last look needs nearly all of it."""
_LAG = timedelta(days=2)
"""How far a table may trail the exposures before an early `ship` waits for it."""
_MANY_ROWS = 20


class Stage(NamedTuple):
    rule: Stopping
    complete: bool
    may_ship: bool
    is_repeated: bool
    """Whether the data is looked at again and again."""
    units: float
    planned_units: int | None = None
    step: float = 0.0
    """The share of the planned units that a day brings."""
    days: int = 0
    waiting_for: tuple[str, ...] = ()
    is_stalled: bool = False

    def boundary(self, units: float, is_latest: bool = True) -> Boundary:
        """For a metric that has its final value for this many units."""
        if self.rule == "sequential" and self.planned_units:
            # A plan that ends short of its units has no later look to save alpha for.
            is_last = self.complete and is_latest
            return Sequential(1.0 if is_last else min(units / self.planned_units, 1.0), self.step)
        return self.unsided(units) or SingleLook()

    def unsided(self, units: float) -> Anytime | None:
        """The rule for a test with several degrees of freedom. None for a single look."""
        if self.rule == "fixed" and self.complete:
            return None
        share = EARLY_HARM_SHARE if self.rule == "fixed" else 1.0
        return Anytime(units, self.planned_units / 2 if self.planned_units else TUNED_UNITS, share)

    def matured(self, part: Slice) -> float:
        return max(self.units - sum(part.pending.values()), 0.0)


def is_watched(spec: Spec, found: Measurements, previous: Result | None) -> bool:
    """Whether data that has no cut-off has grown since a report that was final."""
    if not previous or (spec.plan and spec.data.time):
        return False
    now = spec.normal_form()
    if previous.spec.get("plan") != now.get("plan"):
        return False
    was_final = previous.progress is None or previous.progress.complete
    has_grown = round(sum(found.units.values())) > sum(previous.units.values())
    same_data = previous.spec.get("data") == now["data"]
    return previous.watched or (was_final and has_grown and same_data)


def stage_of(spec: Spec, found: Measurements, horizon: Horizon, watched: bool) -> Stage:
    plan, calendar, units = spec.plan, found.calendar, sum(found.units.values())
    if not plan:
        rule: Stopping = "anytime" if watched else "fixed"
        trailing = () if horizon.given else _stalled(spec, found)
        stalled = tuple(name for name in trailing if _missing_rows(name, found) >= _MANY_ROWS)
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
    days = _days(plan, found)
    waiting = _waiting_for(spec, found, horizon)
    complete = not watched and not waiting and _is_due(spec, found)
    # Undated data cannot show its days, so the calendar has to.
    is_long_undated = not calendar.as_of and (
        horizon.last_day or date.min
    ) >= plan.first_day + timedelta(days=min(plan.min_days, 36_500) - 1)
    # A launch that slipped has not had its days, though the calendar has. One row may sum up many.
    first = plan.first_day if spec.data.count else min(calendar.daily_units, default=plan.first_day)
    is_long = days - max((first - plan.first_day).days, 0) >= plan.min_days or is_long_undated
    stalled = () if complete or horizon.given else _stalled(spec, found)
    early = rule != "fixed" and is_long and not stalled
    waiting = tuple(dict.fromkeys(waiting + stalled))
    step = 0.0
    if plan.units and calendar.daily_units and not spec.data.cluster:
        daily = list(calendar.daily_units.values())
        step = min(daily[-1], sum(daily) / len(daily)) / plan.units
    return Stage(
        rule,
        complete,
        may_ship=complete or early,
        is_repeated=True,
        units=units,
        planned_units=plan.units,
        step=step,
        days=days,
        waiting_for=waiting,
        is_stalled=bool(stalled),
    )


def _days(plan: Plan, found: Measurements) -> int:
    """Days of enrolment so far. A feed that has stalled adds none."""
    calendar = found.calendar
    ends = [calendar.as_of, calendar.closed, calendar.reached.get("data")]
    last = min(filter(None, ends)) if calendar.as_of else None
    return max((last - plan.first_day).days + 1, 0) if last else 0


def _stalled(spec: Spec, found: Measurements) -> tuple[str, ...]:
    """The deciding tables that have fallen silent. Their missing days would pass for zeros."""
    reached = found.calendar.reached
    if not (exposures := reached.get("data")):
        return ()
    tables = filter(None, (spec.metrics[name].table for name in spec.deciding))
    return tuple(
        name
        for name in dict.fromkeys(tables)
        if name in reached and (reached[name] or date.min) < exposures - _LAG
    )


def _missing_rows(table: str, found: Measurements) -> float:
    """Of the units first exposed after a table fell silent. A sparse one may rightly end early."""
    calendar = found.calendar
    last, daily = calendar.reached[table] or date.min, calendar.daily_units
    later = sum(units for day, units in daily.items() if day > last)
    return calendar.counted_rows[table] * later / max(sum(daily.values()) - later, 1)


def days_needed(spec: Spec, found: Measurements) -> dict[str, date]:
    """The day that each source must reach before the plan is complete."""
    closed = found.calendar.closed
    if not closed:
        return {}
    needs = {"data": closed}
    for name in spec.deciding:
        source = spec.metrics[name].table or "data"
        if spec.sources[source].time:
            last = found.calendar.window_ends.get(name, closed)
            needs[source] = max(needs.get(source, last), last)
    return needs


def _is_undated_and_full(spec: Spec, found: Measurements) -> bool:
    planned = spec.plan and spec.plan.units
    return bool(not spec.data.time and planned and sum(found.units.values()) >= planned)


def _is_due(spec: Spec, found: Measurements) -> bool:
    needs, as_of = days_needed(spec, found), found.calendar.as_of
    return _is_undated_and_full(spec, found) or bool(
        needs and as_of and as_of >= max(needs.values())
    )


def _waiting_for(spec: Spec, found: Measurements, horizon: Horizon) -> tuple[str, ...]:
    """The sources that have not reached the day that the plan needs of them."""
    if horizon.given or _is_undated_and_full(spec, found):
        return ()
    reached = found.calendar.reached
    return tuple(
        name
        for name, day in days_needed(spec, found).items()
        if (reached.get(name) or date.min) < day
    )
