"""Real servers on loopback, each with a temporary folder of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from tests.helpers import ROOT

PASSWORD = "correct-horse-battery"
PROGRAMS = Path(os.environ.get("ABTEST_TEST_PROGRAMS", ROOT / ".venv/programs"))
"""Where `make test-engines` installs Trino, MinIO and the emulators."""
# No library may look for a cloud's metadata, credentials or updates.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "NO_GCE_CHECK": "true",
    "MINIO_UPDATE": "off",
    "MINIO_CALLHOME_ENABLE": "off",
}
SPARK_ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def get(address):
    with build_opener(ProxyHandler({})).open(address) as response:
        return json.load(response)


def spark_jobs(ui):
    """Those that are running now."""
    applications = f"http://127.0.0.1:{ui}/api/v1/applications"
    return get(f"{applications}/{get(applications)[0]['id']}/jobs?status=running")


def _is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextmanager
def _running(command, folder, is_ready, stop=signal.SIGKILL, **options):
    log = folder / f"{free_port()}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        wait_until(lambda: process.poll() is not None or is_ready(log.read_text()))
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


def _unprivileged(folder):
    """PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    shutil.chown(folder, user="nobody")
    return {"user": "nobody"}


@contextmanager
def postgres():
    """Gives the superuser's URL."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    programs = Path(next(filter(None, found))).resolve().parent
    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        (folder / "password").write_text(PASSWORD)
        user = _unprivileged(folder)
        # A locale that sorts a before B, which our results must not depend on.
        options = "-U owner -A scram-sha-256 --pwfile password -E UTF8 --no-sync --locale C"
        options += " --locale-provider icu --icu-locale en"
        create = [programs / "initdb", "-D", "data", *options.split()]
        subprocess.run(create, cwd=folder, check=True, capture_output=True, **user)
        settings = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off -c timezone=Asia/Tokyo"
        start = [programs / "postgres", "-D", "data", *settings.split()]
        with _running(start, folder, lambda log: "ready to accept" in log, signal.SIGQUIT, **user):
            yield f"postgresql://owner:{PASSWORD}@127.0.0.1:{port}/postgres"


@contextmanager
def pgbouncer(url):
    """Gives the URL of a pooler that lends one server connection, a transaction at a time."""
    with TemporaryDirectory() as name:
        folder, port, behind = Path(name), free_port(), urlsplit(url).port
        (folder / "users.txt").write_text(f'"owner" "{PASSWORD}"\n')
        (folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={behind}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        command = [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", "pooler.ini"]
        with _running(command, folder, lambda log: "process up" in log, **_unprivileged(folder)):
            yield url.replace(f":{behind}/", f":{port}/")


def _spark(program):
    import pyspark

    return Path(pyspark.__file__).parent / "bin" / program


@contextmanager
def spark_connect(is_timed=False):
    """Gives the URL, the port of the web UI, and the process."""
    with TemporaryDirectory() as name:
        port, ui = free_port(), free_port()
        settings = {
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": port,
            "spark.ui.port": ui,
            "spark.local.dir": name,
            "spark.driver.memory": "4g",
            "spark.sql.shuffle.partitions": 4,
            "spark.sql.session.timeZone": "Asia/Tokyo",
        }
        if not is_timed:  # On a few rows, compiling takes longer than running.
            settings["spark.driver.extraJavaOptions"] = (
                "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m"
            )
            settings["spark.sql.shuffle.partitions"] = 2
        command = [_spark("spark-submit"), "--master", "local[2]"]
        command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        command += [it for key, value in settings.items() for it in ("--conf", f"{key}={value}")]
        environment = os.environ | SPARK_ENVIRONMENT
        with _running(command, Path(name), lambda _: _is_listening(port), env=environment) as it:
            yield f"sc://127.0.0.1:{port}", ui, it


@contextmanager
def spark_cluster(workers=2):
    """Gives a standalone master's URL, and the folder that holds each worker's own."""
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder, port = Path(name), free_port()
        environment = os.environ | SPARK_ENVIRONMENT | {"SPARK_LOCAL_DIRS": name}
        environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"

        def start(role, ready, *arguments):
            command = [_spark("spark-class"), f"org.apache.spark.deploy.{role.lower()}.{role}"]
            command += ["--host", "127.0.0.1", "--webui-port", str(free_port()), *arguments]
            stack.enter_context(_running(command, folder, lambda it: ready in it, env=environment))

        url = f"spark://127.0.0.1:{port}"
        start("Master", "ALIVE", "--port", str(port))
        for index in range(workers):
            work = str(folder / f"worker{index}")
            start("Worker", "Successfully registered", "-c", "1", "-m", "2g", "-d", work, url)
        yield url, folder


@contextmanager
def _listening(command, port, **environment):
    with TemporaryDirectory() as name:
        environment = os.environ | OFFLINE | environment
        command = [str(word) for word in command]
        with _running(
            command, Path(name), lambda _: _is_listening(port), env=environment
        ) as process:
            yield process


@contextmanager
def trino():
    """Gives the URL and the process. The catalog `hive` stores files, and `memory` does not."""
    home = PROGRAMS / "opt/trino-server"
    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        for made in ("etc/catalog", "plugin"):
            (folder / made).mkdir(parents=True)
        for plugin in ("memory", "hive", "tpch"):
            (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
            (folder / f"etc/catalog/{plugin}.properties").write_text(f"connector.name={plugin}\n")
        with (folder / "etc/catalog/hive.properties").open("a") as hive:
            hive.write(f"hive.metastore=file\nhive.metastore.catalog.dir=file://{folder}/hive\n")
            hive.write("hive.timestamp-precision=MICROSECONDS\n")
        (folder / "etc/config.properties").write_text(
            "node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
            f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\n"
        )
        command = [PROGRAMS / "bin/java", "-Xmx4g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1"]
        command += ["-XX:ReservedCodeCacheSize=512m", "-Djdk.attach.allowAttachSelf=true"]
        command += ["-Duser.timezone=Asia/Tokyo", "-Dconfig=etc/config.properties"]
        command += ["-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
        with _running(command, folder, lambda log: "SERVER STARTED" in log) as process:
            yield f"trino://tester@127.0.0.1:{port}/memory/default", process


@contextmanager
def minio():
    """Gives the environment in which AWS's libraries reach it."""
    port = free_port()
    command = [PROGRAMS / "bin/minio", "server", "data", "--address", f"127.0.0.1:{port}"]
    root = {"MINIO_ROOT_USER": "owner", "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_BROWSER": "off"}
    with TemporaryDirectory() as name:
        environment = os.environ | OFFLINE | root | {"HOME": name}
        with _running(command, Path(name), lambda log: "API:" in log, env=environment):
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": "owner",
                "AWS_SECRET_ACCESS_KEY": PASSWORD,
                "AWS_REGION": "us-east-1",
            }


