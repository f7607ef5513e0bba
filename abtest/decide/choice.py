"""Picks the test for one comparison, runs it, and says why."""

from collections.abc import Callable

from abtest.decide import categories, doubts, selection
from abtest.decide.doubts import ENOUGH_UNITS, LEAST_EXPECTED, SKEWED
from abtest.decide.samples import Match, Sample, rate_of
from abtest.decide.tested import Tested
from abtest.formatting import number
from abtest.metrics import tests
from abtest.metrics.tests import Test
from abtest.stats import bootstrap, means, permutation, proportions, ranks
from abtest.stats.contrasts import Contrast
from abtest.stats.estimates import known
from abtest.stats.evidence import Evidence, Untestable
from abtest.stats.quantiles import obstacle, quantile_test

EARLY_CONVERSIONS = 20

_NAMED = "The spec names this test."
_FOR_QUANTILES = "The metric is a quantile, so its intervals come from order statistics."
_NEVER_TOGETHER = Untestable("the two variants have no units from the same phase or day")


def run_test(sample: Sample, baseline: str | None, variant: str) -> Tested:
    """Against the metric's target when `baseline` is None."""
    if lack := _lack(sample, variant) or (baseline and _lack(sample, baseline)):
        return Tested(_usual_test(sample), "", lack)
    if baseline is None:
        tested = _against_target(sample, variant)
        groups = [sample.part.sums[variant]] * 2
    else:
        match = Match(sample, baseline, variant)
        if not match.strata:
            return Tested(_usual_test(sample), "", _NEVER_TOGETHER)
        tested, groups = _between(match), match.pooled
    is_thin = min(sums.observations for sums in groups) < ENOUGH_UNITS
    if sample.summary == "rate":
        is_thin |= proportions.smallest_expected(*map(rate_of, groups)) < EARLY_CONVERSIONS
    return tested._replace(is_thin=is_thin)


def _usual_test(sample: Sample) -> Test:
    if sample.method.named:
        return sample.method.named
    if sample.summary == "quantile":
        return tests.QUANTILE
    return tests.CHI_SQUARE if sample.is_binomial or sample.summary == "shares" else tests.WELCH


def _lack(sample: Sample, variant: str) -> Untestable | None:
    has_units = bool(sample.part.sums[variant].units)
    if sample.value(variant) is not None or (has_units and sample.summary == "shares"):
        return None
    if has_units:
        return Untestable(f"{variant} has a denominator of zero")
    if sample.part.pending.get(variant):
        return Untestable(f"{variant} has no units whose window has closed")
    return Untestable(f"{variant} has no units with a value")


def _between(match: Match) -> Tested:
    sample, method = match.sample, match.sample.method
    if sample.summary == "shares":
        tested = categories.between(match)
    elif method.reads_order:
        tested = _quantiles(match) if sample.summary == "quantile" else _ordered_means(match)
    else:
        tested = _rates(match) if sample.is_binomial else _means(match)
    if tested.test is method.named and sample.summary != "shares":
        tested = tested._replace(why=_NAMED)
    if match.is_stratified:
        stratum = "day" if method.setting.by_day else "phase"
        if method.reads_order:
            doubt = f"the split changed, and this test cannot compare within each {stratum}"
            tested = tested._replace(doubt=doubt)
        else:
            why = f"{tested.why} The split changed, so variants are compared within each {stratum}."
            tested = tested._replace(why=why, is_stratified=True)
    return tested._replace(
        doubt=selection.doubt_of_kept_units(match) or tested.doubt,
        bias=selection.bias_from_lost_units(match, tested),
    )


def _rates(match: Match) -> Tested:
    named, (control, treatment) = match.sample.method.named, match.rates
    expected = proportions.smallest_expected(control, treatment)
    wants_exact = named is tests.FISHER or (not named and expected < LEAST_EXPECTED)
    why, doubt = "The metric is a conversion, and every expected count is at least 5.", None
    if wants_exact and len(match.strata) == 1:
        why = f"An expected count is {number(expected, 2)}, under the 5 that chi-square needs."
        test, evidence = tests.FISHER, proportions.fisher(control, treatment)
    elif named is tests.Z:
        test, evidence = tests.Z, proportions.score(control, treatment, continuity=False)
    else:
        continuity = match.sample.metric.continuity or wants_exact
        test, evidence = tests.CHI_SQUARE, proportions.chi_square(control, treatment, continuity)
    if len(match.strata) > 1:
        why = "The metric is a conversion, and the test is Cochran, Mantel and Haenszel's."
        doubt = doubts.of_rare_conversions(expected, evidence)
    elif expected < 1 and test is not tests.FISHER:
        doubt = "an expected count is under 1, which needs Fisher's test"
    counts = categories.conversion_counts(match) if isinstance(evidence, Evidence) else None
    return Tested(test, why, evidence, doubt, (control.value, treatment.value), counts)


