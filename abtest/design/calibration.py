"""The false-positive rate of each metric's test, on random re-splits of the spec's own data."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from abtest.decide.categories import chi_square_of, is_too_sparse
from abtest.decide.choice import Sample, run_test
from abtest.engines.connect import connect
from abtest.formatting import percent
from abtest.measure.measurements import Slice
from abtest.measure.resplits import ARMS, Pool, pool_units
from abtest.spec.loader import load
from abtest.spec.models import Metric, Spec
from abtest.stats.evidence import Evidence
from abtest.stats.proportions import Rate
from abtest.stats.tables import ChiSquare

_BOOTSTRAP_SPLITS = 200
"""Each of these is itself ten thousand resamples."""


@dataclass(frozen=True)
class Measured:
    rate: float
    ci: tuple[float, float]


@dataclass(frozen=True)
class MetricCalibration:
    status: Literal["ok", "too_high", "rarely_decides", "not_measured"]
    test: str | None = None
    splits: int = 0
    higher: Measured | None = None
    lower: Measured | None = None
    false_positives: Measured | None = None
    undecided: float | None = None
    """The share of re-splits in which the test could not decide."""
    advice: str | None = None


@dataclass(frozen=True)
class Calibration:
    name: str
    alpha: float
    splits: int
    seed: int
    metrics: dict[str, MetricCalibration]


def calibrate_spec(path: Path, splits: int, seed: int) -> Calibration:
    loaded = load(path, frozenset(["variant"]))
    spec = loaded.spec
    with loaded.locating_errors(), connect(loaded) as engine:
        pool = pool_units(spec, engine)
    shares = _shares(spec, pool)
    metrics = {}
    for name, metric in spec.metrics.items():
        if reason := pool.obstacle(name):
            metrics[name] = MetricCalibration("not_measured", advice=reason)
            continue
        count = min(splits, _BOOTSTRAP_SPLITS) if metric.test == "bootstrap" else splits
        parts = pool.resplit(name, shares, count, seed)
        outcomes = [_outcome(spec, metric, part, pool.categories(name)) for part in parts]
        metrics[name] = _summarised(spec, metric, outcomes)
    return Calibration(spec.name, spec.alpha, splits, seed, metrics)


def _shares(spec: Spec, pool: Pool) -> tuple[float, float]:
    """Of the control and the smallest treatment, whose comparison is the most fragile."""
    shares = spec.variants.shares(pool.variants if len(pool.variants) > 1 else ARMS)
    control = shares.pop(spec.variants.control_among(shares) or max(shares, key=shares.__getitem__))
    return control, min(shares.values(), default=control)


def _outcome(
    spec: Spec, metric: Metric, part: Slice, categories: list[str]
) -> tuple[str, int | None]:
    """The test, and the direction of its false positive: 0 for none, None if it does not decide."""
    sample = Sample(metric, part, bool(spec.data.cluster))
    if metric.type == "category":
        test, _ = chi_square_of(sample, ARMS, categories)
        if not isinstance(test, ChiSquare) or is_too_sparse(test):
            return "chi_square", None
        return "chi_square", int(test.p_value < spec.alpha)
    tested = run_test(sample, *ARMS)
    if not isinstance(tested.evidence, Evidence) or tested.doubt:
        return tested.test, None
    return tested.test, tested.evidence.direction * (tested.evidence.p_two_sided < spec.alpha)


def _summarised(
    spec: Spec, metric: Metric, outcomes: list[tuple[str, int | None]]
) -> MetricCalibration:
    total, directions = len(outcomes), Counter(direction for _, direction in outcomes)
    test = Counter(test for test, _ in outcomes).most_common(1)[0][0]

    def measured(count: int) -> Measured:
        low, high = np.round(Rate(count, total).wilson(0.025), 6).tolist()
        return Measured(count / total, (low, high))

    sided = metric.type != "category"
    worst, allowed = max(directions[1], directions[-1]), spec.alpha / (2 if sided else 1)
    status: Literal["ok", "too_high", "rarely_decides"] = "ok"
    advice = None
    # A stricter bound than the one shown, as a spec has two tails for each of many metrics.
    if Rate(worst, total).wilson(0.002)[0] > allowed:
        status = "too_high"
        advice = f"One tail errs {percent(worst / total)} of the time, not {percent(allowed)}."
    elif directions[None] > total / 2:
        status = "rarely_decides"
        advice = f"The test cannot decide in {percent(directions[None] / total)} of re-splits."
    return MetricCalibration(
        status,
        test,
        total,
        measured(directions[1]) if sided else None,
        measured(directions[-1]) if sided else None,
        measured(directions[1] + directions[-1]),
        directions[None] / total,
        advice and f"{advice} {_remedy(spec, metric)}",
    )


def _remedy(spec: Spec, metric: Metric) -> str:
    remedies = {
        "use `test: auto`": metric.test != "auto",
        "set a `cap`, such as p99": metric.type in ("mean", "ratio"),
        "split more evenly": len(set((spec.variants.split or {}).values())) > 1,
        f"collect more {'clusters' if spec.data.cluster else 'units'}": True,
    }
    return f"To mend it, {', or '.join(remedy for remedy, helps in remedies.items() if helps)}."
