"""What reports call verdicts, tests and outcomes, and how they write effects."""

from typing import NamedTuple

from abtest import formatting
from abtest.formatting import NOTHING
from abtest.metrics.tests import TESTS
from abtest.result import (
    Check,
    Comparison,
    Effect,
    Interval,
    Metric,
    Progress,
    Result,
    Size,
    TimelinePoint,
)


class Badge(NamedTuple):
    """A status as a symbol and words, so that its colour is never the only sign."""

    tone: str
    symbol: str
    text: str


VERDICTS = {
    "invalid": Badge("bad", "!", "Invalid"),
    "do_not_ship": Badge("bad", "✕", "Do not ship"),
    "ship": Badge("good", "✓", "Ship"),
    "different": Badge("info", "≠", "Different"),
    "keep_running": Badge("info", "→", "Keep running"),
    "no_effect": Badge("plain", "=", "No effect"),
    "inconclusive": Badge("warn", "?", "Inconclusive"),
}
DECISIONS = {
    "shipped": Badge("plain", "●", "Shipped"),
    "rolled_back": Badge("plain", "↺", "Rolled back"),
    "abandoned": Badge("plain", "○", "Abandoned"),
}
REFUSED = Badge("bad", "!", "Refused")
VOID = Badge("plain", NOTHING, "Not valid")
"""In place of every outcome of an invalid report."""
BY_CHANCE = Badge("plain", "~", "Could be chance")
"""An interval is clear of zero, but not once the number of comparisons is allowed for."""
CORRECTIONS = {
    "holm": "Holm's correction",
    "benjamini_hochberg": "the Benjamini-Hochberg correction",
    "none": "no correction",
}
_STOP = Badge("bad", "✕", "Stop")
_CHECKS = {
    "pass": Badge("good", "✓", "Passed"),
    "warn": Badge("warn", "!", "Warning"),
    "fail": Badge("bad", "✕", "Failed"),
}
_NOT_CHECKED = Badge("plain", NOTHING, "Not checked")
_TESTS_OF_SEVERAL = {"welch_anova": "Welch's ANOVA", "cochran_q": "Cochran's Q"}
_OUTCOMES = {
    "better": Badge("good", "✓", "Better"),
    "worse": Badge("bad", "✕", "Worse"),
    "different": Badge("info", "≠", "Different"),
    "unclear": Badge("plain", "~", "No clear change"),
    "untested": Badge("plain", NOTHING, "Not testable"),
}
_GUARDRAILS = {
    "passed": Badge("good", "✓", "Passed"),
    "failed": Badge("bad", "✕", "Failed"),
    "unresolved": Badge("warn", "?", "Unresolved"),
}


def verdict_of(result: Result) -> Badge:
    """While the others run on, what there is to do is to stop the variants that do harm."""
    verdict = result.recommendation.verdict
    if verdict == "keep_running" and (harmful := variants_to_stop(result)):
        return _STOP._replace(text=f"Stop {formatting.listing(harmful)}")
    return VERDICTS[verdict]


def variants_to_stop(result: Result) -> list[str]:
    return list(orders_to_stop(result))


def orders_to_stop(result: Result) -> dict[str, str]:
    """By variant, the sentence that says so. A harmful variant that is already off has none."""
    advice = result.recommendation
    return {
        name: reason
        for name, verdict in advice.by_variant.items()
        if verdict == "do_not_ship"
        for reason in advice.reasons
        if reason.startswith(f"{_STOP.text} {name}. ")
    }


def variant_verdicts(result: Result) -> dict[str, Badge]:
    harmful = variants_to_stop(result)
    return {
        name: _STOP if name in harmful else VERDICTS[verdict]
        for name, verdict in result.recommendation.by_variant.items()
    }


def status_of(comparison: Comparison) -> Badge:
    if comparison.guardrail:
        return _GUARDRAILS[comparison.guardrail]
    if comparison.harm_since and comparison.outcome != "worse":
        return Badge("bad", "✕", "Harm seen earlier")
    if comparison.p_value is not None and not comparison.decides:
        return Badge("warn", "?", "Does not decide")
    low, high = comparison.effect_ci or (None, None)
    if comparison.outcome == "unclear" and ((low or 0) > 0 or (high or 0) < 0):
        return BY_CHANCE
    return _OUTCOMES[comparison.outcome]


def check_status(check: Check) -> Badge:
    # Reports from before `checked` say so only in their message.
    has_run = check.checked and not check.message.startswith(_NOT_CHECKED.text)
    return _CHECKS[check.status] if has_run else _NOT_CHECKED


def title_of_test(name: str) -> str:
    return TESTS[name].title if name in TESTS else _TESTS_OF_SEVERAL.get(name, name)


def kind_of(metric: Metric) -> str:
    if metric.curve:
        return "average days until it happens"
    if metric.quantile is None:
        return metric.type.replace("_", " ")
    if metric.quantile == 0.5:
        return "median"
    return f"{formatting.percent(metric.quantile, 5)} quantile"


