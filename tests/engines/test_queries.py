import pytest

from abtest import AbtestError
from abtest.engines.queries import source_sql
from abtest.ingest.duckdb_dialect import DIALECT
from abtest.spec.models import Source


def checked(flavour, query):
    return source_sql(Source(query=query), DIALECT, flavour, ("data",))[0]


@pytest.mark.parametrize(
    ("flavour", "query"),
    [
        ("clickhouse", "select a from t array join splitByChar(',', b) as c"),
        ("clickhouse", "select dictGet('d', 'a', x) from t final prewhere d in (yesterday())"),
        ("clickhouse", "select * from t where (a, b) in tuple(1, 2) limit 1 by user"),
        ("snowflake", "select p:a.b::string from t, lateral flatten(input => x) qualify a = 1"),
        ("bigquery", "select (select value.n from unnest(params)) as n from `p-1.d.events_*`"),
        ("trino", "select * from t cross join unnest(a) as u(x)"),
        ("databricks", "select p:a.b from t where secret = 1"),
    ],
)
def test_an_ordinary_query_is_sent_as_written(flavour, query):
    assert query in checked(flavour, query)


@pytest.mark.parametrize(
    ("flavour", "query"),
    [
        ("clickhouse", "select * from executable('a', 'CSV', 'x String')"),
        ("snowflake", "select system$abort_session(1)"),
        ("bigquery", "select * from external_query('a', 'b')"),
        ("trino", "select * from table(pg.system.query(query => 'delete from x'))"),
        ("databricks", "select * from read_files('/a')"),
        ("databricks", "select secret('a', 'b')"),
        ("databricks", "select '${env:HOME}'"),
    ],
)
def test_a_query_that_reaches_beyond_tables_is_refused(flavour, query):
    with pytest.raises(AbtestError, match="cannot "):
        checked(flavour, query)
