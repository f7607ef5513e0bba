"""What the spec asks of each row of each source, as SQL over that source's typed columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple, TypeVar

from abtest.errors import AbtestError, KeyPath, Problem, refusal
from abtest.ingest.reader import Reader, Rule, Value, braces_doubled
from abtest.query.clock import DAY
from abtest.query.relation import POSITION, Column, Kind, all_of, any_of, when
from abtest.spec.models import Metric, Source, Spec, source_key
from abtest.spec.values import LARGEST
from abtest.text import fold, shown

T = TypeVar("T")
_NO_ID = r"null|NULL|\\N|nan|NaN|None|<NA>|#?N/A"


@dataclass
class Rows:
    """One source. `rules` hold for every row that is read, whether or not it then counts."""

    name: str
    reader: Reader
    kept: str | None = None
    unit: str | None = None
    unit_kind: Kind = "text"
    time: str | None = None
    time_column: Column | None = None
    """Unless the time is an expression."""
    rules: list[Rule] = field(default_factory=list)
    id_rules: list[Rule] = field(default_factory=list)
    """These hold for the rows that are in the experiment."""
    repeat_rules: list[Rule] = field(default_factory=list)
    """These too, if any unit has several rows."""
    typed: str = ""
    """What to select from. Set once everything has been read, and the scan is staged."""

    @property
    def day(self) -> str | None:
        return self.time and self.reader.clock.day(self.time)

    @property
    def at_midnight(self) -> str | None:
        return self.time and f"{self.reader.clock.to_local(self.time)} % {DAY} = 0"

    @property
    def order(self) -> str:
        """What makes a row a unit's first: its time, or else its place in the file."""
        return self.time or POSITION


class Attribute(NamedTuple):
    """A segment or covariate: one value for each unit."""

    source: str
    value: Value
    order: str
    is_covariate: bool

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.source, self.value.sql, self.is_covariate


class MetricRows(NamedTuple):
    """A metric's part of one row, and how a unit's rows are rolled up."""

    source: str
    sides: list[str]
    """The value; or numerator and denominator; or a summary's mean and sd."""
    roll_up: str
    """sum, mean, max, min, count, any or first; or rows, for a metric that is over them."""
    where: str | None
    dropped: str | None
    """Holds for the rows that `missing: drop` leaves out."""
    weight: str | None
    rules: list[Rule]
    window: timedelta | None
    order: str = "0"
    is_summary: bool = False
    concerns: str | None = None
    """Holds for the rows that pass `where`, and for those that it cannot be worked out on.

    It is NULL or false for the others.
    """


@dataclass
class Layout:
    sources: dict[str, Rows]
    label: str
    label_rules: list[Rule] = field(default_factory=list)
    cluster: str | None = None
    cluster_kind: Kind = "text"
    weight: str | None = None
    metrics: dict[str, MetricRows] = field(default_factory=dict)
    segments: dict[str, Attribute] = field(default_factory=dict)
    covariates: dict[str, Attribute] = field(default_factory=dict)

    @property
    def data(self) -> Rows:
        return self.sources["data"]


def lay_out(spec: Spec, readers: Mapping[str, Reader]) -> Layout:
    """Raises one error with every column that is missing and every expression that is wrong."""
    problems: list[Problem] = []

    def attempt(step: Callable[..., T], *arguments: object) -> T | None:
        try:
            return step(*arguments)
        except AbtestError as error:
            problems.extend(error.problems)
            return None

    layout = Layout(
        {name: Rows(name, reader) for name, reader in readers.items()},
        label=readers["data"].dialect.to_text("'all'"),
    )
    for name, rows in layout.sources.items():
        attempt(_where, rows, spec.sources[name])
        attempt(_time, rows, spec.sources[name])
    attempt(_units, spec, layout)
    attempt(_assignment, spec, layout)
    for name, metric in spec.metrics.items():
        rows = layout.sources[metric.table or "data"]
        if metric_rows := attempt(_metric, spec, name, rows):
            layout.metrics[name] = metric_rows
        for index, text in enumerate(covariate.value for covariate in metric.covariates):
            key = ("metrics", name, "covariates", index)
            if text and (covariate := attempt(_attribute, layout, text, None, key)):
                layout.covariates[text] = covariate
    for index, text in enumerate(spec.segments):
        if segment := attempt(_attribute, layout, text, "text", ("segments", index)):
            layout.segments[text] = segment
    if problems:
        raise AbtestError(*problems)
    # With counts on metrics alone, the first deciding one says how many units there are.
    weights = [layout.metrics[name].weight for name in [*spec.deciding, *spec.metrics]]
    layout.weight = layout.weight or next(filter(None, weights), None)
    return layout


