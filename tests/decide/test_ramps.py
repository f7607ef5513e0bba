"""A split that changes while the conversion rate doubles."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.helpers import run_frame, write

RATE = {"m": {"type": "conversion", "conversions": "k"}}
DATA = {"count": "n", "time": "day"}
TENTH, HALF = {"A": 4500, "B": 500}, {"A": 2500, "B": 2500}


def weeks(*splits, **lifts):
    rows = [
        {"day": pd.Timestamp("2026-03-02") + pd.Timedelta(days=7 * week + day), "arm": arm}
        | {
            "n": units,
            "k": round(units * 0.04 * (week + 1) * lifts.get(arm, 1)),
            "place": "pq"[day % 2],
        }
        for week, split in enumerate(splits)
        for day in range(7)
        for arm, units in split.items()
    ]
    return pd.DataFrame(rows)


def phases(*splits):
    starts = ("2026-03-02", "2026-03-09")
    listed = [{"start": start, "split": split} for start, split in zip(starts, splits, strict=True)]
    return {"control": "A", "phases": listed}


DECLARED = {"variants": phases(TENTH, HALF)}
WAIVED = {"variants": {"control": "A", "split": {"A": 7, "B": 3}}, "waive": {"balance": "Ramped."}}


@pytest.mark.parametrize("keys", [DECLARED, WAIVED])
def test_a_ramp_is_no_effect_anywhere_in_the_report(keys):
    result = run_frame(weeks(TENTH, HALF), RATE, DATA, segments="place", **keys)
    metric = result.metrics["m"]
    whole = metric.comparisons["B"]
    effects = [part.comparisons["B"].effect for part in metric.segments["place"].values()]
    effects += [whole.effect, *(point.effect for point in whole.timeline)]
    assert effects == pytest.approx([0] * 17, abs=1e-12)
    assert metric.groups["B"].value > 1.25 * metric.groups["A"].value
    assert result.recommendation.verdict == "inconclusive"


@pytest.mark.parametrize(
    "keys", [DECLARED, WAIVED, DECLARED | {"plan": {"start": "2026-03-02", "units": 90_000}}]
)
def test_a_real_gain_ships_under_a_ramp(keys):
    result = run_frame(weeks(TENTH, HALF, B=1.25), RATE, DATA, **keys)
    assert result.metrics["m"].comparisons["B"].lift == pytest.approx(0.25)
    assert result.recommendation.verdict == "ship"


def test_a_waiver_that_is_not_needed_changes_nothing():
    frame = weeks(HALF, HALF, B=1.05)
    plain, waived = (run_frame(frame, RATE, DATA, waive=each) for each in ({}, {"balance": "x"}))
    assert waived.metrics == plain.metrics


def test_each_phase_is_held_to_its_own_split():
    result = run_frame(weeks(TENTH, HALF), RATE, DATA, variants=phases(TENTH, {"A": 55, "B": 45}))
    assert result.checks["sample_ratio"].status == "fail"
    assert (
        "2026-03-09, the units are split 50% / 50% between A and B"
        in result.checks["sample_ratio"].message
    )


def test_variants_that_join_or_leave_meet_only_their_own_days():
    splits = {"A": 5000, "B": 5000}, {"A": 5000, "C": 5000}
    result = run_frame(weeks(*splits, B=1.5, C=1.1), RATE, DATA, variants=phases(*splits))
    lifts = [comparison.lift for comparison in result.metrics["m"].comparisons.values()]
    assert lifts == pytest.approx([0.5, 0.1])
    # C's own rate is the highest, but only because of its week.
    assert (result.recommendation.verdict, result.recommendation.variant) == ("ship", "B")


def test_what_differs_between_phases_is_no_imbalance():
    random = np.random.default_rng(0)
    frame = weeks({"A": 180, "B": 20}, {"A": 100, "B": 100})
    frame = frame.loc[frame.index.repeat(frame.n)].reset_index(drop=True)
    is_late = frame.day >= "2026-03-09"
    frame["before"], frame["place"] = random.normal(is_late, 1), np.where(is_late, "p", "q")
    frame["x"] = frame.before + random.normal(9, 1, len(frame))
    metrics = {"x": {"type": "mean", "covariates": "before"}}
    result = run_frame(frame, metrics, {"time": "day"}, segments="place", **DECLARED)
    assert result.checks["balance"].status == "pass"
    assert list(result.metrics["x"].adjustment.coefficients) == ["before"]


def test_planning_counts_the_ramp(cli):
    def needed(variants):
        metrics = {"m": {"type": "mean", "mde": "2%"}}
        spec = {"data": {"variant": "arm", "time": "day"}, "variants": variants, "metrics": metrics}
        flags = "--baseline=10", "--sd=10", "--daily-units=5000", "--json"
        status, text = cli("plan", write("spec.yaml", yaml.safe_dump(spec)), *flags)
        assert status == 0, text
        return json.loads(text)["metrics"]["m"]["units"]

    # The first week's 35,000 units are worth 4 x 0.9 x 0.1 of as many on an even split.
    extra = needed(phases(TENTH, HALF)) - needed({"control": "A", "split": HALF})
    assert extra == pytest.approx(35_000 * 0.64, abs=10)


def test_planning_counts_covariates_and_calibration_takes_phases(cli):
    random = np.random.default_rng(1)
    frame = weeks({"A": 180, "B": 20}, {"A": 100, "B": 100})
    frame = frame.loc[frame.index.repeat(frame.n)]
    before = random.normal(size=len(frame))
    frame.assign(before=before, x=before + random.normal(9, 1, len(frame))).to_csv("d.csv")
    mean = {"type": "mean", "value": "x", "mde": "1%"}
    metrics = {"plain": mean, "adjusted": mean | {"covariates": "before"}}
    data = {"path": "d.csv", "variant": "arm", "time": "day"}
    write("spec.yaml", yaml.safe_dump({"data": data, "metrics": metrics} | DECLARED))
    plans = json.loads(cli("plan", "spec.yaml", "--daily-units=1", "--json")[1])["metrics"]
    assert plans["adjusted"]["variance_removed"] == pytest.approx(0.5, abs=0.04)
    assert plans["adjusted"]["units"] / plans["plain"]["units"] == pytest.approx(0.5, abs=0.04)
    calibrated = json.loads(cli("calibrate", "spec.yaml", "--splits=200", "--json")[1])["metrics"]
    assert [metric["status"] for metric in calibrated.values()] == ["ok", "ok"]
