import numpy as np
import pandas as pd
import pytest

from tests.helpers import run_frame

RATE = {"type": "conversion", "conversions": "k"}


def run(*rows, metric=None, guardrail=None, **keys):
    """Each row is a variant's units, conversions and perhaps errors."""
    frame = pd.DataFrame(rows, columns=["n", "k", "errors"][: len(rows[0])])
    frame["arm"] = list("ABCD")[: len(rows)]
    metrics = {"m": RATE | (metric or {})}
    if guardrail is not None:
        metrics["errors"] = RATE | {"conversions": "errors", "role": "guardrail", "better": "lower"}
        metrics["errors"] |= guardrail
    return run_frame(frame, metrics, {"count": "n"}, **keys)


@pytest.mark.parametrize(
    ("a", "b", "metric", "verdict"),
    [
        ((500, 23), (500, 50), {}, "ship"),
        ((500, 50), (500, 23), {}, "do_not_ship"),
        ((500, 50), (500, 23), {"better": "lower"}, "ship"),
        ((500, 50), (500, 23), {"alternative": "greater"}, "do_not_ship"),
        ((500, 50), (500, 55), {"mde": "5%"}, "inconclusive"),
        ((200_000, 24_000), (200_000, 23_900), {"mde": "3%"}, "no_effect"),
        ((10**7, 10**6), (10**7, 1_005_000), {"mde": "3%"}, "no_effect"),
        ((500, 0), (500, 0), {}, "invalid"),
        ((5000, 230), (4000, 500), {}, "invalid"),
        ((500, 23), (500, 50), {"target": "20%"}, "different"),
    ],
)
def test_verdicts(a, b, metric, verdict):
    assert run(a, b, metric=metric).recommendation.verdict == verdict


def test_the_first_reason_gives_the_decision_and_the_size():
    reason = run(
        (44_700, 8502), (45_489, 8279), waive={"sample_ratio": "x"}
    ).recommendation.reasons[0]
    assert (
        reason == "Do not ship B. It lowers the m rate by 4.3% (95% interval: 1.7% to 6.9% lower)."
    )


@pytest.mark.parametrize(
    ("errors", "guardrail", "verdict"),
    [
        (1000, {}, "ship"),
        (1200, {}, "do_not_ship"),
        (1000, {"margin": "15%"}, "ship"),
        (1000, {"margin": "2%"}, "inconclusive"),
        (1100, {"margin": "30%"}, "ship"),
        (1200, {"margin": "2%"}, "do_not_ship"),
    ],
)
def test_guardrails(errors, guardrail, verdict):
    result = run((20_000, 900, 1000), (20_000, 1200, errors), guardrail=guardrail)
    assert result.recommendation.verdict == verdict


def test_a_waiver_turns_a_failure_into_a_warning():
    result = run((5000, 230), (4000, 500), waive={"sample_ratio": "B started late."})
    assert (result.checks["sample_ratio"].status, result.recommendation.verdict) == ("warn", "ship")


def test_the_best_treatment_and_its_ties():
    advice = run((5000, 500), (5000, 640), (5000, 660), (5000, 400)).recommendation
    assert (advice.variant, advice.tied_with) == ("C", ["B"])
    assert advice.by_variant == {"B": "ship", "C": "ship", "D": "do_not_ship"}


def test_the_correction_covers_the_comparisons():
    rows = (5000, 500), (5000, 570), (5000, 500), (5000, 500)
    assert run(*rows).recommendation.verdict == "inconclusive"
    assert run(*rows, correction="none").recommendation.verdict == "ship"


def test_all_pairs():
    result = run((900, 90), (900, 95), (900, 170), variants={"compare": "all_pairs"})
    assert list(result.metrics["m"].comparisons) == ["B vs A", "C vs A", "C vs B"]
    assert (result.recommendation.verdict, result.recommendation.variant) == ("ship", "C")


def test_secondaries_never_decide():
    frame = pd.DataFrame({"arm": ["A", "B"], "n": 500, "k": 50, "other": [20, 90]})
    metrics = {"m": RATE | {"role": "primary"}, "other": RATE | {"conversions": "other"}}
    assert run_frame(frame, metrics, {"count": "n"}).recommendation.verdict == "inconclusive"


@pytest.mark.parametrize(("mixed", "status"), [(0, "pass"), (10, "warn"), (11, "fail")])
def test_units_in_two_variants(mixed, status):
    frame = pd.DataFrame({"id": [*range(1000), *range(mixed)], "m": 1})
    frame["arm"] = np.where((frame.id + (frame.index >= 1000)) % 2, "A", "B")
    result = run_frame(frame, {"m": {"type": "conversion"}}, {"unit": "id"})
    assert result.checks["multiple_variants"].status == status
    assert sum(result.units.values()) == 1000 - mixed


def test_a_split_that_changes_by_day_fails_the_balance_check():
    frame = pd.DataFrame({"arm": list("ABAB"), "n": [900, 100, 100, 900], "k": [90, 10, 20, 180]})
    frame["day"] = ["2026-03-01"] * 2 + ["2026-03-02"] * 2
    result = run_frame(frame, {"m": RATE}, {"count": "n", "time": "day"})
    assert (result.checks["balance"].status, result.recommendation.verdict) == ("fail", "invalid")


def test_skew_decides_only_under_a_test_that_allows_for_it():
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"arm": ["A"] * 9000 + ["B"] * 1000, "visits": 1})
    frame["x"] = (random.random(10_000) < 0.03) * random.lognormal(3, 1, 10_000)
    ratio = {"type": "ratio", "numerator": "x", "denominator": "visits"}
    metrics = {"auto": ratio, "named": ratio | {"test": "welch"}, "x": {"type": "mean"}}
    auto, named, mean = (
        each.comparisons["B"] for each in run_frame(frame, metrics).metrics.values()
    )
    assert (auto.test, auto.decides, named.decides) == ("permutation", True, False)
    assert auto.statistic == pytest.approx(mean.statistic)
