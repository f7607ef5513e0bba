"""Rows of totals. A word like Total, or a missing label, only makes a row a suspect.

It is left out once it is proved: its numbers are the sums of other rows, or it cannot be data.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from abtest.ingest.files.clues import Clues
from abtest.ingest.files.ledger import RARE, Finding, Ledger, Suspect, has_number, read_number
from abtest.ingest.files.records import Record, Unreadable
from abtest.ingest.spellings import FILE_EMPTY_WORDS, TOTAL_WORDS, is_total_word
from abtest.text import shown

_HINT = re.compile(rf"\b(?:{TOTAL_WORDS}|overall|all|both|combined)\b")
_HINT_PARTS = ("tota", "sum", "all", "gesamt", "both", "combined", "razem", "celkem", "toplam")
"""Any hint in ASCII holds one of these, which are much quicker to look for."""
_SHORT_TABLE, _END_ROWS, _MOST_SUSPECTS = 2000, 20, 2000


def sum_of_the_others(counts: Mapping[str, Sequence[float]]) -> str | None:
    """Of variants and their counts: one that is named like a total, and is that."""
    rows = [
        (line, [name, *map(repr, map(float, counts[name]))]) for line, name in enumerate(counts)
    ]
    for line, cells in rows:
        if _HINT.search(word := cells[0].strip().lower()):
            suspect = Suspect(line, line, cells, 0, word)
            if Ledger(rows, [suspect], [0], []).finding(suspect) is Finding.GRAND_TOTAL:
                return cells[0]
    return None


class Totals:
    """Watches a table's rows go by. Only if some are suspect does it need them a second time."""

    def __init__(self, names: Sequence[str], clues: Clues) -> None:
        self._clues = clues
        self._variants, self._units = clues.variant_columns(names), clues.unit_columns(names)
        self._worded: dict[str, list[Suspect]] = defaultdict(list)
        self._first: list[Record] = []
        self._last: list[Record] = []
        self._rows = 0

    def watch(self, rows: Iterable[Record]) -> Iterator[Record]:
        rows = iter(rows)
        while chunk := list(islice(rows, _SHORT_TABLE)):
            # Nearly every chunk of a long table is cleared at once.
            text = "\n".join(["\n".join(cells) for _, cells in chunk]).lower()
            if not text.isascii() or any(part in text for part in _HINT_PARTS):
                self._note_words(chunk)
            self._first = self._first or chunk
            self._last = (self._last + chunk)[-_END_ROWS:]
            self._rows += len(chunk)
            yield from chunk

    def among(self, rows: Iterable[Record]) -> dict[int, int]:
        """The position and the line of each total among the same rows."""
        suspects = self._suspects()
        if not suspects:
            return {}
        ledger = Ledger(rows, suspects, self._variants, self._units)
        alike: dict[tuple[int, str], list[Suspect]] = defaultdict(list)
        for suspect in suspects:
            alike[suspect.column, suspect.word].append(suspect)
        totals = (total for group in alike.values() for total in self._proved(group, ledger))
        return {total.position: total.line for total in totals}

    def _proved(self, alike: list[Suspect], ledger: Ledger) -> Iterator[Suspect]:
        """Among many rows with one label a few add up by chance, so most of them must."""
        tried = alike if len(alike) <= 2 * RARE else alike[:RARE] + alike[-RARE:]
        findings = {suspect.position: ledger.finding(suspect) for suspect in tried}
        if 2 * list(findings.values()).count(Finding.DATA) > len(tried):
            # A missing label may be a gap in one row, and the total of them all in another.
            is_gap = not alike[0].word
            yield from (
                it for it in tried if is_gap and findings[it.position] is Finding.GRAND_TOTAL
            )
            return
        for suspect in alike:
            finding = findings.get(suspect.position) or ledger.finding(suspect)
            if finding in (Finding.GRAND_TOTAL, Finding.TOTAL):
                yield suspect
            elif suspect.word:
                raise _doubt(suspect)

    def may_hold_totals(self) -> bool:
        """Of the two ends of a long table. Its total would be a lone word, or dwarf the rest."""
        rows = [cells for _, cells in self._first + self._last]
        for suspect in self._suspects():
            if is_total_word(suspect.word) and len(self._worded[suspect.word]) < RARE:
                return True
            for column, cell in enumerate(suspect.cells):
                if (number := read_number(cell)[0]) > 0:
                    smaller = sum(
                        2 * read_number(cells[column])[0] < number for cells in rows[:200]
                    )
                    if smaller >= min(len(rows), 200) - RARE // 2 and self._is_at_an_end(suspect):
                        return True
        return False

    def _is_at_an_end(self, suspect: Suspect) -> bool:
        return not _END_ROWS <= suspect.position < self._rows - _END_ROWS

    def _note_words(self, chunk: list[Record]) -> None:
        cells = {cell for _, cells in chunk for cell in cells}
        worded = {cell for cell in cells if _HINT.search(cell.lower())}
        for position, (line, row) in enumerate(chunk, self._rows):
            if not worded.isdisjoint(row):
                columns = [column for column, cell in enumerate(row) if cell in worded]
                column = max(columns, key=lambda column: is_total_word(row[column]))
                word = row[column].strip().lower()
                if self._is_nobody(row) and len(self._worded[word]) <= _MOST_SUSPECTS:
                    self._worded[word].append(Suspect(position, line, row, column, word))

    def _is_nobody(self, cells: list[str]) -> bool:
        """A unit's own row is never a total."""
        ids = [cells[column].strip().lower() for column in self._units]
        return all(unit in FILE_EMPTY_WORDS or _is_wording(unit) for unit in ids)

    def _suspects(self) -> list[Suspect]:
        few = [group for group in self._worded.values() if len(group) <= _MOST_SUSPECTS]
        # The likeliest come first, as free text may hold any number of these words.
        worded = sorted((s for group in few for s in group), key=lambda s: len(s.word))
        suspects = {s.position: s for s in worded[:_MOST_SUSPECTS]}
        first = self._first if self._rows <= _SHORT_TABLE else self._first[:_END_ROWS]
        ends = [*enumerate(first), *enumerate(self._last, self._rows - len(self._last))]
        labels = [*self._variants, *self._units, *_label_columns(self._first)]
        for position, (line, cells) in ends:
            gaps = [
                column for column in labels if cells[column].strip().lower() in FILE_EMPTY_WORDS
            ]
            if gaps and self._is_nobody(cells):
                suspects.setdefault(position, Suspect(position, line, cells, gaps[0], ""))
        return [
            suspect
            for _, suspect in sorted(suspects.items())
            if not (suspect.word and self._clues.names(suspect.word))
        ]


def _is_wording(unit: str) -> bool:
    """Such as "All users", and unlike all@example.com."""
    return is_total_word(unit) or any(map(_HINT.fullmatch, unit.split()))


def _label_columns(rows: Sequence[Record]) -> list[int]:
    """The first column, and those that mostly hold text or dates."""
    labels = []
    for column, cells in enumerate(zip(*(cells for _, cells in rows[:50]), strict=True)):
        texts = [cell for cell in cells if cell.strip().lower() not in FILE_EMPTY_WORDS]
        if not column or 2 * sum(not has_number(cell) for cell in texts) > len(cells):
            labels.append(column)
    return labels


def _doubt(suspect: Suspect) -> Unreadable:
    cell = suspect.cells[suspect.column].strip()
    return Unreadable(
        f"{shown(cell)} looks like a row of totals, but is not the sum of the other rows. Delete "
        "it, or name it in `where`, which then decides. If it is a variant, list it in "
        "`variants.split`.",
        suspect.line,
    )
