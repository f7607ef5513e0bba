"""One source's files as one SELECT, with their columns matched by name."""

import glob
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from abtest.engines.base import Row
from abtest.engines.duckdb_dialect import DuckDialect, stored_column
from abtest.engines.files import records
from abtest.engines.files.locate import DataFile, copied, locate
from abtest.engines.files.parts import HEAD_BYTES, Part, TextFile, tidy_part
from abtest.engines.files.tidy import Table
from abtest.errors import KeyPath, refusal
from abtest.spec.models import Source
from abtest.sql.relation import (
    LINES_PER_FILE,
    PLACE,
    Column,
    Projection,
    Relation,
    StoredType,
    when,
)
from abtest.text import TOTAL, fold

Fetch = Callable[[str], list[Row]]
_LARGE_BYTES = 2**21
_MOST_COPIED = 20
_MOST_KEYS = 50_000
_DIALECT = DuckDialect()


@dataclass
class _Scan:
    """Files that one call reads, as they have the same columns and the same variant."""

    call: str
    name: str
    variant: str | None
    columns: list[Column]
    place: str
    where: str = "TRUE"
    absent: dict[str, str] = field(default_factory=dict)


class FileSource:
    def __init__(
        self,
        source: Source,
        wanted: frozenset[str],
        folders: list[Path],
        scratch: Path,
        key: KeyPath,
    ) -> None:
        self.key = key = (*key, "path" if source.path else "rows")
        self.wanted = wanted
        self.files = locate(source, folders, scratch, key) if source.path else []
        size = sum(file.path.stat().st_size for file in self.files)
        self.is_large = size > _LARGE_BYTES
        if not self.is_large and len(self.files) <= _MOST_COPIED:
            self.files = [copied(file, scratch, key) for file in self.files]
        self.texts = [
            TextFile(file, index, source, wanted, scratch, key)
            for index, file in enumerate(self.files)
            if file.format != "parquet"
        ]
        if 0 < len(self.texts) < len(self.files):
            raise refusal("mixes Parquet with other formats. Use one or the other.", *key)
        self.parts = [(size > HEAD_BYTES and it.in_place()) or it.tidied() for it in self.texts]
        if source.rows:
            try:
                rows = records.mapping_records(enumerate(source.rows, start=1))
                self.parts = [tidy_part(Table(rows, None), 0, scratch)]
            except records.Unreadable as error:
                raise refusal(str(error), *key) from None
            self.files = [DataFile(self.parts[0].path, "the inline rows", "csv")]

    @property
    def paths(self) -> list[Path]:
        """The files that DuckDB opens itself."""
        return [part.path for part in self.parts] or [file.path for file in self.files]

    def tidy_all(self) -> bool:
        """After DuckDB met something odd mid-file. False if nothing was being read in place."""
        in_place = [index for index, part in enumerate(self.parts) if part.format != "tidy"]
        for index in in_place:
            self.parts[index] = self.texts[index].tidied()
        return bool(in_place)

    def view(
        self, name: str, fetch: Fetch, numbers: frozenset[str] = frozenset()
    ) -> tuple[str, Relation]:
        """Text files give text, except for `numbers`, where any other cell is then an error."""
        scans = self._text_scans(fetch, numbers) if self.parts else self._parquet_scans(fetch)
        # A repeated name stays repeated, so that using it is an error and ignoring it is not.
        keyed = [dict(zip(_keys(scan), scan.columns, strict=True)) for scan in scans]
        aliases, columns = Projection("f"), {}
        for key in dict.fromkeys(key for found in keyed for key in found):
            present = [found[key] for found in keyed if key in found]
            lacking = [
                scan.name for scan, found in zip(scans, keyed, strict=True) if key not in found
            ]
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
            variant = _DIALECT.text(scan.variant or "")
            cells += [f"{scan.place} AS {PLACE}", f"{variant} AS file_variant"]
            selects.append(f"SELECT {', '.join(cells)} FROM {scan.call} WHERE {scan.where}")
        names = [text.name for text in self.texts] or [file.name for file in self.files]
        label = ", ".join(names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")
        guessed = [part.encoding for part in self.parts if not part.encoding.startswith("utf")]
        return "\nUNION ALL ".join(selects), Relation(
            sql=name,
            label=label,
            columns=[column for column in columns.values() if column.name],
            files=names,
            line_noun="row"
            if self.key[-1] == "rows" or self.files[0].format == "workbook"
            else "line",
            variant="file_variant" if self.files[0].variant else None,
            delimiters=frozenset(part.delimiter for part in self.parts),
            guessed_encoding=next(iter(guessed), None),
            totals_rows=sum(part.totals for part in self.parts),
            is_parsed=bool(self.parts),
            is_large=self.is_large,
            is_ordered=True,
        )

    def _text_scans(self, fetch: Fetch, numbers: frozenset[str]) -> list[_Scan]:
        groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for index, (part, file) in enumerate(zip(self.parts, self.files, strict=True)):
            if part.format == "json" and not part.names:
                part = self.parts[index] = _with_keys(part, fetch) or self.texts[index].tidied()
            groups[part.format, part.names, part.delimiter, part.quoted, file.variant].append(index)
        return [self._text_scan(indices, numbers) for indices in groups.values()]

    def _text_scan(self, indices: list[int], numbers: frozenset[str]) -> _Scan:
        part, file = self.parts[indices[0]], self.files[indices[0]]
        paths = _path_list([self.parts[index].path for index in indices])
        own = [f"n{index}" for index in range(len(part.names))]
        kinds = ["DOUBLE" if fold(name) in numbers else "VARCHAR" for name in part.names]
        types = ", ".join(map("{}: '{}'".format, own, kinds))
        pinned = "auto_detect=false, hive_partitioning=false, compression='none'"
        quote = "'\"'" if part.quoted else "''"
        quoting = f"quote={quote}, escape={quote}, comment=''"
        place, where = _file_place(indices), "TRUE"
        stored: list[str | None] = [None] * len(own)
        if part.format == "tidy":
            call = f"read_csv({paths}, columns={{{types}, place: 'BIGINT', mask: 'VARCHAR'}}, "
            call += f"header=false, delim=',', new_line='\\r\\n', {quoting}, {pinned}, "
            # Threads cannot always tell where a row starts when its cells hold line breaks.
            longest = min(max(self.parts[it].path.stat().st_size for it in indices) + 99, 2**24)
            call += f"parallel=false, max_line_size={longest}, buffer_size={2 * longest})"
            place = "place"
            if any(self.parts[index].has_types for index in indices):
                stored = [
                    when(f"mask[{at}] = '1'", _DIALECT.double(it)) for at, it in enumerate(own, 1)
                ]
        elif part.format == "csv":
            delimiter = _DIALECT.text(part.delimiter or "\t")
            call = f"read_csv({paths}, columns={{{types}}}, header=true, delim={delimiter}, "
            call += f"{quoting}, {pinned}, buffer_size=8000000)"
            where = self._stopping_at_odd_rows(part.names, kinds)
            if not part.quoted:
                own = [
                    it if kind == "DOUBLE" else _stopping_at_quotes(it)
                    for it, kind in zip(own, kinds, strict=True)
                ]
        else:
            kinds = [kind.replace("VARCHAR", "JSON") for kind in kinds]
            types = ", ".join(map("{}: '{}'".format, map(_DIALECT.text, part.names), kinds))
            call = f"read_json({paths}, columns={{{types}}}, format='auto', records=true, {pinned})"
            keys = list(map(_DIALECT.quote, part.names))
            stored = [f"TRY_CAST({_DIALECT.to_text(key)} AS DOUBLE)" for key in keys]
            own = [
                key if kind == "DOUBLE" else _json_text(key)
                for key, kind in zip(keys, kinds, strict=True)
            ]
        columns = [
            Column(name, sql, "text", number=number)
            for name, sql, number in zip(part.names, own, stored, strict=True)
        ]
        return _Scan(call, file.name, file.variant, columns, place, where)

    def _stopping_at_odd_rows(self, names: Sequence[str], kinds: Sequence[str]) -> str:
        """A condition that fails at what may be an empty row, a total or another header."""
        # Testing every column would parse those that nothing uses.
        used = [at for at, name in enumerate(names) if not at or fold(name) in self.wanted]
        blanks = [f"COALESCE(TRIM(n{at}), '') = ''" for at in used if kinds[at] == "VARCHAR"]
        blanks += [f"n{at} IS NULL" for at in used if kinds[at] != "VARCHAR"]
        odd, unusual = " AND ".join(blanks), "n0 IS NULL"
        if kinds[0] == "VARCHAR":
            header, total = _DIALECT.text(names[0]), _DIALECT.text(TOTAL.pattern)
            odd += f" OR TRIM(n0) = {header} OR REGEXP_FULL_MATCH(TRIM(n0), {total}, 'i')"
            initials = ", ".join(str(ord(it)) for it in sorted({*" \tTtGgSs", *names[0][:1]}))
            unusual += f" OR UNICODE(n0) IN ({initials})"  # Cheap, and rules out most rows.
        return f"CASE WHEN {unusual} THEN CASE WHEN {odd} THEN ERROR('') END END IS NULL"

    def _parquet_scans(self, fetch: Fetch) -> list[_Scan]:
        groups: dict[str | None, list[int]] = defaultdict(list)
        for index, file in enumerate(self.files):
            groups[file.variant].append(index)
        scans = []
        for variant, indices in groups.items():
            files = [self.files[index] for index in indices]
            paths = _path_list([file.path for file in files])
            call = f"read_parquet({paths}, union_by_name=true, hive_partitioning=false)"
            columns = _with_fields(call, "", "", fetch)
            every = [fold(column.name) for column in columns if column.sql.count('"."') == 0]
            columns += _partition_columns(files, {fold(column.name) for column in columns})
            scan = _Scan(call, files[0].name, variant, columns, _file_place(indices))
            if len(files) > 1:
                listed = f"SELECT file_name, LIST(name) FROM parquet_schema({paths}) GROUP BY 1"
                held = {Path(path): set(map(fold, names)) for path, names in fetch(listed)}
                scan.absent = {n: it.name for it in files for n in every if n not in held[it.path]}
            scans.append(scan)
        return scans


def _keys(scan: _Scan) -> list[tuple[str, int]]:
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
    return _DIALECT.double(column.sql) if stored == "float" else _DIALECT.to_text(column.sql)


def _with_fields(call: str, name: str, sql: str, fetch: Fetch) -> list[Column]:
    """The columns under a prefix, with each struct's fields joined by dots, as in JSON."""
    columns = []
    for own, type_name, *_ in fetch(f"DESCRIBE SELECT {sql}* FROM {call}"):
        quoted = sql + _DIALECT.quote(own)
        columns.append(stored_column(name + own, type_name, quoted))
        if not name and type_name.startswith("STRUCT(") and type_name.endswith(")"):
            columns += _with_fields(call, f"{own}.", f"{quoted}.", fetch)
    return columns


def _partition_columns(files: Sequence[DataFile], taken: set[str]) -> list[Column]:
    """Folders named like day=2026-03-01 give a column, but never replace one that files hold."""
    found = [dict(re.findall(r"([^/=]+)=([^/]*)/", file.name)) for file in files]
    columns = []
    for name in found[0]:
        if fold(name) not in taken and all(name in it for it in found):
            value = _by_file([_DIALECT.text(unquote(it[name])) for it in found])
            columns.append(Column(name, f"NULLIF({value}, '__HIVE_DEFAULT_PARTITION__')", "text"))
    return columns


def _with_keys(part: Part, fetch: Fetch) -> Part | None:
    """With every key of any row, as a rare one may come late. None unless the rows are flat."""
    objects = f"read_json_objects({_path_list([part.path])}, format='auto', ignore_errors=true)"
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


def _stopping_at_quotes(cell: str) -> str:
    return f"CASE WHEN {cell} LIKE '\"%' THEN ERROR('') ELSE {cell} END"


def _json_text(cell: str) -> str:
    spelt = _DIALECT.to_text(cell)
    return f"CASE WHEN {spelt} LIKE '\"%' THEN NULLIF({cell} ->> '$', '') ELSE {spelt} END"


def _file_place(indices: list[int]) -> str:
    return f"CAST({_by_file([str(index * LINES_PER_FILE) for index in indices])} AS BIGINT)"


def _by_file(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"[{', '.join(values)}][CAST(file_index AS INT) + 1]"


def _path_list(paths: Sequence[Path]) -> str:
    return f"[{', '.join(_DIALECT.text(glob.escape(str(path))) for path in paths)}]"
