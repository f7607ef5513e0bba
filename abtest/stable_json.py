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


_on_one_line = json.JSONEncoder(ensure_ascii=False).encode


def _text(value: Any, indent: str) -> str:
    """`json` has one indent for everything, which would give each number a line of its own."""
    if not value or _takes_one_line(value):
        return _on_one_line(_plain(value))
    inner = f"{indent}  "
    if isinstance(value, (list, tuple)):
        brackets, items = "[]", [_text(item, inner) for item in value]
    else:
        fields = _fields(value).items()
        brackets, items = "{}", [f"{_on_one_line(key)}: {_text(v, inner)}" for key, v in fields]
    return brackets[0] + inner + f",{inner}".join(items) + indent + brackets[1]


def _takes_one_line(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return isinstance(value[0], (int, float, NoneType))
    return isinstance(value, (str, int, float, OnOneLine))


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        # One spelling for whole numbers, whether they were computed or read back.
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in _fields(value).items()}


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else vars(value)
