import math
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import abtest
from abtest.engines.connect import connect
from abtest.spec.loader import load
from tests.engines.servers import PASSWORD, free_port, pgbouncer, wait_until
from tests.helpers import COMMAND, refusal, write

pytestmark = pytest.mark.engines

SLOW = "select users.* from users, pg_sleep(60)"
SLEEPERS = "from pg_stat_activity where application_name = 'abtest test' and wait_event = 'PgSleep'"


@pytest.fixture
def admin(postgres_url, folder, monkeypatch):
    import psycopg

    monkeypatch.setenv("WAREHOUSE_URL", postgres_url)
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


def spec(source="table: users"):
    return write(
        "experiments/test.yaml",
        f"""
        data:
          connection: ${{WAREHOUSE_URL}}
          variant: arm
          {source}
        variants: {{control: old}}
        metrics:
          clicked: {{type: conversion}}
        """,
    )


def sleepers(admin):
    return admin.execute(f"select count(*) {SLEEPERS}").fetchone()[0]


@contextmanager
def slow_run(admin):
    spec(f"query: {SLOW}")
    with subprocess.Popen([*COMMAND, "run"], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: sleepers(admin), 30)
        yield process


def test_secrets_are_in_no_output(admin, cli, postgres_url):
    outputs = [cli("run", spec()), cli("sql", spec())]
    assert [status for status, _ in outputs] == [0, 0]
    texts = [text for _, text in outputs] + [it.read_text() for it in Path("reports").iterdir()]
    assert not any(PASSWORD in text or "127.0.0.1" in text for text in texts)


@pytest.mark.parametrize(
    ("password", "reason"),
    [("wrong-password", "password authentication failed"), ("wrong%zz", "Percent-encode")],
)
def test_wrong_password(admin, cli, postgres_url, monkeypatch, password, reason):
    monkeypatch.setenv("WAREHOUSE_URL", postgres_url.replace(PASSWORD, password))
    status, text = cli("run", spec())
    assert status == 1 and reason in text and "test.yaml:2: data.connection" in text
    assert password not in text + Path("reports/index.md").read_text()


def test_unreachable_server_spares_reports_and_other_specs(admin, cli, monkeypatch):
    cli("run", spec())
    earlier = abtest.Result.from_json(Path("reports/test.json").read_text())
    write("experiments/users.csv", "arm,won\n" + "A,0\nA,1\nB,0\nB,1\n" * 20)
    other = "data: {path: users.csv, variant: arm}\nvariants: {control: A}\n"
    write("experiments/z.yaml", other + "metrics: {won: {type: conversion}}")
    monkeypatch.setenv("WAREHOUSE_URL", f"postgresql://owner@127.0.0.1:{free_port()}/postgres")
    status, text = cli("run")
    assert status == 1 and "cannot connect: Connection refused" in text
    kept = abtest.Result.from_json(Path("reports/test.json").read_text())
    assert kept.metrics == earlier.metrics and kept.out_of_date
    assert Path("reports/z.html").exists()


def test_a_function_that_writes_is_stopped_by_the_server(admin):
    admin.execute("create table log (at timestamp)")
    admin.execute(
        "create function note() returns int language sql "
        "as 'insert into log values (now()) returning 1'"
    )
    assert "read-only transaction" in refusal(spec("query: select *, note() from users"))
    assert admin.execute("select count(*) from log").fetchone() == (0,)


def test_one_statement_at_a_time_in_one_snapshot(admin):
    admin.execute("create table growing as select * from users")
    with connect(load(spec("table: growing"))) as engine:
        admin.execute("insert into growing select * from users")
        assert engine.fetch("select count(*) from growing") == [(1500,)]
        with pytest.raises(abtest.AbtestError, match="multiple commands"):
            engine.fetch("select 1; commit; drop table growing")


def test_the_documented_role_is_enough(admin, postgres_url, monkeypatch):
    admin.execute(f"create role reader login password '{PASSWORD}'")
    admin.execute("grant select on users to reader")
    admin.execute("revoke temporary on database postgres from public")
    monkeypatch.setenv("WAREHOUSE_URL", postgres_url.replace("owner", "reader"))
    assert sum(abtest.run(spec()).units.values()) == 1500
    assert "permission denied for table orders" in refusal(spec("table: orders"))


