"""Comparisons as rows of text and interval bars: of totals, segments, steps and periods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import median_high
from typing import NamedTuple

from markupsafe import Markup

from abtest import formatting
from abtest.report import wording
from abtest.report.categories import has_categories, largest_shift
from abtest.report.charts import bars
from abtest.report.charts.scale import Scale, around_zero
from abtest.report.wording import Badge
from abtest.result import Comparison, Group, Interval, Metric, Result

_WIDEST = 4
"""An interval this many times as wide as a typical one is cut, or the rest would be dots."""
_MOST_SHRINKING = 6
"""A block shares a larger scale only if its bars shrink by less than this."""


class Entry(NamedTuple):
    label: str
    comparison: Comparison
    groups: dict[str, Group]


class Row(NamedTuple):
    label: str
    short_label: str
    """Without the control's name."""
    baseline: str
    value: str
    units: str
    change: str
    interval: str
    p_value: str
    p_alone: str | None
    """With no allowance for other comparisons or repeated looks."""
    status: Badge
    note: str
    point: float | None
    bounds: Interval | None
    mark: float | None
    """Where the `mde` or `margin` lies."""
    decides: bool


@dataclass(frozen=True)
class Block:
    """Rows that share an axis."""

    name: str
    qualifier: str
    """What a table must add to the name, such as that values are adjusted."""
    caption: str
    mark_caption: str | None
    rows: list[Row]
    style: str
    relative: bool
    reach: float
    """How far from zero the axis runs."""
    counted: str | None = None
    """What `units` counts, where rows should show it."""
    finding: str | None = None
    anchor: str | None = None

    @cached_property
    def has_bars(self) -> bool:
        return any(row.point is not None for row in self.rows)

    @cached_property
    def _scale(self) -> Scale:
        label = partial(wording.signed, style=self.style, relative=self.relative)
        return around_zero(self.reach, label)

    def axis(self) -> Markup:
        return bars.axis(self._scale)

    def bar(self, row: Row) -> Markup:
        return bars.bar(self._scale, row.point, row.bounds, row.status.tone, row.mark)


def totals_block(result: Result, name: str) -> Block:
    metric = result.metrics[name]
    entries = [
        Entry(wording.pair(comparison), comparison, metric.groups)
        for comparison in metric.comparisons.values()
    ]
    traits = {
        "the share that moved most": has_categories(metric),
        "adjusted": metric.adjustment,
        "capped": metric.clips,
        "weighted for the changing split": any(entry.comparison.values for entry in entries),
        "lower is better": metric.better == "lower",
    }
    qualifiers = [trait for trait, holds in traits.items() if holds]
    if metric.window:
        qualifiers.insert(0, metric.window)
    block = _block(result, name, entries, has_mark=True)
    rows = [
        row._replace(short_label=wording.short_pair(entry.comparison, result.control))
        for row, entry in zip(block.rows, entries, strict=True)
    ]
    return replace(
        block,
        rows=rows,
        qualifier=", ".join(qualifiers),
        caption=", ".join([wording.kind_of(metric), *qualifiers]),
        anchor=anchor_of(result, name),
    )


def parts_block(result: Result, name: str, entries: list[Entry], has_mark: bool = False) -> Block:
    """One comparison in each part of a metric, such as each value of a segment."""
    pair = wording.pair(entries[0].comparison)
    counted = wording.counted_in(result.metrics[name])
    block = _block(result, name, entries, has_mark)
    return replace(block, qualifier=pair, caption=pair, counted=f"{counted}s")


def anchor_of(result: Result, name: str) -> str:
    return f"metric-{list(result.metrics).index(name) + 1}"


