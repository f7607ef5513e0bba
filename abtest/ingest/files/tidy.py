"""The table inside a file: without its title, empty rows, repeated headers and notes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from abtest.ingest.files.records import Record, Unreadable, header_index
from abtest.ingest.spellings import is_total_word
from abtest.text import fold

_BLANK = " \t\xa0\x1a\ufeff\0"
_FOOTER = re.compile(r"#.*|\(\d+ rows?( affected)?\)")
_MOST_NOTES = 200


class Table:
    """Iterating gives the data rows, each as wide as the header."""

    def __init__(self, records: Iterable[Record], wanted: frozenset[str] | None) -> None:
        """With `wanted` None, the first record is the header."""
        records = iter(records)
        head = list(islice(records, 200))
        if not any(_first_filled(cells) is not None for _, cells in head):
            raise Unreadable("has no rows.")
        index = 0 if wanted is None else header_index(head, wanted)[0]
        self.header_line, header = head[index]
        self._records = chain(head[index + 1 :], records)
        self._title_lines = sum(_first_filled(cells) is not None for _, cells in head[:index])
        self.names = [name.strip(_BLANK) for name in header]
        self.needed = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
        self.totals: list[int] = []
        """The lines that a cell outside the table marks as totals. They are left out."""
        self.joins: list[int] = []
        """The lines at which the header comes again, as where files were joined end to end."""
        self.is_clean = index == 0
        """Whether every row so far went through as it was."""
        self.copies = _repeated_names(self.names)
        """Columns that so far repeat an earlier one, name and cells, with that one's index."""

    def __iter__(self) -> Iterator[Record]:
        # A line that is no row is a note only if the end, or another header, follows it.
        held: list[tuple[Record, bool]] = []
        after_gap, width, order = False, len(self.names), None
        starts = {case(name) for name in self.names for case in (str.lower, str.upper, str.title)}
        starts.update(self.names)
        for line, cells in self._records:
            start = cells[0].strip(_BLANK) if cells else ""
            is_odd = after_gap or held or len(cells) != width or self._title_lines
            if not start and _first_filled(cells) is None:
                self.is_clean, after_gap = self.is_clean and not cells, True
            elif start in starts and (places := self._as_header(cells)):
                yield from self._rows_among(held, order, above_header=True)
                order = None if places == sorted(places) else places
                self.joins.append(line)
                held, after_gap, self.is_clean = [], False, False
            elif len(cells) > width and any(map(is_total_word, cells[width:])):
                self.totals.append(line)
                self.is_clean = False
            elif is_odd and len(held) < _MOST_NOTES and self._is_sparse(cells):
                held.append(((line, cells), after_gap))
            else:
                for record, _ in held:
                    yield self._fitted(*record, order)
                held, after_gap = [], False
                is_plain = len(cells) == width and not (order or self.copies)
                yield (line, cells) if is_plain else self._fitted(line, cells, order)
        yield from self._rows_among(held, order, above_header=False)

    def _as_header(self, cells: list[str]) -> list[int] | None:
        """Where each column is, if these cells are the header's names in any order."""
        places = defaultdict(list)
        for place, cell in enumerate([*cells, *[""] * (len(self.names) - len(cells))]):
            places[fold(cell.strip(_BLANK))].append(place)
        try:
            return [places[fold(name)].pop(0) for name in self.names]
        except IndexError:
            return None

    def _is_sparse(self, cells: list[str]) -> bool:
        if self.needed < 2 or len(cells) < self.needed:
            return self.needed >= 2
        return not (cells[0] and cells[1]) and sum(bool(it.strip(_BLANK)) for it in cells) == 1

    def _rows_among(
        self, held: list[tuple[Record, bool]], order: list[int] | None, above_header: bool
    ) -> Iterator[Record]:
        """A table's last lines, without its notes and the next table's title."""
        if above_header and self._title_lines:
            held = held[: -self._title_lines]
        for (line, cells), after_gap in held:
            if _is_note(cells, after_gap):
                self.is_clean = False
            else:
                yield self._fitted(line, cells, order)

    def _fitted(self, line: int, cells: list[str], order: list[int] | None) -> Record:
        width = len(self.names)
        if len(cells) < self.needed or _first_filled(cells[width:]) is not None:
            cause = "Is the line cut off?"
            if len(cells) > width:
                cause = "Put quotes around cells that hold the separator, or set `delimiter`."
            message = f"has {len(cells)} cells where the header has {self.needed}. {cause}"
            raise Unreadable(message, line)
        self.is_clean = self.is_clean and len(cells) == width
        cells = (cells + [""] * width)[:width]
        if order:
            cells = [cells[place] for place in order]
        self.copies = {copy: at for copy, at in self.copies.items() if cells[copy] == cells[at]}
        return line, cells


def _is_note(cells: list[str], after_gap: bool) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip(_BLANK)]
    if len(filled) > 1:
        return False
    is_sentence = len(fold(filled[0]).split()) > 1 and not filled[0][0].isdigit()
    return (after_gap and is_sentence) or _FOOTER.fullmatch(filled[0]) is not None


def _repeated_names(names: list[str]) -> dict[int, int]:
    first: dict[str, int] = {}
    pairs = [(at, first.setdefault(fold(name), at)) for at, name in enumerate(names) if name]
    return {copy: original for copy, original in pairs if copy != original}


def _first_filled(cells: list[str]) -> int | None:
    return next((index for index, cell in enumerate(cells) if cell.strip(_BLANK)), None)
