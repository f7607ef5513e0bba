"""Tests like s = 'paid', which would pass over `Paid` in silence. Such a cell is refused."""

from collections import defaultdict
from typing import NamedTuple

from sqlglot import exp

from abtest.ingest.meaning import Meaning
from abtest.ingest.reader import Rule, braces_doubled
from abtest.ingest.syntax import Node
from abtest.query.relation import Column, any_of
from abtest.text import shown


class _Sought(NamedTuple):
    text: str
    pattern: str | None
    """For LIKE. None asks for the text itself."""


class SoughtTexts:
    """The quoted texts that one expression looks for, by where it looks for them."""

    def __init__(self, meaning: Meaning) -> None:
        self._meaning, self._dialect = meaning, meaning.dialect
        self._sought: dict[Column | str, list[_Sought]] = defaultdict(list)

    def add(self, subject: Node, sql: str, text: str, pattern: str | None = None) -> None:
        subject = subject.unnest()
        if text.lower() == text.upper() or not subject.find(exp.Column):
            return
        if isinstance(subject, exp.Lower | exp.Upper):
            recased = text.lower() if isinstance(subject, exp.Lower) else text.upper()
            if recased != text:
                message = f"{subject.key}() never gives {shown(text)}. Write '{recased}'."
                raise self._meaning.refuse(message)
        elif not isinstance(subject, exp.Column):
            self._sought[sql].append(_Sought(text, pattern))
        elif (column := self._meaning.column(subject)).type == "text":
            self._sought[column].append(_Sought(text, pattern))

    def like(self, text: str, pattern: str, any_case: bool = False) -> str:
        if any_case:
            text, pattern = self._dialect.recased("LOWER", text), pattern.lower()
        return self._dialect.like(text, pattern)

    def rules(self) -> list[Rule]:
        """They cost no scan. An expression that names both spellings means both."""
        rules = []
        for subject, sought in self._sought.items():
            texts = braces_doubled(" or ".join(dict.fromkeys(shown(it.text) for it in sought[:3])))
            if isinstance(subject, Column):
                # On the stored column, an engine tests each distinct value once.
                missed = self._is_missed(f"TRIM({subject.sql})", sought)
                broken = self._meaning.reader.typed.add(missed, f"{subject.name} case")
                where, cell, example = f" in column {shown(subject.name)}", subject, "NULL"
            else:
                broken, where, cell, example = self._is_missed(subject, sought), "", None, subject
            message = (
                f"{{value}}{braces_doubled(where)} would match {texts} but for its case "
                "({rows}). To count it, compare lower() of the column, or use ilike. To tell the "
                "two apart, name both, as in s = 'a' and s <> 'A'."
            )
            rules.append(Rule(broken, self._meaning.key, message, example, cell))
        return rules

    def _is_missed(self, text: str, sought: list[_Sought]) -> str:
        loose = any_of(*(self._matches(text, it, any_case=True) for it in sought))
        exact = any_of(*(self._matches(text, it, any_case=False) for it in sought))
        return f"({loose} AND NOT {exact})"

    def _matches(self, text: str, sought: _Sought, any_case: bool) -> str:
        if sought.pattern is not None:
            return self.like(text, sought.pattern, any_case)
        sides = [text, self._dialect.text(sought.text)]
        return " = ".join(self._dialect.recased("LOWER", it) if any_case else it for it in sides)
