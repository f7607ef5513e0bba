"""Dataclasses as JSON that is the same on every machine, and reads well in a diff."""

import json
import math
from typing import Any


class OnOneLine:
    """Marks a dataclass whose JSON takes one line, so that each new one is one line of a diff."""


def dumps(value: Any) -> str:
    return _json_text(_plain(value), 0) + "\n"


def _round(number: float) -> float | None:
    if not math.isfinite(number):
        return None
    size = abs(number)
    digits = 8 if size < 1e4 else min(int(math.log10(size)) + 5, 13)
    # Decimal data lands exactly on ties, which noise would tip either way. The first rounding
    # puts it back on the tie. Adding zero clears a negative zero.
    return float(f"{float(f'{number:.{min(digits + 4, 15)}g}'):.{digits}g}") + 0.0


def rounded(value: Any) -> Any:
    if isinstance(value, float):
        return _round(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(rounded, value))
    return type(value)(**rounded(vars(value)))


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        # One spelling for whole numbers, whether they were computed or read back.
        number = _round(value)
        return (
            int(number)
            if number is not None and number.is_integer() and abs(number) < 1e15
            else number
        )
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    fields = value if isinstance(value, dict) else vars(value)
    plain = {key: _plain(item) for key, item in fields.items()}
    return _OneLine(plain) if isinstance(value, OnOneLine) else plain


class _OneLine(dict[str, Any]):
    pass


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def _json_text(value: Any, depth: int) -> str:
    if type(value) in (float, int):
        return repr(value)
    if value is None:
        return "null"
    if type(value) is dict and value:
        items = [f"{_encode(key)}: {_json_text(item, depth + 1)}" for key, item in value.items()]
        opening, closing = "{}"
    elif isinstance(value, list) and value and isinstance(value[0], str | list | dict):
        items = [_json_text(item, depth + 1) for item in value]
        opening, closing = "[]"
    else:
        return _encode(value)
    indent = "\n" + "  " * depth
    return f"{opening}{indent}  {f',{indent}  '.join(items)}{indent}{closing}"
