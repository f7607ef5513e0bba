"""One experiment as templates see it: every word chosen and every number rounded."""

from collections.abc import Iterator
from functools import cached_property

import yaml

from abtest import formatting
from abtest.report import standing, wording
from abtest.report.breakdowns import Breakdown, breakdowns_of
from abtest.report.details import MetricDetails, metric_details
from abtest.report.outlook import Outlook, outlook_of
from abtest.report.scorecard import Block, on_shared_scales, totals_block
from abtest.report.segments import SegmentView, segment_views
from abtest.report.summary import Grid, summary_of
from abtest.report.table import Table
from abtest.report.timelines import Timeline, timelines_of, why_no_timeline
from abtest.report.wording import Badge
from abtest.result import Result

_ROLES = {"primary": "Primary metrics", "guardrail": "Guardrails", "secondary": "Secondary metrics"}
_MOST_TIMELINES_SHOWN = 6
_MOST_SECTIONS_WITHOUT_CONTENTS = 3


class ReportView:
    def __init__(self, result: Result, has_index: bool = True) -> None:
        self.result, self.has_index = result, has_index
        self.title = result.title or result.name
        self.verdict = wording.verdict_of(result)
        self.headline, *self.reasons = result.recommendation.reasons
        self.confidence = formatting.confidence(result.alpha)
        self.is_invalid = result.recommendation.verdict == "invalid"
        self.decision = standing.decision_text(result)
        self.checks = standing.checks_of(result)
        self.alerts = [check for check in self.checks if check.is_alert]
        self.facts = list(standing.facts_of(result))
        self.notes = list(standing.notes_of(result))
        self.progress = wording.progress_text(result.progress) if result.progress else None
        self.progress_facts = list(standing.progress_facts(result))
        self.pending = standing.pending_facts(result)
        self._names = [
            name
            for role in _ROLES
            for name, metric in result.metrics.items()
            if metric.role == role and metric.comparisons
        ]

    @property
    def by_variant(self) -> list[tuple[str, Badge]]:
        verdicts = wording.variant_verdicts(self.result)
        has_news = set(self.result.recommendation.by_variant.values()) - {"keep_running", "invalid"}
        return list(verdicts.items()) if len(verdicts) > 1 and has_news else []

    @property
    def further_reasons(self) -> list[str]:
        """Without those that an alert repeats."""
        repeated = {check.message for check in self.alerts}
        return [reason for reason in self.reasons if reason not in repeated]

    @property
    def is_undone(self) -> bool:
        """Whether the team has dropped the change, so that the verdict is only history."""
        decision = self.result.decision
        return bool(decision and decision.outcome != "shipped")

    @cached_property
    def contents(self) -> list[tuple[str, str]]:
        """Each section's anchor and name, for a page that is long enough to need them."""
        links = [("summary", "Summary")] if self.summary else []
        links += [(f"section-{n}", heading) for n, (heading, _) in enumerate(self.sections, 1)]
        if self.outlook:
            links.append(("outlook", "What to expect"))
        links += [(f"breakdown-{n}", part.title) for n, part in enumerate(self.breakdowns, 1)]
        if self.timelines:
            links.append(("timeline", "Timeline"))
        links += [(f"segment-{n}", f"By {part.name}") for n, part in enumerate(self.segments, 1)]
        is_long = self.summary or len(links) > _MOST_SECTIONS_WITHOUT_CONTENTS
        return [*links, ("details", "Details")] if is_long else []

    @cached_property
    def sections(self) -> list[tuple[str, list[Block]]]:
        blocks: dict[str, list[Block]] = {}
        for name in self._names:
            heading = _ROLES[self.result.metrics[name].role]
            blocks.setdefault(heading, []).append(totals_block(self.result, name))
        return [(heading, on_shared_scales(own)) for heading, own in blocks.items()]

    @cached_property
    def summary(self) -> list[Grid]:
        return summary_of(self.sections)

    @property
    def charted(self) -> list[Block]:
        return [block for _, blocks in self.sections for block in blocks if block.has_bars]

    @property
    def method(self) -> str:
        return " ".join(self._method())

    def _method(self) -> Iterator[str]:
        rows = [row for _, blocks in self.sections for block in blocks for row in block.rows]
        alpha = formatting.number(self.result.alpha, 6)
        if self.charted:
            yield (
                f"The {self.confidence} interval is the range of true changes that fit the data."
            )
        yield (
            "p is how often chance alone would give a gap this large, and a change counts as real "
            f"when p is under {alpha}."
        )
        if any(row.p_alone for row in rows):
            yield (
                "Comparing many things, or looking every day, gives chance more tries, so p is "
                'raised to allow for that. The p marked "alone" is not raised, and never decides.'
            )
        if any(row.status == wording.BY_CHANCE for row in rows):
            yield (
                f'"{wording.BY_CHANCE.text}" marks an interval that is clear of zero, but only '
                "as some would be by luck among this many comparisons."
            )
        if any(" pp" in row.change for row in rows):
            yield '"pp" means percentage points.'
        yield self.result.stopping_note

    @cached_property
    def outlook(self) -> Outlook | None:
        return outlook_of(self.result, self._names)

    @cached_property
    def breakdowns(self) -> list[Breakdown]:
        return [part for name in self._names for part in breakdowns_of(self.result, name)]

    @cached_property
    def _timelines(self) -> dict[str, list[Timeline]]:
        return {name: timelines_of(self.result, name) for name in self._names}

    @property
    def timelines(self) -> list[Timeline]:
        return [timeline for own in self._timelines.values() for timeline in own]

    @property
    def timeline_groups(self) -> tuple[list[Timeline], list[Timeline]]:
        """Those to show at once, and those to fold away."""
        shown: list[Timeline] = []
        folded: list[Timeline] = []
        for own in filter(None, self._timelines.values()):
            has_room = len(shown) + len(own) <= _MOST_TIMELINES_SHOWN
            if not shown or (has_room and not own[0].is_secondary):
                shown += own
            else:
                folded += own
        return shown, folded

    @property
    def missing_timelines(self) -> list[str]:
        """Why a metric has none, in an experiment that has days."""
        if not (self.timelines or "time" in self.result.spec.get("data", {})):
            return []
        titles: dict[str, list[str]] = {}
        for name, own in self._timelines.items():
            if not own:
                metric = self.result.metrics[name]
                titles.setdefault(why_no_timeline(metric), []).append(metric.title or name)
        return [
            f"There is no timeline for {formatting.listing(names)}: {reason}."
            for reason, names in titles.items()
        ]

    @cached_property
    def segments(self) -> list[SegmentView]:
        return segment_views(self.result, self._names)

    @cached_property
    def details(self) -> list[MetricDetails]:
        metrics = self.result.metrics
        return [metric_details(self.result, name, metrics[name]) for name in self._names]

    @property
    def left_out(self) -> Table | None:
        steps = self.result.left_out
        present = dict.fromkeys(variant for step in steps for variant in step.by_variant)
        variants = list(dict.fromkeys([*self.result.units, *present]))
        rows = [
            [
                f"{step.step} ({step.counted})",
                *(f"{step.by_variant.get(name, 0):,}" for name in variants),
            ]
            for step in steps
        ]
        return Table(["Step", *variants], rows) if steps else None

    @property
    def spec(self) -> str:
        return yaml.safe_dump(
            self.result.spec, sort_keys=False, allow_unicode=True, default_flow_style=None
        )

    @property
    def sql(self) -> str:
        return ";\n\n".join(self.result.sql)
