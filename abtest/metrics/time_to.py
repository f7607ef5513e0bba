"""Days to a first row."""

from abtest.metrics import tests
from abtest.metrics.kind import MetricKind


class TimeTo(MetricKind):
    name = "time_to"
    summary = "mean"
    tests, target_tests = (tests.WELCH,), (tests.STUDENT,)
