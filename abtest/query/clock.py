"""Times as microseconds and days as numbers, in the plan's time zone.

Engines disagree on zones and date arithmetic. Integers and a CASE over the zone's few changes of
offset mean the same on all of them.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import pairwise

from abtest.query.dialect import Dialect
from abtest.zones import time_zone

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BIAS_DAYS = 40_000  # Keeps every time since 1900 positive, so that division rounds down.

EARLIEST = -25_567 * DAY
LATEST = 376_200 * DAY
UNREADABLE = EARLIEST - DAY
"""Stands for a cell that is no time between the years 1900 and 2999."""


def day_number(day: date) -> int:
    return (day - _EPOCH.date()).days


def day_of_number(number: int) -> date:
    return _EPOCH.date() + timedelta(days=int(number))


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


@dataclass(frozen=True)
class Clock:
    """Offsets are exact from `first` to `last`, and outside them stay as they were there."""

    dialect: Dialect
    zone: str = "UTC"
    first: date = date(2000, 1, 1)
    last: date = date(2000, 1, 1)

    def instant(self, moment: datetime) -> int:
        return microseconds(moment.replace(tzinfo=moment.tzinfo or time_zone(self.zone)) - _EPOCH)

    def end_of(self, day: date) -> int:
        return self.start_of(day + timedelta(days=1))

    def start_of(self, day: date) -> int:
        return self.instant(datetime.combine(day, time()))

    def date_of(self, instant: int) -> date:
        return (_EPOCH + timedelta(microseconds=instant)).astimezone(time_zone(self.zone)).date()

    def from_local(self, local: str) -> str:
        """A wall-clock time that happens twice, or never, takes the offset before the change."""
        starts = [at + max(before, after) for at, before, after in self._changes]
        return self._shifted(local, "-", starts)

    def to_local(self, instant: str) -> str:
        return self._shifted(instant, "+", [at for at, _, _ in self._changes])

    def day(self, instant: str) -> str:
        biased = f"({self.to_local(instant)} + {_BIAS_DAYS * DAY})"
        return f"({self.dialect.whole_division(biased, DAY)} - {_BIAS_DAYS})"

    def floor(self, instant: str, grain: int, days: int = 0) -> str:
        """The start of the instant's second, minute or hour; or of its day, and `days` later."""
        if grain == DAY:
            return self.from_local(f"(({self.day(instant)} + {days}) * {DAY})")
        return f"({instant} - {self.dialect.remainder(self.to_local(instant), grain)})"

    def grain(self, instant: str) -> str:
        """The largest of a day, an hour, a minute, a second and 1 that divides the time."""
        local, remainder = self.to_local(instant), self.dialect.remainder
        steps = pairwise((1, SECOND, MINUTE, HOUR, DAY))
        whens = " ".join(f"WHEN {remainder(local, more)} <> 0 THEN {less}" for less, more in steps)
        return f"CASE {whens} ELSE {DAY} END"

    def _shifted(self, moment: str, sign: str, starts: list[int]) -> str:
        if not self._changes:
            offset = self._offset(self.end_of(self.first))
            return f"({moment} {sign} {offset})" if offset else moment
        branches = " ".join(
            f"WHEN {moment} < {start} THEN {before}"
            for start, (_, before, _) in zip(starts, self._changes, strict=True)
        )
        return f"({moment} {sign} CASE {branches} ELSE {self._changes[-1][2]} END)"

    def _offset(self, instant: int) -> int:
        moment = (_EPOCH + timedelta(microseconds=instant)).astimezone(time_zone(self.zone))
        return microseconds(moment.utcoffset() or timedelta())

    @cached_property
    def _changes(self) -> list[tuple[int, int, int]]:
        """When the offset changes, with the offsets before and after."""
        return [] if self.zone == "UTC" else list(self._find_changes())

    def _find_changes(self) -> Iterator[tuple[int, int, int]]:
        for day in range(day_number(self.first), day_number(self.last)):
            moments = range(day * DAY, (day + 1) * DAY + 1, SECOND)
            before, after = self._offset(moments[0]), self._offset(moments[-1])
            if before != after:
                change = bisect_left(moments, True, key=lambda at: self._offset(at) != before)
                yield moments[change], before, after
