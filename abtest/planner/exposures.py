"""From the rows of `data` to the units in the experiment, each with its variant and its times."""

from typing import NamedTuple

from abtest.ingest.reader import Rule
from abtest.metrics.features import Feature
from abtest.planner.binding import Attribute
from abtest.planner.checks import Checks, any_broken, fault_column
from abtest.planner.profile import Times
from abtest.planner.rollups import Rollup, RollupBuilder, first_of, rolled_up
from abtest.query import clock
from abtest.query.nodes import Aggregate, Join, Node, Shared, aggregate, extend, select
from abtest.query.relation import Projection, all_of, any_of, when

_CODES = 64
UNKNOWN_VARIANT = _CODES - 1
BAD_ID, BAD_VALUE = 0, 1
"""The faults of a row of `data`."""


class Exposures(NamedTuple):
    enrolled: Shared
    """One row per unit, or per row of aggregated data.

    Besides `values`, it has unit, variant, cluster_id, weight, fault and is_current. Its times
    are exposed_at, the first exposure; first_seen_at, which may be before the plan; enrolled_at, at
    which windows start; and dealt_at, the first exposure of what was randomised.
    """
    values: dict[Feature | Attribute, str]
    weights: dict[Feature, str]
    checks: tuple[Checks, Checks]
    mixed: Aggregate | None
    """What was seen in two variants. By lowest variant, highest, and whether one came first: how
    many, their units, and any fault.
    """
    narrowing: "Narrowing"


class Narrowing(NamedTuple):
    before: Node
    node: Node
    rollups: list[Rollup]
    excluded: dict[str, Aggregate]
    """For each table of `exclude`, the units that it leaves out of each variant."""
    exposed: Node | None
    """With a trigger, all of the units that could have triggered."""


def is_joined(times: Times, feature: Feature) -> bool:
    """Whether the feature's rows must meet their unit's exposure to be counted."""
    if feature.source != "data" or feature.aggregate in ("reached", "wait"):
        return True
    is_anchored_later = feature.window.start or times.inputs.spec.data.trigger
    return bool(feature.window.end and (times.profile.repeats or is_anchored_later))


def plan_exposures(times: Times) -> Exposures:
    inputs, profile, dialect = times.inputs, times.profile, times.clock.dialect
    data, is_grouped = inputs.data, profile.repeats
    own, weights = Projection("e"), {}
    values: dict[Feature | Attribute, str] = {}
    value_rules: list[Rule] = []
    for feature in inputs.features:
        row = inputs.row_value(feature)
        if not is_joined(times, feature):
            hint = str(feature.owner[-1])
            values[feature] = rolled_up(times, feature, row.wanted, own, hint, is_grouped)
            value_rules += row.rules
        if row.weight:
            weights[feature] = own.add(row.weight, "count")
    for attribute in inputs.attributes:
        if attribute.source == "data":
            first = first_of(dialect, attribute.sql, attribute.kind, data.order)
            values[attribute] = own.add(first if is_grouped else attribute.sql, attribute.sql)
            value_rules += attribute.rules

    id_rules = [*data.id_rules, *inputs.assignment_rules]
    if is_grouped:
        id_rules += inputs.repeat_rules
    if profile.is_sampled:  # No census has seen these rows.
        id_rules += data.time_rules
    where = times.is_enrolled
    if profile.is_sampled and data.time:
        where = where and f"({where}) OR {data.time} IS NULL"
    units = _one_row_each(times, own, fault_column(dialect, id_rules, value_rules), where)
    assigned, mixed = _with_first_variant(times, units)
    if inputs.spec.data.cumulative:
        segments = (values[it] for it in inputs.segments.values() if it.source == "data")
        assigned = _latest_of_each_day(times, assigned, ", ".join(["variant", *segments]))
    else:
        assigned = extend(assigned, {"is_current": "TRUE"})
    narrowing = narrowed(times, _with_first_seen(times, assigned))
    # Grouped exposures are kept already, and a plain file is quick to scan again.
    is_filtered = data.kept and not (is_grouped or data.stand_in)
    is_plain = not (
        is_filtered or inputs.cluster or narrowing.rollups or profile.has_earlier_exposures
    )
    return Exposures(
        Shared("enrolled", extend(narrowing.node, {}), "on_servers" if is_plain else "if_reused"),
        values,
        weights,
        (Checks(data, tuple(id_rules), where), Checks(data, tuple(value_rules), where)),
        mixed,
        narrowing,
    )


def narrowed(times: Times, units: Node) -> Narrowing:
    """Without the units that `exclude` names and those that never trigger, and with enrolled_at."""
    data, rollups, excluded = times.inputs.spec.data, [], {}
    if data.exclude or data.trigger:
        units = Shared("exposed", extend(units, {}))
    before = units
    for index, name in enumerate(data.exclude):
        builder = RollupBuilder(times, name, f"excluded_{index}")
        builder.reads(None, None, [])
        rollups.append(listed := builder.build(units))
        marked = Join("LEFT JOIN", units, listed.node, f"unit = {listed.unit}")
        is_listed = f"{listed.unit} IS NOT NULL"
        excluded[name] = aggregate(marked, ["variant"], ["COUNT(*)"], is_listed)
        units = Shared("not_excluded", extend(marked, {}, f"NOT ({is_listed})"))
    if not data.trigger:
        enrolled = extend(units, {"enrolled_at": "exposed_at"})
        return Narrowing(before, enrolled, rollups, excluded, None)

    builder, where = RollupBuilder(times, data.trigger.table, "triggers"), times.inputs.trigger
    table = builder.source
    wanted, rules = (where.sql, where.rules) if where else (None, [])
    follows = f"{table.time} >= {times.edge(table.name, 'exposed_at')}"
    in_time = builder.reads(
        wanted and any_of(wanted, any_broken(rules)),
        all_of(follows, times.is_before_close(table)),
        rules,
    )
    first = builder.columns.add(f"MIN({when(all_of(in_time, wanted), str(table.time))})", "first")
    rollups.append(triggers := builder.build(units))
    joined = Join("JOIN", units, triggers.node, f"unit = {triggers.unit}")
    triggered = extend(joined, {"enrolled_at": first}, f"{first} IS NOT NULL")
    return Narrowing(before, triggered, rollups, excluded, units)


