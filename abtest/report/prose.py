"""Sentences and names in HTML and Markdown: a spec's keys as code, and long names that wrap."""

import re
from functools import lru_cache

from markupsafe import Markup, escape

from abtest.report import markdown

_CODE = re.compile(r"`([\w-][\w .:=%{},-]*)`")
_LONG_WORD = re.compile(r"\S{15,}")
_PIECE = re.compile(r"[^_./-]{1,20}[_./-]*|[_./-]+")


def html(text: str) -> Markup:
    pieces = _CODE.split(text)
    pieces[1::2] = [Markup("<code>{}</code>").format(code) for code in pieces[1::2]]
    return Markup("").join(pieces)


def as_markdown(text: str) -> Markup:
    # A private character holds each key's place, so that the sentence is escaped as a whole.
    text = text.replace("\ue000", "")
    codes = iter(_CODE.findall(text))
    escaped = markdown.escape(_CODE.sub("\ue000", text))
    return Markup(re.sub("\ue000", lambda _: f"`{next(codes)}`", escaped))


@lru_cache(1024)  # Tables repeat their labels.
def wrappable(name: str) -> Markup:
    """A long word may break after an underscore, a dot, a slash or a hyphen."""
    parts, position = [], 0
    for word in _LONG_WORD.finditer(name):
        pieces = _PIECE.findall(word[0])
        parts += [escape(name[position : word.start()]), Markup("<wbr>").join(pieces)]
        position = word.end()
    return Markup("").join([*parts, name[position:]])
