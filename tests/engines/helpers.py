import pytest

ENGINES = ("duckdb", "postgres", "spark", "chdb", "trino", "snowflake", "bigquery")
"""One for each dialect. `clickhouse` and `databricks` are further ways to reach two of these."""


def on(*engines):
    """Runs a test on each engine. All but DuckDB are left to `make test-engines`."""
    cases = [
        pytest.param(engine, marks=[] if engine == "duckdb" else pytest.mark.engines)
        for engine in engines
    ]
    return pytest.mark.parametrize("engine", cases)


def plain_spec(metric="clicked", control="old", **data):
    """A conversion rate over WAREHOUSE_URL."""
    return {
        "data": {"connection": "${WAREHOUSE_URL}", "variant": "arm", **data},
        "variants": {"control": control},
        "metrics": {metric: {"type": "conversion"}},
    }