@contextmanager
def _front(name, *arguments, python=sys.executable):
    port = free_port()
    command = [python, "-m", f"tests.engines.{name}", port, *arguments]
    with _listening(command, port, PYTHONPATH=str(ROOT), TZ="Asia/Tokyo") as process:
        yield port, process


@contextmanager
def clickhouse(folder):
    """Gives the URL and the process of ClickHouse's engine over a chDB folder, behind HTTP."""
    with _front("clickhouse_front", folder) as (port, process):
        yield f"clickhouse://owner:{PASSWORD}@127.0.0.1:{port}/default", process


@contextmanager
def databricks(spark_url):
    """Gives the URL and the process of Spark, behind the protocol of Databricks' driver."""
    with TemporaryDirectory() as name:
        certificate, key = f"{name}/certificate.pem", f"{name}/key.pem"
        request = (
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        )
        create = ["openssl", *request.split(), "-out", certificate, "-keyout", key]
        subprocess.run(create, check=True, capture_output=True)
        with _front("databricks_front", spark_url, certificate, key) as (port, process):
            options = f"http_path=/sql/1.0/warehouses/a&ca_cert={certificate}"
            yield f"databricks://token:{PASSWORD}@127.0.0.1:{port}?{options}", process


@contextmanager
def snowflake():
    """Gives an emulator's URL. It needs an older driver and sqlglot, and so a Python of its own."""
    with _front("snowflake_front", python=PROGRAMS / "emulators/bin/python") as (port, _):
        options = f"host=127.0.0.1&protocol=http&port={port}"
        yield f"snowflake://owner:{PASSWORD}@made-up/shop/public?{options}"


@contextmanager
def bigquery(folder):
    """Gives the address of Google's evaluator over a folder of Parquet, behind BigQuery's API."""
    with _front("bigquery_front", folder) as (port, _):
        yield f"http://127.0.0.1:{port}"
