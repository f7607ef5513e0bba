"""Spark, through Spark Connect or a standalone master."""

import logging
import re
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import reduce
from threading import Thread
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pyspark.sql import SparkSession
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession as ConnectSession

from abtest.engines import server
from abtest.engines.base import Engine
from abtest.engines.cluster_paths import cluster_path
from abtest.engines.queries import source_sql
from abtest.errors import KeyPath, refusal
from abtest.query.relation import Column, Relation, Row, StoredType
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import source_key

T = TypeVar("T")

_STORED: dict[str, StoredType] = {
    **dict.fromkeys(("string", "varchar", "char", "void"), "text"),
    **dict.fromkeys(("byte", "short", "integer", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    "decimal": "decimal",
    "boolean": "boolean",
    "date": "date",
    "timestamp_ntz": "timestamp",
    "timestamp": "instant",
}
_SETTINGS = {
    # Or a label could read the server's environment, and a query any of its files.
    "spark.sql.variable.substitute": "false",
    "spark.sql.runSQLOnFiles": "false",
    # What the generated SQL relies on, whatever the cluster's defaults.
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.orderByOrdinal": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
}
_FILE_VARIANT = "abtest_file_variant"
_LOST = re.compile("UNAVAILABLE|RETRIES_EXCEEDED|SESSION_(NOT_FOUND|CHANGED|CLOSED)|was shut down")


class SparkDialect(server.ServerDialect):
    text_type = "STRING"

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, value: str) -> str:
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"

    def iso_instant(self, text: str) -> str:
        return f"TRY_CAST({text} AS TIMESTAMP)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        return f"UNIX_MICROS(CAST({sql} AS TIMESTAMP))"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} RLIKE {self.text(pattern)})"

    def replace_all(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(pattern)}, {self.text(replacement)})"

    def whole_division(self, dividend: str, divisor: int) -> str:
        return f"({dividend} DIV {divisor})"

    def first(self, value: str, order: str, condition: str) -> str:
        row = f"NAMED_STRUCT('o', {order}, 'e', {value} IS NULL, 'v', {value})"
        return f"(MIN({row}) FILTER (WHERE {condition})).v"

    def bucket(self, text: str, buckets: int) -> str:
        return f"CAST(CAST(CONV(SUBSTR(MD5({text}), 1, 15), 16, 10) AS BIGINT) % {buckets} AS INT)"


