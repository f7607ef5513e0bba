"""What lies inside a metric: categories, a funnel's steps, a curve, or periods of a window."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup

from abtest import formatting
from abtest.formatting import NOTHING, percent
from abtest.report import wording
from abtest.report.categories import has_categories, shares_of, target_shares
from abtest.report.charts.plots import SERIES, Plot
from abtest.report.charts.scale import round_ticks, spanning
from abtest.report.scorecard import Block, Entry, on_shared_scales, parts_block
from abtest.report.table import Table
from abtest.result import Curve, Metric, Period, Result, Segment, Trend

_MOST_CURVE_ROWS = 7
_POOLED = (
    " The split changed over time, and this chart pools all days. Where it disagrees with a "
    "tested change, trust the test, which compares like days."
)


class Share(NamedTuple):
    text: str
    width: float
    """Of its bar, in percent."""
    note: str | None = None


class Shares(NamedTuple):
    """A row for each category or step, and a column for each variant."""

    header: list[str]
    rows: list[tuple[str, list[Share]]]

    @property
    def table(self) -> Table:
        rows = [
            [label, *(f"{cell.text} ({cell.note})" if cell.note else cell.text for cell in cells)]
            for label, cells in self.rows
        ]
        return Table(self.header, rows)


class CurveView(NamedTuple):
    plot: Plot
    drawing: Markup
    legend: list[tuple[str, int]]
    """Each variant, with the number of its line's look."""
    table: Table


class Breakdown(NamedTuple):
    title: str
    explanation: str
    shares: Shares | None = None
    curve: CurveView | None = None
    blocks: tuple[Block, ...] = ()
    part: str = ""
    """What a row of `blocks` is."""


def breakdowns_of(result: Result, name: str) -> list[Breakdown]:
    metric = result.metrics[name]
    title = metric.title or name
    is_ramp = any(comparison.values for comparison in metric.comparisons.values())
    caveat = _POOLED if is_ramp else ""
    breakdowns = []
    if has_categories(metric):
        explanation = "The share of each variant's units in each category."
        breakdowns.append(Breakdown(f"{title}: shares", explanation, _categories(metric)))
    if metric.steps:
        explanation = (
            "Each bar is the share of all units that got this far, and only those shares are "
            "tested. The rates from step to step are not: the people who reach a step differ "
            f"between variants, so those rates compare different people.{caveat}"
        )
        blocks = tuple(_blocks(result, name, metric.steps).values())
        breakdowns.append(
            Breakdown(f"{title}: step by step", explanation, _funnel(metric), None, blocks, "Step")
        )
    if metric.curve and len(metric.curve.days) > 1 and any(metric.curve.shares.values()):
        explanation = f"The share of units that had got there, by days since exposure.{caveat}"
        breakdowns.append(Breakdown(f"{title}: how soon", explanation, curve=_curve(metric.curve)))
    if metric.periods:
        breakdowns.append(_periods(result, name))
    return breakdowns


def _blocks(result: Result, name: str, parts: Mapping[str, Segment | Period]) -> dict[str, Block]:
    """By comparison."""
    blocks = {}
    for key in result.metrics[name].comparisons:
        entries = [
            Entry(label, part.comparisons[key], part.groups)
            for label, part in parts.items()
            if key in part.comparisons
        ]
        if entries:
            blocks[key] = parts_block(result, name, entries)
    return dict(zip(blocks, on_shared_scales(list(blocks.values())), strict=True))


def _share(share: float | None, longest: float, note: str | None = None) -> Share:
    if share is None:
        return Share(NOTHING, 0)
    return Share(percent(share, 3), round(100 * max(share, 0) / (longest or 1), 1), note)


def _categories(metric: Metric) -> Shares:
    columns = [(variant, shares_of(group)) for variant, group in metric.groups.items()]
    if target := target_shares(metric):
        columns.append(("Target", target))
    categories = list(dict.fromkeys(category for _, shares in columns for category in shares))
    longest = max((share for _, shares in columns for share in shares.values()), default=1)
    rows = [
        (category, [_share(shares.get(category), longest) for _, shares in columns])
        for category in categories
    ]
    return Shares(["Category", *(variant for variant, _ in columns)], rows)


def _funnel(metric: Metric) -> Shares:
    reached = [
        [step.groups[variant].value for variant in metric.groups] for step in metric.steps.values()
    ]
    longest = max(share or 0 for share in reached[0])
    before: list[float | None] = [None] * len(metric.groups)
    rows = []
    for step, shares in zip(metric.steps, reached, strict=True):
        notes = [
            f"{percent(share / earlier)} of the step before" if share and earlier else None
            for share, earlier in zip(shares, before, strict=True)
        ]
        cells = [_share(share, longest, note) for share, note in zip(shares, notes, strict=True)]
        rows.append((step, cells))
        before = shares
    return Shares(["Step", *metric.groups], rows)


def _curve(curve: Curve) -> CurveView:
    days = curve.days
    series = {variant: shares for variant, shares in curve.shares.items() if shares}
    scale = spanning([share for shares in series.values() for share in shares], percent)
    span = days[-1] - days[0]
    # A tick near an end would run into that end's label.
    inner = [day for day in round_ticks(days[0], days[-1]) if 0.18 < (day - days[0]) / span < 0.75]
    ticks = {day: formatting.number(day) for day in inner}
    plot = Plot(
        scale, ticks | {day: f"day {formatting.number(day)}" for day in (days[0], days[-1])}
    )
    step = -(-len(days) // _MOST_CURVE_ROWS)
    listed = [index for index in range(len(days) - 1, -1, -step)[::-1] if days[index]]
    columns = [("By day", [formatting.number(days[index]) for index in listed])]
    for variant, shares in series.items():
        columns.append((variant, [percent(shares[index], 3) for index in listed]))
    legend = [(variant, index % SERIES) for index, variant in enumerate(series)]
    return CurveView(plot, plot.lines(days, series.values()), legend, Table.of_columns(columns))


def _periods(result: Result, name: str) -> Breakdown:
    metric = result.metrics[name]
    blocks = _blocks(result, name, {period.label: period for period in metric.periods})
    for key, trend in metric.trend.items():
        if key in blocks and result.recommendation.verdict != "invalid":
            variant = wording.short_pair(metric.comparisons[key], result.control)
            blocks[key] = replace(blocks[key], finding=_trend(trend, variant, metric.format))
    explanation = (
        "The effect in each stretch of time after exposure, among the units that have finished it."
    )
    title = f"{metric.title or name}: does the effect last?"
    return Breakdown(title, explanation, blocks=tuple(blocks.values()), part="Period")


def _trend(trend: Trend, variant: str, style: str) -> str:
    if trend.finding == "too_early":
        return f"It is too early to say whether the effect of {variant} fades."
    opening = f"The effect of {variant} {trend.finding}."
    if trend.finding == "unclear":
        opening = f"There is no clear sign that the effect of {variant} fades or grows."
    if trend.change is None:
        return opening
    change = wording.signed_with_range(trend.change, trend.change_ci, style, False)
    change = change.replace(" pp", " points")
    return f"{opening} From the first period to the last, on the same units, it moves by {change}."
