"""Where an experiment stands in its plan, and so what a look at it may conclude."""

import math
from datetime import date, timedelta
from typing import NamedTuple

from abtest.formatting import iso
from abtest.measure.measurements import Horizon, Measurements, Slice
from abtest.result import Progress, Size, Stopping
from abtest.spec.models import Plan, Spec
from abtest.stats.boundaries import TUNED_UNITS, Anytime, Boundary, Sequential, SingleLook

EARLY_HARM_SHARE = 0.25
"""Of alpha, for stopping a fixed plan early. The last look needs nearly all of it."""
_RATE_DAYS = 7
_LAG = timedelta(days=2)
"""How far a table may trail the exposures before an early `ship` waits for it."""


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


def stage_of(spec: Spec, found: Measurements, horizon: Horizon, watched: bool) -> Stage:
    plan, calendar, units = spec.plan, found.calendar, sum(found.units.values())
    if not plan:
        rule: Stopping = "anytime" if watched else "fixed"
        return Stage(rule, not watched, True, watched, units, days=len(calendar.daily_units))
    rule = "anytime" if watched else plan.rule
    days = _days(plan, found)
    waiting = _waiting_for(spec, found, horizon)
    complete = not watched and not waiting and _is_due(spec, found)
    # Undated data cannot show its days, so the calendar has to.
    is_long_undated = not calendar.as_of and (
        horizon.last_day or date.min
    ) >= plan.start + timedelta(days=min(plan.min_days, 36_500) - 1)
    # A launch that slipped has not had its days, though the calendar has. One row may sum up many.
    first = plan.start if spec.data.count else min(calendar.daily_units, default=plan.start)
    is_long = days - max((first - plan.start).days, 0) >= plan.min_days or is_long_undated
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
    return max((last - plan.start).days + 1, 0) if last else 0


def _stalled(spec: Spec, found: Measurements) -> tuple[str, ...]:
    """The deciding tables that have fallen silent. Their missing days would pass for zeros."""
    reached = found.calendar.reached
    if not (exposures := reached.get("data")):
        return ()
    tables = filter(None, (spec.metrics[name].table for name in spec.deciding))
    return tuple(
        name
        for name in tables
        if name in reached and (reached[name] or date.min) < exposures - _LAG
    )


def _needs(spec: Spec, found: Measurements) -> dict[str, date]:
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
    needs, as_of = _needs(spec, found), found.calendar.as_of
    return _is_undated_and_full(spec, found) or bool(
        needs and as_of and as_of >= max(needs.values())
    )


def _waiting_for(spec: Spec, found: Measurements, horizon: Horizon) -> tuple[str, ...]:
    """The sources that have not reached the day that the plan needs of them."""
    if horizon.given or _is_undated_and_full(spec, found):
        return ()
    reached = found.calendar.reached
    return tuple(
        name for name, day in _needs(spec, found).items() if (reached.get(name) or date.min) < day
    )


def progress_of(
    spec: Spec, found: Measurements, stage: Stage, detectable: dict[str, Size]
) -> Progress | None:
    if not (plan := spec.plan):
        return None
    calendar = found.calendar
    shares = [stage.units / plan.units] if plan.units else []
    shares += [stage.days / ((plan.end - plan.start).days + 1)] if plan.end else []
    has_closed = calendar.closed and calendar.as_of and calendar.closed <= calendar.as_of
    expected = None if stage.complete else _expected_end(spec, plan, found, stage)
    return Progress(
        start=plan.start.isoformat(),
        end=iso(plan.end),
        planned_units=plan.units,
        units=round(stage.units),
        days=stage.days,
        share=min(max(shares), 1.0) if shares else None,
        started=stage.units > 0,
        complete=stage.complete,
        enrolment_closed=iso(calendar.closed if has_closed else None),
        expected_end=iso(expected),
        waiting_for=list(stage.waiting_for),
        detectable=detectable,
    )


def _expected_end(spec: Spec, plan: Plan, found: Measurements, stage: Stage) -> date | None:
    """When enrolment should close, at the last week's rate, plus the longest deciding window."""
    calendar, ends = found.calendar, [found.calendar.closed or plan.end]
    if plan.units and calendar.daily_units and stage.units < plan.units:
        last = max(calendar.daily_units)
        days = min(_RATE_DAYS, (last - min(calendar.daily_units)).days + 1)
        recent = sum(
            units for day, units in calendar.daily_units.items() if (last - day).days < days
        )
        if recent and (to_go := (plan.units - stage.units) * days / recent) < 36_500:
            ends.append(last + timedelta(days=math.ceil(to_go)))
    end = min(filter(None, ends), default=None)
    if end and calendar.as_of and end <= calendar.as_of:
        return max(_needs(spec, found).values())
    windows = filter(None, (spec.metrics[name].window for name in spec.deciding))
    longest = math.ceil(max(windows, default=timedelta()) / timedelta(days=1))
    return end and end + timedelta(days=longest)


def stopping_note(spec: Spec, stage: Stage, watched: bool) -> str:
    if watched:
        return (
            "An earlier report on this data was final, and there are now more units, so the data "
            "is being watched. Intervals are confidence sequences: wider, but valid however often "
            "they are read. A `plan` with `units` and `data.time` gives narrower ones."
        )
    if not spec.plan:
        return "There is no plan, so this is taken to be one look at finished data."
    if stage.rule == "anytime":
        return (
            "Intervals are confidence sequences. They are wider than a single look's, so that "
            "they stay valid however often they are read and whenever the experiment stops."
        )
    if stage.rule == "sequential":
        return (
            "Intervals and p-values allow for a look every day. They start much wider than a "
            "single look's, and are only a little wider once the planned units are reached."
        )
    if stage.complete:
        return "The plan is complete, and this is its one deciding look."
    return (
        "Nothing ships before the plan is complete. Until then, intervals are confidence "
        "sequences, wider than the final ones, so that only clear harm stops the experiment."
    )
