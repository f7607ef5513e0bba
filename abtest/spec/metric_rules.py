"""What a metric's keys demand of each other, and of the rest of the spec."""

from collections.abc import Collection, Iterator

from abtest.errors import Problem, suggest
from abtest.metrics import KINDS
from abtest.metrics.formulas import names_in, words_in
from abtest.metrics.kind import Entry, Faults
from abtest.metrics.tests import STUDENT, TESTS, WELCH
from abtest.spec.models import Spec
from abtest.text import fold, shown

MOST_PERIODS = 26
MOST_FORMULA_DEPTH = 5
_ROW_KEYS = ("table", "value", "where", "window", "per_unit", "count", "conversions", "mean", "sd")


def metric_problems(spec: Spec, library: Collection[str]) -> Iterator[Problem]:
    entries = [Entry(spec, name) for name in spec.metric_names]

    def problems(entry: Entry, faults: Faults) -> list[Problem]:
        return [Problem(text, (*entry.key, key) if key else entry.key) for key, text in faults]

    unreadable = []
    for entry in entries:
        for faults in (entry.metric.kind.faults(entry), _tables(entry), _formulas(entry, library)):
            unreadable += problems(entry, faults)
        for check in (_keys, _aggregated, _judging, _test, _periods):
            yield from problems(entry, check(entry))
    yield from unreadable
    if not unreadable:  # Only now can each metric say what it reads.
        for entry in entries:
            yield from problems(entry, _reading(entry))


def no_such_table(spec: Spec, name: str) -> str:
    if name == "data":
        return "cannot be `data` itself. List the same source in `tables`, and name that."
    return f"{shown(name)} is not in `tables`. {suggest(name, spec.tables, 'entries in `tables`')}"


def _keys(entry: Entry) -> Faults:
    metric = entry.metric
    for key in sorted(metric.model_fields_set - set(metric.kind.keys)):
        if owners := [name for name, kind in KINDS.items() if key in kind.keys]:
            yield key, f"does not apply to a {metric.kind.name}, only to: {', '.join(owners)}."
    cap, floor = metric.cap, metric.floor
    if cap and floor and cap.percentile == floor.percentile and floor.amount >= cap.amount:
        yield "floor", "must be below `cap`."


def _tables(entry: Entry) -> Faults:
    named = [("table", entry.metric.table)]
    named += [("steps", step.table) for step in entry.metric.steps.values()]
    for key, table in named:
        if table and table not in entry.spec.sources:
            yield key, no_such_table(entry.spec, table)


def _formulas(entry: Entry, library: Collection[str]) -> Faults:
    spec, metric = entry.spec, entry.metric
    for key, formula in metric.formulas.items():
        names, words = names_in(formula, spec.metric_names), words_in(formula, spec.metric_names)
        for word in words:
            if fold(word) not in map(fold, names):
                hint = suggest(word, [*spec.metrics, *library], "metrics")
                yield key, f"{shown(word)} is in neither `metrics` nor `library`. {hint}"
        if not words:
            yield key, "the formula names no metric."
        for name in names:
            if not (kind := Entry(spec, name).metric.kind).feeds_formulas:
                message = "which has no single value for a unit. Use a mean or a conversion."
                yield key, f"{shown(name)} is a {kind.name}, {message}"
        yield from ((key, message) for message in _chain_faults(spec, entry.name, names))
        if spec.data.count or any(Entry(spec, name).metric.count for name in names):
            yield key, "a formula needs each unit's own values, so it cannot go with `count`."
    if metric.formula or len(metric.formulas) == 2:
        for key in _ROW_KEYS:
            if getattr(metric, key):
                yield key, "cannot go with a formula. Set it on the metrics that the formula uses."


def _chain_faults(spec: Spec, name: str, inputs: list[str]) -> Iterator[str]:
    level, depth = set(inputs), 0
    while level and name not in level and depth <= len(spec.metric_names):
        formulas = [text for it in level for text in Entry(spec, it).metric.formulas.values()]
        level = {it for text in formulas for it in names_in(text, spec.metric_names)}
        depth += 1
    if name in level:
        yield "the formula depends on itself."
    elif depth > MOST_FORMULA_DEPTH and not level:
        yield f"formulas are nested more than {MOST_FORMULA_DEPTH} deep, the limit."


