"""Each segment's scorecard, and in words, whether the effect differs between its values."""

from dataclasses import replace
from typing import NamedTuple

from abtest import formatting
from abtest.report import wording
from abtest.report.scorecard import Block, Entry, on_shared_scales, parts_block
from abtest.result import Metric, Result
from abtest.stats.multiplicity import adjusted

_MOST_ROWS_SHOWN = 12

Key = tuple[str, str, str]
"""A metric, a segment and a comparison."""


class SegmentView(NamedTuple):
    name: str
    deciding: list[Block]
    secondary: list[Block]
    findings: list[str]
    """Where the effect differs. A reader must not miss these."""
    summary: str
    shown: list[Block]
    folded: list[Block]


def segment_views(result: Result, names: list[str]) -> list[SegmentView]:
    """`names` are the metrics, in the order of the page."""
    differing = _differing(result)
    blocks: dict[str, list[tuple[Metric, Block]]] = {}
    for name in names:
        metric = result.metrics[name]
        for segment, parts in metric.segments.items():
            for key in metric.comparisons if parts else ():
                block = _block(result, (name, segment, key), (name, segment, key) in differing)
                blocks.setdefault(segment, []).append((metric, block))
    return [_view(result, segment, own) for segment, own in blocks.items()]


def _differing(result: Result) -> set[Key]:
    """Among many tests, some always seem to differ. Secondaries are a family of their own."""
    differing = set()
    for is_secondary in (False, True):
        p_values = {
            (name, segment, key): test.p_value
            for name, metric in result.metrics.items()
            if (metric.role == "secondary") == is_secondary
            for segment, tests in metric.heterogeneity.items()
            for key, test in tests.items()
        }
        corrected = adjusted(list(p_values.values()), result.correction)
        differing |= {key for key, p in zip(p_values, corrected, strict=True) if p < result.alpha}
    return differing


def _block(result: Result, place: Key, differs: bool) -> Block:
    name, segment, key = place
    metric = result.metrics[name]
    entries = [
        Entry(value, part.comparisons[key], part.groups)
        for value, part in metric.segments[segment].items()
    ]
    block = parts_block(result, name, entries, has_mark=True)
    if result.recommendation.verdict == "invalid":
        return block
    changes: dict[str, list[str]] = {"better": [], "worse": []}
    for entry, row in zip(entries, block.rows, strict=True):
        if entry.comparison.outcome in changes:
            changes[entry.comparison.outcome].append(f"{row.label} ({row.change})")
    total = metric.comparisons[key]
    reverses = bool(changes["worse"] and (changes["better"] or total.outcome == "better"))
    if not (differs or reverses):
        return block
    subject = f"The effect of {wording.short_pair(total, result.control)} on {block.name}"
    sides = [f"{side} for {formatting.listing(parts)}" for side, parts in changes.items() if parts]
    finding = f"{subject} {'reverses' if reverses else 'differs'} by {segment}"
    if sides:
        finding += f": it is {', but '.join(sides)}"
    return replace(block, finding=f"{finding}.")


def _view(result: Result, segment: str, own: list[tuple[Metric, Block]]) -> SegmentView:
    blocks = on_shared_scales([block for _, block in own])
    deciding = blocks[: sum(metric.role != "secondary" for metric, _ in own)]
    is_short = sum(len(block.rows) for block in deciding) <= _MOST_ROWS_SHOWN
    shown, folded = [], []
    for index, block in enumerate(blocks):
        if block.finding or (is_short and index < len(deciding)):
            shown.append(block)
        else:
            folded.append(block)
    findings = [block.finding for block in blocks if block.finding]
    if result.recommendation.verdict == "invalid":
        summary = "These numbers cannot be trusted either."
    elif findings:
        summary = "Treat a difference as an idea for the next experiment. Segments never decide."
    elif any(metric.heterogeneity.get(segment) for metric, _ in own):
        summary = (
            f"There is no clear sign that the effect differs by {segment}. The gaps between rows "
            "could be chance."
        )
    else:
        summary = f"The data cannot show whether the effect differs by {segment}."
    secondary = blocks[len(deciding) :]
    return SegmentView(segment, deciding, secondary, findings, summary, shown, folded)
