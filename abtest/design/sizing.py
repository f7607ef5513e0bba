"""The power of a spec's design, and the sizes and effects that reach a wanted power."""

import math
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from abtest.decide.pace import Pace
from abtest.decide.stopping import Stage
from abtest.decide.verdicts import winning_metrics
from abtest.measure.measurements import pairs
from abtest.metrics import tests
from abtest.result import Stopping
from abtest.spec.models import Metric, Spec
from abtest.stats import power, strata
from abtest.stats.distributions import critical
from abtest.stats.means import satterthwaite
from abtest.stats.roots import crossing

_USUAL_LOOKS, _MOST_LOOKS = 28, 60
_MOST_UNITS = 1e13


class Baseline(NamedTuple):
    value: float
    variance: float
    """Of a variant's estimate, times its units."""
    units_per_observation: float = 1.0
    is_binomial: bool = False
    skewness: float = 0.0
    """Of the units."""
    variance_removed: float = 0.0
    is_growing: bool = False
    window_days: int = 0

    def room(self, metric: Metric) -> float:
        """The largest gain that is possible."""
        if metric.kind.summary != "rate":
            return math.inf
        return 1 - self.value if metric.better == "higher" else self.value


class _Stretch(NamedTuple):
    days: float
    shares: dict[str, float]


class Design:
    def __init__(
        self, spec: Spec, shares: dict[str, float], wanted: float, daily: float | None
    ) -> None:
        self.spec, self.wanted, self.daily = spec, wanted, daily
        self.rule: Stopping = spec.plan.rule if spec.plan else "fixed"
        phases = spec.variants.phases
        self.stretches = [
            _Stretch(
                (following.start - phase.start) / timedelta(days=1),
                {name: weight / sum(phase.split.values()) for name, weight in phase.split.items()},
            )
            for phase, following in pairwise(phases)
        ]
        self.stretches.append(_Stretch(math.inf, shares))
        variants = list(shares)
        control = spec.variants.control_among(variants) or variants[0]
        self.compared = pairs(variants, control, spec.variants.compare)
        # Corrections hold a comparison to alpha / m at worst.
        family = len(self.compared) * len(winning_metrics(spec))
        self.alpha = spec.alpha / (1 if spec.correction == "none" else family)

    def dealt(self, units: float) -> dict[str, float]:
        by_variant: dict[str, float] = {}
        for phase in self._by_phase(units):
            for name, count in phase.items():
                by_variant[name] = by_variant.get(name, 0.0) + count
        return by_variant

    def sizes(self, units: float) -> list[float]:
        """The effective units on each side of the least precise comparison, which sets the size."""
        candidates = []
        for pair in self.compared:
            counts = [[phase.get(name, 0.0) for name in pair] for phase in self._by_phase(units)]
            if not (shared := [both for both in counts if all(both)]):
                return [1.0, 1.0]  # A variant has not joined yet.
            weights = strata.weights_of(shared)
            sides = zip(*shared, strict=True)
            candidates.append([strata.effective_size(weights, side) for side in sides])
        return min(candidates, key=lambda both: strata.precision(*both))

    def detectable(self, metric: Metric, baseline: Baseline, units: float) -> float | None:
        step = 3 * math.sqrt(baseline.variance / strata.precision(*self.sizes(units)))
        room = baseline.room(metric)
        effect = crossing(
            lambda effect: self.power(metric, baseline, effect, units) - self.wanted, 0, step, room
        )
        return effect if effect < room else None

    def needed(self, metric: Metric, baseline: Baseline, effect: float) -> float | None:
        smallest = min(self.stretches[-1].shares.values())
        least = 3 * baseline.units_per_observation / smallest
        guess = max(least, 18 * baseline.variance / smallest / effect**2)
        units = crossing(
            lambda units: self.power(metric, baseline, effect, units) - self.wanted,
            least,
            guess,
            _MOST_UNITS,
        )
        return units if units < _MOST_UNITS else None

    def power(self, metric: Metric, baseline: Baseline, effect: float, units: float) -> float:
        sizes = self.sizes(units)
        variances = null = [baseline.variance] * 2
        if metric.kind.summary == "rate":  # A rate's variance moves with it.
            rates = [baseline.value, baseline.value + metric.good * effect]
            scale = baseline.variance / (baseline.value * (1 - baseline.value))
            variances = null = [scale * max(rate * (1 - rate), 1e-12) for rate in rates]
            if baseline.is_binomial:
                pooled = (rates[0] * sizes[0] + rates[1] * sizes[1]) / sum(sizes)
                null = [pooled * (1 - pooled)] * 2
        error, null_error = (
            math.sqrt(pair[0] / sizes[0] + pair[1] / sizes[1]) for pair in (variances, null)
        )
        has_yates = baseline.is_binomial and metric.continuity and metric.test != tests.Z.name
        correction = sum(1 / size for size in sizes) / 2 / error if has_yates else 0.0
        tail = self.alpha / 2 if metric.alternative == "two_sided" else self.alpha
        counts = [max(size / baseline.units_per_observation, 2) for size in sizes]
        df = satterthwaite([1 / count for count in counts], [count - 1 for count in counts])
        df = math.inf if baseline.is_binomial or metric.sigma else df
        if self.rule == "fixed":
            bound = critical(tail, df) * null_error / error + correction
            return power.one_look(effect / error, bound, df)
        bounds = [
            critical(nominal, df) * null_error / error + correction / math.sqrt(fraction)
            for fraction, nominal in self._looks(units, tail, baseline.is_growing)
        ]
        return power.many_looks(effect / error, bounds)

    def _by_phase(self, units: float) -> list[dict[str, float]]:
        """With no daily rate, there is no telling how many units the earlier phases get."""
        phases = []
        for stretch in self.stretches if self.daily else self.stretches[-1:]:
            own = min(units, stretch.days * (self.daily or 1))
            phases.append({name: own * share for name, share in stretch.shares.items()})
            units -= own
        return phases

    def _looks(self, units: float, tail: float, is_growing: bool) -> list[tuple[float, float]]:
        """For each look, the share of the information so far and the p-value that would ship."""
        plan = self.spec.plan
        days = max(1, math.ceil(units / self.daily)) if self.daily else _USUAL_LOOKS
        count, first = min(days, _MOST_LOOKS), min(plan.min_days / days, 1) if plan else 0
        planned = round(units) if plan and plan.units else None
        looks = []
        for share in (look / count for look in range(1, count + 1)):
            stage = Stage(
                self.rule, False, True, True, units, planned, Pace(units, 1 / days, share)
            )
            boundary = stage.allowance(self.alpha, units * share, is_growing=is_growing).boundary
            looks.append((share, boundary.nominal(tail) if share >= first else 0.0))
        return looks
