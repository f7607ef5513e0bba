"""Whether two reports mean the same thing by a metric's name."""

import json
import re
from collections.abc import Mapping
from typing import Any

_NOT_MEASURED = frozenset(
    {
        *("title", "description", "format", "role", "mde", "margin", "prior", "impact", "use"),
        *("test", "alternative", "continuity", "sigma", "covariates", "periods", "target"),
    }
)
"""The keys that say how a metric is shown or judged. Every other key says what it measures."""
_SELECTING_ROWS = ("where", "query", "via")


def definition_of(spec: Mapping[str, Any], name: str) -> str:
    """Text that is equal for equal definitions. `spec` is a report's copy of its spec."""
    return json.dumps(_measured(spec, name, frozenset()), sort_keys=True)


def _measured(spec: Mapping[str, Any], name: str, enclosing: frozenset[str]) -> dict[str, Any]:
    known = spec.get("library", {}) | spec.get("metrics", {})
    keys = {key: value for key, value in known.get(name, {}).items() if key not in _NOT_MEASURED}
    if keys.get("value") == name:
        del keys["value"]
    steps = keys.get("steps", {})
    keys["steps"] = list(steps.items())  # Their order counts, unlike that of other keys.
    # Where a table is kept may differ between experiments, but which of its rows count may not.
    parts = _parts(keys, steps)
    tables = [spec.get("tables", {}).get(part.get("table"), {}) for part in parts]
    keys["rows"] = [table.get(key) for table in tables for key in _SELECTING_ROWS]
    formulas = " ".join(part.get("formula", "") for part in parts).strip()
    keys["inputs"] = {
        other: _measured(spec, other, enclosing | {name})
        for other in known.keys() - enclosing - {name}
        if formulas and re.search(rf"(?i)(?<!\w){re.escape(other)}(?!\w)", formulas)
    }
    return keys


def _parts(keys: Mapping[str, Any], steps: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The metric, and each part of it that may name a table or a formula."""
    parts = [keys, keys.get("numerator"), keys.get("denominator"), *steps.values()]
    return [part for part in parts if isinstance(part, dict)]
