"""Each text file or sheet as something DuckDB reads with every setting pinned.

A large, clean file is read in place. Any other is rewritten as plain CSV, with line numbers.
"""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from abtest.errors import KeyPath, refusal
from abtest.ingest.files import records
from abtest.ingest.files.locate import DataFile
from abtest.ingest.files.records import Stored, Unreadable
from abtest.ingest.files.tidy import Table
from abtest.query.relation import LINES_PER_FILE
from abtest.spec.models import Source
from abtest.text import encoding_of

HEAD_BYTES = 2**17
_TAIL_BYTES = 2**13


class Part(NamedTuple):
    path: Path
    format: str
    """csv or json, read in place; or tidy."""
    names: tuple[str, ...]
    delimiter: str | None = None
    encoding: str = "utf-8"
    totals: int = 0
    """Totals rows that were left out."""
    has_types: bool = False
    """Whether cells may be `Stored`. A tidy file's last column then has a 1 for each that is."""
    quoted: bool = True


@dataclass(frozen=True)
class TextFile:
    file: DataFile
    index: int
    source: Source
    wanted: frozenset[str]
    """Names that the spec uses, folded, by which the header and the sheet are recognised."""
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
            encoding, head = self._head()
            if encoding not in ("utf-8", "utf-8-sig") or "\n" not in head:
                return None
            if self.file.format == "json":
                return Part(self.file.path, "json", ())
            shape = records.csv_shape(head, self.source.delimiter, self.wanted)
            ends = head[: head.rfind("\n") + 1] + self._tail()
            try:
                table = Table(
                    records.csv_records(io.StringIO(ends, newline=""), shape), self.wanted
                )
                rows = sum(1 for _ in table)
            except Unreadable:
                return None
        if not (rows and table.is_clean) or shape.padded:
            return None
        # Only the whole of a TSV shows whether its quotes are text, unless they open it.
        quoted = shape.delimiter != "\t" or head.startswith('"')
        return Part(self.file.path, "csv", tuple(table.names), shape.delimiter, quoted=quoted)

    def tidied(self) -> Part:
        where = " ".join(self.source.conditions)
        with self._refusing():
            if self.file.format == "workbook":
                rows = records.workbook_records(self.file, self.wanted)
                table = Table(rows, self.wanted, where)
                return tidy_part(table, self.index, self.scratch, has_types=True)
            encoding, head = self._head(thorough=True)
            with self.file.path.open(encoding=encoding, newline="") as text:
                if self.file.format == "json":
                    objects = records.json_records(text.read().removeprefix("\ufeff"))
                    part = tidy_part(Table(objects, None), self.index, self.scratch, has_types=True)
                    return part._replace(encoding=encoding)
                shape = records.csv_shape(head, self.source.delimiter, self.wanted)
                if shape.delimiter == "\t":
                    shape = shape._replace(quoted=not records.is_unquoted(text))
                    text.seek(0)
                table = Table(records.csv_records(text, shape), self.wanted, where)
                part = tidy_part(table, self.index, self.scratch)
                return part._replace(delimiter=shape.delimiter, encoding=encoding)

    def _head(self, thorough: bool = False) -> tuple[str, str]:
        with self.file.path.open("rb") as file:
            head = telling = file.read(HEAD_BYTES)
            if thorough and head.isascii() and b"\0" not in head:  # The first accent may come late.
                telling = b"".join(islice((line for line in file if not line.isascii()), 500))
        encoding = (self.source.encoding or encoding_of(telling)).lower()
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        text = head.decode(encoding, "replace")
        if head.startswith(
            (b"PK\x03\x04", b"\x1f\x8b", b"PAR1", b"\xd0\xcf")
        ) or "\0\0" in text.rstrip("\0"):
            raise Unreadable("is not text. Give it the ending of what it is, such as .xlsx or .gz.")
        return encoding, text

    def _tail(self) -> str:
        with self.file.path.open("rb") as file:
            file.seek(max(0, self.file.path.stat().st_size - _TAIL_BYTES))
            return file.read().decode("utf-8", "replace").partition("\n")[2]

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            place = f"{self.name}, line {error.line}:" if error.line else self.name
            raise refusal(f"{place} {error}", *self.key) from None
        except UnicodeError as error:
            tried = getattr(error, "encoding", "Unicode")
            message = f"is not {tried} text throughout. Set `encoding`, such as cp1252 or cp1251."
            raise refusal(f"{self.name} {message}", *self.key) from None
        except OSError as error:
            reason = error.strerror or error
            raise refusal(f"{self.name} cannot be read: {reason}.", *self.key) from None


def tidy_part(table: Table, index: int, scratch: Path, has_types: bool = False) -> Part:
    first_place = index * LINES_PER_FILE

    def mask(cells: list[str]) -> str:
        return "".join(["01"[type(cell) is Stored] for cell in cells]) if has_types else ""

    with NamedTemporaryFile(
        "w",
        dir=scratch,
        suffix=".csv",
        encoding="utf-8",
        errors="replace",
        newline="",
        delete=False,
    ) as file:
        csv.writer(file).writerows([*it, first_place + line, mask(it)] for line, it in table)
    return Part(
        Path(file.name), "tidy", tuple(table.names), totals=table.totals, has_types=has_types
    )