def _where(rows: Rows, source: Source) -> None:
    if source.where:
        where = rows.reader.value(source.where, "flag", (*source_key(rows.name), "where"))
        rows.kept = f"COALESCE({where.sql}, FALSE)"
        rows.rules += where.rules


def _time(rows: Rows, source: Source) -> None:
    if source.time:
        key = (*source_key(rows.name), "time")
        time = rows.reader.value(source.time, "time", key)
        rows.time, rows.time_column = time.sql, rows.reader.find(source.time, key)
        rows.rules += [
            rule.where(rows.kept)
            for rule in [*time.rules, _never_empty(f"{time.sql} IS NULL", source.time, key)]
        ]


def _units(spec: Spec, layout: Layout) -> None:
    if not spec.data.unit:
        return
    ids = {
        name: (spec.sources[name].unit or spec.data.unit, (*source_key(name), "unit"))
        for name in layout.sources
    }
    columns = [rows.reader.find(*ids[name]) for name, rows in layout.sources.items()]
    native = all(column and column.type == "integer" for column in columns)
    for name, rows in layout.sources.items():
        rows.unit = _id(rows.reader, *ids[name], native, rows.id_rules).sql
        rows.unit_kind = "number" if native else "text"
    layout.data.repeat_rules = _never_a_word(layout.data.reader, *ids["data"])


def _id(reader: Reader, text: str, key: KeyPath, native: bool, rules: list[Rule]) -> Value:
    value = reader.exact(text, key, native)
    blank = f"{value.sql} IS NULL"
    if value.kind == "text":
        # The comparison is far cheaper than the trim, and passes only ids that start with a space.
        first = reader.dialect.by_code_point(value.sql)
        blank = f"({blank} OR CASE WHEN {first} < '!' THEN TRIM({value.sql}) = '' ELSE FALSE END)"
    rules += [*value.rules, _never_empty(blank, text, key)]
    return value


def _never_a_word(reader: Reader, text: str, key: KeyPath) -> list[Rule]:
    """Rows that have a word in place of an id would all pass for one unit or cluster."""
    column = reader.find(text, key)
    if not (column and column.type == "text"):
        return []
    # Among names, NA is Namibia or North America.
    words = _NO_ID + "|NA|-" * reader.spelling.is_numbered(column)
    cell = reader.exact(text, key).sql
    broken = when(f"LENGTH({cell}) <= 4", reader.dialect.matches(cell, f"^({words})$"))
    message = (
        f"{braces_doubled(shown(text))} has {{value}}, which stands for no id, in {{rows}}. "
        "Fill it in, or leave those out with `where`, as in: column <> 'word'."
    )
    return [Rule(broken, key, message, cell=column)]


def _never_empty(blank: str, text: str, key: KeyPath) -> Rule:
    message = f"{braces_doubled(shown(text))} is empty in {{rows}}. Fill it in, or leave those out"
    return Rule(blank, key, f"{message} with `where`, as in: column is not null.")


def _assignment(spec: Spec, layout: Layout) -> None:
    rows, reader = layout.data, layout.data.reader
    if spec.data.variant:
        label = _id(reader, spec.data.variant, ("data", "variant"), False, layout.label_rules)
        layout.label = label.sql
    elif reader.relation.variant:
        layout.label = reader.typed.add(reader.relation.variant, "variant")
    if spec.data.cluster:
        cluster = _id(reader, spec.data.cluster, ("data", "cluster"), True, rows.id_rules)
        layout.cluster, layout.cluster_kind = cluster.sql, cluster.kind
        rows.id_rules += _never_a_word(reader, spec.data.cluster, ("data", "cluster"))
    if spec.data.count:
        count = _count(reader, spec.data.count, ("data", "count"), zero=False)
        layout.weight = count.sql
        rows.id_rules += count.rules


def _count(reader: Reader, text: str, key: KeyPath, zero: bool) -> Value:
    count = reader.value(text, "number", key, zero=zero, whole=True)
    message = f"{braces_doubled(shown(text))} must be a whole number of units, not {{value}}."
    broken = f"({count.sql} < 0 OR {count.sql} > 1e15 OR {count.sql} <> FLOOR({count.sql}))"
    count.rules.append(Rule(broken, key, message, count.sql))
    return count


def _attribute(layout: Layout, text: str, kind: Kind | None, key: KeyPath) -> Attribute:
    rows = layout.data
    if not rows.reader.find(text, key):
        tables = (table for name, table in layout.sources.items() if f"{name}." in text)
        rows = next((table for table in tables if table is not rows), rows)
    bare = text.removeprefix(f"{rows.name}.")
    text = bare if rows.reader.find(bare, key) else text
    value = rows.reader.value(text, kind, key)
    if value.kind == "time":
        message = "holds dates, and a covariate is a number or a category. Use an age in days."
        raise refusal(f"{shown(text)} {message}", *key)
    if value.kind == "flag":
        value.sql, value.kind = rows.reader.dialect.to_text(value.sql), "text"
    value.rules += _finite(rows.reader, value, text, key)
    return Attribute(rows.name, value, rows.order if layout.data.unit else "0", kind is None)


