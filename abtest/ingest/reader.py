"""A source's columns as typed values, with the rules that their cells must meet."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from abtest.errors import AbtestError, KeyPath, refusal, suggest
from abtest.query import clock
from abtest.query.clock import Clock
from abtest.query.dialect import PLAIN_NUMBER, DateStyle, DecimalMark
from abtest.query.relation import (
    Column,
    Kind,
    Projection,
    Relation,
    StableProjection,
)
from abtest.spec.models import source_key
from abtest.spec.values import LARGEST
from abtest.text import fold, quoted, shown

TRUE_WORDS = ("1", "true", "yes", "y", "t", "1.0", "1,0", "1.00", "1,00")
FALSE_WORDS = ("0", "false", "no", "n", "f", "0.0", "0,0", "0.00", "0,00")

HAS_OFFSET = r"[0-9]:[0-9][0-9].*([zZ]|[A-Za-z]{3}|[-+][0-9][0-9](:?[0-9][0-9])?) *$"
_MAY_HOLD_NAN = ("text", "float", "decimal")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("integer", "float", "decimal"), "number"),
    **dict.fromkeys(("date", "timestamp", "instant"), "time"),
    "boolean": "flag",
}


class Spelling(Protocol):
    """What the cells of a text column show about how to read them."""

    def kind(self, column: Column) -> Kind: ...
    def decimal_mark(self, column: Column, whole: bool) -> DecimalMark: ...
    def date_style(self, column: Column) -> DateStyle | None:
        """None when the times are numbers."""

    def respelt_time(self, column: Column) -> str:
        """SQL for the cells, with any rare spelling of times turned into a common one."""

    def is_numbered(self, column: Column) -> bool:
        """Whether most cells hold a digit."""

    def has_currency(self, column: Column) -> bool: ...
    def look_further(self, column: Column) -> bool:
        """Whether later cells have signs or marks that the first lacked. They then count too."""


class Rule(NamedTuple):
    """Rows for which `broken` holds are refused.

    `message` may use {rows}, and {value}: the `example` of the first such row, or the cell as the
    source spells it if `cell` is set.
    """

    broken: str
    key: KeyPath
    message: str
    example: str = "NULL"
    cell: Column | None = None

    def where(self, condition: str | None) -> "Rule":
        """The same rule, for only the rows that meet the condition."""
        return self._replace(broken=f"{condition} AND {self.broken}") if condition else self


@dataclass
class Value:
    """A column or expression, as SQL over the reader's typed columns."""

    sql: str = ""
    kind: Kind = "number"
    rules: list[Rule] = field(default_factory=list)
    needed: dict[str, str] = field(default_factory=dict)
    """The typed columns whose empty cells the expression does not deal with itself, by name."""
    is_computed: bool = False


def braces_doubled(text: str) -> str:
    """A user's text, made safe to be part of a rule's message."""
    return text.replace("{", "{{").replace("}", "}}")


def _in_expression(name: str) -> str:
    return name if name.isidentifier() else quoted(name)


