"""What each column of a file looks like, for proposing a spec."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from abtest.engines.connect import connect
from abtest.engines.session import Session
from abtest.errors import AbtestError
from abtest.ingest.reader import Reader, Value
from abtest.ingest.source import TypedSource
from abtest.ingest.spelling import SampledSpelling
from abtest.query.clock import Clock
from abtest.query.nodes import Node, Shared, aggregate, select
from abtest.query.relation import Kind, any_of, when
from abtest.spec.loader import load
from abtest.text import fold

_MOST_COLUMNS, _MOST_LABELS, _FEW_ROWS = 100, 20, 10_000
_FIRST_VALUES = 5000


@dataclass(eq=False)
class Profile:
    name: str
    kind: Kind
    rows: int = 0
    empty: int = 0
    distinct: int = 0
    """Exact when there are few, or when every row differs."""
    is_readable: bool = False
    is_whole: bool = False
    is_binary: bool = False
    lowest: float = 0.0
    highest: float = 0.0
    """With `lowest`, the range of numbers or of times."""
    labels: Counter[str] = field(default_factory=Counter)
    """Empty unless there are few."""
    has_mixed_case: bool = False
    first_values: frozenset[str] = frozenset()
    """The first as text, in order. Columns that hold the same ids have some of these in common."""
    never_below: set[str] = field(default_factory=set)
    """In a small file, the number columns that never exceed this one."""


def survey(
    file: Path, is_tally: Callable[[str], bool], sheet: str | None = None, with_ids: bool = False
) -> list[Profile]:
    """In a column that `is_tally` by its name, 8,000 can only be thousands."""
    source = {"path": file.as_posix()} | ({"sheet": sheet} if sheet else {})
    outline = {"data": source, "metrics": {"?": {"type": "conversion"}}}
    loaded = load(outline, frozenset(["variant"]))
    with connect(loaded) as engine:
        session, relation = Session(engine), engine.relations["data"]
        spelling = SampledSpelling(session, "data", loaded.spec.data, relation)
        reader = Reader("data", relation, spelling, Clock(engine.dialect))
        values: dict[str, Value] = {}
        for column in relation.columns[:_MOST_COLUMNS]:
            try:
                kind: Kind | None = "number" if reader.kind(column) == "flag" else None
                if not relation.is_large:
                    spelling.look_further(column)
                whole = is_tally(column.name)
                values[column.name] = reader.value(column.name, kind, (), whole=whole)
            except AbtestError:  # It cannot be used without more keys, so it is not proposed.
                continue
        ids = {
            name: it.sql if it.kind == "time" else reader.exact(name, (), native=True).sql
            for name, it in values.items()
        }
        query = TypedSource("data", reader).typed({})
        typed = Shared("typed", query, "always") if relation.is_parsed else query
        profiles = [
            _profile(session, typed, name, value, ids[name]) for name, value in values.items()
        ]
        for profile in profiles:
            if with_ids and (profile.kind == "text" or profile.is_whole) and profile.kind != "time":
                text = engine.dialect.to_text(ids[profile.name])
                first = session.fetch(select(typed, [text], order_by="1", limit=_FIRST_VALUES))
                profile.first_values = frozenset(cell for (cell,) in first if cell)
        numbers = [it for it in profiles if it.kind == "number" and it.rows <= _FEW_ROWS]
        for number in numbers:
            own = values[number.name].sql
            tests = [f"BOOL_AND({values[other.name].sql} <= {own})" for other in numbers]
            holds = zip(numbers, session.fetch(aggregate(typed, [], tests))[0], strict=True)
            number.never_below = {other.name for other, is_true in holds if is_true}
    return profiles


def _profile(session: Session, typed: Node, name: str, value: Value, text: str) -> Profile:
    number = value.sql if value.kind in ("number", "time") else "0"
    broken = any_of(*(rule.broken for rule in value.rules)) or "FALSE"
    facts = [
        "COUNT(*)",
        f"COUNT({value.sql})",
        f"APPROX_COUNT_DISTINCT({value.sql})",
        f"COUNT({when(broken, '1')})",
    ]
    facts += [f"BOOL_AND({number} = FLOOR({number}))", f"MIN({number})", f"MAX({number})"]
    answers = session.fetch(aggregate(typed, [], facts))[0]
    rows, filled, distinct, bad, is_whole, lowest, highest = answers
    if distinct < _FEW_ROWS:
        distinct = session.fetch(aggregate(typed, [], [f"COUNT(DISTINCT {value.sql})"]))[0][0]
    elif is_whole and value.kind != "time" and distinct > rows / 2:
        repeats = session.has_repeats(select(typed, {"unit": text}), rows)
        distinct = min(distinct, rows - 1) if repeats else rows
    profile = Profile(name, value.kind, rows, rows - filled, distinct, not bad, bool(is_whole))
    profile.lowest, profile.highest = lowest or 0.0, highest or 0.0
    profile.is_binary = profile.is_whole and (lowest, highest) == (0, 1)
    if distinct <= _MOST_LABELS:
        spelt: dict[str, str] = {}
        counted = aggregate(typed, [text], ["COUNT(*)"], f"{text} IS NOT NULL", "2 DESC, 1")
        for cell, count in session.fetch(counted):
            if label := str(cell).strip():
                profile.labels[spelt.setdefault(fold(label), label)] += count
                profile.has_mixed_case |= spelt[fold(label)] != label
    return profile
