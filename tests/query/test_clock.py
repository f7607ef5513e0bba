"""The clock's integer SQL against Python's time zones."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pytest

from abtest.ingest.duckdb_dialect import DIALECT
from abtest.query.clock import DAY, HOUR, Clock, day_number, microseconds

EPOCH = datetime(1970, 1, 1)
# The days on which one of the zones below changes its clocks.
CHANGES = ["2026-03-08", "2026-03-29", "2026-04-05", "2026-09-06", "2026-10-04", "2026-10-25"]
MOMENTS = [
    datetime.fromisoformat(day) + quarter * timedelta(minutes=15)
    for day in CHANGES
    for quarter in range(-96, 96)
]


def instant(moment):
    return microseconds(moment.astimezone(UTC).replace(tzinfo=None) - EPOCH)


@pytest.mark.parametrize(
    "name", ["UTC", "Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe"]
)
def test_days_hours_and_wall_clock_times(name):
    clock, zone = Clock(DIALECT, name, date(2025, 1, 1), date(2028, 1, 1)), ZoneInfo(name)
    numbers = [microseconds(moment - EPOCH) for moment in MOMENTS]
    columns = [clock.from_local("t"), clock.day("t"), clock.floor("t", DAY, 1), clock.grain("t")]
    query = f"SELECT {', '.join(columns)} FROM (SELECT UNNEST(?) AS t)"
    answer = duckdb.connect().execute(query, [numbers]).fetchall()
    for moment, (from_local, day, next_midnight, grain) in zip(MOMENTS, answer, strict=True):
        local = moment.replace(tzinfo=UTC).astimezone(zone)
        assert from_local == instant(moment.replace(tzinfo=zone))
        assert day == day_number(local.date())
        assert next_midnight == instant(local.replace(hour=0, minute=0, fold=0) + timedelta(days=1))
        assert (grain >= HOUR) == (local.minute == 0)
