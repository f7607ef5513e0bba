"""Trino, and through it Hive, Iceberg, Delta and whatever else its catalogs reach."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

import trino

from abtest.engines import server
from abtest.engines.address import address_of
from abtest.engines.base import Engine
from abtest.engines.remote import Remote, first_line, signed_in
from abtest.errors import AbtestError, KeyPath, refusal
from abtest.query.clock import SECOND
from abtest.query.relation import Column, StoredType
from abtest.spec.loader import LoadedSpec

_STORED: dict[str, StoredType] = {
    **dict.fromkeys(("varchar", "char", "uuid", "ipaddress", "unknown"), "text"),
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint"), "integer"),
    **dict.fromkeys(("real", "double"), "float"),
    "decimal": "decimal",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
}
_EXAMPLE = "trino://user:password@host:443/catalog/schema"


class TrinoDialect(server.ServerDialect):
    def without_nan(self, number: str) -> str:
        return f"IF(IS_NAN({number}), NULL, {number})"

    def number(self, value: float) -> str:
        spelt = repr(float(value)).replace("inf", "Infinity").replace("nan", "NaN")
        return f"DOUBLE '{spelt}'"

    def asinh(self, sql: str) -> str:
        return _with(sql, "x", "SIGN(x) * LN(ABS(x) + SQRT(x * x + 1))")

    def percentile(self, values: str, level: float) -> str:
        ordered = f"ARRAY_SORT(ARRAY_AGG({values}) FILTER (WHERE {values} IS NOT NULL))"
        between = self.interpolated(lambda index: f"s[{index} + 1]", "CARDINALITY(s)", level)
        return _with(ordered, "s", between)

    def midnight(self, day: date, stored: StoredType) -> str:
        return (
            f"TIMESTAMP '{day} 00:00 UTC'" if stored == "instant" else super().midnight(day, stored)
        )

    def left(self, text: str, count: str) -> str:
        return f"SUBSTR({text}, 1, {self.big_integer(count)})"

    def iso_instant(self, text: str) -> str:
        return f"TRY_CAST(REPLACE({text}, 'T', ' ') AS TIMESTAMP(6) WITH TIME ZONE)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        # A double of seconds holds any time before the year 2100 to within half a microsecond.
        moment = f"CAST({sql} AS TIMESTAMP(6) WITH TIME ZONE)"
        return self.big_integer(f"TO_UNIXTIME({moment}) * {SECOND}")

    def matches(self, text: str, pattern: str) -> str:
        return f"REGEXP_LIKE({text}, {self.text(pattern)})"

    def whole_division(self, dividend: str, divisor: int) -> str:
        return f"({dividend} / {divisor})"

    def first(self, value: str, order: str, condition: str) -> str:
        ordered = f"ARRAY_AGG({value} ORDER BY {order}, {value}) FILTER (WHERE {condition})"
        return f"ELEMENT_AT({ordered}, 1)"

    def bucket(self, text: str, buckets: int) -> str:
        return f"(FROM_BASE(SUBSTR(TO_HEX(MD5(TO_UTF8({text}))), 1, 15), 16) % {buckets})"


def _with(value: str, name: str, body: str) -> str:
    """The body, in which `name` stands for a value that is written and worked out once."""
    return f"TRANSFORM(ARRAY[{value}], {name} -> {body})[1]"


class Trino(Remote):
    dialect = TrinoDialect()
    product, flavour = "Trino", "trino"

    def __init__(self, connection: Any, loaded: LoadedSpec, key: KeyPath) -> None:
        self.connection, self.cursor = connection, connection.cursor()
        super().__init__(loaded, key)

    def _execute(self, query: str) -> list[Any]:
        if self.budget.left:
            limit = f"SET SESSION query_max_scan_physical_bytes = '{self.budget.left}B'"
            self.cursor.execute(limit).fetchall()
        rows: list[Any] = self.cursor.execute(query).fetchall()
        self.budget.spend(self.cursor.stats.get("physicalInputBytes", 0))
        return rows

    def _describe(self, query: str) -> list[Column]:
        self._execute(f"{query} LIMIT 0")
        columns = []
        for name, type_name, *_ in self.cursor.description:
            kind = type_name.split("(")[0].split()[0]
            is_instant = kind == "timestamp" and type_name.endswith("with time zone")
            stored = "instant" if is_instant else _STORED.get(kind, "other")
            columns.append(self.dialect.column(name, stored, is_single=kind == "real"))
        return columns

    def _cancel(self) -> None:
        self.cursor.cancel()

    def _failure(self, error: Exception, key: KeyPath) -> AbtestError:
        if isinstance(error, trino.exceptions.TrinoConnectionError):
            return server.lost(self.key)
        if not isinstance(error, trino.exceptions.TrinoQueryError):
            return self._refused(first_line(error), key)
        if error.error_name == "EXCEEDED_TIME_LIMIT":
            return server.timed_out(self.spec)
        if error.error_name == "EXCEEDED_SCAN_LIMIT" and self.budget.left:
            return server.over_budget()
        if error.error_name == "QUERY_HAS_TOO_MANY_STAGES":
            advice = (
                "Put some metrics in another spec, or raise query.max-stage-count on the server."
            )
            return self._refused(f"{error.message.partition('. ')[0]}. {advice}", key)
        return self._refused(first_line(error.message), key)


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    logging.getLogger("trino").setLevel(logging.CRITICAL)
    address = address_of(url, _EXAMPLE, ("secure", "access_token", "ca_cert"), key)
    auth: Any = None
    if token := address.options.get("access_token"):
        auth = trino.auth.JWTAuthentication(token)
    elif address.password:
        auth = trino.auth.BasicAuthentication(address.user or "", address.password)
    is_secure = address.is_secure(bool(auth) or address.port in (443, 8443), key)
    if auth and not is_secure:
        raise refusal("would send a secret without TLS. Remove secure=false.", *key)

    def sign_in() -> Any:
        connection = trino.dbapi.Connection(
            address.host,
            port=address.port or (443 if is_secure else 8080),
            user=address.user or (None if token else "abtest"),
            catalog=address.database,
            schema=address.schema,
            http_scheme="https" if is_secure else "http",
            auth=auth,
            verify=address.options.get("ca_cert", True),
            source="abtest",
            client_tags=[server.ascii_tag(loaded.spec)],
            # Or plain timestamps would be read in the zone of this machine.
            timezone="UTC",
            session_properties={"query_max_run_time": f"{server.whole_seconds(loaded.spec)}s"},
        )
        connection.cursor().execute("SELECT 1").fetchall()  # Until a query, nothing is sent.
        return connection

    with signed_in(sign_in, key) as connection:
        yield Trino(connection, loaded, key)
