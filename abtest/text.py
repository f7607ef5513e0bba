"""Text as people save and type it."""

import re
import unicodedata
from collections.abc import Iterable

_UNSEEN = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
_STEERING = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def fold(name: str) -> str:
    """What two column names or variant labels share when they are the same to a reader."""
    return " ".join(unicodedata.normalize("NFKC", name.casefold()).translate(_UNSEEN).split())


def fold_value(value: str) -> str:
    """The same for the values of segments and categories, which may also end in a dot."""
    return fold(value).removesuffix(".")


def by_spelling(counts: Iterable[tuple[str, float]]) -> dict[str, dict[str, float]]:
    """Each value's spellings and their counts, under the commonest. The largest come first."""
    groups: dict[str, dict[str, float]] = {}
    for text, count in sorted(counts, key=lambda pair: (-pair[1], pair[0])):
        groups.setdefault(fold_value(text), {})[text] = count
    ranked = sorted(groups.values(), key=lambda group: -sum(group.values()))
    return {next(iter(group)): group for group in ranked}


def quoted(text: str, mark: str = '"') -> str:
    """As SQL writes a name, or with a single quote for `mark`, a text."""
    return f"{mark}{text.replace(mark, 2 * mark)}{mark}"


def shown(text: object) -> str:
    """A user's text in quotes, cut short if it would swamp a message."""
    text = str(text)
    return f'"{text[:77]}..."' if len(text) > 80 else f'"{text}"'


def printable(text: str) -> str:
    """Without the characters that would steer a terminal, or turn the text after them around."""
    return _STEERING.sub("\N{REPLACEMENT CHARACTER}", text)
