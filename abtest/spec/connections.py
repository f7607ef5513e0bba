"""Which engine a `connection` names. `validate` and `run` both ask here, so they agree."""

import re

VARIABLE = re.compile(r"\$\{(\w+)\}")

SERVERS = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "sc": "spark",
    "spark": "spark",
    "clickhouse": "clickhouse",
    "chdb": "clickhouse",
    "trino": "trino",
    "snowflake": "snowflake",
    "bigquery": "bigquery",
    "databricks": "databricks",
}
"""By a URL's scheme: the name of the engine's module, and of the extra that installs its driver."""

_DATABASE_FILES = (".duckdb", ".db")
_SECRET_NAME = r"\w*(?:password|passphrase|token|pwd|secret|private_key)"
_TYPED_SECRET = re.compile(
    rf"://[^/:@]*:(?!\$\{{\w+\}}@|\d+([/;?]|$)).*@|{_SECRET_NAME}\s*=\s*(?!\$\{{)", re.I
)


def server_of(connection: str | None) -> str | None:
    """None for a database file, and where a variable still hides the scheme."""
    scheme, separator, _ = (connection or "").partition("://")
    return SERVERS.get(scheme.lower()) if separator else None


def unknown_engine(connection: str) -> str | None:
    """What to say if no engine reads this, whatever its variables may hold."""
    scheme, separator, _ = connection.partition("://")
    is_file = not separator and connection.lower().endswith(_DATABASE_FILES)
    if is_file or server_of(connection) or VARIABLE.search(scheme):
        return None
    schemes = ", ".join(f"{scheme}://" for scheme in SERVERS)
    return f"must be a .duckdb file, or a URL that starts with one of {schemes}."


def connection_problem(typed: str) -> str | None:
    """What is wrong with a connection as a spec has it, before its variables are read."""
    if _TYPED_SECRET.search(typed):
        return (
            "holds a password, and specs get committed. Put the URL in an environment variable "
            'and write connection: "${WAREHOUSE_URL}".'
        )
    return unknown_engine(typed)
