"""One total over another."""

from abtest.metrics import tests
from abtest.metrics.kind import MetricKind


class Ratio(MetricKind):
    name = "ratio"
    summary = "ratio"
    tests, target_tests = (tests.WELCH,), (tests.STUDENT,)
