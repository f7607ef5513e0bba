"""The client's memory when the data is elsewhere. It needs what `make test-engines` installs."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from tempfile import TemporaryDirectory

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
    import psycopg

    table = f"units_{units}"
    with psycopg.connect(url) as connection, data.units(units, "csv").open("rb") as file:
        connection.execute(f"CREATE UNLOGGED TABLE {table} ({_COLUMNS})")
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
            while chunk := file.read(2**20):
                copy.write(chunk)
        connection.execute(f"ANALYZE {table}")
    return table


def _postgres() -> Iterator[str]:
    with servers.postgres() as url:
        yield from (_cost(url, units, _loaded(url, units)) for units in _SIZES)


def _spark() -> Iterator[str]:
    with servers.spark_connect(is_timed=True) as (url, _, _):
        _cost(url, 10**5)  # The server compiles its own code on the first queries.
        yield from (_cost(url, units) for units in _SIZES)


def _clickhouse() -> Iterator[str]:
    import chdb

    with TemporaryDirectory() as folder:
        with closing(chdb.connect(folder)) as session:
            for units in _SIZES:
                rows = f"SELECT * FROM file('{data.units(units)}')"
                session.query(
                    f"CREATE TABLE units_{units} ENGINE = MergeTree ORDER BY () AS {rows}"
                )
        with servers.clickhouse(folder) as (url, _):
            yield from (_cost(url, units, f"units_{units}") for units in _SIZES)


def _s3() -> Iterator[str]:
    from pyarrow import fs

    with servers.minio() as environment:
        os.environ |= environment
        address = environment["AWS_ENDPOINT_URL"]
        store = fs.S3FileSystem(endpoint_override=address, allow_bucket_creation=True)
        store.create_dir("lake")
        for path in map(data.units, _SIZES):
            fs.copy_files(str(path), f"lake/{path.name}", destination_filesystem=store)
            spec = units_spec(path)
            spec["data"]["path"] = f"s3://lake/{path.name}"
            yield str(once(run_command(saved_spec("on_s3", spec))))


_ENGINES = {"PostgreSQL": _postgres, "Spark": _spark, "ClickHouse": _clickhouse, "S3": _s3}


def main(*names: str) -> None:
    os.environ |= servers.OFFLINE
    header("Engine", "1M units", "10M units")
    for name in names or _ENGINES:
        row(name, *_ENGINES[name]())


if __name__ == "__main__":
    main(*sys.argv[1:])
