"""The share of units that took some steps in order."""

from abtest.metrics import tests
from abtest.metrics.kind import MetricKind


class Funnel(MetricKind):
    name = "funnel"
    summary = "rate"
    tests, target_tests = (
        (
            tests.CHI_SQUARE,
            tests.Z,
            tests.FISHER,
        ),
        (
            tests.BINOMIAL,
            tests.Z,
        ),
    )
