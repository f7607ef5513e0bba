"""The metrics that a formula names."""

import re
from collections.abc import Collection

from abtest.text import fold

# Text, the type of a cast and numbers are passed over. A bracket after a word makes it a function.
_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|\bas\s[\w ]+|::\w+|\d[\w.]*|"((?:[^"]|"")*)"|(\w+)(\s*\()?""",
    re.I,
)
_SQL_WORDS = re.compile(
    "and|or|not|in|is|null|true|false|between|case|when|then|else|end|i?like|distinct|from", re.I
)


def words_in(formula: str, known: Collection[str]) -> list[str]:
    """What stands where a metric's name belongs."""
    if fold(formula) in map(fold, known):  # A name alone needs no quotes, whatever it holds.
        return [formula]
    words = []
    for quoted, bare, bracket in _TOKEN.findall(formula):
        if quoted:
            words.append(quoted.replace('""', '"'))
        elif bare and not bracket and not _SQL_WORDS.fullmatch(bare):
            words.append(bare)
    return list(dict.fromkeys(words))


def names_in(formula: str, known: Collection[str]) -> list[str]:
    """The known names that the formula uses. Like columns, they match whatever their case."""
    by_fold = {fold(name): name for name in known}
    words = words_in(formula, known)
    names = (word if word in known else by_fold.get(fold(word)) for word in words)
    return list(dict.fromkeys(filter(None, names)))
