"""The few things that engines spell differently. Everything else is SQL that they share."""

from abc import ABC, abstractmethod
from datetime import date
from typing import Literal, NamedTuple

from abtest.query.relation import StoredType
from abtest.text import quoted

PLAIN_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"
EMPTY_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "–", "—", "\\n")
"""What exports write for an empty number, flag or time. In a text column these are text."""


class DateStyle(NamedTuple):
    day_first: bool | None = None
    """None reads no date that starts with a day or a month as a number."""
    pattern: str | None = None
    """The spec's `date_format`."""
    usual: str | None = None
    """A pattern that reads the first cells, and so is worth trying before the slow way."""


DecimalMark = Literal[".", ",", "unseen"] | None
"""None reads only numbers that show their own mark. `unseen` also reads 1.234, with a point."""


class Dialect(ABC):
    double_type = "DOUBLE"
    text_type = "VARCHAR"
    integer_type = "BIGINT"
    most_columns = 100_000
    copies_expressions = False
    """Whether a subquery's column is worked out anew wherever it is used, however costly."""
    keeps_order = False
    """Whether a window with no order of its own sees a sorted subquery's rows in that order."""

    def quote(self, name: str) -> str:
        return quoted(name)

    def text(self, value: str) -> str:
        return quoted(value, "'")

    def number(self, value: float) -> str:
        # From text, as a bare 0.1 is a decimal, and decimals divide differently everywhere.
        return self.double(f"'{float(value)!r}'")

    def double(self, sql: str) -> str:
        return f"CAST({sql} AS {self.double_type})"

    def integer(self, sql: str) -> str:
        """Of a boolean, a NULL or a whole number that fits in 32 bits."""
        return self.big_integer(sql)

    def big_integer(self, sql: str) -> str:
        return f"CAST({sql} AS {self.integer_type})"

    def remainder(self, dividend: str, divisor: int) -> str:
        return f"({dividend} % {divisor})"

    def asinh(self, sql: str) -> str:
        return f"ASINH({sql})"

    def log10(self, sql: str) -> str:
        return f"LOG10({sql})"

    def percentile(self, values: str, level: float) -> str:
        """An aggregate that skips NULLs, and is exact and interpolated."""
        return f"PERCENTILE_CONT({level:.12f}) WITHIN GROUP (ORDER BY {values})"

    def midnight(self, day: date, stored: StoredType) -> str:
        """The start of a day in UTC, as a constant by which the engine can skip stored times."""
        return f"DATE '{day}'" if stored == "date" else f"TIMESTAMP '{day} 00:00:00'"

    def plain_name(self, name: str) -> str:
        """What a table's name means when it is written without quotes."""
        return name.lower()

    def length(self, text: str) -> str:
        """In characters."""
        return f"LENGTH({text})"

    def left(self, text: str, count: str) -> str:
        """`count` is a whole double that is not negative."""
        return f"LEFT({text}, CAST({count} AS INT))"

    def like(self, text: str, pattern: str) -> str:
        """In the pattern, which is not SQL, `!` makes the next character stand for itself."""
        # A named escape, as a backslash is one by default on some engines only.
        return f"({text} LIKE {self.text(pattern)} ESCAPE '!')"

    def to_text(self, sql: str) -> str:
        return f"CAST({sql} AS {self.text_type})"

    def by_code_point(self, text: str) -> str:
        """The text, ordered the same whatever the server's locale."""
        return text

    def recased(self, function: str, text: str) -> str:
        """LOWER or UPPER of any alphabet, whatever the server's locale."""
        return f"{function}({text})"

    def precise_sum(self, sql: str) -> str:
        """A sum that depends as little as the engine allows on the order of the rows."""
        return f"SUM({sql})"

    def first_text(self, text: str, order: str, condition: str) -> str:
        """`first`, of text."""
        return self.first(self.by_code_point(text), order, condition)

    def is_empty_word(self, text: str) -> str:
        return f"LOWER(TRIM({text})) IN ({', '.join(map(self.text, EMPTY_WORDS))})"

    def parse_number(self, text: str, mark: DecimalMark, priced: bool = False) -> str:
        """NULL for an empty cell, and infinity for one that is no number.

        `priced` allows a currency sign, on engines that read them.
        """
        plain = f"REPLACE(TRIM({text}), ',', '.')" if mark == "," else f"TRIM({text})"
        readable = self.matches(plain, f"^{PLAIN_NUMBER}$")
        if mark == ",":
            readable += f" AND {text} NOT LIKE '%.%'"
        return (
            f"CASE WHEN {readable} THEN {self.double(plain)} "
            f"WHEN NOT {self.is_empty_word(text)} THEN {self.number(float('inf'))} END"
        )

    @abstractmethod
    def parse_time(self, text: str, style: DateStyle) -> str:
        """Microseconds since 1970, taking a time with no offset as UTC. NULL if unreadable."""

    @abstractmethod
    def microseconds(self, sql: str, stored: StoredType) -> str:
        """Of a date, timestamp or instant, taking the first two as UTC."""

    @abstractmethod
    def matches(self, text: str, pattern: str) -> str:
        """Whether the regular expression is found in the text."""

    @abstractmethod
    def replace_all(self, text: str, pattern: str, replacement: str) -> str: ...

    @abstractmethod
    def whole_division(self, dividend: str, divisor: int) -> str:
        """Of a BIGINT that is not negative."""

    @abstractmethod
    def first(self, value: str, order: str, condition: str) -> str:
        """An aggregate: the value at the lowest `order`; of ties, the smallest non-NULL one."""

    @abstractmethod
    def bucket(self, text: str, buckets: int) -> str:
        """A repeatable pseudo-random number below `buckets`."""
