"""What a look concludes, once the others in its family are known."""

import math
from collections.abc import Iterable
from dataclasses import replace

from abtest.decide.looks import Look
from abtest.result import GuardrailStatus, Outcome
from abtest.stats.distributions import critical
from abtest.stats.multiplicity import adjusted
from abtest.stats.power import detectable_errors


def correct(family: Iterable[Look], correction: str) -> None:
    """Harm is judged on two-sided p-values, whatever side the test reports."""
    looks = [look for look in family if look.p_two_sided is not None]
    sided = adjusted([look.comparison.p_value or 0.0 for look in looks], correction)
    two_sided = adjusted([look.p_two_sided or 0.0 for look in looks], correction)
    for look, p_adjusted, p_two_sided in zip(looks, sided, two_sided, strict=True):
        conclude(look, p_adjusted, p_two_sided)


def conclude(look: Look, p_adjusted: float, p_two_sided: float) -> None:
    decides, alpha = look.comparison.decides, look.allowance.alpha
    significant = decides and p_adjusted < alpha
    look.adjusted_two_sided = p_two_sided
    outcome: Outcome = "unclear"
    if decides and look.towards < 0 and p_two_sided < alpha:
        outcome = "worse"
    elif significant and look.towards > 0:
        outcome = "better"
    elif significant and look.evidence and not look.evidence.has_sides:
        outcome = "different"
    look.comparison = replace(
        look.comparison, p_adjusted=p_adjusted, significant=significant, outcome=outcome
    )


def guard(look: Look, has_rows: bool) -> None:
    """A guardrail whose table has no row, such as of refunds, has seen no harm."""
    status = _guardrail_status(look) if has_rows else "passed"
    look.comparison = replace(look.comparison, guardrail=status)


def is_inside_margin(look: Look) -> bool:
    comparison, margin = look.comparison, look.metric.margin
    is_trusted = comparison.decides or comparison.p_value is None
    return bool(margin and is_trusted and look.gains(margin)[0] > -margin.amount)


def needs_more_data(look: Look) -> bool:
    """Whether an early look leaves open a loss that the whole plan would find.

    "Not significantly worse" is nearly always true early on, so it cannot be enough.
    """
    evidence, allowance = look.evidence, look.allowance
    if allowance.is_final or not (evidence and evidence.standard_error):
        return False
    tail = allowance.alpha / 2
    # Half the tail, as a loss gets a chance to slip through on every day.
    least_gain = evidence.effect * look.metric.good / evidence.standard_error - critical(tail / 2)
    return least_gain <= -detectable_errors(tail) * math.sqrt(allowance.fraction)


def _guardrail_status(look: Look) -> GuardrailStatus:
    margin = look.metric.margin
    if is_inside_margin(look):
        # An uncapped loss is acceptable too, if it is inside the margin.
        is_hidden = look.uncapped and look.cap_hides_harm and not is_inside_margin(look.uncapped)
        return "unresolved" if is_hidden else "passed"
    if look.comparison.outcome == "worse":
        return "failed"
    if margin or look.comparison.effect is None or look.points_to_harm or look.cap_hides_harm:
        return "unresolved"
    return "unresolved" if needs_more_data(look) else "passed"
