"""What to add up for each metric: its values after caps, its covariates, its steps and periods."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from types import MappingProxyType
from typing import Literal, NamedTuple

from abtest.metrics.derived import History
from abtest.metrics.features import Feature, UnitValue, Window
from abtest.planner import order
from abtest.planner.cells import ZERO, CellQuery, Factor, Places, Vector
from abtest.planner.levels import OTHER, Levels, Subject, is_any
from abtest.planner.units import UnitColumn, Units
from abtest.query.nodes import Join, Node, Query, Shared, aggregate, select
from abtest.query.relation import Projection, all_of, any_of, when
from abtest.spec.models import Covariate, Metric
from abtest.spec.values import Bound

Side = Literal["value", "numerator", "denominator"]


class Assumptions(NamedTuple):
    """What the sums take for granted of the units. The sums themselves show where it is wrong."""

    levels: Mapping[Subject, Levels] = MappingProxyType({})
    centres: Mapping[str, tuple[float, ...]] = MappingProxyType({})
    """By column and variant, what is taken off first so that large values keep their variance."""
    has_empty_covariates: bool = False


class Number(NamedTuple):
    """One number that each unit has."""

    sql: str
    is_whole: bool = False
    is_binary: bool = False
    level_of: str | None = None


class Series(NamedTuple):
    """Where in a cell the sums of one vector of numbers are."""

    numbers: list[Number]
    places: Places
    is_ratio: bool
    pending: int
    eligible: int
    nonzero: int | None


class Clipping(NamedTuple):
    kind: Literal["cap", "floor"]
    side: Side
    bound: Bound
    limit: str
    clipped: int
    """The place of the count of units that it clipped."""


class Regressor(NamedTuple):
    label: str
    covariate: str
    number: Number


class MetricSums(NamedTuple):
    main: Series
    value: str
    """The first value, after any cap."""
    uncapped: Series | None
    clippings: list[Clipping]
    regressors: list[Regressor]
    categories: list[str]
    steps: dict[str, Series]
    periods: dict[Window, Series]
    change: Series | None


class SumsPlan(NamedTuple):
    units: Units
    assumptions: Assumptions
    source: Node
    """The units, each beside the pooled constants: percentiles and the means of covariates."""
    constants: dict[str, Query]
    """The query of one row that holds each, by its column."""
    cells: CellQuery
    unit_count: int
    randomised_count: int
    empty_covariates: int
    metrics: dict[str, MetricSums]
    segments: dict[str, str]

    @property
    def every_series(self) -> Iterator[Series]:
        for metric in self.metrics.values():
            yield from filter(None, [metric.main, metric.uncapped, metric.change])
            yield from metric.periods.values()


def plan_sums(units: Units, assumptions: Assumptions) -> SumsPlan:
    inputs, builder = units.times.inputs, _Builder(units, assumptions)
    cells = builder.cells
    metrics = {name: builder.metric(name) for name in inputs.spec.metrics}
    segments = {}
    for name, attribute in inputs.segments.items():
        levels = builder.levels("segment", name)
        column = units.attributes[inputs.segment_numbers[name] if levels.bins else attribute]
        segments[name] = levels.sql(builder.dialect, column)
    empty = any_of(*(f"{column} IS NULL" for column in builder.taken_as_filled))
    source: Node = units.node
    constants: dict[str, Query] = {}
    for query in builder.constant_queries():
        shared = Shared("constants", query)
        source = Join("CROSS JOIN", source, shared)
        constants |= {name: select(shared, [name]) for name, _ in query.outputs}
    return SumsPlan(
        units=units,
        assumptions=assumptions,
        source=source,
        constants=constants,
        cells=cells,
        unit_count=builder.unit_count,
        randomised_count=cells.count_clusters() if inputs.cluster else builder.unit_count,
        empty_covariates=cells.count(empty, None) if empty else ZERO,
        metrics=metrics,
        segments=segments,
    )


class _Builder:
    def __init__(self, units: Units, assumptions: Assumptions) -> None:
        self.units, self.assumptions, self.inputs = units, assumptions, units.times.inputs
        self.spec, self.dialect = self.inputs.spec, units.times.clock.dialect
        self.cells = CellQuery(self.dialect, self.inputs.cluster is not None)
        self.unit_count = self.cells.count(None, "weight" if self.inputs.weight else None)
        self.taken_as_filled: list[str] = []
        self._pooled = Projection("pooled")
        self._weighted_percentiles: list[Query] = []

    def constant_queries(self) -> list[Query]:
        pooled = aggregate(self.units.node, [], self._pooled.columns, self.units.current)
        return ([pooled] if self._pooled.columns else []) + self._weighted_percentiles

    def levels(self, role: Literal["segment", "covariate", "category"], name: str) -> Levels:
        if role == "segment" and (bins := self.spec.segments[name].bins):
            return Levels(bins=tuple(bins))
        return self.assumptions.levels.get(Subject(role, name), Levels())

    def metric(self, name: str) -> MetricSums:
        metric, needs = self.spec.metrics[name], self.inputs.needs[name]
        columns = [self.units.columns[value] for value in needs.values]
        raw = self._numbers(metric, needs.values)
        clipped, clippings = self._clipped(metric, columns, raw)
        regressors = [
            regressor
            for covariate in metric.covariates
            for regressor in self._regressors(name, covariate, clippings)
        ]
        further = [regressor.number for regressor in regressors]
        categories = {}
        if metric.kind.summary == "shares":
            categories = self._categories(name, columns[0].sql)
            further = list(categories.values())

        first = needs.values[0]
        shape = Vector([], None, None, 0 if needs.spread else len(raw))
        if isinstance(first, Feature) and first.aggregate == "given":
            spread = needs.spread and self.units.columns[needs.spread].sql
            shape = shape._replace(is_total=not spread, sd=spread)
        periods = {
            window: self._plain_series(metric, values) for window, values in needs.periods.items()
        }
        return MetricSums(
            main=self._series(columns, clipped, further, shape),
            value=clipped[0].sql if clipped else columns[0].sql,
            uncapped=self._series(columns, raw, further, shape) if clippings else None,
            clippings=clippings,
            regressors=regressors,
            categories=list(categories),
            steps={step: self._plain_series(metric, [it]) for step, it in needs.steps.items()},
            periods=periods,
            change=self._change(list(needs.periods.values())),
        )

    def _numbers(self, metric: Metric, values: Sequence[UnitValue]) -> list[Number]:
        if metric.kind.summary in ("quantile", "shares"):
            return []
        columns = (self.units.columns[value] for value in values)
        return [Number(it.sql, it.is_whole, metric.kind.summary == "rate") for it in columns]

    def _plain_series(self, metric: Metric, values: Sequence[UnitValue]) -> Series:
        return self._series(
            [self.units.columns[it] for it in values], self._numbers(metric, values)
        )

    def _change(self, periods: list[tuple[UnitValue, ...]]) -> Series | None:
        """Each unit's last period less its first. A ratio has no single value for a unit."""
        if not periods or len(periods[0]) > 1:
            return None
        first, last = (self.units.columns[period[0]] for period in (periods[0], periods[-1]))
        change = self.dialect.double(f"{last.sql} - {first.sql}")
        column = last._replace(sql=change, is_always_there=False)
        return self._series([column], [Number(change, last.is_whole)])

    def _series(
        self,
        columns: Sequence[UnitColumn],
        values: list[Number],
        further: Sequence[Number] = (),
        shape: Vector | None = None,
    ) -> Series:
        numbers, weight, count = [*values, *further], columns[0].weight, self.cells.count
        present = all_of(*(column.present for column in columns))
        pending = any_of(*(column.pending for column in columns))
        vector = (shape or Vector([], None, None, len(values)))._replace(
            factors=[self._centred(number) for number in numbers], present=present, weight=weight
        )
        is_plain_mean = len(values) == 1 and not (values[0].is_binary or vector.sd)
        nonzero = None
        if is_plain_mean and self._is_split_uneven and not self.inputs.cluster:
            nonzero = count(all_of(present, f"{values[0].sql} <> 0"), weight)
        return Series(
            numbers=numbers,
            places=self.cells.add(vector),
            is_ratio=len(values) == 2,
            pending=count(pending, weight) if pending else ZERO,
            eligible=self.unit_count if self.inputs.has_row_per_metric else count(None, weight),
            nonzero=nonzero,
        )

    @property
    def _is_split_uneven(self) -> bool:
        variants = self.spec.variants
        is_declared = variants.phases or len(set((variants.split or {}).values())) > 1
        return bool(is_declared or self.spec.waive.sample_ratio)

    def _centred(self, number: Number) -> Factor:
        sql, centres = number.sql, self.assumptions.centres.get(number.sql)
        if centres:
            amounts = list(map(self.dialect.number, centres))
            whens = " ".join(f"WHEN {index} THEN {amount}" for index, amount in enumerate(amounts))
            sql = (
                f"({sql} - {f'CASE variant {whens} END' if len(set(centres)) > 1 else amounts[0]})"
            )
        return Factor(sql, number.is_binary, number.level_of, is_exact=number.is_whole)

    def _clipped(
        self, metric: Metric, columns: list[UnitColumn], raw: list[Number]
    ) -> tuple[list[Number], list[Clipping]]:
        numbers, clippings = list(raw), []
        sides: list[Side] = ["numerator", "denominator"] if len(raw) == 2 else ["value"]
        bounds: dict[Literal["cap", "floor"], Bound | None] = {
            "cap": metric.cap,
            "floor": metric.floor,
        }
        for index, (side, column) in enumerate(zip(sides, columns, strict=True)):
            for kind, bound in bounds.items():
                # An amount is in the numerator's units, and means nothing to the denominator.
                if bound is None or (side == "denominator" and not bound.percentile):
                    continue
                limit, is_beyond = self._limit(column, bound, ">" if kind == "cap" else "<")
                clipped = f"CASE WHEN {is_beyond} THEN {limit} ELSE {numbers[index].sql} END"
                numbers[index] = Number(clipped)
                if bound.percentile and column.is_added_up:
                    tie_safe = order.without_rounding_noise
                    is_beyond += f" AND {tie_safe(column.sql)} <> {tie_safe(limit)}"
                place = self.cells.count(is_beyond, column.weight)
                clippings.append(Clipping(kind, side, bound, limit, place))
        return numbers, clippings

    def _limit(self, column: UnitColumn, bound: Bound, beyond: str) -> tuple[str, str]:
        """The limit, and the test of a value that lies beyond it."""
        if not bound.percentile:
            limit = self.dialect.number(bound.amount)
            return limit, f"{column.sql} {beyond} {limit}"
        # A percentile is of the values that are not zero, and so it leaves the zeros alone.
        level, is_nonzero = bound.amount / 100, f"{column.sql} <> 0"
        if column.weight:
            limit = f"weighted_{len(self._weighted_percentiles)}"
            columns = {"x": column.sql, "amount": column.weight}
            values = select(self.units.node, columns, all_of(self.units.current, is_nonzero))
            self._weighted_percentiles.append(order.percentile(self.dialect, values, level, limit))
        else:
            percentile = self.dialect.percentile(when(is_nonzero, column.sql), level)
            limit = self._pooled.add(percentile, "limit")
        return limit, f"{column.sql} {beyond} {limit} AND {is_nonzero}"

    def _regressors(
        self, name: str, covariate: Covariate, clippings: list[Clipping]
    ) -> list[Regressor]:
        if covariate.before:
            parts = self.inputs.needs[name].histories[covariate.name]
            group = f"{name}, {covariate.name}"
            if covariate.before == "auto":
                return self._automatic(self.spec.metrics[name], parts, group, clippings)
            return [Regressor(part.label, group, self._history(part)) for part in parts]
        text, attribute = covariate.name, self.inputs.covariates[covariate.name]
        column = self.units.attributes[attribute]
        if attribute.kind != "text":
            may_be_empty = attribute.source != "data" or self.assumptions.has_empty_covariates
            if not may_be_empty:
                self.taken_as_filled.append(column)
                return [Regressor(text, text, Number(column, attribute.is_whole))]
            return [Regressor(text, text, self._filled(column))]
        # One for each level but the largest, which the others are measured from.
        levels = self.levels("covariate", text)
        sql = levels.sql(self.dialect, column)
        return [
            Regressor(f"{text} = {value}", text, _level(is_any(self.dialect, sql, [value]), sql))
            for value in levels.values[1:]
        ] or [Regressor(text, text, _level("FALSE", sql))]

    def _automatic(
        self, metric: Metric, parts: list[History], group: str, clippings: list[Clipping]
    ) -> list[Regressor]:
        """Each part as it is and under a square root, and whether there is any history at all."""
        caps = [it.limit for it in clippings if it.kind == "cap" and it.side != "denominator"]
        length = metric.window.end - metric.window.start if metric.window else timedelta.max
        regressors, row_counts = [], []
        for part in parts:
            number = self._history(part)
            if caps and part.follows_cap:
                limit = f"{caps[0]} * {self.dialect.number(max(1, part.length / length))}"
                number = Number(
                    f"CASE WHEN {number.sql} > {limit} THEN {limit} ELSE {number.sql} END"
                )
            size = f"SQRT(ABS({number.sql}))"
            root = Number(size if part.counts_rows else f"(SIGN({number.sql}) * {size})")
            regressors.append(Regressor(part.label, group, number))
            regressors.append(Regressor(f"root of {part.label}", group, root))
            if part.counts_rows:
                row_counts.append(f"{number.sql} > 0")
        any_history = Number(f"CASE WHEN {any_of(*row_counts)} THEN 1 ELSE 0 END", True, True)
        return [*regressors, Regressor("any history", group, any_history)]

    def _history(self, part: History) -> Number:
        column = self.units.columns[part.value]
        if column.is_always_there:
            return Number(self.dialect.double(column.sql), column.is_whole)
        return self._filled(column.sql)

    def _filled(self, column: str) -> Number:
        """An empty cell takes the mean of all variants together."""
        units = when(f"{column} IS NOT NULL", "weight")
        total = self.dialect.precise_sum(f"{self.dialect.double(column)} * weight")
        mean = self._pooled.add(f"{total} / NULLIF(SUM({units}), 0)", "mean")
        return Number(f"COALESCE({column}, {mean}, 0)")

    def _categories(self, name: str, column: str) -> dict[str, Number]:
        levels = self.levels("category", name)
        tests = {value: is_any(self.dialect, column, spelt) for value, spelt in levels.spellings}
        if levels.has_other or not tests:
            tests[OTHER] = f"NOT {any_of(*tests.values())}" if tests else "TRUE"
        return {value: _level(test, column) for value, test in tests.items()}


def _level(test: str, column: str) -> Number:
    return Number(f"CASE WHEN {test} THEN 1 ELSE 0 END", True, True, column)
