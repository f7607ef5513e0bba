"""What differs between two specs, in their normal form, leaving aside what changes no number."""

import json
import re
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
    analysis["tables"] = _used_tables(analysis)
    return dict(_leaves(analysis, ()))


def edited_keys(before: SpecTree, after: SpecTree) -> list[str]:
    """Dotted keys. A metric or table that only one of the specs has is named once, as a whole."""
    old, new = analysis_of(before), analysis_of(after)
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


def _used_tables(analysis: SpecTree) -> dict[str, Any]:
    """A report may hold shared tables that its spec inherited and never read."""
    tables = analysis.get("tables", {})
    users = _without(analysis, "tables") | {"data": _without(analysis["data"], "path", "rows")}
    text = json.dumps(users, ensure_ascii=False)
    used = set(analysis["data"].get("exclude", []))
    for name in tables:
        quoted = re.escape(name)
        if re.search(rf'"table": "{quoted}"|\b{quoted}(\\")?\.', text, re.I):
            used.add(name)
    for _ in tables:  # A chain of `via` has at most this many links.
        used |= {tables[name].get("via") for name in used & tables.keys()}
    return {name: table for name, table in tables.items() if name in used}
