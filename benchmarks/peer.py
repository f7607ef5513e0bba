"""The same work in tea-tasting: python peer.py WORK BACKEND FILE [FILE]. Prints the effects."""

import json
import sys
from datetime import timedelta

import tea_tasting as tt


def read(backend, path):
    is_csv = path.endswith(".csv")
    if backend == "polars":
        import polars as pl

        return (pl.scan_csv if is_csv else pl.scan_parquet)(path)
    if backend == "duckdb":
        import duckdb

        return (duckdb.read_csv if is_csv else duckdb.read_parquet)(path)
    from pyarrow import csv, parquet

    return (csv.read_csv if is_csv else parquet.read_table)(path)


def eight_metrics():
    return {
        "bought": tt.Proportion("bought"),
        "returned": tt.Proportion("returned"),
        "minutes": tt.Mean("minutes"),
        **{name: tt.Mean(name, f"pre_{name}") for name in ("sessions", "orders", "revenue")},
        "orders_per_session": tt.RatioOfMeans("orders", "sessions"),
        "order_value": tt.RatioOfMeans("revenue", "orders"),
    }


def joined(exposures, events, repeats):
    import polars as pl

    if repeats:
        first = pl.col("variant").first(), pl.col("exposed_at").min()
        exposures = exposures.group_by("user").agg(first).collect().lazy()
    kind, since = pl.col("kind"), pl.col("at") - pl.col("exposed_at")
    per_user = (
        events.filter(kind.is_in(["click", "purchase"]))
        .join(exposures.select("user", "exposed_at"), on="user")
        .filter(since >= timedelta(0), since < timedelta(days=7))
        .group_by("user")
        .agg(
            bought=(kind == "purchase").any().cast(pl.Int8),
            revenue=pl.col("amount").filter(kind == "purchase").sum(),
            clicks=(kind == "click").sum(),
        )
    )
    return exposures.join(per_user, on="user", how="left").fill_null(0).collect()


def main(work, backend, *paths):
    data, *others = (read(backend, path) for path in paths)
    metrics = eight_metrics()
    if work.endswith("events"):
        data = joined(data, *others, repeats=work == "repeated_events")
        metrics = {"bought": metrics["bought"], **{it: tt.Mean(it) for it in ("revenue", "clicks")}}
    elif work == "ranks":
        metrics = {"latency": tt.MannWhitneyU("latency")}
    elif work == "quantile":
        metrics = {"latency": tt.Quantile("latency", 0.95, n_resamples=1000)}
    elif work == "bootstrap":
        import numpy as np

        metrics = {"latency": tt.Bootstrap("latency", np.mean, n_resamples=1000, batch=50)}
    experiment = tt.Experiment({**metrics, "split": tt.SampleRatio()}, variant="variant")
    result = experiment.analyze(data, control="A", all_variants=True)["A", "B"]
    if work == "segments":
        import narwhals as nw

        frame = nw.from_native(data)
        if backend == "polars":  # Reading the file once beats reading it for each value.
            frame = frame.collect()
        for country in frame.lazy().select("country").unique().collect()["country"]:
            part = frame.filter(nw.col("country") == country).to_native()
            experiment.analyze(part, control="A", all_variants=True)
    print(json.dumps({it: getattr(result[it], "effect_size", None) for it in metrics}))


if __name__ == "__main__":
    main(*sys.argv[1:])
