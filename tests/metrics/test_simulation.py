"""Short runs of benchmarks/metric_error_rates.py."""

from collections import Counter

import pytest

from tests.metrics import simulations


@pytest.mark.parametrize("design", simulations.DESIGNS, ids=lambda it: it or "plain")
def test_equal_variants_are_seldom_told_apart(design):
    by_metric = simulations.findings(design, range(12))
    for counts in by_metric.values():  # With no fault, four or more happen one time in 450.
        assert counts["higher"] + counts["lower"] <= 3
    counts = sum(by_metric.values(), Counter())
    assert counts["unclear"] >= 0.85 * counts.total()


@pytest.mark.parametrize(
    ("shop", "most"),
    [
        ("Nobody returns more than anyone else", 1.002),
        ("Few buy, and they stay a month", 1.001),
        ("Many buy, and they stay a month", 1),
        ("Many buy, and they stay a year", 0.96),
    ],
)
def test_automatic_covariates_beside_one(shop, most):
    _, left = simulations.variance_left(shop, range(3), 20_000)
    assert left["auto"] <= most * left["28d"]
