"""What a spec's keys demand of each other. Nothing here needs the data."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Literal

from abtest.errors import KeyPath, Problem, suggest
from abtest.metrics.features import Expression
from abtest.metrics.kind import Entry, conditions_of
from abtest.spec.connections import connection_problem, server_of
from abtest.spec.metric_rules import metric_problems, no_such_table
from abtest.spec.models import Source, Spec, source_key
from abtest.text import fold, shown

MOST_VARIANTS = 50
MOST_METRICS = 500

MOST_PHASES = 50
MOST_BINS = 19

_STATEMENT = re.compile(
    r"\(\s*select\b.*\bfrom\b|;\s*(select|drop|insert|delete|update|copy)\s", re.I | re.S
)

Excused = frozenset[Literal["source", "variant"]]
"""What `data` may lack: a source when a table is passed in, and a variant when planning."""


def problems(spec: Spec, excused: Excused, library: Collection[str] = ()) -> Iterator[Problem]:
    """`library` has the names of the whole library, for suggestions."""
    for name, source in spec.sources.items():
        if not (name == "data" and "source" in excused):
            yield from _source(spec, source, source_key(name))
    compares = any(metric.target is None for metric in spec.metrics.values())
    if compares and not spec.data.has_variants and "variant" not in excused:
        yield Problem("needs `variant`: the column that says what each unit saw.", ("data",))
    yield from _data(spec)
    yield from _joins(spec)
    yield from _segments(spec)
    yield from _variants(spec)
    yield from _phases(spec)
    yield from _plan(spec)
    yield from _roles(spec)
    yield from metric_problems(spec, library)
    yield from _expressions(spec)


def _source(spec: Spec, source: Source, at: KeyPath) -> Iterator[Problem]:
    given = [key for key in ("path", "rows", "table", "query") if getattr(source, key) is not None]
    connection = source.connection or spec.data.connection
    if given in (["path", "query"], ["rows", "query"]):  # The query reshapes the rows.
        given.pop()
        if source.mapped_variants or (connection and server_of(connection)):
            message = "cannot reshape files that name their variants, or that a server reads."
            yield Problem(message, (*at, "query"))
    if len(given) != 1:
        found = f" It has {' and '.join(given)}." if given else ""
        yield Problem(f"needs exactly one of path, rows, table and query.{found}", at)
    elif given[0] in ("table", "query") and not connection:
        yield Problem("needs a `connection`, such as ${WAREHOUSE_URL}.", (*at, given[0]))
    if source.rows == []:
        yield Problem("has no rows.", (*at, "rows"))
    if source.connection and (fault := connection_problem(source.connection)):
        yield Problem(fault, (*at, "connection"))
    if isinstance(source.path, dict) and isinstance(source.sheet, dict):
        yield Problem("cannot map variants, as `path` already does.", (*at, "sheet"))
    for key in ("sheet", "delimiter", "encoding"):
        if getattr(source, key) and given and source.path is None:
            yield Problem("applies only to a source with a `path`.", (*at, key))


def _data(spec: Spec) -> Iterator[Problem]:
    data = spec.data
    if data.variant and data.mapped_variants:
        yield Problem("is not needed, as files or sheets name the variants.", ("data", "variant"))
    if "data" in spec.tables:
        yield Problem("cannot be called data. Pick another name.", ("tables", "data"))
    if spec.tables and not data.unit:
        yield Problem("needs `unit`: the column that `tables` are joined by.", ("data",))
    counted = data.count or any(metric.count for metric in spec.metrics.values())
    if counted and data.unit:
        yield Problem(
            "cannot go with `count`, as a row is either one unit's or stands for many. For "
            "clicks per view and the like, keep `unit` and use a metric of type ratio.",
            ("data", "unit"),
        )
    if data.cumulative and not (counted and data.time):
        yield Problem("needs `count`, and `time` to find the latest rows.", ("data", "cumulative"))


def _expressions(spec: Spec) -> Iterator[Problem]:
    """Only the data can tell a column's name from an expression, but no name looks like these."""
    texts = [
        condition
        for name, source in spec.sources.items()
        for condition in conditions_of(source.where, (*source_key(name), "where"))
    ]
    for name in spec.metric_names:
        entry = Entry(spec, name)
        texts += conditions_of(entry.metric.where, (*entry.key, "where"))
        for key in ("value", "numerator", "denominator", "conversions", "mean", "sd", "formula"):
            if isinstance(text := getattr(entry.metric, key), str):
                texts.append(Expression(text, (*entry.key, key)))
    for text, at, _ in texts:
        if _STATEMENT.search(re.sub("'[^']*'|\"[^\"]*\"", "", text)):
            yield Problem("must be one expression over a row, with no subquery or statement.", at)


