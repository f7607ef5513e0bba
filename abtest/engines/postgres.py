"""PostgreSQL: one read-only snapshot, one prepared statement at a time, and never a commit."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from abtest.engines import server
from abtest.engines.base import Engine
from abtest.engines.queries import source_sql
from abtest.errors import KeyPath, refusal
from abtest.query.relation import Column, Relation, Row, StoredType
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import Spec, source_key

_STORED: dict[str, StoredType] = {
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("bytea", "interval"), "other"),
    "numeric": "decimal",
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
_LONGEST_TIMEOUT = timedelta(days=24)


class PostgresDialect(server.ServerDialect):
    double_type = "DOUBLE PRECISION"
    text_type = "TEXT"
    most_columns = 1600

    def by_code_point(self, text: str) -> str:
        return f'({text} COLLATE "C")'

    def recased(self, function: str, text: str) -> str:
        return self.by_code_point(f'{function}({text} COLLATE "und-x-icu")')

    def iso_instant(self, text: str) -> str:
        return f"CAST({text} AS TIMESTAMPTZ)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        return f"CAST(DATE_PART('epoch', {sql}) * 1000000 AS BIGINT)"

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
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        limit = min(spec.data.timeout, _LONGEST_TIMEOUT) // timedelta(milliseconds=1)
        settings = _SETTINGS | {"statement_timeout": str(limit)}
        calls = (f"set_config('{name}', '{value}', true)" for name, value in settings.items())
        self.fetch(f"SELECT {', '.join(calls)}")
        self.relations = {name: self._relation(name) for name in spec.sources}

    def fetch(self, query: str) -> list[Row]:
        return server.plain_rows(self._run(query, self.key).fetchall())

    def _relation(self, name: str) -> Relation:
        key = source_key(name)
        sql, label = source_sql(self.spec.sources[name], self.dialect, "postgres", key)
        columns = []
        for it in self._run(f"SELECT * FROM {sql} AS source LIMIT 0", key).description or ():
            known = psycopg.postgres.types.get(it.type_code)
            # Enums, UUIDs and the like are read as their text.
            stored = _STORED.get(known.name, "text") if known else "text"
            stored = "other" if known and known.array_oid == it.type_code else stored
            quoted = self.dialect.quote(it.name)
            cell = self.dialect.to_text(quoted) if stored == "text" else quoted
            is_single = known is not None and known.name == "float4"
            columns.append(Column(it.name, cell, stored, is_single=is_single))
        return Relation(f"{sql} AS source", label, columns)

    def _run(self, query: str, key: KeyPath) -> "psycopg.Cursor[Any]":
        """On Ctrl-C, psycopg itself cancels the query on the server."""
        try:
            # The server refuses to prepare more than one statement, so none can end the snapshot.
            return self.connection.execute(query.encode(), prepare=True)
        except psycopg.Error as error:
            if self.connection.broken or self.connection.closed:
                raise server.lost(self.key) from None
            reason = error.diag.message_primary or str(error)
            if isinstance(error, psycopg.errors.QueryCanceled) and "timeout" in reason:
                raise server.timed_out(self.spec) from None
            raise refusal(f"PostgreSQL refused the query: {reason}.", *key) from None


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    try:
        options: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        options["client_encoding"] = "UTF8"
    except (psycopg.Error, UnicodeError):  # Its message quotes the URL.
        message = "is not a valid URL. Percent-encode any of @ : / % in the password."
        raise refusal(message, *key) from None
    try:
        connection = psycopg.connect(**options)
    except (psycopg.Error, UnicodeError) as error:
        reason = str(error).split("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
        raise server.unreachable(reason, key) from None
    with closing(connection):  # Closing rolls back, where `with connection` would commit.
        yield Postgres(connection, loaded.spec, key)
