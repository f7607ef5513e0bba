"""A `query` beside a `path`: one SELECT over the file, typed as any other source is."""

from datetime import date

import sqlglot
from sqlglot import exp

from abtest.engines.base import Engine
from abtest.engines.queries import source_sql
from abtest.engines.session import Session
from abtest.errors import AbtestError, KeyPath, refusal
from abtest.formatting import count
from abtest.ingest.reader import HAS_OFFSET, Reader, Value
from abtest.ingest.source import StartAgain, TypedSource, until_settled
from abtest.ingest.spelling import SampledSpelling
from abtest.query.clock import DAY, Clock
from abtest.query.nodes import Node, aggregate, render, select
from abtest.query.relation import Column, any_of, when
from abtest.spec.models import Spec, source_key
from abtest.text import fold, shown

_MAKES_ROWS = (exp.GenerateSeries, exp.Unnest, exp.Explode)
_WHOLE = "^ *-?[0-9]+ *$"
_CODE = "^ *(0[0-9]+|[0-9]{19,}) *$"
"""Digits that are an id: as a number, it would lose its zeros or its last places."""


def reshaped(engine: Engine, spec: Spec, name: str) -> str:
    """One statement that gives the query's rows. The engine has the file as the source `name`."""
    source, key = spec.sources[name], (*source_key(name), "query")
    query, _ = source_sql(source, engine.dialect, "duckdb", source_key(name))
    tree = sqlglot.parse_one(query, read="duckdb")
    _refuse_other_tables(tree, key)
    named = {fold(identifier.name) for identifier in tree.find_all(exp.Identifier)}
    session, relation = Session(engine), engine.relations[name]
    query = _with_quoted_columns(query, tree, [column.name for column in relation.columns])
    spelling = SampledSpelling(session, name, source, relation)
    zone = spec.plan.timezone if spec.plan else "UTC"

    def typed_file() -> str:
        reader = Reader(name, relation, spelling, Clock(engine.dialect))
        columns = {
            engine.dialect.quote(column.name): _typed(
                session, reader, column, fold(column.name) in named, zone, key
            )
            for column in relation.columns
        }
        return render(select(TypedSource(name, reader).typed({}), columns))

    return f"WITH source AS ({until_settled(typed_file)})\nSELECT * FROM {query} AS reshaped"


def _refuse_other_tables(tree: exp.Expr, key: KeyPath) -> None:
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE) if cte.alias.isidentifier()}
    allowed = {"source"} | {name for name in own if not name.startswith("abtest_")}
    for table in tree.find_all(exp.Table, exp.Lateral):
        is_named = isinstance(table.this, exp.Identifier) and not table.args.get("db")
        is_own = isinstance(table.this, (*_MAKES_ROWS, exp.Subquery))
        if not (is_own or (is_named and table.name.lower() in allowed)):
            message = "a query beside `path` can read only `source`, which is that file."
            raise refusal(f"{shown(table.sql('duckdb'))}: {message}", *key)


def _with_quoted_columns(query: str, tree: exp.Expr, names: list[str]) -> str:
    """Elsewhere in a spec, a column called `at` needs no quotes, although DuckDB reserves it."""
    known = set(map(fold, names))
    bare = [
        (word.meta["start"], word.meta["end"] + 1)
        for word in (column.this for column in tree.find_all(exp.Column))
        if "start" in word.meta and not word.args.get("quoted") and fold(word.name) in known
    ]
    for start, end in sorted(set(bare), reverse=True):
        query = f'{query[:start]}"{query[start:end]}"{query[end:]}'
    return query


def _typed(
    session: Session, reader: Reader, column: Column, is_named: bool, zone: str, key: KeyPath
) -> str:
    """A column that the query only passes on stays text if it cannot be typed."""
    as_stored = reader.typed.add(column.sql, column.name)
    if column.type != "text":
        return as_stored
    try:
        value = reader.value(column.name, None, key)
        rows, dialect = TypedSource(reader.name, reader).typed({}), reader.dialect
        if value.kind == "number" and _any(session, rows, dialect.matches(as_stored, _CODE)):
            return as_stored
        _refuse_bad_cells(session, reader, rows, value, as_stored)
    except AbtestError:
        if is_named:
            raise
        return as_stored
    if value.kind == "number":
        is_whole = not _any(session, rows, f"NOT {dialect.matches(as_stored, _WHOLE)}", value.sql)
        return f"TRY_CAST({as_stored} AS BIGINT)" if is_whole else value.sql
    if value.kind != "time":
        return value.sql
    moment, has_offset = f"MAKE_TIMESTAMP({value.sql})", dialect.matches(as_stored, HAS_OFFSET)
    if _any(session, rows, has_offset):
        local = Clock(dialect, zone, date(2000, 1, 1), date(2040, 1, 1)).from_local(value.sql)
        return f"MAKE_TIMESTAMPTZ(CASE WHEN {has_offset} THEN {value.sql} ELSE {local} END)"
    has_times = _any(session, rows, f"{dialect.remainder(value.sql, DAY)} <> 0")
    return moment if has_times else f"CAST({moment} AS DATE)"


def _any(session: Session, rows: Node, condition: str, filled: str = "1") -> bool:
    query = select(rows, ["1"], f"{condition} AND {filled} IS NOT NULL", limit=1)
    return bool(session.fetch(query))


def _refuse_bad_cells(
    session: Session, reader: Reader, rows: Node, value: Value, as_stored: str
) -> None:
    if not (broken := any_of(*(rule.broken for rule in value.rules))):
        return
    tallies = [f"COUNT({when(broken, '1')})", f"MIN({when(broken, as_stored)})"]
    ((bad_rows, cell),), rule = session.fetch(aggregate(rows, [], tallies)), value.rules[0]
    if bad_rows and rule.cell and reader.spelling.look_further(rule.cell):
        raise StartAgain
    if bad_rows:
        message = rule.message.format(value=shown(cell), rows=count(bad_rows, "row"))
        raise refusal(f"{reader.relation.label}: {message}", *rule.key)
