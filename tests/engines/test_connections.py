"""What holds of connections with no server and no driver."""

import subprocess
import sys

import pytest

from abtest.spec.connections import connection_problem
from tests.engines.helpers import plain_spec
from tests.helpers import refusal, write


def spec(connection):
    return write(
        "spec.yaml",
        f"""
        data: {{connection: "{connection}", table: users, variant: arm}}
        variants: {{control: A}}
        metrics: {{won: {{type: conversion}}}}
        """,
    )


def test_validate_needs_no_secret(cli, monkeypatch):
    monkeypatch.delenv("WAREHOUSE_URL", raising=False)
    assert cli("validate", spec("${WAREHOUSE_URL}"))[0] == 0
    assert "WAREHOUSE_URL is not set" in refusal(spec("${WAREHOUSE_URL}"))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:sesame@127.0.0.1/db",
        "postgresql://127.0.0.1/db?password=sesame",
        "sc://127.0.0.1/;token=sesame",
    ],
)
def test_a_typed_password_is_refused_and_not_repeated(cli, url):
    status, text = cli("validate", spec(url))
    assert status == 1 and "holds a password" in text and "sesame" not in text


@pytest.mark.parametrize(
    ("url", "extra", "driver"),
    [
        ("postgresql://127.0.0.1/db", "postgres", "psycopg"),
        ("sc://127.0.0.1", "spark", "pyspark"),
        ("clickhouse://127.0.0.1", "clickhouse", "clickhouse_connect"),
        ("chdb://", "clickhouse", "chdb"),
        ("trino://127.0.0.1", "trino", "trino"),
        ("snowflake://made-up", "snowflake", "snowflake"),
        ("bigquery://made-up", "bigquery", "google"),
        ("databricks://127.0.0.1", "databricks", "databricks"),
    ],
)
def test_a_missing_extra_gives_the_install_command(folder, url, extra, driver):
    script = f"import sys; sys.modules['{driver}'] = None; import abtest.__main__"
    done = subprocess.run(
        [sys.executable, "-c", script, "run", spec(url)], capture_output=True, text=True
    )
    assert done.returncode == 1 and f'pip install ".[{extra}]"' in done.stderr


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("x${HIDDEN}.duckdb", "sesame123"),
        ("${HIDDEN}x.duckdb", "sesame"),
        ("${HIDDEN}", "sesame/" * 30 + "a.duckdb"),
        ("${HIDDEN}", "sesame" * 30 + ".duckdb"),
        ("a" * 73 + "${HIDDEN}.duckdb", "sesame123"),
        ("${HIDDEN}", "folder/sesame.duckdb"),
    ],
)
def test_no_part_of_a_variable_is_shown(folder, monkeypatch, typed, value):
    write("folder/sesame.duckdb", "not a database")
    monkeypatch.setenv("HIDDEN", value)
    message = refusal(spec(typed))
    assert "***" in message and "sesa" not in message


@pytest.mark.parametrize("typed", ["mysql://host/db", "mysql://${HOST}/db", "warehouse.sqlite"])
def test_an_unknown_engine_is_refused_without_its_variables(typed):
    assert "postgresql://" in connection_problem(typed)


@pytest.mark.parametrize("typed", ["${URL}", "${SCHEME}://host", "SC://host", "a/${NAME}.duckdb"])
def test_what_may_name_an_engine_passes(typed):
    assert connection_problem(typed) is None


@pytest.mark.parametrize("path", ["a" * 5000, "a\0b/c", "["], ids=["long", "nul", "bracket"])
def test_looking_for_a_lake_table_raises_nothing(folder, path):
    data = {"path": path, "variant": "arm"}
    keys = {"variants": {"control": "A"}, "metrics": {"won": {"type": "conversion"}}}
    assert refusal({"data": data, **keys}).startswith("data.path: ")


def test_a_query_beside_a_path_is_refused_on_a_server(monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", "sc://127.0.0.1:1")
    message = refusal(plain_spec(path="a.parquet", query="select * from source"))
    assert message.startswith("data.query: cannot reshape")
