"""Comparisons within phases, from rows to result, against statsmodels and direct sums."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from tests.helpers import run_frame
from tests.stats.samples import seeds

PHASES = [
    {"start": "2026-03-02", "split": {"A": 4, "B": 1}},
    {"start": "2026-03-09", "split": {"A": 1, "B": 1}},
]
few = settings(max_examples=5)


def ramped(seed, units=1500):
    random = np.random.default_rng(seed)
    phase = random.integers(0, 2, units)
    frame = pd.DataFrame({"phase": phase, "id": range(units), "before": random.normal(phase, 1)})
    frame["arm"] = np.where(random.random(units) < np.where(phase, 0.5, 0.2), "B", "A")
    frame["day"] = pd.Timestamp("2026-03-02") + pd.to_timedelta(7 * phase, "D")
    frame["x"] = 10 + 3 * phase + frame.before + random.normal(0, 1, units)
    frame["n"] = 1 + random.poisson(2 + phase)
    return frame.assign(won=random.random(units) < 0.2 + 0.3 * phase)


def compared(frame, metric, **data):
    variants = {"control": "A", "phases": PHASES}
    result = run_frame(frame, {"m": metric}, {"time": "day", **data}, variants=variants)
    return result.metrics["m"].comparisons["B"]


def weights_of(frame):
    sizes = frame.groupby(["phase", "arm"]).size().unstack()
    precisions = sizes.A * sizes.B / (sizes.A + sizes.B)
    return precisions / precisions.sum()


def weighted(frame, column):
    return weights_of(frame) @ frame.groupby(["phase", "arm"])[column].mean().unstack()


@given(seeds)
@few
def test_conversions_and_two_categories_get_cochran_mantel_haenszel(seed):
    frame = ramped(seed)
    tables = [pd.crosstab(rows.arm, rows.won).to_numpy() for _, rows in frame.groupby("phase")]
    oracle = StratifiedTable(tables).test_null_odds()
    rate = compared(frame, {"type": "conversion", "value": "won", "continuity": False})
    assert rate.values == pytest.approx(tuple(weighted(frame, "won")))
    frame["kind"] = np.where(frame.won, "x", "y")
    for comparison in (rate, compared(frame, {"type": "category", "value": "kind"})):
        assert (comparison.statistic, comparison.p_value) == pytest.approx(
            (oracle.statistic, oracle.pvalue)
        )


@given(seeds)
@few
def test_means_are_least_squares_with_an_intercept_for_each_phase(seed):
    frame = ramped(seed)
    fit = smf.ols("x ~ arm + C(phase)", frame).fit(cov_type="HC2")
    comparison = compared(frame, {"type": "mean", "value": "x"})
    assert comparison.effect == pytest.approx(fit.params["arm[T.B]"])
    assert comparison.standard_error == pytest.approx(fit.bse["arm[T.B]"], rel=0.01)
    assert comparison.values == pytest.approx(tuple(weighted(frame, "x")))


@given(seeds)
@few
def test_covariates_share_one_slope_over_the_phases(seed):
    frame = ramped(seed)
    slope = smf.ols("x ~ arm * C(phase) + before", frame).fit().params["before"]
    fit = smf.ols("I(x - slope * before) ~ arm + C(phase)", frame).fit(cov_type="HC2")
    comparison = compared(frame, {"type": "mean", "value": "x", "covariates": "before"})
    assert comparison.effect == pytest.approx(fit.params["arm[T.B]"])
    assert comparison.standard_error == pytest.approx(fit.bse["arm[T.B]"], rel=0.01)
    assert slope == pytest.approx(1, abs=0.15)


def test_a_ratio_has_the_error_of_resampling_within_phases():
    frame, random = ramped(1), np.random.default_rng(0)
    comparison = compared(frame, {"type": "ratio", "numerator": "x", "denominator": "n"})
    assert comparison.values == pytest.approx(tuple(weighted(frame, "x") / weighted(frame, "n")))
    weights, totals = weights_of(frame), {"A": 0, "B": 0}
    for (phase, arm), rows in frame.groupby(["phase", "arm"]):
        picks = random.integers(0, len(rows), (4000, len(rows)))
        totals[arm] += weights[phase] * rows[["x", "n"]].to_numpy()[picks].mean(axis=1)
    effects = np.divide(*totals["B"].T) - np.divide(*totals["A"].T)
    assert comparison.standard_error == pytest.approx(effects.std(), rel=0.04)


def test_the_permutation_test_relabels_within_phases():
    frame, random = ramped(2), np.random.default_rng(3)
    frame["x"] = random.lognormal(frame.phase + 0.15 * (frame.arm == "B"), 1)
    weights, effects = weights_of(frame), 0
    for phase, rows in frame.groupby("phase"):
        dealt = random.permuted(np.tile(rows.x, (20_000, 1)), axis=1)
        treated = (rows.arm == "B").sum()
        effects += weights[phase] * (dealt[:, :treated].mean(1) - dealt[:, treated:].mean(1))
    comparison = compared(frame, {"type": "mean", "value": "x", "test": "permutation"})
    assert comparison.statistic == pytest.approx(comparison.effect / effects.std(), rel=0.02)
    relabelled = 2 * min(
        np.mean(effects >= comparison.effect), np.mean(effects <= comparison.effect)
    )
    assert stats.norm.isf(comparison.p_value / 2) == pytest.approx(
        stats.norm.isf(relabelled / 2), abs=0.25
    )


def test_clusters_of_equal_units_are_as_good_as_one_unit_each():
    frame = ramped(3, 200)
    frame["kind"] = np.where(frame.won, "x", "y")
    tripled, mean = pd.concat([frame] * 3), {"type": "mean", "value": "x"}
    alone, clustered = compared(frame, mean), compared(tripled, mean, cluster="id")
    assert (clustered.effect, clustered.p_value) == pytest.approx(
        (alone.effect, alone.p_value), rel=1e-3
    )
    category = {"type": "category", "value": "kind"}
    assert compared(tripled, category, cluster="id").p_value == pytest.approx(
        compared(frame, category).p_value, abs=0.06
    )


@pytest.mark.parametrize(
    "metric",
    [
        {"type": "quantile", "quantile": 0.5},
        {"type": "mean", "test": "mann_whitney"},
        {"type": "mean", "test": "bootstrap"},
    ],
)
def test_tests_of_order_are_shown_but_do_not_decide(metric):
    frame = ramped(4)
    comparison = compared(frame, metric | {"value": "x"})
    assert comparison.p_value < 0.001 and not comparison.decides
    assert compared(frame[frame.phase == 0], metric | {"value": "x"}).decides
