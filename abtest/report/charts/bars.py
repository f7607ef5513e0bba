"""An estimate as a dot, and its interval as a bar."""

import math

from markupsafe import Markup

from abtest.report.charts.scale import Scale
from abtest.result import Interval

_INSET = 4  # Percent of the width, left free at each end for arrows.
_RULE = '<line class="{0}" x1="{1}" x2="{1}" y1="0" y2="28"/>'
_BAR = '<line class="interval {}" x1="{}" x2="{}" y1="14" y2="14"/>'
_ARROW = '<svg x="{}" y="14" overflow="visible"><path class="arrow {}" d="M0-7l{} 7L0 7z"/></svg>'


def axis(scale: Scale) -> Markup:
    """The ticks' labels, in a strip 16 high."""
    label = '<text class="tick" x="{}" y="12" text-anchor="middle">{}</text>'
    return Markup("".join(label.format(_x(scale, at), scale.label(at)) for at in scale.ticks))


def bar(
    scale: Scale, point: float | None, interval: Interval | None, tone: str, mark: float | None
) -> Markup:
    """In a strip 28 high. What is off the scale gets an arrow, and never a dot at the edge."""
    parts = [_RULE.format("grid" if tick else "zero", _x(scale, tick)) for tick in scale.ticks]
    if mark is not None:
        parts.append(_RULE.format("mark", _x(scale, mark)))
    low = high = point or 0.0
    if interval:
        low = -math.inf if interval[0] is None else interval[0]
        high = math.inf if interval[1] is None else interval[1]
        parts.append(_BAR.format(tone, _x(scale, low), _x(scale, high)))
    if low < scale.low:
        parts.append(_ARROW.format(_x(scale, low), tone, -7))
    if high > scale.high:
        parts.append(_ARROW.format(_x(scale, high), tone, 7))
    if point is not None and scale.holds(point):
        parts.append(f'<circle class="point {tone}" cx="{_x(scale, point)}" cy="14" r="4.5"/>')
    return Markup("".join(parts))


def _x(scale: Scale, value: float) -> str:
    share = min(1.0, max(0.0, scale.share(value)))
    return f"{_INSET + (100 - 2 * _INSET) * share:.1f}%"
