"""What a metric asks to know of each unit. These records hold no SQL, and read no data."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Literal, NamedTuple

from abtest.errors import KeyPath

Aggregate = Literal[
    "sum", "mean", "max", "min", "count", "distinct", "first", "last",
    "any", "reached", "wait", "rows", "given",
]  # fmt: skip
"""How a unit's rows become one value. The first eight are those of `per_unit`.

`any` is 1 if a row's value is true. `reached` is 1 if a funnel's step has a row. `wait` is the days
to the first row. `rows` leaves the rows as they are. `given` is a summary that the row holds.
"""

CellType = Literal["number", "flag", "text", "anything", "conversions", "spread"]


class Expression(NamedTuple):
    """A column or expression as typed, with the key that errors point at."""

    text: str
    key: KeyPath
    is_optional: bool = False
    """Whether, if the source has no such column, the rows are counted instead."""


class Window(NamedTuple):
    """The rows with anchor + start <= time < anchor + end."""

    start: timedelta = timedelta()
    end: timedelta | None = None
    """None runs until enrolment ends."""
    anchor: Literal["enrolment", "first_exposure"] = "enrolment"

    @staticmethod
    def history(length: timedelta) -> "Window":
        """It ends at the first exposure ever, as an earlier run of the test has moved the rest."""
        return Window(-length, timedelta(), "first_exposure")


class Feature(NamedTuple):
    """One value for each unit, from the rows of one source."""

    owner: KeyPath
    source: str
    aggregate: Aggregate
    value: Expression | None = None
    cell_type: CellType = "number"
    window: Window = Window()
    where: tuple[Expression, ...] = ()
    missing: Literal["zero", "drop"] | None = None
    beside: tuple[tuple[Expression, CellType], ...] = ()
    """The other values of the same row. `missing: drop` drops the row if any is empty."""
    units: Expression | None = None
    """For aggregated rows, the units that each stands for."""
    after: "Feature | None" = None
    """A funnel's previous step, at or after whose row this one's must lie."""
    among: Expression | None = None

    @property
    def is_zero_without_rows(self) -> bool:
        return self.aggregate in ("sum", "count", "distinct", "any", "reached")


class Formula(NamedTuple):
    """One value for each unit, from its other values."""

    owner: KeyPath
    expression: Expression
    cell_type: CellType
    inputs: tuple[tuple[str, "Feature | Formula"], ...]
    missing: Literal["zero", "drop"] | None = None
    among: Expression | None = None


UnitValue = Feature | Formula


def values_within(value: UnitValue) -> Iterator[UnitValue]:
    """The value and all that it is made from, each once, and inputs first."""
    seen: dict[UnitValue, None] = {}

    def visit(node: UnitValue) -> None:
        if node not in seen:
            for part in _inputs_of(node):
                visit(part)
            seen[node] = None

    visit(value)
    return iter(seen)


def features_within(*values: UnitValue) -> list[Feature]:
    parts = (part for value in values for part in values_within(value))
    return list(dict.fromkeys(part for part in parts if isinstance(part, Feature)))


def over(window: Window, value: UnitValue) -> UnitValue:
    """The same value, from the rows of another window."""
    if isinstance(value, Formula):
        inputs = tuple((name, over(window, part)) for name, part in value.inputs)
        # In its history, a unit may have nothing to divide by. That is no fault of the formula's.
        return value._replace(inputs=inputs, missing=value.missing or "drop")
    previous = value.after and over(window, value.after)
    assert not isinstance(previous, Formula)
    return value._replace(window=window, after=previous)


def _inputs_of(value: UnitValue) -> list[UnitValue]:
    if isinstance(value, Formula):
        return [part for _, part in value.inputs]
    return [value.after] if value.after else []
