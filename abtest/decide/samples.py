"""One metric over some units, and two of its variants side by side."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

from abtest.measure.measurements import Slice
from abtest.metrics.kind import Summary
from abtest.metrics.tests import TESTS, Test
from abtest.spec.models import Metric
from abtest.stats import strata
from abtest.stats.adjustment import Adjusted, adjust
from abtest.stats.clusters import with_cr2
from abtest.stats.contrasts import Contrast, Layer, active_shares, two_part_of
from abtest.stats.estimates import Estimate, estimate
from abtest.stats.proportions import Rate
from abtest.stats.quantiles import Quantile
from abtest.stats.summaries import Sums

Pair = tuple[str | None, str]
"""A baseline and a variant. The baseline is None against the metric's target."""


class Setting(NamedTuple):
    """What holds for every metric of an experiment."""

    clustered: bool = False
    by_day: bool = False
    """Whether each day is a stratum. Otherwise each phase is."""
    lost: Mapping[str, float] = {}
    """On an uneven split: the share of each variant that was left out for being in two."""


class Method(NamedTuple):
    """How a metric's sums are read."""

    metric: Metric
    summary: Summary
    named: Test | None
    """The test that the spec asks for."""
    setting: Setting
    categories: Sequence[str] = ()
    excluded: frozenset[int] = frozenset()
    """The covariates, by position, that must not be adjusted for."""

    @staticmethod
    def of(metric: Metric, setting: Setting, categories: Sequence[str] = ()) -> "Method":
        return Method(metric, metric.kind.summary, TESTS.get(metric.test), setting, categories)

    @property
    def reads_order(self) -> bool:
        return self.summary == "quantile" or bool(self.named and self.named.reads_order)

    @property
    def on_sums(self) -> "Method":
        """For a slice of which no ranks or histogram were taken."""
        return self._replace(named=None) if self.reads_order else self


class Sample:
    """One metric over some units, with each variant's estimate worked out once."""

    def __init__(self, method: Method, part: Slice) -> None:
        self.method, self.metric, self.part = method, method.metric, part
        self.summary, self.clustered = method.summary, method.setting.clustered
        self.has_moments = self.summary not in ("quantile", "shares")
        covariates = max((sums.covariates for sums in part.sums.values()), default=0)
        self.adjusts = self.has_moments and covariates > len(method.excluded)

    @property
    def is_binomial(self) -> bool:
        return self.summary == "rate" and not (self.clustered or self.adjusts)

    @property
    def units(self) -> float:
        return sum(sums.units for sums in self.part.sums.values())

    @cached_property
    def strata(self) -> list[Slice]:
        return strata_of(self.part, self.method.setting)

    @cached_property
    def raw(self) -> dict[str, Estimate]:
        groups = self.part.sums if self.has_moments else {}
        return {name: arm for name, sums in groups.items() if (arm := self.estimate(sums))}

    @cached_property
    def adjusted(self) -> Adjusted | None:
        if not (self.adjusts and self.raw):
            return None
        groups = [self.part.sums[name] for name in self.raw]
        return adjust(groups, list(self.raw.values()), self.method.excluded)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        if not self.adjusted:
            return self.raw
        return dict(zip(self.raw, self.adjusted.estimates, strict=True))

    def estimate(self, sums: Sums) -> Estimate | None:
        arm = estimate(sums)
        return with_cr2(arm, sums) if arm and self.clustered else arm

    def rate(self, variant: str) -> Rate:
        return rate_of(self.part.sums[variant])

    def quantile(self, variant: str) -> Quantile | None:
        order = self.part.orders.get(variant)
        return Quantile(order, self.metric.quantile or 0.5) if order else None

    def value(self, variant: str) -> float | None:
        arm = self.quantile(variant) or self.estimates.get(variant)
        return arm.value if arm else None


