"""One metric's comparisons over all units, over each segment, and day by day."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abtest import result
from abtest.decide.categories import chi_square_of, conversion_counts, look_at_categories
from abtest.decide.choice import Sample, run_test
from abtest.decide.groups import group_of
from abtest.decide.looks import TOO_EARLY, Look, doubt_of, effect_of, look_at, reported
from abtest.decide.stopping import Stage
from abtest.formatting import count
from abtest.measure.measurements import Measurements, Slice, pairs
from abtest.result import Adjustment, Omnibus, Segment, Size, TimelinePoint
from abtest.spec.models import Spec
from abtest.stats import omnibus, tables
from abtest.stats.distributions import critical
from abtest.stats.evidence import Evidence

POWER = 0.8

Pair = tuple[str | None, str]


class _Part(NamedTuple):
    sample: Sample
    looks: dict[str, Look]


class MetricAnalysis:
    """`looks` and `segment_looks` wait for their families' corrections; `finish` reads them."""

    def __init__(self, spec: Spec, name: str, found: Measurements, stage: Stage) -> None:
        self.spec, self.name, self.stage, self.variants = spec, name, stage, found.variants
        self.metric, self.data = spec.metrics[name], found.metrics[name]
        self.pairs = _keyed_pairs(spec, found, self.metric.target is not None)
        # A segment has the same share of its planned units as the whole has, so the same rule.
        self.units = stage.matured(self.data.total)
        self.boundary = stage.boundary(self.units)
        self.total = self._part(self.data.total)
        self.segments = {
            segment: {value: self._part(part) for value, part in parts.items()}
            for segment, parts in self.data.segments.items()
        }

    @property
    def looks(self) -> dict[str, Look]:
        return self.total.looks

    def segment_looks(self) -> Iterator[Look]:
        for parts in self.segments.values():
            for part in parts.values():
                yield from part.looks.values()

    def look(self, baseline: str | None, variant: str, sample: Sample | None = None) -> Look:
        sample, stage, alpha = sample or self.total.sample, self.stage, self.spec.alpha
        if self.metric.type == "category":
            categories = self.data.categories
            return look_at_categories(
                sample, baseline, variant, categories, stage, self.units, alpha
            )
        return look_at(sample, baseline, variant, stage, self.boundary, alpha)

    def detectable(self, family: int) -> Size | None:
        """What the units so far would find with 80% power, in the least precise comparison."""
        alpha = self.spec.alpha / (family if self.spec.correction != "none" else 1)
        tail = alpha / 2 if self.metric.alternative == "two_sided" else alpha
        errors = critical(tail if self.stage.rule == "fixed" else self.boundary.nominal(tail))
        sizes = []
        for baseline, variant in self.pairs.values():
            if not (error := _standard_error(self.total.sample, (baseline, variant))):
                return None
            base = baseline and self.total.sample.value(baseline)
            amount = (errors + critical(1 - POWER)) * error
            sizes.append(Size(amount / abs(base), True) if base else Size(amount, False))
        largest = max(sizes, key=lambda size: size.amount, default=None)
        return largest if largest and math.isfinite(largest.amount) else None

    def finish(self) -> result.Metric:
        metric, whole = self.metric, self._segment(self.total)
        return replace(
            describe(self.spec, self.name),
            groups=whole.groups,
            comparisons=self._detailed(),
            omnibus=self._omnibus(),
            segments={
                segment: {value: self._segment(part) for value, part in parts.items()}
                for segment, parts in self.segments.items()
            },
            heterogeneity={} if metric.type == "category" else self._heterogeneity(),
            clips=self.data.clips,
            adjustment=self._adjustment(),
        )

    def _sample(self, part: Slice, adjusts: bool = True) -> Sample:
        return Sample(self.metric, part, bool(self.spec.data.cluster), adjusts)

    def _part(self, part: Slice) -> _Part:
        sample = self._sample(part)
        return _Part(sample, {key: self.look(*pair, sample) for key, pair in self.pairs.items()})

    def _segment(self, part: _Part) -> Segment:
        tail, categories = self.boundary.nominal(self.spec.alpha / 2), self.data.categories
        return Segment(
            {name: group_of(part.sample, name, categories, tail) for name in self.variants},
            {key: look.comparison for key, look in part.looks.items()},
        )

    def _detailed(self) -> dict[str, result.Comparison]:
        """What only the comparisons over all units carry."""
        sample, data = self.total.sample, self.data
        unadjusted = self._sample(data.total, adjusts=False) if sample.adjusted else None
        # Ranks were not taken of the uncapped values, so their effect is the plain one.
        plain = (
            self.metric.model_copy(update={"test": "auto"})
            if self.metric.uses_order
            else self.metric
        )
        uncapped = Sample(plain, data.uncapped, sample.clustered) if data.uncapped else None
        timelines = self._timelines()
        comparisons = {}
        for key, (baseline, variant) in self.pairs.items():
            comparison = self.looks[key].comparison
            if sample.is_binomial and baseline and comparison.p_value is not None:
                comparison = replace(
                    comparison, counts=conversion_counts(sample, [baseline, variant])
                )
            comparisons[key] = replace(
                comparison,
                unadjusted=self._effect(key, unadjusted),
                uncapped=self._effect(key, uncapped),
                timeline=timelines[key],
            )
        return comparisons

    def _effect(self, key: str, sample: Sample | None) -> result.Effect | None:
        return effect_of(self.look(*self.pairs[key], sample)) if sample else None

    def _timelines(self) -> dict[str, list[TimelinePoint]]:
        points: dict[str, list[TimelinePoint]] = {key: [] for key in self.pairs}
        if self.metric.uses_order or self.metric.type == "category":
            return points
        counted = sum(sums.units for sums in self.data.total.sums.values())
        previous = 0.0
        for day, part in self.data.days.items():
            if (so_far := sum(sums.units for sums in part.sums.values())) == previous:
                continue
            previous, sample = so_far, self._sample(part)
            boundary = self.stage.boundary(self.units * so_far / (counted or 1), so_far >= counted)
            tail = boundary.nominal(self.spec.alpha / 2)
            for key, (baseline, variant) in self.pairs.items():
                tested = run_test(sample, baseline, variant)
                bounds = lifts = None
                if (
                    isinstance(tested.evidence, Evidence)
                    and doubt_of(tested, self.stage) != TOO_EARLY
                ):
                    bounds = tested.evidence.interval(tail)
                    lifts = tested.evidence.lift_interval(tail)
                units = sum(part.sums[name].units for name in (baseline, variant) if name)
                points[key].append(
                    TimelinePoint(
                        day.isoformat(),
                        round(units),
                        tested.effect,
                        reported(bounds),
                        tested.lift,
                        reported(lifts),
                    )
                )
        return points

    def _omnibus(self) -> Omnibus | None:
        sample = self.total.sample
        filled = [name for name, sums in sample.part.sums.items() if sums.units]
        if len(filled) < 3 or self.metric.target is not None:
            return None
        if self.metric.type == "quantile":
            errors = {name: _standard_error(sample, (None, name)) for name in filled}
            found = [
                (sample.value(name) or 0.0, error**2) for name, error in errors.items() if error
            ]
            return self._repeated(omnibus.cochran_q(found))
        if self.metric.type == "category":
            test, _ = chi_square_of(sample, filled, self.data.categories)
        elif sample.is_binomial:
            test = tables.independence(np.array(conversion_counts(sample, filled).observed))
        else:
            return self._repeated(omnibus.welch_anova(list(sample.estimates.values())))
        if not isinstance(test, tables.ChiSquare):
            return None
        return self._repeated(Omnibus("chi_square", test.statistic, test.df, test.p_value))

    def _heterogeneity(self) -> dict[str, dict[str, Omnibus]]:
        tests: dict[str, dict[str, Omnibus]] = {segment: {} for segment in self.segments}
        for segment, parts in self.segments.items():
            for key, pair in self.pairs.items():
                effects = [
                    (part.looks[key].comparison.effect or 0.0, error**2)
                    for part in parts.values()
                    if (error := _standard_error(part.sample, pair, large_only=True))
                ]
                if test := self._repeated(omnibus.cochran_q(effects)):
                    tests[segment][key] = test
        return tests

    def _repeated(self, test: Omnibus | None) -> Omnibus | None:
        rule = self.stage.unsided(self.units)
        if test and rule:
            return replace(test, p_value=rule.valid_chi_square(test.p_value, test.df))
        return test

    def _adjustment(self) -> Adjustment | None:
        if not (adjusted := self.total.sample.adjusted):
            return None
        slopes = list(
            zip((it.label for it in self.data.covariates), adjusted.coefficients, strict=True)
        )
        return Adjustment(
            coefficients={name: slope for name, slope in slopes if slope is not None},
            dropped=[name for name, slope in slopes if slope is None],
            variance_removed=round(adjusted.variance_removed, 10),
        )


def describe(spec: Spec, name: str) -> result.Metric:
    """What the spec alone says of a metric."""
    metric = spec.metrics[name]
    return result.Metric(
        type=metric.type,
        role=spec.role_of(name),
        better=metric.better,
        format=metric.style,
        alternative=metric.alternative,
        groups={},
        comparisons={},
        description=metric.description,
        mde=metric.mde,
        margin=metric.margin,
        target=metric.target,
        quantile=metric.quantile,
        title=metric.title,
        window=f"over {count(metric.window_days, 'day')}" if metric.window else None,
    )


def _keyed_pairs(spec: Spec, found: Measurements, has_target: bool) -> dict[str, Pair]:
    if has_target:
        return {variant: (None, variant) for variant in found.variants}
    compare = spec.variants.compare
    return {
        variant if compare == "control" else f"{variant} vs {baseline}": (baseline, variant)
        for baseline, variant in pairs(found.variants, found.control, compare)
    }


def _standard_error(sample: Sample, pair: Pair, large_only: bool = False) -> float | None:
    tested = run_test(sample, *pair)
    if not isinstance(tested.evidence, Evidence) or (large_only and tested.is_thin):
        return None
    error = tested.evidence.standard_error
    return error if error and math.isfinite(error) else None
