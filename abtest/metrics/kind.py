"""What every kind of metric declares."""

from typing import Literal

from abtest.metrics.tests import Test

Summary = Literal["rate", "mean", "ratio", "quantile", "shares"]
"""What the units' values add up to. Several kinds may share one, and then share its statistics."""


class MetricKind:
    name: str
    summary: Summary
    tests: tuple[Test, ...]
    target_tests: tuple[Test, ...]
