"""A feature's part of one row: its value, whether it counts, and the rules for its cells."""

from collections.abc import Sequence
from typing import NamedTuple

from abtest.ingest.reader import Reader, Rule, Value, braces_doubled
from abtest.metrics.features import CellType, Expression, Feature
from abtest.query.relation import Kind, all_of, any_of, when
from abtest.spec.values import LARGEST
from abtest.text import fold, shown

MISSING_ADVICE = (
    "Say what that means: `missing: zero` counts them as 0, and `missing: drop` leaves "
    "them out. The two give different answers."
)
_SPREAD_ADVICE = (
    "With no `sd`, a row's mean has no known error. Fill it in, or leave those rows out with "
    "`missing: drop`."
)
_ROUNDING = 1e-6
"""By what share a count may miss a whole number, as `rate * n` does with a rounded rate."""


class RowValue(NamedTuple):
    sql: str
    kind: Kind
    wanted: str | None
    """Holds for the rows that pass `where`. It is NULL or false for the others."""
    may_matter: str | None
    """Holds for those too, and for the rows that `where` cannot be worked out on."""
    dropped: str | None
    """Holds for the rows that `missing: drop` leaves out."""
    weight: str | None
    rules: list[Rule]
    is_whole: bool


def condition(reader: Reader, conditions: Sequence[Expression]) -> Value | None:
    values = [reader.value(text, "flag", key) for text, key, _ in conditions]
    sql = all_of(*(value.sql for value in values))
    rules = [rule for value in values for rule in value.rules]
    return Value(f"({sql})", "flag", rules) if sql else None


def row_value(reader: Reader, feature: Feature) -> RowValue:
    zero, own = feature.missing == "zero", _own_expression(reader, feature)
    parts = [(own, feature.cell_type), *feature.beside] if own else []
    cells = [(text, kind, _read(reader, text, kind, zero)) for text, kind in parts]
    weight = None
    if feature.units:
        cells.append((feature.units, "number", unit_count(reader, feature.units, zero)))
        weight = cells[-1][2].sql

    rules, empties = [], []
    for expression, cell_type, value in cells:
        rules += [*value.rules, *finite(reader, value, expression)]
        row_units = None if expression is feature.units else weight
        empty = _never_empty(feature, expression, cell_type, value, row_units)
        empties += empty
        # A spread of zero would make a row's mean look exact.
        if not feature.missing or (zero and cell_type == "spread"):
            rules += empty

    sql, kind = (cells[0][2].sql, cells[0][2].kind) if own else ("1", "number")
    if own and feature.cell_type == "conversions":
        message = "{value} conversions is more than the row's count of units ({rows})."
        rules.append(Rule(f"{sql} > {weight}", own.key, message, sql))
    if own and feature.cell_type == "spread":
        message = "a standard deviation cannot be negative, as {value} is."
        rules.append(Rule(f"{sql} < 0", own.key, message, sql))
    if own and zero and cells[0][2].is_computed and feature.cell_type not in ("spread", "anything"):
        sql = reader.filled(sql, kind)

    where = condition(reader, feature.where)
    wanted = where.sql if where else None
    return RowValue(
        sql=reader.dialect.integer(sql) if kind == "flag" else sql,
        kind="number" if kind == "flag" else kind,
        wanted=wanted,
        may_matter=any_of(where.sql, *(rule.broken for rule in where.rules)) if where else None,
        dropped=any_of(*(rule.broken for rule in empties)) if feature.missing == "drop" else None,
        weight=weight,
        rules=(where.rules if where else []) + [rule.where(wanted) for rule in rules],
        is_whole=not own or kind == "flag" or sql in reader.integers or sql.isdigit(),
    )


def unit_count(reader: Reader, expression: Expression, zero: bool) -> Value:
    text, key, _ = expression
    count = reader.value(text, "number", key, zero=zero, whole=True)
    exact, whole = count.sql, reader.dialect.double(f"FLOOR({count.sql} + 0.5)")
    slack = f"{reader.dialect.number(_ROUNDING)} * (1 + {whole})" if count.is_computed else "0"
    message = f"{braces_doubled(shown(text))} must be a whole number of units, not {{value}}."
    broken = f"({whole} < 0 OR {exact} > 1e15 OR ABS({exact} - {whole}) > {slack})"
    count.rules.append(Rule(broken, key, message, exact))
    count.sql = whole if count.is_computed else exact
    return count


def finite(reader: Reader, value: Value, expression: Expression) -> list[Rule]:
    if not (value.is_computed and value.kind == "number"):
        return []
    name = braces_doubled(shown(expression.text))
    message = f"{name} gives {{value}}, which is not a finite number."
    broken = f"ABS({value.sql}) >= {reader.dialect.number(LARGEST)}"
    return [Rule(broken, expression.key, message, value.sql)]


def _own_expression(reader: Reader, feature: Feature) -> Expression | None:
    """None where the feature counts rows, and reads no column."""
    value = feature.value
    if not value or value.key != feature.owner or reader.find(value.text, value.key):
        return value
    if value.is_optional:
        return None
    raise reader.no_column(value.text, value.key, ", which the metric reads as it has no `value`")


def _read(reader: Reader, expression: Expression, cell_type: CellType, zero: bool) -> Value:
    text, key, _ = expression
    if cell_type == "conversions":
        return unit_count(reader, expression, zero)
    if cell_type == "spread":
        return reader.value(text, "number", key)
    if cell_type != "anything":
        return reader.value(text, cell_type, key, zero=zero)
    column = reader.find(text, key)
    if not column or reader.kind(column) == "time":
        return reader.value(text, None, key)
    if column.type == "integer":
        value = reader.exact(text, key, native=True)
    else:  # As text, since a long id has more digits than a number can hold.
        value = reader.value(text, "text", key)
    if column.type == "text" and reader.kind(column) != "text":
        value.sql = when(f"NOT {reader.dialect.is_empty_word(value.sql)}", value.sql)
    value.needed = {column.name: value.sql}
    return value


def _never_empty(
    feature: Feature, expression: Expression, cell_type: CellType, value: Value, units: str | None
) -> list[Rule]:
    # A row of no units has nothing to be missing, and one unit has no spread.
    least, advice = (1, _SPREAD_ADVICE) if cell_type == "spread" else (0, MISSING_ADVICE)
    matters = units and f"COALESCE({units}, 1) > {least}"
    causes = {f"column {shown(name)} is empty": sql for name, sql in value.needed.items()}
    if value.is_computed and fold(expression.text) not in map(fold, value.needed):
        causes[f"{shown(expression.text)} has no value, as after dividing by zero,"] = value.sql
    return [
        Rule(
            f"({all_of(f'{sql} IS NULL', matters)})",
            feature.owner,
            f"{braces_doubled(cause)} in {{rows}}. {advice}",
        )
        for cause, sql in causes.items()
    ]
