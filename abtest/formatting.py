"""Numbers and lists as people read them. Verdicts, reports and the terminal all round here."""

import math
from collections.abc import Sequence
from datetime import date

from abtest.result import Size

NOTHING = "–"


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, every whole digit, and no trailing zeros."""
    if value == 0:
        return "0"
    if not 1e-7 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def percent(share: float, digits: int = 2) -> str:
    return f"{number(100 * share, digits)}%"


def value(amount: float, style: str, digits: int = 4) -> str:
    """A metric's value in its `format`. Currency has no sign, as a spec names no currency."""
    if style == "percent":
        return percent(amount, digits)
    if style == "currency" and abs(amount) >= 1:
        decimals = max(2, digits - 1 - math.floor(math.log10(abs(amount))) - 1)
        return f"{amount:,.{decimals}f}"
    return number(amount, digits)


def difference(amount: float, style: str) -> str:
    """A difference between two values of a metric: percentages differ by points."""
    return f"{number(100 * amount)} pp" if style == "percent" else value(amount, style, 3)


def size(threshold: Size, style: str) -> str:
    if threshold.relative:
        return percent(threshold.amount, 3)
    return difference(threshold.amount, style)


def p_value(p: float, digits: int = 3, least: float = 1e-4) -> str:
    """Never with an exponent: below `least`, it says only that."""
    return f"<{number(least)}" if p < least else number(p, digits)


def p_equals(p: float) -> str:
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def confidence(alpha: float) -> str:
    return percent(1 - alpha, 6)


def iso(day: date | None) -> str | None:
    return day.isoformat() if day else None


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
