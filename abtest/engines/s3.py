"""Objects on S3. Parquet is read where it is, and other formats are copied here first."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import dataset

from abtest.engines import lakes
from abtest.engines.lakes import S3, Dataset, Downloaded
from abtest.engines.server import Budget
from abtest.engines.stores import files_in, refusing, store_of
from abtest.errors import KeyPath, refusal
from abtest.ingest.files.locate import MOST_FILES, MOST_UNPACKED_BYTES, is_data
from abtest.spec.models import Source
from abtest.text import shown

_AT_ONCE = 8


def open_objects(
    source: Source, scratch: Path, budget: Budget, key: KeyPath
) -> Dataset | Downloaded:
    patterns = lakes.patterns_of(source)
    if not all(map(S3.match, patterns)):
        raise refusal("mixes s3:// with local files. Use one or the other.", *key)
    label = ", ".join(patterns)
    with refusing(label, key):
        store, _ = store_of(patterns[0])
        matched = {}
        for pattern in patterns:
            path = S3.sub("", pattern, count=1)
            if table := _table_around(store, path):
                from abtest.engines.lake_tables import open_table

                table_format, place = table
                lakes.refuse_part_of_table(table_format, place.rest, source, key)
                return open_table(
                    table_format, f"s3://{place.table}", place.rest, label, scratch, budget, key
                )
            matched[pattern] = _matches(store, path, key)
        objects = list(
            {entry.path: entry for entries in matched.values() for entry in entries}.values()
        )
        if len(objects) > MOST_FILES:
            raise refusal(f"matches more than {MOST_FILES:,} files, the limit.", *key)
        budget.spend(sum(entry.size for entry in objects))
        is_parquet = all(entry.extension.lower() in ("parquet", "pq") for entry in objects)
        stays = is_parquet and not isinstance(source.path, dict)
        if stays and (rows := _parquet(store, [entry.path for entry in objects])) is not None:
            return Dataset(rows, label, is_ordered=True)
        folder = _download(store, objects, scratch, key)

    def local(typed: Sequence[str]) -> list[str]:
        return [escape(entry.path) for pattern in typed for entry in matched[pattern]]

    by_variant = source.path if isinstance(source.path, dict) else {}
    paths = {variant: local(typed) for variant, typed in by_variant.items()} or local(patterns)
    return Downloaded(source.model_copy(update={"path": paths}), folder)


def _table_around(store: Any, path: str) -> tuple[lakes.TableFormat, lakes.Place] | None:
    for place in lakes.places_of(path):
        for table_format, log in lakes.LOG_FOLDERS.items():
            try:
                names = [entry.base_name for entry in files_in(store, f"{place.table}/{log}")]
            except OSError as error:
                if "ACCESS_DENIED" in str(error):  # A role may be confined to what the spec names.
                    continue
                raise
            if any(map(lakes.LOG_FILES[table_format].fullmatch, names)):
                return table_format, place
    return None


def _matches(store: Any, pattern: str, key: KeyPath) -> list[Any]:
    """An object of this very name, what is in a folder of this name, or what a glob matches."""
    if (named := store.get_file_info(pattern.rstrip("/"))).is_file:
        return [named]
    if not (places := lakes.places_of(pattern)):
        raise refusal("needs a bucket's whole name, as in s3://bucket/folder.", *key)
    folder, wanted = places[0]
    inside = {
        entry.path.removeprefix(f"{folder}/"): entry for entry in files_in(store, folder, True)
    }
    names = [name for name in inside if not wanted or _is_match(name.split("/"), wanted.split("/"))]
    for table_format, log in lakes.LOG_FOLDERS.items():
        is_log = re.compile(rf"(.*/){log}/{lakes.LOG_FILES[table_format].pattern}").fullmatch
        tables = tuple({found[1] for found in map(is_log, inside) if found})
        if old := next((name for name in names if name.startswith(tables)), None):
            raise lakes.old_files(table_format, old, key)
    if not (objects := [inside[name] for name in names if is_data(name) and inside[name].size]):
        raise refusal(f"no object matches {shown(f's3://{pattern}')}.", *key)
    return objects


def _is_match(names: list[str], patterns: list[str]) -> bool:
    """As in a local glob, only ** crosses folders."""
    if not names or not patterns:
        return names == patterns
    if patterns[0] == "**":
        return (
            len(patterns) == 1 or _is_match(names, patterns[1:]) or _is_match(names[1:], patterns)
        )
    return fnmatchcase(names[0], patterns[0]) and _is_match(names[1:], patterns[1:])


def _download(store: Any, objects: Sequence[Any], scratch: Path, key: KeyPath) -> Path:
    if sum(entry.size for entry in objects) > MOST_UNPACKED_BYTES:
        message = "would be a download of over 20 GB, the limit. Use Parquet files of one schema."
        raise refusal(message, *key)
    folder = Path(mkdtemp(dir=scratch))

    def copy(entry: Any) -> None:
        target = (folder / entry.path).resolve()
        if not target.is_relative_to(folder.resolve()):
            raise refusal(f"matches {shown(entry.path)}, which is no file's name.", *key)
        target.parent.mkdir(parents=True, exist_ok=True)
        with store.open_input_file(entry.path) as stream:
            stream.download(str(target))

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(copy, objects))
    return folder


def _parquet(store: Any, paths: Sequence[str]) -> Any:
    """None if the files' columns differ, which only the reader of local files can sort out."""
    parquet = dataset.ParquetFileFormat(
        read_options=dataset.ParquetReadOptions(coerce_int96_timestamp_unit="us"),
        default_fragment_scan_options=dataset.ParquetFragmentScanOptions(pre_buffer=False),
    )
    folders = _partition_columns(paths)
    fragments = [parquet.make_fragment(path, store) for path in paths]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        schemas = list(pool.map(_schema, fragments))
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException:
        return None
    if any(len(own) < len(schema) for own in schemas):
        return None
    held = {name.lower() for name in schema.names}
    folders = {name: values for name, values in folders.items() if name.lower() not in held}
    partitions = []
    for index in range(len(paths)):
        partition = dataset.scalar(True)
        for name, values in folders.items():
            column = dataset.field(name)
            partition &= column == values[index] if values[index].is_valid else column.is_null()
        partitions.append(partition)
    schema = pa.schema([*schema, *((name, values.type) for name, values in folders.items())])
    return dataset.FileSystemDataset.from_paths(paths, schema, parquet, store, partitions)


def _schema(fragment: Any) -> Any:
    """Spark and Hive store times in UTC as INT96, which has no way to say so."""
    instants = {
        column.path for column in fragment.metadata.schema if column.physical_type == "INT96"
    }
    return pa.schema(
        field.with_type(pa.timestamp("us", "UTC")) if field.name in instants else field
        for field in fragment.physical_schema
    )


def _partition_columns(paths: Sequence[str]) -> dict[str, Any]:
    """From folders named like day=2026-03-01. As dates, they let a scan skip whole folders."""
    by_path = [dict(re.findall(r"([^/=]+)=([^/]*)/", path)) for path in paths]
    columns = {}
    for name in by_path[0]:
        if all(name in folders for folders in by_path):
            texts = [unquote(folders[name]) for folders in by_path]
            cells = [None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts]
            columns[name] = pa.array(cells, pa.string())
            with suppress(pa.ArrowInvalid):
                columns[name] = columns[name].cast(pa.date32())
    return columns
