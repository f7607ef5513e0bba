"""Where an experiment stands, in sentences: its checks, its plan, and what the team decided."""

from collections.abc import Iterator
from typing import NamedTuple

from abtest import formatting
from abtest.formatting import listing
from abtest.learn.effects import shipped_variant
from abtest.report import wording
from abtest.report.wording import Badge
from abtest.result import Result


class CheckView(NamedTuple):
    name: str
    status: Badge
    message: str

    @property
    def is_alert(self) -> bool:
        return self.status.tone in ("warn", "bad")


def checks_of(result: Result) -> list[CheckView]:
    views = []
    for name, check in result.checks.items():
        status = wording.check_status(check)
        message = check.message.removeprefix(f"{status.text}: ")
        if message != check.message:
            message = message[:1].upper() + message[1:]
        if check.waived:
            message += f" Waived: {check.waived}"
        views.append(CheckView(name.replace("_", " ").capitalize(), status, message))
    return views


def facts_of(result: Result) -> Iterator[str]:
    if result.owner:
        yield f"Owner: {result.owner}"
    if result.as_of:
        is_dated = "time" in result.spec.get("data", {}) or "tables" in result.spec
        yield f"{'Data through' if is_dated else 'As of'} {result.as_of}"
    if result.tags:
        yield f"Tags: {', '.join(result.tags)}"
    if any(result.units.values()):
        units = ", ".join(f"{count:,} in {variant}" for variant, count in result.units.items())
        yield f"Units: {units}"


def progress_facts(result: Result) -> Iterator[str]:
    if not (progress := result.progress):
        return
    planned = f" of {progress.planned_units:,} planned" if progress.planned_units else ""
    days = formatting.count(progress.days, "day")
    yield f"{progress.units:,}{planned} units in {days} from {progress.start}."
    if progress.enrolment_closed:
        yield f"Enrolment closed on {progress.enrolment_closed}."
    if result.decision:
        return
    if progress.expected_end:
        yield f"Expected to be complete on {progress.expected_end}."
    for name, size in progress.detectable.items():
        metric = result.metrics[name]
        amount = formatting.size(size, metric.format)
        title = metric.title or name
        yield f"So far, a change of {amount} in {title} would be found 80% of the time."


def pending_facts(result: Result) -> list[str]:
    """For the metrics that decide, where some units are still inside their window."""
    titles: dict[tuple[int, int], list[str]] = {}
    for name, metric in result.metrics.items():
        pending = sum(group.pending for group in metric.groups.values())
        if pending and metric.role != "secondary":
            counted = sum(group.n for group in metric.groups.values())
            if wording.counted_in(metric) != "unit":
                counted = sum(result.units.values()) - pending
            titles.setdefault((counted, pending), []).append(metric.title or name)
    return [
        f"The result for {listing(names)} rests on {counted:,} of {counted + pending:,} units. "
        f"The other {pending:,} are pending: their window has not closed, so they do not count yet."
        for (counted, pending), names in titles.items()
    ]


def notes_of(result: Result) -> Iterator[str]:
    if edited := result.edited_since_decision:
        yield (
            f"Since the decision, the spec has changed in {listing([f'`{key}`' for key in edited])}"
            ". These are still the numbers that it was made on. `abtest run --reopen` recomputes "
            "them."
        )
    yield from result.notes
    titles: dict[str, list[str]] = {}
    for name, metric in result.metrics.items():
        if metric.adjustment and metric.adjustment.unbalanced:
            covariates = listing(metric.adjustment.unbalanced)
            titles.setdefault(covariates, []).append(metric.title or name)
    for covariates, names in titles.items():
        yield (
            f"The variants differ in {covariates}, perhaps because of the change itself, so it was "
            f"left out of the adjustment of {listing(names)}."
        )


def is_against_advice(result: Result) -> bool:
    if not (result.decision and result.decision.outcome == "shipped"):
        return False
    advice = result.recommendation
    verdict = advice.by_variant.get(shipped_variant(result) or "", "ship")
    return advice.verdict != "ship" or verdict != "ship"


def decision_text(result: Result) -> str | None:
    if not (decision := result.decision):
        return None
    words = [wording.DECISIONS[decision.outcome].text, decision.variant, "on", decision.date]
    if decision.by:
        words += ["by", decision.by]
    sentences = [f"{' '.join(filter(None, words))}.", decision.note]
    if is_against_advice(result):
        sentences.append("This is not what the data recommends.")
    return " ".join(filter(None, sentences))
