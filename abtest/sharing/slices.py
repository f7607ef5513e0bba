"""The slices of an assignment table: a spec's `where` picks its experiment by one column.

The condition is worked out once for each value of that column, and not once for each row and spec.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from abtest.errors import AbtestError
from abtest.ingest.reader import Reader
from abtest.ingest.source import TypedSource
from abtest.ingest.syntax import parse
from abtest.planner.checks import any_broken
from abtest.query.nodes import Scan, aggregate, extend, render, select
from abtest.query.relation import Column
from abtest.sharing.members import Use
from abtest.sharing.merged import Merged

_MOST_SLICES = 20_000


class Slices(NamedTuple):
    table: str
    """Has `slice`, a whole number, and `slice_value`."""
    column: Column
    picked: list[list[int] | None]
    """For each use, the slices that it may keep rows of. None if a value breaks its rules."""


def find_slices(merged: Merged) -> Slices | None:
    """None unless every use has a condition on one column alone, with few enough values."""
    uses, view, table = merged.uses, merged.source.reader.relation.sql, f"{merged.name}_slices"
    conditions = [_conditions_by_column(use) for use in uses]
    shared = Counter(column for own in conditions for column in own)
    columns = [column for column, count in shared.items() if count == len(uses)]
    if not columns:
        return None
    column = max(columns, key=lambda it: len({" AND ".join(own[it]) for own in conditions}))
    values = aggregate(Scan(view), {"slice_value": column.sql}, [], limit=_MOST_SLICES)
    numbered = extend(
        values, {"slice": "CAST(ROW_NUMBER() OVER (ORDER BY slice_value) AS SMALLINT)"}
    )
    merged.store(table, numbered)
    if merged.fetch(aggregate(Scan(table), [], ["COUNT(*)"]))[0][0] == _MOST_SLICES:
        return None
    picked = [
        _picked(use, table, column, own[column]) for use, own in zip(uses, conditions, strict=True)
    ]
    return Slices(table, column, picked)


def _conditions_by_column(use: Use) -> dict[Column, list[str]]:
    """The parts of `where` that must all hold, and that each read just one column."""
    reader, found = use.source.reader, dict[Column, list[str]]()
    for text in use.member.inputs.spec.data.conditions:
        if reader.find(text, ()):
            continue
        tree = parse(reader, text, ()).unnest()
        for part in tree.flatten() if isinstance(tree, exp.And) else [tree]:
            named = {reader.find(column.name, ()) for column in part.find_all(exp.Column)}
            column = named.pop() if len(named) == 1 else None
            if column and column.type in ("text", "integer") and not column.number:
                found.setdefault(column, []).append(part.sql("duckdb"))
    return found


def _picked(use: Use, table: str, column: Column, conditions: list[str]) -> list[int] | None:
    own = use.source.reader
    values = f"(SELECT slice, slice_value AS {column.sql} FROM {table}) AS slices"
    reader = Reader(own.name, replace(own.relation, sql=values), own.spelling, own.clock)
    try:
        tests = [reader.value(text, "flag", ()) for text in conditions]
    except AbtestError:
        return None
    broken = any_broken(rule for test in tests for rule in test.rules) or "FALSE"
    kept = " AND ".join(test.sql for test in tests)
    rows = TypedSource(own.name, reader).typed({"slice": "slice"})
    answer = use.member.engine.fetch(render(select(rows, ["slice", broken], f"{kept} OR {broken}")))
    return None if any(is_broken for _, is_broken in answer) else sorted(it for it, _ in answer)
