"""A source's rows joined to their units, and rolled up to one row for each."""

from collections.abc import Sequence
from typing import NamedTuple

from abtest.ingest import ids
from abtest.ingest.reader import Rule
from abtest.ingest.source import TypedSource
from abtest.metrics.features import Feature
from abtest.planner.binding import Attribute
from abtest.planner.checks import Checks, any_broken, fault_column
from abtest.planner.profile import Times, anchor_of
from abtest.query import clock
from abtest.query.dialect import Dialect
from abtest.query.nodes import Aggregate, Join, Node, Shared, aggregate, extend
from abtest.query.relation import Kind, Projection, all_of, any_of, when

_FUNCTIONS = {"mean": "AVG", "max": "MAX", "min": "MIN", "any": "MAX", "wait": "MIN"}


class Rollup(NamedTuple):
    source: str
    node: Shared
    unit: str
    """The column with the unit. It is NULL in one row, for rows that matched none but look odd."""
    checks: Checks
    audit: Aggregate
    """One row: the rows that counted, the odd ones that matched no unit, and any fault."""
    reached: str | None = None
    """For a funnel's step, holds for the units that took it."""


class RollupBuilder:
    """Collects what is wanted of one source's rows. Equal aggregates are computed once."""

    def __init__(self, times: Times, source: str, name: str) -> None:
        self.times, self.source, self.name = times, times.inputs.sources[source], name
        self.dialect = times.clock.dialect
        self.columns = Projection(f"{name}_")
        self.rules: list[Rule] = []
        self._tests = Projection("is")  # Named, as engines would work one out again for each use.
        self._wanted: list[str | None] = []
        self._in_time: list[str | None] = []

    def test(self, condition: str | None, hint: str) -> str | None:
        return condition and self._tests.add(condition, hint)

    def reads(self, wanted: str | None, in_time: str | None, rules: Sequence[Rule]) -> str | None:
        """Asks for some rows. None stands for all. Gives a name for `in_time`."""
        self._wanted.append(wanted)
        self._in_time.append(named := self.test(in_time, "in time"))
        self.rules += [rule.where(named) for rule in rules]
        return named

    def add_feature(self, feature: Feature, hint: str) -> str:
        """Gives the unit's value, in terms of the rollup's columns."""
        row = self.times.inputs.row_value(feature)
        in_time = self.reads(row.may_matter, self.times.in_window(feature), row.rules)
        counts = all_of(in_time, self.test(row.wanted, "wanted"))
        return rolled_up(self.times, feature, counts, self.columns, hint, is_grouped=True)

    def add_attribute(self, attribute: Attribute) -> str:
        """From a source with times, the latest row that was known at exposure."""
        in_time = self.reads(None, self.times.is_known_at_exposure(attribute), attribute.rules)
        order = f"-{self.source.order}" if in_time else self.source.order
        value = first_of(self.dialect, attribute.sql, attribute.kind, order, in_time)
        return self.columns.add(value, attribute.sql)

    def build(self, units: Node, everyone: Node | None = None) -> Rollup:
        """`everyone` is all of the units, where `units` is only some."""
        source, name, times = self.source, self.name, self.times
        wanted = any_of(*self._wanted) if all(self._wanted) else None
        counts = any_of(*self._in_time) if all(self._in_time) else None
        rules = [rule.where("unit IS NOT NULL") for rule in self.rules]
        # Only a row that matches no unit can have a bad id, so only such rows pay for a look.
        stray = self._is_odd_stray()
        if stray:
            counts = any_of(f"({all_of('unit IS NOT NULL', counts)})", stray)
            rules += [rule.where("unit IS NULL") for rule in source.id_rules]

        def joined(rows: Node) -> Node:
            pairs = join_to_units(times, source, rows, units, everyone, keeps_strays=bool(stray))
            return extend(pairs, self._tests.columns)

        fault = fault_column(self.dialect, rules if stray else self.rules)
        tallies = {f"{name}_rows": "COUNT(*)", f"{name}_fault": f"MIN({fault})"}
        rows = joined(times.rows(source, wanted))
        unit = f"{name}_unit"
        node = Shared(name, aggregate(rows, {unit: "unit"}, tallies | self.columns.columns, counts))
        amounts = [when(f"{unit} IS {test}", f"{name}_rows") for test in ("NOT NULL", "NULL")]
        audit = aggregate(node, [], [*(f"SUM({it})" for it in amounts), f"MIN({name}_fault)"])
        read = all_of(source.kept, times.is_read(source), wanted, counts)
        return Rollup(source.name, node, unit, Checks(source, tuple(rules), read, joined), audit)

    def _is_odd_stray(self) -> str | None:
        source = self.source
        if source.name == "data" or not checks_ids_in_join(source):
            return None
        odd = any_of(ids.is_odd(self.dialect, str(source.unit)), any_broken(source.id_rules))
        return f"CASE WHEN unit IS NULL THEN {odd} ELSE FALSE END"


