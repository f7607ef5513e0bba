from abtest.metrics.conversion import Conversion
from abtest.metrics.features import Feature
from abtest.metrics.kind import JUDGING_KEYS, Declaration, Entry, Faults, MetricKind, conditions_of

MOST_STEPS = 10


class Funnel(MetricKind):
    """The share of all units that took some steps in order."""

    name = "funnel"
    summary = "rate"
    keys = ("steps", "covariates", *JUDGING_KEYS)
    tests, target_tests = Conversion.tests, Conversion.target_tests
    feeds_formulas = True

    def declare(self, entry: Entry) -> Declaration:
        own, steps = entry.feature("reached", None, "flag"), dict[str, Feature]()
        previous = None
        for name, step in entry.metric.steps.items():
            source = step.table or own.source
            # The metric's `where` is about the columns of the metric's own table.
            where = own.where if source == own.source else ()
            where += conditions_of(step.where, (*entry.key, "steps", name, "where"))
            steps[name] = previous = own._replace(source=source, where=where, after=previous)
        assert previous
        return Declaration((previous,), steps=steps)

    def faults(self, entry: Entry) -> Faults:
        metric = entry.metric
        tables = {step.table or metric.table for step in metric.steps.values()}
        if metric.where and tables and metric.table not in tables:
            yield "where", "is about the funnel's `table`, which no step reads. Put it on a step."
        if not 2 <= len(metric.steps) <= MOST_STEPS:
            example = "{viewed: event = 'view', paid: {table: orders}}"
            yield "steps", f"a funnel needs from 2 to {MOST_STEPS} `steps`, like {example}."
