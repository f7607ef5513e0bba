"""Everything that a metric needs of each unit: what its kind declares, its history and periods."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from abtest.metrics.features import Feature, UnitValue, Window, features_within, over

if TYPE_CHECKING:
    from abtest.spec.models import Covariate, Spec

HISTORY_LENGTHS = tuple(timedelta(days=days) for days in (7, 28, 91))


class History(NamedTuple):
    """One value from before the exposure."""

    label: str
    value: UnitValue
    length: timedelta
    follows_cap: bool = False
    """Whether the metric's cap holds it too, in proportion to its length."""
    counts_rows: bool = False


class Needs(NamedTuple):
    values: tuple[UnitValue, ...]
    spread: Feature | None
    steps: Mapping[str, Feature]
    periods: dict[Window, tuple[UnitValue, ...]]
    histories: dict[str, list[History]]
    """By the name of the covariate."""

    @property
    def every_value(self) -> list[UnitValue]:
        values = [*self.values, *([self.spread] if self.spread else [])]
        values += [value for period in self.periods.values() for value in period]
        return values + [part.value for parts in self.histories.values() for part in parts]


def needs_of(spec: Spec, name: str) -> Needs:
    metric, (values, spread, steps) = spec.metrics[name], spec.declaration(name)
    periods = {}
    if metric.window and (length := metric.periods):
        for index in range((metric.window.end - metric.window.start) // length):
            start = metric.window.start + index * length
            window = Window(start, start + length)
            periods[window] = tuple(over(window, value) for value in values)
    histories = {
        covariate.name: _history(covariate, values)
        for covariate in metric.covariates
        if covariate.before
    }
    return Needs(values, spread, steps, periods, histories)


def _history(covariate: Covariate, values: tuple[UnitValue, ...]) -> list[History]:
    if not isinstance(length := covariate.before, timedelta):
        return _automatic_history(values)
    sides = [""] if len(values) == 1 else [" (numerator)", " (denominator)"]
    return [
        History(covariate.name + side, over(Window.history(length), value), length)
        for side, value in zip(sides, values, strict=True)
    ]


def _automatic_history(values: tuple[UnitValue, ...]) -> list[History]:
    """The metric's own amounts, and the counts of its rows, over three lengths of time."""
    amounts = [value for value in values if not _counts_rows(value)]
    counts: dict[object, UnitValue] = {}
    for feature in features_within(*values):
        rows = Feature(feature.owner, feature.source, "count", where=feature.where)
        counts.setdefault((feature.source, *(condition.text for condition in rows.where)), rows)
    parts = []
    for length in HISTORY_LENGTHS:
        window, span = Window.history(length), f"{length.days}d before"
        for noun, group in (("amount", amounts), ("rows", list(counts.values()))):
            for index, value in enumerate(group, start=1):
                label = f"{noun} {index}, {span}" if len(group) > 1 else f"{noun}, {span}"
                part = History(label, over(window, value), length, counts_rows=noun == "rows")
                parts.append(part._replace(follows_cap=noun == "amount" and value == values[0]))
    return parts


def _counts_rows(value: UnitValue) -> bool:
    if not isinstance(value, Feature):
        return False
    if value.aggregate == "any":
        return value.value is None or value.value.is_optional
    return value.aggregate in ("count", "reached", "wait")
