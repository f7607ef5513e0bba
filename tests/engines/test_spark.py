import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

import abtest
from tests.engines import servers
from tests.helpers import COMMAND, differences, findings, refusal, write

pytestmark = pytest.mark.engines

SLOW = "select cast(id % 2 as string) as arm, hash(id) % 3 = 0 as won from range(999999999999)"


@pytest.fixture
def url(spark_server, folder, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", spark_server[0])
    return spark_server[0]


def spec(**source):
    data = {"connection": "${WAREHOUSE_URL}", "variant": "arm", **source}
    keys = {"data": data, "variants": {"control": "0"}, "metrics": {"won": {"type": "conversion"}}}
    return write("experiments/test.yaml", yaml.safe_dump(keys))


@contextmanager
def slow_run(ui):
    spec(query=SLOW)
    with subprocess.Popen([*COMMAND, "run"], stderr=subprocess.PIPE, text=True) as process:
        servers.wait_until(lambda: servers.spark_jobs(ui))
        yield process


def test_a_file_per_variant(url, files):
    paths = {arm: str(files / "users.parquet") for arm in ("A", "B")}
    data = {"connection": "${WAREHOUSE_URL}", "path": paths}
    metrics = {"clicked": {"type": "conversion"}}
    result = abtest.run({"data": data, "variants": {"control": "A"}, "metrics": metrics})
    assert result.units == {"A": 1500, "B": 1500}


def test_a_query_cannot_read_files_by_path(url, files):
    message = refusal(spec(query=f"select * from parquet.`{files}/users.parquet`"))
    assert "TABLE_OR_VIEW_NOT_FOUND" in message


def test_a_missing_file_is_named(url):
    message = refusal(spec(path="data/absent.parquet"))
    assert "Path does not exist: data/absent.parquet" in message


@pytest.mark.parametrize("address", ["sc://127.0.0.1:{}/;token=sesame", "spark://127.0.0.1:{}"])
def test_unreachable_server(cli, monkeypatch, address):
    monkeypatch.setenv("WAREHOUSE_URL", address.format(servers.free_port()))
    status, text = cli("run", spec(table="users"))
    assert status == 1 and "cannot connect: Connection refused" in text and "sesame" not in text


def test_time_limit_cancels_the_job(url, spark_server):
    assert "ran for over 5s" in refusal(spec(query=SLOW, timeout="5s"))
    servers.wait_until(lambda: not servers.spark_jobs(spark_server[1]), 30)


def test_interrupt_cancels_the_job(url, spark_server):
    with slow_run(spark_server[1]) as process:
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].startswith("Interrupted")
    assert process.returncode == 130
    servers.wait_until(lambda: not servers.spark_jobs(spark_server[1]), 30)


def test_connection_lost_during_a_query(folder, monkeypatch):
    with servers.spark_connect() as (address, ui, server):
        monkeypatch.setenv("WAREHOUSE_URL", address)
        with slow_run(ui) as process:
            os.killpg(server.pid, signal.SIGKILL)
            errors = process.communicate(timeout=90)[1]
    assert process.returncode == 1 and "the connection was lost" in errors
    assert len(errors.splitlines()) == 1


def test_standalone_master_with_two_workers(spec_on, folder):
    expected = findings(abtest.run(spec_on("files", "events")))
    on_cluster = spec_on("files", "events")
    on_cluster["data"]["connection"] = "${CLUSTER}"
    write("experiments/test.yaml", yaml.safe_dump(on_cluster, sort_keys=False))
    with servers.spark_cluster(workers=2) as (master, workers):
        environment = os.environ | servers.SPARK_ENVIRONMENT | {"CLUSTER": master}
        subprocess.run([*COMMAND, "run"], env=environment, check=True)
        assert len(list(workers.glob("worker*/app-*/*/stderr"))) == 2
    found = findings(abtest.Result.from_json(Path("reports/test.json").read_text()))
    assert differences(found | {"spec_file": None}, expected, 1e-7) == []
    assert sorted(it.name for it in folder.iterdir()) == ["experiments", "reports"]
