"""A source as an engine presents it: something to select from, and its columns."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Row = tuple[Any, ...]

Kind = Literal["number", "flag", "text", "time"]
"""What a value means. A flag is a boolean; a time is microseconds since 1970 in UTC."""

StoredType = Literal[
    "text", "integer", "float", "decimal", "boolean", "date", "timestamp", "instant", "other"
]
"""How a column is stored. A timestamp has no zone, and an instant has one."""

PLACE, POSITION = "row_place", "row_position"
LINES_PER_FILE = 2**40


class Column(NamedTuple):
    name: str
    sql: str
    type: StoredType
    absent_from: str | None = None
    """One of the source's files that lacks this column."""
    number: str | None = None
    """In a text column of a workbook or JSON file, SQL for the cells that are stored as numbers."""
    is_single: bool = False
    """Whether it is a 32-bit float."""


@dataclass(frozen=True)
class Relation:
    sql: str
    label: str
    """What messages call the source."""
    columns: list[Column]
    files: list[str] = field(default_factory=list)
    """If set, the column PLACE is a row's file index * LINES_PER_FILE + its line, or + 0."""
    line_noun: str = "line"
    variant: str | None = None
    """SQL for the variant, where files or sheets name it."""
    delimiters: frozenset[str | None] = frozenset()
    guessed_encoding: str | None = None
    totals_rows: int = 0
    """Rows of totals that the files held, and that were left out."""
    is_parsed: bool = False
    """Whether every scan parses text, so that a second scan is worth avoiding."""
    is_large: bool = False
    is_ordered: bool = False
    """Whether rows have an order of their own, as in a file."""

    def describe(self, place: int | None) -> str:
        if place is None or not self.files:
            return self.label
        file, line = divmod(place, LINES_PER_FILE)
        return f"{self.files[file]}, {self.line_noun} {line}" if line else self.files[file]


class Projection:
    """Named columns, in which each distinct expression is computed once."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.aliases: dict[str, str] = {}

    def add(self, sql: str, hint: str = "") -> str:
        if sql not in self.aliases:
            self.aliases[sql] = self._name(sql, self.slug(hint))
        return self.aliases[sql]

    @property
    def columns(self) -> dict[str, str]:
        return {alias: sql for sql, alias in self.aliases.items()}

    @staticmethod
    def slug(hint: str) -> str:
        """Short and plain, as PostgreSQL cuts names at 63 bytes."""
        return re.sub("[^a-z0-9]+", "_", hint.lower())[:30].strip("_")

    def _name(self, sql: str, slug: str) -> str:
        return f"{self.prefix}{len(self.aliases)}_{slug}".rstrip("_")


class StableProjection(Projection):
    """An expression has the same name whatever else is read, so specs can share a copy of it."""

    def _name(self, sql: str, slug: str) -> str:
        digest = hashlib.blake2s(sql.encode(errors="replace"), digest_size=5).hexdigest()
        return f"{self.prefix}_{slug}_{digest}" if slug else f"{self.prefix}_{digest}"


def subquery(query: str) -> str:
    return f"(\n{query}\n)"


def nested(query: str, alias: str) -> str:
    return f"{subquery(query)} AS {alias}"


def all_of(*conditions: str | None) -> str | None:
    """None stands for a condition that always holds."""
    return " AND ".join(dict.fromkeys(filter(None, conditions))) or None


def any_of(*conditions: str | None) -> str | None:
    """None stands for a condition that never holds."""
    joined = " OR ".join(dict.fromkeys(filter(None, conditions)))
    return f"({joined})" if joined else None


def when(condition: str | None, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END" if condition else value
