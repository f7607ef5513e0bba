"""The nightly run in tea-tasting: python nightly_peer.py ASSIGNMENTS EVENTS. Prints the effects.

It loads the log once, and filters it to each experiment's days before the join.
"""

import json
import sys
from datetime import timedelta

import polars as pl
import tea_tasting as tt

KINDS = ["view", "click", "cart", "purchase"]
WEEK, HISTORY = timedelta(days=7), timedelta(days=28)


def per_user(exposures, events):
    first = exposures.group_by("user").agg(pl.col("variant").first(), pl.col("exposed_at").min())
    since, kind = pl.col("at") - pl.col("exposed_at"), pl.col("kind")
    days = first["exposed_at"].min() - HISTORY, first["exposed_at"].max() + WEEK
    after, sums = since >= timedelta(0), {}
    for prefix, when in (("", after), ("pre_", ~after)):
        sums |= {f"{prefix}{it}s": (when & (kind == it)).sum() for it in KINDS}
        sums[f"{prefix}revenue"] = (pl.col("amount") * (when & (kind == "purchase"))).sum()
    rolled = (
        events.lazy()
        .filter(pl.col("at").is_between(*days))
        .join(first.lazy().select("user", "exposed_at"), on="user")
        .filter(since >= -HISTORY, since < WEEK)
        .group_by("user")
        .agg(active=after.any().cast(pl.Int8), **sums)
    )
    flags = {
        f"{prefix}any_{it}": (pl.col(f"{prefix}{it}s") > 0).cast(pl.Int8)
        for prefix in ("", "pre_")
        for it in KINDS[1:]
    }
    return (
        first.lazy()
        .join(rolled, on="user", how="left")
        .fill_null(0)
        .with_columns(**flags)
        .collect()
    )


def main(assignments, log):
    adjusted = [*(f"{it}s" for it in KINDS), *(f"any_{it}" for it in KINDS[1:]), "revenue"]
    metrics = {name: tt.Mean(name, f"pre_{name}") for name in adjusted}
    metrics |= {
        "order_value": tt.RatioOfMeans("revenue", "purchases"),
        "active": tt.Proportion("active"),
    }
    experiment = tt.Experiment({**metrics, "split": tt.SampleRatio()}, variant="variant")
    events, effects = pl.read_parquet(log), {}
    for (name,), exposures in pl.read_parquet(assignments).group_by("experiment"):
        result = experiment.analyze(per_user(exposures, events), control="A")
        effects[name] = {metric: result[metric].effect_size for metric in metrics}
    print(json.dumps(effects))


if __name__ == "__main__":
    main(*sys.argv[1:])
