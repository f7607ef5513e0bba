"""The copy of a table: its rows of the days that matter, with their conditions worked out.

Each distinct `where` and rule becomes one bit of a row, so no spec compares text again. A rule that
no row breaks is dropped.
"""

from collections.abc import Iterator, Mapping, Sequence

from abtest.ingest import ids
from abtest.ingest.reader import Rule
from abtest.ingest.source import Copy, Days, TypedSource
from abtest.measure.census import days_needed, union
from abtest.metrics.features import Feature
from abtest.planner.checks import any_broken
from abtest.planner.profile import Profile
from abtest.planner.row_values import RowValue
from abtest.query.nodes import Join, Node, Scan, aggregate, any_row, extend, select
from abtest.query.relation import all_of, any_of
from abtest.sharing.members import Use
from abtest.sharing.merged import CODES, Merged

_BITS = 15


class _Bits:
    def __init__(self, conditions: Sequence[str | None]) -> None:
        distinct = dict.fromkeys(filter(None, conditions))
        self.places = {test: divmod(index, _BITS) for index, test in enumerate(distinct)}

    @property
    def columns(self) -> dict[str, str]:
        terms: dict[str, list[str]] = {}
        for test, (column, bit) in self.places.items():
            term = f"CAST(COALESCE({test}, FALSE) AS SMALLINT) * {2**bit}::SMALLINT"
            terms.setdefault(f"bits_{column}", []).append(term)
        return {name: " + ".join(parts) for name, parts in terms.items()}

    def test(self, condition: str) -> str:
        column, bit = self.places[condition]
        return f"(bits_{column} & {2**bit}::SMALLINT <> 0)"

    def ever_true(self, seen: Sequence[int | None], condition: str) -> bool:
        column, bit = self.places[condition]
        return bool((seen[column] or 0) >> bit & 1)


def copy_table(
    merged: Merged, enrolled: Mapping[int, Days], has_odd_ids: bool
) -> Iterator[tuple[Use, TypedSource, dict[Feature, RowValue]]]:
    """Nothing, if the table has ids that each spec must look into for itself."""
    source, days = merged.source, union([_days(use, enrolled) for use in merged.uses], None)
    values = [row for use in merged.uses for row in _row_values(use).values()]
    rules = [rule.broken for row in values for rule in row.rules]
    bits = _Bits([*(row.wanted for row in values), *rules])
    texts = [text for use in merged.uses for text in _other_texts(use)]
    names = [*sorted(merged.columns_in(texts)), *merged.position]
    columns = {name: name for name in names} | bits.columns

    kept = [use.source.kept for use in merged.uses]
    typed = source.typed(merged.position, source.stored_time_within(days))
    rows = extend(typed, {}, any_of(*kept) if all(kept) else None)
    if not merged.is_coded:
        merged.store(merged.name, select(rows, columns | {"unit_code": str(source.unit)}))
    elif not _store_with_codes(merged, rows, columns, has_odd_ids):
        return
    totals = ["COUNT(*)", *(f"BIT_OR({column})" for column in bits.columns)]
    ((_, *seen),) = merged.fetch(aggregate(Scan(merged.name), [], totals))

    def over_bits(row: RowValue) -> RowValue:
        wanted = row.wanted and bits.test(row.wanted)
        broken = [bits.test(it.broken) for it in row.rules if bits.ever_true(seen, it.broken)]
        rules = [Rule(test, (), "") for test in broken]
        return row._replace(
            wanted=wanted, may_matter=wanted and any_of(wanted, *broken), rules=rules
        )

    since = Days(days.first)
    copy = Copy(days, source.rows(since, with_undated=True), since)
    for use in merged.uses:
        id_rules = () if merged.is_coded else use.source.id_rules
        own = use.source._replace(
            stand_in=Scan(merged.name), unit_code="unit_code", id_rules=id_rules, copy=copy
        )
        yield use, own, {feature: over_bits(row) for feature, row in _row_values(use).items()}


def _days(use: Use, enrolled: Mapping[int, Days]) -> Days:
    days, inputs = enrolled[id(use.member)], use.member.inputs
    profile = Profile(closed=inputs.spec.plan.end if inputs.spec.plan else None)
    return days_needed(inputs, profile, days, days.first)[use.name]


def _row_values(use: Use) -> dict[Feature, RowValue]:
    every = use.member.inputs.row_values
    return {feature: row for feature, row in every.items() if feature.source == use.name}


def _other_texts(use: Use) -> list[str | None]:
    """The spec's SQL over this table that is not in the bits."""
    inputs, trigger = use.member.inputs, use.member.inputs.spec.data.trigger
    texts = [use.source.kept, use.source.time]
    for row in _row_values(use).values():
        texts += [row.sql, row.dropped]
    for attribute in (it for it in inputs.attributes if it.source == use.name):
        texts += [attribute.sql, any_broken(attribute.rules)]
    if inputs.trigger and trigger and trigger.table == use.name:
        texts += [inputs.trigger.sql, any_broken(inputs.trigger.rules)]
    return texts


def _store_with_codes(
    merged: Merged, rows: Node, columns: dict[str, str], has_odd_ids: bool
) -> bool:
    """False if an id is bad, or is written in two ways."""
    source, dialect = merged.source, merged.source.reader.dialect
    is_bad = any_broken(source.id_rules)
    # Only a row that matches no unit can have a bad id, so only such rows pay for a look.
    is_odd = any_of(ids.is_odd(dialect, str(source.unit)), is_bad)
    joined = Join("LEFT JOIN", rows, Scan(CODES), f"{source.unit} = coded_id")
    where = f"CASE WHEN unit_code IS NULL THEN {is_odd} ELSE TRUE END"
    merged.store(merged.name, select(joined, columns | {"unit_code": "unit_code"}, where))
    if not (has_odd_ids or merged.fetch(any_row(Scan(merged.name), "unit_code IS NULL"))):
        return True
    distinct = f"{merged.name}_ids"
    faults = {"is_bad": f"BOOL_OR({is_bad})"}
    merged.store(distinct, aggregate(rows, {"own_id": str(source.unit)}, faults))
    is_loosely_equal, is_alike = ids.are_alike(dialect, "own_id", "coded_id")
    pairs = Join("JOIN", Scan(distinct), Scan(CODES), is_loosely_equal)
    twins = any_row(pairs, all_of("own_id <> coded_id", is_alike))
    return not (merged.fetch(any_row(Scan(distinct), "is_bad")) or merged.fetch(twins))
