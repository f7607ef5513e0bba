"""What to add up for each metric, once the data has given its levels, caps and centres."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from abtest.errors import refusal, suggest
from abtest.measure.measurements import MISSING, OTHER
from abtest.measure.population import SAMPLE_UNITS, Population
from abtest.measure.session import Session
from abtest.query.relation import all_of, nested, select, when
from abtest.spec.models import Metric, Spec
from abtest.spec.values import LARGEST, Bound
from abtest.sql import order
from abtest.sql.cells import Entry, Vector
from abtest.sql.units import UnitMetric
from abtest.stats.summaries import Array, OrderStatistics
from abtest.text import by_spelling, fold, shown

SEGMENT_VALUES, SEGMENT_UNITS = 20, 10
MOST_LEVELS = 50
MOST_CATEGORIES = 100
_LARGEST_COUNT = 100
_MOST_SPELLINGS = 1000

Side = Literal["value", "numerator", "denominator"]


class Levels(NamedTuple):
    """A text column with its rare values folded."""

    sql: str
    values: list[str]
    is_folded: bool


class Clipping(NamedTuple):
    kind: Literal["cap", "floor"]
    side: Side
    bound: Bound
    at: float
    clipped: str


@dataclass
class Reading:
    """One metric's columns, before they are centred."""

    metric: Metric
    columns: UnitMetric
    sides: list[str]
    clippings: list[Clipping] = field(default_factory=list)
    covariates: list[tuple[str, Entry]] = field(default_factory=list)
    categories: dict[str, Entry] = field(default_factory=dict)

    @property
    def numbers(self) -> list[str]:
        """The sides that are centred, before and after clipping."""
        if self.metric.type not in ("mean", "ratio"):
            return []
        size = 2 if self.metric.type == "ratio" else 1
        return list(dict.fromkeys(self.sides[:size] + self.columns.sides[:size]))


