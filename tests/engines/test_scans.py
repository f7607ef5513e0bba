"""How often a run reads each table, by the server's own counters."""

import pytest

import abtest
from abtest.engines.connect import connect
from abtest.engines.remote import Remote
from abtest.spec.loader import load
from tests.engines import warehouse
from tests.engines.helpers import on, plain_spec
from tests.engines.servers import wait_until

pytestmark = pytest.mark.engines

SAMPLE_ROWS = 500
"""The first rows show how text columns are spelt."""
# Numbers far from zero are summed again about their mean, and quartiles must be found before use.
READ_AGAIN = ("stored types", "a ramp")
ROWS_READ = "select relname, seq_tup_read from pg_stat_user_tables"
OTHER_SESSIONS = "select pid from pg_stat_activity where application_name like 'abtest%'"


@pytest.mark.parametrize("name", [name for name in warehouse.SPECS if name not in READ_AGAIN])
def test_postgres_reads_each_table_at_most_twice(spec_on, postgres_url, name):
    import psycopg

    spec = spec_on("postgres", name)
    sizes = {table: len(rows) for table, rows in warehouse.tables().items()}
    sources = [source["table"] for source in (spec["data"], *spec.get("tables", {}).values())]
    with psycopg.connect(postgres_url, autocommit=True) as admin:

        def rows_read():
            # A session hands in its counts as it ends.
            wait_until(lambda: not admin.execute(OTHER_SESSIONS).fetchall())
            return dict(admin.execute(ROWS_READ).fetchall())

        before = rows_read()
        abtest.run(spec)
        after = rows_read()
    assert after[sources[0]] - before[sources[0]] >= sizes[sources[0]]
    for table in sources:
        allowed = 2 * sizes[table] + min(SAMPLE_ROWS, sizes[table])
        assert after[table] - before[table] <= allowed * sources.count(table), table


@on("chdb", "snowflake", "bigquery")
def test_a_batch_is_one_statement(spec_on, monkeypatch, engine):
    statements, fetch = [], Remote.fetch
    monkeypatch.setattr(Remote, "fetch", lambda *call: statements.append(call[1]) or fetch(*call))
    abtest.run(spec_on(engine, "clusters"))
    scans = [text for text in statements if "users" in text.lower()]
    assert [text.endswith(f"LIMIT {SAMPLE_ROWS}") for text in scans] == [True, False, False]


def test_clickhouse_reads_a_table_once_for_a_batch(use):
    use("chdb")
    queries = [f"SELECT {total}(score) AS total FROM once" for total in ("SUM", "MIN", "MAX")]
    with connect(load(plain_spec(table="users"))) as engine:
        # Each reading of the table would draw other numbers.
        shared = {"once": "SELECT MAX(score + rand(`user`)) AS score FROM users"}
        totals = engine.fetch_together(shared, queries)
    assert totals[0] == totals[1] == totals[2]
