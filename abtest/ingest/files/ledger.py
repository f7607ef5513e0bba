"""Whether a row that is suspected of being a total is one, from the numbers in the other rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from abtest.ingest.files.records import Record
from abtest.ingest.spellings import CURRENCY, FILE_EMPTY_WORDS, is_total_word

RARE = 10
_DECORATION = re.compile(rf"{CURRENCY}|[\s'’]")
_CHUNK_ROWS = 50_000
_NEARLY = 0.75
_TELLING_SUM = 20
"""Smaller numbers are the sum of some rows or other too often to prove anything."""

_Numbers = NDArray[np.float64]
_Rows = NDArray[np.bool_]


class Finding(Enum):
    GRAND_TOTAL, TOTAL, DOUBT, DATA = range(4)


class Suspect(NamedTuple):
    position: int
    line: int
    cells: list[str]
    column: int
    word: str
    """In lower case, or empty for a missing label."""


class Ledger:
    """The numbers and labels of the rows that are not suspect."""

    def __init__(
        self,
        rows: Iterable[Record],
        suspects: Sequence[Suspect],
        variants: Sequence[int],
        units: Sequence[int],
    ) -> None:
        self._variants, self._units = variants, units
        self._words = Counter(suspect.word for suspect in suspects)
        # A row that only lacks a label is still a part of any total that has a name.
        worded = {suspect.position for suspect in suspects if suspect.word}
        self._bounds = np.array(sorted(suspect.position for suspect in suspects))
        self._codes: dict[str, int] = {}
        for cell in (cell for suspect in suspects for cell in suspect.cells):
            self._codes.setdefault(cell, len(self._codes))
        width = range(len(suspects[0].cells))
        counted = [c for c in width if c not in (*variants, *units)]
        counted = [c for c in counted if any(has_number(s.cells[c]) for s in suspects)]
        numbers: dict[int, list[_Numbers]] = {column: [] for column in counted}
        labels: list[list[NDArray[np.int16]]] = [[] for _ in width]
        self._sample: list[list[str]] = []
        rows = iter(rows)
        while chunk := [cells for _, cells in islice(rows, _CHUNK_ROWS)]:
            self._sample = self._sample or [c for at, c in enumerate(chunk) if at not in worded]
            for column, cells in enumerate(zip(*chunk, strict=True)):
                codes = [self._codes.get(cell, -1) for cell in cells]
                labels[column].append(np.array(codes, dtype=np.min_scalar_type(-len(self._codes))))
                if column in numbers:
                    numbers[column].append(np.array([read_number(cell) for cell in cells]))
        self._numbers = {column: np.concatenate(parts) for column, parts in numbers.items()}
        self._labels = [np.concatenate(parts) for parts in labels]
        self._is_unworded = np.ones(len(self._labels[0]), dtype=bool)
        self._is_unworded[list(worded)] = False
        self._is_plain = self._is_unworded.copy()
        self._is_plain[self._bounds] = False

    def finding(self, suspect: Suspect) -> Finding:
        is_named, is_variant = is_total_word(suspect.word), suspect.column in self._variants
        if is_named and self._cannot_be_data(suspect):
            return Finding.TOTAL
        fewest = 1 if suspect.word and not (is_named and is_variant) else 2
        wholes = [self._fits(suspect, group, fewest) for group in self._wholes(suspect)]
        # One sum can match by chance, so it is enough only where little else could be meant.
        if any(_proves(fits, is_named or (is_variant and not suspect.word)) for fits in wholes):
            return Finding.GRAND_TOTAL
        labelled = [self._fits(suspect, group, fewest) for group in self._alike(suspect)]
        blocks = [self._fits(suspect, group, 2) for group in self._blocks(suspect)]
        numbers = (read_number(suspect.cells[column])[0] for column in self._numbers)
        is_telling = any(abs(number) >= _TELLING_SUM for number in numbers)
        if is_telling and any(_proves(fits, is_named) for fits in labelled + blocks):
            return Finding.TOTAL
        # Users who were in two rows count once in a total, which then falls a little short.
        is_near = any((it["sum"] or it["near"]) and not it["other"] for it in wholes + labelled[:1])
        if is_named and (is_near or (is_variant and self._is_lone(suspect))):
            return Finding.DOUBT
        return Finding.DATA

    def _cannot_be_data(self, suspect: Suspect) -> bool:
        """The word stands among ids or dates, or its row lacks a label or all else."""
        column, cells = suspect.column, [cell.strip().lower() for cell in suspect.cells]
        if len(cells) > 1 and all(
            cell in FILE_EMPTY_WORDS for cell in cells if cell != suspect.word
        ):
            return self._words[suspect.word] == 1
        if column in self._variants or not self._sample:
            return False
        is_numbered = all(row[column].strip()[:1].isdigit() for row in self._sample[:50])
        if self._variants:
            lacks_label = all(cells[variant] in FILE_EMPTY_WORDS for variant in self._variants)
        else:
            lacks_label = any(
                cell in FILE_EMPTY_WORDS and all(_is_label(row[at]) for row in self._sample[:50])
                for at, cell in enumerate(cells)
            )
        return column in self._units or is_numbered or lacks_label

    def _is_lone(self, suspect: Suspect) -> bool:
        """Whether it would be a variant of one row, beside others that have many."""
        labels = {row[suspect.column] for row in self._sample}
        return self._words[suspect.word] == 1 and len(self._sample) >= RARE * len(labels)

    def _wholes(self, suspect: Suspect) -> Iterator[_Rows]:
        """All of the other rows, without and with those that lack a label."""
        yield self._is_plain
        with_gaps = self._is_unworded.copy()
        with_gaps[suspect.position] = False
        if with_gaps.sum() > self._is_plain.sum():
            yield with_gaps

    def _alike(self, suspect: Suspect) -> Iterator[_Rows]:
        """The rows that share all of its labels, and then those that share each one."""
        alike = {
            column: self._is_plain & (self._labels[column] == self._codes[cell])
            for column, cell in enumerate(suspect.cells)
            if cell.strip() and column != suspect.column
        }
        labelled = [rows for column, rows in alike.items() if column not in self._numbers]
        shared = [rows for rows in labelled if rows.any()]
        yield np.logical_and.reduce([self._is_plain, *shared])
        yield from (rows for rows in alike.values() if rows.sum() > 1)

    def _blocks(self, suspect: Suspect) -> Iterator[_Rows]:
        """A subtotal closes or opens a run of rows."""
        bounds = [-1, *self._bounds, len(self._is_plain)]
        at = bounds.index(suspect.position)
        for start, end in ((bounds[at - 1], bounds[at]), (bounds[at], bounds[at + 1])):
            block = np.zeros_like(self._is_plain)
            block[start + 1 : end] = True
            yield block

    def _fits(self, suspect: Suspect, rows: _Rows, fewest: int) -> Counter[str]:
        """How its numbers stand to those of the rows, each under the kinder decimal mark."""
        fits: Counter[str] = Counter()
        if rows.sum() < fewest:
            return fits
        for column, numbers in self._numbers.items():
            cell = suspect.cells[column]
            if has_number(cell) and any(totals := read_number(cell)):
                parts = numbers[rows]
                by_mark = [_fit(cell, total, parts[:, mark]) for mark, total in enumerate(totals)]
                fits[min(by_mark, key=("sum", "average", "near", "other").index)] += 1
        return fits


def _proves(fits: Counter[str], one_is_enough: bool) -> bool:
    if fits["sum"] == 1 and one_is_enough:
        return not (fits["near"] or fits["other"])
    return fits["sum"] >= 2


def _fit(cell: str, total: float, parts: _Numbers) -> str:
    is_alone, parts = len(parts) == 1, parts[~np.isnan(parts)]
    if not len(parts) or np.isnan(total):
        return "other"
    added = parts.sum()
    # Each part was rounded as the total was.
    decimals = re.search(r"[.,](\d+)\D*$", cell)
    is_rounded = decimals and (parts % 1).any()
    slack = 10.0 ** -len(decimals[1]) * np.sqrt(len(parts)) if decimals and is_rounded else 0
    if abs(total - added) <= slack + 1e-9 * abs(added) and (
        is_alone or np.count_nonzero(parts) > 1
    ):
        return "sum"
    if parts.min() <= total <= parts.max():
        return "average"
    return "near" if added and _NEARLY <= total / added <= 1 / _NEARLY else "other"


def _is_label(cell: str) -> bool:
    return cell.strip().lower() not in FILE_EMPTY_WORDS and not has_number(cell)


def has_number(cell: str) -> bool:
    point, comma = read_number(cell)
    return point == point or comma == comma


@lru_cache(maxsize=2**14)
def read_number(cell: str) -> tuple[float, float]:
    """Read with a decimal point, and with a decimal comma. NaN where it is no number."""
    bare = cell if cell.replace(".", "").isdigit() else _DECORATION.sub("", cell).replace("−", "-")
    return _float(bare.replace(",", "")), _float(bare.replace(".", "").replace(",", "."))


def _float(text: str) -> float:
    try:
        return number if abs(number := float(text)) < 1e100 else np.nan
    except ValueError:
        return np.nan
