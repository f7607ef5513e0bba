"""SVG charts. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from markupsafe import Markup

from abtest.result import Interval, TimelinePoint

_INSET = 4  # Percent of the width, left free at each end for the outer labels.
_TIMELINE_HEIGHT, _TIMELINE_TOP = 150, 10


class Scale(NamedTuple):
    low: float
    high: float
    ticks: list[float]
    label: Callable[[float], str]

    def share(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))

    def x(self, value: float) -> str:
        return f"{_INSET + (100 - 2 * _INSET) * self.share(value):.1f}%"


def scale_around_zero(values: Sequence[float], label: Callable[[float], str]) -> Scale:
    """Symmetric, so that zero lines up from one metric to the next."""
    reach = 1.08 * max(map(abs, values), default=0) or 1.0
    power = 10 ** math.floor(math.log10(reach * 0.8))
    tick = max(step * power for step in (1, 2, 3, 5) if step * power <= reach * 0.8001)
    return Scale(-reach, reach, [-tick, 0, tick], label)


def axis(scale: Scale) -> Markup:
    parts = [
        Markup('<line class="axis" x1="{}" x2="{}" y1="1" y2="1"/>').format(
            scale.x(scale.low), scale.x(scale.high)
        )
    ]
    for tick in scale.ticks:
        parts.append(
            Markup(
                '<line class="axis" x1="{0}" x2="{0}" y1="0" y2="5"/>'
                '<text x="{0}" y="17" text-anchor="middle">{1}</text>'
            ).format(scale.x(tick), scale.label(tick))
        )
    return Markup("").join(parts)


def bar(
    scale: Scale, point: float | None, interval: Interval | None, tone: str, mark: float | None
) -> Markup:
    """Drawn in a strip 28 high. An end that is open, or off the scale, gets an arrow."""
    # No user's text is in a bar, so it needs no escaping, which would take most of the time.
    line = '<line class="{0}" x1="{1}" x2="{1}" y1="0" y2="28"/>'
    parts = [line.format("grid" if tick else "zero", scale.x(tick)) for tick in scale.ticks]
    if mark is not None:
        parts.append(line.format("mark", scale.x(mark)))
    if interval:
        low = -math.inf if interval[0] is None else interval[0]
        high = math.inf if interval[1] is None else interval[1]
        whisker = '<line class="interval {}" x1="{}" x2="{}" y1="14" y2="14"/>'
        parts.append(whisker.format(tone, scale.x(low), scale.x(high)))
        arrow = (
            '<svg x="{}" y="14" overflow="visible">'
            '<path class="arrow {}" d="M0-7l{} 7L0 7z"/></svg>'
        )
        parts += [arrow.format(scale.x(low), tone, -7)] * (low < scale.low)
        parts += [arrow.format(scale.x(high), tone, 7)] * (high > scale.high)
    if point is not None:
        parts.append(f'<circle class="point {tone}" cx="{scale.x(point)}" cy="14" r="4.5"/>')
    return Markup("".join(parts))


def timeline(points: Sequence[TimelinePoint], label: Callable[[float], str]) -> Markup:
    """The cumulative effect and its band, in a strip 190 high that has room on its left."""
    points = [point for point in points if point.effect is not None]
    scale = _timeline_scale(points, label)
    days = [date.fromisoformat(point.day).toordinal() for point in points]

    def x(day: int) -> float:
        return 100 * (day - days[0]) / (days[-1] - days[0])

    def y(value: float) -> float:
        return _TIMELINE_TOP + _TIMELINE_HEIGHT * (1 - scale.share(value))

    def path(values: list[tuple[int, float]]) -> str:
        return " ".join(f"{x(day):.1f},{y(value):.1f}" for day, value in values)

    def edge(side: int, beyond: float) -> list[tuple[int, float]]:
        ends = [point.effect_ci[side] if point.effect_ci else None for point in points]
        return [(day, beyond if end is None else end) for day, end in zip(days, ends, strict=True)]

    rule = Markup(
        '<line class="{0}" x1="0" x2="100%" y1="{1:.1f}" y2="{1:.1f}"/>'
        '<text x="-6" y="{1:.1f}" dy="4" text-anchor="end">{2}</text>'
    )
    parts = [rule.format("grid" if tick else "zero", y(tick), label(tick)) for tick in scale.ticks]
    parts.append(
        Markup(
            '<svg viewBox="0 0 100 190" preserveAspectRatio="none">'
            '<polygon class="band" points="{}"/><polyline class="trace" points="{}"/></svg>'
            '<circle class="point info" cx="100%" cy="{:.1f}" r="3.5"/>'
        ).format(
            path(edge(1, scale.high) + edge(0, scale.low)[::-1]),
            path([(day, point.effect or 0) for day, point in zip(days, points, strict=True)]),
            y(points[-1].effect or 0),
        )
    )
    bottom = _TIMELINE_TOP + _TIMELINE_HEIGHT
    parts.append(Markup('<line class="axis" x1="0" x2="100%" y1="{0}" y2="{0}"/>').format(bottom))
    tick = Markup(
        '<line class="axis" x1="{0:.1f}%" x2="{0:.1f}%" y1="{1}" y2="{2}"/>'
        '<text x="{0:.1f}%" y="{3}" text-anchor="{4}">{5}</text>'
    )
    anchors = {(days[0] + days[-1]) // 2: "middle", days[0]: "start", days[-1]: "end"}
    for day, anchor in sorted(anchors.items()):
        text = date.fromordinal(day).isoformat()[5 if anchor == "middle" else 0 :]
        parts.append(tick.format(x(day), bottom, bottom + 5, bottom + 19, anchor, text))
    return Markup("").join(parts)


def _timeline_scale(points: Sequence[TimelinePoint], label: Callable[[float], str]) -> Scale:
    """Fitted to the later days, as the first days' bands would flatten everything else."""
    later = points[len(points) // 3 :]
    values = [end for point in later for end in point.effect_ci or () if end is not None]
    values += [0.0, *(point.effect or 0.0 for point in points[len(points) // 10 :])]
    margin = 0.1 * (max(values) - min(values)) or 1.0
    low, high = min(values) - margin, max(values) + margin
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 5.5)
    ticks = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Scale(low, high, ticks, label)
