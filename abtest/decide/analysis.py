"""The whole result: families corrected, checks run, and the verdict given."""

from collections.abc import Mapping
from dataclasses import replace

from abtest.decide import reasons
from abtest.decide.checks import run_checks
from abtest.decide.looks import correct, guard
from abtest.decide.metrics import MetricAnalysis, describe
from abtest.decide.progress import progress_of, stopping_note
from abtest.decide.stopping import Stage, is_watched, stage_of
from abtest.decide.verdicts import best_of, cases_of, tied_with, winning_metrics
from abtest.formatting import iso
from abtest.measure.measurements import Horizon, Measurements
from abtest.result import Check, Decision, Group, Recommendation, Result, Verdict
from abtest.spec.models import Spec


def analyse(
    spec: Spec, found: Measurements, horizon: Horizon, previous: Result | None = None
) -> Result:
    watched = is_watched(spec, found, previous)
    stage = stage_of(spec, found, horizon, watched)
    checks = run_checks(spec, found, stage)
    metrics = compare(spec, found, stage)
    detectable = {}
    if spec.plan and spec.can_name_winner and metrics and not stage.complete:
        family = sum(len(metrics[name].pairs) for name in winning_metrics(spec))
        sizes = {name: metrics[name].detectable(family) for name in winning_metrics(spec)}
        detectable = {name: size for name, size in sizes.items() if size}
    nobody = dict.fromkeys(found.variants, Group(0))
    return Result(
        name=spec.name,
        title=spec.title,
        hypothesis=spec.hypothesis,
        owner=spec.owner,
        tags=spec.tags,
        spec_hash=spec.digest(),
        as_of=iso(found.calendar.as_of),
        as_of_given=horizon.given,
        alpha=spec.alpha,
        correction=spec.correction,
        stopping=stage.rule,
        stopping_note=stopping_note(spec, stage, watched),
        watched=watched,
        recommendation=recommend(spec, found, stage, checks, metrics),
        decision=Decision(**spec.decision.model_dump()) if spec.decision else None,
        progress=progress_of(spec, found, stage, detectable),
        control=found.control,
        units={name: round(units) for name, units in found.units.items()},
        checks=checks,
        metrics={
            name: metrics[name].finish()
            if metrics
            else replace(describe(spec, name), groups=nobody)
            for name in spec.metrics
        },
        notes=found.notes,
        left_out=found.left_out,
        spec=spec.normal_form(),
        sql=found.sql,
    )


def compare(spec: Spec, found: Measurements, stage: Stage) -> dict[str, MetricAnalysis]:
    """Every comparison, corrected within its family. Empty while there are no units."""
    metrics = {name: MetricAnalysis(spec, name, found, stage) for name in found.metrics}
    deciding = [*winning_metrics(spec), *spec.with_role("primary")]
    guardrails = spec.with_role("guardrail")
    families: dict[str, list[str]] = {"deciding": [], "guardrail": [], "secondary": []}
    for name in metrics:
        families[
            "deciding" if name in deciding else "guardrail" if name in guardrails else "secondary"
        ].append(name)
    for family, names in families.items():
        looks = [look for name in names for look in metrics[name].looks.values()]
        correct(looks, "none" if family == "guardrail" else spec.correction, spec.alpha)
        for look in looks if family == "guardrail" else []:
            guard(look)
    segments = (look for metric in metrics.values() for look in metric.segment_looks())
    correct(segments, spec.correction, spec.alpha)
    return metrics


def recommend(
    spec: Spec,
    found: Measurements,
    stage: Stage,
    checks: Mapping[str, Check],
    metrics: Mapping[str, MetricAnalysis],
) -> Recommendation:
    treatments = [name for name in found.variants if name != found.control]
    if failed := {name: check for name, check in checks.items() if check.status == "fail"}:
        void: dict[str, Verdict] = dict.fromkeys(treatments, "invalid")
        return Recommendation("invalid", None, [], void, reasons.for_failed_checks(failed))
    if not (metrics and stage.units):
        verdict: Verdict = "invalid" if stage.complete else "keep_running"
        by_variant = dict.fromkeys(treatments, verdict)
        return Recommendation(verdict, None, [], by_variant, reasons.for_no_units(spec, stage))
    cases, first = cases_of(spec, found, metrics), metrics[winning_metrics(spec)[0]]
    verdicts = {case.variant: case.verdict(stage) for case in cases}
    best = best_of(cases, verdicts, first)
    verdict = verdicts[best.variant]
    tied = [] if verdict == "invalid" else tied_with(best, cases, first)
    sentences = reasons.Reasons(spec, found, stage).of(verdict, best, tied)
    return Recommendation(
        verdict, None if verdict == "invalid" else best.variant, tied, verdicts, sentences
    )
