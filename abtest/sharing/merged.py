"""One source as all of its uses read it, and its copy in the database."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from abtest.ingest.reader import Reader
from abtest.ingest.source import TypedSource
from abtest.query.nodes import Node, extend, render
from abtest.query.relation import POSITION, Row
from abtest.sharing.members import Member, Use

CODES = "abtest_codes"
"""The table of every exposed text id, as coded_id, with its unit_code."""


class Merged(NamedTuple):
    uses: list[Use]
    name: str
    source: TypedSource
    """Its reader has the typed columns of every use."""

    @property
    def is_coded(self) -> bool:
        return self.source.unit_kind == "text" and bool(self.uses[0].member.inputs.spec.tables)

    @property
    def position(self) -> dict[str, str]:
        """Rows with no time need their place in the file."""
        return {} if self.source.time else {POSITION: self.source.position}

    def columns_in(self, texts: Iterable[str | None]) -> set[str]:
        return names_in(texts) & {*self.source.reader.typed.columns, *self.position}

    def store(self, name: str, rows: Node, order_by: str | None = None) -> None:
        self.uses[0].member.engine.store(name, render(extend(rows, {})._replace(order_by=order_by)))

    def fetch(self, rows: Node) -> list[Row]:
        return self.uses[0].member.engine.fetch(render(extend(rows, {})))


def merge_sources(members: Sequence[Member]) -> tuple[list[Merged], list[Merged]]:
    """Those that are `data`, and those that are tables."""
    groups: dict[object, list[Use]] = defaultdict(list)
    for member in members:
        for use in (Use(member, name) for name in member.inputs.sources):
            groups[use.identity].append(use)
    exposures, tables = list[Merged](), list[Merged]()
    for index, uses in enumerate(groups.values()):
        first, name = uses[0], f"abtest_copy_{index}"
        own, engine = first.source.reader, first.member.engine
        engine.fetch(f"CREATE VIEW {name}_file AS {engine.views[first.name]}")
        relation = replace(own.relation, sql=f"{name}_file")
        reader = Reader(own.name, relation, own.spelling, own.clock)
        for use in uses:
            reader.typed.aliases |= use.source.reader.typed.aliases
            reader.steps.aliases |= use.source.reader.steps.aliases
        merged = Merged(uses, name, first.source._replace(reader=reader))
        (exposures if first.name == "data" else tables).append(merged)
    return exposures, tables


def names_in(texts: Iterable[str | None]) -> set[str]:
    return set(re.findall(r"\w+", " ".join(filter(None, texts))))
