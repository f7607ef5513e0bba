from types import MappingProxyType

from abtest.metrics.kind import JUDGING_KEYS, Declaration, Entry, Faults, MetricKind
from abtest.metrics.tests import PERMUTATION, STUDENT, WELCH


class TimeTo(MetricKind):
    """Days to a first row. A unit with none counts the whole window, so nobody is left out."""

    name = "time_to"
    summary = "mean"
    keys = ("covariates", *JUDGING_KEYS)
    tests = (WELCH, STUDENT, PERMUTATION)
    target_tests = (STUDENT,)
    defaults = MappingProxyType({"better": "lower"})
    feeds_formulas = True

    def declare(self, entry: Entry) -> Declaration:
        return Declaration((entry.feature("wait", None),))

    def faults(self, entry: Entry) -> Faults:
        if not entry.metric.window:
            yield "", "a time_to needs a `window`, which is the time of a unit that has no row."
