"""Several queries as one statement, for engines that then read their tables once for all."""

from collections.abc import Sequence
from itertools import accumulate
from typing import cast

from sqlglot import exp, parse_one

from abtest.query.relation import Row, nested


class Stack:
    """Each query has its own columns and is NULL in the rest, so every cell keeps its type."""

    def __init__(self, queries: Sequence[str], flavour: str) -> None:
        self._queries = queries
        self._names = [
            cast(exp.Query, parse_one(query, read=flavour)).named_selects for query in queries
        ]
        self._starts = [0, *accumulate(map(len, self._names))]

    @property
    def is_possible(self) -> bool:
        return not any("*" in names for names in self._names)

    @property
    def sql(self) -> str:
        branches = []
        for index, (query, names) in enumerate(zip(self._queries, self._names, strict=True)):
            cells = ["NULL"] * self._starts[-1]
            cells[self._starts[index] : self._starts[index + 1]] = names
            columns = ", ".join(f"{cell} AS cell_{place}" for place, cell in enumerate(cells))
            branches.append(f"SELECT {index} AS part, {columns} FROM {nested(query, 'answer')}")
        union = "\nUNION ALL\n".join(branches)
        return f"SELECT * FROM {nested(union, 'stacked')}"

    def apart(self, rows: Sequence[Row]) -> list[list[Row]]:
        answers: list[list[Row]] = [[] for _ in self._queries]
        for index, *cells in rows:
            answers[index].append(tuple(cells[self._starts[index] : self._starts[index + 1]]))
        return answers
