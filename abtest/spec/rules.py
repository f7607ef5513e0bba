"""What a spec's keys demand of each other. Nothing here needs the data."""

import re
from collections.abc import Iterator
from typing import Literal

from abtest.errors import KeyPath, Problem, suggest
from abtest.spec.models import Metric, Source, Spec, source_key
from abtest.text import fold, shown

MOST_VARIANTS = 50
MOST_METRICS = 500

_NUMERIC = ("mean", "ratio", "quantile")
_TYPES_BY_KEY = {
    "value": ("conversion", "mean", "quantile", "category"),
    "numerator": ("ratio",),
    "denominator": ("ratio",),
    "quantile": ("quantile",),
    "per_unit": ("mean", "ratio"),
    "cap": ("mean", "ratio"),
    "floor": ("mean", "ratio"),
    "covariates": ("conversion", "mean", "ratio"),
    "conversions": ("conversion",),
    "mean": ("mean",),
    "sd": ("mean",),
    "sigma": ("mean",),
    **dict.fromkeys(("mde", "margin", "prior"), ("conversion", *_NUMERIC)),
}
_TWO_SAMPLE_TESTS = {
    "conversion": ("chi_square", "z", "fisher"),
    "mean": ("welch", "student", "z", "permutation", "welch_ranks", "mann_whitney", "bootstrap"),
    "ratio": ("welch",),
    "quantile": ("quantile", "bootstrap"),
    "category": ("chi_square",),
}
_TARGET_TESTS = {
    "conversion": ("binomial", "z"),
    "mean": ("student", "z"),
    "ratio": ("student",),
    "quantile": ("quantile",),
    "category": ("chi_square",),
}
# These give no estimate and variance for a boundary to be drawn around.
_SINGLE_LOOK_TESTS = ("fisher", "binomial", "mann_whitney", "bootstrap")
_STATEMENT = re.compile(
    r"\(\s*select\b.*\bfrom\b|;\s*(select|drop|insert|delete|update|copy)\s", re.I | re.S
)
_TYPED_PASSWORD = re.compile(
    r"://[^/:@]*:(?!\$\{\w+\}@|\d+([/;?]|$)).*@|(password|token|pwd|secret)\s*=\s*(?!\$\{)", re.I
)


Excused = frozenset[Literal["source", "variant"]]
"""What `data` may lack: a source when a table is passed in, and a variant when planning."""


def problems(spec: Spec, excused: Excused) -> Iterator[Problem]:
    for name, source in spec.sources.items():
        if not (name == "data" and "source" in excused):
            yield from _source(spec, source, source_key(name))
    compares = any(metric.target is None for metric in spec.metrics.values())
    if compares and not spec.data.has_variants and "variant" not in excused:
        yield Problem("needs `variant`: the column that says what each unit saw.", ("data",))
    yield from _data(spec)
    yield from _expressions(spec)
    yield from _variants(spec)
    yield from _plan(spec)
    yield from _roles(spec)
    for name, metric in spec.metrics.items():
        for check in (_keys, _reading, _aggregated, _judging, _test):
            for key, message in check(spec, metric):
                yield Problem(message, ("metrics", name, key) if key else ("metrics", name))


def _source(spec: Spec, source: Source, at: KeyPath) -> Iterator[Problem]:
    given = [key for key in ("path", "rows", "table", "query") if getattr(source, key) is not None]
    connection = source.connection or spec.data.connection
    if len(given) != 1:
        found = f" It has {' and '.join(given)}." if given else ""
        yield Problem(f"needs exactly one of path, rows, table and query.{found}", at)
    elif given[0] in ("table", "query") and not connection:
        yield Problem("needs a `connection`, such as ${WAREHOUSE_URL}.", (*at, given[0]))
    if source.rows == []:
        yield Problem("has no rows.", (*at, "rows"))
    if source.connection and _TYPED_PASSWORD.search(source.connection):
        yield Problem(
            "holds a password, and specs get committed. Put the URL in an environment variable "
            'and write connection: "${WAREHOUSE_URL}".',
            (*at, "connection"),
        )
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
    if len(set(map(fold, spec.segments))) < len(spec.segments):
        yield Problem("names a segment twice.", ("segments",))


def _expressions(spec: Spec) -> Iterator[Problem]:
    """Only the data can tell a column's name from an expression, but no name looks like these."""
    texts: dict[KeyPath, str | None] = {
        (*source_key(name), "where"): source.where for name, source in spec.sources.items()
    }
    for name, metric in spec.metrics.items():
        own = metric.sides | {"where": metric.where}
        texts |= {("metrics", name, key): text for key, text in own.items()}
    for key, text in texts.items():
        if text and _STATEMENT.search(re.sub("'[^']*'|\"[^\"]*\"", "", text)):
            yield Problem("must be one expression over a row, with no subquery or statement.", key)


def _variants(spec: Spec) -> Iterator[Problem]:
    variants, mapped = spec.variants, spec.data.mapped_variants
    if not spec.data.has_variants:
        return
    compared = any(metric.target is None for metric in spec.metrics.values())
    if compared and variants.compare == "control" and not variants.control:
        yield Problem("needs `control`, as in variants: {control: A}.", ("variants",))
    for labels, at in ((list(variants.split or ()), ("variants", "split")), (mapped, ("data",))):
        if len(set(map(fold, labels))) < len(labels):
            yield Problem("names a variant twice; case and spaces do not tell labels apart.", at)
        if len(labels) > MOST_VARIANTS:
            yield Problem(f"has more than {MOST_VARIANTS} variants, the limit.", at)
    if variants.split is not None:
        weights = {fold(label): weight for label, weight in variants.split.items()}
        if sum(weight > 0 for weight in weights.values()) < 1 + compared:
            yield Problem("needs two or more variants with a weight.", ("variants", "split"))
        elif variants.control and weights.get(fold(variants.control)) == 0:
            yield Problem("gives the control no weight.", ("variants", "split"))
    known = list(variants.split or mapped)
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


