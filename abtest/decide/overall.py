"""Tests of several groups at once. They never decide."""

import math
from collections.abc import Sequence
from dataclasses import replace

from abtest.decide.categories import conversion_table, independence_of
from abtest.decide.panels import Panel
from abtest.decide.tested import Tested
from abtest.result import Omnibus
from abtest.stats import omnibus, tables
from abtest.stats.evidence import Evidence


def variants_alike(panel: Panel) -> Omnibus | None:
    """For three variants or more. A ramp gets none, as its variants' totals are not comparable."""
    sample = panel.sample
    filled = {name: sums for name, sums in sample.part.sums.items() if sums.units}
    if len(filled) < 3 or sample.metric.target is not None or len(sample.strata) > 1:
        return None
    if sample.summary == "quantile":
        quantiles = filter(None, map(sample.quantile, filled))
        return _repeated(panel, omnibus.cochran_q([(arm.value, arm.variance) for arm in quantiles]))
    if sample.summary == "shares":
        test, _ = independence_of(sample, list(filled.values()))
    elif sample.is_binomial:
        test = tables.independence(conversion_table(list(filled.values())))
    else:
        return _repeated(panel, omnibus.welch_anova(list(sample.estimates.values())))
    if not isinstance(test, tables.ChiSquare):
        return None
    return _repeated(panel, Omnibus("chi_square", test.statistic, test.df, test.p_value))


def effects_alike(panels: Sequence[Panel]) -> dict[str, Omnibus]:
    """By comparison, whether the lift differs between a segment's values."""
    tests = {}
    for key, pair in panels[0].pairs.items() if panels else ():
        estimates = _on_one_scale([panel.tested(pair) for panel in panels])
        if test := _repeated(panels[0], omnibus.cochran_q(estimates)):
            tests[key] = test
    return tests


def _on_one_scale(parts: Sequence[Tested]) -> list[tuple[float, float]]:
    """Each part's log ratio and its variance; or each one's effect, if any has no such ratio."""
    effects, log_ratios = [], []
    for tested in parts:
        evidence = tested.evidence
        if tested.is_thin or not (isinstance(evidence, Evidence) and evidence.standard_error):
            continue
        effects.append((evidence.effect, evidence.standard_error**2))
        if tested.values and min(tested.values) > 0 and evidence.lift_error:
            ratio = tested.values[1] / tested.values[0]
            log_ratios.append((math.log(ratio), (evidence.lift_error / ratio) ** 2))
    return log_ratios if len(log_ratios) == len(effects) else effects


def _repeated(panel: Panel, test: Omnibus | None) -> Omnibus | None:
    rule = panel.allowance_for((None, "")).unsided
    if test and rule:
        return replace(test, p_value=rule.valid_chi_square(test.p_value, test.df))
    return test
