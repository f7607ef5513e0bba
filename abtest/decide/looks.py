"""A test's evidence under the stopping rule, before and after its family corrects it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from abtest.decide.choice import Sample, Tested, run_test
from abtest.decide.stopping import Stage
from abtest.result import Comparison, Effect, GuardrailStatus, Interval, Outcome, Size
from abtest.spec.models import Metric
from abtest.stats import bayes
from abtest.stats.boundaries import Boundary, SingleLook
from abtest.stats.evidence import Bounds, Evidence, Untestable
from abtest.stats.multiplicity import adjusted

TOO_EARLY = "there is too little data for an early look"


@dataclass
class Look:
    """A comparison on its way into the result. Its family fills in what depends on the others."""

    comparison: Comparison
    metric: Metric
    p_two_sided: float | None = None
    direction: int = 0
    effect_bounds: Bounds = (-math.inf, math.inf)
    lift_bounds: Bounds = (-math.inf, math.inf)
    """Both are the reported intervals, with a one-sided one's open end taken from two sides."""
    adjusted_two_sided: float | None = None
    seems_worse: bool = False
    """Whether the data points to harm, even if the test may not decide."""

    def gains(self, size: Size | None) -> Bounds:
        """The least and most that the treatment gains, on the scale of `size`."""
        low, high = self.lift_bounds if size is None or size.relative else self.effect_bounds
        return (low, high) if self.metric.good > 0 else (-high, -low)

    @property
    def suggests_harm(self) -> bool:
        """Whether the data points to harm that its test cannot confirm."""
        it = self.comparison
        untested_loss = it.p_value is None and (it.effect or 0) * self.metric.good < 0
        return untested_loss or (self.seems_worse and not it.decides)

    @property
    def rules_out_mde(self) -> bool:
        mde = self.metric.mde
        return bool(self.comparison.decides and mde and self.gains(mde)[1] < mde.amount)


def look_at(
    sample: Sample,
    baseline: str | None,
    variant: str,
    stage: Stage,
    boundary: Boundary,
    alpha: float,
) -> Look:
    metric, tested = sample.metric, run_test(sample, baseline, variant)
    comparison = Comparison(
        variant, baseline, tested.test, tested.why, effect=tested.effect, lift=tested.lift
    )
    evidence = tested.evidence
    tail = boundary.nominal(alpha / 2)
    if isinstance(evidence, Untestable):
        look = Look(replace(comparison, why=f"It cannot be tested: {evidence.reason}."), metric)
        if sample.is_binomial and baseline and tested.effect == 0:
            # No events in either variant still bound the difference, which a guardrail can use.
            a, b = (sample.rate(name).wilson(tail) for name in (baseline, variant))
            look.effect_bounds = b[0] - a[1], b[1] - a[0]
        return look
    effect_bounds, lift_bounds = evidence.interval(tail), evidence.lift_interval(tail)
    p_two_sided = p_value = min(1.0, 2 * boundary.valid(evidence.p_two_sided / 2))
    effect_ci, lift_ci, p_one_look = effect_bounds, lift_bounds, evidence.p_two_sided
    if metric.alternative != "two_sided":
        greater, tail = metric.alternative == "greater", boundary.nominal(alpha)
        p_one_look = evidence.p_greater if greater else evidence.p_less
        p_value = boundary.valid(p_one_look)
        effect_bounds, effect_ci = _one_sided(evidence.interval(tail), effect_bounds, greater)
        if lift_bounds:
            lift_bounds, lift_ci = _one_sided(
                evidence.lift_interval(tail) or lift_bounds, lift_bounds, greater
            )
    doubt = doubt_of(tested, stage)
    why = [tested.why, doubt and f"It does not decide: {doubt}.", _lift_note(evidence, lift_ci)]
    comparison = replace(
        comparison,
        why=" ".join(filter(None, why)),
        statistic=evidence.statistic,
        df=evidence.df,
        p_value=p_value,
        effect_ci=reported(effect_ci),
        lift_ci=reported(lift_ci),
        chance_to_win=_chance_to_win(sample, baseline, variant, evidence),
        decides=not doubt,
        critical_value=evidence.critical_value and _finite(evidence.critical_value(tail)),
        interval_note=evidence.interval_note,
        standard_error=evidence.standard_error and _finite(evidence.standard_error),
        p_one_look=None if isinstance(boundary, SingleLook) else p_one_look,
    )
    if metric.prior and (
        posterior := bayes.posterior_lift(
            evidence, bayes.Normal(metric.prior.mean, metric.prior.sd)
        )
    ):
        bounds = posterior.interval(alpha / 2)
        comparison = replace(comparison, expected_lift=posterior.mean, expected_lift_ci=bounds)
    lift = comparison.expected_lift if metric.prior else comparison.lift
    if metric.impact and baseline and lift is not None:
        scale = abs(sample.value(baseline) or 0.0) * metric.impact.units_per_year
        ends = comparison.expected_lift_ci if metric.prior else comparison.lift_ci
        comparison = replace(
            comparison,
            yearly_impact=lift * scale,
            yearly_impact_ci=ends and (ends[0] and ends[0] * scale, ends[1] and ends[1] * scale),
        )
    lift_bounds = lift_bounds or (-math.inf, math.inf)
    return Look(comparison, metric, p_two_sided, evidence.direction, effect_bounds, lift_bounds)


