"""A user's expression, rebuilt from an allow-list so that it means the same on every engine.

None of the user's text reaches the query: columns are looked up, and literals are quoted anew.
"""

import re
from array import array
from collections.abc import Callable, Sequence

from sqlglot import exp

from abtest.errors import KeyPath, refusal
from abtest.ingest.functions import COMPARISONS, FUNCTIONS
from abtest.ingest.letter_case import SoughtTexts
from abtest.ingest.meaning import Meaning
from abtest.ingest.reader import Reader, Value
from abtest.ingest.syntax import Node, branches_of, parse
from abtest.query import clock
from abtest.query.relation import Kind
from abtest.spec.values import read_duration
from abtest.text import fold, shown

_MOST_SQL = 200_000


def compile_expression(
    reader: Reader, text: str, kind: Kind | None, key: KeyPath, zero: bool, into: Value
) -> None:
    try:
        root, meaning = parse(reader, text, key), Meaning(reader, text, key)
        compiler = _Compiler(meaning, zero, into, root)
        into.kind = kind or meaning.kind(root) or "number"
        into.sql = compiler.to(root, into.kind)
    except RecursionError:
        raise refusal("is nested too deeply. Write it more simply.", *key) from None
    into.rules += compiler.sought.rules()
    into.is_computed = True


