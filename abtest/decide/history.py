"""What a plan's earlier looks concluded, worked out again from the daily sums.

A bound that was crossed stays crossed. Without this, harm would go back to `keep_running` on the
next quiet day, and a team that missed one report would never learn of it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta

from abtest.decide.families import is_inside_margin
from abtest.decide.metrics import MetricAnalysis
from abtest.decide.stopping import Stage
from abtest.decide.verdicts import Case, cases_of, conclude_deciding
from abtest.measure.measurements import Measurements
from abtest.result import Result
from abtest.spec.models import Spec

_Harms = dict[tuple[str, str | None, str], str]
"""The first day of harm, by metric, baseline and variant."""


def with_history(
    cases: list[Case],
    spec: Spec,
    measured: Measurements,
    stage: Stage,
    metrics: Mapping[str, MetricAnalysis],
    previous: Result | None,
) -> list[Case]:
    """Marks the looks whose harm stands, and gives each case the first day that it could ship."""
    as_of = measured.calendar.as_of
    if not (spec.plan and as_of):
        return cases
    harms = _reported_harms(spec, metrics, previous, as_of)
    # An earlier `ship` is of interest only where it has lapsed.
    only_losses = spec.variants.compare == "control" and all(
        case.verdict(stage) == "ship" for case in cases
    )
    could_ship: dict[str, date] = {}
    for day, earlier_cases, is_whole in _earlier_cases(spec, measured, metrics, as_of, only_losses):
        for case in earlier_cases:
            _note_harms(harms, case, day)
            if is_whole and case.verdict(stage.on(day)) == "ship":
                could_ship.setdefault(case.variant, day)
    for case in cases:
        _note_harms(harms, case, as_of)
        for name, look in case.judged + case.guardrails:
            since = harms.get((name, look.comparison.baseline, case.variant))
            # A loss that has turned out to be inside a guardrail's margin is one that it accepts.
            if since and not is_inside_margin(look):
                status = look.comparison.guardrail and "failed"
                look.comparison = replace(look.comparison, harm_since=since, guardrail=status)
    return [replace(case, could_ship_on=could_ship.get(case.variant)) for case in cases]


def _note_harms(harms: _Harms, case: Case, day: date) -> None:
    for name, look in case.harms:
        harms.setdefault((name, look.comparison.baseline, case.variant), day.isoformat())


def _earlier_cases(
    spec: Spec,
    measured: Measurements,
    metrics: Mapping[str, MetricAnalysis],
    as_of: date,
    only_losses: bool,
) -> Iterator[tuple[date, list[Case], bool]]:
    """For each day on which a bound may have been crossed, and whether no metric was missing."""
    deciding = [metrics[name] for name in spec.deciding]
    days = {
        day + timedelta(days=analysis.window_days)
        for analysis in deciding
        for day in analysis.data.days
    }
    for day in sorted(day for day in days if day < as_of):
        panels = {analysis.name: panel for analysis in deciding if (panel := analysis.on(day))}
        if any(panel.could_conclude(only_losses) for panel in panels.values()):
            conclude_deciding(spec, measured, panels)
            yield day, cases_of(spec, measured, panels), len(panels) == len(deciding)


def _reported_harms(
    spec: Spec, metrics: Mapping[str, MetricAnalysis], previous: Result | None, as_of: date
) -> _Harms:
    """Days have no ranks or order statistics, so for those tests the last report has to tell."""
    if not previous or previous.spec_hash != spec.digest():
        return {}
    return {
        (name, comparison.baseline, comparison.variant): comparison.harm_since
        for name, metric in previous.metrics.items()
        if metrics[name].method.reads_order
        for comparison in metric.comparisons.values()
        if comparison.harm_since and comparison.harm_since <= as_of.isoformat()
    }
