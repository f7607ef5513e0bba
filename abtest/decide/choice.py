"""Picks the test for one comparison, runs it, and says why."""

from functools import cached_property
from typing import NamedTuple

from abtest.decide import doubts
from abtest.decide.doubts import ENOUGH_UNITS, SKEWED, TOO_SKEWED
from abtest.formatting import number
from abtest.measure.measurements import Slice
from abtest.spec.models import Metric
from abtest.stats import bootstrap, means, permutation, proportions, ranks
from abtest.stats.estimates import Adjusted, Estimate, adjust, estimate, known
from abtest.stats.evidence import Evidence, Untestable, lift_of
from abtest.stats.proportions import Rate
from abtest.stats.quantiles import Quantile, obstacle, quantile_test

EARLY_CONVERSIONS = 20
LEAST_EXPECTED = 5

_NAMED = "The spec names this test."


class Tested(NamedTuple):
    test: str
    why: str
    evidence: Evidence | Untestable
    effect: float | None = None
    lift: float | None = None
    doubt: str | None = None
    """Why the p-value must not decide anything."""
    is_thin: bool = False
    """Whether there is too little data for a look before the plan's last."""


class Sample:
    """One metric over some units, with each variant's estimate worked out once."""

    def __init__(self, metric: Metric, part: Slice, clustered: bool, adjusts: bool = True) -> None:
        self.metric, self.part, self.clustered = metric, part, clustered
        self.adjusts = adjusts and bool(metric.covariates)
        self.tested: dict[tuple[str | None, str], Tested] = {}

    @cached_property
    def raw(self) -> dict[str, Estimate]:
        if self.metric.type in ("quantile", "category"):
            return {}
        found = {name: estimate(sums) for name, sums in self.part.sums.items()}
        return {name: it for name, it in found.items() if it}

    @cached_property
    def adjusted(self) -> Adjusted | None:
        return adjust(self.part.sums, self.raw) if self.adjusts and self.raw else None

    @property
    def estimates(self) -> dict[str, Estimate]:
        return self.adjusted.estimates if self.adjusted else self.raw

    @property
    def is_binomial(self) -> bool:
        return self.metric.type == "conversion" and not (self.clustered or self.adjusts)

    def rate(self, variant: str) -> Rate:
        sums = self.part.sums[variant]
        return Rate(float(sums.totals[1]), sums.units)

    def quantile(self, variant: str) -> Quantile | None:
        order = self.part.orders.get(variant)
        return Quantile(order, self.metric.quantile or 0.5) if order else None

    def value(self, variant: str) -> float | None:
        found = self.quantile(variant) or self.estimates.get(variant)
        return found.value if found else None


def run_test(sample: Sample, baseline: str | None, variant: str) -> Tested:
    """Against the metric's target when `baseline` is None."""
    if (baseline, variant) not in sample.tested:
        sample.tested[baseline, variant] = _run_test(sample, baseline, variant)
    return sample.tested[baseline, variant]


def _run_test(sample: Sample, baseline: str | None, variant: str) -> Tested:
    metric = sample.metric
    target = metric.target if isinstance(metric.target, float) else 0.0
    base, value = target if baseline is None else sample.value(baseline), sample.value(variant)
    if base is None or value is None:
        empty = variant if value is None else str(baseline)
        lack = "no units with a value"
        if sample.part.sums[empty].units:
            lack = "a denominator of zero"
        elif sample.part.pending.get(empty):
            lack = "no units whose `window` has closed"
        usual = "chi_square" if sample.is_binomial else "quantile" if metric.quantile else "welch"
        return Tested(
            usual if metric.test == "auto" else metric.test, "", Untestable(f"{empty} has {lack}")
        )
    if metric.type == "quantile":
        tested = _quantiles(sample, baseline, variant, target)
    elif sample.is_binomial:
        tested = _rates(sample, baseline, variant, target)
    else:
        tested = _means(sample, baseline, variant, target)
    effect = tested.evidence.effect if isinstance(tested.evidence, Evidence) else value - base
    why = tested.why if metric.test == "auto" else _NAMED
    is_thin = tested.is_thin or _is_thin(sample, [it for it in (baseline, variant) if it])
    return tested._replace(why=why, effect=effect, lift=lift_of(effect, base), is_thin=is_thin)


def _is_thin(sample: Sample, variants: list[str]) -> bool:
    groups = [sample.part.sums[name] for name in variants]
    if min(group.observations for group in groups) < ENOUGH_UNITS:
        return True
    if sample.metric.type != "conversion":
        return False
    rates = [sample.rate(name) for name in variants]
    return proportions.smallest_expected(rates[0], rates[-1]) < EARLY_CONVERSIONS


def _rates(sample: Sample, baseline: str | None, variant: str, target: float) -> Tested:
    test, treatment = sample.metric.test, sample.rate(variant)
    if baseline is None and test == "z":
        return Tested("z", _NAMED, proportions.target_score(treatment, target))
    if baseline is None:
        why = "A conversion against a target has an exact test."
        return Tested("binomial", why, proportions.binomial(treatment, target))
    control = sample.rate(baseline)
    expected = proportions.smallest_expected(control, treatment)
    if test == "fisher" or (test == "auto" and expected < LEAST_EXPECTED):
        why = f"An expected count is {number(expected, 2)}, under the 5 that chi-square needs."
        return Tested("fisher", why, proportions.fisher(control, treatment))
    why = "The metric is a conversion, and every expected count is at least 5."
    if test == "z":
        tested = Tested("z", why, proportions.score(control, treatment, continuity=False))
    else:
        evidence = proportions.chi_square(control, treatment, sample.metric.continuity)
        tested = Tested("chi_square", why, evidence)
    if expected < 1:
        return tested._replace(doubt="an expected count is under 1, which needs `test: fisher`")
    return tested


