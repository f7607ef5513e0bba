"""Objects on S3. Large Parquet is read where it is, and anything else is copied here first."""

import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, cast

from fsspec.implementations.arrow import ArrowFSWrapper

from abtest.engines import lakes
from abtest.engines.lakes import S3, Dataset, Downloaded
from abtest.engines.server import Budget
from abtest.engines.stores import files_in, refusing, store_of
from abtest.errors import KeyPath, refusal
from abtest.ingest.files.locate import (
    MOST_FILES,
    MOST_UNPACKED_BYTES,
    DataFile,
    RemoteFiles,
    is_data,
)
from abtest.ingest.files.source import LARGE_BYTES
from abtest.spec.models import Source
from abtest.text import shown

_AT_ONCE = 8


def open_objects(
    source: Source, scratch: Path, budget: Budget, key: KeyPath
) -> Dataset | Downloaded | RemoteFiles:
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
        typed: Mapping[Any, list[str]] = (
            source.path if isinstance(source.path, dict) else {None: patterns}
        )
        by_variant = {
            variant: list({entry.path: entry for it in own for entry in matched[it]}.values())
            for variant, own in typed.items()
        }
        objects = [entry for entries in by_variant.values() for entry in entries]
        if len({entry.path for entry in objects}) < len(objects):
            raise refusal("gives one object for two variants.", *key)
        if len(objects) > MOST_FILES:
            raise refusal(f"matches more than {MOST_FILES:,} files, the limit.", *key)
        budget.spend(size := sum(entry.size for entry in objects))
        # DuckDB would take a name with any of *?[ for a glob.
        stays = all(re.fullmatch(r"[^*?[]*\.(parquet|pq)", entry.path, re.I) for entry in objects)
        if stays and size > LARGE_BYTES:
            return _in_place(store, by_variant, size)
        folder = _download(store, objects, scratch, key)
    paths = {variant: [escape(entry.path) for entry in own] for variant, own in by_variant.items()}
    return Downloaded(source.model_copy(update={"path": paths.get(None, paths)}), folder)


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
        message = "would be a download of over 20 GB, the limit. Use Parquet."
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


class _Url(str):
    """Stands for a Path, which would make one slash of the two."""

    parents = ()


class _OpenObject:
    """DuckDB's threads share one open file, and each seeks and then reads. So each has a place."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._places = stream, threading.local()

    def tell(self) -> int:
        return getattr(self._places, "offset", 0)

    def seek(self, offset: int) -> None:
        self._places.offset = offset

    def read(self, size: int) -> bytes:
        chunk: bytes = self._stream.read_at(size, self.tell())
        self.seek(self.tell() + len(chunk))
        return chunk

    def close(self) -> None:
        self._stream.close()


class _Reader(ArrowFSWrapper):  # type: ignore[misc]
    """Through this, DuckDB reads a row group at a time. Arrow's own scanner reads far ahead."""

    protocol = "abtest-s3"

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix(f"{cls.protocol}://")

    def open(self, path: str, *_: object, **__: object) -> _OpenObject:
        return _OpenObject(self.fs.open_input_file(self._strip_protocol(path)))

    def register(self, connection: Any) -> None:
        if not connection.filesystem_is_registered(self.protocol):
            connection.register_filesystem(self)


def _in_place(store: Any, by_variant: Mapping[str | None, Sequence[Any]], size: int) -> RemoteFiles:
    files = [
        DataFile(
            cast(Path, _Url(f"{_Reader.protocol}://{entry.path}")), entry.path, "parquet", variant
        )
        for variant, entries in by_variant.items()
        for entry in entries
    ]
    return RemoteFiles(files, size, _Reader(store).register)
