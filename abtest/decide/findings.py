"""A metric's part of the result, once its deciding looks are concluded."""

from collections.abc import Mapping
from dataclasses import replace

from abtest import result
from abtest.decide import overall
from abtest.decide.expectations import chance_to_win, with_expectations
from abtest.decide.families import correct
from abtest.decide.groups import group_of
from abtest.decide.looks import Look, is_too_early, reported
from abtest.decide.metrics import MetricAnalysis
from abtest.decide.panels import Panel
from abtest.measure.measurements import Assignment, Slice
from abtest.result import Adjustment, Comparison, Period, Segment, TimelinePoint, Trend
from abtest.spec.models import Spec
from abtest.stats.evidence import Evidence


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
        window=spec.window_words(name),
    )


def findings_of(analysis: MetricAnalysis, assignment: Assignment) -> result.Metric:
    data, whole = analysis.data, _segment(analysis.total)
    steps, periods = _family(analysis, data.steps), _family(analysis, data.periods)
    return replace(
        describe(analysis.spec, analysis.name),
        groups=whole.groups,
        comparisons=_detailed(analysis, whole.comparisons, assignment),
        omnibus=overall.variants_alike(analysis.total),
        segments={
            segment: {value: _segment(panel) for value, panel in panels.items()}
            for segment, panels in analysis.segments.items()
        },
        heterogeneity={
            segment: overall.effects_alike(list(panels.values()))
            for segment, panels in analysis.segments.items()
            if analysis.method.summary != "shares"
        },
        clips=data.clips,
        adjustment=_adjustment(analysis),
        steps={step: _segment(panel) for step, panel in steps.items()},
        periods=[Period(label, **vars(_segment(panel))) for label, panel in periods.items()],
        trend=trends_of(analysis),
        curve=data.curve,
    )


def trends_of(analysis: MetricAnalysis) -> dict[str, Trend]:
    """By comparison, whether the effect is smaller in the last period than in the first."""
    data = analysis.data
    if not (data.change and data.periods) or analysis.metric.target is not None:
        return {}
    metric = analysis.metric.model_copy(update={"alternative": "two_sided"})
    method = analysis.method.on_sums._replace(metric=metric, excluded=frozenset())
    first = analysis.with_own_window(next(iter(data.periods.values())), method)
    change = analysis.with_own_window(data.change, method._replace(summary="mean", named=None))
    return {
        key: _trend(look, first.looks[key], analysis.total.looks[key])
        for key, look in change.looks.items()
    }


def _trend(change: Look, first: Look, whole: Look) -> Trend:
    shown, alpha = change.comparison, change.allowance.alpha
    if shown.effect is None or is_too_early(change.tested, change.allowance):
        return Trend("too_early")
    trend = Trend("unclear", shown.effect, shown.effect_ci, shown.p_value)
    if not (shown.decides and (shown.p_value or 0.0) < alpha):
        return trend
    # An effect that only begins later has no side yet in the first period.
    begins_at_once = first.p_two_sided is not None and first.p_two_sided < alpha
    effect = (first if begins_at_once else whole).comparison.effect or 0.0
    return replace(trend, finding="fades" if effect * shown.effect < 0 else "grows")


def _family(analysis: MetricAnalysis, parts: Mapping[str, Slice]) -> dict[str, Panel]:
    """A funnel's steps, or a window's periods. They are corrected together, and never decide."""
    method = analysis.method.on_sums._replace(excluded=frozenset())
    panels = {label: analysis.with_own_window(part, method) for label, part in parts.items()}
    looks = (look for panel in panels.values() for look in panel.looks.values())
    correct(looks, analysis.spec.correction)
    return panels


def _segment(panel: Panel) -> Segment:
    sample = panel.sample
    return Segment(
        {
            name: group_of(sample, name, panel.allowance_for((None, name)).tail)
            for name in sample.part.sums
        },
        {
            key: replace(look.comparison, chance_to_win=chance_to_win(sample, look))
            for key, look in panel.looks.items()
        },
    )


def _detailed(
    analysis: MetricAnalysis, comparisons: Mapping[str, Comparison], assignment: Assignment
) -> dict[str, Comparison]:
    """What only the comparisons over all units carry."""
    every_covariate = frozenset(range(len(analysis.data.covariates)))
    plain = analysis.method._replace(excluded=every_covariate)
    unadjusted = analysis.beside_total(analysis.data.total, plain)
    # Only an average over units spreads evenly over those who never triggered.
    exposed = sum((assignment.exposed or {}).values())
    dilutes = exposed and analysis.method.summary in ("rate", "mean")
    detailed = {}
    for key, pair in analysis.pairs.items():
        look = analysis.total.looks[key]
        comparison = replace(
            with_expectations(comparisons[key], look),
            unadjusted=unadjusted.look(pair).effect if look.tested.adjusted else None,
            uncapped=look.uncapped.effect if look.uncapped else None,
            timeline=_timeline(analysis, key),
        )
        if dilutes and comparison.baseline and comparison.effect is not None:
            triggered = sum(assignment.counts.values()) / exposed
            comparison = replace(comparison, diluted_effect=comparison.effect * triggered)
        detailed[key] = comparison
    return detailed


def _timeline(analysis: MetricAnalysis, key: str) -> list[TimelinePoint]:
    if analysis.method.reads_order or analysis.method.summary == "shares":
        return []
    pair, points, previous = analysis.pairs[key], [], 0.0
    for day in analysis.data.days:
        panel = analysis.through(day)
        if panel.sample.units == previous:
            continue
        previous = panel.sample.units
        if previous >= analysis.total.sample.units:
            panel = analysis.total
        tested, allowance = panel.tested(pair), panel.allowance_for(pair)
        units = sum(panel.sample.part.sums[name].units for name in pair if name)
        point = TimelinePoint(day.isoformat(), round(units), tested.effect, None, tested.lift)
        if isinstance(tested.evidence, Evidence) and not is_too_early(tested, allowance):
            point = replace(
                point,
                effect_ci=reported(tested.evidence.interval(allowance.tail)),
                lift_ci=reported(tested.evidence.lift_interval(allowance.tail)),
            )
        points.append(point)
    return points


def _adjustment(analysis: MetricAnalysis) -> Adjustment | None:
    """Under a ramp each comparison has its own slopes, and these are the first one's."""
    fits = (look.tested.adjusted for look in analysis.total.looks.values())
    adjusted, unbalanced = next(filter(None, fits), None), analysis.unbalanced
    if not adjusted:
        return Adjustment({}, [], 0.0, unbalanced) if unbalanced else None
    slopes = {
        term.label: slope
        for term, slope in zip(analysis.data.covariates, adjusted.coefficients, strict=True)
        if term.covariate not in unbalanced
    }
    return Adjustment(
        coefficients={label: slope for label, slope in slopes.items() if slope is not None},
        dropped=[label for label, slope in slopes.items() if slope is None],
        variance_removed=round(adjusted.variance_removed, 10),
        unbalanced=unbalanced,
    )
