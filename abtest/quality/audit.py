"""Whether a table's rows really met their units: its cells, its ids and its times."""

import re
from typing import NamedTuple

from abtest.engines.session import Session
from abtest.errors import refusal
from abtest.ingest import ids
from abtest.ingest.source import TypedSource
from abtest.planner.rollups import checks_ids_in_join, join_to_units, partner_of
from abtest.planner.units import Units
from abtest.quality.diagnosis import explain
from abtest.query import clock
from abtest.query.nodes import Join, Query, any_row, select
from abtest.query.relation import all_of
from abtest.spec.models import Spec
from abtest.text import shown

_SAMPLE, _FEW_STRANGERS = 300, 30
_ADVICE = "Ids are exact text: export them alike, or set `unit` to a column that matches."


class Joined(NamedTuple):
    counted_rows: int
    is_empty: bool
    """Whether it has no row for any unit."""


def audit_queries(units: Units) -> list[Query]:
    queries: list[Query] = [rollup.audit for rollup in units.rollups]
    for name in units.times.inputs.spec.tables:
        queries += _odd_id_queries(units, units.times.inputs.sources[name])
    return queries


def audit(session: Session, units: Units, name: str, has_many_midnights: bool) -> Joined:
    """Refuses a source's bad rows, and ids that fail to join only as they are written."""
    source, counted, has_odd_ids = units.times.inputs.sources[name], 0, False
    for rollup in (rollup for rollup in units.rollups if rollup.source == name):
        ((rows, odd_rows, fault),) = session.fetch(rollup.audit)
        if fault is not None:
            raise explain(session, rollup.checks)
        counted, has_odd_ids = counted + int(rows or 0), has_odd_ids or bool(odd_rows)
    if name == "data":
        return Joined(counted, False)
    if has_many_midnights:
        _refuse_dates_among_times(session, units, source)
    if has_odd_ids or any(map(session.fetch, _odd_id_queries(units, source))):
        _refuse_twins(session, units, source)
    if counted or name in _linking_tables(units) or session.fetch(_any_match(units, source)):
        return Joined(counted, False)
    _refuse_strangers(session, units, source)
    return Joined(0, True)


def _linking_tables(units: Units) -> list[str | None]:
    """If one of these matched nobody, so did the table that it serves, whose audit says so."""
    return [table.via for table in units.times.inputs.spec.tables.values()]


def _everyone(units: Units, source: TypedSource) -> Query:
    """The units that the source is joined to. Those that a table excludes have matched it too."""
    narrowing = units.exposures.narrowing
    picks_units = any(rollup.source == source.name for rollup in narrowing.rollups)
    return select(narrowing.before if picks_units else units.exposures.enrolled, _UNIT_COLUMNS)


_UNIT_COLUMNS = {"unit": "unit", "exposed_at": "exposed_at"}


def _odd_id_queries(units: Units, source: TypedSource) -> list[Query]:
    """Of two ids that are alike, one must be odd. The rollups have looked among their own rows."""
    if not checks_ids_in_join(source):
        return []
    dialect, times = source.reader.dialect, units.times
    partner, key = partner_of(times, source, _everyone(units, source))
    queries: list[Query] = [any_row(partner, ids.is_odd(dialect, key))]
    if source.name in _linking_tables(units):
        queries.append(any_row(times.rows(source), ids.is_odd(dialect, str(source.unit))))
    return queries


def _any_match(units: Units, source: TypedSource) -> Query:
    rows = units.times.rows(source)
    return any_row(join_to_units(units.times, source, rows, _everyone(units, source)))


def _strays(units: Units, source: TypedSource) -> Query:
    rows, everyone = units.times.rows(source), _everyone(units, source)
    joined = join_to_units(units.times, source, rows, everyone, keeps_strays=True)
    return select(joined, {"stray": str(source.unit)}, "unit IS NULL")


def _partner_label(units: Units, source: TypedSource) -> str:
    inputs = units.times.inputs
    return inputs.sources[inputs.spec.tables[source.name].via or "data"].label


def _refuse_twins(session: Session, units: Units, source: TypedSource) -> None:
    partner, key = partner_of(units.times, source, _everyone(units, source))
    is_loosely_equal, is_alike = ids.are_alike(session.dialect, "stray", key)
    joined = Join("JOIN", _strays(units, source), partner, is_loosely_equal)
    for stray, unit in session.fetch(select(joined, ["stray", key], is_alike, "2, 1", limit=1)):
        other = _partner_label(units, source)
        message = f"{source.label} has the id {shown(stray)} where {other} has {shown(unit)}."
        raise refusal(f"{message} {_ADVICE}", "tables", source.name, "unit")


def _refuse_strangers(session: Session, units: Units, source: TypedSource) -> None:
    """For a table in which no id matched. A sparse one may rightly hold nothing about the units."""
    spec, key = units.times.inputs.spec, ("tables", source.name)
    if source.unit_code:  # A shared copy has no ids to show. The spec is run again by itself.
        raise refusal("matched no unit.", *key)
    may_be_empty = spec.plan or _only_watches(spec, units, source.name)
    sample = session.fetch(_strays(units, source)._replace(limit=_SAMPLE))
    strays = sorted({str(stray) for (stray,) in sample})
    if not (strays or may_be_empty or session.fetch(any_row(source.rows()))):
        raise refusal(f"{source.label} has a header but no rows.", *key)
    partner, column = partner_of(units.times, source, _everyone(units, source))
    known = [str(unit) for (unit,) in session.fetch(select(partner, [column], limit=_SAMPLE))]
    is_like_them = set(map(_shape, strays)) & set(map(_shape, known))
    # However long a list of staff or bots is, none of them need be in this experiment.
    is_plausible = len(strays) < _FEW_STRANGERS or source.name in spec.data.exclude
    if not strays or (may_be_empty and is_plausible and is_like_them):
        return
    other = _partner_label(units, source)
    if not known and other != units.times.inputs.data.label:
        raise refusal(f"no row of {other} links a unit to an id. {_ADVICE}", *key, "via")
    if known:
        message = f"no id in {source.label} (such as {shown(strays[0])}) is in {other}"
        raise refusal(f"{message} (such as {shown(min(known))}). {_ADVICE}", *key, "unit")


def _only_watches(spec: Spec, units: Units, table: str) -> bool:
    """Whether nothing wins by the table, and nothing is known of the units by it."""
    needed = [source for name in spec.with_role("primary") for source in spec.sources_of(name)]
    needed += [attribute.source for attribute in units.times.inputs.attributes]
    return table not in needed and not (spec.data.trigger and spec.data.trigger.table == table)


def _shape(unit: str) -> str:
    return re.sub(r"[0-9a-f]+", "9", unit)


def _refuse_dates_among_times(session: Session, units: Units, source: TypedSource) -> None:
    """Taken for midnight, a date comes before an exposure on the same day, and does not count."""
    times, time = units.times, str(source.time)
    is_measured = any(feature.source == source.name for feature in times.inputs.features)
    is_by_date = times.grain(source.name) == clock.DAY
    if not (source.time_column and is_measured and times.inputs.data.time) or is_by_date:
        return
    at_midnight = f"{times.clock.grain(time)} = {clock.DAY}"
    lost = all_of(at_midnight, f"{time} < exposed_at", f"{time} > exposed_at - {clock.DAY}")
    joined = join_to_units(times, source, times.rows(source), _everyone(units, source))
    if session.fetch(any_row(joined, lost)):
        raise source.reader.dates_among_times(source.time_column)
