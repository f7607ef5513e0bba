"""Spark, through Spark Connect or a standalone master."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any
from urllib.parse import urlsplit

from pyspark.sql import SparkSession
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession as ConnectSession

from abtest.engines import server
from abtest.engines.base import Engine
from abtest.engines.cluster_paths import cluster_path
from abtest.engines.remote import Remote, first_line, refuse_if_closed, within
from abtest.engines.spark_dialect import SparkDialect
from abtest.errors import AbtestError, KeyPath
from abtest.query.relation import Column, Relation
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import source_key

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


class Spark(Remote):
    dialect = SparkDialect()
    product, flavour = "Spark", "spark"
    can_keep = True

    def __init__(
        self, session: Any, cancel: Callable[[], object], loaded: LoadedSpec, key: KeyPath
    ) -> None:
        self.session, self._cancel_all = session, cancel
        super().__init__(loaded, key)

    def keep(self, name: str, query: str) -> str:
        # Not a cache, which sessions share: one that a killed run left would serve old rows.
        self._run(
            lambda: self.session.sql(query).localCheckpoint().createOrReplaceTempView(name),
            self.key,
        )
        return name

    def _relation(self, name: str) -> Relation:
        path, key = self.spec.sources[name].path, source_key(name)
        if not path:
            return super()._relation(name)
        by_variant = path if isinstance(path, dict) else {"": path}
        folder = self.loaded.folders((*key, "path"))[0].resolve()
        located = {
            variant: [cluster_path(typed, folder, key) for typed in paths]
            for variant, paths in by_variant.items()
        }
        view = f"abtest_source_{list(self.spec.sources).index(name)}"
        self._run(lambda: self._parquet(located).createOrReplaceTempView(view), key)
        columns = self._run(lambda: self._describe(f"SELECT * FROM {view}"), key)
        return Relation(
            f"{view} AS source",
            ", ".join(typed for paths in by_variant.values() for typed in paths),
            [column for column in columns if column.name != _FILE_VARIANT],
            variant=_FILE_VARIANT if isinstance(path, dict) else None,
        )

    def _parquet(self, by_variant: dict[str, list[str]]) -> Any:
        frames = [
            self.session.read.option("mergeSchema", "true")
            .parquet(*paths)
            .selectExpr("*", f"{self.dialect.text(variant)} AS {_FILE_VARIANT}")
            for variant, paths in by_variant.items()
        ]
        return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)

    def _execute(self, query: str) -> list[Any]:
        return list(self.session.sql(query).collect())

    def _describe(self, query: str) -> list[Column]:
        fields = self.session.sql(query).schema
        return [
            self.dialect.typed_column(field.name, field.dataType.typeName()) for field in fields
        ]

    def _cancel(self) -> None:
        self._cancel_all()

    def _failure(self, error: Exception, key: KeyPath) -> AbtestError:
        if _LOST.search(str(error)) or isinstance(error, ConnectionError):
            return server.lost(self.key)
        reason = first_line(error)
        for folder in self.loaded.folders((*key, "path")):
            reason = reason.replace(f"file:{folder.resolve()}/", "")
        return self._refused(reason, key)


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    # Spark would also print each error that it raises, with the query.
    for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
        logging.getLogger(logger).disabled = True
    refuse_if_closed(_hosts(url, key), key)
    start = _connect if url.lower().startswith("sc:") else _submit
    try:
        session, cancel, stop = start(url, server.tag(loaded.spec))
    except Exception as error:
        raise server.unreachable(first_line(error), key) from None
    try:
        try:
            within(6 * server.CONNECT_SECONDS, lambda: _configure(session))
        except Exception as error:
            raise server.unreachable(first_line(error), key) from None
        yield Spark(session, cancel, loaded, key)
    finally:
        with suppress(Exception):
            within(server.CONNECT_SECONDS, stop)


Opened = tuple[Any, Callable[[], object], Callable[[], object]]
"""A session of our own, what cancels its queries, and what ends it."""


def _connect(url: str, tag: str) -> Opened:
    session = ConnectSession.builder.remote(url).appName(tag).create()
    # By default, the client tries a dead server for ten minutes.
    session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
    return session, session.interruptAll, session.stop


def _submit(url: str, tag: str) -> Opened:
    if SparkSession.getActiveSession():
        raise RuntimeError("this process already runs Spark. Use Spark Connect, or another process")
    builder = SparkSession.builder.master(url).appName(tag)
    quiet = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    session = builder.config(map={**quiet, "spark.ui.enabled": "false"}).getOrCreate()
    return session, session.sparkContext.cancelAllJobs, session.stop


def _configure(session: Any) -> None:
    for name, value in _SETTINGS.items():
        session.conf.set(name, value)
    # Quoting relies on this default. Setting it is deprecated, and would print a warning.
    if session.conf.get("spark.sql.parser.escapedStringLiterals", "false") != "false":
        session.conf.set("spark.sql.parser.escapedStringLiterals", "false")


def _hosts(url: str, key: KeyPath) -> list[tuple[str, int]]:
    scheme, _, rest = url.partition("://")
    usual_port = 15002 if scheme.lower() == "sc" else 7077
    try:
        hosts = [urlsplit(f"//{address}") for address in re.split("[/;]", rest)[0].split(",")]
        return [(host.hostname or "", host.port or usual_port) for host in hosts]
    except ValueError:
        reason = "the URL is not like sc://host:15002 or spark://host:7077"
        raise server.unreachable(reason, key) from None
