"""What to expect of a variant: its chance to win, its lift under a prior, and a year's worth."""

from dataclasses import replace

from abtest.decide.looks import Look
from abtest.decide.samples import Match, Sample
from abtest.result import Comparison
from abtest.stats import bayes


def chance_to_win(sample: Sample, look: Look) -> float | None:
    metric, evidence = look.metric, look.evidence
    baseline, variant = look.comparison.baseline, look.comparison.variant
    if not (evidence and evidence.has_sides):
        return None
    if metric.prior:
        if not (posterior := _posterior(look)):
            return None
        higher = posterior.chance_positive
    elif sample.is_binomial and baseline:
        higher = bayes.chance_rate_is_higher(*Match(sample, baseline, variant).rates)
    elif sample.is_binomial and isinstance(metric.target, float):
        higher = bayes.chance_rate_is_higher(metric.target, sample.rate(variant))
    else:
        higher = (1 - evidence.p_greater + evidence.p_less) / 2
    # Digits beyond these are rounding noise near 0 and 1.
    return round(higher if metric.better == "higher" else 1 - higher, 12)


def with_expectations(comparison: Comparison, look: Look) -> Comparison:
    metric, lift, ends = look.metric, comparison.lift, comparison.lift_ci
    if metric.prior:
        if not (posterior := _posterior(look)):
            return comparison
        lift, ends = posterior.mean, posterior.interval(look.allowance.alpha / 2)
        comparison = replace(comparison, expected_lift=lift, expected_lift_ci=ends)
    if not (metric.impact and comparison.baseline and look.tested.values) or lift is None:
        return comparison
    scale = abs(look.tested.values[0]) * metric.impact.units_per_year
    low, high = (None if end is None else end * scale for end in ends or (None, None))
    return replace(
        comparison, yearly_impact=lift * scale, yearly_impact_ci=(low, high) if ends else None
    )


def _posterior(look: Look) -> bayes.Normal | None:
    prior = look.metric.prior
    if not (prior and look.evidence):
        return None
    return bayes.posterior_lift(look.evidence, bayes.Normal(prior.mean, prior.sd))
