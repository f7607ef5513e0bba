"""A verdict in plain sentences. The first says what to do, and how large the effect is."""

import math
from collections.abc import Callable, Iterator, Mapping

from abtest import formatting
from abtest.decide.families import needs_more_data
from abtest.decide.findings import trends_of
from abtest.decide.looks import Look
from abtest.decide.metrics import MetricAnalysis
from abtest.decide.next_steps import next_step
from abtest.decide.phrases import Phrases, p_in_words, scale_of, size_in_words
from abtest.decide.stopping import Stage, has_rows
from abtest.decide.verdicts import Case, Named
from abtest.formatting import listing
from abtest.measure.measurements import Measurements
from abtest.result import Check, Size, Verdict
from abtest.spec.models import Spec
from abtest.stats.evidence import Untestable
from abtest.text import fold

_MOST_METRICS = 3


def for_failed_checks(failed: Mapping[str, Check]) -> list[str]:
    names = listing([name.replace("_", " ") for name in failed])
    noun = "checks" if len(failed) > 1 else "check"
    opening = f"Do not trust this result. The {names} {noun} failed."
    return [opening, *(check.message for check in failed.values())]


def for_no_units(spec: Spec, stage: Stage) -> list[str]:
    if stage.complete or not spec.plan:
        return ["There is no result. No unit was left to analyse."]
    return [f"Keep running. The plan starts on {spec.plan.first_day}, and there are no units yet."]


