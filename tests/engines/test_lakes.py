"""Objects on a real S3 server, and Delta and Iceberg tables that their own libraries wrote."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import zlib
from datetime import UTC, date, datetime
from pathlib import Path
from uuid import uuid4

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from pyarrow import fs

import abtest
from abtest.engines.connect import connect
from abtest.root import confined_to
from abtest.spec.loader import load
from tests.engines import servers, warehouse
from tests.helpers import COMMAND, differences, findings, refusal, write

pytestmark = pytest.mark.engines

OLD = pa.table({"id": range(400), "arm": ["A", "B"] * 200, "spend": [1000.0] * 400})
NEW = pa.table({"id": range(100), "arm": ["A", "B"] * 50, "spend": [float(n) for n in range(100)]})


@pytest.fixture(scope="module")
def minio():
    with servers.minio() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        address = environment["AWS_ENDPOINT_URL"]
        store = fs.S3FileSystem(endpoint_override=address, allow_bucket_creation=True)
        store.create_dir("lake")
        yield store, environment


@pytest.fixture
def bucket(minio, folder, monkeypatch):
    """Puts an object under a prefix of this test's own, and gives its URL."""
    for module in ("engines.s3", "ingest.files.source"):  # So that Parquet is not downloaded.
        monkeypatch.setattr(f"abtest.{module}.LARGE_BYTES", 0)
    prefix = f"lake/{uuid4().hex}"

    def put(name, content=None, **options):
        if isinstance(content, pa.Table):
            pyarrow.parquet.write_table(content, f"{prefix}/{name}", filesystem=minio[0], **options)
        elif content is not None:
            with minio[0].open_output_stream(f"{prefix}/{name}", compression=None) as stream:
                stream.write(content)
        return f"s3://{prefix}/{name}"

    return put


@pytest.fixture(params=["local", "s3"])
def place(request, folder):
    """Gives the location for a table of some name."""
    return (
        request.getfixturevalue("bucket")
        if request.param == "s3"
        else lambda name: str(folder / name)
    )


def delta(location, table, **options):
    import deltalake

    plain = {"AWS_ALLOW_HTTP": "true"} if location.startswith("s3") else None
    deltalake.write_deltalake(location, table, storage_options=plain, **options)
    return deltalake.DeltaTable(location, storage_options=plain)


def iceberg(location, table):
    from pyiceberg.catalog.sql import SqlCatalog

    address = {"s3.endpoint": os.environ.get("AWS_ENDPOINT_URL"), "s3.region": "us-east-1"}
    catalog = SqlCatalog("test", uri=f"sqlite:///{uuid4().hex}.db", **address)
    catalog.create_namespace("shop")
    made = catalog.create_table("shop.rows", table.schema, location)
    made.append(table)
    return made


def spec(path, value="spend", **data):
    return {
        "data": {"path": path, "variant": "arm", **data},
        "variants": {"control": "A"},
        "metrics": {"spend": {"type": "mean", "value": value}},
    }


def summary(*arguments, **data):
    """The control's units and mean."""
    result = abtest.run(spec(*arguments, **data))
    return result.units["A"], result.metrics["spend"].groups["A"].value


@pytest.mark.parametrize("kind", ["parquet", "delta", "iceberg"])
@pytest.mark.parametrize("name", warehouse.SPECS)
def test_results_agree(spec_on, bucket, kind, name):
    keys, tables = spec_on("files", name), warehouse.tables()
    expected = findings(abtest.run(keys))
    for index, source in enumerate([keys["data"], *keys.get("tables", {}).values()]):
        table = tables[Path(source["path"]).stem]
        source["path"] = (
            bucket(f"{index}.parquet", table) if kind == "parquet" else bucket(str(index))
        )
        if kind != "parquet":
            {"delta": delta, "iceberg": iceberg}[kind](source["path"], table)
    assert differences(findings(abtest.run(keys)), expected, 1e-7) == []


