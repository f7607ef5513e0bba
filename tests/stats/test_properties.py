import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from abtest.stats.means import fieller
from tests.helpers import run_frame
from tests.stats.samples import arms, counts, frame_of, run_counts, seeds

alphas = st.sampled_from([0.01, 0.05, 0.2, 0.45])
INVERTED = [{"type": "mean", "test": it} for it in ("welch", "student", "permutation", "bootstrap")]
INVERTED += [{"type": "quantile", "quantile": 0.5, "test": it} for it in ("auto", "bootstrap")]
RANKED = [{"type": "mean", "test": it} for it in ("welch_ranks", "mann_whitney")]


def compared(frame, metric, control="A", **keys):
    result = run_frame(frame, {"x": metric}, variants={"control": control}, **keys)
    return next(iter(result.metrics["x"].comparisons.values()))


def excludes_zero(interval):
    low, high = interval
    return (low is not None and low > 0) or (high is not None and high < 0)


@given(arms(least=12), st.sampled_from(INVERTED), alphas, st.sampled_from(["two_sided", "less"]))
def test_the_interval_excludes_zero_exactly_when_p_is_under_alpha(samples, metric, alpha, side):
    found = compared(frame_of(*samples), metric | {"alternative": side}, alpha=alpha)
    assume(found.effect_ci)
    assert excludes_zero(found.effect_ci) == (found.p_value < alpha)
    assert not found.lift_ci or excludes_zero(found.lift_ci) == (found.p_value < alpha)


@given(counts(), st.sampled_from(["chi_square", "z"]))
def test_so_do_the_intervals_of_conversions(table, test):
    found = run_counts(table, test=test).comparisons["B"]
    assert excludes_zero(found.effect_ci) == (found.p_value < 0.05)
    assert not found.lift_ci or excludes_zero(found.lift_ci) == (found.p_value < 0.05)


@given(arms(least=12), st.sampled_from(INVERTED + RANKED))
def test_swapping_the_arms_flips_the_effect_and_keeps_p(samples, metric):
    one, other = (compared(frame_of(*samples), metric, control) for control in "AB")
    assert (one.effect, one.p_value) == pytest.approx((-other.effect, other.p_value), rel=1e-9)


@given(counts())
def test_swapping_the_arms_of_a_conversion(table):
    one, other = (run_counts(it).comparisons["B"] for it in (table, table[::-1]))
    assert (one.effect, one.p_value) == pytest.approx((-other.effect, other.p_value), rel=1e-9)


@given(
    arms(),
    st.sampled_from([{"type": "mean"}, *INVERTED[:3], *RANKED]),
    st.sampled_from([0, -77, 1e9]),
    st.sampled_from([2.0**-40, 1, 2.0**30]),
    seeds,
)
def test_order_shift_and_scale_change_no_p(samples, metric, shift, scale, seed):
    samples = [np.round(it * 64) / 64 for it in samples]  # So that adding 1e9 loses nothing.
    moved = frame_of(*((it + shift) * scale for it in samples))
    moved = moved.take(np.random.default_rng(seed).permutation(len(moved)))
    expected = compared(frame_of(*samples), metric).p_value
    assert compared(moved, metric).p_value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("a", "b", "why"),
    [
        ([3.3] * 5, [3.3] * 5, "does not vary"),
        ([1e9 + 0.1] * 50, [1e9 + 0.2] * 50, "does not vary"),
        ([1.0], [1.0, 2.0], "fewer than two"),
        ([1.0, 2.0], [np.nan, np.nan], "B has no units"),
    ],
)
def test_degenerate_data_gives_null_and_a_reason(a, b, why):
    found = compared(frame_of(a, b), {"type": "mean", "missing": "drop"})
    assert found.p_value is None and not found.significant and why in found.why


def test_no_conversions_and_a_zero_control():
    assert run_counts([[0, 50], [0, 50]]).comparisons["B"].p_value is None
    found = run_counts([[0, 500], [20, 480]]).comparisons["B"]
    assert found.significant and found.lift is None and "baseline is zero" in found.why


def test_lift_keeps_the_sign_of_the_effect_when_the_control_is_negative():
    found = compared(frame_of([-10.0, -11, -9, -10], [-5.0, -6, -4, -5]), {"type": "mean"})
    assert found.lift == pytest.approx(0.5) and 0 < found.lift_ci[0] < 0.5 < found.lift_ci[1]


def test_auto_picks_fisher_for_small_expected_counts():
    assert run_counts([[4, 96], [5, 95]]).comparisons["B"].test == "fisher"
    assert run_counts([[5, 95], [5, 95]]).comparisons["B"].test == "chi_square"


def test_an_interval_too_wide_to_square_leaves_the_lift_unbounded():
    assert fieller(1.0, 1.0, 1e200, 0.0, 0.0) is None