def test_more_sums_than_postgres_has_columns(admin):
    metrics = {f"m{it}": {"type": "mean", "value": f"score + {it}"} for it in range(480)}
    for metric in metrics.values():
        metric["covariates"] = ["visits"]
    data = {"connection": "${WAREHOUSE_URL}", "table": "users", "variant": "arm"}
    result = abtest.run({"data": data, "variants": {"control": "old"}, "metrics": metrics})
    first, last = (result.metrics[it].groups["old"] for it in ("m0", "m479"))
    assert (last.value, last.sd) == pytest.approx((first.value + 479, first.sd))


def test_time_limit(admin):
    assert "ran for over 1s" in refusal(spec(f"query: {SLOW}\n          timeout: 1s"))
    assert not sleepers(admin)


def test_connection_lost_during_a_query(admin):
    with slow_run(admin) as process:
        admin.execute(f"select pg_terminate_backend(pid) {SLEEPERS}")
        assert "the connection was lost" in process.communicate(timeout=30)[1]
    assert process.returncode == 1


def test_interrupt_cancels_the_query(admin):
    with slow_run(admin) as process:
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].startswith("Interrupted")
    assert process.returncode == 130 and not sleepers(admin)


def test_runs_share_a_pooler_in_transaction_mode(admin, postgres_url, monkeypatch):
    import psycopg

    with pgbouncer(postgres_url) as pooled:
        monkeypatch.setenv("WAREHOUSE_URL", pooled)
        assert [sum(abtest.run(spec()).units.values()) for _ in range(3)] == [1500] * 3
        with psycopg.connect(pooled) as next_client:
            left = "select count(*), current_setting('jit') from pg_prepared_statements"
            assert next_client.execute(left).fetchone() == (0, "on")


def test_an_unknown_parameter_is_named(admin, postgres_url, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", f"{postgres_url}?pgbouncer=true")
    message = refusal(spec())
    assert 'parameter "pgbouncer"' in message and "password" not in message


def test_a_long_name_that_the_server_cuts_short_stays_hidden(admin, postgres_url, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", postgres_url.removesuffix("postgres") + "sesame" * 20)
    message = refusal(spec())
    assert "does not exist" in message and "sesame" not in message


@pytest.mark.parametrize("stored", ["date", "timestamp", "timestamptz"])
@pytest.mark.parametrize("never", ["infinity", "-infinity"])
def test_an_infinite_time_is_refused_by_its_column(admin, stored, never):
    at = f"cast(case when \"user\" = 7 then '{never}' else exposed end as {stored})"
    message = refusal(spec(f"query: select *, {at} as seen from users\n          time: seen"))
    assert 'column "seen" is not a date or time (1 row)' in message


@pytest.mark.parametrize(("odd", "message"), [("NaN", "is empty"), ("Infinity", "not a finite")])
def test_a_numeric_that_is_no_number_is_refused(admin, odd, message):
    value = f"case when \"user\" = 7 then '{odd}' else cast(price as numeric) end"
    query = f"select arm, {value} as paid from users"
    data = {"connection": "${WAREHOUSE_URL}", "query": query, "variant": "arm"}
    keys = {"variants": {"control": "old"}, "metrics": {"paid": {"type": "mean"}}}
    assert message in refusal({"data": data, **keys})


def test_queries_fetched_together_keep_their_cells_and_share_a_scan(admin):
    odd = "1/3::float8, 2::float8, 'inf'::float8, '-inf'::float8, 5e-324::float8, 0::float8"
    queries = [
        f"SELECT {odd}, 'NaN', '', '12', TRUE, FALSE, NULL::int, 9007199254740993, 0.5",
        "SELECT arm AS answer, SUM(visits), SUM(score) FROM once GROUP BY 1",
        "WITH nobody AS (SELECT arm FROM once WHERE visits < 0) SELECT * FROM nobody",
        f"SELECT {', '.join(f'MAX(score) + {n}' for n in range(1600))} FROM once",
    ]
    shared = {"once": "SELECT * FROM users"}
    scans = "SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'users'"
    with connect(load(spec())) as engine:
        *together, [[nan]] = engine.fetch_together(shared, [*queries, "SELECT 'NaN'::float8"])
        assert engine.fetch(scans) == [(1,)] and math.isnan(nan)
        apart = [engine.fetch_together(shared, [query])[0] for query in queries]
    assert repr(list(map(sorted, together))) == repr(list(map(sorted, apart)))