class Match:
    """Two variants of a sample, over the strata in which both have units."""

    def __init__(self, sample: Sample, baseline: str, variant: str) -> None:
        self.sample, self.names = sample, (baseline, variant)
        self.whole = sample.part.sums[baseline], sample.part.sums[variant]
        present = [
            pair
            for part in sample.strata
            if (pair := (part.sums[baseline], part.sums[variant]))[0].units or pair[1].units
        ]
        self.is_stratified = len(present) > 1
        # Counts need one unit on each side. Anything else needs two, to have a variance.
        is_counted = sample.is_binomial or (sample.summary == "shares" and not sample.clustered)
        least = 1 if is_counted else 2
        self.strata = [self.whole]
        if self.is_stratified:
            self.strata = [
                pair for pair in present if min(sums.observations for sums in pair) >= least
            ]

    @cached_property
    def weights(self) -> list[float]:
        return strata.weights_of([[sums.units for sums in pair] for pair in self.strata])

    @cached_property
    def sides(self) -> list[list[Sums]]:
        """The baseline's strata, then the variant's."""
        return [[pair[side] for pair in self.strata] for side in (0, 1)]

    @cached_property
    def pooled(self) -> list[Sums]:
        """Each side's strata added up, with no weights."""
        return [reduce(Sums.plus, side) for side in self.sides]

    @cached_property
    def rates(self) -> tuple[Rate, Rate]:
        pairs = [(rate_of(control), rate_of(treatment)) for control, treatment in self.strata]
        return strata.effective_rates(pairs) if len(pairs) > 1 else pairs[0]

    @cached_property
    def raw(self) -> list[Estimate]:
        """Of `pooled`, unadjusted. Short of a side whose denominator is zero."""
        if not self.is_stratified:
            return [self.sample.raw[name] for name in self.names]
        return [arm for arm in map(self.sample.estimate, self.pooled) if arm]

    @property
    def adjusted(self) -> Adjusted | None:
        return self._fit[1] if self.is_stratified else self.sample.adjusted

    @cached_property
    def contrast(self) -> Contrast | None:
        """None when a side's denominator is zero in the strata that are compared."""
        if len(self.raw) < 2:
            return None
        if not self.is_stratified:
            control, treatment = (self.sample.estimates[name] for name in self.names)
            layers = [Layer(1.0, control, treatment)]
        elif parts := self._fit[0]:
            sides = parts[: len(self.strata)], parts[len(self.strata) :]
            control, treatment = (strata.combined(self.weights, side) for side in sides)
            layers = [Layer(*layer) for layer in zip(self.weights, *sides, strict=True)]
        else:
            return None
        removed = self.adjusted.variance_removed if self.adjusted else 0.0
        contrast = Contrast(control, treatment, layers, removed)
        if self.sample.clustered:
            return contrast
        if self.sample.summary == "ratio":
            return contrast._replace(active=active_shares(*self.pooled))
        two_part = two_part_of(self.pooled, self.raw, (control, treatment))
        return contrast._replace(two_part=two_part)

    @cached_property
    def _fit(self) -> tuple[list[Estimate], Adjusted | None]:
        """An estimate for each of the baseline's strata, and then for each of the variant's."""
        groups: list[Sums] = []
        for side in self.sides:
            means = strata.linearised(self.weights, side) if side[0].is_ratio else side
            if not means:
                return [], None
            groups += means
        raw = [arm for arm in map(self.sample.estimate, groups) if arm]
        if not self.sample.adjusts:
            return raw, None
        shares = [
            weight * pair[side].units / (pair[0].units + pair[1].units)
            for side in (0, 1)
            for weight, pair in zip(self.weights, self.strata, strict=True)
        ]
        adjusted = adjust(groups, raw, self.sample.method.excluded, shares)
        return adjusted.estimates if adjusted else raw, adjusted


def rate_of(sums: Sums) -> Rate:
    return Rate(float(sums.totals[1]), sums.units)


def strata_of(part: Slice, setting: Setting) -> list[Slice]:
    """The parts within which variants are compared. Without a ramp, that is the whole."""
    if setting.by_day and part.strata:
        return list(part.strata.values())
    phases: dict[int, list[Slice]] = {}
    for stratum, piece in part.strata.items():
        phases.setdefault(stratum.phase, []).append(piece)
    return [reduce(_merged, pieces) for pieces in phases.values()] if len(phases) > 1 else [part]


def _merged(first: Slice, second: Slice) -> Slice:
    def added(one: dict[str, float], other: dict[str, float]) -> dict[str, float]:
        return {name: one.get(name, 0) + other.get(name, 0) for name in one | other}

    return Slice(
        {name: sums.plus(second.sums[name]) for name, sums in first.sums.items()},
        pending=added(first.pending, second.pending),
        eligible=added(first.eligible, second.eligible),
    )