def test_a_delta_table_is_read_at_its_current_version(place):
    delta(place("t"), OLD, partition_by=["arm"])
    delta(place("t"), NEW, mode="overwrite").delete("id >= 50")
    assert summary(place("t")) == (25, 24)


def test_an_iceberg_table_is_read_at_its_current_version(place):
    table = iceberg(place("t"), OLD)
    earlier = table.metadata_location
    table.overwrite(NEW)
    table.delete("id >= 50")
    assert summary(place("t")) == (25, 24)
    assert summary(earlier) == (200, 1000)


def test_rows_under_a_deletion_vector_are_not_read(folder):
    delta("t", NEW, configuration={"delta.enableDeletionVectors": "true"})
    lines = Path(f"t/_delta_log/{0:020}.json").read_text().splitlines()
    [added] = [action["add"] for action in map(json.loads, lines) if "add" in action]
    # As the protocol has it: a magic number, and one Roaring bitmap of one array of rows 50 to 99.
    bitmap = struct.pack("<IQIIIHHI50H", 1681511377, 1, 0, 12346, 1, 0, 49, 16, *range(50, 100))
    framed = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    write("t/deletion_vector_00000000-0000-0000-0000-000000000000.bin", framed)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 50}
    actions = [{"remove": {"path": added["path"], "dataChange": True}}]
    actions.append({"add": added | {"deletionVector": vector}})
    write(f"t/_delta_log/{1:020}.json", "\n".join(map(json.dumps, actions)))
    assert summary("t", where="arm <> 'C'") == (25, 24)


def test_iceberg_columns_that_swapped_names_keep_their_cells(folder):
    table = iceberg(str(folder / "t"), NEW.append_column("other", pa.array([5.0] * 100)))
    for old, new in (("spend", "spare"), ("other", "spend"), ("spare", "other")):
        table.update_schema().rename_column(old, new).commit()
    assert summary("t", "other") == (50, 49)


def test_an_iceberg_table_that_was_moved_is_read_where_it_is(folder):
    iceberg((folder / "before").as_uri(), NEW)
    Path("before").rename("after")
    assert summary("after") == (50, 49)


def test_iceberg_metadata_that_leaves_a_doubt_is_refused(folder):
    iceberg(str(folder / "anew"), OLD).append(OLD)
    iceberg(str(folder / "anew"), NEW)
    newest = Path(iceberg(str(folder / "failed"), NEW).metadata_location)
    shutil.copy(newest, newest.with_name(f"00001-{uuid4()}.metadata.json"))
    for table in ("anew", "failed"):
        assert "which version is current" in refusal(spec(table))


@pytest.mark.parametrize("path", ["all/t/**/*.parquet", "all/*/**/*.parquet", "all"])
@pytest.mark.parametrize("make", [delta, iceberg])
def test_a_table_is_never_read_as_its_files(place, make, path):
    make(place("all/t"), NEW)
    assert "deleted and replaced rows" in refusal(spec(place(path)))


def test_a_root_confines_a_table(folder):
    delta("repo/inside", NEW)
    delta("outside", NEW)
    with confined_to(Path("repo")):
        assert summary("repo/inside") == (50, 49)
        assert "--root" in refusal(spec("outside"))
        log = Path(f"repo/inside/_delta_log/{0:020}.json")
        log.write_text(log.read_text().replace('"path":"', '"path":"../../outside/'))
        assert "files outside its folder" in refusal(spec("repo/inside"))


def test_text_objects_are_read_as_local_files_are(bucket):
    rows = "arm;spend\n" + "A;1,5\nB;2,5\nA;2,5\nB;1,5\n" * 10
    bucket("x/a[1].csv", rows.encode("utf-16"))
    bucket("x/deeper/b.csv.gz", gzip.compress(rows.encode()))
    bucket("x/_SUCCESS", b"{}")
    with confined_to(Path()):
        assert summary(bucket("x")) == (40, 2)
    assert summary(bucket("x/*.csv")) == (20, 2)
    assert summary(bucket("x/**/*.gz")) == (20, 2)