def _reading(entry: Entry) -> Faults:
    spec, metric = entry.spec, entry.metric
    own_sources = [] if metric.formula else [metric.table or "data"]
    if metric.steps:
        own_sources = spec.sources_of(entry.name)
    if not (spec.data.time and all(spec.sources[name].time for name in own_sources)):
        if metric.steps:
            yield "steps", "a funnel needs `time` on `data` and on each step's table, for order."
        elif metric.window:
            yield "window", "needs `time` on `data` and on the metric's table."
    follows_units = any(it.aggregate in ("reached", "wait") for it in spec.features_of(entry.name))
    starts_late = metric.periods or (metric.window and metric.window.start)
    if (follows_units or starts_late) and not spec.data.unit:
        yield "", "needs `data.unit`, to find each unit's later rows."
    for covariate in metric.covariates:
        if (covariate.value is None) == (covariate.before is None):
            yield "covariates", "each covariate is either a column or {before: 28d}."
        elif covariate.before and not spec.has_history(entry.name):
            key = "auto" if covariate.before == "auto" else "before"
            yield "covariates", f"`{key}` needs a `table`, and `time` on it and on `data`."
        elif covariate.value and own_sources == ["data"]:
            own = (metric.value, metric.numerator, metric.denominator, spec.data.variant)
            if fold(covariate.value) in [fold(text) for text in own if isinstance(text, str)]:
                yield "covariates", f"{shown(covariate.value)} is not from before the exposure."


def _aggregated(entry: Entry) -> Faults:
    metric = entry.metric
    summaries = [key for key in ("conversions", "mean", "sd") if getattr(metric, key)]
    if not summaries:
        return
    if not (metric.count or entry.spec.data.count):
        yield summaries[0], "needs `count`, here or on `data`: the units that a row stands for."
    if bool(metric.mean) != bool(metric.sd):
        yield summaries[0], "`mean` and `sd` go together. Without a spread there is no test."
    for key in ("value", "per_unit", "cap", "floor", "covariates", "periods"):
        if getattr(metric, key):
            yield key, f"needs each unit's own value, which `{summaries[0]}` does not give."


def _periods(entry: Entry) -> Faults:
    metric = entry.metric
    if not metric.periods:
        return
    if not metric.window or metric.formulas:
        yield "periods", "needs a `window` to cut up, and so cannot go with a formula."
        return
    count, remainder = divmod(metric.window.end - metric.window.start, metric.periods)
    if remainder or not 2 <= count <= MOST_PERIODS:
        yield "periods", f"must cut the window into from 2 to {MOST_PERIODS} equal parts."
    if metric.uses_order:
        yield "periods", f"compares means, so it cannot go with `test: {metric.test}`."


def _judging(entry: Entry) -> Faults:
    metric, summary = entry.metric, entry.metric.kind.summary
    if entry.key[0] == "library":  # It only feeds a formula.
        return
    if metric.margin and metric.role != "guardrail":
        yield "margin", "applies only with `role: guardrail`. A primary takes `mde`."
    if metric.mde and metric.role == "guardrail":
        yield "mde", "does not apply to a guardrail, which takes `margin`."
    if metric.target is None:
        return
    if isinstance(metric.target, dict) != (summary == "shares"):
        yield "target", "is a number, or for a category its expected shares, like {x: 30%, y: 70%}."
    elif summary == "rate" and isinstance(metric.target, float) and not 0 < metric.target < 1:
        yield "target", "a conversion's target is between 0 and 1, like 0.05 or 5%."
    if metric.covariates:
        yield "covariates", "help to compare variants, and cannot go with `target`."


def _test(entry: Entry) -> Faults:
    spec, metric, kind = entry.spec, entry.metric, entry.metric.kind
    has_target = metric.target is not None
    tests = kind.target_tests if has_target else kind.tests
    subject = f"a {kind.name} with a target" if has_target else f"a {kind.name}"
    if kind.summary in ("rate", "mean") and (spec.data.cluster or metric.covariates):
        tests = (STUDENT,) if has_target else (WELCH,)
        subject += " with `covariates`" if metric.covariates else " with `cluster`"
    if metric.test == "auto":
        return
    if TESTS[metric.test] not in tests:
        names = ", ".join(test.name for test in tests)
        yield "test", f"{metric.test} does not fit {subject}. Use auto, {names}."
    elif spec.plan and spec.plan.rule != "fixed" and TESTS[metric.test].is_for_one_look:
        others = ", ".join(["auto", *(test.name for test in tests if not test.is_for_one_look)])
        yield (
            "test",
            f"{metric.test} is valid for one look only, and this plan is {spec.plan.rule}. "
            f"Use {others}, or set `plan.stopping: fixed`.",
        )
