"""From the number of a broken rule to a message that names the cell. Only refusals come here."""

from abtest.errors import AbtestError, refusal
from abtest.formatting import count, number
from abtest.measure.session import Session
from abtest.query.relation import PLACE, POSITION, all_of, nested, select
from abtest.sql.faults import Fault, Faults
from abtest.text import shown


class Respelt(Exception):
    """A column is not all spelt like its first cells. Read again, it may be sound."""


def refuse_faults(session: Session, faults: Faults, found: list[int | None]) -> None:
    if indices := [index for index in found if index is not None]:
        fault = faults.known[min(indices)]
        if fault.rule.cell and fault.rows.reader.spelling.look_further(fault.rule.cell):
            raise Respelt
        raise _explained(session, fault)


def _explained(session: Session, fault: Fault) -> AbtestError:
    rule, reader = fault.rule, fault.rows.reader
    relation, source, example = reader.relation, fault.source, rule.example
    # The rows that were checked hold typed values only. The source has each cell as it is spelt.
    extra = [f"{reader.as_spelt(rule.cell)} AS as_spelt"] if rule.cell else []
    spelt = nested(reader.typed_query(*extra), "typed")
    source, example = (
        source.replace(fault.rows.typed, spelt, 1),
        "as_spelt" if extra else example,
    )
    columns = [example, PLACE, POSITION, "COUNT(*) OVER ()"]
    query = select(columns, source, all_of(fault.where, rule.broken), tail="ORDER BY 3 LIMIT 1")
    value, place, row, rows = next(iter(session.fetch(query)), (None, None, 0, 1))
    where = relation.describe(place)
    if where == relation.label and row:
        where += f", row {row:,} of the data"
    text = number(value, 15).replace(",", "") if isinstance(value, float) else shown(value)
    message = rule.message.format(value=text, rows=count(rows, "row"))
    return refusal(f"{where}: {message}", *rule.key)
