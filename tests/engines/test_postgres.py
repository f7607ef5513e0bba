import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import abtest
from abtest.engines.connect import connect
from abtest.spec.loader import load
from tests.engines.servers import PASSWORD, free_port, wait_until
from tests.helpers import COMMAND, refusal, write

pytestmark = pytest.mark.engines

SLOW = "select users.* from users, pg_sleep(60)"
SLEEPERS = "from pg_stat_activity where application_name = 'abtest' and wait_event = 'PgSleep'"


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
