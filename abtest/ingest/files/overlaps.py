"""Exports that hold some of the same rows, which would then count twice.

Equal rows prove little, as a log has its retries and a coarse table its coincidences. Files overlap
when they share many more rows than either repeats, and share all that one has for those times.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from abtest.ingest.duckdb_dialect import DIALECT
from abtest.ingest.files.locate import DataFile
from abtest.ingest.files.scans import FILE_VARIANT, Fetch, path_list
from abtest.query.relation import LINES_PER_FILE, PLACE, Column
from abtest.text import fold

_ROW_ID = re.compile(r"(event|order|transaction|message|insert|payment|invoice|row)[ _-]?id|uuid")
_TIME = re.compile(r"(.*[ _])?(at|ts|time|timestamp|date|datetime|day)")
_JOB_OUTPUT = re.compile(r"(?:.*/)?part-\d+-(?:tid-\d+-)?([0-9a-f]{8}-[0-9a-f-]{27}).*")
_SAMPLED_BYTES = 2**20
_HEAD_BYTES, _BLOCK_BYTES = 2**17, 2**20
_HEAD_ROWS = 1000
_FEWEST_UNDATED = 5
_BEYOND_CHANCE = 10
"""Shared rows that count even where the other file has more, as when one ends in mid-day."""


class Section(NamedTuple):
    """A file, or one of several that were joined end to end."""

    first_place: int
    name: str


class _Span(NamedTuple):
    folder: str
    first: float
    last: float


def sections_of(names: Sequence[str], joins: Sequence[Sequence[int]]) -> list[Section]:
    return [
        Section(index * LINES_PER_FILE + line, f"{name} from line {line}" if line else name)
        for index, name in enumerate(names)
        for line in (0, *(joins[index] if joins else ()))
    ]


def time_column(columns: Sequence[Column], time: str | None) -> Column | None:
    named = [column for column in columns if fold(column.name) == fold(time or "")]
    stored = [column for column in columns if column.type in ("date", "timestamp", "instant")]
    likely = [column for column in columns if _TIME.fullmatch(fold(column.name))]
    return next(iter(named + stored + likely), None)


def overlap(
    query: str,
    columns: Sequence[Column],
    time: Column | None,
    sections: Sequence[Section],
    size: int,
    fetch: Fetch,
) -> tuple[str, str] | None:
    """The names of two sections that overlap. Of large files, a sample of the rows is compared."""
    cells = [column.sql for column in columns if column.type != "other"]
    has_row_id = any(_ROW_ID.fullmatch(fold(column.name)) for column in columns)
    if len(cells) < 2:
        return None
    row = ", ".join([*cells, FILE_VARIANT])
    section = f"{PLACE} // {LINES_PER_FILE}"
    if joins := [it.first_place for it in sections if it.first_place % LINES_PER_FILE]:
        section += f" + LEN(LIST_FILTER({joins}, LAMBDA start: start <= {PLACE}))"
    # With no time, one file must be a copy of part of the other, unless rows have ids.
    stamp = time.sql if time and time.sql in cells else f"HASH({row})" if has_row_id else "0"
    pairs = fetch(f"""
        WITH distinct_rows AS (
          SELECT {section} AS section, {stamp} AS stamp, COUNT(*) - 1 AS repeats, {row}
          FROM ({query}) WHERE HASH({row}) % {2 * (size // _SAMPLED_BYTES) + 1} = 0 GROUP BY ALL
        ), linked AS (
          SELECT section, stamp,
            COUNT(*) OVER (PARTITION BY section, stamp) AS at_stamp,
            SUM(repeats) OVER (PARTITION BY section) AS own_repeats,
            {row}
          FROM distinct_rows
        ), paired AS (
          SELECT section, stamp, at_stamp, LAG(section) OVER same_row AS earlier,
            LAG(at_stamp) OVER same_row AS earlier_at_stamp,
            own_repeats + LAG(own_repeats) OVER same_row AS repeats
          FROM linked WINDOW same_row AS (PARTITION BY {row} ORDER BY section)
        ), by_stamp AS (
          SELECT earlier, section, COUNT(*) AS shared, MAX(repeats) AS repeats,
            MIN(LEAST(at_stamp, earlier_at_stamp)) AS fewer,
            MIN(GREATEST(at_stamp, earlier_at_stamp)) AS more
          FROM paired WHERE earlier IS NOT NULL GROUP BY earlier, section, stamp
        )
        SELECT earlier, section FROM by_stamp GROUP BY earlier, section
        HAVING SUM(shared) >= {2 if time or has_row_id else _FEWEST_UNDATED}
          AND SUM(shared) > 10 * MAX(repeats) AND SUM(shared) >= 0.9 * SUM(fewer)
          AND SUM(shared) >= LEAST(0.9 * SUM(more), {_BEYOND_CHANCE})
        ORDER BY 1, 2 LIMIT 1""")
    return next(((sections[a].name, sections[b].name) for a, b in pairs), None)


def texts_may_overlap(paths: Sequence[Path]) -> bool:
    """Spares large files a second parse: exports in one order share early lines, or a first one."""
    heads = [_head_lines(path) for path in paths]
    if len(set().union(*heads)) < sum(len(set(lines)) for lines in heads):
        return True
    return any(
        lines and _holds(path, lines[0])
        for a, b in pairwise(zip(paths, heads, strict=True))
        for path, lines in ((a[0], b[1]), (b[0], a[1]))
    )


def parquet_may_overlap(files: Sequence[DataFile], time: Column | None, fetch: Fetch) -> bool:
    """Spares large files a scan: not if one job wrote them, or their folders or times differ."""
    jobs = {job and job[1] for job in (_JOB_OUTPUT.fullmatch(file.name) for file in files)}
    if len(jobs) == 1 and None not in jobs:
        return False
    paths = path_list([file.path for file in files])
    spans = _spans(paths, time, fetch) if time else []
    if spans and all(span.first is not None and span.last is not None for span in spans):
        crossing = [
            (a, b) for a, b in pairwise(spans) if a.folder == b.folder and b.first <= a.last
        ]
        if not crossing or not all(_are_level(*pair) for pair in crossing):
            return bool(crossing)
    # Shards of one table all span the same times. So do copies, but they also start alike.
    first_rows = f"read_parquet({paths}, union_by_name=true) WHERE file_row_number < {_HEAD_ROWS}"
    repeats = f"SELECT COUNT(*) - COUNT(DISTINCT HASH(*COLUMNS(*))) FROM {first_rows}"
    return bool(fetch(repeats)[0][0])


def _spans(paths: str, time: Column, fetch: Fetch) -> list[_Span]:
    """Of each file, from its own statistics, in order."""
    ends = ", ".join(
        f"{end}(COALESCE(EPOCH(TRY_CAST(stats_{end}_value AS TIMESTAMPTZ)), "
        f"TRY_CAST(stats_{end}_value AS DOUBLE)))"
        for end in ("min", "max")
    )
    spans = fetch(
        f"SELECT REGEXP_EXTRACT_ALL(file_name, '[^/=]+=[^/]*/')::VARCHAR, {ends} "
        f"FROM parquet_metadata({paths}) WHERE path_in_schema = {DIALECT.text(time.name)} "
        "GROUP BY file_name ORDER BY 1, 2"
    )
    return [_Span(*span) for span in spans]


def _are_level(a: _Span, b: _Span) -> bool:
    return max(b.first - a.first, abs(b.last - a.last)) <= (a.last - a.first) / 1000


def _head_lines(path: Path) -> list[bytes]:
    with path.open("rb") as file:
        return [line for line in file.read(_HEAD_BYTES).splitlines()[1:-1] if len(line) > 2]


def _holds(path: Path, line: bytes) -> bool:
    return any(line in block for block in _blocks(path))


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline(_BLOCK_BYTES)
