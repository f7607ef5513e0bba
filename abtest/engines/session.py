"""Runs queries on an engine, and asks for no work twice."""

from collections.abc import Iterable, Sequence

from abtest.engines.base import Engine, with_shared
from abtest.query.nodes import Aggregate, Query, Shared, aggregate, render, shared_uses
from abtest.query.relation import Row


class Session:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.dialect = engine, engine.dialect
        self.statements: list[str] = []
        """Every statement, exactly as it ran."""
        self._answers: dict[Query, list[Row]] = {}
        self._worth_keeping: set[Shared] = set()
        self._kept: dict[Shared, str] = {}

    def expect(self, queries: Iterable[Query]) -> None:
        """Says that these will be fetched, so that what they share is worked out once.

        An engine that cannot keep rows between statements answers them all now, together.
        """
        waiting = [query for query in dict.fromkeys(queries) if query not in self._answers]
        if self.engine.can_keep:
            self._worth_keeping.update(self._reused(waiting))
        elif waiting:
            shared, texts = self._rendered(waiting)
            self.statements += [with_shared(shared, text) for text in texts]
            answers = self.engine.fetch_together(shared, texts)
            self._answers.update(zip(waiting, answers, strict=True))

    def fetch(self, query: Query) -> list[Row]:
        """The rows come in any order."""
        self.expect([query])
        if query not in self._answers:
            self._answers[query] = self.engine.fetch(self._statement(query))
        return self._answers[query]

    def fetch_if_unique(self, query: Aggregate) -> list[Row] | None:
        """None if the last column, which lists fingerprints of units, holds one twice."""
        return self.engine.fetch_if_unique(self._statement(query))

    def has_repeats(self, units: Query, rows: float) -> bool:
        """Whether the query's one column, `unit`, holds a value twice in at most about `rows`."""
        if self.engine.can_keep:
            self.expect([units])
            answer = self.engine.has_repeats(self._statement(units), rows)
            if answer is not None:
                return answer
        return bool(self.fetch(count_repeats(units))[0][0])

    def script(self, queries: Sequence[Query]) -> list[str]:
        """The statements that would answer the queries. None is run."""
        shared, texts = self._rendered(list(dict.fromkeys(queries)))
        verb = "CREATE TEMP TABLE" if self.engine.can_keep else "-- Worked out once for all:\nWITH"
        return [f"{verb} {name} AS (\n{text}\n)" for name, text in shared.items()] + texts

    def _reused(self, queries: Sequence[Query]) -> list[Shared]:
        skipped = "on_servers" if self.engine.can_keep else None
        return [
            shared
            for shared, uses in shared_uses(queries).items()
            if shared.keep == "always" or (uses > 1 and shared.keep != skipped)
        ]

    def _rendered(self, queries: Sequence[Query]) -> tuple[dict[str, str], list[str]]:
        names: dict[Shared, str] = {}
        for shared in self._reused(queries):
            names[shared] = _free_name(shared, names.values())
        definitions = {name: render(shared.query, names.get) for shared, name in names.items()}
        return definitions, [render(query, names.get) for query in queries]

    def _statement(self, query: Query) -> str:
        self.statements.append(render(query, self._name_once_kept))
        return self.statements[-1]

    def _name_once_kept(self, shared: Shared) -> str | None:
        if shared in self._worth_keeping and shared not in self._kept:
            text = render(shared.query, self._name_once_kept)
            name = _free_name(shared, self._kept.values())
            self.statements.append(f"CREATE TEMP TABLE {name} AS\n{text}")
            self.engine.keep(name, text)
            self._kept[shared] = name
        return self._kept.get(shared)


def count_repeats(units: Query) -> Aggregate:
    return aggregate(units, [], ["COUNT(unit) - COUNT(DISTINCT unit)"])


def _free_name(shared: Shared, taken: Iterable[str]) -> str:
    name = f"abtest_{shared.name}"  # It hides any of the user's tables that has its name.
    earlier = sum(other.partition("__")[0] == name for other in taken)
    return f"{name}__{earlier}" if earlier else name