def checks_ids_in_join(source: TypedSource) -> bool:
    """Otherwise, the census checks them. That is cheap for integers, and in a shared copy."""
    return source.unit_kind == "text" and not source.unit_code


def join_to_units(
    times: Times,
    source: TypedSource,
    rows: Node,
    units: Node,
    everyone: Node | None = None,
    keeps_strays: bool = False,
) -> Join:
    partner, key = partner_of(times, source, units, everyone)
    return Join(
        "LEFT JOIN" if keeps_strays else "JOIN", rows, partner, f"{source.join_key} = {key}"
    )


def partner_of(
    times: Times, source: TypedSource, units: Node, everyone: Node | None = None
) -> tuple[Node, str]:
    """The units, and their column that matches the source's id.

    Through a `via`, an id belongs to the unit that was exposed first, so that no row counts twice.
    """
    inputs = times.inputs
    if source.name not in inputs.links:
        return units, "unit"
    linking = inputs.sources[str(inputs.spec.tables[source.name].via)]
    pairs = join_to_units(times, linking, times.rows(linking), everyone or units)
    # Ties go to the first id as text, whether a file stores its ids as text or as numbers.
    dialect = times.clock.dialect
    owner = first_of(dialect, dialect.to_text("unit"), "text", "exposed_at")
    owner = owner if inputs.data.unit_kind == "text" else dialect.big_integer(owner)
    links = aggregate(pairs, {"linked_id": inputs.links[source.name]}, {"linked_unit": owner})
    linked = Join("JOIN", Shared("links", links), units, "linked_unit = unit")
    return extend(linked, {}), "linked_id"


def rolled_up(
    times: Times,
    feature: Feature,
    counts: str | None,
    columns: Projection,
    hint: str,
    is_grouped: bool,
) -> str:
    """Adds the feature's aggregate over the rows that `counts` holds for, and gives its value."""
    row, dialect = times.inputs.row_value(feature), times.clock.dialect
    source, how = times.inputs.sources[feature.source], feature.aggregate
    usable = all_of(counts, row.dropped and f"NOT {row.dropped}")
    value = str(source.time) if how == "wait" else row.sql
    reads_no_cell = value in ("1", dialect.number(1)) and not row.dropped
    if is_grouped and reads_no_cell and how in ("any", "sum"):
        # One count then serves every metric of the same rows.
        rows = columns.add(f"COUNT({when(usable, '1')})", hint)
        if how == "any":
            return f"CASE WHEN {rows} > 0 THEN 1 ELSE 0 END"
        return dialect.double(f"COALESCE({rows}, 0)")
    if not is_grouped:
        if how in ("count", "distinct"):
            value = f"CASE WHEN {value} IS NULL THEN 0 ELSE 1 END" if how == "distinct" else "1"
        total = when(usable, value)
    elif how in ("count", "rows"):
        total = f"COUNT({when(usable, '1')})"
    elif how == "distinct":
        total = f"COUNT(DISTINCT {when(usable, value)})"
    elif how in ("first", "last"):
        order = source.order if how == "first" else f"-{source.order}"
        total = first_of(dialect, value, row.kind, order, usable)
    else:
        total = f"{_FUNCTIONS.get(how, 'SUM')}({when(usable, value)})"
    column = columns.add(total, hint)
    if how == "wait":
        return _days_waited(times, feature, column)
    if is_grouped and how in ("count", "distinct", "rows") and (row.dropped or how == "rows"):
        column = f"NULLIF({column}, 0)"
    if how in ("count", "distinct"):
        column = dialect.double(column)
    if not (feature.is_zero_without_rows and (is_grouped or counts)):
        return column
    nothing = "0"
    if row.dropped:  # A unit whose every row was dropped has an unknown value, which is not zero.
        mark = when(all_of(counts, row.dropped), "1")
        marked = columns.add(f"MAX({mark})" if is_grouped else mark, "dropped")
        nothing = when(f"{marked} IS NULL", "0")
    return f"COALESCE({column}, {nothing})"


def first_of(dialect: Dialect, value: str, kind: Kind, order: str, where: str | None = None) -> str:
    return (dialect.first_text if kind == "text" else dialect.first)(value, order, where or "TRUE")


def _days_waited(times: Times, feature: Feature, first_time: str) -> str:
    """From the start of the window. A unit with no row has waited for all of it."""
    window, dialect = feature.window, times.clock.dialect
    assert window.end is not None
    start = times.edge(feature.source, anchor_of(window), window.start)
    waited, whole = f"{first_time} - {start}", clock.microseconds(window.end - window.start)
    if times.grain(feature.source) == clock.DAY:
        waited = f"({times.clock.day(first_time)} - {times.clock.day(start)}) * {clock.DAY}"
    return f"({dialect.double(f'COALESCE({waited}, {whole})')} / {clock.DAY})"
