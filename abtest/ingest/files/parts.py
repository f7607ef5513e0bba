"""Each text file or sheet as something DuckDB reads with every setting pinned.

A large, clean file is read in place. Any other is rewritten as plain CSV, with line numbers.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from abtest.errors import KeyPath, refusal
from abtest.ingest.files import records
from abtest.ingest.files.clues import Clues
from abtest.ingest.files.json_rows import json_records
from abtest.ingest.files.locate import DataFile
from abtest.ingest.files.outline import MOST_JSON_LINE_BYTES, MOST_LINE_BYTES, Outline, outline_of
from abtest.ingest.files.records import Stored, Unreadable
from abtest.ingest.files.tidy import Table
from abtest.ingest.files.totals import Totals
from abtest.ingest.files.workbooks import workbook_records
from abtest.ingest.spellings import is_total_word
from abtest.query.relation import LINES_PER_FILE
from abtest.text import shown

HEAD_BYTES = 2**17
_TAIL_BYTES = 2**13
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"PAR1", b"\xd0\xcf")


class Part(NamedTuple):
    path: Path
    format: str
    """csv or json, read in place; or tidy."""
    names: tuple[str, ...]
    delimiter: str | None = None
    encoding: str = "utf-8"
    totals: tuple[int, ...] = ()
    """The lines of the rows of totals that were left out."""
    joins: tuple[int, ...] = ()
    """The lines at which another file was joined on."""
    has_types: bool = False
    """Whether cells may be `Stored`. A tidy file's last column then has a 1 for each that is."""
    quoted: bool = True
    has_open_quotes: bool = False
    has_loose_numbers: bool = True
    has_total_labels: bool = False
    """Whether a word like total is an ordinary value of the first column."""


