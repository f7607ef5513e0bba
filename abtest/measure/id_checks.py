"""Ids that fail to join only because two sources write them differently."""

import re

from abtest.errors import refusal
from abtest.measure.session import Session
from abtest.sql.layout import Rows
from abtest.sql.relation import all_of, select
from abtest.sql.units import UnitQueries
from abtest.text import shown

_SAMPLE = 300
_SHORT_ID = 12
"""In ids up to this long, case often does tell two apart."""


def refuse_mismatched_ids(
    session: Session, queries: UnitQueries, rows: Rows, randomised: str, any_matched: bool
) -> None:
    if any_matched and rows.unit_kind == "number":
        return
    units, dialect = f"{randomised} AS randomised", session.dialect
    source = f"{rows.typed}\nLEFT JOIN {units} ON {rows.unit} = unit"
    where = all_of(queries.scope.visible(rows), rows.kept, "unit IS NULL")
    query = select([str(rows.unit)], source, where, tail=f"LIMIT {_SAMPLE}")
    strays = sorted({str(unit) for (unit,) in session.fetch(query)})
    if not strays:
        return
    table, data = rows.reader.relation.label, queries.layout.data.reader.relation.label
    advice = "Ids are exact text: export them alike, or set `unit` to a column that matches."
    if rows.unit_kind == "text":
        loose = {_loose(unit): unit for unit in strays}
        bare = dialect.replace_all("TRIM(unit)", r"^0+|\.0+$", "")
        may_change = "unit LIKE '0%' OR unit LIKE '%.%' OR unit LIKE '% %'"  # Cheaper than trying.
        plain = f"CASE WHEN {may_change} THEN {bare} ELSE unit END"
        plain = f"CASE WHEN LENGTH(unit) > {_SHORT_ID} THEN LOWER({plain}) ELSE {plain} END"
        near = f"{plain} IN ({', '.join(map(dialect.text, loose))})"
        twins = session.fetch(select(["unit", plain], units, near, tail="ORDER BY 1 LIMIT 1"))
        if twins:
            message = f"{table} has the id {shown(loose[twins[0][1]])} where {data} has"
            raise refusal(f"{message} {shown(twins[0][0])}. {advice}", "tables", rows.name, "unit")
    if any_matched:
        return
    known = [str(it) for (it,) in session.fetch(select(["unit"], units, tail=f"LIMIT {_SAMPLE}"))]
    # Early in a plan, a sparse table may rightly hold nothing about the few units so far.
    early = queries.spec.plan and len(strays) < _SAMPLE / 10
    if not (early and set(map(_shape, strays)) & set(map(_shape, known))):
        message = f"no id in {table} (such as {shown(strays[0])}) is in {data}"
        raise refusal(
            f"{message} (such as {shown(min(known))}). {advice}", "tables", rows.name, "unit"
        )


def _loose(unit: str) -> str:
    plain = re.sub(r"^0+|\.0+$", "", unit.strip(" "))
    return plain.lower() if len(unit) > _SHORT_ID else plain


def _shape(unit: str) -> str:
    return re.sub(r"[0-9a-f]+", "9", unit)
