"""What the nodes of an expression stand for: which column, and what kind of value."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlglot import exp

from abtest.errors import AbtestError, KeyPath, refusal
from abtest.ingest.functions import FUNCTIONS, LISTED
from abtest.ingest.reader import FALSE_WORDS, TRUE_WORDS, Reader
from abtest.ingest.spellings import seconds_in
from abtest.ingest.syntax import Node, branches_of
from abtest.query.dialect import PLAIN_NUMBER
from abtest.query.relation import Column, Kind
from abtest.spec.values import LARGEST
from abtest.text import shown

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


class Meaning:
    def __init__(self, reader: Reader, text: str, key: KeyPath) -> None:
        self.reader, self.text, self.key, self.dialect = reader, text, key, reader.dialect
        self.kinds: dict[int, Kind | None] = {}

    def refuse(self, message: str) -> AbtestError:
        return refusal(f"{shown(self.text)}: {message}", *self.key)

    def not_allowed(self, node: Node) -> AbtestError:
        if isinstance(node, exp.Query | exp.Subquery) or node.args.get("query"):
            return self.refuse("an expression reads one row, so it cannot hold a query.")
        if isinstance(node, exp.Log):
            return self.refuse("log has a different base on each engine. Use ln or log10.")
        what = node.name if isinstance(node, exp.Anonymous) else node.key
        further = f", and {shown(what)} is not allowed in an expression, which may use {LISTED}"
        return self.reader.no_column(self.text, self.key, further)

    def column(self, node: Node) -> Column:
        if not isinstance(node.this, exp.Identifier):
            raise self.not_allowed(node.this)
        parts = [part.name for part in node.parts]
        if len(parts) > 1 and parts[0] == self.reader.name:
            whole = self.reader.find(".".join(parts), self.key)
            return whole or self.reader.column(".".join(parts[1:]), self.key)
        if node.this.quoted and not self.reader.find(".".join(parts), self.key):
            raise self.reader.no_column(".".join(parts), self.key, " (text takes single quotes)")
        return self.reader.column(".".join(parts), self.key)

    def kind(self, node: Node) -> Kind | None:
        """What the node gives when nothing asks for more. None for NULL."""
        if id(node) not in self.kinds:
            self.kinds[id(node)] = self._kind(node)
        return self.kinds[id(node)]

    def _kind(self, node: Node) -> Kind | None:
        if isinstance(node, exp.Column):
            return self.reader.kind(self.column(node))
        if isinstance(node, exp.Null):
            return None
        if isinstance(node, exp.Literal):
            return "text" if node.is_string else "number"
        if isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
            return "time"
        if isinstance(node, exp.Cast):
            return self.cast_kind(node)
        if branches := branches_of(node):
            return self.shared_kind(branches)
        return FUNCTIONS[type(node)].gives if type(node) in FUNCTIONS else "flag"

    def shared_kind(self, nodes: Sequence[Node]) -> Kind | None:
        """The kind in which these are compared. Text, as in a file, bends to its company."""
        quoted = [node.name for node in nodes if node.is_string]
        others = [node for node in nodes if not node.is_string and self.kind(node)]
        loose = [
            node
            for node in others
            if isinstance(node, exp.Column) and self.column(node).type == "text"
        ]
        if firm := [self.kind(node) for node in others if not any(node is it for it in loose)]:
            return "number" if set(firm) == {"flag", "number"} else firm[0]
        kinds = {self.kind(node) for node in loose}
        if kinds == {"number", "flag"} and not quoted:
            return "number"
        kind = kinds.pop() if len(kinds) == 1 else "text" if loose or quoted else None
        # '007' in quotes is an id, and not the number 7.
        is_ordering = isinstance(nodes[0].parent, _ORDERINGS)
        if kind == "number" and quoted and not is_ordering:
            return "text"
        if kind == "number" and any(":" in text and seconds_in(text) is None for text in quoted):
            return "text"  # A time of day, such as '12:00', which is in order as text.
        if is_ordering and kind in ("number", "time"):  # As text, 20 would come before 3.
            return kind
        return kind if all(self.literal(text, kind) for text in quoted) else "text"

    def cast_kind(self, node: Node) -> Kind:
        kinds: dict[Kind, set[Any]] = {
            "number": exp.DataType.NUMERIC_TYPES,
            "text": exp.DataType.TEXT_TYPES,
            "time": exp.DataType.TEMPORAL_TYPES - {exp.DataType.Type.TIME},
            "flag": {exp.DataType.Type.BOOLEAN},
        }
        for kind, types in kinds.items():
            if node.to.this in types:
                return kind
        raise self.refuse("a cast must be to a number, text, boolean, date or timestamp.")

    def literal(self, text: str, kind: Kind | None) -> str | None:
        """None when the text is not of that kind."""
        if kind == "number" and (seconds := seconds_in(text)) is not None:
            return self.dialect.number(seconds)
        if kind == "number":
            is_number = re.fullmatch(PLAIN_NUMBER, text) and abs(float(text)) < LARGEST
            return self.dialect.number(float(text)) if is_number else None
        if kind == "flag":
            is_flag = text.lower() in TRUE_WORDS + FALSE_WORDS
            return str(text.lower() in TRUE_WORDS).upper() if is_flag else None
        if kind == "time":
            try:
                return f"({self.reader.clock.instant(datetime.fromisoformat(text))})"
            except (ValueError, OverflowError):
                return None
        return self.dialect.text(text)

    def is_single(self, node: Node) -> bool:
        if isinstance(node, exp.Column):
            return self.column(node).is_single
        inner = [node.this] if isinstance(node, exp.Abs | exp.Neg) else branches_of(node)
        varying = [it for it in inner if it.find(exp.Column)]
        return bool(varying) and all(map(self.is_single, varying))
