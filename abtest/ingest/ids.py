"""Ids and labels: their rules, and the ways in which two exports write one (007, 7.0 and 7)."""

from abtest.errors import KeyPath
from abtest.ingest.reader import Reader, Rule, Value, braces_doubled
from abtest.query.dialect import Dialect
from abtest.query.relation import when
from abtest.text import shown

_NO_ID = r"null|NULL|\\N|nan|NaN|None|<NA>|#?N/A"
_ROUNDED = r"^[1-9]([.,][0-9]+)?[Ee][+][0-9]{2}$"

_SHORT = 12
"""In ids up to this long, case often does tell two apart."""


def read_label(reader: Reader, text: str, key: KeyPath, native: bool) -> Value:
    label = reader.exact(text, key, native)
    blank = f"{label.sql} IS NULL"
    if label.kind == "text":
        # The comparison is far cheaper than the trim, and passes only what starts with a space.
        first = reader.dialect.by_code_point(label.sql)
        blank = f"({blank} OR CASE WHEN {first} < '!' THEN TRIM({label.sql}) = '' ELSE FALSE END)"
    label.rules.append(never_empty(blank, text, key))
    return label


def read_id(reader: Reader, text: str, key: KeyPath, native: bool) -> Value:
    """An id that has lost its last digits stands for many units, so it is refused."""
    value, column = read_label(reader, text, key, native), reader.find(text, key)
    if not column or column.type not in ("text", "float"):
        return value
    if column.type == "text":
        # An exponent is the last four characters, which is quick to rule out.
        broken = when(f"{value.sql} LIKE '%+__'", reader.dialect.matches(value.sql, _ROUNDED))
        cause = "which a spreadsheet has rounded"
    else:
        number = reader.typed.add(reader.dialect.double(column.sql), column.name)
        most = reader.dialect.number(2 ** (24 if column.is_single else 53))
        broken = f"(ABS({number}) > {most} AND {value.sql} IS NOT NULL)"
        cause = "which is too long for a column of floats to hold exactly"
    message = (
        f"{braces_doubled(shown(text))} has the id {{value}}, {cause} ({{rows}}). Different ids "
        "may now look alike. Export them again, as text."
    )
    value.rules.append(Rule(broken, key, message, cell=column))
    return value


def never_empty(blank: str, text: str, key: KeyPath) -> Rule:
    message = f"{braces_doubled(shown(text))} is empty in {{rows}}. Fill it in, or leave those out"
    return Rule(blank, key, f"{message} with `where`, as in: column is not null.")


def never_a_word(reader: Reader, text: str, key: KeyPath) -> list[Rule]:
    """Rows that have a word in place of an id would all pass for one unit or cluster."""
    column = reader.find(text, key)
    if not (column and column.type == "text"):
        return []
    # Among names, NA is Namibia or North America.
    words = f"{_NO_ID}|NA|-" if reader.spelling.is_numbered(column) else _NO_ID
    cell = reader.exact(text, key).sql
    broken = when(f"LENGTH({cell}) <= 4", reader.dialect.matches(cell, f"^({words})$"))
    message = (
        f"{braces_doubled(shown(text))} has {{value}}, which stands for no id, in {{rows}}. "
        "Fill it in, or leave those out with `where`, as in: column <> 'word'."
    )
    return [Rule(broken, key, message, cell=column)]


def _bare(dialect: Dialect, text: str) -> str:
    number = dialect.replace_all(f"TRIM({text})", r"^0+|\.0+$", "")
    # Asking is cheaper than running the pattern on every id.
    may_change = f"{text} LIKE '0%' OR {text} LIKE '%.0%' OR {text} LIKE '% %'"
    return f"CASE WHEN {may_change} THEN {number} ELSE {text} END"


def _loose(dialect: Dialect, text: str) -> str:
    plain = _bare(dialect, text)
    return f"CASE WHEN LENGTH({text}) > {_SHORT} THEN LOWER({plain}) ELSE {plain} END"


def is_odd(dialect: Dialect, text: str) -> str:
    """Whether the id is not in its loose form. Of two that are alike, one must be so."""
    is_padded = f"{text} LIKE '% %' OR {text} LIKE '%.0%'"
    has_zeros = f"CASE WHEN {text} LIKE '0_%' THEN {dialect.matches(text, '^[0-9]+$')} END"
    has_capitals = f"CASE WHEN LENGTH({text}) > {_SHORT} THEN LOWER({text}) <> {text} END"
    return f"({is_padded} OR {has_zeros} OR {has_capitals})"


def are_alike(dialect: Dialect, one: str, other: str) -> tuple[str, str]:
    """An equality to join on, and what must hold besides.

    Ids with mixed cases on both sides are of a kind in which case counts, like Salesforce's.
    """
    has_one_case = " OR ".join(f"{it} IN (LOWER({it}), UPPER({it}))" for it in (one, other))
    same = f"{_bare(dialect, one)} = {_bare(dialect, other)}"
    return f"{_loose(dialect, one)} = {_loose(dialect, other)}", f"({same} OR {has_one_case})"
