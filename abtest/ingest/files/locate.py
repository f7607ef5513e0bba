"""From a source's `path` to plain files: globs expanded, archives unpacked."""

import glob
import gzip
import math
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO, Any, NamedTuple

from abtest.errors import KeyPath, refusal, suggest
from abtest.root import is_inside_root, refuse_outside_root
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import Source, source_key
from abtest.text import shown

MOST_UNPACKED_BYTES = 20 * 10**9
MOST_FILES = 10_000

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".psv", ".dat"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
}
_KNOWN = "CSV, TSV, Parquet, JSON, JSON Lines or xlsx, perhaps gzipped or zipped"
_NOT_DATA = re.compile(
    r"""(^|/)(
        \.[^./] | ~\$ | __MACOSX/ | (thumbs\.db|desktop\.ini)$
        | _(temporary|te?mp|staging|spark_metadata|checkpoints?|logs|impala_insert_staging)\b[^/=]*/
        | __magic[^/]*/ | _(success|failed|(common_)?metadata)$ | _(started|committed)_
        | (readme[^/.]*|licen[cs]e|notes|changelog)(\.txt)?$ | _?manifest(\.json)?$
    )
    | (\.(crc|tmp|inprogress|_copying_|md|rst|pdf|docx|png|py|sql|ipynb|ya?ml)|_\$folder\$)$""",
    re.IGNORECASE | re.VERBOSE,
)
"""What systems, unfinished jobs and people leave beside data files."""


class DataFile(NamedTuple):
    path: Path
    name: str
    """As the spec names it, so that messages do not depend on where the run is."""
    format: str
    variant: str | None = None
    sheet: str | None = None


class RemoteFiles(NamedTuple):
    """Large Parquet files elsewhere. Their paths are URLs, which only DuckDB opens."""

    files: list[DataFile]
    size: int
    register: Callable[[Any], None]
    """Lets a DuckDB connection read them."""


def local_bytes(loaded: LoadedSpec) -> float:
    """The size of the files that a spec reads. A database counts as infinite."""
    total = 0.0
    for name, source in loaded.spec.sources.items():
        key = (*source_key(name), "path")
        files = _matches(source, loaded.folders(key), key)
        total += math.inf if source.connection else sum(it.path.stat().st_size for it in files)
    return total


def locate(source: Source, folders: Sequence[Path], scratch: Path, key: KeyPath) -> list[DataFile]:
    unpacked = [_unpacked(file, scratch, key) for file in _matches(source, folders, key)]
    if source.sheet and any(file.format != "workbook" for file in unpacked):
        raise refusal("applies only to workbooks.", *key[:-1], "sheet")
    if isinstance(source.sheet, dict):
        sheets = source.sheet.items()
        return [file._replace(variant=v, sheet=sheet) for file in unpacked for v, sheet in sheets]
    return [file._replace(sheet=source.sheet) for file in unpacked]


def copied(file: DataFile, scratch: Path, key: KeyPath) -> DataFile:
    """A small file is copied sooner than a database is started that may read it where it is."""
    try:
        with file.path.open("rb") as stream:
            return file._replace(path=_copy(stream, scratch / file.path.name, file, key))
    except OSError as error:
        raise refusal(f"{file.name} cannot be read: {error.strerror}.", *key) from None


def _matches(source: Source, folders: Sequence[Path], key: KeyPath) -> list[DataFile]:
    by_variant = source.path if isinstance(source.path, dict) else {None: source.path or []}
    files: dict[Path, DataFile] = {}
    for variant, patterns in by_variant.items():
        for path, name in (found for it in patterns for found in _expand(it, folders, key)):
            refuse_outside_root(path, *key)
            earlier = files.setdefault(path.resolve(), DataFile(path.resolve(), name, "", variant))
            if earlier.variant != variant:
                raise refusal(f"{name} is given for two variants.", *key)
    if len(files) > MOST_FILES:
        raise refusal(f"matches more than {MOST_FILES:,} files, the limit.", *key)
    return list(files.values())


