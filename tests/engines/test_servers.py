"""What each engine on a server does about limits, failures and secrets."""

import os
import signal
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml

import abtest
from abtest.engines.connect import connect
from abtest.spec.loader import load
from tests.engines import servers
from tests.engines.helpers import on, plain_spec
from tests.engines.servers import PASSWORD, free_port, get, wait_until
from tests.helpers import COMMAND, refusal, write

pytestmark = pytest.mark.engines

SLOW = {
    "clickhouse": "select max(sipHash64(number)) as arm, true as clicked from numbers(1e15)",
    "trino": "select max(comment) as arm, true as clicked from tpch.sf100000.orders",
    "databricks": "select max(hash(id)) as arm, true as clicked from range(999999999999)",
}
SLOW["chdb"] = SLOW["clickhouse"]


def saved(**data):
    return write("experiments/test.yaml", yaml.safe_dump(plain_spec(**data)))


@pytest.fixture
def running(request):
    """Gives the tags of the slow queries that an engine is running now."""

    def ask(engine):
        if engine == "databricks":
            return servers.spark_jobs(request.getfixturevalue("spark_server")[1])
        if engine == "trino":
            live = "SELECT source FROM system.runtime.queries WHERE state = 'RUNNING'"
            cursor = request.getfixturevalue("trino_server")[1]
            return cursor.execute(f"{live} AND query LIKE '%sf100' || '000%'").fetchall()
        with connect(load(plain_spec(table="users"))) as opened:
            live = "SELECT Settings['log_comment'] FROM system.processes"
            return opened.fetch(f"{live} WHERE query LIKE '%sip' || 'Hash%' AND elapsed > 0.3")

    return ask


@contextmanager
def slow_run(engine, running):
    saved(query=SLOW[engine])
    with subprocess.Popen([*COMMAND, "run"], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: running(engine))
            yield process
        finally:
            process.kill()


@on("chdb", "clickhouse", "trino", "snowflake", "bigquery", "databricks")
def test_a_long_reply_is_read_whole(use, engine):
    use(engine)
    with connect(load(plain_spec(table="orders"))) as opened:
        rows = opened.fetch(f"SELECT 1 AS one FROM {opened.relations['data'].sql}")
    assert rows == [(1,)] * 6000


@on("clickhouse", "trino", "snowflake", "bigquery", "databricks")
def test_a_missing_table_keeps_the_last_report_and_every_secret(use, cli, engine):
    use(engine)
    outputs = [cli("run", saved(table="users")), cli("run", saved(table="absent"))]
    assert [status for status, _ in outputs] == [0, 1]
    assert "refused the query" in outputs[1][1] and "absent" in outputs[1][1].lower()
    kept = abtest.Result.from_json(Path("reports/test.json").read_text())
    assert sum(kept.units.values()) == 1500 and kept.out_of_date
    texts = [text for _, text in outputs] + [it.read_text() for it in Path("reports").glob("*.*")]
    assert not any(PASSWORD in text or "127.0.0.1" in text for text in texts)


@on("clickhouse", "databricks")
def test_a_wrong_password(use, monkeypatch, engine):
    monkeypatch.setenv("WAREHOUSE_URL", use(engine).replace(PASSWORD, "wrong-sesame"))
    message = refusal(plain_spec(table="users"))
    assert "cannot connect" in message and "sesame" not in message


@pytest.mark.parametrize(
    "url",
    [
        "clickhouse://me:sesame@127.0.0.1:{}/shop",
        "trino://me:sesame@127.0.0.1:{}/shop",
        "trino://127.0.0.1:{}?access_token=sesame",
        "databricks://token:sesame@127.0.0.1:{}?http_path=/a",
        "snowflake://me:sesame@made-up?host=127.0.0.1&protocol=http&port={}",
    ],
)
def test_an_unreachable_server(monkeypatch, url):
    monkeypatch.setenv("WAREHOUSE_URL", url.format(free_port()))
    message = refusal(plain_spec(table="users"))
    assert "cannot connect" in message and "sesame" not in message and "127.0" not in message


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("clickhouse://127.0.0.1:9000", "HTTP port"),
        ("clickhouse://127.0.0.1?readonly=0", 'parameter "readonly"'),
        ("trino://me:ses/ame@127.0.0.1", "Percent-encode"),
        ("trino://me:sesame@127.0.0.1?secure=false", "without TLS"),
        ("databricks://127.0.0.1?http_path=/a", "must be like"),
        ("chdb://absent", "there is no folder"),
    ],
)
def test_a_bad_url_is_explained(folder, monkeypatch, url, message):
    monkeypatch.setenv("WAREHOUSE_URL", url)
    assert message in refusal(plain_spec(table="users"))


