"""Whether the variants are alike in what was settled before the treatment."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from abtest.decide.doubts import ENOUGH_UNITS
from abtest.decide.samples import Setting, strata_of
from abtest.decide.stopping import Stage
from abtest.measure.measurements import Assignment, MetricData
from abtest.stats import tables
from abtest.stats.adjustment import imbalance
from abtest.stats.distributions import chi_square_tail
from abtest.stats.summaries import Array

WARN_BELOW, FAIL_BELOW = 0.01, 0.001
_UNDATED_LOOKS = 28


def chance_by_day(assignment: Assignment, stage: Stage) -> float | None:
    """The p-value of a split that is steady within each phase."""
    return _independence((phase.by_day for phase in assignment.phases or [assignment]), stage)


def chances_by_level(assignment: Assignment, stage: Stage) -> dict[str, float]:
    """The same for each segment and categorical covariate."""
    phases = assignment.phases or [assignment]
    names = dict.fromkeys(name for phase in phases for name in phase.by_level)
    chances = {
        name: _independence((phase.by_level.get(name) for phase in phases), stage) for name in names
    }
    return {name: chance for name, chance in chances.items() if chance is not None}


def chances_by_covariate(data: MetricData, setting: Setting) -> dict[str, float]:
    """Each is the least p-value of its terms and pairs of variants, times their number."""
    if not data.covariates:
        return {}
    strata, p_values = strata_of(data.total, setting), []
    for first, second in combinations(data.total.sums, 2):
        shared = [(part.sums[first], part.sums[second]) for part in strata]
        shared = [pair for pair in shared if min(sums.observations for sums in pair) >= 2]
        if all(sum(pair[side].observations for pair in shared) >= ENOUGH_UNITS for side in (0, 1)):
            p_values.append(imbalance(shared))
    chances = {}
    for name in dict.fromkeys(term.covariate for term in data.covariates) if p_values else ():
        own = np.array(p_values)[:, [term.covariate == name for term in data.covariates]]
        chances[name] = min(1.0, float(own.min()) * own.size)
    return chances


def unbalanced_covariates(data: MetricData, setting: Setting) -> list[str]:
    """The treatment may have moved these, and adjusting for them would then undo its effect."""
    chances = chances_by_covariate(data, setting)
    return [name for name, chance in chances.items() if chance < FAIL_BELOW]


def _independence(counts: Iterable[Array | None], stage: Stage) -> float | None:
    """Of variant and level, with a table for each phase."""
    statistic = df = 0.0
    for table in counts:
        if table is None or not table.any():
            continue
        columns = tables.pooling(tables.expected_counts(table), until_enough=True)
        test = tables.independence(table @ columns)
        if isinstance(test, tables.ChiSquare) and not tables.is_sparse(test.expected):
            statistic, df = statistic + test.statistic, df + test.df
    if not df:
        return None
    # Look k spends 1 / (k (k + 1)) of the level, which adds up to all of it over any run of looks.
    looks = stage.days or _UNDATED_LOOKS
    spent = looks * (looks + 1) if stage.is_repeated else 1
    return min(1.0, chi_square_tail(statistic, df) * spent)