def _expand(pattern: str, folders: Sequence[Path], key: KeyPath) -> list[tuple[Path, str]]:
    if "://" in pattern:
        raise refusal("must be a local file. Download it first, or use `connection`.", *key)
    pattern = pattern.replace("\\", "/")
    # Outside the root, nothing may be listed or suggested either.
    permitted = [folder for folder in folders if is_inside_root(folder / pattern)]
    if not permitted:
        refuse_outside_root(folders[0] / pattern, *key)
    try:
        for folder in permitted:
            # A file that has this very name wins, so that d[1].csv does not mean d1.csv.
            if (folder / pattern).is_file():
                return [(folder / pattern, pattern)]
            inside = f"{glob.escape(pattern.rstrip('/'))}/**/*"
            search = inside if (folder / pattern).is_dir() else pattern
            names = sorted(glob.glob(search, root_dir=folder, recursive=True))  # noqa: PTH207
            # A folder that the spec spells out is wanted, whatever its name.
            spelt = re.split(r"[^/]*[*?[]", posixpath.normpath(search))[0]
            names = [Path(name).as_posix() for name in names]
            names = [name for name in names if is_data(name.removeprefix(spelt))]
            names = [name for name in names if (folder / name).is_file()]
            # A day with no events may leave a file with nothing in it.
            names = [name for name in names if (folder / name).stat().st_size > 4] or names
            if names:
                return [(folder / name, name) for name in names]
        beside = (permitted[0] / pattern).parent
        is_listed = is_inside_root(beside) and beside.is_dir()
        nearby = sorted(path.name for path in beside.iterdir()) if is_listed else []
    except OSError as error:
        raise refusal(f"{shown(pattern)} cannot be read: {error.strerror}.", *key) from None
    nearby = [name for name in nearby if _suffix(name) in (*_FORMATS, ".zip", ".gz")]
    hint = suggest(PurePosixPath(pattern).name, nearby, "data files there")
    raise refusal(f"no file matches {shown(pattern)}. Paths are relative to the spec. {hint}", *key)


def is_data(name: str) -> bool:
    return not _NOT_DATA.search(name.replace("\\", "/"))


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _unpacked(file: DataFile, scratch: Path, key: KeyPath) -> DataFile:
    path, inner = file.path, file.name
    try:
        if _suffix(inner) == ".gz":
            inner = inner[:-3]
            with gzip.open(path) as stream:
                path = _copy(stream, scratch / f"unpacked{_suffix(inner)}", file, key)
        elif _suffix(inner) == ".zip":
            with zipfile.ZipFile(path) as archive:
                inner = _only_member(archive, file, key)
                with archive.open(inner) as member:
                    path = _copy(member, scratch / f"unpacked{_suffix(inner)}", file, key)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise refusal(f"{file.name} cannot be unpacked: {reason}. Export it again.", *key) from None
    if _suffix(inner) not in (*_FORMATS, ""):
        raise refusal(f"{file.name} is not named like {_KNOWN}.", *key)
    return file._replace(path=path, format=_FORMATS.get(_suffix(inner), "csv"))


def _only_member(archive: zipfile.ZipFile, file: DataFile, key: KeyPath) -> str:
    names = [name for name in archive.namelist() if _suffix(name) in _FORMATS and is_data(name)]
    names = [name for name in names if _suffix(name) != ".txt"] or names
    if len(names) != 1:
        found = f"{len(names)} data files ({', '.join(names[:5])})" if names else "no data file"
        raise refusal(f"{file.name} holds {found}, and must hold one. Unpack it first.", *key)
    if archive.getinfo(names[0]).file_size > MOST_UNPACKED_BYTES:
        raise refusal(f"{file.name} unpacks to over 20 GB, the limit. Use Parquet.", *key)
    return names[0]


def _copy(stream: IO[bytes] | gzip.GzipFile, like: Path, file: DataFile, key: KeyPath) -> Path:
    chunks: Iterator[bytes] = iter(lambda: stream.read(2**22), b"")
    with NamedTemporaryFile(dir=like.parent, suffix=like.suffix, delete=False) as copy:
        for chunk in chunks:
            copy.write(chunk)
            if copy.tell() > MOST_UNPACKED_BYTES:
                raise refusal(f"{file.name} unpacks to over 20 GB, the limit. Use Parquet.", *key)
    return Path(copy.name)
