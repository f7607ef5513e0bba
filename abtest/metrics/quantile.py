from abtest.metrics.kind import Declaration, Entry, Faults, MetricKind
from abtest.metrics.tests import BOOTSTRAP, QUANTILE


class Quantile(MetricKind):
    """A quantile of the rows, with the unit as their cluster."""

    name = "quantile"
    summary = "quantile"
    keys = ("value", "quantile", "mde", "margin", "prior")
    tests = (QUANTILE, BOOTSTRAP)
    target_tests = (QUANTILE,)

    def declare(self, entry: Entry) -> Declaration:
        return Declaration((entry.feature("rows", entry.value_or_name()),))

    def faults(self, entry: Entry) -> Faults:
        if entry.metric.quantile is None:
            yield "", "a quantile needs `quantile`, such as 0.95."
