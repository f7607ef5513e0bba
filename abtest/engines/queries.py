"""A source's `table` or `query` on a database, checked to be something that only reads."""

import re
from typing import Any

from abtest.errors import KeyPath, refusal
from abtest.query.dialect import Dialect
from abtest.query.relation import subquery
from abtest.spec.models import Source
from abtest.text import shown

_PART = r'"(?:[^"]|"")+"|`[^`]+`|[^."`]+'
# These act outside the transaction, or on the server itself, even from within a SELECT.
_ACTING = re.compile(
    r"reflect|try_reflect|java_method|set_config|nextval|setval|query|query_table|query_to_xml\w*"
    r"|dblink\w*|lo_\w+|pg_(read|ls|stat_file|stat_reset|terminate|cancel|reload|rotate|advisory"
    r"|try_advisory|create|drop|logical|switch|promote|replication|backup|file)\w*"
    r"|system\$\w+|external_query|http_request|remote_query|read_files|secret|try_secret",
    re.I,
)
_ACTING_ON_CLICKHOUSE = re.compile(r"(?i:file|catboostEvaluate)|ai[A-Z]\w*")
_HARMLESS_ON_CLICKHOUSE = re.compile(r"numbers|values|generate_?series|to\w+|now|yesterday", re.I)
"""Other table functions read files, reach other servers or run programs."""
_ONLY_READ = "Specs only read, and never write."


def source_sql(source: Source, dialect: Dialect, flavour: str, key: KeyPath) -> tuple[str, str]:
    """What to select from, and what messages call it. `flavour` is sqlglot's name for the SQL."""
    if flavour == "databricks" and "${" in (source.query or source.table or ""):
        raise refusal("cannot hold ${, which Databricks would replace with a variable.", *key)
    if source.query:
        return subquery(_one_select(source.query, flavour, (*key, "query"))), "the query"
    if not source.table:
        raise refusal("needs `table` or `query`, as it is read over a connection.", *key)
    if not re.fullmatch(rf"({_PART})(\.({_PART})){{0,2}}", source.table):
        raise refusal(f"{shown(source.table)} is not a name like schema.table.", *key, "table")
    parts = [
        part[1:-1].replace('""', '"') if part[0] in '"`' else dialect.plain_name(part.strip())
        for part in re.findall(_PART, source.table)
    ]
    return ".".join(map(dialect.quote, parts)), f"table {source.table}"


def _one_select(query: str, flavour: str, key: KeyPath) -> str:
    import sqlglot
    from sqlglot import exp

    import abtest.ingest.syntax  # noqa: F401  It silences sqlglot's log.

    try:
        tokens = sqlglot.tokenize(query, read=flavour)
        statements = [it for it in sqlglot.parse(query, read=flavour) if it]
    except Exception as error:  # Odd input also makes sqlglot raise errors that are not its own.
        raise refusal(f"is not valid SQL: {str(error).splitlines()[0]}", *key) from None
    statements = [it for it in statements if not isinstance(it, exp.Semicolon)]
    writes = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.QueryTransform)
    if (
        len(statements) != 1
        or not isinstance(statements[0], exp.Query)
        or statements[0].find(*writes)
    ):
        raise refusal(f"must be one SELECT statement. {_ONLY_READ}", *key)
    for name in map(_name, statements[0].find_all(exp.Func)):
        if _ACTING.fullmatch(name):
            raise refusal(f"cannot call {name}. {_ONLY_READ}", *key)
    if flavour == "clickhouse":
        _refuse_more_than_tables(statements[0], key)
    words = [token for token in tokens if token.token_type != sqlglot.TokenType.SEMICOLON]
    return query[words[0].start : words[-1].end + 1]


def _refuse_more_than_tables(statement: Any, key: KeyPath) -> None:
    from sqlglot import exp

    if any(node.args.get("settings") for node in statement.walk()):
        raise refusal("cannot have SETTINGS, as they would override the run's limits.", *key)
    for call in statement.find_all(exp.Func):
        name = _name(call)
        if _ACTING_ON_CLICKHOUSE.fullmatch(name) or (
            _may_be_table(call) and not _HARMLESS_ON_CLICKHOUSE.fullmatch(name)
        ):
            raise refusal(f"cannot call {name}. A query reads tables and views only.", *key)


def _may_be_table(call: Any) -> bool:
    """ClickHouse also takes a call for a table where it is all that follows IN."""
    from sqlglot import exp

    operand = call
    while isinstance(operand.parent, exp.Paren):
        operand = operand.parent
    follows_in = isinstance(operand.parent, exp.In) and operand.arg_key != "this"
    is_alone = follows_in and len(operand.parent.expressions) < 2
    return isinstance(call.parent, exp.Table) or (is_alone and isinstance(call, exp.Anonymous))


def _name(call: Any) -> str:
    """sqlglot keeps the name of a function that it does not know in another place."""
    return str(call.name if call.key == "anonymous" else call.sql_name().lower())
