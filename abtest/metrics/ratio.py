from abtest.metrics.features import Expression, Feature, UnitValue
from abtest.metrics.kind import JUDGING_KEYS, Declaration, Entry, Faults, MetricKind, side_by_side
from abtest.metrics.tests import STUDENT, WELCH


class Ratio(MetricKind):
    """One total over another."""

    name = "ratio"
    summary = "ratio"
    keys = (
        *("numerator", "denominator", "per_unit", "cap", "floor", "covariates", "periods"),
        *JUDGING_KEYS,
    )
    tests = (WELCH,)
    target_tests = (STUDENT,)

    def declare(self, entry: Entry) -> Declaration:
        upper, lower = _side(entry, "numerator"), _side(entry, "denominator")
        if isinstance(upper, Feature) and isinstance(lower, Feature):
            return Declaration(side_by_side(upper, lower))
        return Declaration((upper, lower))

    def faults(self, entry: Entry) -> Faults:
        if not (entry.metric.numerator and entry.metric.denominator):
            yield "", "a ratio needs `numerator` and `denominator`."


def _side(entry: Entry, key: str) -> UnitValue:
    side = getattr(entry.metric, key)
    if isinstance(side, str):
        return entry.feature(entry.metric.per_unit or "sum", entry.expression(key))
    return entry.formula(Expression(side["formula"], (*entry.key, key, "formula")))