def _joins(spec: Spec) -> Iterator[Problem]:
    data, trigger = spec.data, spec.data.trigger
    named: dict[KeyPath, str | None] = {
        ("data", "trigger", "table"): trigger.table if trigger else None,
        **{("data", "exclude", index): name for index, name in enumerate(data.exclude)},
        **{("tables", name, "via"): table.via for name, table in spec.tables.items()},
    }
    for key, name in named.items():
        if name and name not in spec.tables:
            yield Problem(no_such_table(spec, name), key)
    for name, table in spec.tables.items():
        if table.via and not table.unit:
            yield Problem("needs `unit`: its own id, which `via` has too.", ("tables", name))
        elif table.via in spec.tables and spec.tables[table.via].via:
            message = "must name a table that has `data.unit` itself, and no `via` of its own."
            yield Problem(message, ("tables", name, "via"))
    if trigger and trigger.table in spec.tables:
        if not (data.time and spec.tables[trigger.table].time):
            yield Problem("needs `time` on `data` and on its table.", ("data", "trigger"))
        if spec.waive.balance:
            message = "cannot go with a `trigger`. Give each split in `variants.phases`."
            yield Problem(message, ("waive", "balance"))


def _segments(spec: Spec) -> Iterator[Problem]:
    for name, segment in spec.segments.items():
        bins = segment.bins
        if bins is not None and not (0 < len(bins) <= MOST_BINS and bins == sorted(set(bins))):
            message = f"needs from 1 to {MOST_BINS} numbers in rising order, like [30, 50]."
            yield Problem(message, ("segments", name, "bins"))


def _phases(spec: Spec) -> Iterator[Problem]:
    phases, at = spec.variants.phases, ("variants", "phases")
    if not phases:
        return
    if spec.variants.split:
        yield Problem("stands in place of `split`. Remove one of them.", at)
    if not spec.data.time:
        yield Problem("needs `data.time`, to tell which phase a unit is in.", at)
    if len(phases) > MOST_PHASES:
        yield Problem(f"has more than {MOST_PHASES} phases, the limit.", at)
    for index, (earlier, later) in enumerate(pairwise(phases), start=1):
        if later.start <= earlier.start:
            yield Problem("must be after the previous phase's start.", (*at, index, "start"))


def _variants(spec: Spec) -> Iterator[Problem]:
    variants, mapped = spec.variants, spec.data.mapped_variants
    if not spec.data.has_variants:
        return
    compared = any(metric.target is None for metric in spec.metrics.values())
    if compared and variants.compare == "control" and not variants.control:
        yield Problem("needs `control`, as in variants: {control: A}.", ("variants",))
    splits: dict[KeyPath, dict[str, float]] = {
        ("variants", "phases", index, "split"): phase.split
        for index, phase in enumerate(variants.phases)
    }
    if variants.split is not None:
        splits["variants", "split"] = variants.split
    known = list(variants.weights or mapped)
    at: KeyPath = ("variants", "phases" if variants.phases else "split")
    for labels, key in ((list(variants.weights or ()), at), (mapped, ("data",))):
        if len(set(map(fold, labels))) < len(labels):
            yield Problem("names a variant twice; case and spaces do not tell labels apart.", key)
        if len(labels) > MOST_VARIANTS:
            yield Problem(f"has more than {MOST_VARIANTS} variants, the limit.", key)
    for at, split in splits.items():
        weights = {fold(label): weight for label, weight in split.items()}
        if sum(weight > 0 for weight in weights.values()) < 1 + compared:
            message = "needs two or more variants with a weight."
            if variants.phases:
                message += " Leave out a full rollout, and set `plan.end` before it."
            yield Problem(message, at)
        elif variants.control and weights.get(fold(variants.control)) == 0:
            yield Problem("gives the control no weight.", at)
    named = {
        ("variants", "control"): variants.control,
        ("decision", "variant"): spec.decision and spec.decision.variant,
    }
    for key, label in named.items():
        if known and label and fold(label) not in map(fold, known):
            hint = suggest(label, known, "variants")
            yield Problem(f"{shown(label)} is not one of the variants. {hint}", key)


def _plan(spec: Spec) -> Iterator[Problem]:
    if not (plan := spec.plan):
        return
    if plan.end and plan.end < plan.first_day:
        yield Problem(f"is before the start, {plan.first_day}.", ("plan", "end"))
    if plan.rule == "sequential" and not plan.units:
        yield Problem("sequential needs `units`, the planned total.", ("plan", "stopping"))
    if plan.rule == "fixed" and not (plan.units or plan.end):
        yield Problem("fixed needs `end` or `units` to stop at.", ("plan", "stopping"))
    if (
        spec.decision
        and spec.decision.date < plan.first_day
        and spec.decision.outcome != "abandoned"
    ):
        yield Problem(f"is before the plan's start, {plan.first_day}.", ("decision", "date"))


def _roles(spec: Spec) -> Iterator[Problem]:
    if not 0 < len(spec.metrics) <= MOST_METRICS:
        yield Problem(f"needs from 1 to {MOST_METRICS} metrics.", ("metrics",))
    elif not spec.deciding:
        yield Problem("has nothing to decide on. Give a metric `role: primary`.", ("metrics",))