def _means(match: Match) -> Tested:
    sample, named = match.sample, match.sample.method.named
    if not (contrast := match.contrast):
        return Tested(_usual_test(sample), "", Untestable("a variant has a denominator of zero"))
    skew, test, why = doubts.skewness(match, contrast), named or tests.WELCH, _why_welch(sample)
    if not named and skew > SKEWED:
        test = tests.PERMUTATION
        why = f"The difference has a skewness of {number(skew, 2)}, which misleads Welch's test."
    if match.adjusted:
        why += " Values are regression-adjusted for the covariates."
    elif sample.adjusts:
        why += " There are too few units to adjust for the covariates."
    evidence = _OF_MEANS[test](contrast, sample.metric.sigma or 0.0)
    doubt = doubts.of_means(match, contrast, evidence, allows_for_skew=test is tests.PERMUTATION)
    values = contrast.control.value, contrast.treatment.value
    return Tested(test, why, evidence, doubt, values, adjusted=match.adjusted)


_OF_MEANS: dict[Test, Callable[[Contrast, float], Evidence | Untestable]] = {
    tests.WELCH: lambda pair, sigma: means.welch(pair.control, pair.treatment),
    tests.STUDENT: lambda pair, sigma: means.student(pair.control, pair.treatment),
    tests.Z: lambda pair, sigma: means.known_sigma(pair.control, pair.treatment, sigma),
    tests.PERMUTATION: lambda pair, sigma: permutation.permutation(pair),
}
_OF_RANKS = {tests.WELCH_RANKS: ranks.welch_ranks, tests.MANN_WHITNEY: ranks.mann_whitney}


def _why_welch(sample: Sample) -> str:
    if sample.clustered:
        return "Clusters were randomised, so variances are between clusters, by the delta method."
    if sample.summary == "ratio":
        return "The metric is a ratio, so variances come from the delta method."
    noun = "conversion" if sample.summary == "rate" else "mean"
    return f"The metric is a {noun}, and the variants' variances may differ."


def _ordered_means(match: Match) -> Tested:
    """A rank test or the bootstrap. Both are over all units, whatever their strata."""
    sample, (baseline, variant) = match.sample, match.names
    test, part = _usual_test(sample), sample.part
    control, treatment = sample.estimates[baseline], sample.estimates[variant]
    evidence, doubt = means.welch(control, treatment), None
    if isinstance(evidence, Evidence) and test in _OF_RANKS:
        sums = part.ranks.get((baseline, variant)) or part.ranks[variant, baseline].swapped()
        evidence = _OF_RANKS[test](sums, evidence)
        if isinstance(evidence, Evidence) and evidence.direction * evidence.effect < 0:
            doubt = "the ranks and the means point in opposite directions"
    elif isinstance(evidence, Evidence):
        draws = [bootstrap.resampled_means(part.histograms[name], name) for name in match.names]
        evidence = bootstrap.bootstrap(evidence.effect, control.value, *draws)
        if match.contrast:
            doubt = doubts.of_means(match, match.contrast, evidence, allows_for_skew=False)
    return Tested(test, _NAMED, evidence, doubt, (control.value, treatment.value))


def _quantiles(match: Match) -> Tested:
    test = _usual_test(match.sample)
    control, treatment = map(match.sample.quantile, match.names)
    assert control and treatment
    values = control.value, treatment.value
    if test is not tests.BOOTSTRAP:
        return Tested(test, _FOR_QUANTILES, quantile_test(control, treatment), values=values)
    if reason := obstacle(control, treatment):
        return Tested(test, _NAMED, reason, values=values)
    draws = map(bootstrap.resampled_quantiles, (control, treatment), match.names)
    evidence = bootstrap.bootstrap(treatment.value - control.value, control.value, *draws)
    return Tested(test, _NAMED, evidence, values=values)


def _against_target(sample: Sample, variant: str) -> Tested:
    metric, named = sample.metric, sample.method.named
    if sample.summary == "shares":
        return categories.against_target(sample, variant)
    target = metric.target if isinstance(metric.target, float) else 0.0
    if quantile := sample.quantile(variant):
        tested = Tested(tests.QUANTILE, _FOR_QUANTILES, quantile_test(target, quantile))
    elif sample.is_binomial and named is tests.Z:
        tested = Tested(tests.Z, _NAMED, proportions.target_score(sample.rate(variant), target))
    elif sample.is_binomial:
        why = "A conversion against a target has an exact test."
        tested = Tested(tests.BINOMIAL, why, proportions.binomial(sample.rate(variant), target))
    elif metric.sigma:
        arm = sample.estimates[variant]
        tested = Tested(tests.Z, _NAMED, means.known_sigma(known(target), arm, metric.sigma))
    else:
        arm = sample.estimates[variant]
        evidence = means.welch(known(target), arm)
        why = "A mean is compared with a target, and its variance is estimated."
        doubt = doubts.against_target(known(target), arm, evidence, sample.clustered)
        tested = Tested(tests.STUDENT, why, evidence, doubt)
    values = target, sample.value(variant) or 0.0
    return tested._replace(why=_NAMED if named else tested.why, values=values)
