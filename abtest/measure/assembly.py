"""From cells to each metric's summaries, over all units, by segment and by day."""

import math
from collections.abc import Callable, Hashable
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from abtest.engines.session import Session
from abtest.measure.cells import Cells, Part, SeriesReader
from abtest.measure.measurements import MetricData, Slice, Stratum, Term
from abtest.measure.orders import add_order
from abtest.measure.running import daily_gains
from abtest.measure.scanning import Scanned, fetch_cells
from abtest.planner.exposures import is_joined
from abtest.planner.levels import MISSING, OTHER, Levels, Subject
from abtest.planner.queries import DAY_KEY, PHASE_KEY, Scan
from abtest.planner.sums import Clipping, Series
from abtest.query.clock import day_of_number
from abtest.query.relation import Row
from abtest.result import Clip, Curve
from abtest.spec.values import duration_text
from abtest.stats.summaries import Array


class Parts(NamedTuple):
    total: Part
    segments: dict[str, dict[str, Part]]
    days: dict[date, Part]
    """Cumulative."""
    daily: dict[tuple[int, date], Array]
    """What each phase and day added."""


def parts_of(session: Session, scanned: Scanned, variants: int) -> Parts:
    plan, spec = scanned.sums, scanned.sums.units.times.inputs.spec
    is_stratified = bool(spec.variants.phases or (spec.waive.balance and spec.data.time))
    scans = list(zip(scanned.queries.scans, scanned.cells, strict=True))
    dated = scans[0]
    if snapshots := scanned.queries.snapshots:
        at_once = 2 if spec.variants.phases else variants
        dated = snapshots, daily_gains(fetch_cells(session, plan, snapshots), at_once)

    def when(scan: Scan, key: Row) -> tuple[int, date | None]:
        times = dict(zip(scan.times, key[1:], strict=False))
        day = day_of_number(times[DAY_KEY]) if DAY_KEY in times else None
        return times.get(PHASE_KEY, 0), day

    def stratum(phase: int, day: date | None) -> Stratum:
        return Stratum(phase, day if spec.waive.balance else None)

    def split(scan: Scan, cells: Cells, segment: str | None) -> dict[Any, Part]:
        added = cells.added_by(_value_in(scan, segment), variants)
        parts = {value: Part(sums, {}) for value, sums in added.items()}
        if is_stratified:
            scan, cells = dated if snapshots else (scan, cells)
            value_of = _value_in(scan, segment)
            by_stratum = cells.added_by(
                lambda it: (value_of(it), stratum(*when(scan, it))), variants
            )
            for value, key in sorted(by_stratum, key=lambda pair: pair[1]):
                if value in parts:
                    parts[value].strata[key] = by_stratum[value, key]
        return parts

    total = split(*scans[0], None).get(None, Part(scans[0][1].total(variants), {}))
    segments = {
        name: _in_order(scanned, name, split(scan, cells, name))
        for scan, cells in scans
        for name in scan.segments
    }
    daily = dated[1].added_by(lambda key: when(dated[0], key), variants) if spec.data.time else {}
    daily = {key: daily[key] for key in sorted(daily, key=lambda key: key[::-1])}
    days, so_far = {}, Part(np.zeros_like(total.sums), {})
    for (phase, day), added in daily.items():
        key = stratum(phase, day)
        strata = so_far.strata | {key: so_far.strata.get(key, 0) + added} if is_stratified else {}
        days[day] = so_far = Part(so_far.sums + added, strata)
    return Parts(total, segments, days, daily)