def _one_row_each(times: Times, own: Projection, fault: str, where: str | None) -> Node:
    inputs, dialect, data = times.inputs, times.clock.dialect, times.inputs.data
    spellings = sorted(times.profile.variants.items(), key=lambda pair: pair[::-1])
    whens = " ".join(f"WHEN {dialect.text(text)} THEN {index}" for text, index in spellings)
    variant = f"CASE {inputs.label} {whens} ELSE {UNKNOWN_VARIANT} END"
    time, cluster = data.time or dialect.integer("0"), inputs.cluster
    weight = f"COALESCE({inputs.weight}, 0)" if inputs.weight else "1"
    if not (times.profile.repeats or cluster):
        columns = {"unit": data.join_key, "variant": variant, "exposed_at": time, "fault": fault}
        fixed = {"dealt_at": time, "cluster_id": "0", "weight": weight}
        return select(data.rows(), columns | fixed | own.columns, where)

    # The least of each is at the first time. They name one variant unless two share that time.
    moment = f"({time} - ({clock.UNREADABLE})) * {_CODES}" if data.time else "0"
    least = {
        "first_lowest": f"{moment} + row_variant",
        "first_highest": f"{moment} + {UNKNOWN_VARIANT} - row_variant",
        "lowest": "row_variant",
        "exposed_at": time,
        "fault": fault,
    }
    rows = extend(data.rows(), {"row_variant": variant}, where)
    if not times.profile.repeats:
        assert cluster
        fixed = {"unit": data.join_key, "cluster_id": cluster.sql, "highest": "row_variant"}
        columns = fixed | least | {"weight": weight} | own.columns
        return Shared("exposures", select(rows, columns), "on_servers")
    columns = {name: f"MIN({sql})" for name, sql in least.items()}
    columns["cluster_id"] = first_of(dialect, cluster.sql, cluster.kind, time) if cluster else "0"
    columns |= {"highest": "MAX(row_variant)", "weight": weight} | own.columns
    return Shared("exposures", aggregate(rows, {"unit": data.join_key}, columns))


def _with_first_variant(times: Times, units: Node) -> tuple[Node, Aggregate | None]:
    """What was seen in two variants stays in its first. If that is unknown, it is left out."""
    if not (times.profile.repeats or times.inputs.cluster):
        return units, None
    prefix, randomised, source = "", units, units
    if times.inputs.cluster:
        least = ("first_lowest", "first_highest", "lowest", "exposed_at", "fault")
        columns = {f"all_{name}": f"MIN({name})" for name in least}
        columns |= {"all_highest": "MAX(highest)", "all_weight": "SUM(weight)"}
        randomised = Shared("clusters", aggregate(units, {"all_cluster": "cluster_id"}, columns))
        prefix, source = "all_", Join("JOIN", units, randomised, "cluster_id = all_cluster")
    first, mirrored = (
        times.clock.dialect.remainder(f"{prefix}first_{end}", _CODES)
        for end in ("lowest", "highest")
    )
    has_first = f"{first} + {mirrored} = {UNKNOWN_VARIANT}"
    # Rows with no id pass for one unit or cluster, and may reach no later scan.
    is_odd = f"{prefix}lowest <> {prefix}highest OR {prefix}fault = {BAD_ID}"
    keys = [f"{prefix}lowest", f"{prefix}highest", f"CASE WHEN {has_first} THEN 1 ELSE 0 END"]
    tallies = ["COUNT(*)", f"SUM({prefix}weight)", f"MIN({prefix}fault)"]
    columns = {"variant": first, "dealt_at": f"{prefix}exposed_at"}
    return extend(source, columns, has_first), aggregate(randomised, keys, tallies, is_odd)


def _latest_of_each_day(times: Times, units: Node, series: str) -> Node:
    """Of running totals. `is_current` marks the latest of all."""
    day = times.clock.day("exposed_at")
    marks = {
        "is_current": f"exposed_at = MAX(exposed_at) OVER (PARTITION BY {series})",
        "ends_day": f"exposed_at = MAX(exposed_at) OVER (PARTITION BY {series}, {day})",
    }
    return extend(extend(units, marks), {}, "ends_day")


def _with_first_seen(times: Times, units: Node) -> Node:
    data = times.inputs.data
    if not times.profile.has_earlier_exposures:
        return extend(units, {"first_seen_at": "exposed_at"})
    is_earlier = all_of(data.kept, f"NOT ({times.has_started(data)})")
    earlier = aggregate(
        data.rows(),
        {"earlier_unit": data.join_key},
        {"earlier_at": f"MIN({data.time})"},
        is_earlier,
    )
    joined = Join("LEFT JOIN", units, earlier, "unit = earlier_unit")
    return extend(joined, {"first_seen_at": "COALESCE(earlier_at, exposed_at)"})
