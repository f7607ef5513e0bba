"""Ids that fail to join only because two sources write them differently."""

import re

from abtest.errors import refusal
from abtest.measure.session import Session
from abtest.query.relation import all_of, nested, select
from abtest.sql import ids
from abtest.sql.layout import Rows
from abtest.sql.units import UnitQueries
from abtest.text import shown

_SAMPLE = 300
_ADVICE = "Ids are exact text: export them alike, or set `unit` to a column that matches."


def refuse_twins(
    session: Session, queries: UnitQueries, rows: Rows, randomised: str, has_odd_ids: bool
) -> None:
    """`has_odd_ids` is of the table's rows that matched no unit."""
    units, dialect = f"{randomised} AS randomised", session.dialect
    any_odd = select(["1"], units, ids.is_odd(dialect, "unit"), tail="LIMIT 1")
    if not (has_odd_ids or session.fetch(any_odd)):
        return
    strays = nested(_strays(queries, rows, units), "strays")
    joined = f"{strays}\nJOIN {units} ON {ids.are_alike(dialect, 'stray', 'unit')}"
    for stray, unit in session.fetch(
        select(["stray", "unit"], joined, tail="ORDER BY 2, 1 LIMIT 1")
    ):
        table, data = rows.reader.relation.label, queries.layout.data.reader.relation.label
        message = f"{table} has the id {shown(stray)} where {data} has {shown(unit)}. {_ADVICE}"
        raise refusal(message, "tables", rows.name, "unit")


def refuse_strangers(session: Session, queries: UnitQueries, rows: Rows, randomised: str) -> None:
    """For a table in which no id matched."""
    units, few = f"{randomised} AS randomised", f"LIMIT {_SAMPLE}"
    strays = sorted({str(it) for (it,) in session.fetch(f"{_strays(queries, rows, units)}\n{few}")})
    if not strays:
        return
    known = [str(it) for (it,) in session.fetch(select(["unit"], units, tail=few))]
    # Early in a plan, a sparse table may rightly hold nothing about the few units so far.
    early = queries.spec.plan and len(strays) < _SAMPLE / 10
    if not (early and set(map(_shape, strays)) & set(map(_shape, known))):
        table, data = rows.reader.relation.label, queries.layout.data.reader.relation.label
        message = f"no id in {table} (such as {shown(strays[0])}) is in {data}"
        raise refusal(
            f"{message} (such as {shown(min(known))}). {_ADVICE}", "tables", rows.name, "unit"
        )


def _strays(queries: UnitQueries, rows: Rows, units: str) -> str:
    source = f"{rows.typed}\nLEFT JOIN {units} ON {rows.unit} = unit"
    where = all_of(queries.scope.visible(rows), rows.kept, "unit IS NULL")
    return select([f"{rows.unit} AS stray"], source, where)


def _shape(unit: str) -> str:
    return re.sub(r"[0-9a-f]+", "9", unit)