@on(*SLOW)
def test_the_time_limit_cancels_the_query(use, running, engine):
    use(engine)
    seconds = 20 if engine == "databricks" else 5  # The probes come first, and must finish.
    assert f"ran for over {seconds}s" in refusal(
        plain_spec(query=SLOW[engine], timeout=f"{seconds}s")
    )
    wait_until(lambda: not running(engine), 30)


@on("clickhouse", "trino", "databricks")
def test_an_interrupt_cancels_the_query(use, folder, running, engine):
    use(engine)
    with slow_run(engine, running) as process:
        assert engine != "clickhouse" or running(engine)[0][0].startswith("abtest test ")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].startswith("Interrupted")
    wait_until(lambda: not running(engine), 30)


def test_a_connection_lost_during_a_query(chdb_copy, folder, running, monkeypatch):
    with servers.clickhouse(chdb_copy()) as (url, server):
        monkeypatch.setenv("WAREHOUSE_URL", url)
        with slow_run("clickhouse", running) as process:
            server.kill()
            errors = process.communicate(timeout=60)[1]
    assert "the connection was lost" in errors and len(errors.splitlines()) == 1


@pytest.mark.parametrize("engine", ["postgres", "chdb", "clickhouse", "trino", "bigquery"])
def test_max_bytes(use, engine):
    use(engine)
    on_files = "select c2 as arm, c8 as clicked from hive.shop.users"
    source = {"query": on_files} if engine == "trino" else {"table": "users"}
    assert refusal(plain_spec(max_bytes=500, **source)).startswith("data.max_bytes: ")
    assert sum(abtest.run(plain_spec(max_bytes="1GB", **source)).units.values()) == 1500


def test_max_bytes_counts_all_the_queries_of_a_run(use):
    use("bigquery")
    with connect(load(plain_spec(table="users", max_bytes="25MB"))) as engine:
        counting = "SELECT COUNT(*) AS n FROM `users`"  # Each is billed as 10 MB.
        assert engine.fetch(counting) == engine.fetch(counting) == [(1500,)]
        with pytest.raises(abtest.AbtestError, match="max_bytes"):
            engine.fetch(counting)


def test_too_many_stages_for_trino_is_explained(use):
    use("trino")
    counts = " UNION ALL ".join(
        f"SELECT MAX(visits + {n}) FROM users GROUP BY arm" for n in range(90)
    )
    opening = connect(load(plain_spec(table="users")))
    with opening as engine, pytest.raises(abtest.AbtestError, match="in another spec"):
        engine.fetch(counts)


