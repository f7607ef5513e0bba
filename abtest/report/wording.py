"""What reports call verdicts, tests and outcomes, and how they write effects."""

from typing import NamedTuple

from abtest import formatting
from abtest.formatting import NOTHING
from abtest.result import Comparison, Effect, Interval, Metric, Progress, Size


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
REFUSED = Badge("bad", "!", "Refused")
CHECKS = {
    "pass": Badge("good", "✓", "Passed"),
    "warn": Badge("warn", "!", "Warning"),
    "fail": Badge("bad", "✕", "Failed"),
}
TESTS = {
    "chi_square": "Chi-square test",
    "z": "z test",
    "fisher": "Fisher's exact test",
    "binomial": "Exact binomial test",
    "welch": "Welch's t test",
    "student": "Student's t test",
    "permutation": "Permutation test",
    "welch_ranks": "Welch's t test on ranks",
    "mann_whitney": "Mann-Whitney U test",
    "bootstrap": "Percentile bootstrap",
    "quantile": "Quantile test",
    "welch_anova": "Welch's ANOVA",
    "cochran_q": "Cochran's Q",
}
CORRECTIONS = {
    "holm": "Holm's correction",
    "benjamini_hochberg": "the Benjamini-Hochberg correction",
    "none": "no correction",
}
_OUTCOMES = {
    "better": Badge("good", "✓", "Better"),
    "worse": Badge("bad", "✕", "Worse"),
    "different": Badge("info", "≠", "Different"),
    "unclear": Badge("plain", "~", "Not significant"),
    "untested": Badge("plain", NOTHING, "Not testable"),
}
_GUARDRAILS = {
    "passed": Badge("good", "✓", "Passed"),
    "failed": Badge("bad", "✕", "Failed"),
    "unresolved": Badge("warn", "?", "Unresolved"),
}


def status_of(comparison: Comparison) -> Badge:
    if comparison.guardrail:
        return _GUARDRAILS[comparison.guardrail]
    if comparison.p_value is not None and not comparison.decides:
        return Badge("warn", "?", "Does not decide")
    return _OUTCOMES[comparison.outcome]


def kind_of(metric: Metric) -> str:
    if metric.quantile is not None:
        return f"{formatting.percent(metric.quantile, 5)} quantile"
    return metric.type


def is_relative(comparisons: list[Comparison]) -> bool:
    """Whether these are best shown as lifts. They share a scale, so all must have one."""
    tested = [it for it in comparisons if it.effect_ci] or comparisons
    reach = [abs(end) for it in tested for end in (it.lift, *(it.lift_ci or ())) if end]
    has_lifts = all(it.lift_ci or not it.effect_ci for it in tested)
    return has_lifts and any(it.lift is not None for it in tested) and max(reach, default=1) >= 1e-4


def signed(amount: float | None, style: str, relative: bool) -> str:
    if amount is None:
        return NOTHING
    size = formatting.size(Size(abs(amount), relative), style)
    return f"{'+' if amount > 0 else '−' if amount < 0 else ''}{size}"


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
            signed(amount, style, relative)
            + (f" ({signed_range(ci, style, relative)})" if ci else "")
            for amount, ci, relative in scales
            if amount is not None
        )
        or NOTHING
    )


def change_text(comparison: Comparison, style: str) -> str:
    """The one scale that suits it, like: +117% (+30% to +260%)."""
    relative = is_relative([comparison])
    point, bounds = on_scale(comparison, relative)
    interval = f" ({signed_range(bounds, style, relative)})" if bounds else ""
    return signed(point, style, relative) + interval


def on_scale(it: Effect | Comparison, relative: bool) -> tuple[float | None, Interval | None]:
    return (it.lift, it.lift_ci) if relative else (it.effect, it.effect_ci)


def value(amount: float | None, style: str, digits: int = 4) -> str:
    return (
        NOTHING
        if amount is None
        else formatting.value(amount, style, digits).replace("-", "−", amount < 0)
    )


def digits_for(metric: Metric) -> int:
    """Enough to tell the variants' values apart, however close they are."""
    values = {group.value for group in metric.groups.values() if group.value is not None}
    apart = (d for d in range(4, 13) if len({value(it, metric.format, d) for it in values}) > 1)
    return next(apart, 4)


def p_value(p: float | None) -> str:
    return NOTHING if p is None else formatting.p_value(p)


def progress_text(progress: Progress) -> str:
    if progress.complete:
        return "Complete"
    if not progress.started:
        return f"Starts {progress.start}"
    if progress.share is None:
        return f"Day {progress.days}"
    return f"{int(100 * progress.share)}% of plan"
