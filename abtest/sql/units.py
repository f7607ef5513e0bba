"""From rows to units: first exposure, the join to each table, windows and roll-up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from abtest.ingest.reader import Rule
from abtest.query import clock
from abtest.query.relation import Kind, Projection, all_of, any_of, nested, select, when
from abtest.spec.models import Spec
from abtest.sql import ids
from abtest.sql.faults import Faults
from abtest.sql.layout import Attribute, Layout, MetricRows, Rows

COUNTED, FILTERED, UNMATCHED, OUTSIDE = range(4)
"""What became of a table's row."""

_AGGREGATES = {"sum": "SUM", "mean": "AVG", "max": "MAX", "min": "MIN", "any": "MAX"}


@dataclass(frozen=True)
class Scope:
    """Which rows are read and enrolled. Times are SQL for instants, and ends are exclusive."""

    read_until: str
    start: str | None = None
    close: str | None = None
    variants: Mapping[str, int] = field(default_factory=dict)
    """Each spelling of a label, and its variant's index."""
    repeats: bool = False
    """Whether a unit may have more than one row of `data`."""

    def visible(self, rows: Rows) -> str | None:
        return rows.time and f"COALESCE({rows.time}, 0) < {self.read_until}"

    def enrolled(self, data: Rows) -> str | None:
        started = data.time and self.start and f"{data.time} >= {self.start}"
        return all_of(self.visible(data), data.kept, started, self.before_close(data))

    def before_close(self, rows: Rows) -> str | None:
        return rows.time and self.close and f"{rows.time} < {self.close}"


class UnitMetric(NamedTuple):
    """A metric's columns in the relation of units. Its sides are NULL where it has no value."""

    sides: list[str]
    present: str | None
    weight: str | None
    pending: str | None
    before: dict[timedelta, list[str]]
    is_added_up: bool
    """Whether values are sums of several rows, and so carry rounding that depends on the order."""


class Units(NamedTuple):
    """One row per unit, or per row of aggregated data.

    Besides the columns named here it has unit, variant, day, cluster, weight, is_current, is_kept
    and fault.
    """

    sql: str
    metrics: dict[str, UnitMetric]
    segments: dict[str, str]
    covariates: dict[str, str]


