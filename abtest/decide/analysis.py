"""The whole result: families corrected, checks run, and the verdict given."""

from collections.abc import Mapping
from dataclasses import replace

from abtest.decide import reasons
from abtest.decide.checks import run_checks, setting_of
from abtest.decide.families import correct
from abtest.decide.findings import describe, findings_of
from abtest.decide.history import with_history
from abtest.decide.metrics import MetricAnalysis
from abtest.decide.progress import progress_of, stopping_note
from abtest.decide.stopping import Stage, is_watched, stage_of
from abtest.decide.verdicts import (
    best_of,
    cases_of,
    conclude_deciding,
    roles_of,
    tied_with,
    winning_metrics,
)
from abtest.formatting import iso
from abtest.measure.measurements import Horizon, Measurements
from abtest.result import Check, Decision, Group, Recommendation, Result, Verdict
from abtest.spec.models import Spec


def analyse(
    spec: Spec, measured: Measurements, horizon: Horizon, previous: Result | None = None
) -> Result:
    watched = is_watched(spec, measured, previous)
    stage = stage_of(spec, measured, horizon, watched)
    checks = run_checks(spec, measured, stage)
    metrics = compare(spec, measured, stage)
    # Before the findings, which show the harm that this marks as standing.
    recommendation = recommend(spec, measured, stage, checks, metrics, previous)
    detectable = {}
    if spec.plan and spec.can_name_winner and metrics and not stage.complete:
        family = sum(len(metrics[name].pairs) for name in winning_metrics(spec))
        sizes = {name: metrics[name].detectable(family) for name in winning_metrics(spec)}
        detectable = {name: size for name, size in sizes.items() if size}
    nobody = dict.fromkeys(measured.variants, Group(0))
    return Result(
        name=spec.name,
        title=spec.title,
        hypothesis=spec.hypothesis,
        owner=spec.owner,
        tags=spec.tags,
        spec_hash=spec.digest(),
        as_of=iso(measured.calendar.as_of),
        as_of_given=horizon.given,
        read_until=iso(measured.calendar.read_until),
        alpha=spec.alpha,
        correction=spec.correction,
        stopping=stage.rule,
        stopping_note=stopping_note(spec, stage, watched),
        watched=watched,
        recommendation=recommendation,
        decision=Decision(**spec.decision.model_dump()) if spec.decision else None,
        progress=progress_of(spec, measured, stage, detectable),
        control=measured.control,
        units={name: round(units) for name, units in measured.units.items()},
        checks=checks,
        metrics={
            name: findings_of(metrics[name], measured.assignment)
            if metrics
            else replace(describe(spec, name), groups=nobody)
            for name in spec.metrics
        },
        notes=measured.notes,
        left_out=measured.left_out,
        spec=spec.normal_form(),
        sql=measured.sql,
    )


def compare(spec: Spec, measured: Measurements, stage: Stage) -> dict[str, MetricAnalysis]:
    """Every comparison, corrected within its family. Empty while there are no units."""
    setting = setting_of(spec, measured, stage)
    metrics = {
        name: MetricAnalysis(spec, name, measured, stage, setting) for name in measured.metrics
    }
    panels = {name: analysis.total for name, analysis in metrics.items()}
    conclude_deciding(spec, measured, panels)
    primaries, guardrails = roles_of(spec)
    secondaries = [panel for name, panel in panels.items() if name not in primaries + guardrails]
    correct((look for panel in secondaries for look in panel.looks.values()), spec.correction)
    correct(
        (look for metric in metrics.values() for look in metric.segment_looks()), spec.correction
    )
    return metrics


def recommend(
    spec: Spec,
    measured: Measurements,
    stage: Stage,
    checks: Mapping[str, Check],
    metrics: Mapping[str, MetricAnalysis],
    previous: Result | None = None,
) -> Recommendation:
    treatments = [name for name in measured.variants if name != measured.control]
    if failed := {name: check for name, check in checks.items() if check.status == "fail"}:
        void: dict[str, Verdict] = dict.fromkeys(treatments, "invalid")
        return Recommendation("invalid", None, [], void, reasons.for_failed_checks(failed))
    if not (metrics and stage.units):
        verdict: Verdict = "invalid" if stage.complete else "keep_running"
        by_variant = dict.fromkeys(treatments, verdict)
        return Recommendation(verdict, None, [], by_variant, reasons.for_no_units(spec, stage))
    panels = {name: analysis.total for name, analysis in metrics.items()}
    cases = with_history(cases_of(spec, measured, panels), spec, measured, stage, metrics, previous)
    verdicts = {case.variant: case.verdict(stage) for case in cases}
    best = best_of(cases, verdicts)
    verdict = verdicts[best.variant]
    tied = [] if verdict == "invalid" else tied_with(best, cases, panels[winning_metrics(spec)[0]])
    harmful = [case for case in cases if case is not best and case.harms]
    sentences = reasons.Reasons(spec, measured, stage, metrics).of(verdict, best, tied, harmful)
    return Recommendation(
        verdict, None if verdict == "invalid" else best.variant, tied, verdicts, sentences
    )
