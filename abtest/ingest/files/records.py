"""The rows of a CSV, JSON or workbook file, as text with line numbers."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from abtest.errors import suggest
from abtest.ingest.files.locate import DataFile
from abtest.text import fold, shown

Record = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 60
_SPACE = re.compile(r"\s*")
_STRAY_QUOTE = re.compile(r'(?:^|\t)"(?:[^\t]*[^"\t])?(?:\t|$)')

csv.field_size_limit(2**24)


class Unreadable(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Stored(str):
    """A decimal that a file holds as a number. Its point is one, however text there is spelt."""


class CsvShape(NamedTuple):
    delimiter: str | None
    """None for a file with one column."""
    padded: bool
    """Whether a space follows each delimiter."""
    quoted: bool = True
    """Whether quotes enclose cells, and are not just text."""


def header_index(records: Sequence[Record], wanted: frozenset[str]) -> tuple[int, int]:
    """The row with most of the wanted names, else the first well-filled one; and how many names."""
    head = [cells for _, cells in records[:_HEADER_WITHIN]]
    if head and wanted and wanted <= set(map(fold, head[0])):
        return 0, len(wanted)
    named = [len(wanted.intersection(map(fold, cells))) for cells in head]
    if any(named):
        return named.index(max(named)), max(named)
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in head]
    return next((i for i, count in enumerate(filled) if 2 * count > max(filled)), 0), 0


def csv_shape(head: str, delimiter: str | None, wanted: frozenset[str]) -> CsvShape:
    """The delimiter under which the header has the wanted names, and the rows line up with it."""

    def fit(candidate: str) -> tuple[int, bool, int, list[str]]:
        rows = csv.reader(
            io.StringIO(head, newline=""), delimiter=candidate, skipinitialspace=False
        )
        records = [(0, cells) for cells in islice(rows, 2 * _HEADER_WITHIN)] or [(0, [])]
        index, named = header_index(records, wanted)
        header = records[index][1]
        aligned = sum(len(cells) == len(header) for _, cells in records[index:])
        return named, len(header) > 1, aligned, header

    candidates = delimiter or [it for it in _DELIMITERS if it in head] or ","
    fits = {candidate: fit(candidate) for candidate in candidates}
    best = max(fits, key=lambda candidate: (*fits[candidate][:3], len(fits[candidate][3])))
    _, several, _, header = fits[best]
    padded = several and best != " " and all(name.startswith(" ") for name in header[1:])
    return CsvShape(best if several or delimiter else None, padded)


def is_unquoted(tab_separated: Iterable[str]) -> bool:
    """Databases write TSV with no quoting, where an inch mark would swallow the rows after it."""
    widths: Counter[int] = Counter()
    strays = set()
    lines = filter(None, (line.rstrip("\r\n") for line in tab_separated))
    for line, following in pairwise(chain(lines, [""])):
        widths[width := line.count("\t")] += 1
        if '"' in line and _STRAY_QUOTE.search(line):
            strays.add((width, following.count("\t") if following else width))
    # A cell that is rightly quoted, as it holds a tab or a line break, leaves a line out of shape.
    return any((usual, usual) in strays for usual, _ in widths.most_common(1))


def csv_records(lines: Iterable[str], shape: CsvShape) -> Iterator[Record]:
    rows = csv.reader(
        lines,
        delimiter=shape.delimiter or "\t",
        skipinitialspace=shape.padded,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if shape.quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for cells in rows:
            yield line, cells
            line = rows.line_num + 1
    except csv.Error:
        message = 'has a quote that is not closed, or text after one. Write a " in text as "".'
        raise Unreadable(message, line) from None


def mapping_records(mappings: Iterable[tuple[int, dict[str, Any]]]) -> list[Record]:
    """Rows that name their own cells, under a header of every name. Nested ones join with dots."""
    names: dict[str, int] = {}
    positions: dict[str, int] = {}
    header: list[str] = []
    rows = []
    for line, mapping in mappings:
        cells: dict[int, str] = {}
        for name, value in _flattened(mapping, ""):
            if name not in names:
                names[name] = positions.setdefault(fold(name), len(header))
                header += [name] * (names[name] == len(header))
            if names[name] in cells:
                raise Unreadable(f"has the key {shown(name)} twice. Rename one.", line)
            cells[names[name]] = _cell_text(value)
        rows.append((line, cells))
    width = range(len(header))
    return [(0, header), *((line, [cells.get(i, "") for i in width]) for line, cells in rows)]


def json_records(text: str) -> list[Record]:
    """JSON Lines, a list of objects (perhaps in a wrapper), or an object of columns."""
    # Numbers stay as they were written, so that long ids keep every digit.
    decoder = json.JSONDecoder(parse_float=Stored, parse_int=str, parse_constant=str)
    values: list[tuple[int, Any]] = []
    end, line, counted = 0, 1, 0
    while (start := end + len(_SPACE.match(text, end).group())) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            message = f"is not valid JSON: {error.msg}. Is the file cut off?"
            raise Unreadable(message, line if values else error.lineno) from None
        except RecursionError:
            raise Unreadable("is nested too deeply to be rows of data.", line) from None
        values.append((line, value))
    if len(values) == 1:
        values = [(0, row) for row in _rows_in(values[0][1])]
    for line, value in values:
        if not isinstance(value, dict):
            raise Unreadable('must hold one object per row, like {"variant": "A"}.', line)
    return mapping_records(values)


def _rows_in(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [it for it in document.values() if isinstance(it, list) and it]
    tables = [rows for rows in lists if isinstance(rows[0], dict)]
    if len(tables) > 1:
        raise Unreadable("holds more than one list of rows. Save the wanted one on its own.")
    if tables:
        return tables[0]
    columns = {
        name: dict(enumerate(it)) if isinstance(it, list) else it for name, it in document.items()
    }
    first = next(iter(columns.values()), None)
    if all(isinstance(it, dict) and it.keys() == first.keys() for it in columns.values()):  # type: ignore[union-attr]
        return [{name: it[row] for name, it in columns.items()} for row in first or ()]
    return [document]


def _flattened(mapping: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def workbook_records(file: DataFile, wanted: frozenset[str]) -> Iterator[Record]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    def records(name: str, most: int | None = None) -> Iterator[Record]:
        # Without `preserve_errors`, #DIV/0! would pass for an empty cell.
        rows: Any = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            False, most, preserve_errors=True
        )
        return ((line, list(map(_cell_text, row))) for line, row in enumerate(rows, start=1))

    try:
        book = CalamineWorkbook.from_path(file.path)
        names = [it.name for it in book.sheets_metadata if it.typ == SheetTypeEnum.WorkSheet]
        found = [name for name in names if not file.sheet or fold(name) == fold(file.sheet)]
        if not found:
            raise Unreadable(
                f"has no sheet {shown(file.sheet)}. {suggest(file.sheet or '', names, 'sheets')}"
            )
        if len(found) > 1:
            heads = {name: list(records(name, _HEADER_WITHIN)) for name in found}
            named = {name: header_index(head, wanted)[1] for name, head in heads.items() if head}
            found = [name for name in named if named[name] == max(named.values())] or found[:1]
        if len(found) > 1:
            raise Unreadable(
                f"has data on several sheets ({', '.join(found)}). Pick one with `sheet`, or map "
                f"variants to them, like sheet: {{A: {found[0]}, B: {found[1]}}}."
            )
        return records(found[0])
    except CalamineError as error:
        raise Unreadable(f"cannot be opened as a workbook: {error}. Save it again.") from None


def _cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        # Workbooks hold every number as a float, ids included.
        return str(int(value)) if value.is_integer() else Stored(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        return repr(value.total_seconds())
    return "" if value is None else str(getattr(value, "value", value))
