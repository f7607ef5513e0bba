"""The generated SQL against the rules from rows to units, applied one row at a time."""

import statistics
from datetime import datetime, timedelta

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import abtest

START, WINDOW = datetime(2026, 3, 2, 6), timedelta(days=1)
ROLL_UPS = {"sum": sum, "count": len, "mean": statistics.mean, "max": max, "min": min}

# Few users and half days, so that ties, repeats and a window's exact edges are common.
times = st.integers(0, 6).map(lambda it: START + it * timedelta(hours=12))
users = st.integers(0, 11)
exposure_logs = st.lists(
    st.tuples(users, st.integers(0, 14), times, st.booleans()), min_size=8, max_size=30
)
event_logs = st.lists(
    st.tuples(users, times, st.sampled_from([None, 0, 1, 2.5, -4]), st.sampled_from("xxy")),
    min_size=8,
    max_size=40,
)


def first_exposures(exposures):
    units = {}
    for user in {row["user"] for row in exposures}:
        seen = [row for row in exposures if row["user"] == user and row["human"]]
        if len({row["arm"] for row in seen}) == 1:
            units[user] = seen[0]["arm"], min(row["at"] for row in seen)
    return units


def value_of(metric, rows):
    """None for a unit that is left out."""
    amounts = [row["amount"] for row in rows]
    if metric["missing"] == "zero":
        amounts = [amount or 0 for amount in amounts]
    elif not (amounts := [it for it in amounts if it is not None]) and rows:
        return None
    if not amounts:
        return 0 if metric["per_unit"] in ("sum", "count") else None
    return ROLL_UPS[metric["per_unit"]](amounts)


def reference(exposures, events, metric):
    last = max(row["at"] for row in events + [row for row in exposures if row["human"]])
    end = datetime.combine(last.date() + timedelta(days=1), datetime.min.time())
    groups = {arm: {"units": 0, "pending": 0, "values": [], "any": []} for arm in "AB"}
    for user, (arm, exposed) in first_exposures(exposures).items():
        group, until = groups[arm], exposed + WINDOW if "window" in metric else end
        group["units"] += 1
        if until > end:
            group["pending"] += 1
            continue
        rows = [row for row in events if row["user"] == user and exposed <= row["at"] < until]
        rows = [row for row in rows if "where" not in metric or row["kind"] == "x"]
        group["any"].append(bool(rows))
        group["values"] += [it for it in [value_of(metric, rows)] if it is not None]
    return groups


@settings(max_examples=120)
@given(
    exposure_logs,
    event_logs,
    st.sampled_from(list(ROLL_UPS)),
    st.sampled_from(["zero", "drop"]),
    st.sampled_from([{}, {"window": "1d"}]),
    st.sampled_from([{}, {"where": "kind = 'x'"}]),
)
def test_event_logs(exposures, events, per_unit, missing, window, where):
    exposures = [
        {
            "user": user,
            "arm": "AB"[(user + (stray == 14)) % 2],
            "at": at,
            "human": human or user < 9,
        }
        for user, stray, at, human in exposures
    ]
    events = [dict(zip(("user", "at", "amount", "kind"), row, strict=True)) for row in events]
    units = first_exposures(exposures)
    assume({arm for arm, _ in units.values()} == {"A", "B"})
    assume(any(row["user"] in units and row["amount"] is not None for row in events))
    shared = {"table": "events", **window, **where}
    mean = {"type": "mean", "value": "amount", "per_unit": per_unit, "missing": missing, **shared}
    spec = {
        "data": {
            "rows": exposures,
            "unit": "user",
            "variant": "arm",
            "time": "at",
            "where": "human",
        },
        "tables": {"events": {"rows": events, "time": "at"}},
        "variants": {"control": "A"},
        "metrics": {"spent": mean, "acted": {"type": "conversion", **shared}},
    }
    result = abtest.run(spec)
    for arm, expected in reference(exposures, events, mean).items():
        assert result.units[arm] == expected["units"]
        for name, values in (("spent", expected["values"]), ("acted", expected["any"])):
            group = result.metrics[name].groups[arm]
            assert (group.n, group.pending) == (len(values), expected["pending"])
            assert group.value == (pytest.approx(statistics.mean(values)) if values else None)
            assert len(values) < 2 or group.sd == pytest.approx(statistics.stdev(values))
