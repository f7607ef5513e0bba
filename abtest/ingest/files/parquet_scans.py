"""Parquet files, with their structs' fields and their folders' names as columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from abtest.ingest.duckdb_dialect import DIALECT, stored_column
from abtest.ingest.files.clues import Clues
from abtest.ingest.files.locate import DataFile
from abtest.ingest.files.scans import Fetch, Scan, by_file, file_place, path_list
from abtest.ingest.files.totals import Totals
from abtest.query.relation import LINES_PER_FILE, Column
from abtest.text import fold

_SUMMARY_ROWS = 1000


def parquet_scans(every_file: Sequence[DataFile], fetch: Fetch) -> list[Scan]:
    groups: dict[str | None, list[int]] = defaultdict(list)
    for index, file in enumerate(every_file):
        groups[file.variant].append(index)
    scans = []
    for variant, indices in groups.items():
        files = [every_file[index] for index in indices]
        paths = path_list([file.path for file in files])
        call = f"read_parquet({paths}, union_by_name=true, hive_partitioning=false)"
        columns = with_fields(call, "", "", fetch)
        if any(column.type == "timestamp" for column in columns):
            columns = _with_instants(columns, paths, fetch)
        every = [fold(column.name) for column in columns if column.sql.count('"."') == 0]
        columns += _partition_columns(files, {fold(column.name) for column in columns})
        scan = Scan(call, files[0].name, variant, columns, file_place(indices))
        if len(files) > 1:
            listed = f"SELECT file_name, LIST(name) FROM parquet_schema({paths}) GROUP BY 1"
            held = {Path(path): set(map(fold, names)) for path, names in fetch(listed)}
            scan.absent = {
                n: it.name for it in files for n in every if n not in held[Path(it.path)]
            }
        scans.append(scan)
    return scans


def leave_out_totals(scan: Scan, clues: Clues, fetch: Fetch) -> int:
    """How many there were. Only a short table is looked at, as only a summary has totals."""
    row = f"file_index * {LINES_PER_FILE} + file_row_number"
    cells = [f"COALESCE({DIALECT.to_text(column.sql)}, '')" for column in scan.columns]
    fetched = fetch(f"SELECT {row}, {', '.join(cells)} FROM {scan.call} LIMIT {_SUMMARY_ROWS + 1}")
    if len(fetched) > _SUMMARY_ROWS:
        return 0
    totals = Totals([column.name for column in scan.columns], clues)
    rows = list(totals.watch((place % LINES_PER_FILE + 1, cells) for place, *cells in fetched))
    if places := [str(fetched[position][0]) for position in totals.among(rows)]:
        scan.where = f"{row} NOT IN ({', '.join(places)})"
    return len(places)


def with_fields(call: str, name: str, sql: str, fetch: Fetch) -> list[Column]:
    """The columns under a prefix, with each struct's fields joined by dots, as in JSON."""
    columns = []
    for own, type_name, *_ in fetch(f"DESCRIBE SELECT {sql}* FROM {call}"):
        quoted = sql + DIALECT.quote(own)
        columns.append(stored_column(name + own, type_name, quoted))
        if not name and type_name.startswith("STRUCT(") and type_name.endswith(")"):
            columns += with_fields(call, f"{own}.", f"{quoted}.", fetch)
    return columns


def _with_instants(columns: list[Column], paths: str, fetch: Fetch) -> list[Column]:
    """Spark and Hive store times in UTC as INT96, which has no way to say so."""
    stored = f"SELECT DISTINCT name FROM parquet_schema({paths}) WHERE type = 'INT96'"
    names = tuple(DIALECT.quote(name) for (name,) in fetch(stored))
    return [
        column._replace(type="instant")
        if column.type == "timestamp" and column.sql.endswith(names)
        else column
        for column in columns
    ]


def _partition_columns(files: Sequence[DataFile], taken: set[str]) -> list[Column]:
    """Folders named like day=2026-03-01 give a column, but never replace one that files hold."""
    found = [dict(re.findall(r"([^/=]+)=([^/]*)/", file.name)) for file in files]
    columns = []
    for name in found[0]:
        if fold(name) not in taken and all(name in it for it in found):
            value = by_file([DIALECT.text(unquote(it[name])) for it in found])
            columns.append(Column(name, f"NULLIF({value}, '__HIVE_DEFAULT_PARTITION__')", "text"))
    return columns
