"""The ways in which two exports write one id: 007, 7.0 and 7, or a long id in either case."""

from abtest.query.dialect import Dialect

_SHORT = 12
"""In ids up to this long, case often does tell two apart."""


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


def are_alike(dialect: Dialect, one: str, other: str) -> str:
    """Ids with mixed cases on both sides are of a kind in which case counts, like Salesforce's."""
    has_one_case = " OR ".join(f"{it} IN (LOWER({it}), UPPER({it}))" for it in (one, other))
    same = f"{_bare(dialect, one)} = {_bare(dialect, other)}"
    return f"{_loose(dialect, one)} = {_loose(dialect, other)} AND ({same} OR {has_one_case})"
