"""Each metric's effects in every experiment, and what they say of its true lifts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from abtest.learn.definitions import definition_of
from abtest.learn.effects import Effect, effects_of, is_finished, is_valid
from abtest.result import Result

if TYPE_CHECKING:
    from abtest.stats.priors import Belief, Fit, Measured

LEAST_EXPERIMENTS = 30
"""With fewer, a prior's spread is too often wrong by half."""
_ERRORS = 1.959964
"""In each half of a 95% interval."""

Key = tuple[str, str]
"""A report's name, and a variant."""


class Expected(NamedTuple):
    mean: float
    interval: tuple[float, float]


class Winners(NamedTuple):
    """The mean lift of the variants whose verdict is `ship`."""

    effects: list[Effect]
    observed: float
    expected: Expected


class History:
    """Of one name and one definition."""

    def __init__(
        self, name: str, results: list[Result], namesakes: Sequence["History"] = ()
    ) -> None:
        self.name = name
        self.results = results
        """Valid reports, oldest first. Some may still be running."""
        self.namesakes = namesakes
        """Of the name's other definitions."""
        self.defined_otherwise = [result for other in namesakes for result in other.results]
        self.metric = results[-1].metrics[name]
        self.title = self.metric.title or name

    @cached_property
    def _measured(self) -> list[list[tuple[Effect, "Measured"]]]:
        """By experiment."""
        experiments = [
            [
                (effect, known)
                for effect in effects_of(result, self.name)
                if (known := effect.measured())
            ]
            for result in self.results
            if is_finished(result)
        ]
        return [variants for variants in experiments if variants]

    @property
    def experiments(self) -> int:
        """How many there are to learn from."""
        return len(self._measured)

    @cached_property
    def _fit(self) -> "Fit | None":
        if self.experiments < LEAST_EXPERIMENTS:
            return None
        from abtest.stats.priors import Fit

        return Fit([[known for _, known in variants] for variants in self._measured])

    @cached_property
    def _fitted(self) -> list[Effect]:
        return [effect for variants in self._measured for effect, _ in variants]

    @cached_property
    def _indices(self) -> dict[Key, int]:
        return {_key(effect): index for index, effect in enumerate(self._fitted)}

    @cached_property
    def prior(self) -> "Belief | None":
        return self._fit.prior() if self._fit else None

    def expected_lift(self, effect: Effect) -> Expected | None:
        return self.expected_total([(effect, 1.0)])

    def expected_total(self, terms: Sequence[tuple[Effect, float]]) -> Expected | None:
        """Of the true lifts, each times its factor. None unless every one was learnt from."""
        if not (self._fit and terms and all(_key(effect) in self._indices for effect, _ in terms)):
            return None
        mean, sd = self._fit.total({self._indices[_key(effect)]: by for effect, by in terms})
        return Expected(mean, (mean - _ERRORS * sd, mean + _ERRORS * sd))

    def is_learnt_from(self, effect: Effect) -> bool:
        return _key(effect) in self._indices

    @cached_property
    def winners(self) -> Winners | None:
        effects = [effect for effect in self._fitted if effect.is_winner]
        expected = self.expected_total([(effect, 1 / len(effects)) for effect in effects])
        if not expected:
            return None
        return Winners(
            effects, math.fsum(effect.lift for effect in effects) / len(effects), expected
        )


def histories_of(results: Iterable[Result]) -> Mapping[str, History]:
    """By name, for every metric that a valid report compares with a control."""
    by_name: dict[str, list[Result]] = {}
    for result in sorted(filter(is_valid, results), key=lambda one: (day_of(one) or "", one.name)):
        for name in result.metrics:
            if effects_of(result, name):
                by_name.setdefault(name, []).append(result)
    return {name: _of_commonest_definition(name, by_name[name]) for name in sorted(by_name)}


def _of_commonest_definition(name: str, results: list[Result]) -> History:
    by_definition: dict[str, list[Result]] = {}
    for result in results:
        by_definition.setdefault(definition_of(result.spec, name), []).append(result)
    commonest, *others = sorted(by_definition.values(), key=_standing, reverse=True)
    return History(name, commonest, [History(name, other) for other in others])


def day_of(result: Result) -> str | None:
    """When it ended, or while it runs, the last day of its data."""
    if result.decision:
        return result.decision.date
    # A finished plan's `as_of` moves on for as long as its sources get rows.
    return (result.progress and result.progress.enrolment_closed) or result.as_of


def _standing(results: list[Result]) -> tuple[int, str, str]:
    """Of two definitions that are equally common, the one used last stands."""
    return len(results), day_of(results[-1]) or "", results[-1].name


def _key(effect: Effect) -> Key:
    return effect.result.name, effect.comparison.variant
