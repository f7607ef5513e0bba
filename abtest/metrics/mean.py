"""The average per unit."""

from abtest.metrics import tests
from abtest.metrics.kind import MetricKind


class Mean(MetricKind):
    name = "mean"
    summary = "mean"
    tests, target_tests = (
        (
            tests.WELCH,
            tests.STUDENT,
            tests.Z,
            tests.PERMUTATION,
            tests.WELCH_RANKS,
            tests.MANN_WHITNEY,
            tests.BOOTSTRAP,
        ),
        (
            tests.STUDENT,
            tests.Z,
        ),
    )
