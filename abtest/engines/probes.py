"""Questions with known answers, which show whether an engine's SQL means what it is taken to."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlglot import exp

from abtest.engines.base import Engine
from abtest.errors import AbtestError, KeyPath, Problem
from abtest.ingest.functions import FUNCTIONS
from abtest.query.clock import DAY
from abtest.query.dialect import DateStyle, Dialect
from abtest.query.relation import StoredType, nested

_TOLERANCE = 1e-12
_AWKWARD = 'it\'s a \\ "é" `${env:HOME}` %s {y} ?\n--'
_DAY = date(2026, 3, 29)
_MIDNIGHT = 20_541 * DAY

# Each row has a place, an amount and a label.
_ROWS = [(10, 7.5, "b"), (10, 2.25, "a"), (9, None, None), (100, -1.0, "B"), (20, 4.0, "a")]


class Probe(NamedTuple):
    name: str
    sql: str
    """An aggregate of the rows, or a constant."""
    expected: object


def disagreements(engine: Engine) -> Iterator[str]:
    """A sentence for each probe that the engine answers wrongly, or refuses."""
    every = probes(engine.dialect)
    try:
        yield from _wrong_answers(engine, every)
    except AbtestError:
        engine.fetch("SELECT 1")  # A lost connection is no disagreement.
        for probe in every:
            try:
                yield from _wrong_answers(engine, [probe])
            except AbtestError as error:
                yield f"{probe.name}: {error.problems[0].message}"


def refuse_disagreement(engine: Engine, key: KeyPath) -> None:
    """For a service that the tests cannot reach. It takes one query, which reads no table."""
    if sentences := list(disagreements(engine)):
        message = "this engine's SQL does not mean what abtest expects, so results could be wrong."
        raise AbtestError(Problem(" ".join([message, *sentences]), key))


def probes(dialect: Dialect) -> list[Probe]:
    return [*_numbers(dialect), *_texts(dialect), *_times(dialect), *_aggregates(dialect)]


def _wrong_answers(engine: Engine, asked: Sequence[Probe]) -> list[str]:
    columns = ", ".join(f"{probe.sql} AS answer_{index}" for index, probe in enumerate(asked))
    query = f"SELECT {columns}, COUNT(*) AS row_count FROM {_rows(engine.dialect, 'probed')}"
    return [
        f"{probe.name} gave {answer!r}, not {probe.expected!r}."
        for probe, answer in zip(asked, engine.fetch(query)[0], strict=False)
        if not _agrees(answer, probe.expected)
    ]


def _agrees(answer: Any, expected: object) -> bool:
    if isinstance(expected, float) and isinstance(answer, int | float):
        return math.isclose(answer, expected, rel_tol=_TOLERANCE)
    return bool(answer == expected)


def _rows(dialect: Dialect, alias: str) -> str:
    selects = (
        f"SELECT {dialect.big_integer(str(place))} AS place, "
        f"{dialect.double('NULL') if amount is None else dialect.number(amount)} AS amount, "
        f"{dialect.to_text('NULL' if label is None else dialect.text(label))} AS label"
        for place, amount, label in _ROWS
    )
    return nested(" UNION ALL ".join(selects), alias)


def _call(dialect: Dialect, function: type, *operands: float | str) -> str:
    literals = (
        dialect.text(operand) if isinstance(operand, str) else dialect.number(operand)
        for operand in operands
    )
    return f"({FUNCTIONS[function].write(dialect, *literals)})"


def _numbers(dialect: Dialect) -> Iterator[Probe]:
    number, large = dialect.number, dialect.big_integer(str(_MIDNIGHT - 1))
    yield Probe("a double's digits", f"({number(1 + 2**-40)} - 1)", 2.0**-40)
    yield Probe("infinity", f"({number(math.inf)} > {number(1e300)})", True)
    yield Probe("division", _call(dialect, exp.Div, 1, 3), 1 / 3)
    yield Probe("division by zero", _call(dialect, exp.Div, 1, 0), None)
    yield Probe("whole division", dialect.whole_division(large, DAY), _MIDNIGHT // DAY - 1)
    yield Probe("a whole remainder", dialect.remainder(large, DAY), DAY - 1)
    yield Probe("%", _call(dialect, exp.Mod, -7.5, 2), -1.5)
    yield Probe("round", _call(dialect, exp.Round, -2.5, 0), -3)
    yield Probe("ceil", _call(dialect, exp.Ceil, -2.5), -2)
    yield Probe("sqrt", _call(dialect, exp.Sqrt, 2), math.sqrt(2))
    yield Probe("ln", _call(dialect, exp.Ln, 0.3), math.log(0.3))
    yield Probe("log10", _call(dialect, exp.Log, 10, 0.3), math.log10(0.3))
    yield Probe("exp", _call(dialect, exp.Exp, 0.3), math.exp(0.3))
    yield Probe("power", _call(dialect, exp.Pow, 0.3, 0.7), 0.3**0.7)
    yield Probe("asinh", dialect.asinh(number(-12.5)), math.asinh(-12.5))
    yield Probe("a flag as a number", dialect.integer("(2 > 1)"), 1)
    yield Probe("a number in text", dialect.parse_number(dialect.text(" -1.5e3"), "."), -1500)


def _texts(dialect: Dialect) -> Iterator[Probe]:
    text = dialect.text
    yield Probe("quoting", text(_AWKWARD), _AWKWARD)
    yield Probe(
        "a whole number as text", dialect.to_text(dialect.big_integer(str(2**62))), str(2**62)
    )
    yield Probe("equal text", f"({text('a')} = {text('A')} OR {text('a')} = {text('a ')})", False)
    yield Probe("the order of text", f"({dialect.by_code_point(text('a'))} > {text('Z')})", True)
    yield Probe("lower", _call(dialect, exp.Lower, "ÉA"), "éa")
    yield Probe("trim", _call(dialect, exp.Trim, " a b "), "a b")
    yield Probe("length", _call(dialect, exp.Length, "éa"), 2)
    yield Probe("left", _call(dialect, exp.Left, "éab", 2), "éa")
    yield Probe("replace", _call(dialect, exp.Replace, "a.b.", ".", "-"), "a-b-")
    yield Probe("like", dialect.like(text("5%\\é!x"), "5!%\\_!!%"), True)
    yield Probe("like's escape", dialect.like(text("5x"), "5!_"), False)
    yield Probe("a regular expression", dialect.matches(text("a1.b"), r"[0-9]\."), True)
    yield Probe("replacing a pattern", dialect.replace_all(text("070.0"), r"^0+|\.0+$", ""), "70")


def _times(dialect: Dialect) -> Iterator[Probe]:
    stored_types: tuple[StoredType, ...] = ("date", "timestamp", "instant")
    for stored in stored_types:
        moment = dialect.microseconds(dialect.midnight(_DAY, stored), stored)
        yield Probe(f"a stored {stored}", moment, _MIDNIGHT)
    spellings = {
        f"{_DAY}": _MIDNIGHT,
        f"{_DAY} 00:01": _MIDNIGHT + 60_000_000,
        f"{_DAY}T00:00:00.000001Z": _MIDNIGHT + 1,
        f"{_DAY}T05:30:00+05:30": _MIDNIGHT,
    }
    for spelt, expected in spellings.items():
        yield Probe(
            f"the time {spelt}", dialect.parse_time(dialect.text(spelt), DateStyle()), expected
        )


def _aggregates(dialect: Dialect) -> Iterator[Probe]:
    yield Probe("sum", dialect.precise_sum("amount"), 12.75)
    yield Probe(
        "a sum of nothing", dialect.precise_sum("CASE WHEN place < 0 THEN amount END"), None
    )
    yield Probe("count distinct", "COUNT(DISTINCT label)", 3)
    yield Probe("percentile", dialect.percentile("amount", 0.9), 6.45)
    yield Probe("first, among ties", dialect.first("amount", "place", "place > 9"), 2.25)
    yield Probe("first, of text", dialect.first_text("label", "place", "place > 9"), "a")
    yield Probe("first, of an empty cell", dialect.first("amount", "place", "TRUE"), None)
    yield Probe("first, of nothing", dialect.first("place", "place", "place < 0"), None)
    bucket = dialect.bucket("label", 1000)
    yield Probe("hashing", f"(MIN({bucket}) >= 0 AND MAX({bucket}) BETWEEN 1 AND 999)", True)
    lefts, rights = _rows(dialect, "lefts"), _rows(dialect, "rights")
    joined = f"{lefts} LEFT JOIN {rights} ON lefts.place + 1 = rights.place"
    yield Probe("a left join", f"(SELECT COUNT(rights.place) FROM {joined})", 2)
    yield Probe("min of no rows", f"(SELECT MIN(place) FROM {lefts} WHERE place < 0)", None)
    running = f"SELECT SUM(place) OVER (ORDER BY place) AS so_far FROM {lefts}"
    yield Probe("a running total", f"(SELECT SUM(so_far) FROM {nested(running, 'running')})", 265)
