"""Each test, from rows to result, against SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from statsmodels.stats.meta_analysis import combine_effects, effectsize_2proportions
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_oneway
from statsmodels.stats.proportion import (
    confint_proportions_2indep,
    proportion_confint,
    proportions_ztest,
)

import abtest
from abtest.stats.bootstrap import resampled_means
from abtest.stats.multiplicity import adjusted
from abtest.stats.summaries import Histogram
from tests.helpers import run_frame
from tests.stats.samples import arms, counts, frame_of, run_counts, seeds

sides = st.sampled_from(["two_sided", "greater", "less"])


def close(expected, tolerance=1e-9):
    return pytest.approx(expected, rel=tolerance, abs=1e-12)


def mean_of(a, b, **keys):
    return run_frame(frame_of(a, b), {"x": {"type": "mean", **keys}}).metrics["x"]


@given(arms(), sides, st.sampled_from(["welch", "student"]))
def test_t_tests(samples, side, test):
    a, b = samples
    metric = mean_of(a, b, test=test, alternative=side)
    found = metric.comparisons["B"]
    oracle = stats.ttest_ind(b, a, equal_var=test == "student", alternative=side.replace("_", "-"))
    assert (found.statistic, found.df, found.p_value) == close(
        (oracle.statistic, oracle.df, oracle.pvalue)
    )
    for end, expected in zip(found.effect_ci, oracle.confidence_interval(), strict=True):
        assert end == (close(expected) if np.isfinite(expected) else None)
    group = metric.groups["A"]
    assert (group.value, group.sd, group.sd_mle) == close((a.mean(), a.std(ddof=1), a.std()))
    assert group.ci == close(tuple(stats.ttest_1samp(a, 0).confidence_interval()))


@given(arms(), st.floats(0.5, 20))
def test_z_with_known_sigma(samples, sigma):
    a, b = samples
    z = (b.mean() - a.mean()) / sigma / np.sqrt(1 / len(a) + 1 / len(b))
    found = mean_of(a, b, test="z", sigma=sigma).comparisons["B"]
    assert (found.statistic, found.p_value) == close((z, 2 * stats.norm.sf(abs(z))))


@given(arms(), sides)
def test_mann_whitney(samples, side):
    a, b = samples
    oracle = stats.mannwhitneyu(b, a, alternative=side.replace("_", "-"))
    found = mean_of(a, b, test="mann_whitney", alternative=side).comparisons["B"]
    assert (found.statistic, found.p_value) == close((oracle.statistic, oracle.pvalue))


@given(arms())
def test_welch_on_ranks(samples):
    a, b = samples
    ranks = stats.rankdata(np.concatenate([a, b]))
    oracle = stats.ttest_ind(ranks[len(a) :], ranks[: len(a)], equal_var=False)
    found = mean_of(a, b, test="welch_ranks").comparisons["B"]
    assert (found.statistic, found.p_value) == close((oracle.statistic, oracle.pvalue))


@given(arms(), st.floats(-5, 20))
def test_one_sample_t(samples, target):
    assume(abs(target) > 1e-3)
    found = mean_of(*samples, target=target).comparisons["B"]
    oracle = stats.ttest_1samp(samples[1], target)
    assert (found.statistic, found.p_value) == close((oracle.statistic, oracle.pvalue))


@given(arms(3))
def test_welch_anova(samples):
    found = run_frame(frame_of(*samples), {"x": {"type": "mean"}}).metrics["x"].omnibus
    oracle = anova_oneway(samples, use_var="unequal")
    assert (found.statistic, found.p_value) == close((oracle.statistic, oracle.pvalue))


@given(arms())
def test_fieller_interval_inverts_the_test_of_each_ratio(samples):
    a, b = samples
    found = mean_of(a, b, test="welch").comparisons["B"]
    assume(found.lift_ci and a.mean() > 0)
    for lift in found.lift_ci:
        statistic = stats.ttest_ind(b, (1 + lift) * a, equal_var=False).statistic
        assert abs(statistic) == close(stats.t.isf(0.025, found.df), 1e-7)


@given(counts(), st.booleans())
def test_chi_square(table, continuity):
    oracle = stats.chi2_contingency(table, correction=continuity)
    metric = run_counts(table, test="chi_square", continuity=continuity)
    found = metric.comparisons["B"]
    assert (found.statistic, found.p_value) == close((oracle.statistic, oracle.pvalue))
    assert np.array(found.counts.expected) == close(oracle.expected_freq)
    assert metric.groups["A"].ci == close(
        proportion_confint(table[0, 0], table[0].sum(), 0.05, "wilson")
    )


@given(counts())
def test_pooled_z_and_its_lift(table):
    oracle = proportions_ztest(table[::-1, 0], table[::-1].sum(axis=1))
    found = run_counts(table, test="z").comparisons["B"]
    assert (found.statistic, found.p_value) == close(oracle)
    assume(table.min() > 0)
    sizes = table[1, 0], table[1].sum(), table[0, 0], table[0].sum()
    ratios = confint_proportions_2indep(*sizes, "score", "ratio", correction=False)
    assert np.add(found.lift_ci, 1) == close(np.array(ratios), 1e-6)


@given(counts())
def test_score_interval_inverts_the_test_of_each_difference(table):
    assume(table.min() > 0)
    (yes_a, yes_b), (size_a, size_b) = table[:, 0], table.sum(axis=1)
    for difference in run_counts(table, test="z").comparisons["B"].effect_ci:

        def slope(rate, difference=difference):
            rates = np.array([rate, rate + difference])
            return np.sum(table[:, 0] / rates - table[:, 1] / (1 - rates))

        bracket = max(0, -difference) + 1e-13, min(1, 1 - difference) - 1e-13
        a = optimize.brentq(slope, *bracket, xtol=1e-15)
        b = a + difference
        error = np.sqrt(a * (1 - a) / size_a + b * (1 - b) / size_b)
        assert abs(yes_b / size_b - yes_a / size_a - difference) / error == close(1.959963985, 1e-7)


@given(counts(), sides)
def test_fisher(table, side):
    oracle = stats.fisher_exact(table[::-1], alternative=side.replace("_", "-"))
    found = run_counts(table, test="fisher", alternative=side).comparisons["B"]
    assert found.p_value == close(oracle.pvalue)


@given(counts(), sides, st.floats(0.01, 0.99))
def test_binomial(table, side, target):
    oracle = stats.binomtest(table[1, 0], table[1].sum(), target, side.replace("_", "-"))
    assert run_counts(table, target=target, alternative=side).comparisons["B"].p_value == close(
        oracle.pvalue
    )


@given(counts())
def test_chance_to_win_is_the_beta_posteriors(table):
    a, b = (stats.beta(*row + 1) for row in table)
    oracle = integrate.quad(lambda it: a.cdf(b.ppf(it)), 0, 1, epsabs=1e-9, limit=200)[0]
    assert run_counts(table).comparisons["B"].chance_to_win == pytest.approx(oracle, abs=1e-5)


@given(seeds, st.integers(2, 4), st.integers(3, 6))
def test_categories(seed, variants, categories):
    table = np.random.default_rng(seed).integers(30, 90, (variants, categories))
    rows = [{"arm": "ABCD"[i], "kind": f"k{j}", "n": n} for (i, j), n in np.ndenumerate(table)]
    shares = {f"k{j}": j + 1 for j in range(categories)}
    metrics = {"kind": {"type": "category"}, "fit": {"type": "category", "value": "kind"}}
    metrics["fit"]["target"] = shares
    result = run_frame(pd.DataFrame(rows), metrics, {"count": "n"})
    assert result.metrics["kind"].comparisons["B"].p_value == close(
        stats.chi2_contingency(table[:2]).pvalue
    )
    if variants > 2:
        assert result.metrics["kind"].omnibus.p_value == close(stats.chi2_contingency(table).pvalue)
    expected = table[0].sum() * np.array(list(shares.values())) / sum(shares.values())
    assert result.metrics["fit"].comparisons["A"].p_value == close(
        stats.chisquare(table[0], expected).pvalue
    )


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=12),
    st.sampled_from([("holm", "holm"), ("benjamini_hochberg", "fdr_bh")]),
)
@settings(max_examples=20)
def test_corrections(p_values, names):
    assert adjusted(p_values, names[0]) == close(list(multipletests(p_values, method=names[1])[1]))


def test_bootstrap_and_permutation_agree_with_resampling_the_rows():
    random = np.random.default_rng(3)
    a, b = random.lognormal(0, 1.2, 900), random.lognormal(0.3, 1.2, 150)

    def gap(b, a, axis):
        return b.mean(axis) - a.mean(axis)

    drawn = stats.bootstrap((b, a), gap, method="percentile", rng=random).confidence_interval
    assert mean_of(a, b, test="bootstrap").comparisons["B"].effect_ci == pytest.approx(
        tuple(drawn), abs=0.03 * (drawn.high - drawn.low)
    )
    shuffled = stats.permutation_test((b, a), gap, n_resamples=20_000, rng=random).pvalue
    found = mean_of(a, b).comparisons["B"]
    assert found.test == "permutation" and found.p_value == pytest.approx(shuffled, rel=0.15)


@given(seeds, st.floats(0.1, 0.9))
@settings(max_examples=20)
def test_quantile_values(seed, level):
    a, b = np.random.default_rng(seed).lognormal(size=(2, 3000))
    metric = run_frame(frame_of(a, b), {"x": {"type": "quantile", "quantile": level}}).metrics["x"]
    assert metric.comparisons["B"].effect == close(np.quantile(b, level) - np.quantile(a, level))
    oracle = stats.quantile_test(a, p=level).confidence_interval()
    assert metric.groups["A"].ci == pytest.approx(
        tuple(oracle), abs=0.1 * (oracle.high - oracle.low)
    )


@given(seeds, st.sampled_from([0.5, 0.8]))
@settings(max_examples=15)
def test_adjustment_is_least_squares_with_robust_errors(seed, share):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"arm": np.where(random.random(2000) < share, "A", "B")})
    frame["before"], frame["plan"] = random.normal(50, 9, 2000), random.choice(list("pqr"), 2000)
    noise = random.normal(0, np.where(frame.arm == "A", 4, 9))
    frame["x"] = 0.7 * frame.before + 3 * (frame.plan == "q") + noise
    frame["twice"] = 2 * frame.before
    keys = {"type": "mean", "covariates": ["before", "plan", "twice"]}
    metric = run_frame(frame, {"x": keys}).metrics["x"]
    fit = smf.ols("x ~ arm + before + plan", frame).fit(cov_type="HC2")
    found = metric.comparisons["B"]
    assert found.effect == close(fit.params["arm[T.B]"])
    assert found.effect / found.statistic == close(fit.bse["arm[T.B]"], 3e-3)
    assert metric.adjustment.coefficients["before"] == close(fit.params["before"])
    assert metric.adjustment.dropped == ["twice"]


@given(seeds)
@settings(max_examples=15)
def test_ratios_have_cluster_robust_errors(seed):
    random = np.random.default_rng(seed)
    store = random.integers(0, 60, 900)
    frame = pd.DataFrame({"store": store, "arm": np.where(store % 2, "B", "A")})
    frame["x"] = random.normal(20, 3, 60)[store] + random.normal(0, 2, 900)
    variance = sum(
        smf.ols("x ~ 1", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.store}).bse.iloc[0]
        ** 2
        for _, rows in frame.groupby("arm")
    )
    ratio = {"type": "ratio", "numerator": "x", "denominator": 1}
    found = run_frame(frame, {"x": ratio}, {"unit": "store"}).metrics["x"].comparisons["B"]
    assert found.standard_error**2 == close(variance)
    assert 29 <= found.df <= 58


@pytest.mark.parametrize(
    ("name", "statistic", "p_value", "critical"),
    [
        ("signup", 9.9895, 0.001574, 3.841),
        ("diet", 2.1646, 0.0333, 1.989),
        ("plan_choice", 0.272, 0.873, 5.991),
    ],
)
def test_textbook_examples(name, statistic, p_value, critical, request):
    result = abtest.run(request.config.rootpath / "experiments" / f"{name}.yaml")
    ((found,),) = (metric.comparisons.values() for metric in result.metrics.values())
    assert (found.statistic, found.p_value, found.critical_value) == pytest.approx(
        (statistic, p_value, critical), rel=2e-3
    )


@given(seeds)
@settings(max_examples=10)
def test_segments_get_cochrans_q_of_their_log_ratios(seed):
    random = np.random.default_rng(seed)
    units = random.integers(2000, 9000, (2, 3))
    won = random.binomial(units, [0.03, 0.1, 0.3])
    rows = [
        {"arm": "AB"[arm], "place": "pqr"[place], "n": n, "k": won[arm, place]}
        for (arm, place), n in np.ndenumerate(units)
    ]
    metrics = {"x": {"type": "conversion", "conversions": "k"}}
    result = run_frame(pd.DataFrame(rows), metrics, {"count": "n"}, segments="place")
    effects = effectsize_2proportions(won[1], units[1], won[0], units[0], statistic="risk-ratio")
    oracle = combine_effects(*effects).test_homogeneity()
    test = result.metrics["x"].heterogeneity["place"]["B"]
    assert (test.statistic, test.p_value) == close((oracle.statistic, oracle.pvalue), 1e-7)


@pytest.mark.parametrize(("mean", "sd"), [(0.0, 0.03), (-0.02, 0.1)])
def test_a_prior_gives_the_posterior_of_bayes_rule(mean, sd):
    random = np.random.default_rng(5)
    a, b = random.normal(20, 12, 3000), random.normal(20.6, 15, 2000)
    resampled = [random.choice(arm, (4000, len(arm))).mean(axis=1) for arm in (a, b)]
    error, lift = np.std(resampled[1] / resampled[0]), b.mean() / a.mean() - 1
    lifts = np.linspace(-0.5, 0.5, 200_001)
    density = stats.norm.pdf(lifts, mean, sd) * stats.norm.pdf(lift, lifts, error)
    density /= density.sum()
    keys = {"prior": {"mean": mean, "sd": sd}, "impact": {"units_per_year": 1000}}
    comparison = mean_of(a, b, **keys).comparisons["B"]
    assert comparison.chance_to_win == pytest.approx(density[lifts > 0].sum(), abs=0.01)
    assert comparison.expected_lift == pytest.approx(density @ lifts, abs=5e-4)
    ends = lifts[np.searchsorted(density.cumsum(), [0.025, 0.975])]
    assert comparison.expected_lift_ci == pytest.approx(tuple(ends), abs=1.5e-3)
    assert comparison.yearly_impact == close(comparison.expected_lift * a.mean() * 1000)


@pytest.mark.parametrize("units", [12, 2000, 10**7])
def test_resampled_means_have_the_bootstraps_spread(units):
    counts, values = units * np.array([0.5, 0.25, 0.25]), np.array([0.0, 1, 4])
    draws = resampled_means(Histogram(counts, values, np.zeros(3)), "A")
    error = np.sqrt(np.cov(values, aweights=counts, ddof=0) / units)
    assert draws.mean() == pytest.approx(1.25, abs=0.04 * error)
    assert draws.std() == pytest.approx(error, rel=0.03)
