"""A verdict in plain sentences. The first says what to do, and how large the effect is."""

import math
from collections.abc import Iterator, Mapping

from abtest import formatting
from abtest.decide.looks import Look
from abtest.decide.stopping import Stage
from abtest.decide.verdicts import Case, Named
from abtest.formatting import listing
from abtest.measure.measurements import Measurements
from abtest.result import Check, Size, Verdict
from abtest.spec.models import Spec
from abtest.stats.estimates import estimate

_MOST_METRICS = 3
_TOO_SMALL = "which is real, but less than the `mde`."
_CORRECTED = "is not significant once the number of comparisons is allowed for."


def for_failed_checks(failed: Mapping[str, Check]) -> list[str]:
    names = listing([name.replace("_", " ") for name in failed])
    opening = f"Do not trust this result. The {names} check{'s' * (len(failed) > 1)} failed."
    return [opening, *(check.message for check in failed.values())]


def for_no_units(spec: Spec, stage: Stage) -> list[str]:
    if stage.complete or not spec.plan:
        return ["There is no result. No unit was left to analyse."]
    return [f"Keep running. The plan starts on {spec.plan.first_day}, and there are no units yet."]


class Reasons:
    def __init__(self, spec: Spec, found: Measurements, stage: Stage) -> None:
        self.spec, self.found, self.stage = spec, found, stage

    def of(self, verdict: Verdict, case: Case, tied: list[str]) -> list[str]:
        sentences = list(dict.fromkeys(getattr(self, f"_{verdict}")(case)))
        if tied and verdict == "ship":
            first = case.primaries[0][0]
            sentences.append(f"It is not significantly better than {listing(tied)} on {first}.")
        return sentences

    def _invalid(self, case: Case) -> Iterator[str]:
        yield "There is no result. No deciding metric can be tested."
        yield from (
            f"{name}: {look.comparison.why}" for name, look in case.primaries[:_MOST_METRICS]
        )

    def _do_not_ship(self, case: Case) -> Iterator[str]:
        first, *others = case.harms[:_MOST_METRICS]
        yield f"Do not ship {case.variant}. It {self._change(*first)}."
        yield from (f"It also {self._change(*it)}." for it in others)
        if failed := case.guarded("failed"):
            yield f"That fails the guardrail on {_names(failed)}."
        yield from (f"That outweighs a win: it {self._change(*it)}." for it in case.wins[:1])

    def _ship(self, case: Case) -> Iterator[str]:
        first, *others = case.wins[:_MOST_METRICS]
        yield f"Ship {case.variant}. It {self._change(*first)}."
        yield from (f"It also {self._change(*it)}." for it in others)
        for name, look in case.primaries + case.targets:
            if not look.comparison.decides:
                yield f"{name}: {look.comparison.why}"
        for name, look in case.guardrails:
            if look.comparison.p_value is None and not self._ever_occurs(name):
                yield f"The guardrail {name} is zero for every unit. Check that it finds its rows."
            if margin := look.metric.margin:
                yield f"The guardrail {name} stays inside its margin of {self._size(look, margin)}."
            else:
                yield f"The guardrail {name} is not significantly worse{self._loss_left(look)}."
        if not self.stage.complete:
            yield (
                "This holds although the experiment is still running. An early winner's effect "
                "tends to be overstated."
            )

    def _ever_occurs(self, name: str) -> bool:
        groups = self.found.metrics[name].total.sums.values()
        return any(it.value for it in map(estimate, groups) if it)

    def _different(self, case: Case) -> Iterator[str]:
        for name, look in case.wins[:_MOST_METRICS]:
            comparison = look.comparison
            p_value = formatting.p_equals(comparison.p_adjusted or 0.0)
            if comparison.baseline:
                pair = f"{comparison.baseline} and {case.variant}"
                yield f"{name} differs between {pair} ({p_value})."
            elif comparison.effect is None:
                yield f"{self._subject(name, case)} differs from its target shares ({p_value})."
            else:
                gap = formatting.difference(abs(comparison.effect), look.metric.style)
                side = "above" if comparison.effect > 0 else "below"
                yield f"{self._subject(name, case)} is {gap} {side} its target ({p_value})."

    def _keep_running(self, case: Case) -> Iterator[str]:
        if case.wins and not case.is_descriptive:
            yield f"Keep running. So far, {case.variant} {self._change(*case.wins[0])}."
        elif small := case.small_gains:
            yield f"Keep running. So far, {case.variant} {self._change(*small[0])}, {_TOO_SMALL}"
        else:
            name, look = case.primaries[0]
            so_far = f": {self._change(name, look, False)}" if look.comparison.effect else ""
            yield f"Keep running. {case.variant} has no clear effect on {name} yet{so_far}."
            if self._is_lost_to_correction(look):
                yield f"{name} {_CORRECTED}"
        yield from self._unresolved(case)
        plan, stage = self.spec.plan, self.stage
        if plan and stage.rule == "fixed":
            yield "The plan is fixed, so nothing ships before it is complete."
        elif plan and case.wins and not (stage.may_ship or stage.is_stalled):
            yield f"Nothing ships early on under {formatting.count(plan.min_days, 'day')} of data."
        for name in stage.waiting_for:
            reached = self.found.calendar.reached.get(name)
            if name == "data" and not self.spec.data.time:
                yield "With no `data.time`, only `--as-of` or a `decision` can end the plan."
            else:
                state = f"reaches {reached}" if reached else "has no rows yet"
                yield f"The {'plan' if plan else 'result'} is waiting for {name}, which {state}."

    def _no_effect(self, case: Case) -> Iterator[str]:
        opening = f"{case.variant} has no effect worth having. "
        for name, look in case.primaries[:_MOST_METRICS]:
            assert look.metric.mde
            ruled_out = f"A gain of {self._size(look, look.metric.mde)} in {name} is ruled out"
            yield f"{opening}{ruled_out}: {self._change(name, look, False)}."
            opening = ""

    def _inconclusive(self, case: Case) -> Iterator[str]:
        if self.stage.is_stalled:
            reached = self.found.calendar.reached
            ends = listing([f"{name} ends on {reached[name]}" for name in self.stage.waiting_for])
            yield f"Inconclusive. Exposures run to {reached['data']}, but {ends}."
            yield "The missing days would pass for zeros. Mend the feed, or give `--as-of`."
            return
        if case.is_descriptive:
            names = _names(case.primaries)
            decides = any(look.comparison.decides for _, look in case.primaries)
            finding = "The data shows no significant" if decides else "No test can decide on a"
            yield f"Inconclusive. {finding} difference in {names}."
        elif case.wins:
            yield (
                f"Inconclusive. {case.variant} {self._change(*case.wins[0])}, but harm to "
                f"{_names(case.open_questions)} is not ruled out."
            )
        elif small := case.small_gains:
            yield f"Inconclusive. {case.variant} {self._change(*small[0])}, {_TOO_SMALL}"
        elif not any(look.comparison.decides for _, look in case.primaries):
            yield f"Inconclusive. On this data, no test of {_names(case.primaries)} can be trusted."
        else:
            name, look = case.primaries[0]
            seen = f": {self._change(name, look, False)}" if look.comparison.effect else ""
            yield f"Inconclusive. {case.variant} shows no clear gain in {name}{seen}."
        for name, look in case.primaries[:_MOST_METRICS]:
            comparison = look.comparison
            if not comparison.decides:
                yield f"{name}: {comparison.why}"
            elif self._is_lost_to_correction(look):
                yield f"{name} {_CORRECTED}"
            elif look.metric.is_tested_only_for_harm and not case.is_descriptive:
                yield f"{name} cannot show a gain, as its `alternative` is the side of harm."
            elif not case.wins and comparison.effect is not None:
                yield from self._ruled_out(name, look)
        yield from self._unresolved(case)

    def _is_lost_to_correction(self, look: Look) -> bool:
        it = look.comparison
        return it.decides and (it.p_value or 0) < self.spec.alpha and not it.significant

    def _unresolved(self, case: Case) -> Iterator[str]:
        for name, look in case.suspected_harms:
            yield f"{name} may be worse: {self._change(name, look, False)}."
        for name, look in case.guarded("unresolved"):
            if look.comparison.decides and (margin := look.metric.margin):
                size, loss = self._size(look, margin), self._loss_left(look, margin)
                yield f"The guardrail {name} is not yet inside its margin of {size}{loss}."
            else:
                yield f"The guardrail {name} is unresolved. {look.comparison.why}"

    def _ruled_out(self, name: str, look: Look) -> Iterator[str]:
        scale = _scale(look)
        least, most = look.gains(scale)
        limits = [
            f"a {kind} above {self._size(look, Size(amount, scale.relative))}"
            for kind, amount in (("gain", most), ("loss", -least))
            if 0 < amount < math.inf
        ]
        if limits:
            yield f"For {name}, the data rules out {' or '.join(limits)}."

    def _loss_left(self, look: Look, scale: Size | None = None) -> str:
        scale = scale or _scale(look)
        loss = -look.gains(scale)[0]
        if math.isinf(loss):
            return ", but the data cannot bound its loss"
        size = self._size(look, Size(loss, scale.relative))
        return f"; a loss of up to {size} is not ruled out" if loss > 0 else ""

    def _change(self, name: str, look: Look, is_found: bool = True) -> str:
        """Like: lowers retention by 4.3% (95% interval: 1.7% to 6.9% lower)."""
        comparison, relative = look.comparison, _scale(look).relative
        amount = (comparison.lift if relative else comparison.effect) or 0.0

        def size(value: float) -> str:
            return (
                formatting.percent(abs(value))
                if relative
                else self._size(look, Size(abs(value), False))
            )

        def side(value: float) -> str:
            return "higher" if value > 0 else "lower"

        text = f"{'raises' if amount > 0 else 'lowers'} {name} by {size(amount)}"
        if not is_found:  # What may be noise is not something that the treatment does.
            text = f"the estimate is {f'{size(amount)} {side(amount)}' if amount else 'no change'}"
        if comparison.baseline != self.found.control or comparison.baseline is None:
            text += f" against {comparison.baseline or 'its target'}"
        low, high = look.lift_bounds if relative else look.effect_bounds
        level = formatting.confidence(self.spec.alpha)
        if look.metric.alternative != "two_sided":
            # Alpha on one side, half on the other.
            level = formatting.confidence(1.5 * self.spec.alpha)
        if not math.isfinite(high - low):
            return text
        if low * high > 0:
            near, far = sorted((abs(low), abs(high)))
            return f"{text} ({level} interval: {size(near)} to {size(far)} {side(high)})"
        return f"{text} ({level} interval: {size(low)} lower to {size(high)} higher)"

    def _subject(self, name: str, case: Case) -> str:
        return f"In {case.variant}, {name}" if len(self.found.variants) > 1 else name

    @staticmethod
    def _size(look: Look, size: Size) -> str:
        return formatting.size(size, look.metric.style)


def _scale(look: Look) -> Size:
    """Relative where the lift is known, as that is how people speak of effects."""
    unbounded = math.isinf(look.lift_bounds[1] - look.lift_bounds[0])
    has_interval = math.isfinite(look.effect_bounds[1] - look.effect_bounds[0])
    is_tiny = max(map(abs, look.lift_bounds)) < 1e-4
    is_telling = not (is_tiny or (unbounded and has_interval))
    return Size(0, look.comparison.lift is not None and is_telling)


def _names(looks: Named) -> str:
    return listing(list(dict.fromkeys(name for name, _ in looks)))
