"""The table inside a file: without its title, empty rows, repeated headers, totals and notes."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from abtest.ingest.files.records import Record, Unreadable, header_index
from abtest.ingest.files.totals import WORD, lines_of_totals
from abtest.text import TOTAL, fold

_BLANK = " \t\xa0\x1a\ufeff\0"
_SUMMARY_ROWS = 500
"""A table this short may be a summary, which is where totals come in many forms."""
_FOOTER = re.compile(r"#.*|\(\d+ rows?( affected)?\)")


class Table:
    """Iterating gives the data rows, each as wide as the header."""

    def __init__(
        self, records: Iterable[Record], wanted: frozenset[str] | None, where: str | None = None
    ) -> None:
        """With `wanted` None, the first record is the header. `where` may ask for the totals."""
        records = iter(records)
        head = list(islice(records, 200))
        if not any(_first_filled(cells) is not None for _, cells in head):
            raise Unreadable("has no rows.")
        index = 0 if wanted is None else header_index(head, wanted)[0]
        self._header = head[index][1]
        self._records = chain(head[index + 1 :], records)
        self.names = [name.strip(_BLANK) for name in self._header]
        self.needed = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
        self.totals = 0
        self._seeks_totals = wanted is not None and not WORD.search(where or "")
        self.is_clean = index == 0
        """Whether every row so far went through as it was."""

    def __iter__(self) -> Iterator[Record]:
        rows = self._rows()
        head = list(islice(rows, _SUMMARY_ROWS))
        lines = lines_of_totals(head) if self._seeks_totals and len(head) < _SUMMARY_ROWS else ()
        self.totals += len(lines)
        return chain((row for row in head if row[0] not in lines), rows)

    def _rows(self) -> Iterator[Record]:
        # Notes and a totals row are known for what they are only if nothing follows them.
        held: list[tuple[Record, bool]] = []
        previous: list[str] = []
        after_gap, words_are_data, width = False, False, len(self.names)
        for line, cells in self._records:
            first = 0 if cells and cells[0].strip(_BLANK) else _first_filled(cells)
            if first is None or cells == self._header:
                self.is_clean, after_gap = self.is_clean and not cells, True
                continue
            word = cells[first].strip()
            is_total = not (words_are_data or word.isdigit()) and TOTAL.fullmatch(word) is not None
            if is_total and first < len(previous) and previous[first].strip()[:1].isdigit():
                # Among dates or ids, the word can be nothing else, wherever it stands.
                self.is_clean, self.totals = False, self.totals + 1
            elif is_total and not any(total for _, total in held):
                held.append(((line, cells), True))
            elif (after_gap or held or len(cells) == 1) and self._is_note(cells, after_gap):
                held.append(((line, cells), False))
            else:
                for record, was_total in held:
                    words_are_data = words_are_data or was_total
                    yield self._fitted(*record)
                held, previous, after_gap = [], cells, False
                yield (line, cells) if len(cells) == width else self._fitted(line, cells)
        self.totals += sum(total for _, total in held)
        self.is_clean = self.is_clean and not held

    def _is_note(self, cells: list[str], after_gap: bool) -> bool:
        filled = [cell.strip() for cell in cells if cell.strip(_BLANK)]
        if len(filled) > 1 or self.needed < 2:
            return False
        is_sentence = len(fold(filled[0]).split()) > 1 and not filled[0][0].isdigit()
        return (after_gap and is_sentence) or _FOOTER.fullmatch(filled[0]) is not None

    def _fitted(self, line: int, cells: list[str]) -> Record:
        width = len(self.names)
        if len(cells) < self.needed or _first_filled(cells[width:]) is not None:
            cause = "Is the line cut off?"
            if len(cells) > width:
                cause = "Put quotes around cells that hold the separator, or set `delimiter`."
            message = f"has {len(cells)} cells where the header has {self.needed}. {cause}"
            raise Unreadable(message, line)
        self.is_clean = self.is_clean and len(cells) == width
        return line, (cells + [""] * width)[:width]


def _first_filled(cells: list[str]) -> int | None:
    return next((index for index, cell in enumerate(cells) if cell.strip(_BLANK)), None)
