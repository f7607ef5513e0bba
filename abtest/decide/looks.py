"""One test's evidence under the stopping rule."""

import math
from dataclasses import dataclass, replace

from abtest.decide.samples import Pair, Sample
from abtest.decide.stopping import Allowance
from abtest.decide.tested import Tested
from abtest.result import Comparison, Effect, Interval, Size
from abtest.spec.models import Metric
from abtest.stats.distributions import critical
from abtest.stats.evidence import UNBOUNDED, Bounds, Evidence, Untestable

_TOO_EARLY = "there is too little data for an early look"
_LOST_UNITS = (
    "units seen in two variants were left out, which on an uneven split could change the result; "
    "give the data a time column, so that each stays in its first variant"
)
_HARMLESS_BIAS = 0.25
"""In standard errors. Even at its worst, this takes a tail from 2.5% to 4.4%."""


@dataclass
class Look:
    """A comparison on its way into the result. Its family fills in what depends on the others."""

    comparison: Comparison
    metric: Metric
    tested: Tested
    allowance: Allowance
    p_two_sided: float | None = None
    effect_bounds: Bounds = UNBOUNDED
    lift_bounds: Bounds = UNBOUNDED
    """Both are the reported intervals, with a one-sided one's open end taken from two sides."""
    doubt: str | None = None
    adjusted_two_sided: float | None = None
    uncapped: "Look | None" = None

    @property
    def evidence(self) -> Evidence | None:
        evidence = self.tested.evidence
        return evidence if isinstance(evidence, Evidence) else None

    @property
    def towards(self) -> int:
        """1 if the test points to a gain, and -1 if to a loss."""
        return self.evidence.direction * self.metric.good if self.evidence else 0

    def gains(self, size: Size | None) -> Bounds:
        """The least and most that the treatment gains, on the scale of `size`."""
        low, high = self.lift_bounds if size is None or size.relative else self.effect_bounds
        return (low, high) if self.metric.good > 0 else (-high, -low)

    @property
    def points_to_harm(self) -> bool:
        """Whether a loss is significant before any correction, even if its test may not decide.

        Before the plan's end, one look's p-value is enough: all that it can do is delay a ship.
        """
        if not self.evidence:
            return (self.comparison.effect or 0) * self.metric.good < 0
        p_value = self.p_two_sided if self.allowance.is_final else self.evidence.p_two_sided
        return self.towards < 0 and (p_value or 0.0) < self.allowance.alpha

    @property
    def cap_hides_harm(self) -> bool:
        return bool(self.uncapped and self.uncapped.evidence and self.uncapped.points_to_harm)

    @property
    def rules_out_mde(self) -> bool:
        mde = self.metric.mde
        return bool(self.comparison.decides and mde and self.gains(mde)[1] < mde.amount)

    @property
    def effect(self) -> Effect:
        shown = self.comparison
        return Effect(shown.effect, shown.effect_ci, shown.lift, shown.lift_ci)


def look_at(sample: Sample, pair: Pair, tested: Tested, allowance: Allowance) -> Look:
    (baseline, variant), evidence = pair, tested.evidence
    comparison = Comparison(
        variant,
        baseline,
        tested.test.name,
        tested.why,
        effect=tested.effect,
        lift=tested.lift,
        counts=tested.counts,
        values=tested.values if tested.is_stratified else None,
    )
    look = Look(comparison, sample.metric, tested, allowance)
    if isinstance(evidence, Untestable):
        look.comparison = replace(comparison, why=f"It cannot be tested: {evidence.reason}.")
        if sample.is_binomial and baseline and tested.effect == 0:
            # No events in either variant still bound the difference, which a guardrail can use.
            before, after = (
                sample.rate(name).wilson(allowance.tail) for name in (baseline, variant)
            )
            look.effect_bounds = after[0] - before[1], after[1] - before[0]
        return look
    look.doubt = doubt_of(tested, evidence, allowance)
    why = f"{tested.why} It does not decide: {look.doubt}." if look.doubt else tested.why
    look.comparison = replace(
        comparison,
        why=why,
        statistic=evidence.statistic,
        df=evidence.df,
        decides=not look.doubt,
        interval_note=evidence.interval_note,
        standard_error=_finite(evidence.standard_error),
    )
    (_with_sides if evidence.has_sides else _without_sides)(look, evidence)
    return look


def is_too_early(tested: Tested, allowance: Allowance) -> bool:
    return tested.is_thin and not allowance.is_final


def reported(bounds: Bounds | None) -> Interval | None:
    ends = bounds and (_finite(bounds[0]), _finite(bounds[1]))
    return None if ends == (None, None) else ends


def doubt_of(tested: Tested, evidence: Evidence, allowance: Allowance) -> str | None:
    if is_too_early(tested, allowance):
        return _TOO_EARLY
    if tested.doubt or tested.bias <= _HARMLESS_BIAS:
        return tested.doubt
    spare = critical(evidence.p_two_sided / 2) - critical(allowance.tail)
    return None if spare > tested.bias else _LOST_UNITS


def _with_sides(look: Look, evidence: Evidence) -> None:
    allowance, alternative = look.allowance, look.metric.alternative
    boundary, tail, p_one_look = allowance.boundary, allowance.tail, evidence.p_two_sided
    look.p_two_sided = p_value = allowance.two_sided(evidence)
    effect_bounds = effect_ci = evidence.interval(tail)
    lift_bounds = lift_ci = evidence.lift_interval(tail)
    if alternative != "two_sided":
        greater, tail = alternative == "greater", boundary.nominal(allowance.alpha)
        p_one_look = evidence.p_greater if greater else evidence.p_less
        p_value = boundary.valid(p_one_look)
        effect_bounds, effect_ci = _one_sided(evidence.interval(tail), effect_bounds, greater)
        if lift_bounds:
            tight = evidence.lift_interval(tail) or lift_bounds
            lift_bounds, lift_ci = _one_sided(tight, lift_bounds, greater)
    why = look.comparison.why
    if evidence.lift is None:
        why += " There is no lift, as the baseline is zero."
    elif not reported(lift_ci):
        why += " The data is too noisy to bound the lift."
    look.effect_bounds, look.lift_bounds = effect_bounds, lift_bounds or UNBOUNDED
    look.comparison = replace(
        look.comparison,
        why=why,
        p_value=p_value,
        p_one_look=p_one_look if allowance.unsided else None,
        effect_ci=reported(effect_ci),
        lift_ci=reported(lift_ci),
        critical_value=evidence.critical_value and _finite(evidence.critical_value(tail)),
    )


def _without_sides(look: Look, evidence: Evidence) -> None:
    assert evidence.critical_value and evidence.df
    rule, alpha = look.allowance.unsided, look.allowance.alpha
    look.p_two_sided = look.allowance.two_sided(evidence)
    bar = rule.critical_chi_square(alpha, evidence.df) if rule else evidence.critical_value(alpha)
    look.comparison = replace(
        look.comparison,
        p_value=look.p_two_sided,
        p_one_look=evidence.p_two_sided if rule else None,
        critical_value=_finite(bar),
    )


def _one_sided(tight: Bounds, two_sided: Bounds, greater: bool) -> tuple[Bounds, Bounds]:
    """The bounds that decisions use, and the half-open interval that is reported."""
    if greater:
        return (tight[0], two_sided[1]), (tight[0], math.inf)
    return (two_sided[0], tight[1]), (-math.inf, tight[1])


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
