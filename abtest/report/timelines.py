"""How each effect moved as units came in, on the same scale as its headline."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from abtest import formatting
from abtest.metrics.tests import TESTS
from abtest.report import wording
from abtest.report.categories import has_categories
from abtest.report.charts.plots import Plot, Point, day_number, day_ticks
from abtest.report.charts.scale import Label, Scale, spanning
from abtest.result import Metric, Result, TimelinePoint

_MOST_STRETCHING = 2.5
"""An early estimate may stretch the scale this much. Past that, it is marked at the edge."""


class Reading(NamedTuple):
    """What pointing at a strip of a plot shows."""

    width: float
    text: str


@dataclass(frozen=True)
class Timeline:
    metric: str
    label: str
    is_secondary: bool
    plot: Plot
    points: list[Point]
    readings: list[Reading]
    note: str | None

    def drawing(self) -> Markup:
        return self.plot.band(self.points)


def timelines_of(result: Result, name: str) -> list[Timeline]:
    """A metric's timelines share a scale."""
    metric = result.metrics[name]
    comparisons = list(metric.comparisons.values())
    has_lifts = any(day.lift is not None for one in comparisons for day in one.timeline)
    relative = has_lifts and wording.is_relative(comparisons)
    series = []
    for comparison in comparisons:
        days = [day for day in comparison.timeline if _point(day, relative)]
        if len(days) > 1:
            series.append((comparison, days, [p for day in days if (p := _point(day, relative))]))
    if not series:
        return []
    label = partial(wording.signed, style=metric.format, relative=relative)
    scale = _scale([points for _, _, points in series], label)
    timelines = []
    for comparison, days, points in series:
        plot = Plot(scale, day_ticks(int(points[0].at), int(points[-1].at)))
        widths = plot.widths([point.at for point in points])
        texts = [_reading(day, metric.format, relative) for day in days]
        timelines.append(
            Timeline(
                metric.title or name,
                wording.pair(comparison),
                metric.role == "secondary",
                plot,
                points,
                list(map(Reading, widths, texts)),
                _off_scale(scale, days, points),
            )
        )
    return timelines


def why_no_timeline(metric: Metric) -> str:
    if has_categories(metric):
        return "shares of categories have no single effect to draw"
    tests = [TESTS.get(comparison.test) for comparison in metric.comparisons.values()]
    if any(test and test.needs != "sums" for test in tests):
        return "its test puts all values in order, which is done once and not for each day"
    return "it has a value on fewer than two days"


def _point(day: TimelinePoint, relative: bool) -> Point | None:
    value, interval = wording.on_scale(day, relative)
    return None if value is None else Point(day_number(day.day), value, interval)


def _reading(day: TimelinePoint, style: str, relative: bool) -> str:
    change = wording.signed_with_range(*wording.on_scale(day, relative), style, relative)
    return f"{day.day}: {change}, from {formatting.count(day.n, 'unit')}"


def _scale(series: list[list[Point]], label: Label) -> Scale:
    """Fitted to the later days, as the first days' bands would flatten everything else."""
    values = [0.0]
    for points in series:
        values += [point.value for point in points[len(points) // 3 :]]
        for point in points[2 * len(points) // 3 :]:
            values += [end for end in point.interval or () if end is not None]
    room = (_MOST_STRETCHING - 1) * (max(values) - min(values))
    low, high = min(values) - room, max(values) + room
    values += [point.value for points in series for point in points if low <= point.value <= high]
    # With room on both sides of zero, so that a band is seen to cross it.
    gap = 0.05 * (max(values) - min(values)) or 0.01
    return spanning([*values, -gap, gap], label)


def _off_scale(scale: Scale, days: list[TimelinePoint], points: list[Point]) -> str | None:
    beyond = [
        (day, point.value)
        for day, point in zip(days, points, strict=True)
        if not scale.holds(point.value)
    ]
    if not beyond:
        return None
    day, value = max(beyond, key=lambda pair: abs(pair[1]))
    return f"An arrow marks a day off the scale. The furthest is {scale.label(value)} on {day.day}."
