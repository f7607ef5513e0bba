"""Spark's SQL, which Databricks speaks too."""

from abtest.engines import server
from abtest.query.relation import Column, StoredType

_STORED: dict[str, StoredType] = {
    **dict.fromkeys(("string", "varchar", "char", "void"), "text"),
    **dict.fromkeys(
        ("byte", "short", "integer", "long", "tinyint", "smallint", "int", "bigint"), "integer"
    ),
    **dict.fromkeys(("float", "double"), "float"),
    "decimal": "decimal",
    "boolean": "boolean",
    "date": "date",
    "timestamp_ntz": "timestamp",
    "timestamp": "instant",
}


class SparkDialect(server.ServerDialect):
    text_type = "STRING"

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, value: str) -> str:
        # Or a server that substitutes variables would put its environment in place of ${env:NAME}.
        return server.backslashed(value).replace("${", "$\\{")

    def iso_instant(self, text: str) -> str:
        return f"TRY_CAST({text} AS TIMESTAMP)"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        return f"UNIX_MICROS(CAST({sql} AS TIMESTAMP))"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} RLIKE {self.text(pattern)})"

    def whole_division(self, dividend: str, divisor: int) -> str:
        return f"({dividend} DIV {divisor})"

    def first(self, value: str, order: str, condition: str) -> str:
        row = f"NAMED_STRUCT('o', {order}, 'e', {value} IS NULL, 'v', {value})"
        return f"(MIN({row}) FILTER (WHERE {condition})).v"

    def bucket(self, text: str, buckets: int) -> str:
        return f"CAST(CAST(CONV(SUBSTR(MD5({text}), 1, 15), 16, 10) AS BIGINT) % {buckets} AS INT)"

    def typed_column(self, name: str, type_name: str) -> Column:
        kind = type_name.partition("(")[0]
        return self.column(name, _STORED.get(kind, "other"), is_single=kind == "float")