def _means(sample: Sample, baseline: str | None, variant: str, target: float) -> Tested:
    metric, treatment = sample.metric, sample.estimates[variant]
    control = known(target) if baseline is None else sample.estimates[baseline]
    if baseline is None:
        return _against_target(sample, control, treatment)
    if metric.test in ("welch_ranks", "mann_whitney"):
        return _ranked(sample, baseline, variant)
    raw = sample.raw[baseline], sample.raw[variant]
    skew = doubts.skewness(*raw)
    is_plain = metric.type == "mean" and not (sample.clustered or sample.adjusts)
    if metric.test == "permutation" or (metric.test == "auto" and is_plain and skew > SKEWED):
        why = f"The difference has a skewness of {number(skew, 2)}, which misleads Welch's test."
        doubt = (
            "one or two extreme units carry the metric; set a `cap`" if skew > TOO_SKEWED else None
        )
        return Tested("permutation", why, permutation.permutation(control, treatment), doubt=doubt)
    evidence = means.welch(control, treatment)
    if metric.sigma:
        evidence = means.known_sigma(control, treatment, metric.sigma)
    elif metric.test == "student":
        evidence = means.student(control, treatment)
    elif metric.test == "bootstrap" and isinstance(evidence, Evidence):
        draws = [
            bootstrap.resampled_means(sample.part.histograms[it], it) for it in (baseline, variant)
        ]
        evidence = bootstrap.bootstrap(evidence.effect, control.value, *draws)
    doubt = None
    if isinstance(evidence, Evidence):
        doubt = (
            _doubt_of_rare_conversions(sample, baseline, variant)
            or doubts.of_leverage(control, treatment, sample.clustered)
            or doubts.of_skew(skew, metric, raw, evidence, is_plain)
        )
    return Tested(
        "welch" if metric.test == "auto" else metric.test, _why_welch(sample), evidence, doubt=doubt
    )


def _doubt_of_rare_conversions(sample: Sample, *variants: str) -> str | None:
    if sample.metric.type != "conversion":
        return None
    is_rare = proportions.smallest_expected(*map(sample.rate, variants)) < LEAST_EXPECTED
    return "an expected count is under 5, too few for this test" if is_rare else None


def _why_welch(sample: Sample) -> str:
    if sample.clustered:
        why = "Clusters were randomised, so variances are between clusters, by the delta method."
    elif sample.metric.type == "ratio":
        why = "The metric is a ratio, so variances come from the delta method."
    else:
        why = f"The metric is a {sample.metric.type}, and the variants' variances may differ."
    if sample.adjusted:
        return f"{why} Values are regression-adjusted for the covariates."
    return f"{why} There are too few units to adjust for the covariates." if sample.adjusts else why


def _against_target(sample: Sample, target: Estimate, arm: Estimate) -> Tested:
    if sigma := sample.metric.sigma:
        return Tested("z", _NAMED, means.known_sigma(target, arm, sigma))
    evidence = means.welch(target, arm)
    doubt = None
    if isinstance(evidence, Evidence):
        doubt = doubts.of_leverage(target, arm, sample.clustered)
        doubt = doubt or doubts.of_skew_against_target(target, arm, evidence)
    why = "A mean is compared with a target, and its variance is estimated."
    return Tested("student", why, evidence, doubt=doubt)


def _ranked(sample: Sample, baseline: str, variant: str) -> Tested:
    test, found = sample.metric.test, sample.part.ranks
    of_means = means.welch(sample.estimates[baseline], sample.estimates[variant])
    if isinstance(of_means, Untestable):
        return Tested(test, _NAMED, of_means)
    sums = found.get((baseline, variant)) or found[variant, baseline].swapped()
    evidence = (ranks.mann_whitney if test == "mann_whitney" else ranks.welch_ranks)(sums, of_means)
    disagree = isinstance(evidence, Evidence) and evidence.direction * evidence.effect < 0
    doubt = "the ranks and the means point in opposite directions" if disagree else None
    return Tested(test, _NAMED, evidence, doubt=doubt)


def _quantiles(sample: Sample, baseline: str | None, variant: str, target: float) -> Tested:
    control, treatment = baseline and sample.quantile(baseline), sample.quantile(variant)
    assert treatment
    if sample.metric.test == "bootstrap" and baseline and control:
        draws = [
            bootstrap.resampled_quantiles(*it) for it in ((control, baseline), (treatment, variant))
        ]
        effect = treatment.value - control.value
        evidence = obstacle(control, treatment) or bootstrap.bootstrap(
            effect, control.value, *draws
        )
        return Tested("bootstrap", _NAMED, evidence)
    why = "The metric is a quantile, so its intervals come from order statistics."
    return Tested("quantile", why, quantile_test(control or target, treatment))
