"""Rules folded into one column, so that checking the data costs no scan of its own."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from abtest.ingest.reader import Rule
from abtest.ingest.source import TypedSource
from abtest.query.dialect import Dialect
from abtest.query.nodes import Node
from abtest.query.relation import any_of


class Checks(NamedTuple):
    """Rules, with the rows that they were applied to, so that a broken one can be found again."""

    source: TypedSource
    rules: tuple[Rule, ...]
    where: str | None = None
    around: Callable[[Node], Node] = lambda rows: rows
    """Joins the source's rows to whatever else the rules read."""


def any_broken(rules: Iterable[Rule]) -> str | None:
    return any_of(*(f"({rule.broken})" for rule in rules))


def fault_column(dialect: Dialect, *groups: Iterable[Rule]) -> str:
    """The index of the first group with a rule that the row breaks, or NULL."""
    tests = enumerate(map(any_broken, groups))
    whens = " ".join(f"WHEN {broken} THEN {index}" for index, broken in tests if broken)
    return f"CASE {whens} END" if whens else dialect.integer("NULL")
