"""A page for a metric that several experiments share: every effect on it, over time."""

import hashlib
import re
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup

from abtest import formatting
from abtest.formatting import NOTHING, count
from abtest.learn.effects import Effect, effects_of, is_finished, shipped_variant
from abtest.learn.history import LEAST_EXPERIMENTS, History, day_of
from abtest.report import wording
from abtest.report.charts import bars
from abtest.report.charts.plots import Plot, Point, day_number, day_ticks
from abtest.report.charts.scale import Scale, around_zero, spanning
from abtest.report.wording import Badge

PREFIX = "metric@"
"""No report's name may hold an @, so these pages never take a report's place."""
_LONGEST_STEM = 60
_SHARE_ON_SCALE = 0.98


class EffectRow(NamedTuple):
    name: str
    title: str
    variant: str
    day: str | None
    lift: str
    interval: str
    expected: str
    status: Badge
    fate: str
    effect: Effect


class MetricPage:
    shown = 40
    """The rows after these are folded away."""

    def __init__(self, history: History) -> None:
        self.history, self.title = history, history.title
        self.experiments = len(history.results)
        self.stem = PREFIX + _file_name(history.name)
        self.caption = ", ".join(
            filter(None, [wording.kind_of(history.metric), history.metric.window])
        )
        if history.metric.better == "lower":
            self.caption += ", lower is better"

    @property
    def lesson(self) -> str:
        if not (prior := self.history.prior):
            finished = count(self.history.experiments, "finished experiment")
            return (
                f"With {finished}, there are too few to learn from. It takes {LEAST_EXPERIMENTS}."
            )
        return (
            f"In {self.history.experiments:,} finished experiments, the true lift averaged about "
            f"{wording.lift(_two_digits(prior.mean))}, give or take "
            f"{formatting.percent(prior.sd)}. {winners_text(self.history)}"
        )

    @property
    def prior(self) -> str | None:
        return prior_text(self.history) if self.history.prior else None

    @cached_property
    def rows(self) -> list[EffectRow]:
        """The latest first."""
        results = reversed(self.history.results)
        return [
            self._row(one) for result in results for one in effects_of(result, self.history.name)
        ]

    @property
    def defined_otherwise(self) -> list[tuple[str, str]]:
        """Each such report's name and title."""
        return [(one.name, one.title or one.name) for one in self.history.defined_otherwise]

    @cached_property
    def chart(self) -> tuple[Plot, Markup] | None:
        points = [
            Point(day_number(row.day), row.effect.lift, tone=row.status.tone)
            for row in reversed(self.rows)
            if row.day
        ]
        days = [int(point.at) for point in points]
        if len(set(days)) < 2:
            return None
        lifts = [point.value for point in points if abs(point.value) <= self._reach]
        plot = Plot(spanning([0, *lifts], wording.lift), day_ticks(min(days), max(days)))
        # Clear results go on top, where a crowd of others cannot hide them.
        return plot, plot.dots(sorted(points, key=lambda point: point.tone != "plain"))

    def axis(self) -> Markup:
        return bars.axis(self._scale)

    def bar(self, row: EffectRow) -> Markup:
        interval = row.effect.comparison.lift_ci
        return bars.bar(self._scale, row.effect.lift, interval, row.status.tone, None)

    @cached_property
    def _reach(self) -> float:
        """Holds all but the freaks, which would squeeze the rest."""
        sizes = sorted(abs(row.effect.lift) for row in self.rows)
        return min(sizes[-1], 2 * sizes[int(_SHARE_ON_SCALE * (len(sizes) - 1) + 0.5)])

    @cached_property
    def _scale(self) -> Scale:
        ends = sorted(
            abs(end) for row in self.rows for end in row.effect.comparison.lift_ci or () if end
        )
        return around_zero(max([self._reach, *ends[3 * len(ends) // 4 :][:1]]), wording.lift)

    def _row(self, effect: Effect) -> EffectRow:
        result, comparison = effect.result, effect.comparison
        expected = self.history.expected_lift(effect)
        fate = "" if is_finished(result) else "running"
        if shipped_variant(result) == comparison.variant:
            fate = "shipped"
        return EffectRow(
            name=result.name,
            title=result.title or result.name,
            variant=comparison.variant,
            day=day_of(result),
            lift=wording.lift(effect.lift),
            interval=wording.signed_range(comparison.lift_ci, "number", True),
            expected=wording.lift(_two_digits(expected.mean)) if expected else NOTHING,
            status=wording.status_of(comparison),
            fate=fate,
            effect=effect,
        )


def prior_text(history: History) -> str:
    """As a spec takes it."""
    assert history.prior
    mean, sd = (formatting.percent(share).replace(",", "") for share in history.prior)
    return f"prior: {{mean: {mean}, sd: {sd}}}"


def winners_text(history: History) -> str:
    if not (winners := history.winners):
        return "No variant has won yet."
    mean, (low, high) = winners.expected
    expected = wording.lift(_two_digits(mean), (_two_digits(low), _two_digits(high)))
    return (
        f"The {count(len(winners.effects), 'winner')} showed "
        f"{wording.lift(_two_digits(winners.observed))} on average. Allowing for luck, "
        f"expect {expected}."
    )


def _two_digits(share: float) -> float:
    return float(f"{share:.2g}")


def _file_name(name: str) -> str:
    """The same on every file system, and different for different names."""
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:_LONGEST_STEM]
    return plain if plain == name else f"{plain}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"
