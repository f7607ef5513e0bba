"""The share of units that did something."""

from abtest.metrics import tests
from abtest.metrics.kind import MetricKind


class Conversion(MetricKind):
    name = "conversion"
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