def test_bigquery_explains_missing_credentials(folder, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", "bigquery://made-up/shop")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "absent.json")
    monkeypatch.delenv("BIGQUERY_EMULATOR_HOST", raising=False)
    assert "cannot connect: File absent.json was not found" in refusal(plain_spec(table="users"))


def test_bigquery_jobs_have_a_label_and_a_time_limit(use):
    use("bigquery")
    abtest.run(plain_spec(table="users", timeout="2min") | {"name": "Checkout_2"})
    job = get(f"{os.environ['BIGQUERY_EMULATOR_HOST']}/jobs")[-1]["configuration"]
    assert (job["labels"], int(job["jobTimeoutMs"])) == ({"abtest": "checkout_2"}, 120_000)


@pytest.mark.parametrize("form", ["key file", "key", "token"])
def test_snowflake_signs_in_without_a_password(use, folder, monkeypatch, form):
    url = use("snowflake").replace(f":{PASSWORD}", "")
    create = "openssl genpkey -algorithm RSA -aes256 -pass pass:sesame -out locked.p8"
    subprocess.run(create.split(), check=True, capture_output=True)
    key = subprocess.check_output(create.split()[:4], stderr=subprocess.DEVNULL, text=True)
    secret = {
        "key file": "private_key_file=locked.p8&private_key_file_pwd=sesame",
        "key": f"private_key={''.join(key.splitlines()[1:-1])}",
        "token": "token=sesame",
    }
    monkeypatch.setenv("WAREHOUSE_URL", f"{url}&{secret[form]}")
    with connect(load(plain_spec(table="users") | {"name": "checkout"})):
        sent = get(f"http://127.0.0.1:{url.rpartition('=')[2]}/sign-ins")[-1]
    assert sent["AUTHENTICATOR"] == (
        "PROGRAMMATIC_ACCESS_TOKEN" if form == "token" else "SNOWFLAKE_JWT"
    )
    session = sent["SESSION_PARAMETERS"]
    assert session["QUERY_TAG"] == "abtest checkout"
    assert str(session["CLIENT_TELEMETRY_ENABLED"]).lower() == "false"


def test_databricks_signs_in_as_a_service_principal(use, monkeypatch):
    url = use("databricks").replace(f"token:{PASSWORD}", "client:sesame")
    monkeypatch.setenv("WAREHOUSE_URL", url)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", url.partition("ca_cert=")[2])
    with connect(load(plain_spec(table="orders"))) as engine:
        types = [column.type for column in engine.relations["data"].columns]
    assert types == ["integer", "timestamp", "float", "text"]


@on("chdb", "clickhouse")
def test_clickhouse_is_read_only(use, engine):
    use(engine)
    opening = connect(load(plain_spec(table="users")))
    with opening as opened, pytest.raises(abtest.AbtestError, match="readonly"):
        opened.fetch("CREATE TABLE copied ENGINE = Memory AS SELECT 1")


@pytest.mark.parametrize(
    "source",
    [
        {"table": '"private.csv"'},
        {"query": "select * from `private.csv`"},
        {"query": "select * from 'priv*.csv'"},
        {"query": "select * from file('private.csv')"},
        {"query": "select *, file('private.csv') as clicked from users"},
        {"query": "select * from users where arm in file('private.csv')"},
        {"query": "select * from users where arm in (`private.csv`)"},
        {"query": "select * from users where arm in private.csv"},
        {"query": "select * from users settings join_use_nulls = 0"},
    ],
    ids=str,
)
def test_chdb_reads_only_its_tables(use, folder, source):
    use("chdb")
    write("private.csv", "arm\nold\n")
    message = refusal(plain_spec(**source))
    assert any(
        words in message for words in ("names a file", "cannot call", "SETTINGS", "Database")
    )


def test_ordinary_clickhouse_queries_are_let_through(use):
    use("chdb")
    query = """
        with paid as (select buyer from orders where status in ('paid', 'a/b'))
        select arm, user in paid or joined in (toDate('2026-03-22')) as clicked, 1 as `a/b`
        from default.users where user in (select number from numbers(1000))
    """
    assert sum(abtest.run(plain_spec(query=query)).units.values()) == 1000


def test_rows_that_clickhouse_has_replaced_do_not_count(folder):
    import chdb

    with closing(chdb.connect("store")) as session:
        columns = "id UInt64, arm String, clicked Bool"
        session.query(f"CREATE TABLE seen ({columns}) ENGINE = ReplacingMergeTree ORDER BY id")
        session.query("SYSTEM STOP MERGES")
        session.query("ALTER TABLE seen MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0")
        for clicked in ("true", "number < 20"):
            arm = "['old', 'new'][number % 2 + 1]"
            session.query(f"INSERT INTO seen SELECT number, {arm}, {clicked} FROM numbers(100)")
    for name in "abcdefghijkl":  # Enough for a run to use several processes.
        keys = plain_spec(connection="chdb://../store", table="seen")
        write(f"experiments/{name}.yaml", yaml.safe_dump(keys))
    subprocess.run([*COMMAND, "run"], check=True, capture_output=True)
    result = abtest.Result.from_json(Path("reports/l.json").read_text())
    assert result.units["old"] == 50 and result.metrics["clicked"].groups["old"].value == 0.2
