"""Snowflake, signed in to with a key pair, a token or a password."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

# Or the driver asks each cloud's metadata address which platform this is.
os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")

import snowflake.connector
from snowflake.connector.constants import FIELD_ID_TO_NAME

from abtest.engines import server
from abtest.engines.address import address_of
from abtest.engines.base import Engine
from abtest.engines.probes import refuse_disagreement
from abtest.engines.remote import Remote, first_line, signed_in
from abtest.errors import AbtestError, KeyPath
from abtest.query.relation import Column, StoredType
from abtest.spec.loader import LoadedSpec

_STORED: dict[str, StoredType] = {
    "FIXED": "integer",
    "REAL": "float",
    "TEXT": "text",
    "BOOLEAN": "boolean",
    "DATE": "date",
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_NTZ"), "timestamp"),
    **dict.fromkeys(("TIMESTAMP_LTZ", "TIMESTAMP_TZ"), "instant"),
}
_EXAMPLE = "snowflake://user@account/database/schema?warehouse=name&private_key_file=key.p8"
_PARAMETERS = (
    *("warehouse", "role", "authenticator", "token"),
    *("private_key", "private_key_file", "private_key_file_pwd", "host", "port", "protocol"),
)
_SESSION = {
    "CLIENT_TELEMETRY_ENABLED": False,
    "TIMEZONE": "UTC",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_TYPE_MAPPING": "TIMESTAMP_NTZ",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "MULTI_STATEMENT_COUNT": 1,
    # An account's limit here would cut a result short in silence.
    "ROWS_PER_RESULTSET": 0,
    "ABORT_DETACHED_QUERY": True,
}
_STATEMENT_TIMED_OUT = 630
_LONGEST_TIMEOUT_SECONDS = 7 * 86_400


class SnowflakeDialect(server.ServerDialect):
    def text(self, value: str) -> str:
        return server.backslashed(value)

    def plain_name(self, name: str) -> str:
        return name.upper()

    def log10(self, sql: str) -> str:
        return f"LOG(10, {sql})"

    def midnight(self, day: date, stored: StoredType) -> str:
        types = {"date": "DATE", "timestamp": "TIMESTAMP_NTZ", "instant": "TIMESTAMP_TZ"}
        return f"CAST('{day}' AS {types[stored]})"

    def iso_instant(self, text: str) -> str:
        return f"TRY_CAST({text} AS TIMESTAMP_TZ)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        moment = f"CAST({sql} AS TIMESTAMP_NTZ)" if stored == "date" else sql
        return f"DATE_PART(EPOCH_MICROSECOND, {moment})"

    def matches(self, text: str, pattern: str) -> str:
        posix = self.text(pattern.replace("(?:", "("))
        return f"(REGEXP_COUNT({text}, {posix}) > 0)"  # REGEXP_LIKE must match the whole text.

    def whole_division(self, dividend: str, divisor: int) -> str:
        # A quotient is rounded to six decimals, so FLOOR of it could be one too high.
        return self.big_integer(f"({dividend} - MOD({dividend}, {divisor})) / {divisor}")

    def first(self, value: str, order: str, condition: str) -> str:
        # MIN_BY takes any one of tied rows, so the value is folded into its key's last 19
        # digits. ASINH keeps any double in order, and within 711 of zero.
        squeezed = f"LEAST(GREATEST(ASINH({value}), -711), 711) * 1e15"
        key = f"CAST({order} AS NUMBER(38, 0)) * {10**19} + {self.big_integer(squeezed)}"
        has_value = f"({condition}) AND {value} IS NOT NULL"
        smallest = f"MIN_BY({value}, IFF({has_value}, {key}, NULL))"
        lowest, lowest_with_value = (
            f"MIN(IFF({kept}, {order}, NULL))" for kept in (condition, has_value)
        )
        return f"IFF({lowest} = {lowest_with_value}, {smallest}, NULL)"

    def first_text(self, text: str, order: str, condition: str) -> str:
        # As one text that sorts the same way: 19 digits of the order, a mark for NULL, the value.
        digits = self.to_text(f"{self.big_integer(order)} + {2 * 10**18}")
        marked = f"{digits} || COALESCE('0' || {text}, '1')"
        lowest = f"MIN(IFF({condition}, {marked}, NULL))"
        return f"IFF(SUBSTR({lowest}, 20, 1) = '0', SUBSTR({lowest}, 21), NULL)"

    def bucket(self, text: str, buckets: int) -> str:
        return f"MOD(ABS(HASH({text})), {buckets})"


class Snowflake(Remote):
    dialect = SnowflakeDialect()
    product, flavour = "Snowflake", "snowflake"
    storing = ""

    def __init__(self, connection: Any, loaded: LoadedSpec, key: KeyPath) -> None:
        self.connection = connection
        super().__init__(loaded, key)

    def _execute(self, query: str) -> list[Any]:
        with self.connection.cursor() as cursor:
            if self.budget.left:
                [[plan]] = cursor.execute(f"EXPLAIN USING JSON {query}").fetchall()
                self.budget.spend(json.loads(plan)["GlobalStats"]["bytesAssigned"])
            return list(cursor.execute(query).fetchall())

    def _describe(self, query: str) -> list[Column]:
        with self.connection.cursor() as cursor:
            fields = cursor.describe(query)
        columns = []
        for field in fields:
            stored = _STORED.get(FIELD_ID_TO_NAME.get(field.type_code, ""), "other")
            has_decimals = stored == "integer" and field.scale
            columns.append(self.dialect.column(field.name, "decimal" if has_decimals else stored))
        return columns

    def _cancel(self) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({self.connection.session_id})")

    def _failure(self, error: Exception, key: KeyPath) -> AbtestError:
        if getattr(error, "errno", None) == _STATEMENT_TIMED_OUT:
            return server.timed_out(self.spec)
        if isinstance(error, snowflake.connector.errors.OperationalError):
            return server.lost(self.key)
        # The first line says only "SQL compilation error:".
        return self._refused(first_line(" ".join(str(error).split())), key)


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    logging.getLogger("snowflake").setLevel(logging.CRITICAL)
    address = address_of(url, _EXAMPLE, _PARAMETERS, key)
    options: dict[str, Any] = dict(address.options)
    if "private_key" in options or "private_key_file" in options:
        options.setdefault("authenticator", "SNOWFLAKE_JWT")
    elif "token" in options:
        options.setdefault("authenticator", "PROGRAMMATIC_ACCESS_TOKEN")
    seconds = min(server.whole_seconds(loaded.spec), _LONGEST_TIMEOUT_SECONDS)
    own = {"QUERY_TAG": server.tag(loaded.spec), "STATEMENT_TIMEOUT_IN_SECONDS": seconds}

    def sign_in() -> Any:
        return snowflake.connector.connect(
            account=address.host.removesuffix(".snowflakecomputing.com"),
            user=address.user,
            password=address.password,
            database=address.database,
            schema=address.schema,
            application="abtest",
            login_timeout=server.CONNECT_SECONDS,
            enable_server_session_keep_alive_auto_detection=False,
            session_parameters=_SESSION | own,
            **options,
        )

    with signed_in(sign_in, key) as connection:
        engine = Snowflake(connection, loaded, key)
        refuse_disagreement(engine, key)
        yield engine
