"""All of one metric's comparisons, over some units and at one time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

from abtest.decide.choice import run_test
from abtest.decide.families import conclude, guard
from abtest.decide.looks import Look, look_at
from abtest.decide.samples import Pair, Sample
from abtest.decide.stopping import Allowance
from abtest.decide.tested import Tested
from abtest.stats.evidence import Evidence


class Panel:
    def __init__(
        self,
        sample: Sample,
        pairs: Mapping[str, Pair],
        allowance_for: Callable[[Pair], Allowance],
        inherited_doubt: Callable[[Pair], str | None] = lambda pair: None,
    ) -> None:
        self.sample, self.pairs, self.allowance_for = sample, pairs, allowance_for
        self._inherited_doubt = inherited_doubt
        self.uncapped: Panel | None = None
        self._tested: dict[Pair, Tested] = {}
        self._looks: dict[Pair, Look] = {}
        self._guard: Callable[[Look], None] = lambda look: None

    @cached_property
    def looks(self) -> dict[str, Look]:
        """Those that the report shows, by their key."""
        return {key: self.look(pair) for key, pair in self.pairs.items()}

    def tested(self, pair: Pair) -> Tested:
        if pair not in self._tested:
            tested = run_test(self.sample, *pair)
            self._tested[pair] = tested._replace(doubt=self._inherited_doubt(pair) or tested.doubt)
        return self._tested[pair]

    def look(self, pair: Pair) -> Look:
        if pair not in self._looks:
            look = look_at(self.sample, pair, self.tested(pair), self.allowance_for(pair))
            look.uncapped = self.uncapped.look(pair) if self.uncapped else None
            self._looks[pair] = look
        return self._looks[pair]

    def guard(self, has_rows: bool) -> None:
        """Makes this a guardrail's panel, once its looks are concluded."""
        self._guard = lambda look: guard(look, has_rows)
        for look in self.looks.values():
            self._guard(look)

    def facing(self, rival: str | None, variant: str) -> Look:
        """The look at `variant` against `rival`, whichever way round the report compares them."""
        shown = self.pairs.values()
        is_concluded = (rival, variant) in shown or (rival, variant) in self._looks
        look = self.look((rival, variant))
        if is_concluded:
            return look
        if look.p_two_sided is not None:
            mirror = self.look((variant, rival)) if rival and (variant, rival) in shown else None
            p_value = (mirror and mirror.adjusted_two_sided) or look.p_two_sided
            # A one-sided test that was run the other way round cannot find a win this way.
            p_of_win = 1.0 if mirror and look.metric.alternative != "two_sided" else p_value
            look.comparison = replace(look.comparison, p_value=p_of_win)
            conclude(look, p_of_win, p_value)
        self._guard(look)
        return look

    def could_conclude(self, only_losses: bool) -> bool:
        """Whether any comparison is near enough to its bound to be worth its intervals."""
        for pair in self.pairs.values():
            evidence = self.tested(pair).evidence
            if not isinstance(evidence, Evidence):
                continue
            if only_losses and evidence.direction * self.sample.metric.good > 0:
                continue
            allowance = self.allowance_for(pair)
            # A one-sided test concludes at twice alpha, and an exact test's sides may be unequal.
            if allowance.two_sided(evidence) < 3 * allowance.alpha:
                return True
        return False
