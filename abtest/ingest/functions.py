"""The operators and functions that an expression may use, each in SQL that all engines share.

What has no value, such as 1 / 0 or ln(0), is NULL: some engines would raise, and others give inf.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlglot import exp

from abtest.query.dialect import Dialect
from abtest.query.relation import Kind

LISTED = (
    "arithmetic, comparisons, and, or, not, in, between, like, is null, case, cast, coalesce, "
    "nullif, least, greatest, abs, round, floor, ceil, sign, sqrt, ln, log10, exp, power, lower, "
    "upper, trim, length, left, replace, contains, starts_with and ends_with"
)


@dataclass(frozen=True)
class Function:
    gives: Kind
    takes: dict[str, Kind]
    """By sqlglot's name for the operand."""
    write: Callable[..., str]
    optional: dict[str, str] = field(default_factory=dict)


def _plain(gives: Kind, template: str, *takes: Kind) -> Function:
    def write(dialect: Dialect, *operands: str) -> str:
        sql = template.format(*operands)
        # FLOOR and LENGTH give integers on some engines, which would then divide as integers.
        return dialect.double(sql) if gives == "number" and template[0].isalpha() else sql

    return Function(gives, dict(zip(("this", "expression"), takes, strict=False)), write)


def _recased(function: str) -> Function:
    return Function("text", {"this": "text"}, lambda dialect, text: dialect.recased(function, text))


def _length(dialect: Dialect, text: str) -> str:
    return dialect.double(dialect.length(text))


def _left(dialect: Dialect, text: str, count: str) -> str:
    # Not GREATEST, as engines disagree on what it makes of a NULL.
    return dialect.left(text, f"CASE WHEN {count} > 0 THEN FLOOR({count}) ELSE 0 END")


def _log(dialect: Dialect, base: str, number: str) -> str:
    return dialect.double(
        f"CASE WHEN {base} = 10 AND {number} > 0 THEN {dialect.log10(number)} "
        f"WHEN {base} > 1 AND {number} > 0 THEN LN({number}) / LN(GREATEST({base}, 1.000001)) END"
    )


def _round(dialect: Dialect, number: str, decimals: str) -> str:
    scale = f"POWER({dialect.number(10)}, {decimals})"
    return f"SIGN({number}) * {dialect.double(f'FLOOR(ABS({number}) * {scale} + 0.5)')} / {scale}"


COMPARISONS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}

_ONE: tuple[Kind] = ("number",)
_TWO: tuple[Kind, Kind] = ("number", "number")

FUNCTIONS: dict[type, Function] = {
    exp.And: _plain("flag", "{} AND {}", "flag", "flag"),
    exp.Or: _plain("flag", "{} OR {}", "flag", "flag"),
    exp.Not: _plain("flag", "NOT {}", "flag"),
    exp.Add: _plain("number", "{} + {}", *_TWO),
    exp.Sub: _plain("number", "{} - {}", *_TWO),
    exp.Mul: _plain("number", "{} * {}", *_TWO),
    exp.Div: _plain("number", "{} / NULLIF({}, 0)", *_TWO),
    exp.Mod: _plain(
        "number", "{0} - SIGN({0}) * ABS({1}) * FLOOR(ABS({0} / NULLIF({1}, 0)))", *_TWO
    ),
    exp.Neg: _plain("number", "0 - {}", *_ONE),
    exp.Abs: _plain("number", "ABS({})", *_ONE),
    exp.Sign: _plain("number", "SIGN({})", *_ONE),
    exp.Floor: _plain("number", "FLOOR({})", *_ONE),
    exp.Ceil: _plain("number", "CEIL({})", *_ONE),
    exp.Exp: _plain("number", "CASE WHEN {0} < -700 THEN 0 ELSE EXP({0}) END", *_ONE),
    exp.Sqrt: _plain("number", "CASE WHEN {0} >= 0 THEN SQRT({0}) END", *_ONE),
    exp.Ln: _plain("number", "CASE WHEN {0} > 0 THEN LN({0}) END", *_ONE),
    exp.Log: Function("number", {"this": "number", "expression": "number"}, _log),
    exp.Pow: _plain(
        "number",
        "CASE WHEN {0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = FLOOR({1})) "
        "THEN POWER({0}, {1}) END",
        *_TWO,
    ),
    exp.Round: Function(
        "number", {"this": "number", "decimals": "number"}, _round, {"decimals": "0"}
    ),
    exp.DPipe: _plain("text", "{} || {}", "text", "text"),
    exp.Lower: _recased("LOWER"),
    exp.Upper: _recased("UPPER"),
    exp.Trim: _plain("text", "TRIM({})", "text"),
    exp.Length: Function("number", {"this": "text"}, _length),
    exp.Left: Function("text", {"this": "text", "expression": "number"}, _left),
    exp.Replace: Function(
        "text",
        {"this": "text", "expression": "text", "replacement": "text"},
        lambda _, *operands: f"REPLACE({', '.join(operands)})",
    ),
}
