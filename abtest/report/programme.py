"""A folder of reports as a whole: what runs, how often a change wins, and what wins are worth."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from abtest import formatting
from abtest.learn.effects import Effect, effects_of, is_finished, is_valid, shipped_variant
from abtest.learn.history import LEAST_EXPERIMENTS, History, histories_of
from abtest.report import wording
from abtest.report.categories import has_categories
from abtest.report.index import groups_of, index_rows
from abtest.report.metric_pages import MetricPage
from abtest.report.table import Table
from abtest.result import Result

_MOST_TAGS = 24


class Programme:
    def __init__(self, results: Sequence[Result], refusals: Mapping[str, str]) -> None:
        self.rows = index_rows(results, refusals)
        self.groups = groups_of(self.rows)
        self._histories = histories_of(results).values()
        self._judged = [
            result
            for result in results
            if is_valid(result) and is_finished(result) and _could_win(result)
        ]
        counts = Counter(tag for row in self.rows for tag in row.tags)
        commonest = sorted(counts, key=lambda tag: (-counts[tag], tag))[:_MOST_TAGS]
        self.tags = {tag: counts[tag] for tag in commonest}
        """With how many experiments have each."""

    @cached_property
    def metrics(self) -> list[MetricPage]:
        """Those that several experiments share, the commonest first."""
        shared = [history for history in self._histories if len(history.results) > 1]
        return [MetricPage(one) for one in sorted(shared, key=lambda one: -len(one.results))]

    @property
    def win_rate(self) -> str | None:
        return formatting.percent(self._wins / len(self._judged)) if self._judged else None

    @property
    def wins(self) -> str:
        return f"{self._wins:,} of {len(self._judged):,} finished"

    @property
    def _wins(self) -> int:
        return sum(result.recommendation.verdict == "ship" for result in self._judged)

    @cached_property
    def impacts(self) -> list[tuple[str, Table]]:
        tables = {
            "What was shipped": self._impact(shipped_variant),
            "Winners that await a decision": self._impact(_undecided_winner),
        }
        return [(heading, table) for heading, table in tables.items() if table.rows]

    @property
    def impact_note(self) -> str:
        return (
            "A winner is picked partly for its luck, so observed lifts overstate. The expected "
            "figures correct for that, with 95% intervals. They come from all finished experiments "
            f"on the metric once there are {LEAST_EXPERIMENTS}, and until then from each spec's "
            "`prior`. Sums assume that effects last and add up."
        )

    def _impact(self, variant_of: Callable[[Result], str | None]) -> Table:
        """A metric is listed if one of these variants was chosen for it, or it has an `impact`."""
        rows = []
        titled = [(history.title, history) for history in self._histories]
        titled += [
            (f"{other.title}, as defined in {other.results[-1].name}", other)
            for history in self._histories
            for other in history.namesakes
        ]
        for title, history in titled:
            effects = [
                effect
                for result in history.results
                if (variant := variant_of(result))
                for effect in effects_of(result, history.name)
                if effect.comparison.variant == variant
            ]
            if any(one.metric.role == "primary" or one.yearly_baseline for one in effects):
                rows.append((-len(effects), [title, *_impact_cells(history, effects)]))
        header = ["Metric", "Changes", "Summed lift, observed", "Summed lift, expected"]
        header += ["In a year, observed", "In a year, expected"]
        columns = zip(*(cells for _, cells in sorted(rows)), strict=True)
        return Table.of_columns(list(zip(header, map(list, columns), strict=False)))


def _could_win(result: Result) -> bool:
    return any(
        metric.role == "primary" and metric.target is None and not has_categories(metric)
        for metric in result.metrics.values()
    )


def _undecided_winner(result: Result) -> str | None:
    advice = result.recommendation
    return advice.variant if advice.verdict == "ship" and not result.decision else None


def _impact_cells(history: History, effects: list[Effect]) -> Iterator[str]:
    yield f"{len(effects):,}"
    yield from _sums(history, [(effect, 1.0) for effect in effects], wording.lift)
    yearly = [(effect, worth) for effect in effects if (worth := effect.yearly_baseline)]
    if not yearly:
        yield from ("", "")
        return
    observed, expected = _sums(history, yearly, wording.yearly)
    yield observed if len(yearly) == len(effects) else f"{observed} from {len(yearly):,} of them"
    yield expected


def _sums(
    history: History, terms: list[tuple[Effect, float]], worded: Callable[..., str]
) -> tuple[str, str]:
    """As observed, and as expected."""
    observed = worded(math.fsum(effect.lift * factor for effect, factor in terms))
    learnt = [term for term in terms if history.is_learnt_from(term[0])]
    if expected := history.expected_total(learnt):
        text = worded(*expected)
        return observed, text if len(learnt) == len(terms) else f"{text} from {len(learnt):,}"
    lifts = [effect.comparison.expected_lift for effect, _ in terms]
    if None in lifts:
        return observed, "Not known yet"
    total = math.fsum((lift or 0) * factor for lift, (_, factor) in zip(lifts, terms, strict=True))
    return observed, worded(total)
