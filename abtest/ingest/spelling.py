"""How a source's text columns spell their numbers and dates, judged from their cells."""

import re
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from abtest.errors import refusal
from abtest.ingest.duckdb_dialect import DuckDialect
from abtest.ingest.reader import FALSE_WORDS, TRUE_WORDS
from abtest.ingest.spellings import (
    CURRENCY,
    EITHER_MARK,
    FILE_EMPTY_WORDS,
    NUMERIC_DATE,
    TIME_RESPELLINGS,
    number_pattern,
    seconds_in,
)
from abtest.query.dialect import PLAIN_NUMBER, DateStyle, DecimalMark
from abtest.query.nodes import Scan, render, select
from abtest.query.relation import Column, Kind, Relation, Row
from abtest.spec.models import Source, source_key
from abtest.text import shown

if TYPE_CHECKING:
    from abtest.engines.session import Session

_SAMPLE_ROWS = 500
_EMPTY = frozenset(FILE_EMPTY_WORDS)
_TIME = re.compile(
    rf"\d{{4}}[-/.]\d\d?[-/.]\d|{NUMERIC_DATE}|.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"[a-z]*\b.*\d\d|.*\d[- ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    re.I,
)
_DATE_AND_HOUR = re.compile(r"20[1-3]\d(0\d|1[0-2])[0-3]\d[0-2]\d")
"""As Google Analytics writes it. It would also pass for a Unix time."""
_POINT, _COMMA, _EITHER = map(re.compile, (number_pattern("."), number_pattern(","), EITHER_MARK))
_SPREADSHEET_TIME = re.compile(r"\d\d?([-/.])\d\d?\1(\d+)(?: \d\d?(:\d\d)(:\d\d)?( [AP]M)?)?")
_PLAIN = re.compile(PLAIN_NUMBER)
_NO_DIGITS = str.maketrans("", "", "0123456789")
_DECORATION = re.compile(rf"{CURRENCY}|[-+()−]")


class SampledSpelling:
    def __init__(self, session: "Session", name: str, source: Source, relation: Relation) -> None:
        self.session, self.source, self.relation = session, source, relation
        self.key = source_key(name)
        self._cells: dict[Column, list[str]] = {}
        self._kinds: dict[Column, Kind] = {}
        self._marks: dict[Column, DecimalMark] = {}
        self._styles: dict[Column, DateStyle | None] = {}

    def kind(self, column: Column) -> Kind:
        """By majority, so that one stray word is refused and does not make numbers a category."""
        if column not in self._kinds:
            cells, text = self._filled(column), self.session.dialect.text
            if len(set(cells)) == 1 and len(self._sample.get(column, ())) == _SAMPLE_ROWS:
                filled = f"NOT {self.session.dialect.is_empty_word(column.sql)}"
                cells = cells + self._some(column, f"{column.sql} <> {text(cells[0])} AND {filled}")
            by_cell = {cell: _kind_of(cell) for cell in set(cells)}
            kinds = Counter(map(by_cell.__getitem__, cells))
            numbers = {cell for cell, kind in by_cell.items() if kind == "number"}
            if kinds["flag"] and numbers <= {"0", "1"}:
                kinds["flag"] += kinds.pop("number", 0)
            kind, count = kinds.most_common(1)[0] if kinds else ("number", 1)
            words = {cell.lower() for cell in by_cell}
            has_both = words.intersection(TRUE_WORDS) and words.intersection(FALSE_WORDS)
            # F beside M, and NO beside SE, are not answers.
            is_code = kind == "flag" and count < kinds.total() and not has_both
            self._kinds[column] = kind if 2 * count > kinds.total() and not is_code else "text"
        return self._kinds[column]

    def decimal_mark(self, column: Column, whole: bool) -> DecimalMark:
        if column not in self._marks:
            self._refuse_mixed_currencies(column)
            typed = self.source.decimal
            self._marks[column] = (
                ("," if typed == "," else ".") if typed else self._mark(column, whole)
            )
        return self._marks[column]

    def date_style(self, column: Column) -> DateStyle | None:
        if column not in self._styles:
            self._styles[column] = self._date_style(column)
        return self._styles[column]

    def respelt_time(self, column: Column) -> str:
        return self._respelt(column)[0]

    def is_numbered(self, column: Column) -> bool:
        cells = self._filled(column)[:50]
        return 2 * sum(cell.translate(_NO_DIGITS) != cell for cell in cells) >= len(cells)

    def has_currency(self, column: Column) -> bool:
        return bool(_signs(self._filled(column)))

    def look_further(self, column: Column) -> bool:
        if column.type != "text" or self.kind(column) != "number" or self.has_currency(column):
            return False
        later = self._some(column, self.session.dialect.matches(column.sql, CURRENCY))
        if self._may_be_grouped(column):
            later += self._some(column, self.session.dialect.matches(column.sql, "[0-9][.,][0-9]"))
        self._cells[column] += later
        self._marks.pop(column, None)
        return bool(later) and (self.has_currency(column) or not self._may_be_grouped(column))

    def _may_be_grouped(self, column: Column) -> bool:
        """Whether every cell so far is whole and under 1000, so that a later 1.006 is in doubt."""
        return all(cell.isdigit() and len(cell) <= 3 for cell in map(_bare, self._filled(column)))

    def _mark(self, column: Column, whole: bool) -> DecimalMark:
        cells, delimiters = self._filled(column), self.relation.delimiters
        if {",", ";"} <= delimiters:  # The files come from different locales.
            return None
        if cells and self._may_be_grouped(column):
            if not self.relation.is_large:
                cells += self._some(column, f"{column.sql} LIKE '%.%'")
            elif any(len(_bare(cell)) == 3 for cell in cells):
                return None  # Spares a scan. A later 1.006 breaks a rule, and is then looked at.
        # Stored numbers have a point in any locale, so beside them only commas tell.
        with_commas = [cell for cell in cells if "," in cell]
        if column.number and _shown_mark(with_commas) == ",":
            return ","
        if mark := _shown_mark(cells):
            return "unseen" if column.number and not with_commas else mark
        unclear = [cell for cell in map(_bare, cells) if _EITHER.match(cell)]
        commas = any("," in cell for cell in unclear)
        if not (commas or ";" in delimiters):
            if unclear and self._looks_european(cells):
                return None
            if unclear and (whole or _look_grouped(cells)):
                return _shown_mark(self._telling(column))
            # A late 1,234 among whole numbers is a thousand only where commas also part the cells.
            return "." if "," in delimiters and not unclear else "unseen"
        if unclear and (
            mark := _shown_mark(self._telling(column)) or _shown_mark(self._every_cell)
        ):
            return mark
        if any("." in cell for cell in unclear):
            return None
        # Had the comma been a decimal mark, the other numbers would have had one too.
        groups = whole or len(unclear) < len(cells) or any(cell[0] in "$£" for cell in cells)
        return "." if commas and "," in delimiters and groups else None

    def _telling(self, column: Column) -> list[str]:
        """Cells from anywhere in the column that have a mark, and can be read in only one way."""
        matches = self.session.dialect.matches
        unclear = matches(column.sql, "^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$")
        return self._some(column, f"{matches(column.sql, '[.,]')} AND NOT {unclear}")

    def _respelt(self, column: Column) -> tuple[str, list[str]]:
        """The column's SQL and its first cells, after the respellings that those cells need."""
        sql, cells, dialect = column.sql, self._filled(column), self.session.dialect
        if isinstance(dialect, DuckDialect) and not self.source.date_format:
            for pattern, replacement in TIME_RESPELLINGS:
                if any(map(re.compile(pattern).search, cells)):
                    cells = [re.sub(pattern, replacement, cell).strip() for cell in cells]
                    sql = f"TRIM({dialect.replace_all(f'TRIM({sql})', pattern, replacement)})"
        return sql, cells

    def _looks_european(self, cells: list[str]) -> bool:
        has_decimal_commas = _shown_mark([it for it in self._every_cell if "," in it]) == ","
        return has_decimal_commas or any(cell.endswith("€") for cell in cells)

    def _date_style(self, column: Column) -> DateStyle | None:
        if self.source.date_format:
            return DateStyle(pattern=self.source.date_format)
        sql, cells = self._respelt(column)
        if cells and all(_DATE_AND_HOUR.fullmatch(cell) for cell in cells):
            return DateStyle(pattern="%Y%m%d%H")
        if cells and all(_PLAIN.fullmatch(cell) for cell in cells[:20]):
            return None
        example = next((cell for cell in cells if re.match(NUMERIC_DATE, cell)), None)
        if not example:
            return DateStyle()
        dialect, gap, above_12 = self.session.dialect, "[-/. ]+", "(1[3-9]|[23][0-9])"
        day_first, month_first = (
            self._some(column, dialect.matches(sql, f"^[^0-9]*{start}{gap}[0-9]"), 1)
            for start in (f"{above_12}{gap}[0-9][0-9]?", f"[0-9][0-9]?{gap}{above_12}")
        )
        # Dots are day-first everywhere. With dashes, 24-03-15 could also start with its year.
        if re.match(r"\d\d-\d\d-\d\d\b", example):
            why = f"{shown(example)} could start with the day, the month or the year"
        elif day_first and month_first:
            why = f"{shown(day_first[0])} is day-first but {shown(month_first[0])} is month-first"
        elif day_first or month_first or re.match(r"\d+\.", example):
            return DateStyle(not month_first, usual=_pattern_of(example, not month_first))
        else:
            why = f"{shown(example)} could be day-first or month-first"
        raise refusal(
            f"in column {shown(column.name)} of {self.relation.label}, {why}. Set date_format: "
            '"%d/%m/%Y" or "%m/%d/%Y", with %y for a two-digit year.',
            *self.key,
            "time",
        )

    def _refuse_mixed_currencies(self, column: Column) -> None:
        cells, dialect = self._filled(column), self.session.dialect
        if len(signs := _signs(cells)) == 1:
            rest = f"REPLACE({column.sql}, {dialect.text(signs[0])}, '')"
            signs = _signs(cells + self._some(column, dialect.matches(rest, CURRENCY), 1))
        if len(signs) > 1:
            where = f"column {shown(column.name)} of {self.relation.label}"
            message = f"{where} mixes currencies ({', '.join(signs)}). Convert them to one."
            raise refusal(message, *self.key)

    def _filled(self, column: Column) -> list[str]:
        if column not in self._cells:
            filled = f"NOT {self.session.dialect.is_empty_word(column.sql)}"
            self._cells[column] = self._sampled(column) or self._some(column, filled)
        return self._cells[column]

    def _some(self, column: Column, condition: str, most: int = _SAMPLE_ROWS) -> list[str]:
        return [cell.strip() for (cell,) in self._first_rows([column], condition, most)]

    def _first_rows(self, columns: list[Column], condition: str | None, most: int) -> list[Row]:
        """Past the session, which records only the statements that give a result its numbers."""
        cells = [column.sql for column in columns]
        query = select(Scan(self.relation.sql), cells, condition, limit=most)
        return self.session.engine.fetch(render(query))

    def _sampled(self, column: Column) -> list[str]:
        cells = (cell.strip() for cell in self._sample.get(column, ()) if cell)
        return [cell for cell in cells if cell.lower() not in _EMPTY]

    @cached_property
    def _every_cell(self) -> list[str]:
        return [cell for column in self._sample for cell in self._sampled(column)]

    @cached_property
    def _sample(self) -> dict[Column, tuple[str | None, ...]]:
        columns = [column for column in self.relation.columns if column.type == "text"]
        rows = self._first_rows(columns, None, _SAMPLE_ROWS)
        return dict(zip(columns, zip(*rows, strict=True), strict=False))


def _pattern_of(example: str, day_first: bool) -> str | None:
    if not (found := _SPREADSHEET_TIME.fullmatch(example)):
        return None
    gap, year, minutes, seconds, half = found.groups()
    day = ["%d", "%m"] if day_first else ["%m", "%d"]
    clock = f" {'%I' if half else '%H'}:%M{':%S' * bool(seconds)}{' %p' * bool(half)}"
    return gap.join([*day, "%Y" if len(year) == 4 else "%y"]) + clock * bool(minutes)


def _look_grouped(cells: list[str]) -> bool:
    """Whether whole numbers beside ones like 1.020 suggest that the dot parts thousands."""
    bare = [_bare(cell) for cell in cells]
    wholes = [int(cell) for cell in bare if cell.isdecimal() and len(cell) < 20]
    if not wholes or max(wholes) >= 1000:
        return False
    # Whatever drops the zeros of 2.000 would have dropped that of 1.020 too.
    dotted = [cell for cell in bare if _EITHER.match(cell)]
    return max(wholes) >= 100 or any(cell.endswith("0") for cell in dotted)


def _signs(cells: list[str]) -> list[str]:
    return sorted(set(re.findall(CURRENCY, " ".join(cells).translate(_NO_DIGITS))))


def _bare(cell: str) -> str:
    if cell.replace(".", "").isdigit():
        return cell
    return re.sub(r"\s", " ", _DECORATION.sub("", cell).replace("’", "'")).strip()


def _kind_of(cell: str) -> Kind:
    if _PLAIN.fullmatch(cell) or (cell[-1:].isdigit() and seconds_in(cell) is not None):
        return "number"
    if re.match(r"\d{8}T\d{4}|\d{4}[年년]", cell):
        return "time"
    if _POINT.match(_bare(cell)) or _COMMA.match(_bare(cell)):
        return "time" if re.match(r"\d+-\d+-\d", cell) else "number"
    if cell.lower() in TRUE_WORDS + FALSE_WORDS:
        return "flag"
    return "time" if _TIME.match(cell) else "text"


def _shown_mark(cells: list[str]) -> DecimalMark:
    """The mark that most of the numbers which can be read only one way use."""
    votes = sum(
        bool(_POINT.match(cell)) - bool(_COMMA.match(cell))
        for cell in map(_bare, {cell for cell in cells if "." in cell or "," in cell})
    )
    return "." if votes > 0 else "," if votes < 0 else None
