"""The day that a source has reached, which a few rows from a wrong clock must not move."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

_FEW_ROWS, _SMALL_SHARE = 3, 0.05
_CLIFF = 0.05
"""Rows that come at under this share of the earlier rate are not the same feed going on."""
_TELLING_ROWS = 7
"""So many rows are missing by chance once in a thousand times."""
_LEAST_DAYS, _MOST_DAYS = 3, 14


class LastDay(NamedTuple):
    reached: date
    latest: date
    """The last day with any row."""
    isolated_rows: float = 0
    """Those after `reached`."""


def last_day(rows_by_day: Mapping[date, float]) -> LastDay | None:
    rows = {day.toordinal(): amount for day, amount in sorted(rows_by_day.items()) if amount}
    if not rows:
        return LastDay(max(rows_by_day), max(rows_by_day)) if rows_by_day else None
    days, total = list(rows), sum(rows.values())
    latest, later = max(rows_by_day), total
    for index, day in enumerate(days[:-1]):
        later -= rows[day]
        is_few = later <= max(_FEW_ROWS, _SMALL_SHARE * total) and later < total / 2
        is_cliff = is_few and days[-1] > day + 1 and _falls_off(rows, day, days[index + 1])
        if is_cliff and not _trickles_after_a_burst(rows, day):
            return LastDay(date.fromordinal(day), latest, later)
    return LastDay(latest, latest)


def _falls_off(rows: dict[int, float], day: int, next_day: int) -> bool:
    ahead = max(next_day - day, _LEAST_DAYS)
    behind = min(ahead, _MOST_DAYS)
    rate = sum(rows.get(day - back, 0) for back in range(behind)) / behind
    seen = sum(rows.get(later, 0) for later in range(next_day, day + ahead + 1))
    return rate * ahead >= _TELLING_ROWS and seen <= _CLIFF * rate * ahead


def _trickles_after_a_burst(rows: dict[int, float], day: int) -> bool:
    """As after a mailing. A day or two set no rate for the feed to fall short of."""
    week_after = [rows[later] for later in range(day + 1, day + 8) if later in rows]
    if len(week_after) < _LEAST_DAYS:
        return False
    busy_days = sum(_CLIFF * rows.get(day - back, 0) >= min(week_after) for back in range(7))
    return busy_days < _LEAST_DAYS
