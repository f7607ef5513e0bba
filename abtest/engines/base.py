"""What the rest of the program asks of an engine."""

from abc import ABC, abstractmethod
from typing import Any

from abtest.sql.dialect import Dialect
from abtest.sql.relation import Relation, subquery

Row = tuple[Any, ...]


class Engine(ABC):
    """Holds one spec's sources open. Every failure is an AbtestError."""

    dialect: Dialect
    relations: dict[str, Relation]

    @abstractmethod
    def fetch(self, query: str) -> list[Row]: ...

    def keep(self, name: str, query: str) -> str:
        """Something to select the query's rows from, stored if the engine can store it."""
        return subquery(query)

    def has_repeats(self, query: str, rows: float) -> bool:
        """Whether the query's one column, `unit`, holds a value twice in at most about `rows`."""
        counts = f"SELECT COUNT(unit) - COUNT(DISTINCT unit) FROM {subquery(query)} AS units"
        return bool(self.fetch(counts)[0][0])

    def fetch_if_unique(self, query: str) -> list[Row] | None:
        """A grouped query's rows, or None if its input may hold a `unit` twice, from one scan.

        Only engines whose relations are both parsed and large are asked.
        """
        raise NotImplementedError
