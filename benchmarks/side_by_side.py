"""abtest against tea-tasting on its fastest backend."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import data, logs
from benchmarks.timing import header, in_turns, once, row, run_command, saved_spec

EIGHT_METRICS = {
    "bought": {"type": "conversion"},
    "returned": {"type": "conversion"},
    "minutes": {"type": "mean"},
    **{it: {"type": "mean", "covariates": f"pre_{it}"} for it in ("sessions", "orders", "revenue")},
    "orders_per_session": {"type": "ratio", "numerator": "orders", "denominator": "sessions"},
    "order_value": {"type": "ratio", "numerator": "revenue", "denominator": "orders"},
}
_PEER, _BARE = (Path(__file__).with_name(it) for it in ("peer.py", "bare.py"))
_BACKENDS = ("polars", "duckdb", "pyarrow")


def units_spec(path: Path, metrics: Mapping[str, object] = EIGHT_METRICS, **keys: object) -> dict:
    source = {"path": path.name, "unit": "user", "variant": "variant"}
    return {"data": source, "metrics": dict(metrics), **keys}


def events_spec(exposures: Path, events: Path) -> dict:
    window, purchase = {"table": "events", "window": "7d"}, {"where": "kind = 'purchase'"}
    return {
        "data": {**units_spec(exposures)["data"], "time": "exposed_at"},
        "tables": {"events": {"path": events.name, "time": "at"}},
        "metrics": {
            "bought": {"type": "conversion", **window, **purchase},
            "revenue": {"type": "mean", "value": "amount", **window, **purchase},
            "clicks": {"type": "mean", "per_unit": "count", "where": "kind = 'click'", **window},
        },
    }


def main() -> None:
    header("Work", "abtest", "tea-tasting", "Its backend", "Times faster", "Bare script")
    small, large, text = data.units(100_000, "csv"), data.units(10**7), data.units(10**7, "csv")
    _compare("100,000 units, CSV", units_spec(small), "units", [small], rounds=11)
    _compare("10M units, Parquet", units_spec(large), "units", [large])
    for label, path in (("The same, by 11 segment values", large), ("The same, from CSV", text)):
        _compare(label, units_spec(path, segments=["country"]), "segments", [path])
    path = data.with_text_ids(10**7)
    _compare("10M units with 32-digit text ids, Parquet", units_spec(path), "units", [path])
    for label, work, size, keys in (
        ("Mann-Whitney, 10M units", "ranks", 10**7, {"type": "mean", "test": "mann_whitney"}),
        ("A quantile, 100,000 units", "quantile", 10**5, {"type": "quantile", "quantile": 0.95}),
        ("Bootstrap, 100,000 units", "bootstrap", 10**5, {"type": "mean", "test": "bootstrap"}),
    ):
        path = data.wide(size)
        _compare(label, units_spec(path, {"latency": keys}), work, [path], rounds=3)


def event_logs() -> None:
    """2M units, 20M events and three windowed metrics. The peer filters before its join."""
    header("Event log", "abtest", "tea-tasting", "Its backend", "Times faster", "Bare script")
    shapes = {
        "In no order, 70% of it wanted": logs.Shape(),
        "Sorted, 5% of it wanted": logs.Shape(is_sorted=True, shares=logs.RARE),
        "In no order, 5% of it wanted": logs.Shape(shares=logs.RARE),
        "32-digit text ids": logs.Shape(has_text_ids=True),
        "Very active users, repeated exposures, and a plan": logs.Shape(
            has_heavy_users=True, repeats_exposures=True
        ),
    }
    for label, shape in shapes.items():
        paths = [logs.exposures(2 * 10**6, shape), logs.events(2 * 10**7, 2 * 10**6, shape)]
        spec, work = events_spec(*paths), "events"
        if shape.repeats_exposures:
            spec["plan"], work = {"start": "2026-03-02", "end": "2026-03-22"}, "repeated_events"
        _compare(label, spec, work, paths)


def _compare(label: str, spec: dict, work: str, paths: Sequence[Path], rounds: int = 5) -> None:
    backends = _BACKENDS if work in ("units", "segments", "ranks") else _BACKENDS[:1]
    peers = {name: [sys.executable, _PEER, work, name, *paths] for name in backends}
    ours = run_command(saved_spec("compared", spec))
    once(ours)  # So that the files are in the page cache for both sides.
    best = min(peers, key=lambda name: once(peers[name]).seconds)
    commands = {"abtest": ours, "peer": peers[best]}
    if work in ("units", "segments", "events", "repeated_events"):
        commands["bare"] = [sys.executable, _BARE, work, *paths]
    costs = in_turns(commands, rounds)
    if work != "ranks":  # There, the two report different kinds of effect.
        _require_agreement(json.loads(costs["peer"].output))
    ratios = {name: f"{costs['peer'].seconds / it.seconds:.2f}x" for name, it in costs.items()}
    bare = f"{costs['bare'].seconds:.2f} s, {ratios['bare']}" if "bare" in costs else "–"
    row(label, costs["abtest"], costs["peer"], best, ratios["abtest"], bare)


def _require_agreement(effects: Mapping[str, float | None]) -> None:
    """That both did the same work. Adjusted effects differ a little, as the slopes are pooled."""
    metrics = json.loads((data.WORK / "reports/compared.json").read_text())["metrics"]
    for name, theirs in effects.items():
        ours = metrics[name]["comparisons"]["B"]
        low, high = ours["effect_ci"]
        slack = (0.02 if metrics[name]["adjustment"] else 1e-4) * (high - low)
        if theirs is not None and not math.isclose(ours["effect"], theirs, abs_tol=slack):
            raise RuntimeError(f"{name}: our effect is {ours['effect']}, and theirs {theirs}")
