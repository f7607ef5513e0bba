"""What the rest of the program asks of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from abtest.query.dialect import Dialect
from abtest.query.relation import Relation, Row, subquery


def with_shared(shared: Mapping[str, str], query: str, storing: str = "") -> str:
    """One statement, in which the query can select from `shared`. `storing` is a keyword."""
    if not shared:
        return query
    if query.lstrip().startswith("WITH"):
        query = f"SELECT * FROM {subquery(query)} AS answer"
    link = f"AS {storing}".strip()
    named = ",\n".join(f"{name} {link} {subquery(sql)}" for name, sql in shared.items())
    return f"WITH {named}\n{query}"


class Engine(ABC):
    """Holds one spec's sources open. Every failure is an AbtestError."""

    dialect: Dialect
    can_keep = False
    """Whether `keep` stores rows. Otherwise, queries that share work are fetched together."""
    relations: dict[str, Relation]

    @abstractmethod
    def fetch(self, query: str) -> list[Row]: ...

    def fetch_together(self, shared: Mapping[str, str], queries: Sequence[str]) -> list[list[Row]]:
        """Each query's rows, for an engine that cannot `keep`.

        `shared` holds, by name and in order, queries that these and later ones select from. An
        engine that can should work each out once for all. The rows of a query come in any order,
        and their cells are numbers, text, booleans or NULL.
        """
        return [self.fetch(with_shared(shared, query)) for query in queries]

    def keep(self, name: str, query: str) -> str:
        """Something to select the query's rows from, stored if the engine can store it."""
        return subquery(query)

    def has_repeats(self, query: str, rows: float) -> bool | None:
        """Whether the query's one column, `unit`, holds a value twice in at most about `rows`.

        None where the engine knows no quicker way than COUNT(DISTINCT).
        """
        return None

    def with_numbers(self, source: str, columns: Iterable[str]) -> str | None:
        """A text file, with its own reader parsing these columns. Any odd cell is then an error."""
        return None

    def fetch_if_unique(self, query: str) -> list[Row] | None:
        """A grouped query's rows, or None if its last column lists a fingerprint twice.

        Only engines whose relations are both parsed and large are asked.
        """
        raise NotImplementedError