class UnitQueries:
    """Builds the stages in order. Each takes the relations that hold the earlier ones."""

    def __init__(
        self, spec: Spec, layout: Layout, scope: Scope, by_date: Callable[[Rows], bool]
    ) -> None:
        self.spec, self.layout, self.scope, self._by_date = spec, layout, scope, by_date
        self.clock = layout.data.reader.clock
        self.dialect = self.clock.dialect
        self.faults = Faults()
        self._sides: dict[tuple[str, timedelta | None], list[str]] = {}
        self._weights: dict[str, str] = {}
        self._attributes: dict[tuple[str, str, bool], str] = {}

    def is_joined(self, metric: MetricRows) -> bool:
        """Whether the metric's rows must meet their unit's exposure to be counted."""
        return metric.source != "data" or bool(self.scope.repeats and metric.window)

    @property
    def joined_sources(self) -> list[str]:
        used = {metric.source for metric in self.layout.metrics.values() if self.is_joined(metric)}
        used |= {attribute.source for attribute in self._all_attributes} - {"data"}
        return [name for name in self.layout.sources if name in used]

    def compares_dates(self, rows: Rows) -> bool:
        return self._by_date(rows) or self._by_date(self.layout.data)

    @property
    def first_day(self) -> str:
        return self.clock.day("first_at") if self.layout.data.time else "CAST(0 AS INT)"

    def exposures(self, guesses: list[Rule] | None = None) -> str:
        """With `guesses` to verify, this is the only scan, so it keeps every row to be counted."""
        keep_all = guesses is not None
        layout, data, grouped = self.layout, self.layout.data, self.scope.repeats
        own, rules = Projection("e"), data.id_rules + data.repeat_rules * grouped
        for name, metric in layout.metrics.items():
            if not self.is_joined(metric):
                self._sides[name, None] = self._rolled_up(metric, None, own, name, grouped)
                rules += metric.rules
            if metric.weight:
                self._weights[name] = own.add(metric.weight, "count")
        for attribute in self._all_attributes:
            if attribute.source == "data":
                value = attribute.value
                sql = self._first(value.sql, value.kind, attribute.order) if grouped else value.sql
                self._attributes[attribute.key] = own.add(sql, attribute.value.sql)
                rules += attribute.value.rules
        where = self.scope.visible(data) if keep_all else self.scope.enrolled(data)
        if keep_all:
            rules += guesses or []
            rules = data.rules + [rule.where(data.kept) for rule in rules]
            # Which rule is broken takes longer to find, and is left to the scans that explain it.
            rules = [Rule(any_of(*(f"({rule.broken})" for rule in rules)) or "FALSE", (), "")]
        fault = self.faults.column(rules, data, data.typed, where)
        cluster, time = layout.cluster or "0", data.time or "0"
        if grouped and layout.cluster:
            cluster = self._first(cluster, layout.cluster_kind, time)
        lowest, highest = ("MIN({})", "MAX({})") if grouped else ("{}", "{}")
        columns = [
            f"{when(data.kept if keep_all else None, data.unit or '0')} AS unit",
            f"{lowest.format(self._variant)} AS variant",
            f"{highest.format(self._variant)} AS other_variant",
            f"{lowest.format(time)} AS exposed_at",
            f"{cluster} AS cluster",
            f"{f'COALESCE({layout.weight}, 0)' if layout.weight else 1} AS weight",
            f"{(keep_all and data.kept) or 'TRUE'} AS is_kept",
            f"{lowest.format(fault)} AS fault",
        ]
        return select(columns + own.columns, data.typed, where, group_by=int(grouped))

    def clusters(self, exposures: str) -> str:
        spans = ["MIN(variant) AS lowest", "MAX(other_variant) AS highest"]
        spans += ["MIN(exposed_at) AS first_at", "SUM(weight) AS weight", "MIN(fault) AS fault"]
        return select(["cluster", *spans], f"{exposures} AS exposures", group_by=1)

    def randomised(self, exposures: str, clusters: str | None = None) -> str:
        """The exposures, with the variants and first time of what was randomised."""
        source = f"{exposures} AS exposures"
        columns = ["variant AS lowest", "other_variant AS highest", "exposed_at AS first_at"]
        if clusters:
            source += f"\nJOIN {clusters} AS clusters USING (cluster)"
            columns = ["lowest", "highest", "first_at"]
        if not self.spec.data.cumulative:
            return select(["exposures.*", *columns, "TRUE AS is_current"], source)
        day = self.clock.day("exposed_at")
        own = (it for it in self.layout.segments.values() if it.source == "data")
        series = ", ".join(["variant", *(self._attributes[it.key] for it in own)])
        columns += [
            f"exposed_at = MAX(exposed_at) OVER (PARTITION BY {series}) AS is_current",
            f"exposed_at = MAX(exposed_at) OVER (PARTITION BY {series}, {day}) AS ends_day",
        ]
        return select(
            ["*"], nested(select(["exposures.*", *columns], source), "totals"), "ends_day"
        )

    def rollup(self, name: str, randomised: str) -> str:
        """One row per unit with rows that count, and a few more that tally those that do not."""
        rows, index = self.layout.sources[name], self.joined_sources.index(name)
        own, periods = Projection(f"t{index}_"), []
        tests = Projection("is")  # Named, as engines would work one out again for each use.
        rules = rows.rules + [rule.where(rows.kept) for rule in rows.id_rules]
        for metric_name, metric in self.layout.metrics.items():
            if metric.source == name and self.is_joined(metric):
                befores = [it.before for it in self.spec.metrics[metric_name].covariates]
                metric = metric._replace(where=metric.where and tests.add(metric.where, "wanted"))
                for before in [None, *filter(None, befores)]:
                    period = self.period(metric, before)
                    periods.append(period := period and tests.add(period, "in time"))
                    counts = all_of(rows.kept, "unit IS NOT NULL", period)
                    rules += [rule.where(counts) for rule in metric.rules]
                    sides = self._rolled_up(metric, period, own, metric_name, grouped=True)
                    self._sides[metric_name, before] = sides
        for attribute in self._all_attributes:
            if attribute.source == name != "data":
                periods.append(period := self._known_at_exposure(rows, attribute.is_covariate))
                order = f"-{attribute.order}" if period else attribute.order
                sql = self._first(attribute.value.sql, attribute.value.kind, order, period)
                self._attributes[attribute.key] = own.add(sql, attribute.value.sql)
                rules += [rule.where(rows.kept) for rule in attribute.value.rules]
        fates = {
            FILTERED: rows.kept and f"NOT {rows.kept}",
            UNMATCHED: "unit IS NULL",
            OUTSIDE: all(periods) and f"NOT {any_of(*(f'({period})' for period in periods))}",
        }
        whens = " ".join(f"WHEN {test} THEN {fate}" for fate, test in fates.items() if test)
        fate = f"CASE {whens} ELSE {COUNTED} END"
        skips = self.worth_joining(name)
        latest = "0" if skips else f"MAX({when(rows.kept, rows.time or '0')})"
        where = all_of(self.scope.visible(rows), skips)
        joined = select(["*", *tests.columns], self.joined(rows, randomised, "LEFT JOIN"), where)
        source = nested(joined, "joined")
        columns = [
            f"{when(f'{fate} = {COUNTED}', 'unit')} AS t{index}_unit",
            f"variant AS t{index}_variant",
            f"{fate} AS t{index}_fate",
            f"COUNT(*) AS t{index}_rows",
            f"{latest} AS t{index}_latest",
            f"MIN({self.faults.column(rules, rows, source, None)}) AS t{index}_fault",
        ]
        # What the audit of the join asks: whether ids and times are written alike throughout.
        odd = rows.unit_kind == "text" and when(
            "unit IS NULL", ids.is_odd(self.dialect, str(rows.unit))
        )
        columns.append(f"COUNT({when(odd or 'FALSE', '1')}) AS t{index}_odd_ids")
        columns.append(f"COUNT({when(rows.at_midnight or 'FALSE', '1')}) AS t{index}_midnights")
        return select(columns + own.columns, source, group_by=3)

    def worth_joining(self, name: str) -> str | None:
        """Leaves out the sound rows that no metric's `where` wants, often most of an event log."""
        rows = self.layout.sources[name]
        concerns = [it.concerns for it in self.layout.metrics.values() if it.source == name]
        if not all(concerns) or any(it.source == name for it in self._all_attributes):
            return None
        broken = (f"({rule.broken})" for rule in rows.rules + rows.id_rules)
        return any_of(*concerns, rows.kept and f"NOT {rows.kept}", *broken)

    def joined(self, rows: Rows, units: str, join: str) -> str:
        return f"{rows.typed}\n{join} {self._unmixed(units)} ON {rows.unit} = unit"

    def units(self, randomised: str, rollups: Mapping[str, str], as_of_end: str) -> Units:
        own, metrics = Projection("u"), {}
        for name, metric in self.layout.metrics.items():
            pending = metric.window and f"{self.edge(metric, metric.window)} > {as_of_end}"
            counted = f"NOT {pending}" if pending else None
            sides = [own.add(when(counted, side), name) for side in self._sides[name, None]]
            grouped = self.scope.repeats or self.is_joined(metric)
            always = self._is_zero_without_rows(metric) or not (grouped or metric.where)
            always = always and not (pending or metric.dropped or metric.is_summary)
            metrics[name] = UnitMetric(
                sides=sides,
                present=None if always else f"{sides[0]} IS NOT NULL",
                weight=own.add(self._weights[name], "count") if metric.weight else None,
                pending=own.add(pending, "pending") if pending else None,
                before={
                    before: [own.add(side, f"{name} before") for side in earlier]
                    for (owner, before), earlier in self._sides.items()
                    if owner == name and before
                },
                is_added_up=grouped and metric.roll_up in ("sum", "mean"),
            )
        segments, covariates = (
            {text: own.add(self._attributes[it.key], text) for text, it in named}
            for named in (self.layout.segments.items(), self.layout.covariates.items())
        )
        source = self._unmixed(randomised)
        for index, name in enumerate(self.joined_sources):
            source += f"\nLEFT JOIN {rollups[name]} AS t{index} ON t{index}_unit = unit"
        fixed = ["unit", "variant", "lowest", "highest", "exposed_at", f"{self.first_day} AS day"]
        fixed += ["cluster", "weight", "is_current", "is_kept", "fault"]
        return Units(select(fixed + own.columns, source), metrics, segments, covariates)

    def counted_rows(self, metric: MetricRows, units: str) -> tuple[str, str | None]:
        """The source and condition that give each of a metric's rows beside its unit."""
        rows = self.layout.sources[metric.source]
        counts = self.period(metric, None) if self.is_joined(metric) else self.scope.enrolled(rows)
        where = all_of(self.scope.visible(rows), rows.kept, self._usable(metric, counts))
        return self.joined(rows, units, "JOIN"), where

    def edge(self, metric: MetricRows, offset: timedelta) -> str:
        """The instant that lies `offset` after a unit's exposure."""
        return self._edge(self.layout.sources[metric.source], offset)

    def period(self, metric: MetricRows, before: timedelta | None) -> str | None:
        rows = self.layout.sources[metric.source]
        if not (rows.time and self.layout.data.time):
            started = rows.time and self.scope.start and f"{rows.time} >= {self.scope.start}"
            return all_of(started, self.scope.before_close(rows))
        start, end = (-before, timedelta()) if before else (timedelta(), metric.window)
        until = self.scope.before_close(rows)
        if end is not None:
            until = f"{rows.time} < {self._edge(rows, end)}"
        return all_of(f"{rows.time} >= {self._edge(rows, start)}", until)

    def _edge(self, rows: Rows, offset: timedelta) -> str:
        if self.compares_dates(rows):
            day = f"({self.clock.day('exposed_at')} + {offset.days})"
            return self.clock.from_local(f"({day} * {clock.DAY})")
        return f"(exposed_at + {clock.microseconds(offset)})" if offset else "exposed_at"

    def _known_at_exposure(self, rows: Rows, is_covariate: bool) -> str | None:
        """Later rows could carry the treatment's own effect into a segment or covariate."""
        if not (rows.time and self.layout.data.time):
            return None
        if not self.compares_dates(rows):
            return f"{rows.time} <= exposed_at"
        # The same day may be after the exposure. A new user's segment has no earlier row to use.
        return f"{rows.time} < {self._edge(rows, timedelta(days=0 if is_covariate else 1))}"

    def _rolled_up(
        self, metric: MetricRows, period: str | None, own: Projection, name: str, grouped: bool
    ) -> list[str]:
        """Adds the metric's aggregates to `own`, and gives each side's value in terms of them."""
        usable, lost = self._usable(metric, period), all_of(period, metric.where, metric.dropped)
        if metric.roll_up == "count" or (metric.roll_up == "rows" and grouped):
            metric = metric._replace(sides=[self.dialect.double("1")] * len(metric.sides))
        if not grouped:
            values = [when(usable, side) for side in metric.sides]
        elif metric.roll_up == "first":
            values = [self._first(metric.sides[0], "text", metric.order, usable)]
        else:
            aggregate = _AGGREGATES.get(metric.roll_up, "SUM")
            values = [f"{aggregate}({when(usable, side)})" for side in metric.sides]
        sides = [own.add(value, name) for value in values]
        if not self._is_zero_without_rows(metric) or not (grouped or metric.where):
            return sides
        nothing = "0"
        if metric.dropped:
            # A unit whose every row was dropped has an unknown value, which is not zero.
            marks = f"MAX({when(lost, '1')})" if grouped else when(lost, "1")
            nothing = when(f"{own.add(marks, 'dropped')} IS NULL", "0")
        return [f"COALESCE({side}, {nothing})" for side in sides]

    def _first(self, value: str, kind: Kind, order: str, condition: str | None = None) -> str:
        value = self.dialect.by_code_point(value) if kind == "text" else value
        return self.dialect.first(value, order, condition or "TRUE")

    @staticmethod
    def _usable(metric: MetricRows, period: str | None) -> str | None:
        return all_of(period, metric.where, metric.dropped and f"NOT {metric.dropped}")

    @staticmethod
    def _is_zero_without_rows(metric: MetricRows) -> bool:
        return metric.roll_up in ("sum", "count", "any") and not metric.is_summary

    def _unmixed(self, randomised: str) -> str:
        if not (self.scope.repeats or self.layout.cluster):
            return f"{randomised} AS units"
        return nested(select(["*"], f"{randomised} AS randomised", "lowest = highest"), "units")

    @property
    def _all_attributes(self) -> list[Attribute]:
        return [*self.layout.segments.values(), *self.layout.covariates.values()]

    @property
    def _variant(self) -> str:
        spellings = sorted(self.scope.variants.items(), key=lambda pair: pair[::-1])
        whens = " ".join(f"WHEN {self.dialect.text(text)} THEN {i}" for text, i in spellings)
        return f"CASE {self.layout.label} {whens} ELSE -1 END" if whens else "-1"
