"""Tells a source on S3, or a Delta or Iceberg table, from plain files. It imports no driver."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from abtest.engines.extras import import_extra
from abtest.engines.server import Budget
from abtest.errors import AbtestError, KeyPath, refusal
from abtest.ingest.files.locate import RemoteFiles
from abtest.ingest.files.parquet_scans import with_fields
from abtest.ingest.files.source import FileSource
from abtest.query.relation import Relation
from abtest.root import confined_to, is_inside_root
from abtest.spec.models import Source
from abtest.text import shown

S3 = re.compile("s3[an]?://", re.I)
TableFormat = Literal["Delta", "Iceberg"]
LOG_FOLDERS: dict[TableFormat, str] = {"Delta": "_delta_log", "Iceberg": "metadata"}
LOG_FILES: dict[TableFormat, re.Pattern[str]] = {
    "Delta": re.compile(r"\d{20}\..*"),
    "Iceberg": re.compile(r"v?(\d+)[^/]*\.metadata\.json(\.gz)?"),
}


class Dataset(NamedTuple):
    """Rows that DuckDB can register, and scan as often as it likes."""

    rows: Any
    label: str

    def relation(self, connection: Any, view: str) -> Relation:
        """Registers the rows with DuckDB under the name `view`."""
        connection.register(view, self.rows)
        columns = with_fields(view, "", "", lambda query: connection.execute(query).fetchall())
        return Relation(f"{view} AS source", self.label, columns)


class Downloaded(NamedTuple):
    """Copies of objects, to be read as any other files are."""

    source: Source
    folder: Path


def open_source(
    source: Source,
    folders: list[Path],
    as_files: Callable[[Source, list[Path] | RemoteFiles], FileSource],
    scratch: Path,
    budget: Budget,
    key: KeyPath,
) -> Dataset | FileSource:
    """`as_files` opens plain files beside some folders. `scratch` takes any copies."""
    lake = _open_lake(source, folders, scratch, budget, (*key, "path"))
    if isinstance(lake, Dataset):
        return lake
    if isinstance(lake, RemoteFiles):
        return as_files(source, lake)
    if lake:
        with confined_to(None):  # The copies are this run's own.
            return as_files(lake.source, [lake.folder])
    files = as_files(source, folders)
    if budget.left is not None:
        budget.spend(sum(path.stat().st_size for path in {file.path for file in files.files}))
    return files


def _open_lake(
    source: Source, folders: Sequence[Path], scratch: Path, budget: Budget, key: KeyPath
) -> Dataset | Downloaded | RemoteFiles | None:
    patterns = patterns_of(source)
    if any(map(S3.match, patterns)):
        s3 = import_extra("abtest.engines.s3", "lakes", key)
        return cast(
            Dataset | Downloaded | RemoteFiles, s3.open_objects(source, scratch, budget, key)
        )
    for pattern in patterns:
        if table := _local_table(pattern, folders):
            table_format, place = table
            refuse_part_of_table(table_format, place.rest, source, key)
            tables = import_extra("abtest.engines.lake_tables", "lakes", key)
            return cast(
                Dataset, tables.open_table(table_format, *place, pattern, scratch, budget, key)
            )
        _refuse_tables_inside(pattern, folders, key)
    return None


def patterns_of(source: Source) -> list[str]:
    if isinstance(source.path, dict):
        return [pattern for patterns in source.path.values() for pattern in patterns]
    return list(source.path or [])


class Place(NamedTuple):
    table: str
    rest: str
    """What the pattern names inside the table's folder."""


def places_of(pattern: str) -> list[Place]:
    """Each folder on the way to a pattern's first wildcard, innermost first."""
    parts = pattern.rstrip("/").split("/")
    wild = next((at for at, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    return [Place("/".join(parts[:at]), "/".join(parts[at:])) for at in range(wild, 0, -1)]


def refuse_part_of_table(
    table_format: TableFormat, rest: str, source: Source, key: KeyPath
) -> None:
    """Of an Iceberg table, a spec may also name one version's metadata file."""
    is_version = table_format == "Iceberg" and LOG_FILES["Iceberg"].fullmatch(
        rest.removeprefix("metadata/")
    )
    if rest and not is_version:
        raise old_files(table_format, rest, key)
    if isinstance(source.path, dict) or len(patterns_of(source)) > 1:
        raise refusal(f"can name only one {table_format} table, and nothing beside it.", *key)


def old_files(table_format: TableFormat, name: str, key: KeyPath) -> AbtestError:
    return refusal(
        f"{shown(name)} is inside a table in {table_format} format, whose files also hold deleted "
        "and replaced rows. Name the table's own folder, and choose rows with `where`.",
        *key,
    )


def _local_table(pattern: str, folders: Sequence[Path]) -> tuple[TableFormat, Place] | None:
    for folder in folders:
        for place in places_of(posixpath.normpath(pattern.replace("\\", "/"))):
            for table_format, log in LOG_FOLDERS.items():
                path = folder / place.table / log
                names = glob.iglob("*", root_dir=path) if is_inside_root(path) else ()  # noqa: PTH207
                if any(map(LOG_FILES[table_format].fullmatch, names)):
                    return table_format, Place(str(path.parent.resolve()), place.rest)
    return None


def _refuse_tables_inside(pattern: str, folders: Sequence[Path], key: KeyPath) -> None:
    """A folder or a glob may lead into tables that the spec does not name."""
    for folder in folders:
        # Unlike Path's methods, these raise nothing for a name that no file can have.
        if not is_inside_root(folder / pattern) or os.path.isfile(folder / pattern):  # noqa: PTH113
            continue
        is_folder = os.path.isdir(folder / pattern)  # noqa: PTH112
        search = f"{glob.escape(pattern)}/**/" if is_folder else pattern
        matches = glob.glob(search, root_dir=folder, recursive=True)  # noqa: PTH207
        for name in sorted({os.path.split(match)[0] for match in matches}):
            if table := _local_table(name, [folder]):
                raise old_files(table[0], name, key)
