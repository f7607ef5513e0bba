import os
import shutil
from contextlib import suppress
from urllib.parse import urlsplit

import duckdb
import pyarrow.parquet
import pytest
import yaml

from tests.engines import loading, servers, warehouse

os.environ |= servers.OFFLINE


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A folder with each table as Parquet, and all of them in warehouse.duckdb."""
    folder = tmp_path_factory.mktemp("warehouse")
    with duckdb.connect(folder / "warehouse.duckdb") as database:
        for name, table in warehouse.tables().items():
            pyarrow.parquet.write_table(table, folder / f"{name}.parquet")
            database.from_arrow(table).create(name)
    return folder


@pytest.fixture(scope="session")
def duckdb_url(files):
    return str(files / "warehouse.duckdb")


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgres() as url:
        loading.into_postgres(url, warehouse.tables())
        yield url


@pytest.fixture(scope="session")
def spark_server():
    with servers.spark_connect() as server:
        yield server


@pytest.fixture(scope="session")
def spark_url(spark_server):
    return spark_server[0]


@pytest.fixture(scope="session")
def chdb_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chdb")
    loading.into_chdb(folder, warehouse.tables())
    return f"chdb://{folder}"


@pytest.fixture(scope="session")
def chdb_copy(chdb_url, tmp_path_factory):
    """Only one process can have a folder open."""

    def copy():
        folder = tmp_path_factory.mktemp("clickhouse") / "data"
        return shutil.copytree(chdb_url.removeprefix("chdb://"), folder, symlinks=True)

    return copy


@pytest.fixture(scope="session")
def clickhouse_url(chdb_copy):
    with servers.clickhouse(chdb_copy()) as (url, _):
        yield url


@pytest.fixture(scope="session")
def trino_server(tmp_path_factory):
    """Gives the URL, and a cursor."""
    import trino

    with servers.trino() as (url, _):
        place = {"catalog": "memory", "schema": "default", "timezone": "UTC"}
        cursor = trino.dbapi.connect("127.0.0.1", urlsplit(url).port, "owner", **place).cursor()

        def has_a_worker():
            with suppress(trino.exceptions.TrinoQueryError):
                return cursor.execute("SELECT * FROM tpch.tiny.region").fetchall()

        servers.wait_until(has_a_worker)
        loading.into_trino(cursor, warehouse.tables(), tmp_path_factory.mktemp("hive"))
        yield url, cursor


@pytest.fixture(scope="session")
def trino_url(trino_server):
    return trino_server[0]


@pytest.fixture(scope="session")
def snowflake_url():
    import snowflake.connector

    with servers.snowflake() as url:
        port = url.split("port=")[1].split("&")[0]
        place = {"host": "127.0.0.1", "port": int(port), "protocol": "http", "account": "made-up"}
        place |= {"database": "shop", "schema": "public"}
        quiet = {"CLIENT_TELEMETRY_ENABLED": False}
        with snowflake.connector.connect(
            user="owner", password=servers.PASSWORD, session_parameters=quiet, **place
        ) as connection:
            loading.into_snowflake(connection.cursor(), warehouse.tables(pyarrow.float64()))
        yield url


@pytest.fixture(scope="session")
def bigquery_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bigquery")
    for name, table in warehouse.tables(pyarrow.float64()).items():
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet")
    with servers.bigquery(folder) as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIGQUERY_EMULATOR_HOST", address)
        yield "bigquery://made-up/shop"


@pytest.fixture(scope="session")
def databricks_url(spark_url, files):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(spark_url).create()
    for name in warehouse.tables():
        session.sql(f"CREATE TABLE {name} USING parquet LOCATION '{files}/{name}.parquet'")
    session.stop()
    with servers.databricks(spark_url) as (url, _):
        yield url


@pytest.fixture
def use(request, monkeypatch):
    """Starts an engine if need be, and puts its connection in WAREHOUSE_URL."""

    def start(engine):
        url = request.getfixturevalue(f"{engine}_url")
        monkeypatch.setenv("WAREHOUSE_URL", url)
        return url

    return start


@pytest.fixture
def spec_on(use, files):
    """One of the warehouse's specs, with only its sources changed to suit an engine."""

    def build(engine, name):
        spec = yaml.safe_load(warehouse.SPECS[name])
        spec["variants"] = {"control": "old"} | spec.get("variants", {})
        for source in [spec["data"], *spec.get("tables", {}).values()]:
            table = source.pop("source")
            is_file = engine in ("files", "spark")
            source |= {"path": str(files / f"{table}.parquet")} if is_file else {"table": table}
        if engine != "files":
            use(engine)
            spec["data"]["connection"] = "${WAREHOUSE_URL}"
        return spec

    return build
