from abtest.engines.connect import connect
from abtest.engines.probes import disagreements
from abtest.spec.loader import load
from tests.engines.helpers import on, plain_spec


@on(
    "duckdb",
    "postgres",
    "spark",
    "chdb",
    "clickhouse",
    "trino",
    "snowflake",
    "bigquery",
    "databricks",
)
def test_every_probe_agrees(use, engine):
    use(engine)
    with connect(load(plain_spec(query="select 1 as arm"))) as opened:
        assert not "\n".join(disagreements(opened))
