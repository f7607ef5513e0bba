"""What to do after an inconclusive result, and how much data that would take."""

import math

from abtest import formatting
from abtest.decide.looks import Look
from abtest.decide.phrases import Phrases, size_in_words
from abtest.decide.verdicts import Case
from abtest.result import Size
from abtest.stats.power import detectable_errors

_WITHIN_REACH = 25
"""A rerun this many times as large is no longer advice that anyone can take."""


def next_step(case: Case, phrases: Phrases) -> str:
    if case.wins and case.open_questions:
        return _for_open_question(*case.open_questions[0], phrases)
    if case.small_gains:
        return "Next, ship it only if it costs nothing to keep. More data would not make it larger."
    trusted = [(name, look) for name, look in case.primaries if look.comparison.decides]
    if not trusted:
        return "Next, mend the cause given above, and run the analysis again."
    name, look = trusted[0]
    if not look.comparison.standard_error:
        return (
            "Next, accept that any difference is small, or rerun with "
            f"{_cost(4, name, look, phrases)} to see one of half the size."
        )
    size = look.metric.mde or _worth_looking_for(look)
    goal = f"find a change of {size_in_words(look, size)} in {phrases.name(name)}"
    if (multiple := _multiple(look, size)) <= 1:
        return (
            f"Next, decide on other grounds. There were enough units to {goal} most of the time, "
            "so the effect is probably smaller."
        )
    cost = _cost(multiple, name, look, phrases)
    return f"Next, decide on other grounds, or run a new experiment. To {goal} takes {cost}."


def _for_open_question(name: str, look: Look, phrases: Phrases) -> str:
    metric = phrases.name(name)
    if look.cap_hides_harm:
        return f"Next, look at the largest values of {metric}, where the loss lies."
    if not (look.comparison.decides and look.comparison.standard_error):
        return f"Next, find out why {metric} cannot be judged, and run the analysis again."
    margin = look.metric.margin
    if not margin or look.points_to_harm:
        return (
            f"Next, decide whether the gain is worth that loss, or run a new experiment with "
            f"{metric} as a guardrail, on {_cost(2, name, look, phrases)}."
        )
    return (
        f"Next, accept the risk, or run a new experiment. To show that {metric} stays inside its "
        f"margin takes {_cost(max(_multiple(look, margin), 1), name, look, phrases)}."
    )


def _worth_looking_for(look: Look) -> Size:
    """The gain that was seen; or if that is out of reach, half of what this run could find."""
    gain = (look.comparison.effect or 0.0) * look.metric.good
    if gain <= 0 or _multiple(look, Size(gain, False)) > _WITHIN_REACH:
        gain = _detectable(look) / 2
    baseline = _baseline(look)
    return Size(_two_digits(gain / (baseline or 1)), relative=bool(baseline))


def _multiple(look: Look, size: Size) -> float:
    """How many times this run's units would find an effect of this size."""
    amount = size.amount * (_baseline(look) if size.relative else 1)
    return (_detectable(look) / amount) ** 2 if amount else _WITHIN_REACH


def _detectable(look: Look) -> float:
    sides = 2 if look.metric.alternative == "two_sided" else 1
    return detectable_errors(look.allowance.alpha / sides) * (look.comparison.standard_error or 0)


def _baseline(look: Look) -> float:
    return abs(look.tested.values[0]) if look.tested.values else 0.0


def _cost(multiple: float, name: str, look: Look, phrases: Phrases) -> str:
    """Like: about 48,000 units, or 24 days at this rate."""
    enrolled, daily = sum(phrases.measured.units.values()), phrases.measured.calendar.daily_units
    units = _two_digits(multiple * look.allowance.units)
    words = f"about {formatting.count(math.ceil(units), 'unit')}"
    if len(daily) < 2:
        return words
    days = math.ceil(units / enrolled * ((max(daily) - min(daily)).days + 1))
    return (
        f"{words}, or {formatting.count(days + phrases.spec.window_days(name), 'day')} at this rate"
    )


def _two_digits(amount: float) -> float:
    return float(f"{amount:.2g}")
