"""How DuckDB reads CSV, JSON and tidied files, with nothing left for it to guess."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from abtest.ingest.duckdb_dialect import DIALECT
from abtest.ingest.files.locate import DataFile
from abtest.ingest.files.parts import Part
from abtest.ingest.files.scans import Fetch, Scan, file_place, path_list
from abtest.ingest.spellings import TOTAL, TOTAL_INITIALS
from abtest.query.relation import Column, when
from abtest.text import fold

_PINNED = "auto_detect=false, hive_partitioning=false, compression='none'"
_MOST_KEYS = 50_000
_MOST_COLUMNS = 1000
_MOST_REPEATS = 500
"""Of a group, within what a regular expression allows."""


def text_scans(
    parts: Sequence[Part],
    files: Sequence[DataFile],
    wanted: frozenset[str],
    numbers: frozenset[str],
) -> list[Scan]:
    """Columns are text, except for `numbers`, where any other cell is then an error."""
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, (part, file) in enumerate(zip(parts, files, strict=True)):
        groups[part.format, part.names, part.delimiter, part.quoted, file.variant].append(index)
    scans = []
    for indices in groups.values():
        alike, file = [parts[index] for index in indices], files[indices[0]]
        paths, part = path_list([it.path for it in alike]), alike[0]
        is_loose = any(it.has_loose_numbers for it in alike)
        parsed = frozenset() if is_loose else numbers
        kinds = ["DOUBLE" if fold(name) in parsed else "VARCHAR" for name in part.names]
        place, where = file_place(indices), "TRUE"
        if part.format == "tidy":
            (call, columns), place = _tidy(paths, alike, kinds), "place"
        elif part.format == "csv":
            call, columns = _csv(paths, part, kinds)
            where = _stopping_at_odd_rows(alike, kinds, wanted)
            if part.quoted and any(it.has_open_quotes for it in alike):
                where += f" AND {_stopping_at_stray_quotes(part, kinds)}"
        else:
            call, columns = _json(paths, part, kinds)
        if is_loose:
            columns = [_as_number(it) if fold(it.name) in numbers else it for it in columns]
        scans.append(Scan(call, file.name, file.variant, columns, place, where))
    return scans


def with_keys(part: Part, fetch: Fetch) -> Part | None:
    """With every key of any row, as a rare one may come late. None unless the rows are flat."""
    objects = f"read_json_objects({path_list([part.path])}, format='auto', ignore_errors=true)"
    # Only a row with a bracket inside can be nested, and only such rows pay for a closer look.
    structure = "CASE WHEN json LIKE '%{%{%' OR json LIKE '%[%' THEN JSON_STRUCTURE(json) END"
    keys = f"SELECT DISTINCT UNNEST(JSON_KEYS(json)), {structure} FROM {objects}"
    found = fetch(f"{keys} LIMIT {_MOST_KEYS}")
    values = (value for _, shape in found if shape for value in json.loads(shape).values())
    if len(found) == _MOST_KEYS or not all(isinstance(value, str) for value in values):
        return None
    names = {name for name, _ in found}
    distinct = len(set(map(fold, names))) == len(names) and all(names)
    return (
        part._replace(names=tuple(sorted(names)))
        if 0 < len(names) <= _MOST_COLUMNS and distinct
        else None
    )


def _as_number(column: Column) -> Column:
    """Fails at a cell that is no plain number, as the file's reader would but for 1_2."""
    cell = f"CASE WHEN {DIALECT.is_loose_number(column.sql)} THEN '?' ELSE {column.sql} END"
    return column._replace(sql=DIALECT.double(cell))


def _tidy(paths: str, parts: Sequence[Part], kinds: Sequence[str]) -> tuple[str, list[Column]]:
    longest = min(max(it.path.stat().st_size for it in parts) + 99, 2**24)
    call = (
        f"read_csv({paths}, columns={{{_numbered(kinds)}, place: 'BIGINT', mask: 'VARCHAR'}}, "
        f"header=false, delim=',', new_line='\\r\\n', {_quoting(True)}, {_PINNED}, "
        # Threads cannot always tell where a row starts when its cells hold line breaks.
        f"parallel=false, max_line_size={longest}, buffer_size={2 * longest})"
    )
    has_types, columns = any(it.has_types for it in parts), []
    for at, name in enumerate(parts[0].names):
        stored = when(f"mask[{at + 1}] = '1'", DIALECT.double(f"n{at}")) if has_types else None
        columns.append(Column(name, f"n{at}", "text", number=stored))
    return call, columns


