"""What engines on a server share: their limits, and how they read dates that are stored as text."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from abtest.errors import AbtestError, KeyPath, Problem, refusal
from abtest.query.dialect import DateStyle, Dialect
from abtest.query.relation import Column, Row, StoredType
from abtest.spec.models import Spec
from abtest.spec.values import duration_text

CONNECT_SECONDS = 10
INVALID_URL = "is not a valid URL. Percent-encode any of @ : / % in the password."

_ISO_TIME = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9]{2}(:?[0-9]{2})?)?)?)?$"
)


class ServerDialect(Dialect):
    def parse_time(self, text: str, style: DateStyle) -> str:
        # Each server has its own pattern language, and its own way of bending impossible dates.
        if style.pattern:
            message = "`date_format` does not apply on a server. Cast the column in a `query`."
            raise refusal(message, "data", "connection")
        instant = self.microseconds(self.iso_instant(f"TRIM({text})"), "instant")
        return f"CASE WHEN {self.matches(f'TRIM({text})', _ISO_TIME)} THEN {instant} END"

    @abstractmethod
    def iso_instant(self, text: str) -> str: ...

    def replace_all(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(pattern)}, {self.text(replacement)})"

    def interpolated(self, at: Callable[[str], str], count: str, level: float) -> str:
        """A percentile of `count` sorted values, where `at` gives the one at an index from 0."""
        place = f"({self.number(round(level, 12))} * ({count} - 1))"
        below, above = (at(self.big_integer(f"{way}({place})")) for way in ("FLOOR", "CEIL"))
        return f"({below} + ({place} - FLOOR({place})) * ({above} - {below}))"

    def without_nan(self, number: str) -> str:
        """NaN is an empty cell. Where it does not equal itself, nothing later could find it."""
        return number

    def column(self, name: str, stored: StoredType, is_single: bool = False) -> Column:
        """Enums, UUIDs and the like are read as their text."""
        cell = self.quote(name)
        if stored == "text":
            cell = self.to_text(cell)
        elif stored == "float":
            cell = self.without_nan(cell)
        return Column(name, cell, stored, is_single=is_single)


def backslashed(text: str, mark: str = "'") -> str:
    """In quotes, for engines that escape with a backslash."""
    escaped = text.replace("\\", "\\\\").replace(mark, f"\\{mark}")
    return mark + escaped.replace("\n", "\\n").replace("\r", "\\r") + mark


class BacktickDialect(ServerDialect):
    """Names go in backticks and keep their case, and a backslash is the only escape."""

    def quote(self, name: str) -> str:
        return backslashed(name, "`")

    def text(self, value: str) -> str:
        return backslashed(value)

    def plain_name(self, name: str) -> str:
        return name

    def like(self, text: str, pattern: str) -> str:
        def escaped(match: re.Match[str]) -> str:
            character = match[0][-1]
            return f"\\{character}" if character in "%_\\" else character

        respelt = re.sub(r"!.|\\", escaped, pattern, flags=re.S)
        return f"({text} LIKE {self.text(respelt)})"


def tag(spec: Spec) -> str:
    """What a server's query log shows beside a spec's queries."""
    return f"abtest {spec.name}"


def ascii_tag(spec: Spec) -> str:
    """The same, for a header or a label."""
    return re.sub("[^a-z0-9-]", "_", tag(spec).lower())[:63]


def whole_seconds(spec: Spec) -> int:
    """The time limit, for the server to keep as well in case this process is killed."""
    return math.ceil(spec.data.timeout.total_seconds())


class Budget:
    """What is left of `data.max_bytes`, over all the queries of a run."""

    def __init__(self, limit: int | None) -> None:
        self.left = limit

    def spend(self, scanned: float) -> None:
        if self.left is None:
            return
        if scanned > self.left:
            raise over_budget()
        # To a server, a limit of 0 is no limit.
        self.left = max(self.left - int(scanned), 1)


def plain_rows(rows: list[Any]) -> list[Row]:
    """Servers add up whole numbers as decimals, which do not mix with floats."""

    def plain(cell: Any) -> Any:
        if not isinstance(cell, Decimal):
            return cell
        return int(cell) if cell.is_finite() and cell == int(cell) else float(cell)

    return [tuple(map(plain, row)) for row in rows]


def timed_out(spec: Spec) -> AbtestError:
    limit = duration_text(spec.data.timeout)
    message = f"a query ran for over {limit}, and was cancelled. Allow it more, like timeout: 2h."
    return AbtestError(Problem(message, ("data", "timeout"), public=True))


def over_budget() -> AbtestError:
    message = "the run would scan more than this. Narrow its dates or tables, or raise the limit."
    return AbtestError(Problem(message, ("data", "max_bytes"), public=True))


def unreachable(reason: str, key: KeyPath) -> AbtestError:
    advice = "Check the URL, the credentials, and that the server is up."
    return refusal(f"cannot connect: {reason.rstrip('.')}. {advice}", *key)


def lost(key: KeyPath) -> AbtestError:
    message = "the connection was lost during a query. Check the server, and run again."
    return AbtestError(Problem(message, key, public=True))
