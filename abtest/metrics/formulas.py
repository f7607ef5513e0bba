"""The metrics that a formula names."""

import re
from collections.abc import Collection

from abtest.text import fold

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|\d[\w.]*|(\w+)(\s*\()?""")
_SQL_WORDS = frozenset(
    [
        "and",
        "or",
        "not",
        "in",
        "is",
        "null",
        "true",
        "false",
        "between",
        "case",
        "when",
        "then",
        "else",
        "end",
        "as",
        "like",
        "ilike",
        "distinct",
        "from",
        "int",
        "integer",
        "bigint",
        "double",
        "float",
        "decimal",
        "numeric",
        "boolean",
    ]
)


def words_in(formula: str, known: Collection[str]) -> list[str]:
    """What stands where a metric's name belongs."""
    if fold(formula) in map(fold, known):  # A name alone needs no quotes, whatever it holds.
        return [formula]
    words = []
    for quoted, bare, bracket in _TOKEN.findall(formula):
        if quoted:
            words.append(quoted.replace('""', '"'))
        elif bare and not bracket and bare.lower() not in _SQL_WORDS:
            words.append(bare)
    return list(dict.fromkeys(words))


def names_in(formula: str, known: Collection[str]) -> list[str]:
    """The known names that the formula uses. Like columns, they match whatever their case."""
    by_fold = {fold(name): name for name in known}
    words = words_in(formula, known)
    names = (word if word in known else by_fold.get(fold(word)) for word in words)
    return list(dict.fromkeys(filter(None, names)))