Faults = Iterator[tuple[str, str]]
"""A metric's key, or "" for the metric as a whole, and what is wrong with it."""


def _keys(spec: Spec, metric: Metric) -> Faults:
    for key, types in _TYPES_BY_KEY.items():
        if key in metric.model_fields_set and metric.type not in types:
            yield key, f"does not apply to a {metric.type}, only to: {', '.join(types)}."
    if metric.type == "ratio" and not (metric.numerator and metric.denominator):
        yield "", "a ratio needs `numerator` and `denominator`."
    if metric.type == "quantile" and metric.quantile is None:
        yield "", "a quantile needs `quantile`, such as 0.95."
    if metric.type == "category" and metric.missing == "zero":
        yield "missing", "a category has no zero. Use drop, or value: coalesce(column, 'none')."
    cap, floor = metric.cap, metric.floor
    if cap and floor and cap.percentile == floor.percentile and floor.amount >= cap.amount:
        yield "floor", "must be below `cap`."


def _reading(spec: Spec, metric: Metric) -> Faults:
    source = spec.sources.get(metric.table or "data")
    if source is None:
        hint = suggest(str(metric.table), spec.tables, "entries in `tables`")
        yield "table", f"{shown(metric.table)} is not in `tables`. {hint}"
        return
    timed = spec.data.time and source.time
    if metric.window and not timed:
        yield "window", "needs `time` on `data` and on the metric's table."
    for covariate in metric.covariates:
        if (covariate.value is None) == (covariate.before is None):
            yield "covariates", "each covariate is either a column or {before: 28d}."
        elif covariate.before and (source is spec.data or not timed):
            yield "covariates", "`before` needs a `table`, and `time` on it and on `data`."
        elif covariate.value and source is spec.data:
            own = (metric.value, metric.numerator, metric.denominator, spec.data.variant)
            if fold(covariate.value) in [fold(text) for text in own if text]:
                yield "covariates", f"{shown(covariate.value)} is not from before the exposure."


def _aggregated(spec: Spec, metric: Metric) -> Faults:
    summaries = [key for key in ("conversions", "mean", "sd") if getattr(metric, key)]
    if not summaries:
        return
    if not (metric.count or spec.data.count):
        yield summaries[0], "needs `count`, here or on `data`: the units that a row stands for."
    if bool(metric.mean) != bool(metric.sd):
        yield summaries[0], "`mean` and `sd` go together. Without a spread there is no test."
    for key in ("value", "per_unit", "cap", "floor", "covariates"):
        if getattr(metric, key):
            yield key, f"needs each unit's own value, which `{summaries[0]}` does not give."
    if metric.type == "mean" and (metric.uses_order or metric.test == "permutation"):
        yield "test", f"needs each unit's own value, which `{summaries[0]}` does not give."


def _judging(spec: Spec, metric: Metric) -> Faults:
    if metric.type == "category" and metric.role in ("primary", "guardrail"):
        yield "role", "a category has no better or worse, so it is never primary or guardrail."
    if metric.type == "category" and metric.alternative != "two_sided":
        yield "alternative", "a category's test has no side."
    if metric.margin and metric.role != "guardrail":
        yield "margin", "applies only with `role: guardrail`. A primary takes `mde`."
    if metric.mde and metric.role == "guardrail":
        yield "mde", "does not apply to a guardrail, which takes `margin`."
    if metric.target is None:
        return
    if isinstance(metric.target, dict) != (metric.type == "category"):
        yield "target", "is a number, or for a category its expected shares, like {x: 30%, y: 70%}."
    elif metric.type == "conversion" and not 0 < metric.target < 1:  # type: ignore[operator]
        yield "target", "a conversion's target is between 0 and 1, like 0.05 or 5%."
    if metric.covariates:
        yield "covariates", "help to compare variants, and cannot go with `target`."


def _test(spec: Spec, metric: Metric) -> Faults:
    tests = (_TWO_SAMPLE_TESTS if metric.target is None else _TARGET_TESTS)[metric.type]
    kind = f"a {metric.type}" + ("" if metric.target is None else " with a target")
    if metric.type in ("conversion", "mean") and (spec.data.cluster or metric.covariates):
        tests = _TWO_SAMPLE_TESTS["ratio"] if metric.target is None else _TARGET_TESTS["ratio"]
        kind += " with `covariates`" if metric.covariates else " with `cluster`"
    if metric.test not in ("auto", *tests):
        yield "test", f"{metric.test} does not fit {kind}. Use auto, {', '.join(tests)}."
    elif spec.plan and spec.plan.rule != "fixed" and metric.test in _SINGLE_LOOK_TESTS:
        others = ", ".join(["auto", *(test for test in tests if test not in _SINGLE_LOOK_TESTS)])
        yield (
            "test",
            f"{metric.test} is valid for one look only, and this plan is {spec.plan.rule}. "
            f"Use {others}, or set `plan.stopping: fixed`.",
        )
    if metric.type == "mean" and (metric.test == "z") != (metric.sigma is not None):
        yield "sigma" if metric.sigma else "test", "on a mean, `test: z` and `sigma` go together."
