"""How much of a plan's information is in, judged from how its units have come so far."""

import math
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from abtest.measure.measurements import Calendar
from abtest.spec.models import Plan, Spec

_RATE_DAYS = 7


class Pace(NamedTuple):
    final_units: float | None = None
    """More than the planned units, if those come before `min_days` is over."""
    step: float = 0.0
    """The share of the final units that a day brings."""
    share_of_days: float = 1.0
    """Of the days until the plan is complete."""

    def fraction(self, units: float, efficiency: float, is_growing: bool) -> float:
        """The units still to come are counted in full, which errs on the side of a high bound."""
        if not self.final_units:
            return self.share_of_days
        worth, to_come = units * efficiency, max(self.final_units - units, 0.0)
        fraction = worth / (worth + to_come) if worth else 0.0
        return fraction * self.share_of_days if is_growing else fraction


def pace_of(spec: Spec, plan: Plan, calendar: Calendar, day: date | None, units: float) -> Pace:
    """From what was known on `day`."""
    daily = {each: count for each, count in calendar.daily_units.items() if day and each <= day}
    if not (day and daily):
        return Pace(plan.units)
    elapsed = (day - plan.first_day).days + 1
    most_days = (plan.end - plan.first_day).days + 1 if plan.end else math.inf
    final_units, enrolment_days = float(max(plan.units or 0, units)), most_days
    if calendar.closed and calendar.closed <= day:
        enrolment_days = (calendar.closed - plan.first_day).days + 1
    elif plan.units:
        least_days = min(plan.min_days, most_days)
        daily_mean = units / ((day - min(daily)).days + 1)
        final_units = max(final_units, units + daily_mean * (least_days - elapsed))
        # Traffic that is falling off will take longer than its last week suggests.
        rate = min(recent_rate(daily), daily[max(daily)])
        to_go = max(plan.units - units, 0) / rate if rate else math.inf
        enrolment_days = min(max(elapsed + to_go, least_days), most_days)
    longest = max((spec.window_days(name) for name in spec.deciding), default=0)
    share = min(elapsed / (enrolment_days + longest), 1.0)
    if not plan.units:
        return Pace(share_of_days=share if plan.end else 1.0)
    step = min(daily[max(daily)], sum(daily.values()) / len(daily)) / final_units
    return Pace(final_units, 0.0 if spec.data.cluster else step, share)


def recent_rate(daily: Mapping[date, float]) -> float:
    """Units a day over the last week that had any."""
    last = max(daily)
    days = min(_RATE_DAYS, (last - min(daily)).days + 1)
    return sum(units for day, units in daily.items() if (last - day).days < days) / days
