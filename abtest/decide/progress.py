"""What a report says of the plan: how far along it is, and what its rule means."""

import math
from datetime import date, timedelta

from abtest.decide.pace import recent_rate
from abtest.decide.stopping import Stage, days_needed
from abtest.formatting import iso
from abtest.measure.measurements import Measurements
from abtest.result import Progress, Size
from abtest.spec.models import Plan, Spec

_CENTURY = 36_500


def progress_of(
    spec: Spec, measured: Measurements, stage: Stage, detectable: dict[str, Size]
) -> Progress | None:
    if not (plan := spec.plan):
        return None
    calendar = measured.calendar
    shares = [stage.units / plan.units] if plan.units else []
    if shares and stage.days and not stage.complete:
        shares = [min(shares[0], stage.days / max(plan.min_days, 1))]
    shares += [stage.days / ((plan.end - plan.first_day).days + 1)] if plan.end else []
    has_closed = calendar.closed and calendar.as_of and calendar.closed <= calendar.as_of
    expected = None if stage.complete else _expected_end(spec, plan, measured, stage)
    return Progress(
        start=plan.first_day.isoformat(),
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


def _expected_end(spec: Spec, plan: Plan, measured: Measurements, stage: Stage) -> date | None:
    """When enrolment should close, at the last week's rate, plus the longest deciding window."""
    calendar, ends = measured.calendar, [measured.calendar.closed or plan.end]
    if plan.units and calendar.daily_units and stage.units < plan.units:
        rate = recent_rate(calendar.daily_units)
        if rate and (to_go := (plan.units - stage.units) / rate) < _CENTURY:
            reached = max(calendar.daily_units) + timedelta(days=math.ceil(to_go))
            least = plan.first_day + timedelta(days=min(plan.min_days, _CENTURY) - 1)
            ends.append(max(reached, least))
    end = min(filter(None, ends), default=None)
    if end and calendar.as_of and end <= calendar.as_of:
        return max(days_needed(spec, measured).values(), default=end)
    longest = max(spec.window_days(name) for name in spec.deciding)
    return end and end + timedelta(days=longest)


def stopping_note(spec: Spec, stage: Stage, watched: bool) -> str:
    if watched:
        return (
            "An earlier report on this data was final, and there are now more units, so the data "
            "is being watched. Intervals are confidence sequences: wider, but valid however often "
            "they are read. A plan with units, on dated data, gives narrower ones. If the "
            "earlier look played no part in stopping, delete this report and run again."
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
