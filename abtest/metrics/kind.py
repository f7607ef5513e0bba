"""What every kind of metric declares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple

from abtest.errors import KeyPath
from abtest.metrics.features import (
    Aggregate,
    CellType,
    Expression,
    Feature,
    Formula,
    UnitValue,
    Window,
)
from abtest.metrics.formulas import names_in
from abtest.metrics.tests import Test

if TYPE_CHECKING:
    from abtest.spec.models import Metric, Spec

Summary = Literal["rate", "mean", "ratio", "quantile", "shares"]
"""What the units' values add up to. Several kinds may share one, and then share its statistics."""

Faults = Iterator[tuple[str, str]]
"""A metric's key, or "" for the metric as a whole, and what is wrong with it."""

JUDGING_KEYS = ("mde", "margin", "prior", "impact")


class Entry(NamedTuple):
    """One metric of a spec, or of its library."""

    spec: Spec
    name: str

    @property
    def metric(self) -> Metric:
        return self.spec.metrics.get(self.name) or self.spec.library[self.name]

    @property
    def key(self) -> KeyPath:
        return ("metrics" if self.name in self.spec.metrics else "library", self.name)

    def expression(self, key: str) -> Expression | None:
        text = getattr(self.metric, key)
        return Expression(text, (*self.key, key)) if text else None

    def value_or_name(self, counts_rows: bool = False) -> Expression:
        """With no `value`, a metric reads the column of its own name, or of the entry's it uses."""
        column = self.metric.use or self.name
        return self.expression("value") or Expression(column, self.key, counts_rows)

    def feature(
        self, aggregate: Aggregate, value: Expression | None, cell_type: CellType = "number"
    ) -> Feature:
        """A value of the metric's own rows: those of its `table`, `where` and `window`."""
        metric, shared_count = self.metric, self.spec.data.count
        count = self.expression("count")
        if shared_count and not count:
            count = Expression(shared_count, ("data", "count"))
        return Feature(
            owner=self.key,
            source=metric.table or "data",
            aggregate=aggregate,
            value=value,
            cell_type="anything" if aggregate in ("count", "distinct") else cell_type,
            window=Window(*metric.window) if metric.window else Window(),
            where=conditions_of(metric.where, (*self.key, "where")),
            missing=metric.missing,
            units=count,
            among=self.expression("among"),
        )

    def formula(self, expression: Expression, cell_type: CellType = "number") -> Formula:
        inputs = []
        for name in names_in(expression.text, self.spec.metric_names):
            other = Entry(self.spec, name)
            inputs.append((name, other.metric.kind.declare(other).values[0]))
        among = self.expression("among")
        return Formula(self.key, expression, cell_type, tuple(inputs), self.metric.missing, among)


class Declaration(NamedTuple):
    """What a metric needs to know of each unit."""

    values: tuple[UnitValue, ...]
    """The value; or a ratio's numerator and denominator."""
    spread: Feature | None = None
    """For rows of summaries, the standard deviation of their units."""
    steps: Mapping[str, Feature] = MappingProxyType({})


class MetricKind(ABC):
    name: str
    summary: Summary
    keys: tuple[str, ...]
    """Its own, beside those that every metric takes."""
    tests: tuple[Test, ...]
    target_tests: tuple[Test, ...]
    defaults: Mapping[str, str] = MappingProxyType({})
    """Where they differ from the spec's."""
    feeds_formulas = False

    @abstractmethod
    def declare(self, entry: Entry) -> Declaration: ...

    def faults(self, entry: Entry) -> Faults:
        """What its own keys demand of each other."""
        return iter(())


def conditions_of(where: str | Mapping[str, str] | None, key: KeyPath) -> tuple[Expression, ...]:
    """A `where` is one condition, or several by name. All must hold."""
    if isinstance(where, Mapping):
        return tuple(Expression(text, (*key, name)) for name, text in where.items())
    return (Expression(where, key),) if where else ()


def side_by_side(first: Feature, second: Feature) -> tuple[Feature, Feature]:
    """Two values of the same rows, which are kept or dropped together."""
    assert first.value and second.value
    return (
        first._replace(beside=((second.value, second.cell_type),)),
        second._replace(beside=((first.value, first.cell_type),)),
    )