def _finite(reader: Reader, value: Value, text: str, key: KeyPath) -> list[Rule]:
    if not (value.is_computed and value.kind == "number"):
        return []
    message = f"{braces_doubled(shown(text))} gives {{value}}, which is not a finite number."
    return [Rule(f"ABS({value.sql}) >= {reader.dialect.number(LARGEST)}", key, message, value.sql)]


def _metric(spec: Spec, name: str, rows: Rows) -> MetricRows:
    metric, reader, at = spec.metrics[name], rows.reader, ("metrics", name)
    zero = metric.missing == "zero"
    kinds: dict[str, Kind] = {"conversion": "flag", "category": "text"}
    kind = "number" if metric.conversions else kinds.get(metric.type, "number")
    parts = [
        (text, key, _count(reader, text, key, zero) if key[-1] == "conversions" else None)
        for text, key in _sides(metric, name, rows)
    ]
    values = [
        (text, key, counted or reader.value(text, kind, key, zero=zero))
        for text, key, counted in parts
    ]
    sides = [reader.filled(v.sql, kind) if zero and v.is_computed else v.sql for _, _, v in values]
    sides = [f"CAST({side} AS INT)" if kind == "flag" else side for side in sides] or ["1"]
    weight = None
    if count_text := metric.count or spec.data.count:
        key: KeyPath = (*at, "count") if metric.count else ("data", "count")
        values.append((count_text, key, count := _count(reader, count_text, key, zero)))
        weight = count.sql
    where = reader.value(metric.where, "flag", (*at, "where")) if metric.where else None
    counts = f"COALESCE({where.sql}, FALSE)" if where else None

    rules = [rule for text, key, v in values for rule in v.rules + _finite(reader, v, text, key)]
    empties = [rule for text, key, v in values for rule in _empties(v, text, key, at, weight)]
    if not metric.missing:
        rules += empties
    if metric.conversions:
        message = "{value} conversions is more than the row's count of units ({rows})."
        rules.append(Rule(f"{sides[0]} > {weight}", (*at, "conversions"), message, sides[0]))
    if metric.sd:
        message = "a standard deviation cannot be negative, as {value} is."
        rules.append(Rule(f"{sides[1]} < 0", (*at, "sd"), message, sides[1]))
    roll_ups = {"conversion": "any", "category": "first", "quantile": "rows"}
    return MetricRows(
        source=rows.name,
        sides=sides,
        roll_up=roll_ups.get(metric.type) or metric.per_unit or "sum",
        where=counts,
        dropped=any_of(*(rule.broken for rule in empties)) if metric.missing == "drop" else None,
        weight=weight,
        rules=(where.rules if where else []) + [rule.where(counts) for rule in rules],
        window=metric.window,
        order=rows.order if metric.type == "category" and rows.unit else "0",
        is_summary=bool(metric.conversions or metric.mean),
        concerns=any_of(where.sql, *(rule.broken for rule in where.rules)) if where else None,
    )


def _sides(metric: Metric, name: str, rows: Rows) -> list[tuple[str, KeyPath]]:
    """Empty where the metric counts rows, and reads no column."""
    if metric.sides:
        return [(text, ("metrics", name, key)) for key, text in metric.sides.items()]
    key = ("metrics", name)
    if rows.reader.find(name, key):
        return [(name, key)]
    any_row = metric.type == "conversion" and (rows.name != "data" or metric.where)
    if any_row or metric.per_unit == "count":
        return []
    raise rows.reader.no_column(name, key, ", which the metric reads as it has no `value`")


def _empties(value: Value, text: str, key: KeyPath, at: KeyPath, weight: str | None) -> list[Rule]:
    advice = (
        "Say what that means: `missing: zero` counts them as 0, and `missing: drop` leaves "
        "them out. The two give different answers."
    )
    # A row of no units has nothing to be missing, and one unit has no spread.
    least = 1 if key[-1] == "sd" else 0
    matters = f"COALESCE({weight}, 1) > {least}" if weight and key[-1] != "count" else None
    causes = {f"column {shown(name)} is empty": sql for name, sql in value.needed.items()}
    if value.is_computed and fold(text) not in map(fold, value.needed):
        causes[f"{shown(text)} has no value, as after dividing by zero,"] = value.sql
    return [
        Rule(
            f"({all_of(f'{sql} IS NULL', matters)})",
            at,
            f"{braces_doubled(cause)} in {{rows}}. {advice}",
        )
        for cause, sql in causes.items()
    ]
