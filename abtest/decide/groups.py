"""Each variant's own estimate of a metric."""

import math
from dataclasses import replace

from abtest.decide.looks import reported
from abtest.decide.samples import Sample
from abtest.result import Group
from abtest.stats.means import with_spread


def group_of(sample: Sample, variant: str, tail: float) -> Group:
    sums = sample.part.sums[variant]
    group = Group(
        n=round(sums.units),
        pending=round(sample.part.pending.get(variant, 0)),
        clusters=round(sums.observations) if sample.clustered else None,
    )
    if sample.summary == "shares":
        categories = sample.method.categories
        return replace(
            group, counts=dict(zip(categories, map(round, sums.totals[1:]), strict=True))
        )
    if quantile := sample.quantile(variant):
        ci = reported(quantile.interval(tail)) if quantile.df else None
        return replace(group, n=round(quantile.order.count), value=quantile.value, ci=ci)
    if not (arm := sample.estimates.get(variant)):
        return group
    raw = sample.raw[variant]
    if not sample.clustered:  # Clusters' totals do not show the spread of their units.
        sd = math.sqrt(arm.squares / arm.df) if arm.df else None
        group = replace(group, sd=sd, sd_mle=math.sqrt(arm.squares / arm.observations))
    if sigma := sample.metric.sigma:
        arm = with_spread(arm, sigma**2)._replace(df=math.inf)
    bounds = sample.rate(variant).wilson(tail) if sample.is_binomial else arm.interval(tail)
    unadjusted = raw.value if sample.adjusted else None
    return replace(group, value=arm.value, ci=reported(bounds), unadjusted=unadjusted)