class Reasons:
    def __init__(
        self,
        spec: Spec,
        measured: Measurements,
        stage: Stage,
        metrics: Mapping[str, MetricAnalysis],
    ) -> None:
        self.spec, self.measured, self.stage, self.metrics = spec, measured, stage, metrics
        self.say = Phrases(spec, measured)

    def of(self, verdict: Verdict, case: Case, tied: list[str], harmful: list[Case]) -> list[str]:
        """`case` is the best treatment's, and `harmful` are those of others that show harm."""
        writers: dict[Verdict, Callable[[Case], Iterator[str]]] = {
            "invalid": self._invalid,
            "do_not_ship": self._do_not_ship,
            "ship": self._ship,
            "different": self._different,
            "keep_running": self._keep_running,
            "no_effect": self._no_effect,
            "inconclusive": self._inconclusive,
        }
        first, *others = writers[verdict](case)
        # With no control, a variant that merely trails the best is no harm to stop.
        stops = [self._stop(other) for other in harmful if self.measured.control]
        is_urgent = verdict == "keep_running" and any(map(self._is_live, harmful)) and stops
        if is_urgent:
            first = first.replace("Keep running.", "Keep the others running.", 1)
        sentences = [*stops, first, *others] if is_urgent else [first, *others, *stops]
        if tied and verdict == "ship":
            metric = self.say.name(case.primaries[0][0])
            sentences.append(f"It is not significantly better than {listing(tied)} on {metric}.")
        sentences += self._empty_guardrails(case)
        if verdict == "inconclusive" and not self.stage.is_stalled:
            sentences.append(next_step(case, self.say))
        return list(dict.fromkeys(sentences))

    def _invalid(self, case: Case) -> Iterator[str]:
        yield "There is no result. No deciding metric can be tested."
        yield from (self._undecided(*named) for named in case.primaries[:_MOST_METRICS])

    def _is_live(self, case: Case) -> bool:
        """Whether it is one of several treatments, and still gets new units."""
        calendar, weights = self.measured.calendar, self.spec.variants.weights or {}
        has_closed = calendar.closed and calendar.as_of and calendar.closed <= calendar.as_of
        has_left = any(fold(name) == fold(case.variant) and not weights[name] for name in weights)
        is_over = self.stage.complete or has_closed or has_left
        return len(self.measured.variants) > 2 and not is_over

    def _stop(self, case: Case) -> str:
        order = "Stop" if self._is_live(case) else "Do not ship"
        return f"{order} {case.variant}. It {self._harm(*case.harms[0])}."

    def _harm(self, name: str, look: Look) -> str:
        since = look.comparison.harm_since
        if look.comparison.outcome == "worse":
            return self.say.change(name, look)
        return (
            f"showed clear harm to {self.say.subject(name)} on {since}. That stands, although by "
            f"now {self.say.estimate(look)}"
        )

    def _do_not_ship(self, case: Case) -> Iterator[str]:
        yield self._stop(case)
        yield from (f"It also {self._harm(*named)}." for named in case.harms[1:_MOST_METRICS])
        if failed := case.guarded("failed"):
            yield f"That fails the guardrail on {self._names(failed)}."
        shown = case.harms[0][1].comparison
        if shown.outcome == "worse" and shown.harm_since:
            yield f"The harm first became clear on {shown.harm_since}."
        yield from (f"That outweighs a win: it {self.say.change(*win)}." for win in case.wins[:1])
        yield from self._lapsed(case)

    def _ship(self, case: Case) -> Iterator[str]:
        first, *others = case.wins[:_MOST_METRICS]
        yield f"Ship {case.variant}. It {self.say.change(*first)}."
        yield from (f"It also {self.say.change(*named)}." for named in others)
        yield from self._fading(case)
        for name, look in case.primaries + case.targets:
            if not look.comparison.decides:
                yield self._undecided(name, look)
        for name, look in case.guardrails:
            if has_rows(self.spec, name, self.measured.calendar):
                yield self._passed(name, look)
        if not self.stage.complete:
            yield (
                "This holds although the experiment is still running. An early winner's effect "
                "tends to be overstated."
            )

    def _passed(self, name: str, look: Look) -> str:
        guardrail, margin = f"The guardrail on {self.say.name(name)}", look.metric.margin
        estimates = self.metrics[name].total.sample.raw.values()
        if not look.evidence and estimates and not any(arm.value for arm in estimates):
            return f"{guardrail} is zero for every unit. Check that it finds its rows."
        if margin:
            return f"{guardrail} stays inside its margin of {size_in_words(look, margin)}."
        if look.doubt:
            return f"{guardrail} shows no harm, but its test cannot be trusted: {look.doubt}."
        return f"{guardrail} is not significantly worse{_loss_left(look, scale_of(look))}."

    def _empty_guardrails(self, case: Case) -> Iterator[str]:
        for name, _ in case.guardrails:
            for table in self.spec.sources_of(name):
                if table in self.measured.calendar.empty_tables:
                    yield (
                        f"The guardrail on {self.say.name(name)} finds no row of {table} for any "
                        "unit, which counts as no harm. Check that the table should be empty."
                    )

    def _fading(self, case: Case) -> Iterator[str]:
        for name, look in case.wins[:_MOST_METRICS]:
            analysis = self.metrics[name]
            for key, trend in trends_of(analysis).items():
                if trend.finding == "fades" and analysis.total.looks[key] is look:
                    first, *_, last = analysis.data.periods
                    drop = size_in_words(look, Size(abs(trend.change or 0.0), False))
                    yield (
                        f"The effect on {self.say.name(name)} fades: it is {drop} smaller in its "
                        f"last period ({last}) than in its first ({first}). Expect less in the "
                        "long run."
                    )

    def _lapsed(self, case: Case) -> Iterator[str]:
        # Days have no uncapped sums, so an earlier look cannot tell whether they held it back.
        is_unsure = any(look.cap_hides_harm for _, look in case.judged + case.guardrails)
        if case.could_ship_on and not is_unsure:
            yield (
                f"On {case.could_ship_on} the data was enough to ship {case.variant}. "
                "That has lapsed, as the data since then does not bear it out."
            )

    def _different(self, case: Case) -> Iterator[str]:
        for name, look in case.wins[:_MOST_METRICS]:
            comparison, subject = look.comparison, self.say.subject(name)
            p_value = p_in_words(comparison.p_adjusted or 0.0)
            if comparison.baseline:
                yield f"{comparison.baseline} and {case.variant} differ in {subject} ({p_value})."
                continue
            opening = f"In {case.variant}" if len(self.measured.variants) > 1 else "In this data"
            if comparison.effect is None:
                yield f"{opening}, {subject} differs from its target shares ({p_value})."
            else:
                gap = formatting.difference(abs(comparison.effect), look.metric.style)
                side = "above" if comparison.effect > 0 else "below"
                yield f"{opening}, {subject} is {gap} {side} its target ({p_value})."

    def _keep_running(self, case: Case) -> Iterator[str]:
        if case.wins and not case.is_descriptive:
            yield f"Keep running. So far, {case.variant} {self.say.change(*case.wins[0])}."
            yield from self._fading(case)
        elif small := case.small_gains:
            yield f"Keep running. So far, {case.variant} {self._small_gain(*small[0])}."
        else:
            name, look = case.primaries[0]
            subject, so_far = self.say.subject(name), self._estimate_if_any(look)
            yield f"Keep running. {case.variant} has no clear effect on {subject} yet{so_far}."
            yield from self._lost_to_correction(name, look)
            if look.tested.doubt and look.doubt == look.tested.doubt:
                yield self._undecided(name, look)
        if not self.stage.is_stalled:
            yield from self._lapsed(case)
        yield from self._unresolved(case)
        plan, stage = self.spec.plan, self.stage
        if plan and stage.rule == "fixed":
            yield "The plan is fixed, so nothing ships before it is complete."
        elif plan and case.wins and not (stage.may_ship or stage.is_stalled):
            yield f"Nothing ships early on under {formatting.count(plan.min_days, 'day')} of data."
        for name in stage.waiting_for:
            reached = self.measured.calendar.reached.get(name)
            if name == "data" and not self.spec.data.time:
                yield "The data has no dates, so only --as-of or a decision can end the plan."
            else:
                state = f"reaches {reached}" if reached else "has no rows yet"
                yield f"The {'plan' if plan else 'result'} is waiting for {name}, which {state}."

    def _no_effect(self, case: Case) -> Iterator[str]:
        opening = f"{case.variant} has no effect worth having. "
        for name, look in case.primaries[:_MOST_METRICS]:
            assert look.metric.mde
            gain = f"A gain of {size_in_words(look, look.metric.mde)} in {self.say.subject(name)}"
            yield f"{opening}{gain} is ruled out: {self.say.estimate(look)}."
            opening = ""
        yield from self._lapsed(case)

    def _inconclusive(self, case: Case) -> Iterator[str]:
        if self.stage.is_stalled:
            reached = self.measured.calendar.reached
            ends = listing([f"{name} ends on {reached[name]}" for name in self.stage.waiting_for])
            yield f"Inconclusive. Exposures run to {reached['data']}, but {ends}."
            yield "The missing days would pass for zeros. Mend the feed, or run with --as-of."
            return
        yield f"Inconclusive. {self._what_was_seen(case)}."
        for name, look in case.primaries[:_MOST_METRICS]:
            if not look.comparison.decides:
                yield self._undecided(name, look)
            elif lost := list(self._lost_to_correction(name, look)):
                yield from lost
            elif look.metric.is_tested_only_for_harm and not case.is_descriptive:
                yield f"The spec tests {self.say.name(name)} only for harm, so it shows no gain."
            elif not case.wins and look.comparison.effect is not None:
                yield from self._ruled_out(name, look)
        yield from self._unresolved(case)
        yield from self._lapsed(case)

    def _what_was_seen(self, case: Case) -> str:
        is_trusted = any(look.comparison.decides for _, look in case.primaries)
        if not is_trusted:
            return f"On this data, no test of {self._names(case.primaries)} can be trusted"
        if case.is_descriptive:
            return f"The data shows no significant difference in {self._names(case.primaries)}"
        if case.wins:
            name, look = case.wins[0]
            win = f"{case.variant} {self.say.change(name, look)}"
            if look.cap_hides_harm:
                return f"{win}, but on the values as they are it does harm"
            return f"{win}, but harm to {self._names(case.open_questions)} is not ruled out"
        if case.small_gains:
            return f"{case.variant} {self._small_gain(*case.small_gains[0])}"
        name, look = case.primaries[0]
        seen = self._estimate_if_any(look)
        return f"{case.variant} shows no clear gain in {self.say.subject(name)}{seen}"

    def _small_gain(self, name: str, look: Look) -> str:
        assert look.metric.mde
        least = size_in_words(look, look.metric.mde)
        return f"{self.say.change(name, look)}, which is real, but under the {least} worth having"

    def _estimate_if_any(self, look: Look) -> str:
        return f": {self.say.estimate(look)}" if look.comparison.effect else ""

    def _undecided(self, name: str, look: Look) -> str:
        evidence = look.tested.evidence
        cause = evidence.reason if isinstance(evidence, Untestable) else look.doubt
        return f"The test of {self.say.name(name)} cannot decide: {cause}."

    def _lost_to_correction(self, name: str, look: Look) -> Iterator[str]:
        shown = look.comparison
        if shown.decides and (shown.p_value or 0) < self.spec.alpha and not shown.significant:
            yield (
                f"The change in {self.say.name(name)} could be chance, given how many comparisons "
                "were made."
            )

    def _unresolved(self, case: Case) -> Iterator[str]:
        for name, look in case.open_questions:
            metric, margin = self.say.name(name), look.metric.margin
            if look.uncapped and look.cap_hides_harm:
                yield f"Uncapped, {metric} is worse: {self.say.estimate(look.uncapped)}."
            elif margin and look.comparison.decides:
                size, loss = size_in_words(look, margin), _loss_left(look, margin)
                yield f"The guardrail on {metric} is not yet inside its margin of {size}{loss}."
            elif look.points_to_harm:
                yield f"There may be harm to {metric}: {self.say.estimate(look)}."
            elif needs_more_data(look) and not margin:
                if case.wins:
                    loss = _loss_left(look, scale_of(look))
                    yield f"An early ship needs more data on {metric}{loss}."
                continue
            if not look.comparison.decides:
                yield self._undecided(name, look)

    def _ruled_out(self, name: str, look: Look) -> Iterator[str]:
        scale = scale_of(look)
        least, most = look.gains(scale)
        limits = [
            f"a {kind} above {size_in_words(look, Size(amount, scale.relative))}"
            for kind, amount in (("gain", most), ("loss", -least))
            if 0 < amount < math.inf
        ]
        if limits:
            yield f"For {self.say.name(name)}, the data rules out {' or '.join(limits)}."

    def _names(self, looks: Named) -> str:
        return self.say.names([name for name, _ in looks])


def _loss_left(look: Look, scale: Size) -> str:
    loss = -look.gains(scale)[0]
    if math.isinf(loss):
        return "; the data cannot bound its loss"
    size = size_in_words(look, Size(loss, scale.relative))
    return f"; a loss of up to {size} is not ruled out" if loss > 0 else ""
