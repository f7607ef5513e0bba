"""The dates that a result stands on, and what a reader should know of them."""

from datetime import date

from abtest.engines.session import Session
from abtest.formatting import count
from abtest.measure.census import Census
from abtest.measure.measurements import Calendar, Horizon
from abtest.measure.scanning import Scanned
from abtest.quality.last_day import LastDay
from abtest.query import clock

_GRAINS = {clock.SECOND: "second", clock.MINUTE: "minute", clock.HOUR: "hour"}


def calendar_of(
    session: Session, census: Census, scanned: Scanned | None, horizon: Horizon
) -> Calendar:
    closed = census.times.profile.closed
    reached = {name: last and last.reached for name, last in census.last_days.items()}
    latest = max((last.latest for last in census.last_days.values() if last), default=None)
    calendar = Calendar(max(filter(None, reached.values()), default=None), closed, reached)
    if scanned:
        tables = {name: joined for name, joined in scanned.joined.items() if name != "data"}
        calendar.counted_rows = {name: joined.counted_rows for name, joined in tables.items()}
        calendar.empty_tables = [name for name, joined in tables.items() if joined.is_empty]
        for name, query in scanned.queries.window_ends.items():
            if ends := [end for end in session.fetch(query)[0] if end is not None]:
                calendar.window_ends[name] = census.times.clock.date_of(max(ends) - 1)
    if horizon.given:
        calendar.as_of = horizon.last_day
        return calendar
    # No later day can change a complete plan, so its report holds still as the log grows.
    last_needed = _last_needed(calendar)
    if calendar.as_of and calendar.as_of >= last_needed:
        calendar.as_of = last_needed
        calendar.reached = {name: day and min(day, last_needed) for name, day in reached.items()}
    if latest != calendar.as_of and _late_rows(census, calendar):
        calendar.read_until = latest
    return calendar


def notes_on_times(census: Census, calendar: Calendar) -> list[str]:
    times = census.times
    notes = [
        f"{name} has {count(round(last.isolated_rows), 'isolated row')} dated after "
        f"{last.reached}, up to {last.latest}, as from a wrong clock. They close no window."
        for name, last in _late_rows(census, calendar).items()
    ]
    notes += [
        f"No unit is in {name}, so `exclude` left nobody out by it."
        for name in times.inputs.spec.data.exclude
        if name in calendar.empty_tables
    ]
    measured = dict.fromkeys(it.source for it in times.inputs.features if it.source != "data")
    for name in measured if times.inputs.data.time else ():
        grain = times.profile.grains.get(name, 1)
        if grain > max(times.profile.grains.get("data", 1), clock.SECOND) and grain in _GRAINS:
            notes.append(
                f"{name} has times to the {_GRAINS[grain]}, so a row in the same {_GRAINS[grain]} "
                "as the exposure is taken to follow it."
            )
    for name, needs in times.inputs.needs.items():
        if needs.steps and times.grain(*(it.source for it in needs.steps.values())) == clock.DAY:
            notes.append(
                f"{name} has dates only, so steps on the same day are taken to be in order."
            )
    return notes


def _late_rows(census: Census, calendar: Calendar) -> dict[str, LastDay]:
    """Past the last day that a plan needs, such rows no longer matter."""
    return {
        name: last
        for name, last in census.last_days.items()
        if last and last.isolated_rows and last.reached < _last_needed(calendar)
    }


def _last_needed(calendar: Calendar) -> date:
    return max([calendar.closed, *calendar.window_ends.values()]) if calendar.closed else date.max
