"""A spec takes the library's metrics that it names, and leaves the rest and their tables behind.

This works on the document's text, so the keys of what a spec does not use are not even checked.
"""

from collections.abc import Iterator
from typing import Any

from abtest.errors import AbtestError, KeyPath, Problem, suggest
from abtest.metrics.formulas import names_in
from abtest.spec.document import Document, merged_where
from abtest.text import shown

Entries = dict[str, Any]
_IN_PLACE_OF_THE_NAME = {"value", "formula", "numerator", "steps", "conversions", "mean"}


def take_from_library(document: Document) -> None:
    tree = document.tree
    library, metrics = tree.get("library", {}), tree.get("metrics")
    if not (isinstance(library, dict) and isinstance(metrics, dict)):
        return  # The models say what is wrong with these.
    written = {"library": library, "metrics": metrics}
    tree["metrics"] = {name: _expanded(document, written, "metrics", name, []) for name in metrics}
    tree["library"] = _formula_inputs(document, written, tree["metrics"])
    _drop_unused_tables(document)


def _expanded(
    document: Document, written: dict[str, Entries], section: str, name: str, chain: list[KeyPath]
) -> Any:
    """The entry, laid over the one that it uses."""
    entry, key = written[section][name], (section, name)
    if not isinstance(entry, dict):
        return entry
    # With no type of its own, a metric is the library's entry of the same name.
    is_namesake = section == "metrics" and "type" not in entry and (written["library"] or not entry)
    used = entry.get("use", name if is_namesake else None)
    if not isinstance(used, str):
        return entry

    def refuse(message: str) -> AbtestError:
        at = (*key, "use") if "use" in entry else key
        return AbtestError(document.locate(Problem(message, at)))

    if used in written["library"]:
        home = "library"
    elif used in written["metrics"] and used != name:
        home = "metrics"
    else:
        hint = suggest(used, written["library"], "entries in `library`")
        lacks = "is not" if "use" in entry else "has no `type`, and is not"
        raise refuse(f"{shown(used)} {lacks} in `library`. {hint}")
    if key in chain:
        raise refuse("leads back to itself.")
    base = _expanded(document, written, home, used, [*chain, key])
    if not isinstance(base, dict):
        raise refuse(f"{shown(used)} must be a mapping of keys to values.")
    if home == "metrics":  # A second view of a primary is not a second primary.
        base = {name: value for name, value in base.items() if name not in ("role", "margin")}
    for path, place in list(document.places.items()):
        if path[:2] == (home, used) and len(path) > 2 and path[2] not in entry:
            document.places[(*key, *path[2:])] = place
    own = {name: value for name, value in entry.items() if name != "use"}
    if "where" in base and "where" in own:
        own["where"] = merged_where(base["where"], own["where"])
    expanded = base | own
    # With no `value`, an entry reads the column of its own name, whatever a spec calls it.
    column = expanded.pop("use", used)
    if column != name and not expanded.keys() & _IN_PLACE_OF_THE_NAME:
        expanded["use"] = column
    return expanded


def _formula_inputs(document: Document, written: dict[str, Entries], metrics: Entries) -> Entries:
    """The library's entries that formulas read."""
    inputs: Entries = {}
    known, waiting = [*written["library"], *metrics], list(metrics.values())
    while waiting:
        for formula in _texts_under(waiting.pop(), "formula"):
            for name in names_in(formula, known):
                if name not in metrics and name not in inputs:
                    inputs[name] = _expanded(document, written, "library", name, [])
                    waiting.append(inputs[name])
    return dict(sorted(inputs.items()))


def _drop_unused_tables(document: Document) -> None:
    tree = document.tree
    tables, data = tree.get("tables"), tree.get("data")
    if not (isinstance(tables, dict) and isinstance(data, dict)):
        return
    readers = [*tree["metrics"].values(), *tree["library"].values(), data.get("trigger")]
    named = {*_texts_under(readers, "table"), *_texts(data.get("exclude"))} - {"data"}
    dotted = [*_texts(tree.get("segments")), *_texts_under(readers, "among", "covariates")]
    named |= {name for name in tables if any(f"{name}." in text for text in dotted)}
    named |= set(_texts_under([tables.get(name) for name in named], "via"))
    if named <= tables.keys():  # Otherwise, the error will suggest the nearest of them.
        tree["tables"] = {name: table for name, table in tables.items() if name in named}
        document.problems = [
            problem
            for problem in document.problems
            if problem.key[:1] != ("tables",) or len(problem.key) < 3 or problem.key[1] in named
        ]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _texts_under(value: Any, *keys: str) -> Iterator[str]:
    """The texts of these keys, at any depth."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item) if key in keys else ()
            yield from _texts_under(item, *keys)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_under(item, *keys)
