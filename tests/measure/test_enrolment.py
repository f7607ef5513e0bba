import pandas as pd
import pytest

import abtest
from tests.helpers import refusal, run_frame

METRICS = {"m": {"type": "conversion"}}


def exposures(*further):
    rows = [(it, it // 2, "AB"[it // 2 % 2], "2026-03-02 10:00") for it in range(400)]
    frame = pd.DataFrame([*rows, *further], columns=["user", "store", "arm", "at"])
    return frame.assign(m=frame.user % 3 == 0)


@pytest.mark.parametrize(
    ("at", "units"),
    [
        ("2026-03-02 10:01", {"A": 200, "B": 200}),
        ("2026-03-02 09:59", {"A": 199, "B": 201}),
        ("2026-03-02 10:00", {"A": 199, "B": 200}),
    ],
)
def test_a_unit_stays_in_its_first_variant_unless_two_came_at_once(at, units):
    frame = exposures((0, 0, "B", at))
    assert run_frame(frame, METRICS, {"unit": "user", "time": "at"}).units == units
    assert run_frame(frame, METRICS, {"unit": "user"}).units == {"A": 199, "B": 200}


@pytest.mark.parametrize("unit", [{}, {"unit": "user"}])
def test_a_cluster_stays_whole_in_its_first_variant(unit):
    frame, data = exposures((400, 0, "B", "2026-03-03 10:00")), {"cluster": "store", **unit}
    assert run_frame(frame, METRICS, data | {"time": "at"}).units == {"A": 201, "B": 200}
    assert run_frame(frame, METRICS, data).units == {"A": 198, "B": 200}


def test_a_variant_from_before_the_plan_is_not_the_first():
    frame = exposures((0, 0, "B", "2026-03-02 08:59"))
    plan = {"start": "2026-03-02 09:00", "timezone": "Asia/Tokyo"}
    result = run_frame(frame, METRICS, {"unit": "user", "time": "at"}, plan=plan)
    assert result.units == {"A": 200, "B": 200}
    assert result.checks["multiple_variants"].status == "pass"


def daily_spec(**keys):
    data = {"variant": "arm", "unit": "user", "time": "at"}
    return {"data": data, "variants": {"control": "A"}, "metrics": METRICS, **keys}


@pytest.fixture
def daily():
    """A hundred units a day, of which B's clearly convert more."""
    frame = pd.DataFrame({"user": range(3000), "arm": [*"AB"] * 1500})
    frame["at"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(frame.user // 100, "D")
    return frame.assign(m=frame.user // 2 % 10 < frame.arm.map({"A": 2, "B": 8}))


@pytest.mark.parametrize(
    ("keys", "days"),
    [
        ({"units": 200, "min_days": 14}, 14),
        ({"units": 200}, 7),
        ({"units": 200, "min_days": 0}, 2),
        ({"units": 1650, "min_days": 14}, 17),
        ({"units": 200, "min_days": 14, "end": "2026-03-10"}, 10),
        ({"units": 200, "min_days": 14, "start": "2026-02-20"}, 14),
    ],
)
def test_enrolment_stays_open_for_the_units_and_the_days(daily, keys, days):
    spec = daily_spec(plan={"start": "2026-03-01", **keys})
    result = abtest.run(spec, daily)
    assert result.units["A"] == 50 * days and result.recommendation.verdict == "ship"
    if days <= keys.get("min_days", 7):
        earlier = abtest.run(spec, daily, as_of=f"2026-03-{days - 1:02}")
        assert earlier.recommendation.verdict == "keep_running"


def test_a_ramp_that_has_not_begun_is_named(daily):
    phases = [{"start": "2026-05-01", "split": {"A": 1, "B": 1}}]
    spec = daily_spec(variants={"control": "A", "phases": phases})
    assert refusal(spec, daily).startswith("variants.phases.0.start: is after the last row")
