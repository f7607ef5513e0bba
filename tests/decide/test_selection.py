"""Variants that no longer hold the same people, or whose covariates the treatment moved."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import run_frame

SPEND = {"type": "mean", "value": "spend"}


@pytest.fixture
def frame():
    """No effect on spending. `adopted` is only keen users in B, and `mobile` is anyone."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(4000), "arm": list("AB") * 2000, "keen": random.random(4000)})
    frame["adopted"] = ((frame.arm == "A") | (frame.keen > 0.5)).astype(int)
    frame["mobile"], frame["day"] = random.integers(0, 2, 4000), "2026-03-02"
    return frame.assign(spend=50 * frame.keen + random.random(4000))


@pytest.mark.parametrize(("column", "decides"), [("adopted", False), ("mobile", True)])
def test_a_metric_decides_only_if_it_keeps_equal_shares(frame, column, decides):
    frame["known"] = frame.spend.where(frame[column] == 1)
    metrics = {
        "filtered": SPEND | {"per_unit": "max", "where": f"{column} = 1"},
        "dropped": {"type": "mean", "value": "known", "missing": "drop"},
    }
    result = run_frame(frame, metrics, {"unit": "id"})
    assert [each.comparisons["B"].decides for each in result.metrics.values()] == [decides] * 2
    assert result.recommendation.verdict == "inconclusive"


@pytest.mark.parametrize(("column", "status"), [("adopted", "fail"), ("mobile", "pass")])
def test_an_among_or_a_trigger_that_the_treatment_changes_fails(frame, column, status):
    among = run_frame(frame, {"m": SPEND | {"among": f"{column} = 1"}}, {"unit": "id"})
    assert among.checks["among"].status == status
    rows = frame.loc[frame[column] == 1, ["id", "day", "spend"]].to_dict("records")
    result = run_frame(
        frame[["id", "arm", "day"]],
        {"m": SPEND | {"table": "visits"}},
        {"unit": "id", "time": "day", "trigger": {"table": "visits"}},
        tables={"visits": {"rows": rows, "time": "day"}},
    )
    assert result.checks["trigger"].status == status
    comparison = result.metrics["m"].comparisons["B"]
    assert comparison.diluted_effect == pytest.approx(comparison.effect * frame[column].mean())


def test_a_covariate_that_the_treatment_moved_is_dropped_and_the_others_stay(frame):
    frame["sessions"] = frame.spend + 5 * (frame.arm == "B")
    result = run_frame(frame, {"m": SPEND | {"covariates": ["sessions", "keen"]}})
    adjustment = result.metrics["m"].adjustment
    assert (adjustment.unbalanced, list(adjustment.coefficients)) == (["sessions"], ["keen"])
    assert abs(result.metrics["m"].comparisons["B"].effect) < 0.05
    assert (
        result.checks["balance"].status == "warn" and "sessions" in result.checks["balance"].message
    )


@pytest.mark.parametrize(
    ("mixed", "paid_in_b", "decides"), [(180, 50, False), (2, 50, True), (180, 400, True)]
)
def test_units_left_out_of_an_uneven_split_carry_no_verdict(mixed, paid_in_b, decides):
    arms = [("A", 22_500, 1200), ("B", 2500, paid_in_b + 50)]
    frame = pd.concat(
        [pd.DataFrame({"arm": arm, "paid": np.arange(units) < paid}) for arm, units, paid in arms]
    )
    frame["id"] = range(len(frame))
    frame = pd.concat([frame, frame[5000 : 5000 + mixed].assign(arm="B")])
    variants = {"control": "A", "split": {"A": 9, "B": 1}}
    result = run_frame(frame, {"paid": {"type": "conversion"}}, {"unit": "id"}, variants=variants)
    assert result.metrics["paid"].comparisons["B"].decides == decides


def test_stray_labels_are_named(frame):
    frame.loc[:1, "arm"] = "undefined"
    check = run_frame(frame, {"m": SPEND}).checks["sample_ratio"]
    assert check.status == "warn" and '2 rows labelled "undefined"' in check.message
