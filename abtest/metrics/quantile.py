"""A quantile of the rows."""

from abtest.metrics import tests
from abtest.metrics.kind import MetricKind


class Quantile(MetricKind):
    name = "quantile"
    summary = "quantile"
    tests, target_tests = (
        (
            tests.QUANTILE,
            tests.BOOTSTRAP,
        ),
        (tests.QUANTILE,),
    )