def _csv(paths: str, part: Part, kinds: Sequence[str]) -> tuple[str, list[Column]]:
    delimiter = DIALECT.text(part.delimiter or "\t")
    call = (
        f"read_csv({paths}, columns={{{_numbered(kinds)}}}, header=true, delim={delimiter}, "
        f"{_quoting(part.quoted)}, {_PINNED}, buffer_size=8000000)"
    )
    columns = []
    for at, (name, kind) in enumerate(zip(part.names, kinds, strict=True)):
        cell = f"n{at}"
        if not part.quoted and kind == "VARCHAR":  # Tidying can tell what the quote means.
            cell = f"CASE WHEN {cell} LIKE '\"%' THEN ERROR('') ELSE {cell} END"
        columns.append(Column(name, cell, "text"))
    return call, columns


def _json(paths: str, part: Part, kinds: Sequence[str]) -> tuple[str, list[Column]]:
    types, columns = [], []
    for name, kind in zip(part.names, kinds, strict=True):
        cell = DIALECT.quote(name)
        spelt = DIALECT.to_text(cell)
        if kind == "VARCHAR":  # As JSON, text keeps its quotes, which tell it from a number.
            kind = "JSON"
            cell = f"CASE WHEN {spelt} LIKE '\"%' THEN NULLIF({cell} ->> '$', '') ELSE {spelt} END"
        types.append(f"{DIALECT.text(name)}: '{kind}'")
        columns.append(Column(name, cell, "text", number=f"TRY_CAST({spelt} AS DOUBLE)"))
    options = f"columns={{{', '.join(types)}}}, format='auto', records=true, {_PINNED}"
    return f"read_json({paths}, {options})", columns


def _numbered(kinds: Sequence[str]) -> str:
    return ", ".join(f"n{at}: '{kind}'" for at, kind in enumerate(kinds))


def _quoting(quoted: bool) -> str:
    quote = "'\"'" if quoted else "''"
    return f"quote={quote}, escape={quote}, comment=''"


def _stopping_at_odd_rows(
    parts: Sequence[Part], kinds: Sequence[str], wanted: frozenset[str]
) -> str:
    """A condition that fails at what may be an empty row, a total or another header."""
    names = parts[0].names
    # Testing every column would parse those that nothing uses.
    used = [at for at, name in enumerate(names) if not at or fold(name) in wanted]
    blanks = [f"COALESCE(TRIM(n{at}), '') = ''" for at in used if kinds[at] == "VARCHAR"]
    blanks += [f"n{at} IS NULL" for at in used if kinds[at] != "VARCHAR"]
    odd, unusual = " AND ".join(blanks), "n0 IS NULL"
    if kinds[0] == "VARCHAR":
        headers = sorted({fold(name) for name in names if name})
        start = """LOWER(TRIM(n0, ' \t\ufeff"'))"""
        odd += f" OR {start} IN ({', '.join(map(DIALECT.text, headers or ['']))})"
        # Cheap, and rules out most rows.
        letters = f" \t\ufeff{names[0][:1]}"
        if not all(part.has_total_labels for part in parts):
            odd += f" OR REGEXP_FULL_MATCH({start}, {DIALECT.text(TOTAL)})"
            letters += TOTAL_INITIALS
        letters += "".join(name[:1] for name in names[1:])
        initials = sorted(set(map(ord, letters.lower() + letters.upper())))
        unusual += f" OR (n0 NOT BETWEEN '0' AND ':' AND UNICODE(n0) IN {tuple(initials)})"
    return f"CASE WHEN {unusual} THEN CASE WHEN {odd} THEN ERROR('') END END IS NULL"


def _stopping_at_stray_quotes(part: Part, kinds: Sequence[str]) -> str:
    """A condition that fails at a cell whose first and last lines are the ends of two rows."""
    delimiter, tests = re.escape(part.delimiter or "\t"), []
    cell = f"[^{delimiter}\n]*"
    for at in (at for at, kind in enumerate(kinds) if kind == "VARCHAR"):
        after, before = (min(count, _MOST_REPEATS) for count in (len(kinds) - 1 - at, at))
        ends = f"^({cell}{delimiter}){{{after},}}{cell}\n(?s:.*\n)?({cell}{delimiter}){{{before},}}"
        shaped = DIALECT.matches(f"n{at}", f"{ends}{cell}$")
        tests.append(f"WHEN CONTAINS(n{at}, CHR(10)) AND {shaped} THEN ERROR('')")
    return f"CASE {' '.join(tests)} END IS NULL" if tests else "TRUE"
