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
    # Where a table is kept may differ between experiments, but which of its rows count may not.
    table = spec.get("tables", {}).get(keys.get("table"), {})
    keys["rows"] = [table.get(key) for key in _SELECTING_ROWS]
    formulas = " ".join(re.findall(r'"formula": "((?:[^"\\]|\\.)*)"', json.dumps(keys)))
    inputs = set(re.findall(r"\w+", formulas)) & known.keys() - enclosing - {name}
    keys["inputs"] = {used: _measured(spec, used, enclosing | {name}) for used in inputs}
    return keys
