"""Seeded experiments on the made-up shop, each run from its rows to its report."""

from collections import Counter, defaultdict
from tempfile import TemporaryDirectory

import numpy as np

import abtest
from tests.metrics import shop

_FEW = ["bought", "adjusted", "checkout"]
_TRIGGER = {"table": "events", "where": "kind = 'cart'"}
DESIGNS = {
    "": ([it for it in shop.LIBRARY if it not in ("bought", "revenue", "refunded")], {}),
    "a trigger and `exclude`": (_FEW, {"data": {"trigger": _TRIGGER, "exclude": "bots"}}),
    "a ramp": (_FEW, {"variants": shop.RAMP}),
}
"""Each has some metrics, and further keys of the spec."""

SHOPS = {
    "Nobody returns more than anyone else": {"loyalty": 0.001},
    "Few buy, and they stay a month": {"visits": 0.028, "stay": 30},
    "Many buy, and they stay a week": {"visits": 0.3, "stay": 7},
    "Many buy, and they stay a month": {"visits": 0.25, "stay": 30},
    "Many buy, and they stay a year": {"visits": 0.2, "stay": 365},
    "A few regulars make most orders": {"visits": 0.25, "stay": 90, "loyalty": 4},
}


def run(frames, metrics, **keys):
    with TemporaryDirectory() as folder:
        return abtest.run(shop.spec_of(frames, folder, metrics, **keys), as_of=shop.LAST_DAY)


def _finding(comparison):
    if not comparison.decides:
        return "withheld"
    if comparison.p_value >= 0.05:
        return "unclear"
    return "higher" if comparison.effect > 0 else "lower"


def findings(design, seeds, units=2000):
    """By metric, how often each thing was found where the variants do not differ."""
    metrics, keys = DESIGNS[design]
    counts = defaultdict(Counter)
    for seed in seeds:
        result = run(shop.simulate(seed, units, ramp=design == "a ramp"), metrics, **keys)
        for name, metric in result.metrics.items():
            finding = _finding(metric.comparisons["B"])
            counts[name]["withheld" if result.recommendation.verdict == "invalid" else finding] += 1
            if metric.periods:
                counts["last period"][_finding(metric.periods[-1].comparisons["B"])] += 1
                trend = metric.trend["B"]
                side = "higher" if trend.change > 0 else "lower"
                counts["trend"][side if trend.finding in ("fades", "grows") else "unclear"] += 1
    return counts


def variance_left(name, seeds, units):
    """The share of buyers; and by covariate, the effect's variance over the unadjusted one's."""
    covariates = {"none": [], "auto": "auto"} | {
        it: [{"before": it}] for it in ("7d", "28d", "91d")
    }
    metrics = {key: {"use": "revenue", "covariates": it} for key, it in covariates.items()}
    buyers, variances = [], []
    for seed in seeds:
        frames = shop.simulate(seed, units, **SHOPS[name])
        found = run({it: frames[it] for it in ("seen", "orders")}, metrics | {"bought": {}}).metrics
        buyers.append(found["bought"].groups["A"].value)
        variances.append([found[it].comparisons["B"].standard_error ** 2 for it in covariates])
    totals = np.sum(variances, axis=0)
    return np.mean(buyers), dict(zip(covariates, totals / totals[0], strict=True))
