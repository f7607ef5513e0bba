"""One metric's panels: over all units, over each part of them, and on each earlier day."""

import math
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cached_property

from abtest.decide.balance import unbalanced_covariates
from abtest.decide.looks import Look
from abtest.decide.panels import Panel
from abtest.decide.samples import Match, Method, Pair, Sample, Setting
from abtest.decide.selection import doubt_of_kept_units
from abtest.decide.stopping import Allowance, Stage
from abtest.measure.measurements import Measurements, Slice, pairs
from abtest.result import Size
from abtest.spec.models import Spec
from abtest.stats.evidence import Evidence
from abtest.stats.power import detectable_errors
from abtest.stats.strata import precision
from abtest.text import fold


class MetricAnalysis:
    def __init__(
        self, spec: Spec, name: str, measured: Measurements, stage: Stage, setting: Setting
    ) -> None:
        self.spec, self.name, self.stage, self.variants = spec, name, stage, measured.variants
        self.metric, self.data = spec.metrics[name], measured.metrics[name]
        self.pairs = _keyed_pairs(spec, measured, self.metric.target is not None)
        self.unbalanced = unbalanced_covariates(self.data, setting)
        terms = enumerate(self.data.covariates)
        excluded = frozenset(index for index, term in terms if term.covariate in self.unbalanced)
        method = Method.of(self.metric, setting, self.data.categories)
        self.method = method._replace(excluded=excluded)
        self.window_days = spec.window_days(name)
        self._doubts: dict[Pair, str | None] = {}
        self._days: dict[tuple[date, date], Panel] = {}
        self._sample = Sample(self.method, self.data.total)
        self.total = self._panel(self._sample, stage, stage.matured(self.data.total))
        if self.data.uncapped:
            self.total.uncapped = self.beside_total(self.data.uncapped, self.method.on_sums)

    @cached_property
    def segments(self) -> dict[str, dict[str, Panel]]:
        return {
            segment: {value: self.beside_total(part, self.method) for value, part in parts.items()}
            for segment, parts in self.data.segments.items()
        }

    def segment_looks(self) -> Iterator[Look]:
        for panels in self.segments.values():
            for panel in panels.values():
                yield from panel.looks.values()

    def beside_total(self, part: Slice, method: Method) -> Panel:
        """A part has the same share of its planned units as the whole has, so the same rule."""
        return Panel(Sample(method, part), self.pairs, self.total.allowance_for, self._doubt)

    def with_own_window(self, part: Slice, method: Method) -> Panel:
        """For a slice over all units, whose values may be final sooner than the metric's."""
        return self._panel(Sample(method, part), self.stage, self.stage.matured(part))

    def through(self, exposed_by: date, read_on: date | None = None) -> Panel:
        """Over the units first exposed by a day, under the rule of the day that they were read."""
        read_on = read_on or exposed_by + timedelta(days=self.window_days)
        if (exposed_by, read_on) not in self._days:
            sample = Sample(self.method, self.data.days[exposed_by])
            share = sample.units / (self._sample.units or 1)
            units = share * self.stage.matured(self.data.total)
            self._days[exposed_by, read_on] = self._panel(sample, self.stage.on(read_on), units)
        return self._days[exposed_by, read_on]

    def on(self, day: date) -> Panel | None:
        """As it stood on an earlier day. None if it had no units, or needs more than their sums."""
        latest = day - timedelta(days=self.window_days)
        exposed_by = max((each for each in self.data.days if each <= latest), default=None)
        return self.through(exposed_by, day) if exposed_by and not self.method.reads_order else None

    def detectable(self, family: int) -> Size | None:
        """What the units so far would find with 80% power, in the least precise comparison."""
        alpha = self.spec.alpha / (family if self.spec.correction != "none" else 1)
        tail = alpha / 2 if self.metric.alternative == "two_sided" else alpha
        sizes = []
        for pair in self.pairs.values():
            tested, boundary = self.total.tested(pair), self.total.allowance_for(pair).boundary
            if not (isinstance(tested.evidence, Evidence) and tested.evidence.standard_error):
                return None
            errors = detectable_errors(
                tail if self.stage.rule == "fixed" else boundary.nominal(tail)
            )
            amount, base = (
                errors * tested.evidence.standard_error,
                tested.values and tested.values[0],
            )
            sizes.append(Size(amount / abs(base), True) if base else Size(amount, False))
        largest = max(sizes, key=lambda size: size.amount, default=None)
        return largest if largest and math.isfinite(largest.amount) else None

    def _panel(self, sample: Sample, stage: Stage, units: float) -> Panel:
        def allowance_for(pair: Pair) -> Allowance:
            efficiency = self._efficiency(sample, pair)
            return stage.allowance(self.spec.alpha, units, efficiency, self.data.is_growing)

        return Panel(sample, self.pairs, allowance_for, self._doubt)

    def _doubt(self, pair: Pair) -> str | None:
        """A metric that compares different people over all units does so in every part of them."""
        if pair not in self._doubts:
            match = pair[0] and Match(self._sample, pair[0], pair[1])
            self._doubts[pair] = doubt_of_kept_units(match) if match else None
        return self._doubts[pair]

    def _efficiency(self, sample: Sample, pair: Pair) -> float:
        """What a unit so far tells of a pair, as a share of the most that a later one may tell."""
        baseline, variant = pair
        phases = self.spec.variants.phases
        if not (baseline and sample.units and (phases or self.method.setting.by_day)):
            return 1.0
        best = precision(1 / len(self.variants), 1 / len(self.variants))
        for phase in phases:
            split = {fold(name): weight for name, weight in phase.split.items()}
            weights = (split.get(fold(name), 0.0) for name in (baseline, variant))
            best = max(best, precision(*weights) / sum(split.values()))
        so_far = sum(
            precision(part.sums[baseline].units, part.sums[variant].units) for part in sample.strata
        )
        return min(so_far / sample.units / best, 1.0)


def _keyed_pairs(spec: Spec, measured: Measurements, has_target: bool) -> dict[str, Pair]:
    if has_target:
        return {variant: (None, variant) for variant in measured.variants}
    compare = spec.variants.compare
    return {
        variant if compare == "control" else f"{variant} vs {baseline}": (baseline, variant)
        for baseline, variant in pairs(measured.variants, measured.control, compare)
    }
