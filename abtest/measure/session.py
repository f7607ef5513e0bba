"""An engine, with a record of what it was asked."""

import re
from uuid import uuid4

from abtest.engines.base import Engine
from abtest.query.relation import Row, subquery


class Session:
    """Constants that change from run to run go by name, so the SQL in a report holds still."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.dialect = engine, engine.dialect
        self.statements: list[str] = []
        self.shown: list[str] = []
        self._constants: dict[str, str] = {}
        self._mark = uuid4().hex  # So that no label or expression can pass for a constant.

    def constant(self, name: str, sql: str) -> str:
        self._constants[name] = f"({sql})"
        return f"{self._mark}{name}{self._mark}"

    def fetch(self, query: str, shown: bool = False) -> list[Row]:
        return self.engine.fetch(self._recorded(query, shown))

    def fetch_if_unique(self, query: str) -> list[Row] | None:
        return self.engine.fetch_if_unique(self._recorded(query, shown=True))

    def has_repeats(self, query: str, rows: float) -> bool:
        return self.engine.has_repeats(self._recorded(query, shown=False), rows)

    def keep(self, name: str, query: str) -> str:
        name = f"abtest_{name}"  # A temporary table hides any of the user's that has its name.
        kept = self.engine.keep(name, self._filled(query))
        if kept != name:
            return subquery(query)
        self._recorded(f"CREATE TEMP TABLE {name} AS\n{query}", shown=True)
        return name

    def _recorded(self, query: str, shown: bool) -> str:
        self.statements.append(self._filled(query))
        if shown:
            self.shown.append(re.sub(f"{self._mark}(\\w+?){self._mark}", r":\1", query))
        return self.statements[-1]

    def _filled(self, query: str) -> str:
        return re.sub(f"{self._mark}(\\w+?){self._mark}", lambda it: self._constants[it[1]], query)
