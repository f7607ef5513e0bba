"""One experiment as templates see it: every word chosen and every number rounded."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import yaml
from markupsafe import Markup

from abtest import formatting
from abtest.report import charts, wording
from abtest.report.details import MetricDetails, Table, metric_details
from abtest.report.scorecard import Block, segment_block, totals_block
from abtest.report.wording import Badge
from abtest.result import Progress, Result

_ROLES = {"primary": "Primary metrics", "guardrail": "Guardrails", "secondary": "Secondary metrics"}


class CheckView(NamedTuple):
    name: str
    status: Badge
    message: str


class Timeline(NamedTuple):
    metric: str
    label: str
    is_secondary: bool
    drawing: partial[Markup]


class SegmentView(NamedTuple):
    name: str
    deciding: list[Block]
    secondary: list[Block]


class ReportView:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.title = result.title or result.name
        self.verdict = wording.VERDICTS[result.recommendation.verdict]
        self.headline, *self.reasons = result.recommendation.reasons
        self.confidence = formatting.confidence(result.alpha)
        self.is_invalid = result.recommendation.verdict == "invalid"

    @property
    def facts(self) -> list[str]:
        result = self.result
        units = ", ".join(f"{count:,} in {variant}" for variant, count in result.units.items())
        is_dated = "time" in result.spec.get("data", {}) or "tables" in result.spec
        facts = [
            result.owner and f"Owner: {result.owner}",
            result.as_of and f"{'Data through' if is_dated else 'As of'} {result.as_of}",
            any(result.units.values()) and f"Units: {units}",
        ]
        return [fact for fact in facts if isinstance(fact, str)]

    @property
    def by_variant(self) -> list[tuple[str, Badge]]:
        verdicts = self.result.recommendation.by_variant
        shown = len(verdicts) > 1 and not self.is_invalid
        return [(name, wording.VERDICTS[it]) for name, it in verdicts.items() if shown]

    @property
    def decision(self) -> str | None:
        if not (it := self.result.decision):
            return None
        words = [it.outcome.replace("_", " ").capitalize(), it.variant, "on", it.date]
        sentence = " ".join(filter(None, [*words, it.by and f"by {it.by}"])) + "."
        advice = self.result.recommendation
        follows = advice.verdict == "ship" and (
            not it.variant or advice.by_variant.get(it.variant, "ship") == "ship"
        )
        against = (
            "This is not what the data recommends."
            if it.outcome == "shipped" and not follows
            else None
        )
        return " ".join(filter(None, [sentence, it.note, against]))

    @cached_property
    def checks(self) -> list[CheckView]:
        return [
            CheckView(
                name.replace("_", " ").capitalize(),
                wording.CHECKS[it.status],
                f"{it.message} Waived: {it.waived}" if it.waived else it.message,
            )
            for name, it in self.result.checks.items()
        ]

    @property
    def alerts(self) -> list[CheckView]:
        return [check for check in self.checks if check.status.tone != "good"]

    @property
    def progress(self) -> str | None:
        return wording.progress_text(self.result.progress) if self.result.progress else None

    @property
    def progress_facts(self) -> list[str]:
        return list(self._progress_facts(self.result.progress)) if self.result.progress else []

    def _progress_facts(self, it: Progress) -> Iterator[str]:
        planned = f" of {it.planned_units:,} planned" if it.planned_units else ""
        yield f"{it.units:,}{planned} units in {formatting.count(it.days, 'day')} from {it.start}."
        if it.enrolment_closed:
            yield f"Enrolment closed on {it.enrolment_closed}."
        if it.expected_end:
            yield f"Expected to be complete on {it.expected_end}."
        for name, size in it.detectable.items():
            amount = formatting.size(size, self.result.metrics[name].format)
            yield f"So far, a change of {amount} in {name} would be found 80% of the time."

    @cached_property
    def sections(self) -> list[tuple[str, list[Block]]]:
        metrics = {name: it for name, it in self.result.metrics.items() if it.comparisons}
        return [
            (heading, blocks)
            for role, heading in _ROLES.items()
            if (
                blocks := [
                    totals_block(name, it) for name, it in metrics.items() if it.role == role
                ]
            )
        ]

    @property
    def charted(self) -> list[Block]:
        return [block for _, blocks in self.sections for block in blocks if block.has_bars]

    @property
    def method(self) -> str:
        result = self.result
        return (
            f"Alpha is {formatting.number(result.alpha, 6)}. The p-values have "
            f"{wording.CORRECTIONS[result.correction]} within their family; guardrails' p-values "
            f"and the {self.confidence} intervals have none. {result.stopping_note}"
        )

    @cached_property
    def timelines(self) -> list[Timeline]:
        return [
            Timeline(
                name,
                f"{it.variant} minus {it.baseline or 'target'}",
                metric.role == "secondary",
                partial(
                    charts.timeline,
                    it.timeline,
                    partial(wording.signed, style=metric.format, relative=False),
                ),
            )
            for name, metric in self.result.metrics.items()
            for it in metric.comparisons.values()
            if sum(point.effect is not None for point in it.timeline) > 1
        ]

    @cached_property
    def segments(self) -> list[SegmentView]:
        views: dict[str, SegmentView] = {}
        by_role = sorted(self.result.metrics.items(), key=lambda it: list(_ROLES).index(it[1].role))
        for name, metric in by_role:
            for segment in metric.segments:
                view = views.setdefault(segment, SegmentView(segment, [], []))
                blocks = view.secondary if metric.role == "secondary" else view.deciding
                blocks += [segment_block(name, metric, segment, key) for key in metric.comparisons]
        return list(views.values())

    @cached_property
    def details(self) -> list[MetricDetails]:
        metrics = self.result.metrics.items()
        return [metric_details(self.result, name, it) for name, it in metrics if it.comparisons]

    @property
    def left_out(self) -> Table | None:
        steps = self.result.left_out
        present = dict.fromkeys(variant for step in steps for variant in step.by_variant)
        variants = list(dict.fromkeys([*self.result.units, *present]))
        rows = [
            [f"{it.step} ({it.counted})", *(f"{it.by_variant.get(name, 0):,}" for name in variants)]
            for it in steps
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
