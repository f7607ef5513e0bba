"""The current version of a Delta or Iceberg table."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet
from pyarrow import dataset, fs

from abtest.engines.extras import import_extra
from abtest.engines.lakes import LOG_FILES, S3, Dataset, TableFormat
from abtest.engines.server import Budget
from abtest.engines.stores import endpoint, files_in, refusing, store_of
from abtest.errors import AbtestError, KeyPath, refusal
from abtest.root import ROOT, refuse_outside_root


def open_table(
    table_format: TableFormat,
    location: str,
    version: str,
    label: str,
    scratch: Path,
    budget: Budget,
    key: KeyPath,
) -> Dataset:
    """`version` is an Iceberg metadata file's path inside the table, if the spec names one."""
    if ROOT.get() and not S3.match(location):
        for path in Path(location).rglob("*"):
            refuse_outside_root(path, *key)
    with refusing(label, key):
        if table_format == "Delta":
            rows = _delta(location, scratch, budget, key)
        else:
            rows = _iceberg(location, version, scratch, budget, key)
    return Dataset(rows, label)


def _delta(location: str, scratch: Path, budget: Budget, key: KeyPath) -> Any:
    deltalake = import_extra("deltalake", "lakes", key)
    store, path = store_of(location)
    options = {}
    if S3.match(location):
        options["AWS_REGION"] = store.region
        if address := endpoint():
            is_plain = str(address.startswith("http:")).lower()
            options |= {"AWS_ENDPOINT_URL": address, "AWS_ALLOW_HTTP": is_plain}
    table = deltalake.DeltaTable(location, storage_options=options or None)
    files = pa.table(table.get_add_actions())
    for name in files["path"].to_pylist():
        if re.match(r"/|\w+:/", unquote(name)) or ".." in unquote(name).split("/"):
            raise _elsewhere(key)
    budget.spend(sum(files["size_bytes"].to_pylist()))
    try:
        return table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(path, store))
    except deltalake.exceptions.DeltaProtocolError:
        # With deletion vectors or renamed columns, the files alone do not give the rows.
        reader = pa.RecordBatchReader.from_stream(table.scan())
        return _copied(reader, reader.schema, scratch)


def _iceberg(location: str, version: str, scratch: Path, budget: Budget, key: KeyPath) -> Any:
    arrow_io = import_extra("pyiceberg.io.pyarrow", "lakes", key)
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.table import StaticTable

    store, folder = store_of(location)
    metadata = _metadata(store, f"{folder}/{version}" if version else _newest(store, folder, key))

    def inside(recorded: str) -> str:
        """Paths are recorded whole, so a table that was copied or moved still has its old ones."""
        name = posixpath.normpath(_bare(recorded)).removeprefix(_bare(metadata.location) + "/")
        if name == posixpath.normpath(_bare(recorded)):
            raise _elsewhere(key)
        return f"{folder}/{name}"

    files = arrow_io.PyArrowFileIO()
    files.new_input = lambda recorded: arrow_io.PyArrowFile(recorded, inside(recorded), store)
    table = StaticTable(("table",), metadata, location, files, NoopCatalog("none"))
    tasks = list(table.scan().plan_files())
    budget.spend(sum(task.file.file_size_in_bytes for task in tasks))
    schema = arrow_io.schema_to_pyarrow(table.schema(), include_field_ids=False)
    # Otherwise a column's name in a file may not be its name now, or some rows are deleted.
    is_as_written = (
        len(metadata.schemas) == 1
        and not metadata.name_mapping()
        and all(re.fullmatch(r"[A-Za-z_]\w*", name, re.A) for name in schema.names)
        and all(task.file.file_format == "PARQUET" and not task.delete_files for task in tasks)
    )
    if is_as_written:
        paths = [inside(task.file.file_path) for task in tasks]
        return dataset.FileSystemDataset.from_paths(
            paths, schema, dataset.ParquetFileFormat(), store
        )
    scan = arrow_io.ArrowScan(metadata, files, table.schema(), table.scan().row_filter)
    # A file at a time, as PyIceberg holds in memory all that it is given.
    batches = (batch for task in tasks for batch in scan.to_record_batches([task]))
    return _copied(batches, schema, scratch)


def _metadata(store: Any, path: str) -> Any:
    from pyiceberg.io.pyarrow import PyArrowFile
    from pyiceberg.serializers import FromInputFile

    return FromInputFile.table_metadata(PyArrowFile(path, path, store))


def _newest(store: Any, folder: str, key: KeyPath) -> str:
    """Only a catalog knows for sure which version is current, so any sign of doubt is refused."""
    by_number: dict[int, list[Any]] = {}
    for entry in files_in(store, f"{folder}/metadata"):
        if name := LOG_FILES["Iceberg"].fullmatch(entry.base_name):
            by_number.setdefault(int(name[1]), []).append(entry)
    highest = by_number[max(by_number)]
    last_written = max(
        (entry for same in by_number.values() for entry in same), key=lambda entry: entry.mtime_ns
    )
    # A failed commit leaves two files of one number. A table that was made anew starts again at 0.
    suspects = {entry.path for entry in (*highest, *by_number[min(by_number)], last_written)}
    if len(highest) > 1 or len({_metadata(store, path).table_uuid for path in suspects}) > 1:
        raise refusal(
            "holds Iceberg metadata that does not show which version is current. Name the "
            "metadata file that its catalog gives, or read the table through Trino or Spark.",
            *key,
        )
    return str(highest[0].path)


def _bare(location: str) -> str:
    return re.sub(r"^(\w\w+:)?/*", "", location).rstrip("/")


def _elsewhere(key: KeyPath) -> AbtestError:
    return refusal(
        "is a table with files outside its folder. Read it through Trino or Spark.", *key
    )


def _copied(batches: Iterable[Any], schema: Any, scratch: Path) -> Any:
    """A reader gives its rows once, so they are kept as Parquet."""
    path = Path(mkdtemp(dir=scratch)) / "rows.parquet"
    # Arrow cannot yet filter the view types, which a scan's conditions would need.
    plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
    schema = pa.schema(pa.field(field.name, plain.get(field.type, field.type)) for field in schema)
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))
    return dataset.dataset(path)
