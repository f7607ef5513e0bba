"""The list of every experiment in a folder, in groups, with those that need attention first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from abtest.formatting import NOTHING, listing
from abtest.learn.effects import is_valid, shipped_variant
from abtest.learn.history import day_of
from abtest.report import standing, wording
from abtest.report.wording import Badge
from abtest.result import Result

_ATTENTION, _READY, _RUNNING = "Needs attention", "Ready for a decision", "Running"
_NO_WINNER, _DECIDED = "Finished with no winner", "Decided"
_GROUPS = (_ATTENTION, _READY, _RUNNING, _NO_WINNER, _DECIDED)
_GROUP_OF_VERDICT = {
    "invalid": _ATTENTION,
    "do_not_ship": _ATTENTION,
    "ship": _READY,
    "different": _READY,
    "keep_running": _RUNNING,
    "no_effect": _NO_WINNER,
    "inconclusive": _NO_WINNER,
}
_ROWS_SHOWN = 12
_NO_PLAN = "No plan"
_NO_DAY = "9999"


class IndexRow(NamedTuple):
    name: str
    title: str
    status: Badge
    has_report: bool = False
    lift: str = NOTHING
    progress: str = NOTHING
    owner: str = NOTHING
    error: str | None = None
    group: str = _ATTENTION
    reason: str | None = None
    warnings: Sequence[str] = ()
    dates: Sequence[str] = ()
    tags: Sequence[str] = ()
    is_urgent: bool = False
    """Whether it is refused, or is doing harm or collecting bad data right now."""

    @property
    def timing(self) -> list[str]:
        is_known = self.progress not in (NOTHING, _NO_PLAN)
        return [self.progress, *self.dates] if is_known else list(self.dates)


class IndexGroup(NamedTuple):
    heading: str
    rows: list[IndexRow]
    shown: int
    """The rest are folded away."""


def index_rows(results: Iterable[Result], refusals: Mapping[str, str]) -> list[IndexRow]:
    """`refusals` holds the error of each spec whose latest run was refused."""
    by_name = {result.name: result for result in results}
    rows = [_row(name, by_name.get(name), refusals.get(name)) for name in {*by_name, *refusals}]
    days = {name: day_of(result) or "" for name, result in by_name.items()}

    def place(row: IndexRow) -> tuple[int, bool, str]:
        end = _end_of(by_name[row.name]) if row.group == _RUNNING else None
        return _GROUPS.index(row.group), not row.is_urgent, end or _NO_DAY

    # Each sort keeps the order of the one before among its ties.
    rows.sort(key=lambda row: (row.name.lower(), row.name))
    rows.sort(key=lambda row: days.get(row.name, _NO_DAY), reverse=True)
    return sorted(rows, key=place)


def groups_of(rows: Sequence[IndexRow]) -> list[IndexGroup]:
    """What is running or urgent is never folded away."""
    groups = []
    for heading in _GROUPS:
        if own := [row for row in rows if row.group == heading]:
            needed = sum(row.is_urgent or row.group == _RUNNING for row in own)
            groups.append(IndexGroup(heading, own, max(needed, _ROWS_SHOWN)))
    return groups


def _row(name: str, result: Result | None, error: str | None) -> IndexRow:
    if result is None:
        return IndexRow(name, name, wording.REFUSED, error=error, is_urgent=True)
    row = IndexRow(
        name,
        result.title or name,
        wording.REFUSED,
        has_report=True,
        owner=result.owner or NOTHING,
        dates=_dates(result),
        tags=result.tags,
    )
    if error:
        return row._replace(progress="Report out of date", error=error, is_urgent=True)
    row = row._replace(
        status=wording.verdict_of(result),
        lift=_primary_lift(result),
        progress=wording.progress_text(result.progress) if result.progress else _NO_PLAN,
        group=_GROUP_OF_VERDICT[result.recommendation.verdict],
        reason=result.recommendation.reasons[0],
        warnings=list(_warnings(result)),
    )
    if decision := result.decision:
        status = wording.DECISIONS[decision.outcome]
        advice = f"The report said: {row.reason}"
        return row._replace(
            status=status,
            group=_DECIDED,
            progress=f"{status.text} {decision.date}",
            reason=f"{decision.note} {advice}" if decision.note else advice,
        )
    row = row._replace(reason=str(row.reason).removeprefix(f"{row.status.text}. "))
    if wording.variants_to_stop(result):
        return row._replace(group=_ATTENTION, is_urgent=True)
    is_live = bool(result.progress and not result.progress.complete)
    return row._replace(is_urgent=is_live and row.group == _ATTENTION)


def _warnings(result: Result) -> Iterator[str]:
    if not result.decision:
        headline = result.recommendation.reasons[0]
        yield from (stop for stop in wording.orders_to_stop(result).values() if stop != headline)
    for check in standing.checks_of(result):
        if check.is_alert:
            yield f"{check.name}: {check.message}"
    for name, metric in result.metrics.items():
        comparisons = metric.comparisons.values() if is_valid(result) else ()
        if failing := [one.variant for one in comparisons if one.guardrail == "failed"]:
            yield f"The guardrail {metric.title or name} failed for {listing(failing)}."
    if standing.is_against_advice(result):
        yield "It was shipped against the data's advice."
    if result.edited_since_decision:
        yield "The spec has changed since the decision."


def _end_of(result: Result) -> str | None:
    return (result.progress.expected_end or result.progress.end) if result.progress else None


def _dates(result: Result) -> list[str]:
    day, progress = day_of(result), result.progress
    if not progress:
        return [f"As of {day}"] if day and not result.decision else []
    if day and (result.decision or progress.complete):
        return [f"{progress.start} to {day}"]
    end = None if progress.complete else _end_of(result)
    dates = [f"Started {progress.start}"] if progress.started else []
    return [*dates, f"Due {end}"] if end else dates


def _primary_lift(result: Result) -> str:
    """Of the variant that the row is about, on the primary that its verdict rests on most."""
    advice, harmful = result.recommendation, wording.variants_to_stop(result)
    variant = shipped_variant(result) or advice.variant
    if harmful and advice.verdict == "keep_running":
        variant = harmful[0]
    candidates = [
        (metric.title or name, metric, comparison)
        for name, metric in result.metrics.items()
        for comparison in metric.comparisons.values()
        if metric.role == "primary"
        and comparison.variant == variant
        and comparison.effect is not None
    ]
    if not (candidates and is_valid(result)):
        return NOTHING
    telling = "worse" if advice.by_variant.get(variant or "") == "do_not_ship" else "better"
    title, metric, comparison = min(candidates, key=lambda entry: entry[2].outcome != telling)
    if len(advice.by_variant) > 1:
        title += f" in {variant}"
    return f"{title}: {wording.change_text(comparison, metric.format)}"