def on_shared_scales(blocks: Sequence[Block]) -> list[Block]:
    """Lifts of a similar size get one axis, so that their bars can be compared."""
    shared: dict[float, float] = {}
    largest = 0.0
    for reach in sorted({block.reach for block in blocks if block.relative}, reverse=True):
        if not largest or largest > _MOST_SHRINKING * reach:
            largest = reach
        shared[reach] = largest
    return [
        replace(block, reach=shared[block.reach]) if block.relative else block for block in blocks
    ]


def _block(result: Result, name: str, entries: list[Entry], has_mark: bool) -> Block:
    metric = result.metrics[name]
    relative = wording.is_relative([entry.comparison for entry in entries])
    digits = wording.digits_for(metric)
    rows = [_row(metric, entry, relative, digits) for entry in entries]
    if result.recommendation.verdict == "invalid":
        rows = [row._replace(status=wording.VOID, note="") for row in rows]
    caption = None
    if not has_mark:
        rows = [row._replace(mark=None) for row in rows]
    elif threshold := metric.mde or metric.margin:
        meaning = "smallest gain worth having" if metric.mde else "largest loss accepted"
        caption = f"{meaning}, {formatting.size(threshold, metric.format)}"
    return Block(metric.title or name, "", "", caption, rows, metric.format, relative, _reach(rows))


def _reach(rows: list[Row]) -> float:
    """Holds every estimate that can be trusted, and all but the widest intervals."""
    ends = [max(abs(end or 0) for end in (row.point, *(row.bounds or ()))) for row in rows]
    furthest = max((abs(row.point or 0) for row in rows if row.decides), default=0)
    limit = max(_WIDEST * median_high([end for end in ends if end] or [0]), 1.5 * furthest)
    return max([min(max(ends), limit), *(abs(row.mark or 0) for row in rows)])


def _row(metric: Metric, entry: Entry, relative: bool, digits: int) -> Row:
    label, comparison, groups = entry
    target = None if isinstance(metric.target, dict) else metric.target
    baseline, value = comparison.values or (
        groups[comparison.baseline].value if comparison.baseline else target,
        groups[comparison.variant].value,
    )
    point, bounds = wording.on_scale(comparison, relative)
    p_value, p_alone = wording.p_values(comparison)
    compared = [groups[name] for name in (comparison.baseline, comparison.variant) if name]
    row = Row(
        label=label,
        short_label=label,
        baseline=wording.value(baseline, metric.format, digits),
        value=wording.value(value, metric.format, digits),
        units=f"{sum(group.n for group in compared):,}",
        change=wording.signed(point, metric.format, relative),
        interval=wording.signed_range(bounds, metric.format, relative),
        p_value=p_value,
        p_alone=p_alone,
        status=wording.status_of(comparison),
        note=" ".join(_notes(metric, comparison)),
        point=point,
        bounds=bounds,
        mark=_mark(metric, baseline, relative),
        decides=comparison.decides,
    )
    if shift := largest_shift(metric, comparison, groups):
        category, before, after = shift
        return row._replace(
            baseline=formatting.percent(before, 3),
            value=formatting.percent(after, 3),
            change=f"{wording.signed(after - before, 'percent', False)} in {category}",
        )
    return row


def _notes(metric: Metric, comparison: Comparison) -> Iterator[str]:
    if comparison.harm_since:
        yield f"Harm first showed on {comparison.harm_since}."
    if comparison.diluted_effect is not None:
        diluted, effect = (
            wording.signed(amount, metric.format, False)
            for amount in (comparison.diluted_effect, comparison.effect)
        )
        yield (
            f"The change is {effect} among the units that reached the trigger, "
            f"and {diluted} when spread over all exposed units."
        )


def _mark(metric: Metric, baseline: float | None, relative: bool) -> float | None:
    if not (threshold := metric.mde or metric.margin):
        return None
    is_upwards = bool(metric.mde) == (metric.better == "higher")
    amount = threshold.amount if is_upwards else -threshold.amount
    if threshold.relative == relative:
        return amount
    if not baseline:
        return None
    return amount / abs(baseline) if relative else amount * abs(baseline)
