"""Rules folded into one column, so that checking the data costs no scan of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from abtest.ingest.reader import Rule
from abtest.sql.layout import Rows

NO_FAULT = "CAST(NULL AS INT)"


class Fault(NamedTuple):
    """A rule, with the rows that it was applied to."""

    rule: Rule
    rows: Rows
    source: str
    where: str | None


@dataclass
class Faults:
    known: list[Fault] = field(default_factory=list)

    def column(self, rules: Iterable[Rule], rows: Rows, source: str, where: str | None) -> str:
        """The index in `known` of the first rule that a row breaks, or NULL."""
        branches: dict[str, int] = {}
        for rule in rules:
            if rule.broken not in branches:
                branches[rule.broken] = len(self.known)
                self.known.append(Fault(rule, rows, source, where))
        whens = "\n    ".join(f"WHEN {broken} THEN {index}" for broken, index in branches.items())
        return f"CASE\n    {whens}\n  END" if branches else NO_FAULT
