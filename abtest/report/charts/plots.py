"""Values over time: an effect with its band, a line for each variant, or a dot for each test."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup

from abtest.report.charts.scale import Scale
from abtest.result import Interval

_TOP, _HEIGHT = 8, 140
_BOTTOM = _TOP + _HEIGHT
SERIES = 6
"""How many looks the style sheet has for lines."""


class Point(NamedTuple):
    at: float
    value: float
    interval: Interval | None = None
    tone: str = "info"


class Plot:
    """A strip 172 high, with the labels of its scale on its left."""

    def __init__(self, scale: Scale, ticks: dict[float, str]) -> None:
        """`ticks` label the time axis, which runs from the first of them to the last."""
        self.scale, self.ticks = scale, ticks
        self.start, self.end = min(ticks), max(ticks)

    @property
    def gutter(self) -> int:
        """The room that the scale's labels need, in characters."""
        return max(len(self.scale.label(tick)) for tick in self.scale.ticks) + 1

    def widths(self, times: Sequence[float]) -> list[float]:
        """For each time, the percentage of the width that is nearer to it than to another."""
        edges = [0.0, *(self._x((left + right) / 2) for left, right in pairwise(times)), 100.0]
        return [round(right - left, 2) for left, right in pairwise(edges)]

    def band(self, points: Sequence[Point]) -> Markup:
        ranges = [(point.at, point.interval or (None, None)) for point in points]
        upper = [(at, math.inf if high is None else high) for at, (_, high) in ranges]
        lower = [(at, -math.inf if low is None else low) for at, (low, _) in ranges]
        shapes = (
            f'<polygon class="band" points="{self._path(upper + lower[::-1])}"/>'
            f'<polyline class="trace" points="{self._path(point[:2] for point in points)}"/>'
        )
        marked = [point for point in points[:-1] if not self.scale.holds(point.value)]
        return self._framed(shapes, map(self._dot, [*marked, points[-1]]))

    def lines(self, times: Sequence[float], series: Iterable[Sequence[float]]) -> Markup:
        line = '<polyline class="trace series-{}" points="{}"/>'
        shapes = "".join(
            line.format(index % SERIES, self._path(zip(times, values, strict=True)))
            for index, values in enumerate(series)
        )
        return self._framed(shapes, [])

    def dots(self, points: Sequence[Point]) -> Markup:
        return self._framed("", map(self._dot, points))

    def _x(self, time: float) -> float:
        return 100 * (time - self.start) / (self.end - self.start)

    def _y(self, value: float) -> float:
        # Far enough out that a line still leaves the plot at nearly its true slope.
        return _BOTTOM - _HEIGHT * min(50.0, max(-50.0, self.scale.share(value)))

    def _path(self, values: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{self._x(time):.1f},{self._y(value):.1f}" for time, value in values)

    def _dot(self, point: Point) -> str:
        """A value off the scale is an arrow at the edge."""
        x = f"{self._x(point.at):.1f}%"
        if self.scale.holds(point.value):
            y = f"{self._y(point.value):.1f}"
            return f'<circle class="point {point.tone}" cx="{x}" cy="{y}" r="4"/>'
        edge, tip = (_TOP, -7) if point.value > self.scale.high else (_BOTTOM, 7)
        return (
            f'<svg x="{x}" y="{edge}" overflow="visible">'
            f'<path class="beyond {point.tone}" d="M-5 0L0 {tip}L5 0z"/></svg>'
        )

    def _framed(self, shapes: str, marks: Iterable[str]) -> Markup:
        rule = (
            '<line class="{0}" x1="0" x2="100%" y1="{1:.1f}" y2="{1:.1f}"/>'
            '<text class="tick" x="-8" y="{1:.1f}" dy="4" text-anchor="end">{2}</text>'
        )
        parts = [
            rule.format("grid" if tick else "zero", self._y(tick), self.scale.label(tick))
            for tick in self.scale.ticks
        ]
        anchors = {self.start: "start", self.end: "end"}
        for time, text in self.ticks.items():
            x, anchor = f"{self._x(time):.1f}%", anchors.get(time, "middle")
            parts.append(
                f'<line class="axis" x1="{x}" x2="{x}" y1="{_BOTTOM}" y2="{_BOTTOM + 5}"/>'
                f'<text x="{x}" y="{_BOTTOM + 19}" text-anchor="{anchor}">{text}</text>'
            )
        parts.append(  # The inner picture cuts off what leaves the scale.
            f'<svg y="{_TOP}" height="{_HEIGHT}" viewBox="0 {_TOP} 100 {_HEIGHT}" '
            f'preserveAspectRatio="none">{shapes}</svg>'
        )
        return Markup("".join([*parts, *marks]))


def day_number(day: str) -> int:
    return date.fromisoformat(day).toordinal()


def day_ticks(first: int, last: int) -> dict[float, str]:
    return {day: date.fromordinal(day).isoformat() for day in (first, last)}
