import duckdb
import pyarrow.parquet
import pytest
import yaml

from tests.engines import servers, warehouse

_POSTGRES_TYPES = {"double": "float8", "float": "float4", "string": "text", "int64": "int8"}
_POSTGRES_TYPES |= {"int16": "int2", "date32[day]": "date", "decimal128(9, 2)": "numeric(9, 2)"}
_POSTGRES_TYPES |= {"timestamp[us]": "timestamp", "timestamp[us, tz=UTC]": "timestamptz"}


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
def postgres_url():
    import psycopg

    with servers.postgres() as url:
        with psycopg.connect(url) as connection:
            for name, table in warehouse.tables().items():
                columns = ", ".join(
                    '"{}" {}'.format(
                        it.name.replace('"', '""'), _POSTGRES_TYPES.get(str(it.type), it.type)
                    )
                    for it in table.schema
                )
                connection.execute(f"CREATE TABLE {name} ({columns})")
                with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                    for row in table.to_pylist():
                        copy.write_row(list(row.values()))
        yield url


@pytest.fixture(scope="session")
def spark_server():
    with servers.spark_connect() as server:
        yield server


@pytest.fixture
def spec_on(request, files, monkeypatch):
    """One of the warehouse's specs, with only its sources changed to suit an engine."""

    def build(engine, name):
        spec = yaml.safe_load(warehouse.SPECS[name]) | {"variants": {"control": "old"}}
        for source in [spec["data"], *spec.get("tables", {}).values()]:
            table = source.pop("source")
            is_file = engine in ("files", "spark")
            source |= {"path": str(files / f"{table}.parquet")} if is_file else {"table": table}
        urls = {
            "duckdb": lambda: str(files / "warehouse.duckdb"),
            "postgres": lambda: request.getfixturevalue("postgres_url"),
            "spark": lambda: request.getfixturevalue("spark_server")[0],
        }
        if engine in urls:
            monkeypatch.setenv("WAREHOUSE_URL", urls[engine]())
            spec["data"]["connection"] = "${WAREHOUSE_URL}"
        return spec

    return build