class Reader:
    def __init__(self, name: str, relation: Relation, spelling: Spelling, zone: Clock) -> None:
        self.name, self.relation, self.spelling, self.clock = name, relation, spelling, zone
        self.dialect = zone.dialect
        self.typed: Projection = StableProjection("c")
        self.steps = StableProjection("parsed")
        self.with_nan: dict[str, str] = {}
        self.with_spaces: dict[str, str] = {}
        """Both are quicker SQL for typed columns, for a scan that notices what they leave in."""
        self.plain_numbers: dict[str, Column] = {}
        """The typed columns whose text a file's own reader could parse, if every cell is plain."""
        self.integers: set[str] = set()
        """The typed columns that are stored as whole numbers."""

    def _step(self, sql: str) -> str:
        """Names a costly step that a typed column uses more than once."""
        return self.steps.add(sql)

    def find(self, name: str, key: KeyPath) -> Column | None:
        alike = [column for column in self.relation.columns if fold(column.name) == fold(name)]
        found = [column for column in alike if column.name == name] or alike
        if len(found) > 1:
            message = f"has more than one column named {shown(name)}. Rename all but one."
            raise refusal(f"{self.relation.label} {message}", *key)
        if found and found[0].absent_from:
            message = f"has no column {shown(name)}, though the source's other files do."
            raise refusal(f"{found[0].absent_from} {message}", *key)
        return found[0] if found else None

    def column(self, name: str, key: KeyPath) -> Column:
        if column := self.find(name, key):
            return column
        raise self.no_column(name, key)

    def no_column(self, name: str, key: KeyPath, further: str = "") -> AbtestError:
        hint = suggest(name, (column.name for column in self.relation.columns), "columns")
        message = f"{self.relation.label} has no column {shown(name)}{further}. {hint}"
        return refusal(message + self.encoding_hint, *key)

    def dates_among_times(self, column: Column) -> AbtestError:
        name = _in_expression(column.name)
        return refusal(
            f"{self.relation.label} mixes times of day with dates. To compare dates, write time: "
            f"date({name}). If its midnights are real, write time: cast({name} as timestamp).",
            *source_key(self.name),
            "time",
        )

    @property
    def encoding_hint(self) -> str:
        guess = self.relation.guessed_encoding
        return f" The file was read as {guess}; if that is wrong, set `encoding`." if guess else ""

    def kind(self, column: Column) -> Kind:
        if column.type == "text":
            return self.spelling.kind(column)
        return _KINDS.get(column.type, "text")

    def value(
        self, text: str, kind: Kind | None, key: KeyPath, *, zero: bool = False, whole: bool = False
    ) -> Value:
        """A column's name, or else an expression. `zero` fills empty cells first."""
        value = Value()
        if column := self.find(text, key):
            value.kind = kind or self.kind(column)
            value.sql = self.read(column, value.kind, key, value, whole)
            value.needed[column.name] = value.sql
            value.sql = self.filled(value.sql, value.kind) if zero else value.sql
        elif kind == "number" and re.fullmatch(PLAIN_NUMBER, text):
            value.sql = self.dialect.number(float(text))
        else:
            from abtest.ingest.expressions import compile_expression  # sqlglot is slow to import.

            compile_expression(self, text, kind, key, zero, value)
        return value

    def filled(self, sql: str, kind: Kind) -> str:
        zero = {"number": "0", "flag": "FALSE", "text": "''", "time": "0"}[kind]
        return f"COALESCE({sql}, {zero})"

    def exact(self, text: str, key: KeyPath, native: bool = False) -> Value:
        """An id or label, untrimmed. `native` leaves integers as they are, which joins faster."""
        column = self.find(text, key)
        if not column:
            return self.value(text, "text", key)
        if native and column.type == "integer":
            return Value(self.typed.add(column.sql, column.name), "number")
        return Value(self.typed.add(self.as_text(column), column.name), "text")

    def read(
        self, column: Column, kind: Kind, key: KeyPath, into: Value, whole: bool = False
    ) -> str:
        """The column as `kind`. The rule for its cells goes `into` the value that uses it."""
        name = braces_doubled(shown(column.name))
        if kind == "text":
            alias = self.typed.add(f"NULLIF(TRIM({self.as_text(column)}), '')", column.name)
            self.with_spaces[alias] = self.as_text(column)
            return alias
        is_time = _KINDS.get(column.type) == "time"
        if column.type == "other" or (is_time and kind != "time"):
            what = "dates" if is_time else "nested or binary values"
            where = f"column {shown(column.name)} of {self.relation.label}"
            raise refusal(f"{where} holds {what}, which cannot be read as a {kind}.", *key)
        if kind == "time":
            alias = self.typed.add(self._time(column), column.name)
            message = (
                f"{{value}} in column {name} is not a date or time ({{rows}}). "
                'Mend it, or give its spelling, like date_format: "%d/%m/%Y".'
            )
            broken = f"({alias} NOT BETWEEN {clock.EARLIEST} AND {clock.LATEST})"
            into.rules.append(Rule(broken, key, message, cell=column))
            return alias
        if kind == "number" and self.kind(column) != "flag":
            alias = self.typed.add(self._number(column, whole), column.name)
            message = (
                f"{{value}} in column {name} is not a finite number ({{rows}}). Mend it, or leave "
                "it out with `where`. If its . or , could mark either thousands or decimals, set "
                '`decimal` to "." or ",".'
            )
            if column.type == "integer":
                self.integers.add(alias)
            if column.type in _MAY_HOLD_NAN:
                self.with_nan[alias] = self._parsed_number(column, whole)
                if column.type == "text" and self._is_plain(column, whole):
                    self.plain_numbers[alias] = column
                broken = f"ABS({alias}) >= {self.dialect.number(LARGEST)}"
                into.rules.append(Rule(broken, key, message, cell=column))
            return alias
        alias = self.typed.add(self._flag(column), column.name)
        bare = braces_doubled(_in_expression(column.name))
        message = (
            f"{{value}} in column {name} is not yes/no, true/false or 1/0 ({{rows}}). "
            f"To convert on a count, write {bare} > 0; on a word, {bare} = 'word'. For rows that "
            "stand for many units, give `conversions` in place of `value`."
        )
        if column.type != "boolean":
            into.rules.append(Rule(f"({alias} NOT BETWEEN 0 AND 1)", key, message, cell=column))
        return f"({alias} = 1)" if kind == "flag" else self.dialect.double(alias)

    def trimmed(self, column: Column) -> str:
        """As text, in which a blank cell is not NULL. Engines trim each distinct value once."""
        return self.typed.add(f"TRIM({self.as_text(column)})", column.name)

    def as_spelt(self, column: Column) -> str:
        return column.sql if column.type == "text" else self.dialect.to_text(column.sql)

    def as_text(self, column: Column) -> str:
        if column.type in ("float", "decimal"):
            return self.number_as_text(self._number(column), column.sql)
        return self.as_spelt(column)

    def number_as_text(self, number: str, stored: str) -> str:
        """Whole numbers lose their .0, which a data frame adds to ids once one is missing."""
        to_text = self.dialect.to_text
        return (
            f"CASE WHEN {number} = FLOOR({number}) AND ABS({number}) < 9e18 "
            f"THEN {to_text(f'CAST({stored} AS BIGINT)')} "
            f"WHEN {number} IS NOT NULL THEN {to_text(stored)} END"
        )

    def _number(self, column: Column, whole: bool = False) -> str:
        sql = self._parsed_number(column, whole)
        if column.type in _MAY_HOLD_NAN:  # NaN is how data frames write an empty cell.
            return f"NULLIF({sql}, {self.dialect.number(float('nan'))})"
        return sql

    def _is_plain(self, column: Column, whole: bool) -> bool:
        has_point = self.spelling.decimal_mark(column, whole) in (".", "unseen")
        return has_point and not self.spelling.has_currency(column)

    def _parsed_number(self, column: Column, whole: bool) -> str:
        if column.type == "text":
            mark = self.spelling.decimal_mark(column, whole)
            parsed = self.dialect.parse_number(column.sql, mark, self.spelling.has_currency(column))
            is_in_doubt = column.number and mark in (",", None)
            return f"COALESCE({column.number}, {parsed})" if is_in_doubt else parsed
        is_flag = column.type == "boolean"
        return self.dialect.double(f"CAST({column.sql} AS INT)" if is_flag else column.sql)

    def _flag(self, column: Column) -> str:
        """1, 0, or another whole number for anything else."""
        cell = column.sql
        if column.type == "boolean":
            return f"CAST({cell} AS INT)"
        if column.type == "integer":  # Parquet's own statistics then answer for the rule.
            return cell
        if column.type != "text":
            cell = self._number(column)
            return f"CASE WHEN {cell} = 0 THEN 0 WHEN {cell} = 1 THEN 1 WHEN {cell} <> 0 THEN 2 END"
        yes, no = (", ".join(map(self.dialect.text, words)) for words in (TRUE_WORDS, FALSE_WORDS))
        # The commonest spellings come first, so that clean files skip the trimming.
        return (
            f"CASE WHEN {cell} IN ('0', 'false', 'False') THEN 0 "
            f"WHEN {cell} IN ('1', 'true', 'True') THEN 1 "
            f"WHEN LOWER(TRIM({cell})) IN ({no}) THEN 0 WHEN LOWER(TRIM({cell})) IN ({yes}) THEN 1 "
            f"WHEN NOT {self.dialect.is_empty_word(cell)} THEN 2 END"
        )

    def _time(self, column: Column) -> str:
        dialect, local = self.dialect, self.clock.from_local
        if column.type in ("date", "timestamp", "instant"):
            moment = dialect.microseconds(column.sql, column.type)
            return moment if column.type == "instant" else local(moment)
        if column.type == "text" and (style := self.spelling.date_style(column)):
            text = self.spelling.respelt_time(column)
            text = text if text == column.sql else self._step(text)
            parsed = self._step(dialect.parse_time(text, style))
            moment, present = local(parsed), f"NOT {dialect.is_empty_word(column.sql)}"
            if moment != parsed:
                zoned = dialect.matches(text, HAS_OFFSET)
                moment = f"CASE WHEN {zoned} THEN {parsed} ELSE {moment} END"
        else:
            number = self._step(self._number(column))
            moment, present = self._numbered_time(number), f"{number} IS NOT NULL"
        return (
            f"CASE WHEN {moment} BETWEEN {clock.EARLIEST} AND {clock.LATEST} THEN {moment} "
            f"WHEN {present} THEN {clock.UNREADABLE} END"
        )

    def _numbered_time(self, number: str) -> str:
        """A spreadsheet's serial day, 20260328, or Unix time: their sizes tell them apart."""
        digits = self.dialect.to_text(f"CAST({number} AS BIGINT)")
        iso = " || '-' || ".join(f"SUBSTR({digits}, {at})" for at in ("1, 4", "5, 2", "7, 2"))
        compact = self._step(
            f"CASE WHEN {number} BETWEEN 19000101 AND 29991231 "
            f"THEN {self.dialect.parse_time(f'({iso})', DateStyle())} "
            f"WHEN {number} BETWEEN 30000 AND 80000 "
            f"THEN CAST(FLOOR(({number} - 25569) * 86400 + 0.5) AS BIGINT) * {clock.SECOND} END"
        )
        unix = " ".join(
            f"WHEN {number} BETWEEN 3e{8 + 3 * step} AND 9e{9 + 3 * step} "
            f"THEN CAST({number} * 1e{6 - 3 * step} AS BIGINT)"
            for step in range(4)
        )
        return f"CASE {unix} ELSE {self.clock.from_local(compact)} END"
