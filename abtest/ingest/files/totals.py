"""Rows of totals that only their arithmetic gives away."""

import re
from collections.abc import Sequence

from abtest.ingest.files.records import Record

WORD = re.compile(r"\b(sub)?tota(l|ls|le|ux)\b|\b(sum|summe|gesamt\w*|overall|all)\b", re.I)
_WHOLE = re.compile(r"\d{1,15}|\d{1,3}([ ,.'\xa0]\d{3})+")
_MOST_TOTALS = 100


def lines_of_totals(records: Sequence[Record]) -> set[int]:
    """Rows with a word like Total, or last rows with no label, that add up some of the others."""
    rows = [cells for _, cells in records]
    worded = {at for at, cells in enumerate(rows) if WORD.search("\n".join(cells))}
    unlabelled = {at for at, cells in enumerate(rows) if not cells[0].strip()}
    if unlabelled != set(range(len(rows) - len(unlabelled), len(rows))):
        unlabelled = set()
    suspects = worded | unlabelled
    if not 0 < len(suspects) <= _MOST_TOTALS:
        return set()
    others = [cells for at, cells in enumerate(rows) if at not in suspects]
    # One sum can match by chance, so a second must too, unless a worded row has no other.
    least = {
        at: 1 if at in worded and sum(map(bool, map(_whole, rows[at]))) == 1 else 2
        for at in suspects
    }
    return {records[at][0] for at in suspects if _adds_up(rows[at], others, least[at])}


def _adds_up(suspect: list[str], others: list[list[str]], least: int) -> bool:
    """In `least` columns: of all the others, or of those that share one of its labels."""
    groups = [[it for it in others if it[at] == cell] for at, cell in enumerate(suspect) if cell]
    for group in (others, *groups):
        matches = 0
        for at, cell in enumerate(suspect):
            if total := _whole(cell):
                parts = [_whole(cells[at]) for cells in group]
                matches += total == sum(parts) > max(parts, default=0)
        if matches >= least:
            return True
    return False


def _whole(cell: str) -> int:
    return int(re.sub(r"\D", "", cell)) if _WHOLE.fullmatch(cell.strip()) else 0
