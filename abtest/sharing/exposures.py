"""The copy of an assignment table: sorted by experiment, with whole numbers for ids."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from abtest.ingest import ids
from abtest.ingest.reader import Rule
from abtest.ingest.source import Copy, Days, TypedSource
from abtest.measure.days import day_or_none
from abtest.planner.checks import any_broken
from abtest.query.nodes import Join, Node, Scan, Shared, Union, aggregate, any_row, extend, select
from abtest.sharing.members import Use
from abtest.sharing.merged import CODES, Merged, names_in
from abtest.sharing.slices import Slices

_BAD_ID = Rule("has_bad_id", (), "")


def store_codes(exposures: Sequence[tuple[Merged, Slices | None]]) -> bool:
    """Numbers every exposed id, and says whether any looks odd."""
    first = exposures[0][0]
    every = Union(
        tuple(
            select(_rows(merged, slices), {"coded_id": str(merged.source.unit)})
            for merged, slices in exposures
        )
    )
    distinct = aggregate(every, {"coded_id": "coded_id"}, [])
    first.store(CODES, extend(distinct, {"unit_code": "CAST(ROW_NUMBER() OVER () AS INT)"}))
    is_odd = ids.is_odd(first.source.reader.dialect, "coded_id")
    return bool(first.fetch(any_row(Scan(CODES), is_odd)))


def copy_exposures(
    merged: Merged, slices: Slices | None
) -> Iterator[tuple[Use, TypedSource, Days]]:
    """Each use's source, with the days on which it has rows."""
    source, of_slice = merged.source, _columns_of_slice(merged, slices)
    _store(merged, slices, set().union(*(_columns(merged, it) for it in merged.uses)) - of_slice)
    day = source.reader.clock.day(source.time) if source.time else "0"
    days: dict[int, list[date]] = defaultdict(list)
    for index, number in merged.fetch(aggregate(Scan(merged.name), ["slice", day], [])):
        days[index] += filter(None, [day_or_none(source, number)])

    for index, use in enumerate(merged.uses):
        if not (picked := slices.picked[index] if slices else [0]):
            continue
        rows: Node = extend(Scan(merged.name), {}, _among(picked))
        if slices:
            values = {"own_slice": "slice", slices.column.sql: "slice_value"}
            names = sorted(_columns(merged, use) & of_slice)
            typed = {name: source.reader.typed.columns[name] for name in names}
            own = extend(select(Scan(slices.table), values, _among(picked)), typed)
            joined = extend(Join("JOIN", rows, own, "slice = own_slice"), {})
            rows = Shared("own_rows", joined, "always")
        # The rules of the slicing column have been tried on each of its values.
        rules = [it for it in use.source.where_rules if merged.columns_in([it.broken]) - of_slice]
        copy = use.source._replace(
            stand_in=rows,
            unit_code="unit_code",
            id_rules=(_BAD_ID,),
            where_rules=tuple(rules),
            copy=Copy(Days(), source.rows(), Days()),
        )
        dated = [day for at in picked for day in days[at]]
        yield use, copy, Days(min(dated, default=None), max(dated, default=None))


def _store(merged: Merged, slices: Slices | None, names: set[str]) -> None:
    source, rows = merged.source, _rows(merged, slices)
    id_rules = [*source.id_rules, *merged.uses[0].member.inputs.repeat_rules]
    columns = {name: name for name in [*sorted(names), *merged.position]} | {
        "slice": "slice" if slices else "0",
        "unit_code": "unit_code" if merged.is_coded else source.unit or "0",
        _BAD_ID.broken: any_broken(id_rules) or "FALSE",
    }
    if merged.is_coded:
        rows = Join("LEFT JOIN", rows, Scan(CODES), f"{source.unit} = coded_id")
    merged.store(merged.name, select(rows, columns), "slice" if slices else None)


def _rows(merged: Merged, slices: Slices | None) -> Node:
    """Those that some use may keep."""
    if not slices:
        return merged.source.typed(merged.position)
    wanted = sorted({index for picked in slices.picked for index in picked or ()}) or [0]
    own = select(Scan(slices.table), {"slice": "slice", "own_value": "slice_value"}, _among(wanted))
    rows = merged.source.typed(merged.position | {"row_value": slices.column.sql})
    return Join("JOIN", rows, own, "row_value IS NOT DISTINCT FROM own_value")


def _among(slices: Sequence[int]) -> str:
    return f"slice IN ({', '.join(map(str, slices))})"


def _columns(merged: Merged, use: Use) -> set[str]:
    """The typed columns that the spec's queries name, but for the unit's id."""
    inputs, source = use.member.inputs, use.source
    rules = [*source.where_rules, *source.time_rules, *inputs.label_rules, *inputs.assignment_rules]
    texts = [source.kept, source.time, inputs.label, inputs.cluster.sql if inputs.cluster else None]
    for row in (row for feature, row in inputs.row_values.items() if feature.source == "data"):
        texts += [row.sql, row.may_matter, row.dropped]
        rules += row.rules
    for attribute in (it for it in inputs.attributes if it.source == "data"):
        texts.append(attribute.sql)
        rules += attribute.rules
    return merged.columns_in([*texts, *(rule.broken for rule in rules)])


def _columns_of_slice(merged: Merged, slices: Slices | None) -> set[str]:
    """The typed columns that depend on the slicing column alone, and so need not be stored."""
    reader = merged.source.reader
    inputs = {*(column.sql for column in reader.relation.columns), *reader.steps.columns}
    return {
        name
        for name, sql in reader.typed.columns.items()
        if slices and names_in([sql]) & inputs == {slices.column.sql}
    }
