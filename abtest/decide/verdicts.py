"""Each treatment's verdict, and the best treatment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from abtest.decide.families import correct, needs_more_data
from abtest.decide.looks import Look
from abtest.decide.panels import Panel
from abtest.decide.stopping import Stage, has_rows
from abtest.measure.measurements import Measurements
from abtest.result import Verdict
from abtest.spec.models import Spec

_BEST_FIRST: list[Verdict] = [
    "ship", "different", "keep_running", "inconclusive", "no_effect", "do_not_ship",
]  # fmt: skip

Named = list[tuple[str, Look]]
"""Looks, each with its metric's name."""


@dataclass(frozen=True)
class Case:
    """What there is for and against one treatment."""

    variant: str
    primaries: Named
    guardrails: Named
    is_descriptive: bool
    targets: Named = field(default_factory=list)
    """Primaries with a target. Missing it is harm, but meeting it does not beat the control."""
    could_ship_on: date | None = None
    """The first earlier day on which the verdict was `ship`."""

    @property
    def harms(self) -> Named:
        worse = [(name, look) for name, look in self.judged if _shows_harm(look)]
        return worse + self.guarded("failed")

    @property
    def open_questions(self) -> Named:
        """Where harm is neither shown nor ruled out well enough to ship."""
        too_early = [
            (name, look)
            for name, look in self.judged
            if look.comparison.outcome != "better" and needs_more_data(look)
        ]
        return self.suspected_harms + too_early + self.guarded("unresolved")

    @property
    def suspected_harms(self) -> Named:
        """A correction guards against false claims. It is no reason to ship past a likely loss."""
        return [
            (name, look) for name, look in self.judged if look.points_to_harm or look.cap_hides_harm
        ]

    @property
    def judged(self) -> Named:
        return [] if self.is_descriptive else self.primaries + self.targets

    @property
    def wins(self) -> Named:
        if self.is_descriptive:
            return [(name, look) for name, look in self.primaries if look.comparison.significant]
        return [(name, look) for name, look in self._gains if not look.rules_out_mde]

    @property
    def small_gains(self) -> Named:
        return [(name, look) for name, look in self._gains if look.rules_out_mde]

    @property
    def _gains(self) -> Named:
        return [
            (name, look) for name, look in self.primaries if look.comparison.outcome == "better"
        ]

    def guarded(self, status: str) -> Named:
        return [
            (name, look) for name, look in self.guardrails if look.comparison.guardrail == status
        ]

    @property
    def is_untestable(self) -> bool:
        return all(look.comparison.p_value is None for _, look in self.primaries)

    def verdict(self, stage: Stage) -> Verdict:
        if stage.complete and self.is_untestable:
            return "invalid"
        if self.harms:
            return "do_not_ship"
        if self.is_descriptive:
            if self.wins and stage.may_ship:
                return "different"
            return "inconclusive" if stage.complete else "keep_running"
        if self.wins and stage.may_ship and not self.open_questions:
            return "ship"
        if not stage.complete:
            return "keep_running"
        is_ruled_out = all(look.rules_out_mde for _, look in self.primaries)
        return "no_effect" if is_ruled_out and not stage.is_stalled else "inconclusive"


def _shows_harm(look: Look) -> bool:
    return look.comparison.outcome == "worse" or bool(look.comparison.harm_since)


def conclude_deciding(spec: Spec, measured: Measurements, panels: Mapping[str, Panel]) -> None:
    """Primaries are corrected together. Guardrails are not, so that many hide no harm."""
    primaries, guardrails = roles_of(spec)
    family = (look for name in primaries if name in panels for look in panels[name].looks.values())
    correct(family, spec.correction)
    for name in guardrails:
        if name in panels:
            correct(panels[name].looks.values(), "none")
            panels[name].guard(has_rows(spec, name, measured.calendar))


def roles_of(spec: Spec) -> tuple[list[str], list[str]]:
    """The metrics that are judged as primaries, and those that are judged as guardrails."""
    primaries = list(dict.fromkeys([*winning_metrics(spec), *spec.with_role("primary")]))
    return primaries, [name for name in spec.with_role("guardrail") if name not in primaries]


def cases_of(spec: Spec, measured: Measurements, panels: Mapping[str, Panel]) -> list[Case]:
    def against_rivals(names: list[str], variant: str) -> Named:
        # With no control, a variant has to hold its own against every other.
        rivals = [measured.control] if measured.control else measured.variants
        return [
            (name, panels[name].facing(rival, variant))
            for name in names
            if name in panels
            for rival in ([None] if spec.metrics[name].target is not None else rivals)
            if rival != variant
        ]

    winning, (primaries, guardrails) = winning_metrics(spec), roles_of(spec)
    if not spec.can_name_winner:
        looks = [
            (name, look)
            for name in winning
            if name in panels
            for look in panels[name].looks.values()
        ]
        return [
            Case(variant, own, against_rivals(guardrails, variant), is_descriptive=True)
            for variant in measured.variants
            if (own := [(name, look) for name, look in looks if look.comparison.variant == variant])
        ]
    targets = [name for name in primaries if name not in winning]
    return [
        Case(
            variant,
            against_rivals(winning, variant),
            against_rivals(guardrails, variant),
            is_descriptive=False,
            targets=against_rivals(targets, variant),
        )
        for variant in measured.variants
        if variant != measured.control
    ]


def winning_metrics(spec: Spec) -> list[str]:
    """The metrics on which a variant can win."""
    if not spec.can_name_winner:
        return spec.deciding
    return [name for name in spec.with_role("primary") if not spec.metrics[name].is_descriptive]


def best_of(cases: list[Case], verdicts: Mapping[str, Verdict]) -> Case:
    def rank(case: Case) -> tuple[int, float]:
        verdict = verdicts[case.variant]
        if case.is_descriptive and verdict == "do_not_ship":  # No winner is named in its place.
            return -1, 0.0
        place = _BEST_FIRST.index(verdict) if verdict in _BEST_FIRST else len(_BEST_FIRST)
        return place, -_merit(case)

    return min(cases, key=rank)


def _merit(case: Case) -> float:
    """The gain on the first primary. Under a ramp, the variants' own values are not comparable."""
    gains = [
        look.comparison.effect * look.metric.good
        for name, look in case.primaries
        if name == case.primaries[0][0] and look.comparison.effect is not None
    ]
    if case.is_descriptive or not gains:
        return float("-inf")
    # Rounded, so that noise in the last digits cannot choose between equal variants.
    return float(f"{sum(gains) / len(gains):.9g}")


def tied_with(best: Case, cases: list[Case], first: Panel) -> list[str]:
    return [
        case.variant
        for case in cases
        if case is not best
        and not best.is_descriptive
        and first.facing(case.variant, best.variant).comparison.outcome != "better"
    ]
