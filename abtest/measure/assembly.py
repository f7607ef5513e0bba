"""From cells to measurements. No query runs here."""

from collections.abc import Mapping
from datetime import date
from itertools import accumulate

import numpy as np

from abtest.measure.cells import Breakdown, CellPlan
from abtest.measure.enrolment import NO_VARIANT, tally
from abtest.measure.labels import Labels
from abtest.measure.measurements import MISSING, OTHER, Assignment, Measurements, MetricData, Term
from abtest.measure.population import Population
from abtest.query.clock import day_of_number
from abtest.result import Clip, LeftOut
from abtest.spec.models import Spec
from abtest.stats.summaries import Array


def assemble(
    spec: Spec,
    plan: CellPlan,
    labels: Labels,
    population: Population,
    total: Array,
    breakdowns: Mapping[str, Breakdown],
    left_out: list[LeftOut],
) -> Measurements:
    variants, calendar = labels.variants, population.calendar
    units = dict(zip(variants, total[:, plan.units].tolist(), strict=True))
    segments = {
        name: _largest_first(breakdowns[f"segment {name}"], plan.units) for name in spec.segments
    }
    days = _cumulative(breakdowns.get("day", {}))
    assignment = Assignment(units, population.mixed)
    for name, cells in segments.items():
        if cells:
            assignment.by_level[name] = np.array([it[:, plan.units] for it in cells.values()]).T
    if days:
        running = np.array([cells[:, plan.units] for cells in days.values()])
        assignment.by_day = np.maximum(np.diff(running, axis=0, prepend=0), 0).T
        calendar.daily_units = dict(zip(days, assignment.by_day.sum(axis=0).tolist(), strict=True))
    steps = [
        LeftOut(f"{name}: rows of totals", "rows", {NO_VARIANT: relation.totals_rows})
        for name, relation in plan.vectors.session.engine.relations.items()
        if relation.totals_rows
    ]
    steps += left_out + population.left_out
    metrics = {}
    for name, unpacker in plan.metrics.items():
        reading = plan.vectors.readings[name]
        metrics[name] = MetricData(
            total=unpacker.slice(total, variants),
            segments={
                segment: {value: unpacker.slice(it, variants) for value, it in cells.items()}
                for segment, cells in segments.items()
            },
            days={day: unpacker.slice(cells, variants) for day, cells in days.items()},
            uncapped=plan.uncapped[name].slice(total, variants) if reading.clippings else None,
            clips=[
                Clip(
                    it.kind,
                    it.side,
                    it.at,
                    it.bound.amount if it.bound.percentile else None,
                    dict(zip(variants, map(round, total[:, place].tolist()), strict=True)),
                )
                for it, place in zip(reading.clippings, plan.clipped[name], strict=True)
            ],
            covariates=[
                Term(
                    label,
                    f"{name}, {label}" if " before" in label else label.split(" = ")[0],
                    it.is_binary,
                )
                for label, it in reading.covariates
            ],
            categories=list(reading.categories),
        )
        pending, counted = total[:, unpacker.pending], total[:, unpacker.totals[0]]
        valueless = total[:, plan.eligible[name]] - counted - pending
        for step, amounts in (("window still open", pending), ("no value", valueless)):
            steps.append(
                tally(f"{name}: {step}", "units", variants, zip(variants, amounts, strict=True))
            )
    steps = [step for step in steps if step.by_variant]
    return Measurements(variants, labels.control, units, assignment, calendar, metrics, steps)


def _largest_first(cells: Breakdown, units: int) -> Breakdown:
    def rank(value: str) -> tuple[bool, bool, float, str]:
        return value == MISSING, value == OTHER, -cells[value][:, units].sum(), value

    return {value: cells[value] for value in sorted(cells, key=rank)}


def _cumulative(cells: Breakdown) -> dict[date, Array]:
    days = sorted(cells)
    return dict(zip(map(day_of_number, days), accumulate(cells[day] for day in days), strict=True))
