"""Dataclasses as JSON that is the same on every machine, and reads well in a diff."""

import json
import math
from types import NoneType
from typing import Any


class OnOneLine:
    """Marks a dataclass whose JSON takes one line, so that each new one is one line of a diff."""


def dumps(value: Any) -> str:
    """Of a value that has been `rounded`."""
    return _text(value, "\n") + "\n"


def rounded(value: Any) -> Any:
    if isinstance(value, float):
        return _round(value)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(rounded, value))
    return type(value)(**rounded(vars(value)))


def _round(number: float) -> float | None:
    if not math.isfinite(number):
        return None
    size = abs(number)
    digits = 8 if size < 1e4 else min(int(math.log10(size)) + 5, 13)
    # Decimal data lands exactly on ties, which noise would tip either way. The first rounding
    # puts it back on the tie. Adding zero clears a negative zero.
    return float(f"{float(f'{number:.{min(digits + 4, 15)}g}'):.{digits}g}") + 0.0


_quoted = json.JSONEncoder(ensure_ascii=False).encode


def _text(value: Any, indent: str) -> str:
    """`indent` starts a line at this depth, and is empty for what stays on one line."""
    if value is None:
        return "null"
    if isinstance(value, float):
        # One spelling for whole numbers, whether they were computed or read back.
        return repr(int(value) if value.is_integer() and abs(value) < 1e15 else value)
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, int):
        return str(value).lower()
    is_list = isinstance(value, (list, tuple))
    has_numbers = is_list and (not value or isinstance(value[0], (int, float, NoneType)))
    inner = "" if has_numbers or isinstance(value, OnOneLine) else indent and f"{indent}  "
    if is_list:
        items, (opening, closing) = [_text(item, inner) for item in value], "[]"
    else:
        fields = (value if isinstance(value, dict) else vars(value)).items()
        items, (opening, closing) = [f"{_quoted(k)}: {_text(it, inner)}" for k, it in fields], "{}"
    if not (inner and items):
        return f"{opening}{', '.join(items)}{closing}"
    return f"{opening}{inner}{f',{inner}'.join(items)}{indent}{closing}"
