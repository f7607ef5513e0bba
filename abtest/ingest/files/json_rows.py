"""The rows of a JSON file, or of the spec itself, under one header."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from abtest.ingest.files.clues import Clues
from abtest.ingest.files.records import Record, Stored, Unreadable, cell_text
from abtest.text import fold, shown

_MANY_KEYS = 300
_COMMON_SHARE = 0.05
_SPACE = re.compile(r"[\s\ufeff]*")


def mapping_records(mappings: Iterable[tuple[int, dict[str, Any]]], clues: Clues) -> list[Record]:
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
            cells[names[name]] = cell_text(value)
        rows.append((line, cells))
    kept: Sequence[int] = range(len(header))
    if len(header) > _MANY_KEYS:
        # A map whose keys vary would give every row a column of its own.
        uses = Counter(index for _, cells in rows for index in cells)
        common = max(2, _COMMON_SHARE * len(rows))
        kept = [index for index in kept if uses[index] >= common or clues.uses(header[index])]
    body = [(line, [cells.get(index, "") for index in kept]) for line, cells in rows]
    return [(0, [header[index] for index in kept]), *body]


def json_records(text: str, clues: Clues) -> list[Record]:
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
    if len(values) == 1 or all(isinstance(value, list) for _, value in values):
        values = [(0, row) for _, document in values for row in _rows_in(document)]
    for line, value in values:
        if not isinstance(value, dict):
            raise Unreadable('must hold one object per row, like {"variant": "A"}.', line)
    return mapping_records(values, clues)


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
