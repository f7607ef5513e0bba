"""Whole analyses of rows that a query makes up, so that an engine can be tried with no table."""

from typing import Any

import yaml

from abtest.query.dialect import Dialect
from abtest.query.relation import nested

_START = 1_774_137_600
"""22 March 2026, in Unix time. Berlin's clocks go forward a week later."""
_UNITS = 400

_SPECS = {
    "rates, means and ratios": """
        data: {unit: person, variant: arm}
        metrics:
          clicked: {type: conversion, value: spend > 40}
          spend: {type: mean, covariates: [visits], cap: p95}
          per_visit: {type: ratio, numerator: spend, denominator: visits}
        segments: [device]
    """,
    "ranks and quantiles": """
        data: {variant: arm}
        metrics:
          ranked: {type: mean, value: visits, test: mann_whitney}
          median: {type: quantile, value: spend, quantile: 0.5}
    """,
    "events and windows": """
        data: {unit: person, variant: arm, time: seen}
        tables: {orders: {time: ordered}}
        plan: {start: 2026-03-23, end: 2026-03-31, timezone: Europe/Berlin}
        metrics:
          bought: {type: conversion, table: orders, window: 2d}
          revenue:
            {type: mean, table: orders, value: amount, window: 7d, covariates: [{before: 7d}]}
    """,
}


def sample_specs(dialect: Dialect, connection: str) -> dict[str, dict[str, Any]]:
    specs = {name: yaml.safe_load(text) for name, text in _SPECS.items()}
    for spec in specs.values():
        spec |= {"name": "check-engine", "variants": {"control": "old"}}
        spec["data"] |= {"connection": connection, "query": _people(dialect)}
        for table in spec.get("tables", {}).values():
            table["query"] = _orders(dialect)
    return specs


def _numbered(dialect: Dialect, columns: dict[str, str]) -> str:
    """The columns, for each `n` from 0 to 999."""
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    places = " CROSS JOIN ".join(nested(digits, name) for name in ("a", "b", "c"))
    numbers = f"SELECT {dialect.big_integer('a.d * 100 + b.d * 10 + c.d')} AS n FROM {places}"
    listed = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    return f"SELECT {listed} FROM {nested(numbers, 'numbered')}"


def _scattered(dialect: Dialect, seed: int, below: int) -> str:
    """A whole number that follows no pattern in `n` that matters here."""
    return dialect.remainder(dialect.remainder(f"(n * n * {seed} + n * 7919)", 10_007), below)


def _people(dialect: Dialect) -> str:
    columns = {
        "person": "n",
        "arm": f"CASE WHEN {dialect.remainder('n', 2)} = 0 THEN 'old' ELSE 'new' END",
        "device": f"CASE {_scattered(dialect, 11, 3)} WHEN 0 THEN 'ios' WHEN 1 THEN 'Web' END",
        "visits": _scattered(dialect, 13, 7),
        "spend": f"{dialect.double(_scattered(dialect, 17, 701))} / 7",
        "seen": f"{_START} + 3600 * {_scattered(dialect, 19, 240)}",
    }
    return f"{_numbered(dialect, columns)} WHERE n < {_UNITS}"


def _orders(dialect: Dialect) -> str:
    columns = {
        "person": _scattered(dialect, 23, _UNITS + 20),
        "amount": f"{dialect.double(_scattered(dialect, 29, 997))} / 8",
        "ordered": f"{_START} + 3600 * ({_scattered(dialect, 31, 720)} - 200)",
    }
    return _numbered(dialect, columns)
