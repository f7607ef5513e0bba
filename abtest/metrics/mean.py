from abtest.metrics.kind import JUDGING_KEYS, Declaration, Entry, Faults, MetricKind, side_by_side
from abtest.metrics.tests import (
    BOOTSTRAP,
    MANN_WHITNEY,
    PERMUTATION,
    STUDENT,
    WELCH,
    WELCH_RANKS,
    Z,
)


class Mean(MetricKind):
    """The average per unit."""

    name = "mean"
    summary = "mean"
    keys = (
        *("value", "formula", "per_unit", "cap", "floor", "covariates", "periods"),
        *("mean", "sd", "sigma", *JUDGING_KEYS),
    )
    tests = (WELCH, STUDENT, Z, PERMUTATION, WELCH_RANKS, MANN_WHITNEY, BOOTSTRAP)
    target_tests = (STUDENT, Z)
    feeds_formulas = True

    def declare(self, entry: Entry) -> Declaration:
        metric = entry.metric
        if formula := entry.expression("formula"):
            return Declaration((entry.formula(formula),))
        if metric.mean and metric.sd:
            mean, spread = side_by_side(
                entry.feature("given", entry.expression("mean")),
                entry.feature("given", entry.expression("sd"), "spread"),
            )
            return Declaration((mean,), spread)
        value = entry.value_or_name(counts_rows=metric.per_unit == "count")
        return Declaration((entry.feature(metric.per_unit or "sum", value),))

    def faults(self, entry: Entry) -> Faults:
        metric = entry.metric
        if (metric.test == Z.name) != (metric.sigma is not None):
            key = "sigma" if metric.sigma else "test"
            yield key, "on a mean, `test: z` and `sigma` go together."
        if metric.mean and (metric.uses_order or metric.test == PERMUTATION.name):
            yield "test", "needs each unit's own value, which `mean` does not give."
