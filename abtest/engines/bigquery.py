"""BigQuery, signed in to with Google's application default credentials."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery

from abtest.engines import server
from abtest.engines.address import address_of
from abtest.engines.base import Engine
from abtest.engines.probes import refuse_disagreement
from abtest.engines.remote import Remote, first_line, signed_in
from abtest.errors import AbtestError, KeyPath
from abtest.query.relation import Column, StoredType
from abtest.spec.loader import LoadedSpec

_STORED: dict[str, StoredType] = {
    "STRING": "text",
    **dict.fromkeys(("INTEGER", "INT64"), "integer"),
    **dict.fromkeys(("FLOAT", "FLOAT64"), "float"),
    **dict.fromkeys(("NUMERIC", "BIGNUMERIC"), "decimal"),
    **dict.fromkeys(("BOOLEAN", "BOOL"), "boolean"),
    "DATE": "date",
    "DATETIME": "timestamp",
    "TIMESTAMP": "instant",
}
_RETRY = bigquery.DEFAULT_RETRY.with_timeout(2 * server.CONNECT_SECONDS)
"""By default, the client tries a dead server for ten minutes."""


class BigQueryDialect(server.BacktickDialect):
    double_type = "FLOAT64"
    text_type = "STRING"
    integer_type = "INT64"
    most_columns = 10_000

    def without_nan(self, number: str) -> str:
        return f"IF(IS_NAN({number}), NULL, {number})"

    def remainder(self, dividend: str, divisor: int) -> str:
        return f"MOD({dividend}, {divisor})"

    def percentile(self, values: str, level: float) -> str:
        # Its PERCENTILE_CONT is no aggregate, and APPROX_QUANTILES is not exact.
        ordered = f"ARRAY_AGG({values} IGNORE NULLS ORDER BY {values})"
        return self.interpolated(
            lambda index: f"{ordered}[SAFE_OFFSET({index})]", f"COUNT({values})", level
        )

    def midnight(self, day: date, stored: StoredType) -> str:
        # Here and below the zone is named, as a project can have a default other than UTC.
        times = {"timestamp": f"DATETIME '{day}'", "instant": f"TIMESTAMP '{day} 00:00:00+00'"}
        return times.get(stored, f"DATE '{day}'")

    def iso_instant(self, text: str) -> str:
        # It needs seconds, takes at most six decimals of them, and a colon in an offset.
        for pattern, replacement in (
            (r"^(.{10})$", r"\1 00:00"),
            (r"^(.{11}[0-9]{2}:[0-9]{2})$", r"\1:00"),
            (r"(\.[0-9]{6})[0-9]+", r"\1"),
            (r"(:.*[-+][0-9]{2})([0-9]{2})$", r"\1:\2"),
            (r"^(.{11}[0-9:.]+)$", r"\1Z"),
        ):
            text = self.replace_all(text, pattern, replacement)
        return f"SAFE_CAST({text} AS TIMESTAMP)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        instant = sql if stored == "instant" else f"TIMESTAMP({sql}, 'UTC')"
        return f"UNIX_MICROS({instant})"

    def matches(self, text: str, pattern: str) -> str:
        return f"REGEXP_CONTAINS({text}, {self.text(pattern)})"

    def whole_division(self, dividend: str, divisor: int) -> str:
        return f"DIV({dividend}, {divisor})"

    def first(self, value: str, order: str, condition: str) -> str:
        # In a struct, so that IGNORE NULLS skips only the rows that fail the condition.
        kept = f"IF({condition}, STRUCT({value} AS v), NULL)"
        ordered = (
            f"ARRAY_AGG({kept} IGNORE NULLS ORDER BY {order}, {value} IS NULL, {value} LIMIT 1)"
        )
        return f"{ordered}[SAFE_OFFSET(0)].v"

    def bucket(self, text: str, buckets: int) -> str:
        digits = f"CONCAT('0x', SUBSTR(TO_HEX(MD5({text})), 1, 15))"
        return f"MOD({self.big_integer(digits)}, {buckets})"


class BigQuery(Remote):
    dialect = BigQueryDialect()
    product, flavour = "BigQuery", "bigquery"
    storing = ""  # However often a statement reads a column, it is billed for it once.

    def __init__(self, client: Any, loaded: LoadedSpec, key: KeyPath) -> None:
        self.client = client
        self.job: Any = None
        super().__init__(loaded, key)

    def _start(self, query: str, **settings: Any) -> Any:
        job = bigquery.QueryJobConfig(**settings)
        return self.client.query(query, job_config=job, retry=_RETRY, job_retry=None)

    def _execute(self, query: str) -> list[Any]:
        # A job over this limit fails before it runs, and costs nothing.
        limit = {"maximum_bytes_billed": self.budget.left} if self.budget.left else {}
        self.job = self._start(query, **limit)
        rows = [row.values() for row in self.job.result(retry=_RETRY, job_retry=None)]
        self.budget.spend(self.job.total_bytes_billed or 0)
        return rows

    def _describe(self, query: str) -> list[Column]:
        return [
            self.dialect.column(
                field.name,
                "other" if field.mode == "REPEATED" else _STORED.get(field.field_type, "other"),
            )
            for field in self._start(f"{query} LIMIT 0", dry_run=True).schema
        ]

    def _cancel(self) -> None:
        self.job.cancel(retry=_RETRY)

    def _failure(self, error: Exception, key: KeyPath) -> AbtestError:
        if isinstance(error, RetryError | OSError | GoogleAuthError):
            return (
                server.lost(self.key)
                if self.job
                else server.unreachable(first_line(error), self.key)
            )
        details = error.errors if isinstance(error, GoogleAPICallError) else []
        cause = details[0] if details else {}
        if cause.get("reason") == "bytesBilledLimitExceeded" and self.budget.left:
            return server.over_budget()
        if "Job timed out" in str(error):
            return server.timed_out(self.spec)
        return self._refused(first_line(cause.get("message") or error), key)


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    logging.getLogger("google").setLevel(logging.CRITICAL)
    address = address_of(url, "bigquery://project/dataset?location=EU", ("location",), key)
    every_job = bigquery.QueryJobConfig(
        use_legacy_sql=False,
        labels={"abtest": server.ascii_tag(loaded.spec).removeprefix("abtest_")},
        job_timeout_ms=1000 * server.whole_seconds(loaded.spec),
    )
    if address.database:
        every_job.default_dataset = bigquery.DatasetReference(address.host, address.database)
    # The client then talks to that host, which must not be sent anyone's credentials.
    is_emulated = "BIGQUERY_EMULATOR_HOST" in os.environ

    def sign_in() -> Any:
        return bigquery.Client(
            address.host,
            credentials=AnonymousCredentials() if is_emulated else None,
            location=address.options.get("location"),
            default_query_job_config=every_job,
        )

    with signed_in(sign_in, key) as client:
        engine = BigQuery(client, loaded, key)
        refuse_disagreement(engine, key)
        yield engine
