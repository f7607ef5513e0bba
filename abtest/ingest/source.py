"""A source's rows as typed columns, with their rules. Many specs can share one."""

from collections.abc import Callable, Collection
from datetime import date, timedelta
from typing import NamedTuple, TypeVar

from abtest.ingest.reader import Reader, Rule
from abtest.query.nodes import Node, Scan, Select, Shared, extend, select
from abtest.query.relation import POSITION, Column, Kind, all_of

T = TypeVar("T")


class StartAgain(Exception):
    """What was assumed of a source proved wrong. Whoever raises this has corrected that."""


def until_settled(attempt: Callable[[], T]) -> T:
    while True:
        try:
            return attempt()
        except StartAgain:
            continue


class Days(NamedTuple):
    """From the first day to the last, inclusive. None leaves an end open."""

    first: date | None = None
    last: date | None = None

    def hold(self, day: date) -> bool:
        return (self.first or day) <= day <= (self.last or day)

    def cover(self, other: "Days") -> bool:
        starts_before = not self.first or bool(other.first and other.first >= self.first)
        return starts_before and (not self.last or bool(other.last and other.last <= self.last))


class Copy(NamedTuple):
    """What there is of a source that specs share."""

    days: Days
    """Those that the stand-in holds."""
    every_row: Node
    """For a census, which also counts the rows that the stand-in lacks."""
    every_row_days: Days


class TypedSource(NamedTuple):
    """Its SQL is over the reader's typed columns."""

    name: str
    reader: Reader
    kept: str | None = None
    """Holds for the rows that pass the source's `where`. It is NULL or false for the others."""
    unit: str | None = None
    unit_kind: Kind = "text"
    time: str | None = None
    time_column: Column | None = None
    """Unless the time is an expression."""
    where_rules: tuple[Rule, ...] = ()
    time_rules: tuple[Rule, ...] = ()
    id_rules: tuple[Rule, ...] = ()
    stand_in: Node | None = None
    """The typed rows, from somewhere other than the source: a stored copy, or its first few."""
    unit_code: str | None = None
    """In a copy that specs share, a whole number that joins faster than the id's text."""
    copy: Copy | None = None

    @property
    def label(self) -> str:
        return self.reader.relation.label

    @property
    def join_key(self) -> str:
        return self.unit_code or self.unit or "0"

    @property
    def order(self) -> str:
        """What makes a row a unit's first: its time, or else its place in the file."""
        return self.time or POSITION

    def rows(self, days: Days | None = None, with_undated: bool = False) -> Node:
        """At least the rows of these days. The engine may skip the others without reading them."""
        if self.copy and with_undated:
            if self.copy.every_row_days.cover(days or Days()):
                return self.copy.every_row
        elif self.copy and not self.copy.days.cover(days or Days()):
            raise StartAgain
        elif self.stand_in:
            return self.stand_in
        bounds = days and self.stored_time_within(days)
        if bounds and with_undated and self.time_column:
            bounds = f"({bounds}) OR {self.time_column.sql} IS NULL"
        typed = self.typed({POSITION: self.position} if not self.time else {}, bounds)
        name = f"rows_{self.reader.typed.slug(self.name)}"
        if self.reader.steps.columns and self.reader.dialect.copies_expressions:
            return Shared(name, typed, "always")  # So that each time is parsed once.
        return Shared(name, typed, "on_servers")

    @property
    def position(self) -> str:
        return "ROW_NUMBER() OVER ()" if self.reader.relation.is_ordered else "0"

    def typed(
        self, further: dict[str, str], where: str | None = None, relation: str | None = None
    ) -> Select:
        """Everything that the reader has read, in one scan. Engines skip what is not used."""
        source: Node = Scan(relation or self.reader.relation.sql)
        for name, step in self.reader.steps.columns.items():
            source = extend(source, {name: step})
        return select(source, self.reader.typed.columns | further or {"nothing": "1"}, where)

    def parsed_once(self) -> "TypedSource":
        """Text is parsed into a table. Other sources are cheap to scan again."""
        if self.stand_in or not self.reader.relation.is_parsed:
            return self
        # Numbering rows as they are parsed would leave the work to one thread.
        parsed = Shared(f"parsed_{self.reader.typed.slug(self.name)}", self.typed({}), "always")
        return self._replace(stand_in=extend(parsed, {POSITION: "rowid"}))

    def hastily(self, untrimmed: Collection[str], numbers_from: str | None) -> "TypedSource":
        """For a scan that gives up at any surprise: NaN breaks its column's rule, and these text
        columns keep their spaces. `numbers_from` is the source with `parsed_by_reader` as doubles.
        """
        reader, typed = self.reader, self.typed({POSITION: self.position})
        quick = reader.with_nan | {
            it: sql for it, sql in reader.with_spaces.items() if it in untrimmed
        }
        if numbers_from:
            quick |= {name: column.sql for name, column in self.parsed_by_reader.items()}
            typed = self.typed({POSITION: self.position}, relation=numbers_from)
        outputs = tuple((name, quick.get(name, sql)) for name, sql in typed.outputs)
        return self._replace(stand_in=typed._replace(outputs=outputs))

    @property
    def parsed_by_reader(self) -> dict[str, Column]:
        """The plain numbers of a text file that are read in no other way."""
        reader = self.reader
        every = reader.typed.columns | reader.steps.columns
        return {
            name: column
            for name, column in reader.plain_numbers.items()
            if not any(column.sql in sql for other, sql in every.items() if other != name)
        }

    def first_rows(self, count: int) -> "TypedSource":
        head = self.typed({POSITION: self.position})._replace(limit=count)
        return self._replace(stand_in=Shared("first_rows", head, "always"))

    def stored_time_within(self, days: Days) -> str | None:
        """A test of the column as it is stored, which row groups and partitions can answer."""
        column, clock = self.time_column, self.reader.clock
        if not (column and column.type in ("date", "timestamp", "instant")):
            return None
        # The constants are days in UTC, or in whatever zone the server's own session has.
        slack = timedelta(days=1 if column.type == "instant" and clock.zone != "UTC" else 0)
        midnight = clock.dialect.midnight
        tests = []
        if days.first:
            tests.append(f"{column.sql} >= {midnight(days.first - slack, column.type)}")
        if days.last:
            after = days.last + timedelta(days=1) + slack
            tests.append(f"{column.sql} < {midnight(after, column.type)}")
        return all_of(*tests)