class Vectors:
    def __init__(self, session: Session, spec: Spec, population: Population, variants: int) -> None:
        self.session, self.spec, self.dialect = session, spec, session.dialect
        self.units, self.layout = population.units, population.queries.layout
        self.source = f"{population.relation} AS units"
        self.current = "is_current" if spec.data.cumulative else None
        self.segments = {
            name: self._levels(column, SEGMENT_VALUES, SEGMENT_UNITS)
            for name, column in self.units.segments.items()
        }
        self.categorical = {
            name: self._levels(column, MOST_LEVELS, 2)
            for name, column in self.units.covariates.items()
            if self.layout.covariates[name].value.kind == "text"
        }
        self.means, self.empty_covariates = self._covariate_means()
        self.readings = {name: self._reading(name) for name in spec.metrics}
        centres = self._centres(population.sample)
        self.centres = {sql: np.full(variants, at) for sql, at in centres.items()}

    def vector(self, name: str, clipped: bool = True) -> tuple[Vector, Array]:
        """With each variant's origin, as [variant][position]."""
        reading = self.readings[name]
        metric, columns = reading.metric, reading.columns
        sides = reading.sides if clipped else columns.sides
        sides = sides[: 2 if metric.type == "ratio" else 1] if metric.type != "quantile" else []
        entries, origins = [], []
        rows = self.layout.metrics[name]
        for at, side in enumerate([] if reading.categories else sides):
            is_binary = metric.type == "conversion"
            is_raw = side == columns.sides[at] and rows.roll_up != "mean"
            usual = float(np.max(np.abs(self.centres.get(side, 0.0))))
            is_exact = is_raw and self._is_count(rows.source, rows.sides[at], usual)
            sql = side if is_binary else self._centred(side)
            entries.append(Entry(sql, is_binary, is_exact=is_exact))
            origins.append(self.centres.get(side, 0.0))
        entries += [*reading.categories.values(), *(entry for _, entry in reading.covariates)]
        variants = max((np.size(origin) for origin in origins), default=1)
        origin = np.zeros((variants, len(entries) + 1))
        for position, centre in enumerate(origins, start=1):
            origin[:, position] = centre
        cubed = 0 if metric.mean or reading.categories else len(sides)
        sd = columns.sides[1] if metric.sd else None
        total = bool(metric.conversions)
        return Vector(entries, columns.present, columns.weight, cubed, total, sd), origin

    def _is_count(self, source: str, sql: str, usual: float) -> bool:
        return abs(usual) < _LARGEST_COUNT and sql in self.layout.sources[source].reader.integers

    def _centred(self, side: str) -> str:
        index, centres = list(self.centres).index(side), self.centres[side]
        whens = " ".join(f"WHEN {i} THEN {self.dialect.number(at)}" for i, at in enumerate(centres))
        centre = f"CASE variant {whens} END" if np.ptp(centres) else self.dialect.number(centres[0])
        return f"({side} - {self.session.constant(f'centre_{index}', centre)})"

    def _spellings(self, column: str, weight: str) -> tuple[dict[str, dict[str, float]], bool]:
        """The commonest values, each with the ways it is spelt; and whether any cell is empty."""
        text = self.dialect.by_code_point(column)
        ordering = f"ORDER BY {column} IS NULL DESC, 2 DESC, {text} LIMIT {_MOST_SPELLINGS}"
        query = select([column, f"SUM({weight})"], self.source, self.current, 1, ordering)
        found = self.session.fetch(query)
        filled = [(value, float(units or 0)) for value, units in found if value is not None]
        return by_spelling(filled), len(filled) < len(found)

    def _levels(self, column: str, most: int, least: int) -> Levels:
        groups, has_empty = self._spellings(column, "weight")
        values = [it for it in list(groups)[:most] if sum(groups[it].values()) >= least]
        is_folded, text = len(values) < len(groups), self.dialect.text
        branches = [(MISSING, f"{column} IS NULL")]
        for value in sorted(values):
            if is_folded or len(groups[value]) > 1:
                branches.append((value, self._is_any(column, sorted(groups[value]))))
        whens = " ".join(f"WHEN {test} THEN {text(value)}" for value, test in branches)
        sql = f"CASE {whens} ELSE {text(OTHER) if is_folded else column} END"
        sql = sql if is_folded or len(branches) > 1 else f"COALESCE({column}, {text(MISSING)})"
        return Levels(sql, values + [OTHER] * is_folded + [MISSING] * has_empty, is_folded)

    def _is_any(self, column: str, values: Iterable[str]) -> str:
        return f"{column} IN ({', '.join(map(self.dialect.text, values))})"

    def _covariate_means(self) -> tuple[dict[str, float], bool]:
        columns = [it for name, it in self.units.covariates.items() if name not in self.categorical]
        for metric in self.units.metrics.values():
            columns += [side for sides in metric.before.values() for side in sides]
        columns = list(dict.fromkeys(columns))
        if not columns:
            return {}, False
        precise = self.dialect.precise_sum
        weighted = self.layout.weight is not None
        sums = [precise(f"{column} * weight" if weighted else column) for column in columns]
        sums += [
            f"SUM({when(f'{column} IS NOT NULL', 'weight')})" if weighted else f"COUNT({column})"
            for column in columns
        ]
        query = select([*sums, "SUM(weight)"], self.source, self.current)
        *found, units = (float(it or 0) for it in self.session.fetch(query)[0])
        totals, counts = found[: len(columns)], found[len(columns) :]
        means = [
            total / count if count else 0.0 for total, count in zip(totals, counts, strict=True)
        ]
        return dict(zip(columns, map(_finite, means), strict=True)), min(counts) < units

    def _reading(self, name: str) -> Reading:
        metric, columns = self.spec.metrics[name], self.units.metrics[name]
        reading = Reading(metric, columns, list(columns.sides))
        names: list[Side] = ["numerator", "denominator"] if metric.type == "ratio" else ["value"]
        for index, side in enumerate(names):
            self._clip(reading, index, side)
        for covariate in metric.covariates:
            if covariate.value in self.categorical:
                reading.covariates += self._dummies(str(covariate.value))
                continue
            earlier = columns.before[covariate.before] if covariate.before else []
            for side, column in zip(
                names, earlier or [self.units.covariates[covariate.name]], strict=False
            ):
                label = covariate.name + (f" ({side})" if len(earlier) > 1 else "")
                index = list(self.means).index(column)
                read = None if earlier else self.layout.covariates[covariate.name]
                usual = self.means[column]
                is_whole = read is not None and self._is_count(read.source, read.value.sql, usual)
                # Only an empty cell needs the mean itself. Any centre near it serves the others.
                is_exact = is_whole and not self.empty_covariates
                centre = round(usual) if is_exact else usual
                mean = self.session.constant(f"mean_{index}", self.dialect.number(centre))
                entry = Entry(f"COALESCE({column} - {mean}, 0)", is_exact=is_exact)
                reading.covariates.append((label, entry))
        if metric.type == "category":
            reading.categories = self._categories(name)
        return reading

    def _clip(self, reading: Reading, index: int, side: Side) -> None:
        raw = reading.columns.sides[index]
        kinds: tuple[Literal["cap", "floor"], ...] = ("cap", "floor")
        for kind in kinds:
            bound: Bound | None = getattr(reading.metric, kind)
            # An amount is in the numerator's units, and means nothing to the denominator.
            if bound is None or (side == "denominator" and not bound.percentile):
                continue
            at = self._percentile(raw, reading.columns, bound) if bound.percentile else bound.amount
            if at is None:
                continue
            limit = self.dialect.number(at)
            if bound.percentile:
                limit = self.session.constant(f"{kind}_{raw}_{bound.amount * 1e6:.0f}", limit)
            # A percentile is of the values that are not zero, and so it leaves the zeros alone.
            beyond = f"{raw} {'>' if kind == 'cap' else '<'} {limit}"
            clipped = str(all_of(beyond, f"{raw} <> 0" if bound.percentile else None))
            reading.sides[index] = (
                f"CASE WHEN {clipped} THEN {limit} ELSE {reading.sides[index]} END"
            )
            if bound.percentile and reading.columns.is_added_up:
                tie_safe = order.without_rounding_noise
                clipped += f" AND {tie_safe(raw)} <> {tie_safe(limit)}"
            reading.clippings.append(Clipping(kind, side, bound, at, clipped))

    def _percentile(self, column: str, columns: UnitMetric, bound: Bound) -> float | None:
        level = bound.amount / 100
        if not columns.weight:
            query = select([order.percentile(column, level)], self.source, self.current)
            value = self.session.fetch(query)[0][0]
            return None if value is None else _finite(value)
        cells = ["0 AS part", "0 AS variant", f"{column} AS x", f"{columns.weight} AS weight"]
        values = nested(
            select(cells, self.source, all_of(self.current, f"{column} <> 0")), "nonzero"
        )
        rows = self.session.fetch(order.order_statistics(self.dialect, values, level))
        return (
            _finite(OrderStatistics.of_runs([row[2:] for row in rows]).at(level)) if rows else None
        )

    def _dummies(self, name: str) -> list[tuple[str, Entry]]:
        """One for each level but the largest, which the others are measured from."""
        levels = self.categorical[name]
        return [
            (f"{name} = {value}", self._level(levels.sql, [value])) for value in levels.values[1:]
        ] or [(name, Entry("0", is_binary=True))]

    def _level(self, column: str, values: Sequence[str]) -> Entry:
        return Entry(f"CASE WHEN {self._is_any(column, values)} THEN 1 ELSE 0 END", True, column)

    def _categories(self, name: str) -> dict[str, Entry]:
        columns, target = self.units.metrics[name], self.spec.metrics[name].target
        groups, _ = self._spellings(columns.sides[0], columns.weight or "weight")
        found = sorted(value for group in groups.values() for value in group)
        if len(groups) > MOST_CATEGORIES or len(found) >= _MOST_SPELLINGS - 1:
            message = f"has over {MOST_CATEGORIES} categories, the limit. Group them with `case`."
            raise refusal(message, "metrics", name)
        spellings = {it: sorted(groups[it]) for it in sorted(groups)} or {MISSING: [MISSING]}
        if isinstance(target, dict):
            spellings = {it: [it, *(v for v in found if fold(v) == fold(it))] for it in target}
            for value in found:
                if fold(value) not in map(fold, target):
                    hint = suggest(value, target, "categories")
                    message = f"has no share for {shown(value)}, which the data holds. {hint}"
                    raise refusal(message, "metrics", name, "target")
        return {label: self._level(columns.sides[0], it) for label, it in spellings.items()}

    def _centres(self, units: str) -> dict[str, float]:
        """Any value near a column's mean keeps its variance exact, so a few units are enough."""
        sides = list(
            dict.fromkeys(it for reading in self.readings.values() for it in reading.numbers)
        )
        if not sides:
            return {}
        rows = self.session.fetch(select(sides, f"{units} AS units", tail=f"LIMIT {SAMPLE_UNITS}"))
        sample = np.array(rows, dtype=np.float64).reshape(-1, len(sides))
        return {side: _centre(column) for side, column in zip(sides, sample.T, strict=True)}


def _centre(sample: Array) -> float:
    sample = sample[np.abs(sample) < LARGEST]
    if not sample.size or not np.ptp(sample):
        return float(sample[0]) if sample.size else 0.0
    # On a coarse binary grid, so that whole numbers stay exact once it is taken off.
    grid = 2.0 ** (math.frexp(float(np.ptp(sample)))[1] - 10)
    return round(float(sample.mean()) / grid) * grid


def _finite(value: float) -> float:
    """A cell that made this infinite is about to be refused by name."""
    return float(value) if abs(value) < LARGEST else 0.0
