"""A query as a tree of immutable nodes with named outputs. Equal trees are the same query.

Expressions are SQL, already in the engine's dialect. Column names are unique across a join's two
sides, so no expression needs a table's name.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

Outputs = tuple[tuple[str, str], ...]
"""Each column's name and SQL."""


class Scan(NamedTuple):
    relation: str


class Select(NamedTuple):
    source: Node
    outputs: Outputs
    where: str | None = None
    keeps_all: bool = False
    order_by: str | None = None
    limit: int | None = None


class Aggregate(NamedTuple):
    source: Node
    keys: Outputs
    outputs: Outputs
    where: str | None = None
    order_by: str | None = None
    limit: int | None = None


class Join(NamedTuple):
    kind: Literal["JOIN", "LEFT JOIN", "CROSS JOIN"]
    left: Node
    right: Node
    on: str | None = None


class Union(NamedTuple):
    """All of the rows of queries with the same columns."""

    queries: tuple[Query, ...]


class Shared(NamedTuple):
    """Rows that more than one query may read."""

    name: str
    query: Query
    keep: Literal["on_servers", "if_reused", "always"] = "if_reused"
    """`on_servers` is for rows that a local file gives again sooner than they could be stored."""


Query = Select | Aggregate
Node = Scan | Select | Aggregate | Join | Union | Shared
Columns = Mapping[str, str] | Iterable[str]
"""SQL by name, or in order for the columns of a result, whose names do not matter."""


def select(
    source: Node,
    columns: Columns,
    where: str | None = None,
    order_by: str | None = None,
    limit: int | None = None,
) -> Select:
    return Select(source, _named(columns, "out"), where, False, order_by, limit)


def extend(source: Node, columns: Mapping[str, str], where: str | None = None) -> Select:
    """Every column of the source, and these."""
    return Select(source, tuple(columns.items()), where, keeps_all=True)


def aggregate(
    source: Node,
    keys: Columns,
    columns: Columns,
    where: str | None = None,
    order_by: str | None = None,
    limit: int | None = None,
) -> Aggregate:
    return Aggregate(source, _named(keys, "key"), _named(columns, "out"), where, order_by, limit)


def any_row(source: Node, where: str | None = None) -> Select:
    return select(source, ["1"], where, limit=1)


def render(query: Query, name_of: Callable[[Shared], str | None] = lambda _: None) -> str:
    """`name_of` gives the name that shared rows go by, or None to write their query in place."""

    def source_sql(node: Node, alias: str) -> str:
        if isinstance(node, Scan):
            return node.relation
        if isinstance(node, Join):
            left, right = source_sql(node.left, f"{alias}_l"), source_sql(node.right, f"{alias}_r")
            return f"{left}\n{node.kind} {right}" + (f" ON {node.on}" if node.on else "")
        if isinstance(node, Union):
            parts = "\nUNION ALL\n".join(render(part, name_of) for part in node.queries)
            return f"(\n{parts}\n) AS {alias}"
        if isinstance(node, Shared):
            return name_of(node) or source_sql(node.query, alias)
        return f"(\n{render(node, name_of)}\n) AS {alias}"

    keys = query.keys if isinstance(query, Aggregate) else ()
    columns = [sql if sql == name else f"{sql} AS {name}" for name, sql in keys + query.outputs]
    if isinstance(query, Select) and query.keeps_all:
        columns.insert(0, "*")
    clauses = {
        "SELECT": ",\n  ".join(columns),
        "FROM": source_sql(query.source, "q"),
        "WHERE": query.where,
        "GROUP BY": ", ".join(str(position + 1) for position in range(len(keys))),
        "ORDER BY": query.order_by,
        "LIMIT": None if query.limit is None else str(query.limit),
    }
    return "\n".join(f"{word} {clause}" for word, clause in clauses.items() if clause)


def shared_uses(queries: Iterable[Node]) -> Counter[Shared]:
    """How often each is read, if each is worked out once. Those that others read come first."""
    uses: Counter[Shared] = Counter()

    def visit(node: Node) -> None:
        if isinstance(node, Shared):
            if node not in uses:
                visit(node.query)
            uses[node] += 1
        elif isinstance(node, Join):
            visit(node.left)
            visit(node.right)
        elif isinstance(node, Union):
            for part in node.queries:
                visit(part)
        elif not isinstance(node, Scan):
            visit(node.source)

    for query in queries:
        visit(query)
    return uses


def _named(columns: Columns, prefix: str) -> Outputs:
    if isinstance(columns, Mapping):
        return tuple(columns.items())
    return tuple((f"{prefix}_{index}", sql) for index, sql in enumerate(columns))
