"""The rows of a workbook's sheet, and the formulas in it that have no value."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from abtest.errors import suggest
from abtest.ingest.files.locate import DataFile
from abtest.ingest.files.records import HEADER_WITHIN, Record, Unreadable, cell_text, header_index
from abtest.text import fold, shown

_FORMULA = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)\s*"
    rb"(?:<(?:\w+:)?(?P<holder>v|is)\b[^>]*>(?P<value>[^<]*))?"
)
_PLACE = re.compile(rb'\br="([A-Z]+)(\d+)"')


class Sheet(NamedTuple):
    records: Iterator[Record]
    uncomputed: list[tuple[int, int]]
    """The row, from 1, and the column, from 0, of each formula that was never computed."""


def workbook_records(file: DataFile, wanted: frozenset[str]) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    def records(name: str, most: int | None = None) -> Iterator[Record]:
        # Without `preserve_errors`, #DIV/0! would pass for an empty cell.
        rows: Any = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            False, most, preserve_errors=True
        )
        return ((line, list(map(cell_text, row))) for line, row in enumerate(rows, start=1))

    try:
        book = CalamineWorkbook.from_path(file.path)
        names = [it.name for it in book.sheets_metadata if it.typ == SheetTypeEnum.WorkSheet]
        found = [name for name in names if not file.sheet or fold(name) == fold(file.sheet)]
        if not found:
            raise Unreadable(
                f"has no sheet {shown(file.sheet)}. {suggest(file.sheet or '', names, 'sheets')}"
            )
        if len(found) > 1:
            heads = {name: list(records(name, HEADER_WITHIN)) for name in found}
            named = {name: header_index(head, wanted)[1] for name, head in heads.items() if head}
            found = [name for name in named if named[name] == max(named.values())] or found[:1]
        if len(found) > 1:
            raise Unreadable(
                f"has data on several sheets ({', '.join(found)}). Pick one with `sheet`, or map "
                f"variants to them, like sheet: {{A: {found[0]}, B: {found[1]}}}."
            )
        return Sheet(records(found[0]), _uncomputed(file.path, found[0]))
    except CalamineError as error:
        raise Unreadable(f"cannot be opened as a workbook: {error}. Save it again.") from None


def _uncomputed(path: Path, sheet: str) -> list[tuple[int, int]]:
    """A script saves a formula with no value, or with 0 and a request to compute it on opening."""
    from xml.etree import ElementTree

    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        try:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = next(it for it in book.iterfind(".//{*}sheet") if it.get("name") == sheet)
            link = next(value for name, value in entry.items() if name.endswith("}id"))
            target = next(it.attrib["Target"] for it in links if it.get("Id") == link)
            content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        except (KeyError, StopIteration, ElementTree.ParseError):
            return []  # Only xlsx is laid out like this, and only it is written by scripts.
    formulas = list(_FORMULA.finditer(content))
    is_pending = any(it.get("fullCalcOnLoad") in ("1", "true") for it in book)
    if not (is_pending and all(formula["value"] in (None, b"", b"0") for formula in formulas)):
        formulas = [formula for formula in formulas if not _has_value(formula)]
    places = (_PLACE.search(formula["attributes"]) for formula in formulas)
    return [(int(place[2]), _column_index(place[1])) for place in places if place]


def _has_value(formula: re.Match[bytes]) -> bool:
    is_text = b't="str"' in formula["attributes"] or formula["holder"] == b"is"
    return bool(formula["value"] or (is_text and formula["holder"]))


def _column_index(letters: bytes) -> int:
    index = 0
    for letter in letters:
        index = 26 * index + letter - ord("A") + 1
    return index - 1