def counted_in(metric: Metric) -> str:
    """What a group's `n` counts."""
    return "unit" if metric.quantile is None else "row"


def pair(comparison: Comparison) -> str:
    return f"{comparison.variant} vs {comparison.baseline or 'target'}"


def short_pair(comparison: Comparison, control: str | None) -> str:
    """For a table that says once what the control is."""
    is_against_control = control is not None and comparison.baseline == control
    return comparison.variant if is_against_control else pair(comparison)


def is_relative(comparisons: list[Comparison]) -> bool:
    """Whether these are best shown as lifts. They share a scale, so all must have one."""
    tested = [comparison for comparison in comparisons if comparison.effect_ci] or comparisons
    if any(comparison.effect_ci and not comparison.lift_ci for comparison in tested):
        return False
    lifts = [end for comparison in tested for end in (comparison.lift, *(comparison.lift_ci or ()))]
    reach = max((abs(end) for end in lifts if end), default=1)
    return any(comparison.lift is not None for comparison in tested) and reach >= 1e-4


def signed(amount: float | None, style: str, relative: bool) -> str:
    if amount is None:
        return NOTHING
    size = formatting.size(Size(abs(amount), relative), style)
    if relative and abs(amount) < 0.01:  # A third digit would only be noise.
        size = formatting.percent(abs(amount))
    return f"{'+' if amount > 0 else '−' if amount < 0 else ''}{size}"


def signed_with_range(
    amount: float | None, interval: Interval | None, style: str, relative: bool
) -> str:
    """Like: +117% (+30% to +260%)."""
    text = signed(amount, style, relative)
    return f"{text} ({signed_range(interval, style, relative)})" if interval else text


def signed_range(interval: Interval | None, style: str, relative: bool) -> str:
    return _range(interval, [signed(end, style, relative) for end in interval or ()])


def value_range(interval: Interval | None, style: str, digits: int) -> str:
    return _range(interval, [value(end, style, digits) for end in interval or ()])


def _range(interval: Interval | None, ends: list[str]) -> str:
    if interval is None:
        return NOTHING
    if interval[0] is None or interval[1] is None:
        return f"at most {ends[1]}" if interval[0] is None else f"at least {ends[0]}"
    return f"{ends[0]} to {ends[1]}"


def effect_text(effect: Effect | Comparison, style: str) -> str:
    """Both scales, like: +5.4 pp (+2 pp to +9 pp); +117% (+30% to +260%)."""
    scales = [(effect.effect, effect.effect_ci, False), (effect.lift, effect.lift_ci, True)]
    return (
        "; ".join(
            signed_with_range(amount, ci, style, relative)
            for amount, ci, relative in scales
            if amount is not None
        )
        or NOTHING
    )


def change_text(comparison: Comparison, style: str) -> str:
    """The one scale that suits it, like: +117% (+30% to +260%)."""
    relative = is_relative([comparison])
    return signed_with_range(*on_scale(comparison, relative), style, relative)


def lift(amount: float | None, interval: Interval | None = None) -> str:
    return signed_with_range(amount, interval, "number", True)


def yearly(amount: float, interval: Interval | None = None) -> str:
    """Three digits, as more would pass for precision: +780,000 (+120,000 to +1,440,000)."""
    point, *ends = (end and float(f"{end:.3g}") for end in (amount, *(interval or ())))
    return signed_with_range(point, (ends[0], ends[1]) if ends else None, "number", False)


def on_scale(
    estimate: Effect | Comparison | TimelinePoint, relative: bool
) -> tuple[float | None, Interval | None]:
    return (estimate.lift, estimate.lift_ci) if relative else (estimate.effect, estimate.effect_ci)


def value(amount: float | None, style: str, digits: int = 4) -> str:
    return (
        NOTHING
        if amount is None
        else formatting.value(amount, style, digits).replace("-", "−", amount < 0)
    )


def digits_for(metric: Metric) -> int:
    """Enough to tell the variants' values apart, however close they are."""
    values = {group.value for group in metric.groups.values() if group.value is not None}
    apart = (d for d in range(4, 13) if len({value(one, metric.format, d) for one in values}) > 1)
    return next(apart, 4)


def p_values(comparison: Comparison) -> tuple[str, str | None]:
    """The p-value that decides, and if it finds nothing, that of this comparison at one look."""
    deciding = comparison.p_adjusted
    alone = comparison.p_value if comparison.p_one_look is None else comparison.p_one_look
    if deciding is None or alone is None:
        return NOTHING, None
    text, text_alone = formatting.p_value(deciding, 2), formatting.p_value(alone, 2)
    # Allowances push most small effects to a ceiling of 1, where the digits say nothing.
    if text == "1" or (deciding > 0.5 and text != text_alone):
        text = "over 0.5"
    return text, None if comparison.significant or text_alone in (text, "1") else text_alone


def progress_text(progress: Progress) -> str:
    if progress.complete:
        return "Complete"
    if not progress.started:
        return f"Starts {progress.start}"
    if progress.share is None:
        return f"Day {progress.days}"
    return f"{int(100 * progress.share)}% of plan"
