"""The shares of some labels."""

from abtest.metrics import tests
from abtest.metrics.kind import MetricKind


class Category(MetricKind):
    name = "category"
    summary = "shares"
    tests, target_tests = (tests.CHI_SQUARE,), (tests.CHI_SQUARE,)
