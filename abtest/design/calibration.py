"""The false-positive rate of each metric's test, on random re-splits of the spec's own data."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from abtest.decide.choice import run_test
from abtest.decide.samples import Method, Sample, Setting
from abtest.engines.connect import connect
from abtest.formatting import percent
from abtest.measure.resplits import ARMS, Pool, pool_units
from abtest.metrics.tests import BOOTSTRAP
from abtest.spec.loader import load
from abtest.spec.models import Metric, Spec
from abtest.stats.evidence import Evidence
from abtest.stats.proportions import Rate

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
        method = Method.of(metric, Setting(bool(spec.data.cluster)), pool.categories(name))
        if reason := _obstacle(spec, method) or pool.obstacle(name):
            metrics[name] = MetricCalibration("not_measured", advice=reason)
            continue
        count = min(splits, _BOOTSTRAP_SPLITS) if method.named is BOOTSTRAP else splits
        parts = pool.resplit(name, shares, count, seed)
        outcomes = [_outcome(Sample(method, part), spec.alpha) for part in parts]
        metrics[name] = _summarised(spec, metric, outcomes)
    return Calibration(spec.name, spec.alpha, splits, seed, metrics)


def _obstacle(spec: Spec, method: Method) -> str | None:
    if len(spec.variants.phases) > 1 and method.reads_order:
        return "Its test cannot compare within phases, so under this ramp it never decides."
    return None


def _splits(spec: Spec) -> list[dict[str, float]]:
    splits = [phase.split for phase in spec.variants.phases] or [spec.variants.split or {}]
    return [{name: weight for name, weight in split.items() if weight} for split in splits]


def _shares(spec: Spec, pool: Pool) -> tuple[float, float]:
    """Of the control and the smallest treatment, whose comparison is the most fragile.

    Of a ramp's phases, this takes the most uneven, which errs the most.
    """
    even = dict.fromkeys(pool.variants if len(pool.variants) > 1 else ARMS, 1.0)
    pairs = []
    for split in [split for split in _splits(spec) if len(split) > 1] or [even]:
        shares = {name: weight / sum(split.values()) for name, weight in split.items()}
        control = spec.variants.control_among(shares) or max(shares, key=shares.__getitem__)
        pairs.append((shares.pop(control), min(shares.values())))
    return max(pairs, key=lambda pair: max(pair) / min(pair))


def _outcome(sample: Sample, alpha: float) -> tuple[str, int | None]:
    """The test, and the direction of its false positive: 0 for none, None if it does not decide."""
    tested = run_test(sample, *ARMS)
    evidence = tested.evidence
    if not isinstance(evidence, Evidence) or tested.doubt:
        return tested.test.name, None
    direction = evidence.direction if evidence.has_sides else 1
    return tested.test.name, direction if evidence.p_two_sided < alpha else 0


def _summarised(
    spec: Spec, metric: Metric, outcomes: list[tuple[str, int | None]]
) -> MetricCalibration:
    total, directions = len(outcomes), Counter(direction for _, direction in outcomes)
    test = Counter(test for test, _ in outcomes).most_common(1)[0][0]

    def measured(count: int) -> Measured:
        low, high = np.round(Rate(count, total).wilson(0.025), 6).tolist()
        return Measured(count / total, (low, high))

    sided = metric.kind.summary != "shares"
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
        "set a `cap`, such as p99": metric.kind.summary in ("mean", "ratio"),
        "split more evenly": any(len(set(split.values())) > 1 for split in _splits(spec)),
        f"collect more {'clusters' if spec.data.cluster else 'units'}": True,
    }
    return f"To mend it, {', or '.join(remedy for remedy, helps in remedies.items() if helps)}."
