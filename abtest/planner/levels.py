"""The values that a segment, a covariate or a category is split into."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

from abtest.formatting import number
from abtest.metrics.features import Feature
from abtest.planner.binding import Inputs
from abtest.planner.units import Units
from abtest.query.dialect import Dialect
from abtest.query.nodes import Aggregate, Node, aggregate
from abtest.query.relation import when
from abtest.spec.values import LARGEST

OTHER, MISSING = "(other)", "(missing)"
MOST_SPELLINGS = 1000


class Subject(NamedTuple):
    role: Literal["segment", "covariate", "category"]
    name: str


class Levels(NamedTuple):
    spellings: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each value that is shown, with the ways in which it is spelt. The largest come first."""
    has_other: bool = False
    has_empty: bool = False
    bins: tuple[float, ...] = ()
    """Where a number is cut, in place of `spellings`."""

    @property
    def values(self) -> list[str]:
        values = self.bin_names if self.bins else [value for value, _ in self.spellings]
        rest = {OTHER: self.has_other, MISSING: self.has_empty}
        return values + [name for name, is_there in rest.items() if is_there]

    @property
    def bin_names(self) -> list[str]:
        edges = [number(edge, 12) for edge in self.bins]
        between = [f"{low} to {high}" for low, high in pairwise(edges)]
        return [f"under {edges[0]}", *between, f"{edges[-1]} and over"]

    def sql(self, dialect: Dialect, column: str) -> str:
        """Of a column of text; or with bins, of numbers."""
        text, otherwise = dialect.text, column
        branches = {f"{column} IS NULL": MISSING}
        if self.bins:
            branches[f"ABS({column}) >= {dialect.number(LARGEST)}"] = OTHER
            below = (f"{column} < {dialect.number(edge)}" for edge in self.bins)
            branches |= zip(below, self.bin_names, strict=False)
            otherwise = text(self.bin_names[-1])
        elif self.has_other:
            otherwise = text(OTHER)
        for value, spelt in sorted(self.spellings):
            if self.has_other or spelt != (value,):
                branches[is_any(dialect, column, spelt)] = value
        if len(branches) == 1 and otherwise == column:
            return f"COALESCE({column}, {text(MISSING)})"
        whens = " ".join(f"WHEN {test} THEN {text(value)}" for test, value in branches.items())
        return f"CASE {whens} ELSE {otherwise} END"


def is_any(dialect: Dialect, column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(dialect.text, values))})"


def subjects(inputs: Inputs) -> dict[Subject, tuple[str, str]]:
    """Whatever needs its levels found, each with its source and its SQL there."""
    spec, found = inputs.spec, {}
    for name, segment in inputs.segments.items():
        if not spec.segments[name].bins:
            found[Subject("segment", name)] = segment.source, segment.sql
    for name, covariate in inputs.covariates.items():
        if covariate.kind == "text":
            found[Subject("covariate", name)] = covariate.source, covariate.sql
    for name, needs in inputs.needs.items():
        if isinstance(value := needs.values[0], Feature) and value.cell_type == "text":
            found[Subject("category", name)] = value.source, inputs.row_value(value).sql
    return found


def column_of(units: Units, subject: Subject) -> tuple[str, str]:
    """The subject's column in the relation of units, and the units that each row stands for."""
    inputs = units.times.inputs
    if subject.role == "category":
        column = units.columns[inputs.needs[subject.name].values[0]]
        return column.sql, column.weight or "weight"
    named = inputs.segments if subject.role == "segment" else inputs.covariates
    return units.attributes[named[subject.name]], "weight"


def spellings_query(
    dialect: Dialect, source: Node, column: str, weight: str, where: str | None
) -> Aggregate:
    """The commonest values, each with its units. An empty one comes first."""
    is_filled = f"CASE WHEN {column} IS NULL THEN 0 ELSE 1 END"
    keys = [dialect.by_code_point(column), is_filled]
    return aggregate(source, keys, [f"SUM({weight})"], where, "2, 3 DESC, 1", MOST_SPELLINGS)


def quartiles_query(units: Units, segment: str, above: float = -LARGEST) -> Aggregate:
    """The least of the values that are above a number, and their three quartiles."""
    dialect = units.times.clock.dialect
    column = units.attributes[units.times.inputs.segment_numbers[segment]]
    low, high = dialect.number(above), dialect.number(LARGEST)
    values = when(f"{column} > {low} AND {column} < {high}", column)
    quartiles = [dialect.percentile(values, level) for level in (0.25, 0.5, 0.75)]
    return aggregate(units.node, [], [f"MIN({values})", *quartiles], units.current)
