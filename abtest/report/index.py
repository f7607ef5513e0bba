"""The list of every experiment in a folder, with those that need attention first."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from abtest.formatting import NOTHING
from abtest.report import wording
from abtest.report.wording import Badge
from abtest.result import Result

_URGENCY = [
    "invalid",
    "do_not_ship",
    "ship",
    "different",
    "no_effect",
    "inconclusive",
    "keep_running",
]


class IndexRow(NamedTuple):
    name: str
    title: str
    status: Badge
    has_report: bool = False
    lift: str = NOTHING
    progress: str = NOTHING
    owner: str = NOTHING
    error: str | None = None


def index_rows(results: Iterable[Result], refusals: Mapping[str, str]) -> list[IndexRow]:
    """`refusals` holds the error of each spec whose latest run was refused."""
    by_name = {result.name: result for result in results}

    def urgency(name: str) -> tuple[int, str, str]:
        if name in refusals:
            return -1, name.lower(), name
        result = by_name[name]
        rank = len(_URGENCY) if result.decision else _URGENCY.index(result.recommendation.verdict)
        return rank, name.lower(), name

    names = sorted({*by_name, *refusals}, key=urgency)
    return [_row(name, by_name.get(name), refusals.get(name)) for name in names]


def _row(name: str, result: Result | None, error: str | None) -> IndexRow:
    if result is None:
        return IndexRow(name, name, wording.REFUSED, error=error)
    title, owner = result.title or name, result.owner or NOTHING
    if error:
        return IndexRow(
            name, title, wording.REFUSED, True, NOTHING, "Report out of date", owner, error
        )
    progress = wording.progress_text(result.progress) if result.progress else "No plan"
    if result.decision:
        progress = (
            f"{result.decision.outcome.replace('_', ' ').capitalize()} {result.decision.date}"
        )
    status = wording.VERDICTS[result.recommendation.verdict]
    return IndexRow(name, title, status, True, _primary_lift(result), progress, owner)


def _primary_lift(result: Result) -> str:
    """Of the best treatment, on the primary that the verdict rests on most."""
    found = [
        (name, metric, it)
        for name, metric in result.metrics.items()
        for it in metric.comparisons.values()
        if metric.role == "primary"
        and it.variant == result.recommendation.variant
        and it.effect is not None
    ]
    if not found:
        return NOTHING
    telling = "worse" if result.recommendation.verdict == "do_not_ship" else "better"
    name, metric, it = min(found, key=lambda entry: entry[2].outcome != telling)
    name += f" in {it.variant}" * (len(result.recommendation.by_variant) > 1)
    return f"{name}: {wording.change_text(it, metric.format)}"
