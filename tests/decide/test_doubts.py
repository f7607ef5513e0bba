"""Data on which a test's p-value is too bold, or on which harm could slip by unseen."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abtest
from tests.helpers import run_frame

WON = {"type": "conversion"}
RATIO = {"type": "ratio", "numerator": "x", "denominator": "n"}


@pytest.fixture
def frame():
    """B clearly wins on `won`."""
    frame = pd.DataFrame({"id": range(4000), "arm": list("AB") * 2000})
    frame["day"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(frame.id // 400, "D")
    frame["noise"] = np.random.default_rng(0).normal(size=4000)
    return frame.assign(won=frame.id // 2 % 10 < np.where(frame.arm == "B", 6, 3))


def verdict(*arguments, **keys):
    return run_frame(*arguments, **keys).recommendation.verdict


def test_a_ratio_that_a_few_units_carry_does_not_decide(frame):
    frame["n"] = frame.id.isin([0, 1, 3]).astype(int)
    frame["x"] = frame.id.map({0: 10, 1: 50, 3: 51}).fillna(0)
    assert verdict(frame, {"m": RATIO}) == "inconclusive"


def test_a_few_large_clusters_raise_no_false_alarms():
    random, decided = np.random.default_rng(1), 0
    store = np.repeat(np.arange(60), [600, 600, *[5] * 58])
    for _ in range(30):
        x = random.normal(10, 1, 60)[store] + random.normal(0, 1, len(store))
        frame = pd.DataFrame({"store": store, "arm": np.where(store % 2, "A", "B"), "x": x})
        decided += verdict(frame, {"x": {"type": "mean"}}, {"cluster": "store"}) != "inconclusive"
    assert decided <= 2


def test_an_adjusted_test_of_a_handful_of_conversions_does_not_decide(frame):
    frame["won"] = frame.id.isin([1, 3, 5, 7, 9])
    assert verdict(frame, {"won": WON | {"covariates": "noise"}}) == "inconclusive"


def test_overwhelming_harm_decides_despite_skew():
    random = np.random.default_rng(2)
    frame = pd.DataFrame({"arm": ["A"] * 9000 + ["B"] * 1000, "n": 1})
    frame["x"] = random.lognormal(3, 1.5, 10_000) * np.where(frame.arm == "B", 0.2, 1)
    variants = {"control": "A", "split": {"A": 9, "B": 1}}
    assert verdict(frame, {"m": RATIO}, variants=variants) == "do_not_ship"


def test_a_loss_that_cannot_be_tested_blocks_a_ship(frame):
    frame["x"] = np.where(frame.arm == "B", 1, 5)
    advice = run_frame(frame, {"won": WON, "x": {"type": "mean"}}).recommendation
    assert advice.verdict == "inconclusive" and "harm to x is not ruled out" in advice.reasons[0]


def test_a_missed_target_is_harm(frame):
    frame["ok"] = (frame.arm == "A") | frame.won
    assert verdict(frame, {"won": WON, "ok": WON | {"target": "99%"}}) == "do_not_ship"
    guarded = {"won": WON | {"target": "30%"}, "ok": WON | {"role": "guardrail"}}
    assert verdict(frame, guarded) == "do_not_ship"


def test_a_guardrail_with_no_events_passes_an_absolute_margin(frame):
    crash = WON | {"role": "guardrail", "better": "lower"}
    for margin, expected in (("1pp", "ship"), ("0.1pp", "inconclusive")):
        metrics = {"won": WON, "crash": crash | {"margin": margin}}
        assert verdict(frame.assign(crash=0), metrics) == expected


def test_a_rare_category_is_not_pooled_into_a_common_one():
    frame = pd.DataFrame({"arm": "A", "k": list("xyz"), "n": [50, 10, 40]})
    metric = {"type": "category", "target": {"x": 50, "y": 46, "z": 4}}
    found = run_frame(frame, {"k": metric}, {"count": "n"}).metrics["k"].comparisons["A"]
    assert found.significant
    assert found.statistic == pytest.approx(stats.chisquare([50, 10, 40], [50, 46, 4]).statistic)


@pytest.mark.parametrize(
    ("last", "expected"), [("2026-03-01", "keep_running"), ("2026-03-10", "ship")]
)
def test_an_early_ship_waits_for_a_guardrails_feed(frame, last, expected):
    result = run_frame(
        frame,
        {"won": WON, "errors": WON | {"table": "errors", "role": "guardrail"}},
        {"unit": "id", "time": "day"},
        tables={"errors": {"rows": [{"id": it, "day": last} for it in range(4)], "time": "day"}},
        plan={"start": "2026-03-01"},
    )
    assert result.recommendation.verdict == expected
    assert result.progress.waiting_for == ["errors"] * (expected != "ship")


def test_a_late_launch_still_needs_its_week(frame):
    keys = {"plan": {"start": "2026-02-01"}}
    assert verdict(frame[:2000], {"won": WON}, {"time": "day"}, **keys) == "keep_running"


def test_a_ratio_of_rows_totals_is_refused():
    frame = pd.DataFrame({"arm": list("ABAB"), "users": 900, "x": [50, 51, 52, 53], "n": 4000})
    with pytest.raises(abtest.AbtestError, match="rows' totals"):
        run_frame(frame, {"m": RATIO}, {"count": "users"})
