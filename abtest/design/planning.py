"""How many units an experiment needs, or what a given number can detect."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from abtest.decide.choice import Sample
from abtest.decide.doubts import SKEWED
from abtest.decide.stopping import Stage
from abtest.decide.verdicts import winning_metrics
from abtest.design.history import measure_history
from abtest.errors import refusal
from abtest.measure.measurements import Measurements, pairs
from abtest.quality.labels import named_variants
from abtest.result import Size, Stopping
from abtest.spec.loader import load
from abtest.spec.models import Metric, Spec
from abtest.stats import power
from abtest.stats.distributions import critical, upper_tail
from abtest.stats.roots import crossing

_USUAL_LOOKS, _MOST_LOOKS = 28, 60
_MOST_UNITS = 1e13


@dataclass(frozen=True)
class Request:
    power: float = 0.8
    data: Path | None = None
    baseline: float | None = None
    sd: float | None = None
    units: float | None = None
    daily_units: float | None = None


@dataclass(frozen=True)
class MetricPlan:
    baseline: float
    sd: float
    """Per unit, after covariates and with the effect of clustering."""
    format: str
    mde: Size | None
    units: int | None = None
    units_by_variant: dict[str, int] | None = None
    days: int | None = None
    detectable_effect: float | None = None
    detectable_lift: float | None = None
    note: str | None = None


@dataclass(frozen=True)
class Answer:
    name: str
    stopping: Stopping
    alpha: float
    power: float
    given_units: int | None
    daily_units: float | None
    metrics: dict[str, MetricPlan]


@dataclass(frozen=True)
class Baseline:
    value: float
    variance: float
    """Of a variant's estimate, times its units."""
    units_per_observation: float = 1.0
    is_binomial: bool = False
    skewness: float = 0.0
    """Of the units, for a metric whose test has no correction for it."""


def plan_for(path: Path, request: Request) -> Answer:
    from_flags = request.baseline is not None
    loaded = load(
        path, frozenset(["variant", "source"] if from_flags or request.data else ["variant"])
    )
    spec = loaded.spec
    with loaded.locating_errors():
        if not spec.can_name_winner:
            raise refusal("has no primary that compares variants, so nothing to plan.", "metrics")
        found = None if from_flags else measure_history(loaded, request.data)
        baselines = {
            name: _from_data(spec, name, found) if found else _from_flags(spec, name, request)
            for name in winning_metrics(spec)
        }
        daily = request.daily_units or _daily_units(found)
        units = request.units or (spec.plan and spec.plan.units)
        if not units and spec.plan and spec.plan.end and daily:
            units = daily * ((spec.plan.end - spec.plan.first_day).days + 1)
        if not units and not all(spec.metrics[name].mde for name in baselines):
            if not found:
                raise refusal("needs an `mde` on each primary, or --units.", "metrics")
            units = sum(found.units.values())
    design = Design(spec, _shares(spec, found), request.power, daily)
    metrics = {
        name: design.plan(spec.metrics[name], it, units or None) for name, it in baselines.items()
    }
    given = round(units) if units else None
    return Answer(spec.name, design.rule, spec.alpha, request.power, given, daily, metrics)


