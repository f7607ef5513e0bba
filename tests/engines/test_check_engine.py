import pytest

from abtest.ingest.duckdb_dialect import DuckDialect
from tests.engines.helpers import ENGINES, on, plain_spec
from tests.engines.servers import PASSWORD
from tests.helpers import refusal


@on(*ENGINES, "clickhouse", "databricks")
def test_an_engine_agrees(use, cli, engine):
    status, text = cli("check-engine", use(engine))
    assert status == 0, text
    assert "FAILED" not in text and PASSWORD not in text


def test_each_function_that_disagrees_is_named(use, cli, monkeypatch):
    use("duckdb")
    monkeypatch.setattr(DuckDialect, "length", lambda _, text: f"STRLEN({text})")
    monkeypatch.setattr(DuckDialect, "left", lambda _, text, count: f"NO_SUCH({text})")
    status, text = cli("check-engine", "${WAREHOUSE_URL}")
    assert status == 1 and "length gave 3.0, not 2." in text and "left: " in text


@pytest.mark.engines
def test_an_analysis_that_disagrees_is_named(cli, monkeypatch):
    monkeypatch.setattr(
        "abtest.engines.clickhouse.ClickHouseDialect.percentile",
        lambda _, values, level: f"avg({values})",
    )
    status, text = cli("check-engine", "chdb://")
    assert status == 1 and "FAILED rates, means and ratios" in text and "metrics.spend." in text


@pytest.mark.engines
def test_a_run_on_a_service_is_refused_if_a_probe_disagrees(use, monkeypatch):
    use("snowflake")
    monkeypatch.setattr("abtest.engines.snowflake.SnowflakeDialect.length", lambda _, text: "7")
    assert "length gave 7.0, not 2." in refusal(plain_spec(table="users"))


@pytest.mark.parametrize("connection", ["mysql://me:sesame@127.0.0.1/db", "", "${NOT_SET_HERE}"])
def test_a_bad_connection_is_explained(cli, connection):
    status, text = cli("check-engine", connection)
    assert status == 1 and text.startswith("CONNECTION: ") and "sesame" not in text
