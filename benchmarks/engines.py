"""The client's memory while a server does the work."""

import os

import psycopg

from benchmarks import data
from benchmarks.side_by_side import units_spec
from benchmarks.timing import header, once, row, run_command, saved_spec
from tests.engines import servers

_SIZES = (10**6, 10**7)
_COLUMNS = (
    '"user" int8, variant text, country text, sessions int4, orders int4, revenue float8, '
    "pre_sessions int4, pre_orders int4, pre_revenue float8, minutes float8, bought int2, "
    "returned int2"
)


def _cost(url: str, units: int, table: str | None = None) -> str:
    os.environ["WAREHOUSE_URL"] = url
    spec = units_spec(data.units(units))
    spec["data"]["connection"] = "${WAREHOUSE_URL}"
    if table:
        del spec["data"]["path"]
        spec["data"]["table"] = table
    return str(once(run_command(saved_spec("on_server", spec))))


def _loaded(url: str, units: int) -> str:
    table = f"units_{units}"
    with psycopg.connect(url) as connection, data.units(units, "csv").open("rb") as file:
        connection.execute(f"CREATE UNLOGGED TABLE {table} ({_COLUMNS})")
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
            while chunk := file.read(2**20):
                copy.write(chunk)
        connection.execute(f"ANALYZE {table}")
    return table


def main() -> None:
    header("Engine", "1M units", "10M units")
    with servers.postgres() as url:
        row("PostgreSQL", *(_cost(url, units, _loaded(url, units)) for units in _SIZES))
    with servers.spark_connect() as (url, _, _):
        _cost(url, 10**5)  # The server compiles its own code on the first queries.
        row("Spark Connect", *(_cost(url, units) for units in _SIZES))