class _Compiler:
    def __init__(self, meaning: Meaning, zero: bool, into: Value, root: Node) -> None:
        self.meaning, self.zero, self.into = meaning, zero, into
        self.reader, self.key, self.dialect = meaning.reader, meaning.key, meaning.dialect
        self.sought = SoughtTexts(meaning)
        # An expression that asks whether a column is empty has dealt with its empty cells.
        self.guarded = {
            fold(column.name)
            for guard in root.find_all(exp.Coalesce, exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ)
            for column in guard.find_all(exp.Column)
        }

    def note_sought(self, nodes: Sequence[Node], operands: Sequence[str]) -> None:
        """Of texts that are compared with each other for equality."""
        texts = [node.name for node in nodes if node.is_string]
        for node, sql in zip(nodes, operands, strict=True):
            for text in texts:
                self.sought.add(node, sql, text)

    def to(self, node: Node, kind: Kind) -> str:
        sql = self._to(node, kind)
        if len(sql) > _MOST_SQL:
            raise self.meaning.refuse("is nested too deeply. Write it more simply.")
        return sql

    def _to(self, node: Node, kind: Kind) -> str:
        if isinstance(node, exp.Column):
            column = self.meaning.column(node)
            sql = self.reader.read(column, kind, self.key, self.into)
            if fold(node.name) in self.guarded:
                return sql
            self.into.needed[column.name] = sql
            return self.reader.filled(sql, kind) if self.zero else sql
        if isinstance(node, exp.Null):
            types = {"number": self.dialect.double_type, "flag": "BOOLEAN", "time": "BIGINT"}
            return f"CAST(NULL AS {types.get(kind, self.dialect.text_type)})"
        if isinstance(node, exp.Literal):
            if literal := self.meaning.literal(node.name, kind):
                return literal
            example = ", like '2026-03-28 14:00'" if kind == "time" else ""
            raise self.meaning.refuse(f"{shown(node.name)} stands where a {kind} belongs{example}.")
        if branches_of(node):
            return self.choice(node, kind)
        own = self.meaning.kind(node) or kind
        return self.converted(self.computed(node, own), own, kind)

    def converted(self, sql: str, own: Kind, kind: Kind) -> str:
        if own == kind:
            return sql
        if (own, kind) == ("flag", "number"):
            return self.dialect.double(f"CAST({sql} AS INT)")
        if (own, kind) == ("flag", "text"):
            return self.dialect.to_text(sql)
        if (own, kind) == ("number", "text"):
            return self.reader.number_as_text(sql, sql)
        if (own, kind) == ("text", "number"):
            return self.dialect.parse_number(sql, ".", priced=True)
        hint = " Compare it with something, as in orders > 0." if kind == "flag" else ""
        needed = "a yes or no" if kind == "flag" else f"a {kind}"
        raise self.meaning.refuse(f"a {own} stands where {needed} belongs.{hint}")

    def choice(self, node: Node, kind: Kind) -> str:
        """The nodes that give one of their operands, and so have no kind of their own."""
        if isinstance(node, exp.If | exp.Case):
            arms = node.args.get("ifs") or [node]
            subject = node.this if isinstance(node, exp.Case) else None
            tests = [
                self.compared("=", subject, arm.this) if subject else self.to(arm.this, "flag")
                for arm in arms
            ]
            results = self.operands(branches_of(node), kind)
            whens = " ".join(f"WHEN {a} THEN {b}" for a, b in zip(tests, results, strict=False))
            otherwise = f" ELSE {results[-1]}" if len(results) > len(tests) else ""
            return f"(CASE {whens}{otherwise} END)"
        operands = self.operands(branches_of(node), kind)
        if len(operands) == 1:
            return operands[0]
        if isinstance(node, exp.Nullif) and kind == "text":
            self.note_sought(branches_of(node), operands)
        if isinstance(node, exp.Coalesce | exp.Nullif):
            return f"{node.key.upper()}({', '.join(operands)})"
        if kind == "text":
            operands = list(map(self.dialect.by_code_point, operands))
        # Engines skip NULLs here, which would turn an empty cell into the other operand.
        present = " AND ".join(f"{operand} IS NOT NULL" for operand in operands)
        return f"(CASE WHEN {present} THEN {node.key.upper()}({', '.join(operands)}) END)"

    def compared(self, operator: str, left: Node, right: Node) -> str:
        if type(left) in COMPARISONS and not isinstance(right, exp.Boolean):
            raise self.meaning.refuse(
                "compares a comparison. Join two with `and` or `or`, or use `between`."
            )
        kind = self.meaning.shared_kind([left, right]) or "number"
        first, second = self.operands([left, right], kind)
        if kind == "text" and operator in ("<", "<=", ">", ">="):
            first = self.dialect.by_code_point(first)
        elif kind == "text":
            self.note_sought([left, right], [first, second])
            if operator == "=" and right.is_string and right.name.strip():
                first = self.in_filter(left) or first
        return f"({first} {operator} {second})"

    def operands(self, nodes: Sequence[Node], kind: Kind) -> list[str]:
        """A 32-bit float holds 0.1 as a little more, so a 0.1 beside it is rounded the same way."""
        operands = [self.to(node, kind) for node in nodes]
        if kind == "number" and any(map(self.meaning.is_single, nodes)):
            for at, node in enumerate(it.unnest() for it in nodes):
                if node.is_number or node.is_string:
                    operands[at] = self.dialect.number(array("f", [float(node.to_py())])[0])
        return operands

    @property
    def is_filter(self) -> bool:
        """A condition may have a name after `where`. Before it, `where` is a metric's name."""
        is_named = self.key[-2:-1] == ("where",) and self.key[-3:-2] != ("metrics",)
        return self.key[-1:] == ("where",) or is_named

    def in_filter(self, node: Node) -> str | None:
        """A quicker form of a column, where nothing can tell a false test from an empty one."""
        above = node.parent.parent
        while isinstance(above, exp.And | exp.Or | exp.Paren):
            above = above.parent
        is_plain = self.is_filter and not above and isinstance(node.parent, exp.EQ)
        return (
            self.reader.trimmed(self.meaning.column(node))
            if is_plain and isinstance(node, exp.Column)
            else None
        )

    def computed(self, node: Node, kind: Kind) -> str:
        if isinstance(node, exp.Boolean):
            return str(bool(node.this)).upper()
        if type(node) in COMPARISONS:
            return self.compared(COMPARISONS[type(node)], node.this, node.expression)
        if isinstance(node, exp.Cast):
            return self.cast(node, kind)
        if kind == "time":
            try:
                length = read_duration(f"{node.expression.name} {node.expression.text('unit')}")
            except ValueError:
                raise self.meaning.refuse(
                    "an interval is whole minutes, hours, days or weeks."
                ) from None
            sign = "+" if isinstance(node, exp.Add) else "-"
            return f"({self.to(node.this, 'time')} {sign} {clock.microseconds(length)})"
        if function := FUNCTIONS.get(type(node)):
            given = {name for name, operand in node.args.items() if isinstance(operand, exp.Expr)}
            required = set(function.takes) - set(function.optional)
            if not required <= given <= set(function.takes) or node.args.get("position"):
                raise self.meaning.not_allowed(node)
            operands = [
                self.to(node.args[name], takes) if name in given else function.optional[name]
                for name, takes in function.takes.items()
            ]
            return f"({function.write(self.dialect, *operands)})"
        test = self.test(node)
        return f"(NOT {test})" if node.args.get("negate") else test

    def cast(self, node: Node, kind: Kind) -> str:
        sql = self.to(node.this, kind)
        if node.to.this in exp.DataType.INTEGER_TYPES:
            return f"({FUNCTIONS[exp.Round].write(self.dialect, sql, '0')})"
        if node.to.this == exp.DataType.Type.DATE:
            zone = self.reader.clock
            return zone.from_local(f"({zone.day(sql)} * {clock.DAY})")
        return sql

    def test(self, node: Node) -> str:
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            kind = self.meaning.kind(node.this) or "text"
            is_spelt = (
                isinstance(node.this, exp.Column) and self.meaning.column(node.this).type == "text"
            )
            if is_spelt and kind != "text":  # What else the column holds does not matter here.
                return f"COALESCE({self.dialect.is_empty_word(self.to(node.this, 'text'))}, TRUE)"
            return f"({self.to(node.this, kind)} IS NULL)"
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            return f"COALESCE({self.compared('=', node.this, node.expression)}, FALSE)"
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            low = self.compared(">=", node.this, node.args["low"])
            return f"({low} AND {self.compared('<=', node.this, node.args['high'])})"
        if isinstance(node, exp.In) and node.expressions:
            kind = self.meaning.shared_kind([node.this, *node.expressions]) or "number"
            subject, *choices = self.operands([node.this, *node.expressions], kind)
            if kind == "text":
                self.note_sought([node.this, *node.expressions], [subject, *choices])
            return f"({subject} IN ({', '.join(choices)}))"
        if type(node) not in _PATTERNS:
            raise self.meaning.not_allowed(node)
        if not (node.expression and node.expression.is_string):
            raise self.meaning.refuse("a pattern must be text in single quotes.")
        pattern = _PATTERNS[type(node)](node.expression.name.replace("!", "!!"))
        subject = self.to(node.this, "text")
        if isinstance(node, exp.ILike):
            return self.sought.like(subject, pattern, any_case=True)
        self.sought.add(node.this, subject, node.expression.name, pattern)
        return self.sought.like(subject, pattern)


def _literally(text: str) -> str:
    return re.sub("([%_])", r"!\1", text)


_PATTERNS: dict[type, Callable[[str], str]] = {
    exp.Like: str,
    exp.ILike: str,
    exp.StartsWith: lambda text: f"{_literally(text)}%",
    exp.EndsWith: lambda text: f"%{_literally(text)}",
    exp.Contains: lambda text: f"%{_literally(text)}%",
}
