"""What the spec says of a source, by which its header, sheet and rows of totals are recognised."""

import re
from collections.abc import Iterable, Sequence

from abtest.spec.models import Data, Source
from abtest.text import fold


class Clues:
    def __init__(self, source: Source, wanted: frozenset[str], named: Iterable[str] = ()) -> None:
        """`wanted` is the folded columns that the spec reads. `named` is any other text in it."""
        self.source, self.wanted = source, wanted
        self._texts = wanted | set(map(fold, [*source.conditions, *named]))
        self._joined = "\n".join(self._texts)

    def uses(self, column: str) -> bool:
        return _mentions(self._joined, column)

    def names(self, cell: str) -> bool:
        """Whether the spec asks for this value itself, as a variant or in an expression."""
        return fold(cell) in self._texts - self.wanted or f"'{fold(cell)}'" in self._joined

    def variant_columns(self, names: Sequence[str]) -> list[int]:
        return _columns_in(self.source.variant if isinstance(self.source, Data) else None, names)

    def unit_columns(self, names: Sequence[str]) -> list[int]:
        return _columns_in(self.source.unit, names)


def _columns_in(text: str | None, names: Sequence[str]) -> list[int]:
    """Of a column's name, or else of an expression."""
    folded = fold(text or "")
    named = [index for index, name in enumerate(names) if name and fold(name) == folded]
    return named or [index for index, name in enumerate(names) if _mentions(folded, name)]


def _mentions(text: str, column: str) -> bool:
    name = fold(column)
    return bool(name and name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
