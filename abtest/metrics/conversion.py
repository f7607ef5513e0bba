from abtest.metrics.kind import JUDGING_KEYS, Declaration, Entry, MetricKind
from abtest.metrics.tests import BINOMIAL, CHI_SQUARE, FISHER, Z


class Conversion(MetricKind):
    """The share of units that did something."""

    name = "conversion"
    summary = "rate"
    keys = ("value", "formula", "conversions", "covariates", "periods", *JUDGING_KEYS)
    tests = (CHI_SQUARE, Z, FISHER)
    target_tests = (BINOMIAL, Z)
    feeds_formulas = True

    def declare(self, entry: Entry) -> Declaration:
        if formula := entry.expression("formula"):
            return Declaration((entry.formula(formula, "flag"),))
        if conversions := entry.expression("conversions"):
            return Declaration((entry.feature("given", conversions, "conversions"),))
        metric = entry.metric
        picks_rows = metric.table not in (None, "data") or bool(metric.where)
        is_late = bool(metric.window and metric.window.start)
        value = entry.value_or_name(counts_rows=picks_rows or is_late)
        return Declaration((entry.feature("any", value, "flag"),))