@dataclass(frozen=True)
class TextFile:
    file: DataFile
    index: int
    clues: Clues
    scratch: Path
    key: KeyPath

    @property
    def name(self) -> str:
        return f"{self.file.name} (sheet {self.file.sheet})" if self.file.sheet else self.file.name

    def in_place(self) -> Part | None:
        """None unless the start and the end of the file need no tidying."""
        if self.file.format == "workbook":
            return None
        with self._refusing():
            head = self._head()
            if self._encoding != "utf-8-sig":
                return None
            if self.file.format == "json":
                is_rows = head.startswith("[") or ("\n" in head and not self._outline.has_long_line)
                return self._outlined(Part(self.file.path, "json", ())) if is_rows else None
            if self._outline.has_long_line or "\n" not in head:
                return None
            try:
                return self._csv_in_place(head)
            except Unreadable:
                return None

    def tidied(self) -> Part:
        with self._refusing():
            if self.file.format == "workbook":
                return self._tidied_sheet()
            head = self._head()
            if self._outline.has_long_line:
                raise Unreadable(
                    f"has a line of over {self._most_line_bytes // 10**6} MB, the limit. "
                    "Give each row a line of its own."
                )
            with self.file.path.open(encoding=self._encoding, newline="") as text:
                if self.file.format == "json":
                    return self._outlined(self._tidied_json(text.read()))
                shape = records.csv_shape(head, self.clues.source.delimiter, self.clues.wanted)
                if shape.delimiter == "\t":
                    shape = shape._replace(quoted=not records.is_unquoted(text))
                    text.seek(0)
                table = Table(records.csv_records(text, shape), self.clues.wanted)
                part = tidy_part(table, self.index, self.clues, self.scratch)
                return self._outlined(part._replace(delimiter=shape.delimiter))

    def _csv_in_place(self, head: str) -> Part | None:
        shape = records.csv_shape(head, self.clues.source.delimiter, self.clues.wanted)
        ends = io.StringIO(head[: head.rfind("\n") + 1] + self._tail(), newline="")
        table = Table(records.csv_records(ends, shape), self.clues.wanted)
        totals = Totals(table.names, self.clues)
        starts = [cells[0] for _, cells in totals.watch(table)]
        uses_copy = any(self.clues.uses(table.names[copy]) for copy in table.copies)
        if not (starts and table.is_clean) or shape.padded or uses_copy or totals.may_hold_totals():
            return None
        part = Part(self.file.path, "csv", tuple(table.names), shape.delimiter)
        return self._outlined(part)._replace(
            # Only the whole of a TSV shows whether its quotes are text, unless they open it.
            quoted=shape.delimiter != "\t" or head.startswith('"'),
            has_open_quotes=self._outline.has_open_quotes,
            has_total_labels=any(map(is_total_word, set(starts))),
        )

    def _tidied_json(self, text: str) -> Part:
        rows = json_records(text, self.clues)
        if len(rows) == 1 and self.key[0] != "data":  # JSON has no header to name the columns.
            rows = [(0, sorted(self.clues.wanted))]
        return tidy_part(Table(rows, None), self.index, self.clues, self.scratch, has_types=True)

    def _tidied_sheet(self) -> Part:
        sheet = workbook_records(self.file, self.clues.wanted)
        table = Table(sheet.records, self.clues.wanted)
        part = tidy_part(table, self.index, self.clues, self.scratch, has_types=True)
        used = {column for column, name in enumerate(table.names) if self.clues.uses(name)}
        for line, column in sheet.uncomputed:
            if column in used and line > table.header_line and line not in part.totals:
                raise Unreadable(
                    f"column {shown(table.names[column])} has a formula that was never computed. "
                    "Open the workbook in a spreadsheet program and save it, or export values.",
                    line,
                )
        return part

    def _outlined(self, part: Part) -> Part:
        is_loose = self._outline.has_loose_numbers or self._encoding != "utf-8-sig"
        return part._replace(encoding=self._encoding, has_loose_numbers=is_loose)

    @property
    def _most_line_bytes(self) -> int:
        return MOST_JSON_LINE_BYTES if self.file.format == "json" else MOST_LINE_BYTES

    @cached_property
    def _outline(self) -> Outline:
        return outline_of(self.file.path, self.clues.source.encoding, self._most_line_bytes)

    @property
    def _encoding(self) -> str:
        if not self._outline.encoding:
            raise Unreadable(
                "is not text. Give it the ending of what it is, such as .xlsx or .gz. If it is "
                "text with control characters in it, set `encoding`."
            )
        encoding = self._outline.encoding.lower()
        return "utf-8-sig" if encoding in ("ascii", "utf-8") else encoding

    def _head(self) -> str:
        with self.file.path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        if head.startswith(_ARCHIVES):
            raise Unreadable("is not text. Give it the ending of what it is, such as .xlsx or .gz.")
        return head.decode(self._encoding, "replace")

    def _tail(self) -> str:
        with self.file.path.open("rb") as file:
            file.seek(max(0, self.file.path.stat().st_size - _TAIL_BYTES))
            return file.read().decode("utf-8", "replace").partition("\n")[2]

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            noun = "row" if self.file.format == "workbook" else "line"
            place = f"{self.name}, {noun} {error.line}:" if error.line else self.name
            raise refusal(f"{place} {error}", *self.key) from None
        except UnicodeError as error:
            tried = getattr(error, "encoding", "Unicode")
            message = f"is not {tried} text throughout. Set `encoding`, such as cp1252 or cp1251."
            raise refusal(f"{self.name} {message}", *self.key) from None
        except MemoryError:
            message = "does not fit in memory. Save it as plain CSV or as Parquet."
            raise refusal(f"{self.name} {message}", *self.key) from None
        except OSError as error:
            reason = error.strerror or error
            raise refusal(f"{self.name} cannot be read: {reason}.", *self.key) from None


def tidy_part(
    table: Table, index: int, clues: Clues, scratch: Path, has_types: bool = False
) -> Part:
    first_place = index * LINES_PER_FILE

    def mask(cells: list[str]) -> str:
        return "".join(["01"[type(cell) is Stored] for cell in cells]) if has_types else ""

    totals = Totals(table.names, clues)
    rows = ([*cells, first_place + line, mask(cells)] for line, cells in totals.watch(table))
    path = _written(rows, scratch)
    found = totals.among((int(row[-2]) - first_place, row[:-2]) for row in _read(path))
    if found:
        first_draft = path
        path = _written((row for at, row in enumerate(_read(path)) if at not in found), scratch)
        first_draft.unlink()
    names = tuple("" if at in table.copies else name for at, name in enumerate(table.names))
    lines = (*found.values(), *table.totals)
    return Part(path, "tidy", names, totals=lines, joins=tuple(table.joins), has_types=has_types)


def _written(rows: Iterable[Iterable[object]], scratch: Path) -> Path:
    with NamedTemporaryFile(
        "w",
        dir=scratch,
        suffix=".csv",
        encoding="utf-8",
        errors="replace",
        newline="",
        delete=False,
    ) as file:
        csv.writer(file).writerows(rows)
    return Path(file.name)


def _read(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.reader(file)
