"""Rows as text with line numbers, and how a CSV file gives them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from abtest.text import fold

Record = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
HEADER_WITHIN = 60
_MANY_LINES = 6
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
    head = [cells for _, cells in records[:HEADER_WITHIN]]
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
        records = [(0, cells) for cells in islice(rows, 2 * HEADER_WITHIN)] or [(0, [])]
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
        # Each of several files that were joined end to end may start with a byte order mark.
        (line.removeprefix("\ufeff") for line in lines),
        delimiter=shape.delimiter or "\t",
        skipinitialspace=shape.padded,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if shape.quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for cells in rows:
            if rows.line_num > line and _swallows_rows(cells, shape.delimiter or "\t"):
                raise Unreadable(
                    f"has a quote that is closed only on line {rows.line_num}, which would make "
                    'one cell of all those rows. Write a " in text as "", in a quoted cell.',
                    line,
                )
            yield line, cells
            line = rows.line_num + 1
    except csv.Error:
        message = 'has a quote that is not closed, or text after one. Write a " in text as "".'
        raise Unreadable(message, line) from None


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether, had one cell's quotes been text, its lines would be rows that look alike."""
    column = max(range(len(cells)), key=lambda at: len(cells[at].splitlines()))
    lines = [line.split(delimiter) for line in re.split("[\r\n]+", cells[column])]
    lines[0], lines[-1] = cells[:column] + lines[0], lines[-1] + cells[column + 1 :]
    if len(lines) < 2 or len(cells) < 2:
        return False
    shapes = [
        [_shape(cell) for at, cell in enumerate(row) if at != column]
        for row in lines
        if len(row) == len(cells)
    ]
    if len(lines) >= _MANY_LINES:
        return len(shapes) >= 0.8 * len(lines) and (len(cells) > 2 or _are_alike(shapes))
    return len(shapes) == len(lines) and _are_alike(shapes)


def _shape(cell: str) -> str:
    if cell[:1] in ("", " "):
        return cell[:1]
    return "digits" if any(map(str.isdigit, cell)) else "word" if len(cell.split()) == 1 else "text"


def _are_alike(shapes: list[list[str]]) -> bool:
    """Prose has a space after its commas, and seldom a number where the row above has one."""
    columns = [set(column) - {""} for column in zip(*shapes, strict=True)]
    is_steady = all(len(column) <= 1 or column == {"word", "text"} for column in columns)
    return is_steady and all(map(any, shapes))


def cell_text(value: Any) -> str:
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