def doubt_of(tested: Tested, stage: Stage) -> str | None:
    return TOO_EARLY if tested.is_thin and not stage.complete else tested.doubt


def effect_of(look: Look) -> Effect:
    it = look.comparison
    return Effect(it.effect, it.effect_ci, it.lift, it.lift_ci)


def reported(bounds: Bounds | None) -> Interval | None:
    ends = bounds and (_finite(bounds[0]), _finite(bounds[1]))
    return None if ends == (None, None) else ends


def correct(family: Iterable[Look], correction: str, alpha: float) -> None:
    """Harm is judged on two-sided p-values, whatever side the test reports."""
    looks = [look for look in family if look.p_two_sided is not None]
    sided = adjusted([look.comparison.p_value or 0.0 for look in looks], correction)
    two_sided = adjusted([look.p_two_sided or 0.0 for look in looks], correction)
    for look, p_adjusted, p_two_sided in zip(looks, sided, two_sided, strict=True):
        conclude(look, p_adjusted, p_two_sided, alpha)


def conclude(look: Look, p_adjusted: float, p_two_sided: float, alpha: float) -> None:
    decides, towards = look.comparison.decides, look.direction * look.metric.good
    significant = decides and p_adjusted < alpha
    look.adjusted_two_sided, look.seems_worse = p_two_sided, towards < 0 and p_two_sided < alpha
    outcome: Outcome = "unclear"
    if look.metric.type == "category":
        outcome = "different" if significant else "unclear"
    elif decides and look.seems_worse:
        outcome = "worse"
    elif significant and towards > 0:
        outcome = "better"
    look.comparison = replace(
        look.comparison, p_adjusted=p_adjusted, significant=significant, outcome=outcome
    )


def guard(look: Look) -> None:
    look.comparison = replace(look.comparison, guardrail=_guardrail_status(look))


def _guardrail_status(look: Look) -> GuardrailStatus:
    comparison, margin = look.comparison, look.metric.margin
    if (
        margin
        and (comparison.decides or comparison.p_value is None)
        and look.gains(margin)[0] > -margin.amount
    ):
        return "passed"
    if comparison.outcome == "worse":
        return "failed"
    return "unresolved" if margin or look.suggests_harm or comparison.effect is None else "passed"


def _one_sided(tight: Bounds, two_sided: Bounds, greater: bool) -> tuple[Bounds, Bounds]:
    """The bounds that decisions use, and the half-open interval that is reported."""
    if greater:
        return (tight[0], two_sided[1]), (tight[0], math.inf)
    return (two_sided[0], tight[1]), (-math.inf, tight[1])


def _lift_note(evidence: Evidence, lift_ci: Bounds | None) -> str | None:
    if evidence.lift is None:
        return "There is no lift, as the baseline is zero."
    return None if reported(lift_ci) else "The data is too noisy to bound the lift."


def _chance_to_win(
    sample: Sample, baseline: str | None, variant: str, evidence: Evidence
) -> float | None:
    metric = sample.metric
    higher: float | None = (1 - evidence.p_greater + evidence.p_less) / 2
    if metric.prior:
        posterior = bayes.posterior_lift(evidence, bayes.Normal(metric.prior.mean, metric.prior.sd))
        higher = posterior.chance_positive if posterior else None
    elif sample.is_binomial:
        control = sample.rate(baseline) if baseline else metric.target
        assert not isinstance(control, dict | None)
        higher = bayes.chance_rate_is_higher(control, sample.rate(variant))
    if higher is None:
        return None
    # Digits beyond these are rounding noise near 0 and 1.
    return round(higher if metric.better == "higher" else 1 - higher, 12)


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
