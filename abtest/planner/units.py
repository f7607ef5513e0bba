"""The relation of units: one row for each, with every value that a metric needs."""

from typing import NamedTuple

from abtest.errors import Problem
from abtest.ingest.reader import Reader
from abtest.metrics.features import Feature, Formula, UnitValue, values_within
from abtest.planner.binding import Attribute
from abtest.planner.exposures import BAD_VALUE, Exposures, is_joined, plan_exposures
from abtest.planner.funnels import funnel_rollups
from abtest.planner.profile import Times
from abtest.planner.rollups import Rollup, RollupBuilder
from abtest.planner.row_values import MISSING_ADVICE
from abtest.query.nodes import Join, Node, Shared, extend, select
from abtest.query.relation import Column, Projection, Relation, all_of, any_of, when
from abtest.spec.values import LARGEST
from abtest.text import shown

_CARRIED = ("unit", "variant", "cluster_id", "weight", "is_current")
_TIMES = ("exposed_at", "enrolled_at", "first_seen_at")


class UnitColumn(NamedTuple):
    """A value's column, which is NULL for a unit that has none yet, or none at all."""

    sql: str
    is_always_there: bool
    pending: str | None = None
    weight: str | None = None
    is_whole: bool = False
    is_added_up: bool = False
    """Whether it is a sum of several rows, and so carries rounding that depends on their order."""

    @property
    def present(self) -> str | None:
        return None if self.is_always_there else f"{self.sql} IS NOT NULL"


class Units(NamedTuple):
    times: Times
    node: Shared
    """Besides `columns` and `attributes`, it has the exposures' own columns, with day_number and
    phase in place of dealt_at. In place of their fault, it has unit_fault.
    """
    columns: dict[UnitValue, UnitColumn]
    attributes: dict[Attribute, str]
    exposures: Exposures
    rollups: list[Rollup]
    formula_faults: dict[int, Problem]
    """What each further value of unit_fault means."""

    @property
    def current(self) -> str | None:
        """Of running totals, only the latest count."""
        return "is_current" if self.times.inputs.spec.data.cumulative else None


def plan_units(times: Times) -> Units:
    inputs, exposures = times.inputs, plan_exposures(times)
    rollups, values = _roll_up_tables(times, exposures.enrolled)
    values |= exposures.values
    source: Node = exposures.enrolled
    for rollup in rollups:
        source = Join("LEFT JOIN", source, rollup.node, f"unit = {rollup.unit}")

    own = Projection("u")
    attributes = {it: own.add(values[it], it.sql) for it in inputs.attributes}
    columns: dict[UnitValue, UnitColumn] = {}
    for feature in inputs.features:
        is_among = feature.among and f"{values[inputs.amongs[feature.among]]} = 1"
        columns[feature] = _feature_column(times, exposures, feature, values, is_among, own)
    source, names = extend(source, own.columns), list(own.columns)

    problems: dict[str, Problem] = {}
    wanted = (value for needs in inputs.needs.values() for value in needs.every_value)
    for formula in dict.fromkeys(part for value in wanted for part in values_within(value)):
        if isinstance(formula, Formula):
            stage = Projection(f"f{len(columns)}_")
            is_among = formula.among and f"{attributes[inputs.amongs[formula.among]]} = 1"
            columns[formula] = _formula_column(times, formula, columns, is_among, stage, problems)
            source = extend(source, stage.columns)
            names += stage.columns

    faults = dict(enumerate(problems.values(), start=BAD_VALUE + 1))
    whens = " ".join(
        f"WHEN {test} THEN {code}" for test, code in zip(problems, faults, strict=True)
    )
    dated_at = "dealt_at" if inputs.cluster else "enrolled_at"
    fixed = {
        "day_number": times.clock.day(dated_at) if inputs.data.time else "0",
        "phase": times.phase("dealt_at"),
        "unit_fault": f"COALESCE(fault, CASE {whens} END)" if whens else "fault",
    }
    kept = {name: name for name in (*_CARRIED, *_TIMES, *names)}
    node = Shared("units", select(source, kept | fixed), "if_reused" if rollups else "on_servers")
    every_rollup = [*exposures.narrowing.rollups, *rollups]
    return Units(times, node, columns, attributes, exposures, every_rollup, faults)


