"""Each treatment's verdict, and the best treatment."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from abtest.decide.looks import Look, conclude, guard
from abtest.decide.metrics import MetricAnalysis
from abtest.decide.stopping import Stage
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

    @property
    def harms(self) -> Named:
        worse = [it for it in self._judged if it[1].comparison.outcome == "worse"]
        return worse + self.guarded("failed")

    @property
    def open_questions(self) -> Named:
        """Where harm is neither shown nor ruled out well enough to ship."""
        return self.suspected_harms + self.guarded("unresolved")

    @property
    def suspected_harms(self) -> Named:
        return [it for it in self._judged if it[1].suggests_harm]

    @property
    def _judged(self) -> Named:
        return [] if self.is_descriptive else self.primaries + self.targets

    @property
    def wins(self) -> Named:
        if self.is_descriptive:
            return [it for it in self.primaries if it[1].comparison.significant]
        return [it for it in self._gains if not it[1].rules_out_mde]

    @property
    def small_gains(self) -> Named:
        return [it for it in self._gains if it[1].rules_out_mde]

    @property
    def _gains(self) -> Named:
        return [it for it in self.primaries if it[1].comparison.outcome == "better"]

    def guarded(self, status: str) -> Named:
        return [it for it in self.guardrails if it[1].comparison.guardrail == status]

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


def cases_of(spec: Spec, found: Measurements, metrics: Mapping[str, MetricAnalysis]) -> list[Case]:
    def against_rivals(names: list[str], variant: str) -> Named:
        # With no control, a variant has to hold its own against every other.
        rivals = [found.control] if found.control else found.variants
        return [
            (name, facing(metrics[name], rival, variant))
            for name in names
            for rival in ([None] if spec.metrics[name].target is not None else rivals)
            if rival != variant
        ]

    deciding = winning_metrics(spec)
    guardrails = [name for name in spec.with_role("guardrail") if name not in deciding]
    if not spec.can_name_winner:
        looks = [(name, look) for name in deciding for look in metrics[name].looks.values()]
        return [
            Case(variant, own, against_rivals(guardrails, variant), is_descriptive=True)
            for variant in found.variants
            if (own := [it for it in looks if it[1].comparison.variant == variant])
        ]
    targets = [name for name in spec.with_role("primary") if name not in deciding]
    return [
        Case(
            variant,
            against_rivals(deciding, variant),
            against_rivals(guardrails, variant),
            is_descriptive=False,
            targets=against_rivals(targets, variant),
        )
        for variant in found.variants
        if variant != found.control
    ]


def winning_metrics(spec: Spec) -> list[str]:
    """The metrics on which a variant can win."""
    if not spec.can_name_winner:
        return spec.deciding
    return [name for name in spec.with_role("primary") if not spec.metrics[name].is_descriptive]


def facing(analysis: MetricAnalysis, rival: str | None, variant: str) -> Look:
    """The look at `variant` against `rival`, whichever way round the report compares them."""
    keys = {pair: key for key, pair in analysis.pairs.items()}
    if (rival, variant) in keys:
        return analysis.looks[keys[rival, variant]]
    look = analysis.look(rival, variant)
    if look.p_two_sided is not None:
        mirror = analysis.looks.get(keys.get((variant, str(rival)), ""))
        p_value = (mirror and mirror.adjusted_two_sided) or look.p_two_sided
        # A one-sided test that was run the other way round cannot find a win this way.
        p_of_win = 1.0 if mirror and analysis.metric.alternative != "two_sided" else p_value
        look.comparison = replace(look.comparison, p_value=p_of_win)
        conclude(look, p_of_win, p_value, analysis.spec.alpha)
    if analysis.spec.role_of(analysis.name) == "guardrail":
        guard(look)
    return look


def best_of(cases: list[Case], verdicts: Mapping[str, Verdict], first: MetricAnalysis) -> Case:
    def rank(case: Case) -> tuple[int, float]:
        verdict = verdicts[case.variant]
        if case.is_descriptive and verdict == "do_not_ship":  # No winner is named in its place.
            return -1, 0.0
        value = None if case.is_descriptive else first.total.sample.value(case.variant)
        # Rounded, so that noise in the last digit cannot choose between equal variants.
        merit = (
            float("-inf")
            if value is None
            else float(f"{value:.13g}") * case.primaries[0][1].metric.good
        )
        return _BEST_FIRST.index(verdict) if verdict in _BEST_FIRST else len(_BEST_FIRST), -merit

    return min(cases, key=rank)


def tied_with(best: Case, cases: list[Case], first: MetricAnalysis) -> list[str]:
    return [
        case.variant
        for case in cases
        if case is not best
        and not best.is_descriptive
        and facing(first, case.variant, best.variant).comparison.outcome != "better"
    ]
