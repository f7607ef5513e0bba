"""From a report to what can be learnt from it: each variant's lift on a metric, and its errors."""

import math
from typing import TYPE_CHECKING, NamedTuple

from abtest.result import Comparison, Metric, Result
from abtest.text import fold

if TYPE_CHECKING:
    from abtest.stats.priors import Measured

_LEAST_ERROR, _LARGEST_ERROR = 1e-9, 1.0
"""Of a log ratio. Below these is only rounding, and above them a lift says nothing."""
_LARGEST_LIFT = 1000
"""Past this, the baseline is as good as zero."""


class Effect(NamedTuple):
    """One variant against the control."""

    result: Result
    name: str
    comparison: Comparison

    @property
    def metric(self) -> Metric:
        return self.result.metrics[self.name]

    @property
    def lift(self) -> float:
        return self.comparison.lift or 0.0

    @property
    def baseline(self) -> float:
        if self.comparison.values:
            return abs(self.comparison.values[0])
        return abs(self.metric.groups[str(self.comparison.baseline)].value or 0.0)

    @property
    def is_winner(self) -> bool:
        return self.result.recommendation.by_variant.get(self.comparison.variant) == "ship"

    @property
    def yearly_baseline(self) -> float | None:
        """What a lift of 100% would be worth in a year, if the spec has an `impact`."""
        impact = self.result.spec.get("metrics", {}).get(self.name, {}).get("impact")
        return self.baseline * impact["units_per_year"] if impact else None

    def measured(self) -> "Measured | None":
        """None where the report gives no lift with an error that can be trusted."""
        from abtest.stats.priors import Measured

        comparison, error = (
            self.comparison,
            standard_error(self.result, self.metric, self.comparison),
        )
        if not (comparison.decides and error and self.baseline and -1 < self.lift < _LARGEST_LIFT):
            return None
        units, control_units = (
            self.metric.groups[str(name)].n for name in (comparison.variant, comparison.baseline)
        )
        # Each side's part of the variance is taken to be in inverse proportion to its units.
        control_share = units / (units + control_units)
        relative = error / self.baseline
        own = relative * math.sqrt(1 - control_share) / (1 + self.lift)
        control = relative * math.sqrt(control_share)
        if not _LEAST_ERROR < math.hypot(own, control) < _LARGEST_ERROR:
            return None
        return Measured(math.log1p(self.lift), own, control)


def effects_of(result: Result, name: str) -> list[Effect]:
    return [
        Effect(result, name, comparison)
        for comparison in result.metrics[name].comparisons.values()
        if result.control is not None
        and comparison.baseline == result.control
        and comparison.lift is not None
    ]


def is_valid(result: Result) -> bool:
    return result.recommendation.verdict != "invalid"


def is_finished(result: Result) -> bool:
    """Whether it has its verdict, or the team has stopped waiting for one."""
    return bool(result.decision) or result.recommendation.verdict != "keep_running"


def shipped_variant(result: Result) -> str | None:
    if not (result.decision and result.decision.outcome == "shipped"):
        return None
    named = fold(result.decision.variant or result.recommendation.variant or "")
    return next((variant for variant in result.units if fold(variant) == named), None)


def standard_error(result: Result, metric: Metric, comparison: Comparison) -> float | None:
    """Of the effect, for one look. Reports from 0.2.0 do not state it, but do imply it."""
    if comparison.standard_error is not None:
        return comparison.standard_error
    groups = [metric.groups[str(name)] for name in (comparison.baseline, comparison.variant)]
    if all(group.sd is not None and group.n for group in groups):
        return math.sqrt(sum((group.sd or 0.0) ** 2 / group.n for group in groups))
    ends = [end for end in comparison.effect_ci or () if end is not None]
    if not ends or comparison.effect is None:
        return None
    reach = sum(abs(end - comparison.effect) for end in ends) / len(ends)
    if comparison.critical_value:  # It has the stopping rule in it, as the interval has.
        return reach / comparison.critical_value
    if result.stopping == "fixed" and not (result.progress and not result.progress.complete):
        from statistics import NormalDist

        return reach / NormalDist().inv_cdf(1 - result.alpha / len(ends))
    return None
