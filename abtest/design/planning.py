"""How many units an experiment needs, or what a given number can detect."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from abtest.decide.doubts import TOO_SKEWED
from abtest.decide.samples import Method, Sample, Setting
from abtest.decide.verdicts import winning_metrics
from abtest.design.history import measure_history
from abtest.design.sizing import Baseline, Design
from abtest.errors import refusal
from abtest.formatting import percent
from abtest.measure.measurements import Measurements
from abtest.quality.labels import named_variants
from abtest.result import Size, Stopping
from abtest.spec.loader import load
from abtest.spec.models import Metric, Spec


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
    variance_removed: float | None = None
    """By covariates, which `sd` already allows for."""


@dataclass(frozen=True)
class Answer:
    name: str
    stopping: Stopping
    alpha: float
    power: float
    given_units: int | None
    daily_units: float | None
    metrics: dict[str, MetricPlan]


def plan_for(path: Path, request: Request) -> Answer:
    from_flags = request.baseline is not None
    loaded = load(
        path, frozenset(["variant", "source"] if from_flags or request.data else ["variant"])
    )
    spec = loaded.spec
    with loaded.locating_errors():
        if not spec.can_name_winner:
            raise refusal("has no primary that compares variants, so nothing to plan.", "metrics")
        history = None if from_flags else measure_history(loaded, request.data)
        baselines = {
            name: _from_data(spec, name, history) if history else _from_flags(spec, name, request)
            for name in winning_metrics(spec)
        }
        daily = request.daily_units or _daily_units(history)
        units = request.units or (spec.plan and spec.plan.units)
        if not units and spec.plan and spec.plan.end and daily:
            units = daily * ((spec.plan.end - spec.plan.first_day).days + 1)
        if not units and not all(spec.metrics[name].mde for name in baselines):
            if not history:
                raise refusal("needs an `mde` on each primary, or --units.", "metrics")
            units = sum(history.units.values())
    design = Design(spec, _shares(spec, history), request.power, daily)
    metrics = {
        name: _plan_metric(
            design,
            spec.metrics[name],
            baseline._replace(window_days=spec.window_days(name)),
            units or None,
        )
        for name, baseline in baselines.items()
    }
    given = round(units) if units else None
    return Answer(spec.name, design.rule, spec.alpha, request.power, given, daily, metrics)


def _plan_metric(
    design: Design, metric: Metric, baseline: Baseline, given: float | None
) -> MetricPlan:
    answer = MetricPlan(baseline.value, math.sqrt(baseline.variance), metric.style, metric.mde)
    if metric.is_tested_only_for_harm:
        return replace(answer, note="Its `alternative` is the side of harm, so it finds no gain.")
    notes = []
    if given and (effect := design.detectable(metric, baseline, given)):
        lift = effect / abs(baseline.value) if baseline.value else None
        answer = replace(answer, detectable_effect=effect, detectable_lift=lift)
    elif given:
        notes.append(f"{given:,.0f} units are too few to detect any effect.")
    if mde := metric.mde:
        effect = mde.amount * (abs(baseline.value) if mde.relative else 1)
        if not 0 < effect < baseline.room(metric):
            notes.append("No change of the `mde` is possible from this baseline.")
        elif needed := design.needed(metric, baseline, effect):
            by_variant = {name: math.ceil(units) for name, units in design.dealt(needed).items()}
            total = sum(by_variant.values())
            days = math.ceil(total / design.daily) + baseline.window_days if design.daily else None
            answer = replace(answer, units=total, units_by_variant=by_variant, days=days)
            small, large = sorted(design.sizes(needed))
            skewness = (large - small) / math.sqrt((large + small) * large * small)
            if baseline.skewness * skewness > TOO_SKEWED:
                notes.append("At this size and split, it is too skewed to decide. Set a `cap`.")
        else:
            notes.append("The `mde` is too small for any experiment to find.")
    if baseline.variance_removed:
        answer = replace(answer, variance_removed=baseline.variance_removed)
        notes.append(
            f"Covariates save {percent(baseline.variance_removed)} of the units, as counted here."
        )
    if len(design.stretches) > 1 and not design.daily:
        notes.append("This is for the last phase's split. Give --daily-units to count the ramp.")
    return replace(answer, note=" ".join(notes) or None)


def _shares(spec: Spec, history: Measurements | None) -> dict[str, float]:
    names = history.variants if history and len(history.variants) > 1 else named_variants(spec)
    if len(names) < 2:
        names = [spec.variants.control or "control", "treatment"]
    return spec.variants.shares(names)


def _daily_units(history: Measurements | None) -> float | None:
    if not (history and (daily := history.calendar.daily_units)):
        return None
    return sum(daily.values()) / ((max(daily) - min(daily)).days + 1)


def _from_flags(spec: Spec, name: str, request: Request) -> Baseline:
    metric, value = spec.metrics[name], request.baseline or 0.0
    if len(winning_metrics(spec)) > 1:
        raise refusal(
            "has several primaries, and --baseline describes one. Plan from data.", "metrics"
        )
    is_rate = metric.kind.summary == "rate"
    if is_rate and not 0 < value < 1:
        raise refusal(
            "is a conversion, so --baseline is between 0 and 1, like 0.05 or 5%.", "metrics", name
        )
    if sd := request.sd or metric.sigma:
        return Baseline(value, sd**2)
    if not is_rate or spec.data.cluster:
        raise refusal("needs --sd beside --baseline, or historical data.", "metrics", name)
    return Baseline(value, value * (1 - value), is_binomial=not metric.covariates)


def _from_data(spec: Spec, name: str, history: Measurements) -> Baseline:
    metric, part = spec.metrics[name], history.metrics[name].total
    sample = Sample(Method.of(metric, Setting(bool(spec.data.cluster))), part)
    group = history.control or history.variants[0]
    sums, arm = part.sums[group], sample.quantile(group) or sample.estimates.get(group)
    if arm is None or not 0 < arm.variance < math.inf:
        raise refusal("does not vary in the data, so its variance is unknown.", "metrics", name)
    # Units whose window is still open will count in the end. Those with no value never will.
    units = max(history.units[group] - part.pending[group], sums.units)
    variance, raw = arm.variance, sample.raw.get(group)
    if sample.is_binomial:
        variance = sample.rate(group).variance
    elif metric.sigma:
        variance = metric.sigma**2 / sums.units
    baseline = Baseline(arm.value, variance * units, units / sums.observations, sample.is_binomial)
    baseline = baseline._replace(is_growing=history.metrics[name].is_growing)
    if raw and sample.adjusted:
        baseline = baseline._replace(variance_removed=max(1 - variance / raw.variance, 0.0))
    if raw and raw.cubes and not sample.is_binomial:
        baseline = baseline._replace(skewness=abs(raw.cubes) / raw.squares**1.5 * math.sqrt(units))
    return baseline
