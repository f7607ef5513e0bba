"""PostgreSQL: one read-only snapshot, one statement at a time, and never a commit."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from abtest.engines import server
from abtest.engines.base import Engine, with_shared
from abtest.engines.queries import source_sql
from abtest.errors import KeyPath, refusal
from abtest.query.clock import UNREADABLE
from abtest.query.relation import Relation, Row, StoredType, nested
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import Spec, source_key

_STORED: dict[str, StoredType] = {
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    # Unlike other engines' decimals, a numeric can be NaN or infinite.
    **dict.fromkeys(("float4", "float8", "numeric"), "float"),
    **dict.fromkeys(("bytea", "interval"), "other"),
    "bool": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "timestamptz": "instant",
}
# The URL may override these. Keepalives notice a server that vanishes without a word.
_CONNECTION_DEFAULTS = {
    "application_name": "abtest",
    "connect_timeout": server.CONNECT_SECONDS,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
_SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "standard_conforming_strings": "on",
    "extra_float_digits": "3",
    # Compiling hundreds of sums takes longer than running them.
    "jit": "off",
    # The planner takes computed conditions to pass few rows, and would join row by row.
    "enable_nestloop": "off",
}
_FROM_JSON: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("int2", "int4", "int8"), int),
    **dict.fromkeys(("float4", "float8"), float),
    "numeric": Decimal,
}
_LONGEST_TIMEOUT = timedelta(days=24)


class PostgresDialect(server.ServerDialect):
    double_type = "DOUBLE PRECISION"
    text_type = "TEXT"
    most_columns = 1600
    copies_expressions = True

    def integer(self, sql: str) -> str:
        return f"CAST({sql} AS INT)"  # A boolean cannot be cast to a BIGINT.

    def by_code_point(self, text: str) -> str:
        return f'({text} COLLATE "C")'

    def recased(self, function: str, text: str) -> str:
        return self.by_code_point(f'{function}({text} COLLATE "und-x-icu")')

    def iso_instant(self, text: str) -> str:
        return f"CAST({text} AS TIMESTAMPTZ)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        # A time may be `infinity`, which no integer holds.
        return (
            f"CASE WHEN ISFINITE({sql}) THEN CAST(DATE_PART('epoch', {sql}) * 1000000 AS BIGINT) "
            f"WHEN {sql} IS NOT NULL THEN {UNREADABLE} END"
        )

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} ~ {self.text(pattern)})"

    def replace_all(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(pattern)}, {self.text(replacement)}, 'g')"

    def whole_division(self, dividend: str, divisor: int) -> str:
        return f"({dividend} / {divisor})"

    def first(self, value: str, order: str, condition: str) -> str:
        return f"(ARRAY_AGG({value} ORDER BY {order}, {value}) FILTER (WHERE {condition}))[1]"

    def bucket(self, text: str, buckets: int) -> str:
        bits = f"CAST('x' || SUBSTR(MD5({text}), 1, 15) AS BIT(60))"
        return f"CAST(CAST({bits} AS BIGINT) % {buckets} AS INT)"


class Postgres(Engine):
    dialect = PostgresDialect()

    def __init__(self, connection: "psycopg.Connection[Any]", spec: Spec, key: KeyPath) -> None:
        self.connection, self.spec, self.key = connection, spec, key
        self.budget = server.Budget(spec.data.max_bytes)
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        limit = min(spec.data.timeout, _LONGEST_TIMEOUT) // timedelta(milliseconds=1)
        settings = _SETTINGS | {"statement_timeout": str(limit)}
        if connection.info.parameter_status("application_name") == "abtest":
            settings["application_name"] = server.tag(spec)
        text = self.dialect.text
        calls = (f"set_config('{name}', {text(value)}, true)" for name, value in settings.items())
        self._run(f"SELECT {', '.join(calls)}", key)
        self._run("SAVEPOINT ready", key)
        self.relations = {name: self._relation(name) for name in spec.sources}

    def fetch(self, query: str) -> list[Row]:
        if self.budget.left is not None:
            [[[explained]]] = self._run(f"EXPLAIN (FORMAT JSON, VERBOSE) {query}", self.key)
            self.budget.spend(self._bytes_scanned(explained["Plan"]))
        return server.plain_rows(self._run(query, self.key).fetchall())

    def fetch_together(self, shared: Mapping[str, str], queries: Sequence[str]) -> list[list[Row]]:
        """As one statement, so that the tables under `shared` are read once."""
        if len(queries) < 2:
            return [self.fetch(with_shared(shared, query, "MATERIALIZED")) for query in queries]
        # JSON lets rows of any shape share a column. It drops their types, so those come first.
        readers = [self._json_readers(shared, query) for query in queries]
        parts = (
            f"SELECT {index}, CAST(TO_JSON(answer.*) AS TEXT) FROM {nested(query, 'answer')}"
            for index, query in enumerate(queries)
        )
        answers: list[list[Row]] = [[] for _ in queries]
        statement = with_shared(shared, "\nUNION ALL\n".join(parts), "MATERIALIZED")
        for index, text in self.fetch(statement):
            pairs = json.loads(text, object_pairs_hook=list, parse_int=str, parse_float=str)
            cells = zip(readers[index], pairs, strict=True)
            answers[index].append(
                tuple(read(cell) if read and cell else cell for read, (_, cell) in cells)
            )
        return list(map(server.plain_rows, answers))

    def _json_readers(
        self, shared: Mapping[str, str], query: str
    ) -> list[Callable[[str], Any] | None]:
        empty = with_shared(
            shared, f"SELECT * FROM {nested(query, 'answer')} LIMIT 0", "MATERIALIZED"
        )
        described = self._run(empty, self.key).description or ()
        types = (psycopg.postgres.types.get(column.type_code) for column in described)
        return [_FROM_JSON.get(known.name) if known else None for known in types]

    def _bytes_scanned(self, step: dict[str, Any]) -> float:
        """The whole of a table that is read through, and the planner's estimate for any other."""
        scanned = sum(map(self._bytes_scanned, step.get("Plans", ())))
        if step["Node Type"] == "Seq Scan":
            table = ".".join(self.dialect.quote(step[part]) for part in ("Schema", "Relation Name"))
            [[size]] = self._run(f"SELECT pg_relation_size({self.dialect.text(table)})", self.key)
            scanned += size
        elif "Relation Name" in step:
            scanned += step["Plan Rows"] * step["Plan Width"]
        return scanned

    def _relation(self, name: str) -> Relation:
        key = source_key(name)
        sql, label = source_sql(self.spec.sources[name], self.dialect, "postgres", key)
        columns = []
        for it in self._run(f"SELECT * FROM {sql} AS source LIMIT 0", key).description or ():
            known = psycopg.postgres.types.get(it.type_code)
            stored = _STORED.get(known.name, "text") if known else "text"
            stored = "other" if known and known.array_oid == it.type_code else stored
            is_single = known is not None and known.name == "float4"
            columns.append(self.dialect.column(it.name, stored, is_single))
        return Relation(f"{sql} AS source", label, columns)

    def _run(self, query: str, key: KeyPath) -> "psycopg.Cursor[Any]":
        """On Ctrl-C, psycopg itself cancels the query on the server."""
        try:
            # A binary reply takes the extended protocol. That allows one statement, so none can end
            # the snapshot, and it leaves nothing prepared for a pooler's next client to clash with.
            return self.connection.execute(query.encode(), prepare=False, binary=True)
        except psycopg.Error as error:
            if self.connection.broken or self.connection.closed:
                raise server.lost(self.key) from None
            with suppress(psycopg.Error):  # So that later queries can run, in the same snapshot.
                self.connection.execute("ROLLBACK TO SAVEPOINT ready")
            reason = error.diag.message_primary or str(error)
            if isinstance(error, psycopg.errors.QueryCanceled) and "timeout" in reason:
                raise server.timed_out(self.spec) from None
            raise refusal(f"PostgreSQL refused the query: {reason}.", *key) from None


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    try:
        options: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        options["client_encoding"] = "UTF8"
    except (psycopg.Error, UnicodeError) as error:  # Its message quotes the URL.
        message = server.INVALID_URL
        if unknown := re.search(r'URI query parameter: "(\w+)"', str(error)):
            message = f'has the parameter "{unknown[1]}", which PostgreSQL cannot use. Remove it.'
        raise refusal(message, *key) from None
    try:
        connection = psycopg.connect(**options, prepare_threshold=None)
    except (psycopg.Error, UnicodeError) as error:
        reason = str(error).split("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
        raise server.unreachable(reason, key) from None
    with closing(connection):  # Closing rolls back, where `with connection` would commit.
        yield Postgres(connection, loaded.spec, key)
