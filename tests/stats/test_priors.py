import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects

from abtest.stats.priors import Fit, Measured


def alone(effects, errors):
    return [[Measured(*row, 0.0)] for row in zip(effects, errors, strict=True)]


def test_normal_effects_give_a_random_effects_meta_analysis():
    random = np.random.default_rng(0)
    errors = random.uniform(0.01, 0.05, 1500)
    effects = random.normal(0.01, np.hypot(0.03, errors))
    oracle = combine_effects(effects, errors**2, method_re="iterated")
    prior = Fit(alone(effects, errors)).prior()
    assert prior.mean == pytest.approx(oracle.mean_effect_re + oracle.tau2 / 2, abs=0.001)
    assert prior.sd == pytest.approx(oracle.tau2**0.5, rel=0.06)


def test_a_shared_control_is_a_multivariate_normal():
    variants = [Measured(0.05, 0.01, 0.03), Measured(0.08, 0.02, 0.025), Measured(0, 0.03, 0.03)]
    fit = Fit([variants, *alone([0.01, -0.02], [0.02, 0.02])])
    effects, own, control = np.array(variants).T
    noise = np.diag(own**2) + np.outer(control, control)
    for index in (10, 20, 25):
        prior = fit._widths[index] ** 2 * np.eye(3)
        density = stats.multivariate_normal([0.01] * 3, prior + noise).logpdf(effects)
        assert fit._log_likelihoods(0.01)[0, index] == pytest.approx(
            density + 1.5 * np.log(2 * np.pi)
        )
        gain = prior @ np.linalg.inv(prior + noise)
        ratio = stats.lognorm(
            np.diag(gain @ noise) ** 0.5, scale=np.exp(0.01 + gain @ (effects - 0.01))
        )
        assert fit._moments(0.01)[0][:3, index] == pytest.approx(ratio.mean())
        assert fit._moments(0.01)[1][:3, index] == pytest.approx(ratio.moment(2))


@pytest.mark.parametrize("freak", [-2, 0.5, 3])
def test_one_freak_does_not_carry_the_prior_and_keeps_its_own_lift(freak):
    random = np.random.default_rng(1)
    usual = alone(random.normal(0, np.hypot(0.03, 0.02), 100), [0.02] * 100)
    fit = Fit([*usual, [Measured(freak, 0.02, 0.0)]])
    assert fit.prior().mean == pytest.approx(Fit(usual).prior().mean, abs=0.002)
    assert fit.prior().sd == pytest.approx(Fit(usual).prior().sd, rel=0.15)
    assert fit.lift(100).mean == pytest.approx(np.expm1(freak), rel=0.02)


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(1e-7, 1)), min_size=30, max_size=40))
def test_any_effects_give_finite_answers_between_the_extremes(rows):
    effects, errors = np.array(rows).T
    with np.errstate(divide="raise", invalid="raise"):
        fit = Fit(alone(effects, errors))
        prior, lift = fit.prior(), fit.lift(0)
    assert np.isfinite([*prior, *lift]).all() and prior.sd > 0
    slack = errors.max()
    assert effects.min() - slack <= np.log1p(lift.mean) <= effects.max() + slack
