"""Several scans of files as one SELECT, with their columns matched by name."""

import glob
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from abtest.ingest.duckdb_dialect import DIALECT
from abtest.query.relation import LINES_PER_FILE, PLACE, Column, Projection, Row, StoredType
from abtest.text import fold

Fetch = Callable[[str], list[Row]]
FILE_VARIANT = "file_variant"


@dataclass
class Scan:
    """Files that one call reads, as they have the same columns and the same variant."""

    call: str
    name: str
    variant: str | None
    columns: list[Column]
    place: str
    where: str = "TRUE"
    absent: dict[str, str] = field(default_factory=dict)


def united(scans: Sequence[Scan], aliases: Projection) -> tuple[str, list[Column]]:
    # A repeated name stays repeated, so that using it is an error and ignoring it is not.
    keyed = [dict(zip(_keys(scan), scan.columns, strict=True)) for scan in scans]
    columns = {}
    for key in dict.fromkeys(key for found in keyed for key in found):
        present = [found[key] for found in keyed if key in found]
        lacking = [scan.name for scan, found in zip(scans, keyed, strict=True) if key not in found]
        lacking += [scan.absent[key[0]] for scan in scans if key[0] in scan.absent]
        types = {column.type for column in present}
        stored = types.pop() if len(types) == 1 else _widest(types)
        alias = aliases.add(str(key), present[0].name)
        columns[key] = Column(
            present[0].name,
            alias,
            stored,
            absent_from=next(iter(lacking), None),
            number=f"stored_{alias}" if any(it.number for it in present) else None,
            is_single=all(it.is_single for it in present),
        )
    selects = []
    for scan, found in zip(scans, keyed, strict=True):
        cells = [
            f"{_converted(found[key], column.type) if key in found else 'NULL'} AS {column.sql}"
            for key, column in columns.items()
        ]
        cells += [
            f"{(key in found and found[key].number) or 'NULL::DOUBLE'} AS {column.number}"
            for key, column in columns.items()
            if column.number
        ]
        variant = DIALECT.text(scan.variant or "")
        cells += [f"{scan.place} AS {PLACE}", f"{variant} AS {FILE_VARIANT}"]
        selects.append(f"SELECT {', '.join(cells)} FROM {scan.call} WHERE {scan.where}")
    return "\nUNION ALL ".join(selects), [column for column in columns.values() if column.name]


def file_place(indices: list[int]) -> str:
    return f"CAST({by_file([str(index * LINES_PER_FILE) for index in indices])} AS BIGINT)"


def by_file(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"[{', '.join(values)}][CAST(file_index AS INT) + 1]"


def path_list(paths: Sequence[Path]) -> str:
    return f"[{', '.join(DIALECT.text(glob.escape(str(path))) for path in paths)}]"


def _keys(scan: Scan) -> list[tuple[str, int]]:
    seen: Counter[str] = Counter()
    keys = []
    for name in (fold(column.name) for column in scan.columns):
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys


def _widest(types: set[StoredType]) -> StoredType:
    return "float" if types <= {"integer", "float", "decimal", "boolean"} else "text"


def _converted(column: Column, stored: StoredType) -> str:
    if column.type == stored:
        return column.sql
    return DIALECT.double(column.sql) if stored == "float" else DIALECT.to_text(column.sql)
