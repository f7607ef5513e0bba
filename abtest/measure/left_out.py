"""What each step from rows to units left out. Only the days up to the report's own are counted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Literal

from abtest.engines.session import Session
from abtest.measure.census import Census
from abtest.measure.days import day_or_none
from abtest.measure.enrolment import first_profile, plan_days
from abtest.measure.measurements import Horizon, MetricData
from abtest.measure.scanning import Scanned
from abtest.planner.census import all_exposures
from abtest.planner.profile import Times
from abtest.result import LeftOut
from abtest.text import fold

NO_VARIANT = "(none)"
_Amounts = Iterable[tuple[str | None, float]]


def left_out(
    session: Session,
    census: Census,
    scanned: Scanned | None,
    metrics: Mapping[str, MetricData],
    as_of: date | None,
) -> list[LeftOut]:
    inputs, variants = census.times.inputs, census.enrolment.labels.variants
    names = {fold(name): name for name in variants}
    steps = []

    def add(step: str, counted: Literal["rows", "units"], amounts: _Amounts) -> None:
        totals: Counter[str] = Counter()
        for label, amount in amounts:
            totals[names.get(fold(label or ""), NO_VARIANT)] += round(amount)
        if by_variant := {it: totals[it] for it in [*variants, NO_VARIANT] if totals[it] > 0}:
            steps.append(LeftOut(step, counted, by_variant))

    for name, source in inputs.sources.items():
        add(f"{name}: rows of totals", "rows", [(None, source.reader.relation.totals_rows)])
    is_by_unit = bool(inputs.weight and not inputs.spec.data.cumulative)
    for step, amounts in _of_exposures(session, census, as_of or date.max, is_by_unit):
        add(step, "units" if is_by_unit else "rows", amounts)
    if not scanned:
        return steps

    units = scanned.sums.units
    if mixed := units.exposures.mixed:
        unordered = [row for row in session.fetch(mixed) if not row[2]]
        step = f"{'in a cluster ' if inputs.cluster else ''}seen in two variants (counted in both)"
        add(step, "units", [(variants[index], row[4]) for row in unordered for index in row[:2]])
    for table, query in units.exposures.narrowing.excluded.items():
        add(f"in {table}", "units", [(variants[at], count) for at, count in session.fetch(query)])
    for name, counts in census.tables.items():
        if inputs.spec.plan and not inputs.sources[name].time:
            continue  # It grows after the plan is complete, and the report must hold still.
        read = [it for it in counts if it.day is None or it.day <= (as_of or date.max)]
        add(f"{name}: `where`", "rows", [(None, it.rows) for it in read if not it.is_kept])
        if sum(rollup.source == name for rollup in units.rollups) == 1:
            rest = sum(it.rows for it in read if it.is_kept) - scanned.joined[name].counted_rows
            add(f"{name}: for no unit, window or metric", "rows", [(None, rest)])
    for name, data in metrics.items():
        whole = data.total
        add(f"{name}: window still open", "units", whole.pending.items())
        valueless = (
            (variant, whole.eligible[variant] - sums.units - whole.pending[variant])
            for variant, sums in whole.sums.items()
        )
        add(f"{name}: no value", "units", valueless)
    return steps


def _of_exposures(
    session: Session, census: Census, as_of: date, is_by_unit: bool
) -> Iterator[tuple[str, _Amounts]]:
    inputs, profile = census.times.inputs, census.times.profile
    groups = [it for it in census.enrolment.groups if (it.day or as_of) <= as_of]
    amounts = [(it, it.units if is_by_unit else it.rows) for it in groups]
    if inputs.data.kept:
        days = plan_days(Times(inputs, first_profile(inputs, Horizon(profile.horizon))))
        every = session.fetch(all_exposures(inputs, days))
        days = days._replace(last=as_of)
        dropped = [
            (label, (units or 0) if is_by_unit else rows)
            for label, number, rows, units, _ in every
            if (day := day_or_none(inputs.data, number)) is None or days.hold(day)
        ]
        dropped += [(it.label, -size) for it, size in amounts if not it.day or days.hold(it.day)]
        yield "data: `where`", dropped
    start = "the plan's start" if inputs.spec.plan else "the first phase"
    yield f"before {start}", [(it.label, size) for it, size in amounts if not it.has_started]
    closed = profile.closed or date.max
    late = [(it.label, size) for it, size in amounts if it.day and it.day > closed]
    yield "after enrolment closed", late
    yield (
        "a label that is no variant",
        [(None, size) for size in census.enrolment.labels.strays.values()],
    )
