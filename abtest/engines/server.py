"""What engines on a server share: their limits, and how they read dates that are stored as text."""

from abc import abstractmethod
from decimal import Decimal
from typing import Any

from abtest.errors import AbtestError, KeyPath, refusal
from abtest.query.dialect import DateStyle, Dialect
from abtest.query.relation import Row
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
    return refusal(message, "data", "timeout")


def unreachable(reason: str, key: KeyPath) -> AbtestError:
    advice = "Check the URL, the credentials, and that the server is up."
    return refusal(f"cannot connect: {reason.rstrip('.')}. {advice}", *key)


def lost(key: KeyPath) -> AbtestError:
    return refusal("the connection was lost during a query. Check the server, and run again.", *key)
