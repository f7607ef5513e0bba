"""A table of text, as both HTML and Markdown lay it out."""

from typing import NamedTuple


class Table(NamedTuple):
    """The first column holds labels, and the others numbers."""

    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of_columns(cls, columns: list[tuple[str, list[str]]]) -> "Table":
        """Leaves out the columns that are empty."""
        filled = [(name, cells) for name, cells in columns if any(cells)]
        rows = zip(*(cells for _, cells in filled), strict=True)
        return cls([name for name, _ in filled], [list(row) for row in rows])
