"""When a t test's p-value cannot be trusted to decide, and what would mend that.

Each doubt gives way to evidence that stays overwhelming under a more cautious test.
"""

from abtest.formatting import number
from abtest.spec.models import Metric
from abtest.stats import means, permutation
from abtest.stats.estimates import Estimate
from abtest.stats.evidence import Evidence

SKEWED = 0.1
"""The difference's skewness at which a t test's tails are off by a third."""
TOO_SKEWED = 1.5
"""Past this, one or two units carry the metric, and three moments no longer describe it."""
ENOUGH_UNITS = 30
OVERWHELMING = 1e-4
_MOST_WIDENING = 1.25
"""How much wider the cautious interval may be before the usual one is not believed."""


def skewness(control: Estimate, treatment: Estimate) -> float:
    is_large = min(control.observations, treatment.observations) >= ENOUGH_UNITS
    return abs(permutation.skewness(control, treatment)) if is_large else 0.0


def of_skew(
    skew: float, metric: Metric, raw: tuple[Estimate, Estimate], evidence: Evidence, is_plain: bool
) -> str | None:
    if skew <= SKEWED:
        return None
    relabelled = permutation.permutation(*raw)
    if (
        skew <= TOO_SKEWED
        and isinstance(relabelled, Evidence)
        and relabelled.direction == evidence.direction
        and max(relabelled.p_two_sided, evidence.p_two_sided) < OVERWHELMING
    ):
        return None
    remedy = "set a `cap`, " * (metric.type != "conversion") + "split evenly, or collect more units"
    remedy = "use `test: auto`" if is_plain else remedy
    return f"the difference's skewness of {number(skew, 2)} misleads this test; {remedy}"


def of_skew_against_target(target: Estimate, arm: Estimate, evidence: Evidence) -> str | None:
    if not arm.cubes or arm.observations < ENOUGH_UNITS:
        return None
    # Skew makes the one-sample t too bold on the side away from the long tail only.
    skew, side = arm.cubes / arm.squares**1.5, evidence.direction
    if -skew * side <= SKEWED:
        return None
    if permutation.studentised_tail(target, arm, evidence.effect, side) < OVERWHELMING / 10:
        return None
    return f"the mean's skewness of {number(abs(skew), 2)} misleads this test; set a `cap`"


def of_leverage(control: Estimate, treatment: Estimate, clustered: bool) -> str | None:
    few = [arm.effective for arm in (control, treatment) if arm.effective < arm.observations / 2]
    if not (few and control.variance + treatment.variance > 0):
        return None
    usual, cautious = (means.half_width(control, treatment, it) for it in (False, True))
    if cautious < max(_MOST_WIDENING * usual, abs(treatment.minus(control))):
        return None
    noun = "cluster" if clustered else "unit"
    return f"about {max(round(min(few)), 1)} of a variant's {noun}s carry the metric; collect more"
