"""A large scorecard at a glance: a row for each metric, and a column for each comparison."""

from collections.abc import Sequence
from typing import NamedTuple

from abtest.report.scorecard import Block, Row

_MOST_ROWS_WITHOUT = 8
_MOST_COLUMNS = 5


class Line(NamedTuple):
    block: Block
    cells: list[Row | None]


class Grid(NamedTuple):
    columns: list[str]
    sections: list[tuple[str, list[Line]]]


def summary_of(sections: Sequence[tuple[str, list[Block]]]) -> list[Grid]:
    """Nothing for a short scorecard. Many comparisons are spread over several grids."""
    labels = [row.short_label for _, blocks in sections for block in blocks for row in block.rows]
    if len(labels) <= _MOST_ROWS_WITHOUT:
        return []
    columns = list(dict.fromkeys(labels))
    starts = range(0, len(columns), _MOST_COLUMNS)
    return [_grid(sections, columns[start : start + _MOST_COLUMNS]) for start in starts]


def _grid(sections: Sequence[tuple[str, list[Block]]], columns: list[str]) -> Grid:
    filled = []
    for heading, blocks in sections:
        lines = [_line(block, columns) for block in blocks]
        if lines := [line for line in lines if any(line.cells)]:
            filled.append((heading, lines))
    return Grid(columns, filled)


def _line(block: Block, columns: list[str]) -> Line:
    rows = {row.short_label: row for row in block.rows}
    return Line(block, [rows.get(column) for column in columns])
