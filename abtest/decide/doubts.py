"""When a test's p-value cannot be trusted to decide, and what would mend that.

Most doubts give way to evidence that stays overwhelming under a more cautious test.
"""

from collections.abc import Sequence

from abtest.decide.samples import Match, rate_of
from abtest.formatting import number
from abtest.stats import means, permutation, proportions
from abtest.stats.contrasts import Contrast
from abtest.stats.estimates import Estimate
from abtest.stats.evidence import Evidence, Untestable

SKEWED = 0.1
"""The difference's skewness at which a t test's tails are off by a third."""
TOO_SKEWED = 1.5
"""Past this, one or two units carry the metric, and three moments no longer describe it."""
ENOUGH_UNITS = 30
LEAST_EXPECTED = 5
OVERWHELMING = 1e-4
_MOST_WIDENING = 1.25
"""How much wider the cautious interval may be before the usual one is not believed."""
_MOST_LEVERAGE = 0.6
"""The share of a variant in one cluster up to which CR2 errors hold their level."""
_MOST_SPREAD = 1.15
"""How much more a small variant's baskets may vary than the large one's."""
_TELLING = 0.1
"""A p-value above this claims nothing, so it needs no doubt."""
_TOO_RARE = "an expected count is under 5, too few for this test"


def skewness(match: Match, contrast: Contrast) -> float:
    is_large = min(sums.observations for sums in match.pooled) >= ENOUGH_UNITS
    return abs(permutation.skewness(contrast)) if is_large else 0.0


def of_rare_conversions(expected: float, evidence: Evidence | Untestable) -> str | None:
    is_clear = isinstance(evidence, Evidence) and evidence.p_two_sided < OVERWHELMING
    return _TOO_RARE if expected < (1 if is_clear else LEAST_EXPECTED) else None


def of_means(
    match: Match, contrast: Contrast, evidence: Evidence | Untestable, allows_for_skew: bool
) -> str | None:
    if isinstance(evidence, Untestable):
        return None
    sample, skew = match.sample, skewness(match, contrast)
    if sample.summary == "rate":
        expected = proportions.smallest_expected(*map(rate_of, match.pooled))
        if expected < LEAST_EXPECTED:
            return _TOO_RARE
    if doubt := _of_leverage(match.raw, evidence, sample.clustered):
        return doubt
    if skew > TOO_SKEWED:
        return f"one or two extreme {_noun(sample.clustered)}s carry the metric; set a cap"
    if skew <= SKEWED:
        return None
    if allows_for_skew:
        return _of_heavier_tail(match, contrast, evidence)
    relabelled = permutation.permutation(contrast)
    if (
        isinstance(relabelled, Evidence)
        and relabelled.direction == evidence.direction
        and max(relabelled.p_two_sided, evidence.p_two_sided) < OVERWHELMING
    ):
        return None
    return (
        f"the difference's skewness of {number(skew, 2)} misleads this test; "
        "let abtest pick the test"
    )


def _of_heavier_tail(match: Match, contrast: Contrast, evidence: Evidence) -> str | None:
    """A small variant with a long tail usually looks too low, as its largest values are missing."""
    small = int(contrast.treatment.observations < contrast.control.observations)
    looks_low = evidence.direction == (-1 if small else 1)
    if not (contrast.two_part and looks_low and OVERWHELMING < evidence.p_two_sided < _TELLING):
        return None
    spreads = contrast.two_part.spreads
    if spreads[small] <= _MOST_SPREAD * spreads[1 - small]:
        return None
    return (
        f"the values of {match.names[small]} are more spread out, and it has too few to have "
        "seen its largest; set a cap, or split more evenly"
    )


def against_target(
    target: Estimate, arm: Estimate, evidence: Evidence | Untestable, clustered: bool
) -> str | None:
    if isinstance(evidence, Untestable):
        return None
    if doubt := _of_leverage([target, arm], evidence, clustered):
        return doubt
    if not arm.cubes or arm.observations < ENOUGH_UNITS:
        return None
    # Skew makes the one-sample t too bold on the side away from the long tail only.
    skew, side = arm.cubes / arm.squares**1.5, evidence.direction
    if -skew * side <= SKEWED:
        return None
    if permutation.studentised_tail(target, arm, side) < OVERWHELMING / 10:
        return None
    return f"the mean's skewness of {number(abs(skew), 2)} misleads this test; set a cap"


def _of_leverage(arms: Sequence[Estimate], evidence: Evidence, clustered: bool) -> str | None:
    if clustered:
        few = [arm.effective for arm in arms if arm.leverage > _MOST_LEVERAGE]
    else:
        few = [arm.effective for arm in arms if arm.effective < arm.observations / 2]
    if not (few and sum(arm.variance for arm in arms) > 0):
        return None
    usual, cautious = (means.half_width(arms, cautious) for cautious in (False, True))
    if cautious < max(_MOST_WIDENING * usual, abs(evidence.effect)):
        return None
    carriers = max(round(min(few)), 1)
    return f"about {carriers} of a variant's {_noun(clustered)}s carry the metric; collect more"


def _noun(clustered: bool) -> str:
    return "cluster" if clustered else "unit"
