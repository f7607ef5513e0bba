"""ClickHouse: a server over HTTP, or a folder that chDB opens in this process."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date
from typing import Any
from uuid import uuid4

import clickhouse_connect
from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

from abtest.engines import server
from abtest.engines.address import address_of
from abtest.engines.base import Engine
from abtest.engines.remote import Remote, first_line, signed_in
from abtest.errors import AbtestError, KeyPath, refusal
from abtest.query.relation import Column, StoredType
from abtest.spec.loader import LoadedSpec

_STORED: dict[StoredType, str] = {
    "text": r"(Fixed)?String|Enum\d*|UUID|IPv\d|Nothing",
    "integer": r"U?Int\d+",
    "float": r"B?Float\d+",
    "decimal": r"Decimal\d*",
    "boolean": "Bool",
    "date": "Date(32)?",
    "instant": "DateTime(64)?",
}
_MEANING = {
    # With ClickHouse's defaults, these give a zero where SQL gives NULL.
    "join_use_nulls": 1,
    "cast_keep_nullable": 1,
    "aggregate_functions_null_for_empty": 1,
    "prefer_column_name_to_alias": 1,
    # Or rows that a ReplacingMergeTree has replaced, but not yet merged away, would count.
    "final": 1,
    # What the generated SQL relies on, whatever the server's or the user's defaults.
    "session_timezone": "UTC",
    "precise_float_parsing": 1,
    "enable_positional_arguments": 1,
    "join_default_strictness": "ALL",
    "count_distinct_implementation": "uniqExact",
    "transform_null_in": 0,
    "empty_result_for_aggregation_by_empty_set": 0,
    "skip_unavailable_shards": 0,
    # A limit that is set to "break" cuts a result short in silence.
    **{
        f"{step}_overflow_mode": "throw"
        for step in ("read", "group_by", "sort", "result", "timeout", "set", "join", "distinct")
    },
    "max_query_size": 2**26,
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**8,
}
_STORING = {"enable_materialized_cte": 1}
_TIMEOUT_EXCEEDED, _TOO_MANY_BYTES = 159, 307


class ClickHouseDialect(server.BacktickDialect):
    double_type = "Nullable(Float64)"
    text_type = "Nullable(String)"
    integer_type = "Nullable(Int64)"

    def number(self, value: float) -> str:
        return f"toFloat64('{float(value)!r}')"

    def without_nan(self, number: str) -> str:
        return f"if(isNaN({number}), NULL, {number})"

    def asinh(self, sql: str) -> str:
        return f"asinh({sql})"

    def percentile(self, values: str, level: float) -> str:
        return f"quantileExactInclusive({level:.12f})({values})"

    def midnight(self, day: date, stored: StoredType) -> str:
        return f"toDate32('{day}')" if stored == "date" else f"toDateTime64('{day}', 0, 'UTC')"

    def recased(self, function: str, text: str) -> str:
        return f"{function.lower()}UTF8({text})"

    def length(self, text: str) -> str:
        return f"lengthUTF8({text})"

    def left(self, text: str, count: str) -> str:
        return f"substringUTF8({text}, 1, {self.big_integer(count)})"

    def precise_sum(self, sql: str) -> str:
        return f"sumKahan({sql})"

    def iso_instant(self, text: str) -> str:
        moment = f"parseDateTime64BestEffortOrNull({text}, 6, 'UTC')"
        # It may read 30 February as a day in March.
        day = f"substring({text}, 1, 10)"
        return f"if(toString(toDate32OrNull({day})) = {day}, {moment}, NULL)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        return f"toUnixTimestamp64Micro(toDateTime64({sql}, 6, 'UTC'))"

    def matches(self, text: str, pattern: str) -> str:
        return f"match({text}, {self.text(pattern)})"

    def whole_division(self, dividend: str, divisor: int) -> str:
        return f"intDiv({dividend}, {divisor})"

    def first(self, value: str, order: str, condition: str) -> str:
        # In a tuple, as argMin would skip a NULL.
        rank = f"({order}, {value} IS NULL, {value})"
        return f"tupleElement(argMinIf(tuple({value}), {rank}, {condition}), 1)"

    def bucket(self, text: str, buckets: int) -> str:
        return self.big_integer(f"halfMD5({text}) % {buckets}")


class ClickHouse(Remote):
    dialect = ClickHouseDialect()
    product, flavour = "ClickHouse", "clickhouse"

    def __init__(
        self, client: Any, sign_in: Callable[[], Any], loaded: LoadedSpec, key: KeyPath
    ) -> None:
        """`sign_in` gives a second client, to cancel with while the first is waiting."""
        self.client, self._sign_in = client, sign_in
        self._tag = f"{server.tag(loaded.spec)} {uuid4().hex[:12]}"
        self._settings = _settings(client, key) | {
            "log_comment": self._tag,
            "max_execution_time": loaded.spec.data.timeout.total_seconds(),
        }
        # Before the version that it was tested on, this feature is too new to trust.
        if client.min_version("26.12") and self._accepts(_STORING):
            self._settings |= _STORING
            self.storing = "MATERIALIZED"
        super().__init__(loaded, key)

    def _accepts(self, settings: dict[str, int]) -> bool:
        """A server may forbid what it calls experimental."""
        try:
            self.client.query("SELECT 1", settings=self._settings | settings)
        except DatabaseError:
            return False
        return True

    def _execute(self, query: str) -> list[Any]:
        limit = {"max_bytes_to_read": self.budget.left} if self.budget.left else {}
        answer = self.client.query(query, settings=self._settings | limit)
        rows = list(answer.result_rows)
        self.budget.spend(int(answer.summary.get("read_bytes", 0)))
        return rows

    def _describe(self, query: str) -> list[Column]:
        columns = []
        for name, type_name, *_ in self._execute(f"DESCRIBE ({query})"):
            inner = re.sub(
                r"^(LowCardinality\(|Nullable\(|SimpleAggregateFunction\(\w+, )+", "", type_name
            )
            kind = re.split("[()]", inner)[0]
            stored = next(
                (key for key, kinds in _STORED.items() if re.fullmatch(kinds, kind)), None
            )
            columns.append(self.dialect.column(name, stored or "other", kind == "Float32"))
        return columns

    def _cancel(self) -> None:
        ours = f"user = currentUser() AND Settings['log_comment'] = {self.dialect.text(self._tag)}"
        with closing(self._sign_in()) as client:
            client.command(f"KILL QUERY WHERE {ours}")

    def _failure(self, error: Exception, key: KeyPath) -> AbtestError:
        code = getattr(error, "code", None)
        if code == _TIMEOUT_EXCEEDED:
            return server.timed_out(self.spec)
        if code == _TOO_MANY_BYTES and self.budget.left:
            return server.over_budget()
        if isinstance(error, OperationalError) and not code:
            return server.lost(self.key)
        reason = first_line(error).rpartition("DB::Exception: ")[2]
        return self._refused(
            re.split(r" [iI]n scope |: while | \(version | \(for url", reason)[0], key
        )


def _settings(client: Any, key: KeyPath) -> dict[str, Any]:
    known = client.server_settings
    if known["readonly"].value == "1":
        message = "its user has readonly = 1, which forbids the settings that keep counts right."
        raise refusal(f"{message} Give it readonly = 2.", *key)
    if missing := [name for name in _MEANING if name not in known]:
        raise refusal(f"needs a newer ClickHouse, with the setting {missing[0]}.", *key)
    settings: dict[str, Any] = _MEANING | {"readonly": 2}
    # Without these, a lost client leaves its query running, and bytes are counted before the end.
    if "wait_end_of_query" in client.valid_transport_settings:
        settings |= {"cancel_http_readonly_queries_on_client_close": 1, "wait_end_of_query": 1}
    if "use_variant_as_common_type" in known:
        settings["use_variant_as_common_type"] = 0
    return {
        name: value
        for name, value in settings.items()
        if name not in known or known[name].value != str(value)
    }


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)  # It would log the URL.
    clickhouse_connect.common.set_setting("send_os_user", False)
    clickhouse_connect.common.set_setting("send_integration_tags", False)
    with ExitStack() as stack:
        if url.lower().startswith("chdb:"):
            from abtest.engines.chdb_folder import chdb_options

            options = stack.enter_context(chdb_options(loaded, url, key))
        else:
            options = _server_options(loaded, url, key)

        def sign_in() -> Any:
            return clickhouse_connect.get_client(**options)

        yield ClickHouse(stack.enter_context(signed_in(sign_in, key)), sign_in, loaded, key)


def _server_options(loaded: LoadedSpec, url: str, key: KeyPath) -> dict[str, Any]:
    example = "clickhouse://user:password@host:8443/database"
    address = address_of(url, example, ("secure", "ca_cert"), key)
    if address.port in (9000, 9440):
        raise refusal("names ClickHouse's native port. Use its HTTP port: 8123, or 8443.", *key)
    is_secure = address.is_secure(address.port in (443, 8443), key)
    return {
        "interface": "https" if is_secure else "http",
        "host": address.host,
        "port": address.port,
        "username": address.user,
        "password": address.password or "",
        "database": address.database,
        "ca_cert": address.options.get("ca_cert"),
        "client_name": "abtest",
        "autogenerate_session_id": False,
        "query_retries": 0,
        "connect_timeout": server.CONNECT_SECONDS,
        "send_receive_timeout": int(loaded.spec.data.timeout.total_seconds()) + 60,
    }
