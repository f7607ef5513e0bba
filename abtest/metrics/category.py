from abtest.metrics.kind import Declaration, Entry, Faults, MetricKind
from abtest.metrics.tests import CHI_SQUARE


class Category(MetricKind):
    """The shares of some labels. A unit has its first row's."""

    name = "category"
    summary = "shares"
    keys = ("value",)
    tests = target_tests = (CHI_SQUARE,)

    def declare(self, entry: Entry) -> Declaration:
        return Declaration((entry.feature("first", entry.value_or_name(), "text"),))

    def faults(self, entry: Entry) -> Faults:
        metric = entry.metric
        if metric.missing == "zero":
            yield "missing", "a category has no zero. Use drop, or value: coalesce(column, 'none')."
        if metric.role in ("primary", "guardrail"):
            yield "role", "a category has no better or worse, so it is never primary or guardrail."
        if metric.alternative != "two_sided":
            yield "alternative", "a category's test has no side."
