"""Comparisons as rows of text and interval bars, for the totals and for segments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup

from abtest import formatting
from abtest.report import charts, wording
from abtest.report.wording import Badge
from abtest.result import Comparison, Group, Interval, Metric

Entry = tuple[str, Comparison, dict[str, Group]]
"""A row's label, its comparison, and the groups that it compares."""


class Row(NamedTuple):
    label: str
    baseline: str
    value: str
    units: str
    change: str
    interval: str
    p_value: str
    status: Badge
    point: float | None
    bounds: Interval | None
    mark: float | None
    """Where the `mde` or `margin` lies."""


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
    has_bars: bool

    @cached_property
    def _scale(self) -> charts.Scale:
        reaches = [
            max(abs(end or 0) for end in (row.point, *(row.bounds or ()))) for row in self.rows
        ]
        # One tiny segment's interval must not shrink all of the others to a dot.
        spread = sorted(filter(None, reaches)) or [0]
        limit = 4 * spread[len(spread) // 2]
        values = [min(reach, limit) for reach in reaches] + [row.mark or 0 for row in self.rows]
        return charts.scale_around_zero(
            values, lambda at: wording.signed(at, self.style, self.relative)
        )

    def axis(self) -> Markup:
        return charts.axis(self._scale)

    def bar(self, row: Row) -> Markup:
        return charts.bar(self._scale, row.point, row.bounds, row.status.tone, row.mark)


def totals_block(name: str, metric: Metric) -> Block:
    traits = {
        "adjusted": metric.adjustment,
        "capped": metric.clips,
        "lower is better": metric.better == "lower",
    }
    qualifier = ", ".join(trait for trait, holds in traits.items() if holds)
    entries = [
        (f"{it.variant} vs {it.baseline or 'target'}", it, metric.groups)
        for it in metric.comparisons.values()
    ]
    return block(
        name,
        qualifier,
        ", ".join(filter(None, [wording.kind_of(metric), qualifier])),
        metric,
        entries,
    )


def segment_block(name: str, metric: Metric, segment: str, key: str) -> Block:
    entries = [
        (value, it.comparisons[key], it.groups) for value, it in metric.segments[segment].items()
    ]
    caption = qualifier = (
        f"{metric.comparisons[key].variant} vs {metric.comparisons[key].baseline or 'target'}"
    )
    if test := metric.heterogeneity.get(segment, {}).get(key):
        caption += (
            f". Whether the effect differs between values: {formatting.p_equals(test.p_value)}"
        )
    return block(name, qualifier, caption, metric, entries)


def block(name: str, qualifier: str, caption: str, metric: Metric, entries: list[Entry]) -> Block:
    relative = wording.is_relative([comparison for _, comparison, _ in entries])
    digits, threshold = wording.digits_for(metric), metric.mde or metric.margin
    rows = [_row(metric, *entry, relative, digits) for entry in entries]
    noun = "mde" if metric.mde else "margin"
    mark = f"{noun} {formatting.size(threshold, metric.format)}" if threshold else None
    has_bars = any(row.point is not None for row in rows)
    return Block(name, qualifier, caption, mark, rows, metric.format, relative, has_bars)


def _row(
    metric: Metric,
    label: str,
    it: Comparison,
    groups: dict[str, Group],
    relative: bool,
    digits: int,
) -> Row:
    target = None if isinstance(metric.target, dict) else metric.target
    base = groups[it.baseline].value if it.baseline else target
    point, bounds = wording.on_scale(it, relative)
    mark = None
    if threshold := metric.mde or metric.margin:
        towards = (1 if metric.mde else -1) * (1 if metric.better == "higher" else -1)
        if threshold.relative == relative:
            mark = towards * threshold.amount
        elif base:
            mark = towards * threshold.amount * abs(base) ** (-1 if relative else 1)
    return Row(
        label=label,
        baseline=wording.value(base, metric.format, digits),
        value=wording.value(groups[it.variant].value, metric.format, digits),
        units=f"{sum(groups[name].n for name in (it.baseline, it.variant) if name):,}",
        change=wording.signed(point, metric.format, relative),
        interval=wording.signed_range(bounds, metric.format, relative),
        p_value=wording.p_value(it.p_adjusted),
        status=wording.status_of(it),
        point=point,
        bounds=bounds,
        mark=mark,
    )