def metric_data(
    session: Session, scanned: Scanned, parts: Parts, variants: list[str], name: str
) -> MetricData:
    plan, times = scanned.sums, scanned.sums.units.times
    sums = plan.metrics[name]

    def over_all(series: Series) -> Slice:
        whole = SeriesReader(plan, series, variants).slice(parts.total)
        _add_largest_clusters(session, scanned, series, whole)
        return whole

    reader = SeriesReader(plan, sums.main, variants)
    clips = [_clip(session, scanned, it, parts.total.sums, variants) for it in sums.clippings]
    data = MetricData(
        total=over_all(sums.main),
        segments={
            segment: {value: reader.slice(part) for value, part in by_value.items()}
            for segment, by_value in parts.segments.items()
        },
        days={day: reader.slice(part) for day, part in parts.days.items()},
        clips=[clip for clip in clips if clip],
        covariates=[
            Term(it.label, it.covariate, it.number.level_of is not None) for it in sums.regressors
        ],
        categories=sums.categories,
        steps={step: over_all(series) for step, series in sums.steps.items()},
        periods={
            f"{duration_text(window.start)} to {duration_text(window.end)}": over_all(series)
            for window, series in sums.periods.items()
            if window.end
        },
        change=sums.change and over_all(sums.change),
        is_growing=any(
            feature.window.end is None
            and times.inputs.sources[feature.source].time is not None
            and (times.profile.repeats or is_joined(times, feature))
            for feature in times.inputs.spec.features_of(name)
        ),
    )
    if data.clips and sums.uncapped:
        data.uncapped = over_all(sums.uncapped)
    if name in scanned.queries.curves:
        data.curve = _curve(session, scanned, name, data.total)
    for (metric, segment), queries in scanned.queries.orders.items():
        if metric == name:
            slices = data.segments[segment] if segment else {"all": data.total}
            add_order(session, queries, slices, variants)
    return data


def _value_in(scan: Scan, segment: str | None) -> Callable[[Row], Hashable]:
    if segment is None:
        return lambda _: None
    position = 1 + len(scan.times) + scan.segments.index(segment)
    return lambda key: key[position]


def _in_order(scanned: Scanned, segment: str, parts: dict[str, Part]) -> dict[str, Part]:
    """Bins rise, and other values come largest first."""
    plan = scanned.sums
    levels = plan.assumptions.levels.get(Subject("segment", segment))
    levels = levels or Levels(bins=tuple(plan.units.times.inputs.spec.segments[segment].bins or ()))

    def rank(value: str) -> tuple[bool, bool, float, str]:
        place = -parts[value].sums[:, plan.unit_count].sum()
        if levels.bins and value in levels.bin_names:
            place = levels.bin_names.index(value)
        return value == MISSING, value == OTHER, place, value

    return {value: parts[value] for value in sorted(parts, key=rank)}


def _clip(
    session: Session, scanned: Scanned, clipping: Clipping, total: Array, variants: list[str]
) -> Clip | None:
    """None for a percentile of no values."""
    bound, limit = clipping.bound, clipping.bound.amount
    if bound.percentile:
        ((limit,),) = session.fetch(scanned.sums.constants[clipping.limit])
    if limit is None:
        return None
    units = dict(zip(variants, map(round, total[:, clipping.clipped].tolist()), strict=True))
    percentile = bound.amount if bound.percentile else None
    return Clip(clipping.kind, clipping.side, float(limit), percentile, units)


def _add_largest_clusters(session: Session, scanned: Scanned, series: Series, whole: Slice) -> None:
    if not (query := scanned.queries.largest_clusters):
        return
    columns = scanned.sums.cells.cluster_columns
    table = np.array(session.fetch(query), dtype=np.float64).reshape(-1, 1 + len(columns))
    vectors = np.nan_to_num(table[:, [1 + columns.index(it) for it in series.places.in_cluster]])
    for index, (name, sums) in enumerate(whole.sums.items()):
        own = vectors[(table[:, 0] == index) & (vectors[:, 0] > 0)]
        whole.sums[name] = sums._replace(largest=own[np.lexsort(-own.T[::-1])])


def _curve(session: Session, scanned: Scanned, name: str, whole: Slice) -> Curve:
    step, length, query = scanned.queries.curves[name]
    steps = math.ceil(length / step - 1e-9)
    counts = np.zeros((len(whole.sums), steps))
    for variant, index, units in session.fetch(query):
        counts[variant, min(max(int(index), 0), steps - 1)] += units
    shares = {
        variant: [0.0, *(reached.cumsum() / (sums.units or 1)).tolist()]
        for (variant, sums), reached in zip(whole.sums.items(), counts, strict=True)
    }
    return Curve([min(index * step, length) for index in range(steps + 1)], shares)