def test_an_object_for_each_variant(bucket):
    paths = {arm: bucket(f"{arm}.parquet", NEW.select(["spend"])) for arm in "AB"}
    assert abtest.run(spec(paths) | {"data": {"path": paths}}).units == {"A": 100, "B": 100}


def test_folders_are_columns_and_spark_times_are_instants(bucket):
    at = pa.array([datetime(2026, 3, 1, 23, 30, tzinfo=UTC)] * 100)
    for day, table in ((date(2026, 3, 1), NEW), (date(2026, 3, 2), OLD.slice(0, 100))):
        bucket(
            f"x/day={day}/0.parquet",
            table.append_column("at", at),
            use_deprecated_int96_timestamps=True,
        )
    keys = spec(bucket("x"), where="day = '2026-03-01'", time="at")
    keys["plan"] = {"start": "2026-03-02", "end": "2026-03-02", "timezone": "Europe/Berlin"}
    assert abtest.run(keys).units == {"A": 50, "B": 50}


def test_specs_of_one_run_read_large_objects(bucket):
    random = np.random.default_rng(0)
    rows = pa.table({"arm": ["A", "B"] * 200_000, "spend": random.random(400_000)})
    for name in "ab":
        write(f"experiments/{name}.yaml", json.dumps(spec(bucket("x/0.parquet", rows))))
    subprocess.run([*COMMAND, "run"], check=True, capture_output=True)
    assert json.loads(Path("reports/b.json").read_text())["units"] == {"A": 200_000, "B": 200_000}


def test_threads_that_share_an_object_each_read_their_own_bytes(bucket, minio):
    from abtest.engines.s3 import _Reader

    numbers = np.random.default_rng(0).integers(0, 1000, 200_000)
    path = bucket("t.parquet", pa.table({"n": numbers}), row_group_size=5000)
    for _ in range(20):
        with duckdb.connect(config={"threads": 8, "async_threads": 0}) as connection:
            _Reader(minio[0]).register(connection)
            total = connection.execute(f"SELECT SUM(n) FROM read_parquet('abtest-{path}')")
            assert total.fetchall() == [(numbers.sum(),)]


def test_an_object_that_goes_during_a_run_is_refused(bucket, minio):
    path = bucket("t.parquet", NEW)
    with connect(load(spec(path))) as engine:
        minio[0].delete_file(path.removeprefix("s3://"))
        with pytest.raises(abtest.AbtestError, match="cannot be read"):
            engine.fetch(f"SELECT MAX(COLUMNS(*)) FROM {engine.relations['data'].sql}")


def test_a_column_that_one_object_lacks_is_refused(bucket):
    bucket("x/0.parquet", NEW)
    bucket("x/1.parquet", OLD.select(["id", "arm"]))
    assert 'has no column "spend"' in refusal(spec(bucket("x")))


@pytest.mark.parametrize("kind", ["parquet", "delta", "iceberg", "local"])
def test_max_bytes(bucket, kind):
    path = {"parquet": bucket("t.parquet", NEW), "local": "t.parquet"}.get(kind, bucket("t"))
    pyarrow.parquet.write_table(NEW, "t.parquet")
    if make := {"delta": delta, "iceberg": iceberg}.get(kind):
        make(path, NEW)
    assert refusal(spec(path, max_bytes=100)).startswith("data.max_bytes: ")
    assert summary(path, max_bytes="1MB") == (50, 49)


def test_what_cannot_be_reached_is_explained(bucket, monkeypatch):
    path = bucket("t.parquet", NEW)
    assert "no object matches" in refusal(spec(bucket("absent")))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-sesame")
    message = refusal(spec(path))
    assert "Check the AWS_ variables" in message and "sesame" not in message
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{servers.free_port()}")
    assert "cannot be read" in refusal(spec(path))