class Design:
    def __init__(
        self, spec: Spec, shares: dict[str, float], wanted: float, daily: float | None
    ) -> None:
        self.spec, self.shares, self.wanted, self.daily = spec, shares, wanted, daily
        self.rule: Stopping = spec.plan.rule if spec.plan else "fixed"
        variants = list(shares)
        control = spec.variants.control_among(variants) or variants[0]
        compared = pairs(variants, control, spec.variants.compare)
        # The least precise comparison sets the size. Corrections hold it to alpha / m at worst.
        self.pair = max(compared, key=lambda pair: sum(1 / shares[it] for it in pair))
        family = len(compared) * len(winning_metrics(spec))
        self.alpha = spec.alpha / (1 if spec.correction == "none" else family)

    def plan(self, metric: Metric, baseline: Baseline, given: float | None) -> MetricPlan:
        answer = MetricPlan(baseline.value, math.sqrt(baseline.variance), metric.style, metric.mde)
        if metric.is_tested_only_for_harm:
            return replace(
                answer, note="Its `alternative` is the side of harm, so it finds no gain."
            )
        room = math.inf
        if metric.type == "conversion":
            room = 1 - baseline.value if metric.better == "higher" else baseline.value
        spread = math.sqrt(baseline.variance * sum(1 / self.shares[it] for it in self.pair))
        if given:
            step = 3 * spread / math.sqrt(given)
            effect = crossing(
                lambda at: self.power(metric, baseline, at, given) - self.wanted, 0, step, room
            )
            if effect < room:
                lift = effect / abs(baseline.value) if baseline.value else None
                answer = replace(answer, detectable_effect=effect, detectable_lift=lift)
            else:
                answer = replace(
                    answer, note=f"{given:,.0f} units are too few to detect any effect."
                )
        if not (mde := metric.mde):
            return answer
        effect = mde.amount * (abs(baseline.value) if mde.relative else 1)
        if not 0 < effect < room:
            return replace(answer, note="No change of the `mde` is possible from this baseline.")
        least = 3 * baseline.units_per_observation / min(self.shares.values())
        guess = max(least, (3 * spread / effect) ** 2)
        needed = crossing(
            lambda at: self.power(metric, baseline, effect, at) - self.wanted,
            least,
            guess,
            _MOST_UNITS,
        )
        if needed >= _MOST_UNITS:
            return replace(answer, note="The `mde` is too small for any experiment to find.")
        by_variant = {name: math.ceil(needed * share) for name, share in self.shares.items()}
        total = sum(by_variant.values())
        days = math.ceil(total / self.daily) + metric.window_days if self.daily else None
        small, large = sorted(by_variant[name] for name in self.pair)
        note = None
        if baseline.skewness * (large - small) / math.sqrt(total * large * small) > SKEWED:
            note = "At this size and split, the metric is too skewed to decide. Split more evenly."
        return replace(answer, units=total, units_by_variant=by_variant, days=days, note=note)

    def power(self, metric: Metric, baseline: Baseline, effect: float, units: float) -> float:
        sizes = [units * self.shares[name] for name in self.pair]
        variances = null = [baseline.variance] * 2
        if metric.type == "conversion":  # A rate's variance moves with it.
            rates = [baseline.value, baseline.value + metric.good * effect]
            scale = baseline.variance / (baseline.value * (1 - baseline.value))
            variances = null = [scale * max(rate * (1 - rate), 1e-12) for rate in rates]
            if baseline.is_binomial:
                pooled = sum(rate * size for rate, size in zip(rates, sizes, strict=True)) / sum(
                    sizes
                )
                null = [pooled * (1 - pooled)] * 2
        error, null_error = (
            math.sqrt(sum(it / size for it, size in zip(side, sizes, strict=True)))
            for side in (variances, null)
        )
        has_yates = baseline.is_binomial and metric.continuity and metric.test != "z"
        correction = has_yates * sum(1 / size for size in sizes) / 2 / error
        tail = self.alpha / 2 if metric.alternative == "two_sided" else self.alpha
        observations = [max(size / baseline.units_per_observation, 2) for size in sizes]
        df = sum(1 / it for it in observations) ** 2 / sum(
            1 / it**2 / (it - 1) for it in observations
        )
        df = math.inf if baseline.is_binomial or metric.sigma else df
        if self.rule == "fixed":
            return power.one_look(
                effect / error, critical(tail, df) * null_error / error + correction, df
            )
        bounds = [
            critical(nominal, df) * null_error / error + correction / math.sqrt(fraction)
            for fraction, nominal in self._looks(units, tail)
        ]
        return power.many_looks(effect / error, bounds)

    def _looks(self, units: float, tail: float) -> list[tuple[float, float]]:
        """For each day, the share of the units so far and the p-value that would ship."""
        days = max(1, math.ceil(units / self.daily)) if self.daily else _USUAL_LOOKS
        looks = min(days, _MOST_LOOKS)
        planned = round(units) if self.spec.plan and self.spec.plan.units else None
        stage = Stage(self.rule, False, True, True, units, planned, 1 / days)
        first = self.spec.plan.min_days / days if self.spec.plan else 0
        fractions = [look / looks for look in range(1, looks + 1)]
        return [
            (it, stage.boundary(units * it).nominal(tail) if it >= min(first, 1) else 0.0)
            for it in fractions
        ]


def _shares(spec: Spec, found: Measurements | None) -> dict[str, float]:
    names = found.variants if found and len(found.variants) > 1 else named_variants(spec)
    if len(names) < 2:
        names = [spec.variants.control or "control", "treatment"]
    return spec.variants.shares(names)


def _daily_units(found: Measurements | None) -> float | None:
    if not (found and (daily := found.calendar.daily_units)):
        return None
    return sum(daily.values()) / ((max(daily) - min(daily)).days + 1)


def _from_flags(spec: Spec, name: str, request: Request) -> Baseline:
    metric, value = spec.metrics[name], request.baseline or 0.0
    if len(winning_metrics(spec)) > 1:
        raise refusal(
            "has several primaries, and --baseline describes one. Plan from data.", "metrics"
        )
    is_binomial = metric.type == "conversion" and not (spec.data.cluster or metric.covariates)
    if metric.type == "conversion" and not 0 < value < 1:
        raise refusal(
            "is a conversion, so --baseline is between 0 and 1, like 0.05 or 5%.", "metrics", name
        )
    if sd := request.sd or metric.sigma:
        return Baseline(value, sd**2)
    if metric.type != "conversion" or spec.data.cluster:
        raise refusal("needs --sd beside --baseline, or historical data.", "metrics", name)
    return Baseline(value, value * (1 - value), is_binomial=is_binomial)


def _from_data(spec: Spec, name: str, found: Measurements) -> Baseline:
    metric, part = spec.metrics[name], found.metrics[name].total
    sample = Sample(metric, part, bool(spec.data.cluster))
    group = found.control or found.variants[0]
    sums, value, variance = part.sums[group], sample.value(group), math.nan
    if quantile := sample.quantile(group):
        low, high = quantile.interval(upper_tail(2))
        variance = ((high - low) / 4) ** 2
    elif value is not None:
        variance = sample.estimates[group].variance
    if value is None or not 0 < variance < math.inf:
        raise refusal("does not vary in the data, so its variance is unknown.", "metrics", name)
    # Units whose window is still open will count in the end. Those with no value never will.
    units = max(found.units[group] - part.pending[group], sums.units)
    if sample.is_binomial:
        variance = value * (1 - value) / sums.units
    elif metric.sigma:
        variance = metric.sigma**2 / sums.units
    skewness, raw = 0.0, sample.raw.get(group)
    if raw and raw.cubes and (metric.type == "ratio" or sample.clustered or sample.adjusts):
        skewness = abs(raw.cubes) / raw.squares**1.5 * math.sqrt(units)
    per_observation = units / sums.observations
    return Baseline(value, variance * units, per_observation, sample.is_binomial, skewness)
