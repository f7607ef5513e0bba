"""A funnel as a chain of rollups: each step's rows are joined to those who took the step before.

A step's row is known by one whole number: its time, and then a bit for each step that it could
serve. The least number is the earliest row, and among rows of one instant it is the one that later
steps need least. Rows with the same number are alike, so counting them shows whether one is left.
"""

from datetime import timedelta

from abtest.metrics.features import Feature, features_within
from abtest.planner.profile import Times, anchor_of
from abtest.planner.rollups import Rollup, RollupBuilder
from abtest.query import clock
from abtest.query.nodes import Node, select
from abtest.query.relation import all_of, when

_EARLIEST = clock.microseconds(timedelta(days=3700))
"""No window starts this long before its anchor, so adding it keeps the numbers positive."""
_LATEST = clock.microseconds(timedelta(days=36_500))
"""With ten steps, the numbers of rows up to this late still fit in 63 bits."""


def funnel_rollups(times: Times, last: Feature, enrolled: Node, name: str) -> dict[Feature, Rollup]:
    """Each has a row for the units that reached its step."""
    steps, anchor = features_within(last), anchor_of(last.window)
    rollups: dict[Feature, Rollup] = {}
    units = enrolled
    for index, step in enumerate(steps):
        builder = RollupBuilder(times, step.source, f"{name}_{index}")
        taken = [f"taken_{earlier}" for earlier in range(index)]
        chosen = _choose_row(builder, steps, index, taken)
        carried = {column: builder.columns.add(f"MIN({column})") for column in (anchor, *taken)}
        rollup = builder.build(units, enrolled)
        reached = f"{rollup.unit} IS NOT NULL AND {chosen} IS NOT NULL"
        columns = {"unit": rollup.unit, **carried, f"taken_{index}": chosen}
        units = select(rollup.node, columns, reached)
        rollups[step] = rollup._replace(reached=reached)
    return rollups


def _choose_row(builder: RollupBuilder, steps: list[Feature], index: int, taken: list[str]) -> str:
    """The number of the step's row, in terms of the rollup's columns. NULL if none is left."""
    times, step, source = builder.times, steps[index], builder.source
    row, anchor, per_instant = times.inputs.row_value(step), anchor_of(step.window), 2 ** len(steps)
    instant, grain = str(source.time), times.grain(*(other.source for other in steps))
    if grain > times.profile.grains.get(source.name, 1):
        instant = times.clock.floor(instant, grain)
    bits = [
        f"CASE WHEN {times.inputs.row_value(other).wanted or 'TRUE'} THEN {2**place} ELSE 0 END"
        for place, other in enumerate(steps)
        if other.source == step.source
    ]
    offset = f"LEAST({instant} - {anchor}, {_LATEST}) + {_EARLIEST}"
    number = str(builder.test(f"({offset}) * {per_instant} + {' + '.join(bits)}", "row number"))

    in_time = builder.reads(row.may_matter, times.in_window(step), row.rules)
    fits = all_of(in_time, row.wanted)
    if taken:
        previous = f"{taken[-1]} - {builder.dialect.remainder(taken[-1], per_instant)}"
        fits = all_of(fits, f"{number} >= {previous}")
    rivals = [taken[place] for place in range(index) if steps[place].source == step.source]
    is_untaken = all_of(fits, *(f"{number} <> {rival}" for rival in rivals))
    choices = [builder.columns.add(f"MIN({when(is_untaken, number)})", "first free")]
    for rival in rivals:
        alike = builder.columns.add(f"COUNT({when(all_of(fits, f'{number} = {rival}'), '1')})")
        own = builder.columns.add(f"MIN({rival})")
        others = (builder.columns.add(f"MIN({other})") for other in rivals)
        used = " + ".join(f"CASE WHEN {other} = {own} THEN 1 ELSE 0 END" for other in others)
        choices.append(when(f"{alike} > {used}", own))
    if not rivals:
        return choices[0]
    none = str(2**63 - 1)  # Engines disagree on whether LEAST skips a NULL.
    return f"NULLIF(LEAST({', '.join(f'COALESCE({it}, {none})' for it in choices)}), {none})"
