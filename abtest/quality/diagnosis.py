"""From a fault that a scan met to a message that names the cell. Only refusals come here."""

from abtest.engines.session import Session
from abtest.errors import AbtestError, refusal
from abtest.formatting import count, number
from abtest.ingest.reader import Rule
from abtest.ingest.source import StartAgain
from abtest.planner.checks import Checks, fault_column
from abtest.query.nodes import Node, aggregate, select
from abtest.query.relation import PLACE, POSITION, all_of
from abtest.text import shown

CHANGED = "changed while it was being read. Run again."


def explain(session: Session, checks: Checks) -> AbtestError:
    """The first rule that is broken, at the first row that breaks it."""
    source = checks.source
    if source.unit_code:  # A shared copy has no cells to show. The spec is run again by itself.
        return refusal(CHANGED)
    first = fault_column(session.dialect, *([rule] for rule in checks.rules))
    rows = _rows(checks, {})
    ((index,),) = session.fetch(aggregate(rows, [], [f"MIN({first})"], checks.where))
    if index is None:
        return refusal(CHANGED, "data")
    rule = checks.rules[index]
    if rule.cell and source.reader.spelling.look_further(rule.cell):
        raise StartAgain  # The column is not all spelt like its first cells.
    return _at_first_row(session, checks, rule)


def _rows(checks: Checks, further: dict[str, str]) -> Node:
    source = checks.source
    place = PLACE if source.reader.relation.files else source.reader.dialect.integer("NULL")
    return checks.around(source.typed({PLACE: place, POSITION: source.position} | further))


def _at_first_row(session: Session, checks: Checks, rule: Rule) -> AbtestError:
    reader = checks.source.reader
    # The rows that were checked hold typed values only. The source has each cell as it is spelt.
    spelt = {"as_spelt": reader.as_spelt(rule.cell)} if rule.cell else {}
    columns = ["as_spelt" if spelt else rule.example, PLACE, POSITION, "COUNT(*) OVER ()"]
    query = select(_rows(checks, spelt), columns, all_of(checks.where, rule.broken), "3", limit=1)
    value, place, row, rows = next(iter(session.fetch(query)), (None, None, 0, 1))
    where = reader.relation.describe(place)
    if where == reader.relation.label and row:
        where += f", row {row:,} of the data"
    text = number(value, 15).replace(",", "") if isinstance(value, float) else shown(value)
    message = rule.message.format(value=text, rows=count(rows, "row"))
    return refusal(f"{where}: {message}", *rule.key)
