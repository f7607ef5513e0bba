"""How DuckDB reads CSV, JSON and tidied files, with nothing left for it to guess."""

import json
from collections import defaultdict
from collections.abc import Sequence

from abtest.ingest.duckdb_dialect import DIALECT
from abtest.ingest.files.locate import DataFile
from abtest.ingest.files.parts import Part
from abtest.ingest.files.scans import Fetch, Scan, file_place, path_list
from abtest.query.relation import Column, when
from abtest.text import TOTAL, TOTAL_INITIALS, fold

_PINNED = "auto_detect=false, hive_partitioning=false, compression='none'"
_MOST_KEYS = 50_000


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
        kinds = ["DOUBLE" if fold(name) in numbers else "VARCHAR" for name in part.names]
        place, where = file_place(indices), "TRUE"
        if part.format == "tidy":
            (call, columns), place = _tidy(paths, alike, kinds), "place"
        elif part.format == "csv":
            call, columns = _csv(paths, part, kinds)
            where = _stopping_at_odd_rows(part.names, kinds, wanted)
        else:
            call, columns = _json(paths, part, kinds)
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
    return part._replace(names=tuple(sorted(names))) if names and distinct else None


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
    names: Sequence[str], kinds: Sequence[str], wanted: frozenset[str]
) -> str:
    """A condition that fails at what may be an empty row, a total or another header."""
    # Testing every column would parse those that nothing uses.
    used = [at for at, name in enumerate(names) if not at or fold(name) in wanted]
    blanks = [f"COALESCE(TRIM(n{at}), '') = ''" for at in used if kinds[at] == "VARCHAR"]
    blanks += [f"n{at} IS NULL" for at in used if kinds[at] != "VARCHAR"]
    odd, unusual = " AND ".join(blanks), "n0 IS NULL"
    if kinds[0] == "VARCHAR":
        header, total = DIALECT.text(names[0]), DIALECT.text(TOTAL.pattern)
        odd += f" OR TRIM(n0) = {header} OR REGEXP_FULL_MATCH(TRIM(n0), {total}, 'i')"
        letters = f" \t{TOTAL_INITIALS}{TOTAL_INITIALS.upper()}{names[0][:1]}"
        initials = ", ".join(str(ord(it)) for it in sorted(set(letters)))
        unusual += f" OR UNICODE(n0) IN ({initials})"  # Cheap, and rules out most rows.
    return f"CASE WHEN {unusual} THEN CASE WHEN {odd} THEN ERROR('') END END IS NULL"
