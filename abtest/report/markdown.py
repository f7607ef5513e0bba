"""Text that stays text in Markdown, and is still pleasant to read in a raw diff."""

import re
from functools import lru_cache

from abtest.text import printable

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore inside a word is not emphasis, and so metric names are left alone.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#=]|^[-+](?= |-|$)|(?<= )#+$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)] )")


def escape(text: object) -> str:
    return _escaped(str(text))


@lru_cache(1024)  # Tables repeat their labels.
def _escaped(text: str) -> str:
    line = printable(" ".join(text.split()))
    line = re.sub("[<>&]", lambda match: _ENTITIES[match[0]], line)
    line = _LIST_NUMBER.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", line))
    # A zero-width space keeps GitHub from notifying whoever has that name.
    return re.sub(r"(?<!\w)@(?=\w)", "@&#8203;", line)
