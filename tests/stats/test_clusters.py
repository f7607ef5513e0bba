"""Clustered tests against their definitions, written out in matrices over the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import linalg, stats

from abtest.stats.clusters import with_cr2
from abtest.stats.estimates import estimate
from tests.helpers import run_frame
from tests.simulation.measured import sums_of
from tests.stats.samples import seeds


def stores(seed, count=24):
    random = np.random.default_rng(seed)
    store = np.repeat(np.arange(count), np.ceil(random.lognormal(1.8, 0.8, count)).astype(int))
    frame = pd.DataFrame({"store": store, "arm": np.where(store % 2, "B", "A")})
    frame["x"] = random.normal(20, 2, count)[store] + random.normal(0, 2, len(store))
    return frame


def bell_mccaffrey(rows):
    """The CR2 variance of a mean, and its degrees of freedom."""
    maker = np.eye(len(rows)) - 1 / len(rows)
    columns = []
    for store in rows.store.unique():
        own = (rows.store == store).to_numpy()
        inflate = linalg.fractional_matrix_power(maker[np.ix_(own, own)], -0.5).real
        columns.append(maker[:, own] @ inflate.sum(axis=1) / len(rows))
    loads = np.column_stack(columns)
    spreads = np.linalg.eigvalsh(loads.T @ loads)
    return np.sum((rows.x.to_numpy() @ loads) ** 2), spreads.sum() ** 2 / np.sum(spreads**2)


@given(seeds)
@settings(max_examples=8)
def test_means_have_cr2_errors_and_bell_and_mccaffreys_df(seed):
    frame = stores(seed)
    metric = run_frame(frame, {"x": {"type": "mean"}}, {"cluster": "store"}).metrics["x"]
    oracles = {arm: bell_mccaffrey(rows) for arm, rows in frame.groupby("arm")}
    variance = sum(variance for variance, _ in oracles.values())
    assert metric.comparisons["B"].standard_error ** 2 == pytest.approx(variance)
    for arm, (variance, df) in oracles.items():
        group = metric.groups[arm]
        assert group.ci == pytest.approx(stats.t.interval(0.95, df, group.value, variance**0.5))


@given(seeds)
def test_sums_alone_come_close_to_the_list_of_clusters(seed):
    frame = stores(seed, 60)
    sums = sums_of(frame.x.to_numpy(), clusters=frame.store)
    exact, rough = (with_cr2(estimate(sums), each) for each in (sums, sums._replace(largest=None)))
    assert (rough.variance, rough.df) == pytest.approx((exact.variance, exact.df), rel=0.08)


@given(seeds)
@settings(max_examples=8)
def test_rao_scott_follows_the_eigenvalues_of_the_design_effects(seed):
    frame = stores(seed, 80)
    frame["kind"] = pd.cut(frame.x, [-99, 19, 21, 99], labels=list("pqr")).astype(str)
    table = pd.crosstab(frame.arm, frame.kind).to_numpy()
    shares = table.sum(axis=0)[:2] / table.sum()
    multinomial = (np.diag(shares) - np.outer(shares, shares)) * np.sum(1 / table.sum(axis=1))
    clustered = 0
    for _, rows in frame.groupby("arm"):
        counts = pd.crosstab(rows.store, rows.kind).to_numpy()
        residuals = (counts - np.outer(counts.sum(axis=1), counts.sum(axis=0) / len(rows)))[:, :2]
        clustered += np.cov(residuals.T) * len(counts) / len(rows) ** 2
    effects = linalg.eigvalsh(clustered, multinomial)
    df = effects.sum() ** 2 / np.sum(effects**2)
    statistic = stats.chi2_contingency(table).statistic / effects.sum()
    result = run_frame(frame, {"kind": {"type": "category"}}, {"cluster": "store"})
    comparison = result.metrics["kind"].comparisons["B"]
    assert (comparison.df, comparison.p_value) == pytest.approx(
        (df, stats.f.sf(statistic, df, df * 78))
    )