class Spark(Engine):
    dialect = SparkDialect()
    can_keep = True

    def __init__(
        self, session: Any, cancel: Callable[[], object], loaded: LoadedSpec, key: KeyPath
    ) -> None:
        self.session, self.cancel, self.loaded, self.key = session, cancel, loaded, key
        self.relations = {
            name: self._relation(name, f"abtest_source_{index}")
            for index, name in enumerate(loaded.spec.sources)
        }

    def fetch(self, query: str) -> list[Row]:
        return server.plain_rows(self._run(lambda: self.session.sql(query).collect(), self.key))

    def keep(self, name: str, query: str) -> str:
        # Not a cache, which sessions share: one that a killed run left would serve old rows.
        self._run(
            lambda: self.session.sql(query).localCheckpoint().createOrReplaceTempView(name),
            self.key,
        )
        return name

    def _relation(self, name: str, view: str) -> Relation:
        source, key = self.loaded.spec.sources[name], source_key(name)
        by_variant = source.path if isinstance(source.path, dict) else {"": source.path or []}
        if source.path:
            sql, label = view, ", ".join(path for it in by_variant.values() for path in it)
            folder = self.loaded.folders((*key, "path"))[0].resolve()
            located = {
                variant: [cluster_path(path, folder, key) for path in paths]
                for variant, paths in by_variant.items()
            }
            self._run(lambda: self._parquet(located).createOrReplaceTempView(view), key)
        else:
            sql, label = source_sql(source, self.dialect, "spark", key)
        fields = self._run(lambda: self.session.sql(f"SELECT * FROM {sql} AS source").schema, key)
        columns = []
        for it in fields:
            type_name, quoted = it.dataType.typeName(), self.dialect.quote(it.name)
            stored = _STORED.get(type_name, "other")
            cell = self.dialect.to_text(quoted) if stored == "text" else quoted
            if it.name != _FILE_VARIANT:
                columns.append(Column(it.name, cell, stored, is_single=type_name == "float"))
        variant = _FILE_VARIANT if isinstance(source.path, dict) else None
        return Relation(f"{sql} AS source", label, columns, variant=variant)

    def _parquet(self, by_variant: dict[str, list[str]]) -> Any:
        frames = [
            self.session.read.option("mergeSchema", "true")
            .parquet(*paths)
            .selectExpr("*", f"{self.dialect.text(variant)} AS {_FILE_VARIANT}")
            for variant, paths in by_variant.items()
        ]
        return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)

    def _run(self, step: Callable[[], T], key: KeyPath) -> T:
        try:
            return _within(self.loaded.spec.data.timeout.total_seconds(), step)
        except (TimeoutError, KeyboardInterrupt) as error:
            with suppress(Exception):
                _within(server.CONNECT_SECONDS, self.cancel)
            if isinstance(error, KeyboardInterrupt):
                raise
            raise server.timed_out(self.loaded.spec) from None
        except Exception as error:  # gRPC, Py4J and Spark each raise their own.
            if _LOST.search(str(error)) or isinstance(error, ConnectionError):
                raise server.lost(self.key) from None
            reason = _reason(error)
            for folder in self.loaded.folders((*key, "path")):
                reason = reason.replace(f"file:{folder.resolve()}/", "")
            raise refusal(f"Spark refused the query: {reason}", *key) from None


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    # Spark would also print each error that it raises, with the query.
    for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
        logging.getLogger(logger).disabled = True
    _probe(url, key)
    try:
        session, cancel, stop = (_connect if url.lower().startswith("sc:") else _submit)(url)
    except Exception as error:
        raise server.unreachable(_reason(error), key) from None
    try:
        try:
            _within(6 * server.CONNECT_SECONDS, lambda: _configure(session))
        except Exception as error:
            raise server.unreachable(_reason(error), key) from None
        yield Spark(session, cancel, loaded, key)
    finally:
        with suppress(Exception):
            _within(server.CONNECT_SECONDS, stop)


Opened = tuple[Any, Callable[[], object], Callable[[], object]]
"""A session of our own, what cancels its queries, and what ends it."""


def _connect(url: str) -> Opened:
    session = ConnectSession.builder.remote(url).create()
    # By default, the client tries a dead server for ten minutes.
    session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
    return session, session.interruptAll, session.stop


def _submit(url: str) -> Opened:
    if SparkSession.getActiveSession():
        raise RuntimeError("this process already runs Spark. Use Spark Connect, or another process")
    builder = SparkSession.builder.master(url).appName("abtest")
    quiet = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    session = builder.config(map={**quiet, "spark.ui.enabled": "false"}).getOrCreate()
    return session, session.sparkContext.cancelAllJobs, session.stop


def _configure(session: Any) -> None:
    for name, value in _SETTINGS.items():
        session.conf.set(name, value)
    # Quoting relies on this default. Setting it is deprecated, and would print a warning.
    if session.conf.get("spark.sql.parser.escapedStringLiterals", "false") != "false":
        session.conf.set("spark.sql.parser.escapedStringLiterals", "false")


def _probe(url: str, key: KeyPath) -> None:
    """Spark's clients take a minute or more to give up on a server that is not there."""
    scheme, _, rest = url.partition("://")
    reason = ""
    for address in re.split("[/;]", rest)[0].split(","):
        try:
            parts = urlsplit(f"//{address}")
            port = parts.port or (15002 if scheme.lower() == "sc" else 7077)
            socket.create_connection((parts.hostname or "", port), server.CONNECT_SECONDS).close()
            return
        except ValueError:
            reason = "the URL is not like sc://host:15002 or spark://host:7077"
        except OSError as error:
            reason = error.strerror or "the server does not answer"
    raise server.unreachable(reason, key)


def _within(seconds: float, step: Callable[[], T]) -> T:
    """Spark has no time limit of its own. A daemon thread cannot hold up the exit."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(step())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    return outcome.result(seconds)


def _reason(error: Exception) -> str:
    lines = str(error).strip().splitlines() or ["the server does not answer"]
    return re.sub(r"\s*SQLSTATE:.*", "", lines[0])[:500]
