"""Many experiments over one assignment table and one event log."""

import json
import math
import shutil
import sys
from datetime import timedelta
from pathlib import Path

from benchmarks import data, logs
from benchmarks.timing import header, in_turns, once, row, run_command, saved_spec

UNITS, USERS, EVENTS, DAYS = 200_000, 2_000_000, 20_000_000, range(120)
TEXT_IDS = logs.Shape(has_text_ids=True)
_PEER, _BARE = (Path(__file__).with_name(f"nightly_{name}.py") for name in ("peer", "bare"))


def metrics() -> dict[str, dict]:
    """Ten, of which eight are adjusted."""
    week, adjusted = {"table": "events", "window": "7d"}, {"covariates": [{"before": "28d"}]}
    found = {}
    for kind in logs.KINDS:
        rows = week | {"where": f"kind = '{kind}'"}
        found[f"{kind}s"] = {"type": "mean", "per_unit": "count", **rows, **adjusted}
        if kind != "view":
            found[f"any_{kind}"] = {"type": "conversion", **rows, **adjusted}
    orders = week | {"where": "kind = 'purchase'"}
    return found | {
        "revenue": {"type": "mean", "value": "amount", "role": "primary", **orders, **adjusted},
        "order_value": {"type": "ratio", "numerator": "amount", "denominator": 1, **orders},
        "active": {"type": "conversion", **week},
    }


def specs(folder: str, count: int, exposures: dict, events: dict) -> Path:
    shutil.rmtree(data.WORK / folder, ignore_errors=True)
    for index in range(count):
        start = data.START.astype(object).date() + timedelta(days=logs.first_day(index))
        columns = {"unit": "user", "variant": "variant", "time": "exposed_at"}
        spec = {
            "data": exposures | columns | {"where": f"experiment = 'e{index:03}'"},
            "tables": {"events": events | {"time": "at"}},
            "plan": {"start": start, "end": start + timedelta(days=13)},
            "metrics": metrics(),
        }
        path = saved_spec(f"{folder}/e{index:03}", json.loads(json.dumps(spec, default=str)))
    return path.parent


def over_files(count: int, shape: logs.Shape, log: Path | None = None) -> tuple[Path, list[Path]]:
    files = [
        logs.assignments(count, UNITS, USERS, shape),
        log or logs.events(EVENTS, USERS, shape, DAYS),
    ]
    return specs("nightly", count, *({"path": f"../{it.name}"} for it in files)), files


def main() -> None:
    header("Work", "abtest", "tea-tasting with Polars", "Times faster", "Bare script")
    shapes = {
        "30 experiments, text ids, a log in no order": TEXT_IDS,
        "30 experiments, integer ids, a sorted log, very active users": logs.Shape(
            is_sorted=True, has_heavy_users=True
        ),
    }
    thirty = {}
    for label, shape in shapes.items():
        folder, files = over_files(30, shape)
        commands = {
            "peer": [sys.executable, _PEER, *files],
            "bare": [sys.executable, _BARE, *files],
        }
        costs = in_turns(commands | {"abtest": run_command(folder)}, 1)
        _require_agreement(json.loads(costs["peer"].output))
        ratios = {name: f"{costs['peer'].seconds / it.seconds:.2f}x" for name, it in costs.items()}
        row(
            label,
            costs["abtest"],
            costs["peer"],
            ratios["abtest"],
            f"{costs['bare']}; {ratios['bare']}",
        )
        thirty[shape] = costs["abtest"]

    header("Work", "abtest", "Against 30 experiments")
    many = once(run_command(over_files(300, TEXT_IDS)[0]))
    row("300 experiments, text ids", many, f"{many.seconds / thirty[TEXT_IDS].seconds:.1f}x")
    shape = list(shapes.values())[1]
    long = logs.events(10 * EVENTS, USERS, shape, range(-9 * len(DAYS), len(DAYS)))
    longer = once(run_command(over_files(30, shape, long)[0]))
    label = "30 experiments, the sorted log with ten times the history"
    row(label, longer, f"{longer.seconds / thirty[shape].seconds:.2f}x")


def _require_agreement(effects: dict[str, dict[str, float]]) -> None:
    for experiment, theirs in effects.items():
        ours = json.loads((data.WORK / f"reports/{experiment}.json").read_text())["metrics"]
        for name, effect in theirs.items():
            comparison = ours[name]["comparisons"]["B"]
            low, high = comparison["effect_ci"]
            if not math.isclose(comparison["effect"], effect, abs_tol=0.02 * (high - low)):
                raise RuntimeError(f"{experiment}, {name}: {comparison['effect']} is not {effect}")