def _roll_up_tables(
    times: Times, enrolled: Node
) -> tuple[list[Rollup], dict[Feature | Attribute, str]]:
    inputs, rollups = times.inputs, []
    values: dict[Feature | Attribute, str] = {}
    joined = [feature for feature in inputs.features if is_joined(times, feature)]
    steps = [feature for feature in joined if feature.aggregate == "reached"]
    for index, name in enumerate(inputs.sources):
        features = [it for it in joined if it.source == name and it not in steps]
        attributes = [it for it in inputs.attributes if it.source == name != "data"]
        if features or attributes:
            builder = RollupBuilder(times, name, f"table_{index}")
            values |= {it: builder.add_feature(it, str(it.owner[-1])) for it in features}
            values |= {it: builder.add_attribute(it) for it in attributes}
            rollups.append(builder.build(enrolled))
    earlier = {step.after for step in steps}
    for index, last in enumerate(step for step in steps if step not in earlier):
        for step, rollup in funnel_rollups(times, last, enrolled, f"funnel_{index}").items():
            values[step] = f"CASE WHEN {rollup.reached} THEN 1 ELSE 0 END"
            rollups.append(rollup)
    return rollups, values


def _feature_column(
    times: Times,
    exposures: Exposures,
    feature: Feature,
    values: dict[Feature | Attribute, str],
    is_among: str | None,
    own: Projection,
) -> UnitColumn:
    row = times.inputs.row_value(feature)
    is_grouped = times.profile.repeats or is_joined(times, feature)
    is_open = times.is_pending(feature)
    if feature.aggregate == "reached":  # Every step is over the same units: those done with all.
        funnel = (it for it in times.inputs.features if it.owner == feature.owner)
        is_open = any_of(*(times.is_pending(it) for it in funnel if it.window == feature.window))
    counted = all_of(is_among, is_open and f"NOT ({is_open})")
    has_value = feature.is_zero_without_rows or feature.aggregate == "wait"
    has_value = has_value or not (is_grouped or row.wanted or feature.aggregate == "given")
    counts_rows = feature.aggregate in ("count", "distinct")
    return UnitColumn(
        sql=own.add(when(counted, values[feature]), str(feature.owner[-1])),
        is_always_there=has_value and not (counted or row.dropped),
        pending=is_open and own.add(f"({all_of(is_among, is_open)})", "pending"),
        weight=own.add(exposures.weights[feature], "count") if row.weight else None,
        is_whole=counts_rows or (row.is_whole and feature.aggregate not in ("mean", "wait")),
        is_added_up=is_grouped and feature.aggregate in ("sum", "mean"),
    )


class _InPlace(Projection):
    """A formula's inputs are columns already, and need no further name."""

    def add(self, sql: str, hint: str = "") -> str:
        return f"({sql})"


def _formula_column(
    times: Times,
    formula: Formula,
    columns: dict[UnitValue, UnitColumn],
    is_among: str | None,
    stage: Projection,
    problems: dict[str, Problem],
) -> UnitColumn:
    """Adds to `problems` what the formula must not give, under the test that shows it."""
    (text, key, _), dialect = formula.expression, times.clock.dialect
    parts = [columns[value] for _, value in formula.inputs]
    named = [
        Column(name, part.sql, "boolean" if value.cell_type == "flag" else "decimal")
        for (name, value), part in zip(formula.inputs, parts, strict=True)
    ]
    named = [it._replace(sql=f"({it.sql} = 1)") if it.type == "boolean" else it for it in named]
    relation = Relation("", "the list of metrics", named)
    reader = Reader("metrics", relation, times.inputs.data.reader.spelling, times.clock)
    reader.typed = _InPlace("")
    is_flag = formula.cell_type == "flag"
    value = reader.value(text, "flag" if is_flag else "number", key)
    number = dialect.integer(value.sql) if is_flag else value.sql

    counted = all_of(is_among, *(part.present for part in parts))
    faults = {rule.broken: "is a number, not a yes or no. Compare it" for rule in value.rules}
    faults[f"ABS({number}) >= {dialect.number(LARGEST)}"] = "gives what is not a finite number"
    if not formula.missing:
        advice = MISSING_ADVICE.removesuffix(".")
        faults[f"{number} IS NULL"] = (
            f"has no value for some units, as after dividing by zero. {advice}"
        )
    for broken, message in faults.items():
        problems[f"({all_of(counted, broken)})"] = Problem(f"{shown(text)} {message}.", key)
    if formula.missing == "zero":
        number = f"COALESCE({number}, 0)"
    is_open = any_of(*(part.pending for part in parts))
    return UnitColumn(
        sql=stage.add(when(counted, number), str(formula.owner[-1])),
        is_always_there=not (counted or formula.missing == "drop"),
        pending=is_open and stage.add(f"({all_of(is_among, is_open)})", "pending"),
        is_whole=is_flag,
        is_added_up=not is_flag,
    )
