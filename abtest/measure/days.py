"""A source's rows, counted by day."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from abtest.ingest.source import TypedSource
from abtest.query import clock

_ROWS_THAT_PROVE = {clock.DAY: 1, clock.HOUR: 100, clock.MINUTE: 10, clock.SECOND: 10, 1: 0}
"""A few times may be round by chance, or by hand."""


class DayCount(NamedTuple):
    day: date | None
    grain: int
    is_kept: bool
    rows: float


def day_or_none(source: TypedSource, number: float | None) -> date | None:
    """None for rows with no time, or one that cannot be read."""
    if not source.time or number is None:
        return None
    is_readable = clock.EARLIEST <= number * clock.DAY <= clock.LATEST
    return clock.day_of_number(int(number)) if is_readable else None


def grain_of(counts: Iterable[DayCount]) -> int:
    """What every time is a whole multiple of. Data frames store dates as midnights."""
    kept = [count for count in counts if count.is_kept]
    finest, rows = min((it.grain for it in kept), default=1), sum(it.rows for it in kept)
    return next(it for it, least in _ROWS_THAT_PROVE.items() if it <= finest and rows >= least)


def rows_by_day(counts: Iterable[DayCount]) -> dict[date, float]:
    totals: Counter[date] = Counter()
    for count in counts:
        if count.day and count.is_kept:
            totals[count.day] += round(count.rows)
    return dict(totals)
