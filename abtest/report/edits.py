"""What differs between two specs, in their normal form, leaving aside what changes no number."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

SpecTree = Mapping[str, Any]
Key = tuple[str, ...]

SPEC_WORDING = ("name", "title", "hypothesis", "owner", "tags")
METRIC_WORDING = ("title", "description")


def analysis_of(spec: SpecTree) -> dict[Key, Any]:
    """Each value that can change a number, by its key."""
    analysis = _without(spec, *SPEC_WORDING, "extends", "decision")
    if "decision" in spec:  # Its date is the last day of data that is read.
        analysis["decision"] = {"date": spec["decision"].get("date")}
    for section in analysis.keys() & {"metrics", "library"}:
        metrics = analysis[section].items()
        analysis[section] = {name: _without(keys, *METRIC_WORDING) for name, keys in metrics}
    return dict(_leaves(analysis, ()))


def analyses_of(before: SpecTree, after: SpecTree) -> tuple[dict[Key, Any], dict[Key, Any]]:
    """Of two specs, to compare. A table that only the first has is left out.

    Either it was shared and never read, or the key that named it has changed as well.
    """
    tables = before.get("tables", {})
    kept = {name: tables[name] for name in tables if name in after.get("tables", {})}
    return analysis_of({**before, "tables": kept}), analysis_of(after)


def edited_keys(before: SpecTree, after: SpecTree) -> list[str]:
    """Dotted keys. A metric or table that only one of the specs has is named once, as a whole."""
    old, new = analyses_of(before, after)
    in_both = {key[:2] for key in old} & {key[:2] for key in new}
    edited = [key for key in old | new if old.get(key) != new.get(key)]
    return sorted({".".join(key if key[:2] in in_both else key[:2]) for key in edited})


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # A report's JSON has 3 for 3.0.
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _without(keys: Mapping[str, Any], *unwanted: str) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in unwanted}


def _leaves(tree: Mapping[str, Any], above: Key) -> Iterator[tuple[Key, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*above, name))
        else:
            yield (*above, name), value
