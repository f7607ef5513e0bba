"""Every other feature, through the command and through Python, at two sizes."""

import sys
from pathlib import Path

import yaml

from benchmarks import data, logs
from benchmarks.side_by_side import EIGHT_METRICS, events_spec, units_spec
from benchmarks.timing import ABTEST, header, in_turns, once, row, run_command, saved_spec

_IN_PYTHON = """
import sys, time, abtest
abtest.run(sys.argv[1])
start = time.perf_counter()
abtest.run(sys.argv[1])
print(time.perf_counter() - start)
"""


def _specs(units: int) -> dict[str, dict]:
    path = data.wide(units)

    def latency(**keys: object) -> dict:
        return units_spec(path, {"latency": {"type": "mean", **keys}})

    def with_data(**keys: str) -> dict:
        spec = units_spec(path)
        return spec | {"data": spec["data"] | keys}

    sixty = {f"m{it}": {"type": "mean", "value": f"minutes + {it} * orders"} for it in range(60)}
    return {
        "Welch on ranks": latency(test="welch_ranks"),
        "Quantile": latency(type="quantile", quantile=0.95),
        "Percentile cap": latency(cap="p99.9"),
        "Bootstrap": latency(test="bootstrap"),
        "Clusters": with_data(cluster="account", variant="account_variant"),
        "60 metrics": units_spec(path, sixty),
        "20 variants": with_data(variant="arm") | {"variants": {"control": "V00"}},
        "A year's timeline": with_data(time="day"),
    }


def _cost(spec: Path) -> str:
    command = in_turns({"run": run_command(spec)}, 3)["run"]
    return f"{command}; {float(once([sys.executable, '-c', _IN_PYTHON, spec]).output):.2f} s"


def main() -> None:
    header("Command; `abtest.run`", "100,000 units", "1M units", "10M units")
    specs = [_specs(10**power) for power in (5, 6, 7)]
    for label in specs[0]:
        row(label, *(_cost(saved_spec("feature", it[label])) for it in specs))

    header("Command; `abtest.run`", "10,000 rows", "100,000 rows", "1M rows")
    for label, ending, powers in (("Workbook", "xlsx", (4, 5)), ("JSON Lines", "jsonl", (4, 5, 6))):
        paths = [data.units(10**power, ending) for power in powers]
        costs = [_cost(saved_spec("feature", units_spec(path))) for path in paths]
        row(label, *costs, *["–"] * (3 - len(costs)))

    header("Command", "100,000 units", "10M units")
    costs = [_commands(units) for units in (10**5, 10**7)]
    for name in costs[0]:
        row(f"`{name}`", *(it[name] for it in costs))


def _event_specs(count: int) -> dict[str, dict]:
    shape, users = logs.Shape(), count // 10
    exposures, log = logs.exposures(users, shape), logs.events(count, users, shape)
    base, week = events_spec(exposures, log), {"table": "events", "window": "7d"}
    clicks = {"type": "mean", "per_unit": "count", "where": "kind = 'click'", **week}
    revenue = {"type": "mean", "value": "amount", "where": "kind = 'purchase'", **week}
    steps = {kind: f"kind = '{kind}'" for kind in logs.KINDS}
    ramp = [
        {"start": day, "split": dict.fromkeys("ABC", 1)} for day in ("2026-03-02", "2026-03-09")
    ]
    late = {"window": {"from": "7d", "to": "14d"}}
    days = {"type": "mean", "value": "date(at)", "per_unit": "distinct", **week}

    def of(metric: dict, data: dict | None = None, tables: dict | None = None, **keys: object):
        sources = {"data": base["data"] | (data or {}), "tables": base["tables"] | (tables or {})}
        return base | sources | {"metrics": {"m": metric}, **keys}

    users_table = {"users": {"path": exposures.name}}
    return {
        "A plain metric over every row": of({"type": "mean", "per_unit": "count", **week}),
        "A funnel of four steps": of({"type": "funnel", "steps": steps, **week}),
        "A late window": of(clicks | late),
        "Distinct days": of(days),
        "The last value": of(revenue | {"per_unit": "last"}),
        "`time_to`": of({"type": "time_to", "where": "kind = 'purchase'", **week}),
        "`formula`": of({"type": "mean", "formula": "r - c"}, library={"r": revenue, "c": clicks}),
        "`periods`": of(clicks | {"periods": "1d"}),
        "`covariates: auto`": of(revenue | {"covariates": "auto"}),
        "`among`, and a segment in bins": of(
            clicks | {"among": "user % 2 = 0"}, segments={"s": {"value": "user", "bins": [1000]}}
        ),
        "`trigger`": of(clicks, {"trigger": {"table": "events", "where": "kind = 'cart'"}}),
        "`exclude`": of(
            clicks,
            {"exclude": "users"},
            {"users": users_table["users"] | {"where": "user % 50 = 0"}},
        ),
        "`via`": of(
            clicks,
            None,
            users_table | {"events": base["tables"]["events"] | {"unit": "user", "via": "users"}},
        ),
        "`query`": of(
            clicks,
            None,
            {
                "events": base["tables"]["events"]
                | {"query": "select * from source where amount = 0"}
            },
        ),
        "`phases`": of(clicks, variants={"control": "A", "phases": ramp}),
    }


def product_metrics() -> None:
    header("Command; `abtest.run`", "2M events", "20M events")
    specs = [_event_specs(count) for count in (2 * 10**6, 2 * 10**7)]
    for label in specs[0]:
        row(label, *(_cost(saved_spec("feature", it[label])) for it in specs))


def _commands(units: int) -> dict[str, str]:
    metrics = {name: keys | {"mde": "2%"} for name, keys in EIGHT_METRICS.items()}
    spec = saved_spec("feature", units_spec(data.units(units), metrics))
    start_afresh = ["/bin/sh", "-c", 'rm -rf started && exec "$0" init "$1" --out started', ABTEST]
    commands = {
        "run": run_command(spec),
        "calibrate": [ABTEST, "calibrate", spec],
        "plan": [ABTEST, "plan", spec],
        "init": [*start_afresh, data.units(units)],
        "diff": [ABTEST, "diff", "reports", "reports"],
        "validate": [ABTEST, "validate", spec],
    }
    return {name: str(cost) for name, cost in in_turns(commands, 3).items()}


def scale() -> None:
    inline = yaml.safe_load((data.WORK.parents[1] / "experiments/signup.yaml").read_text())
    specs = {"Inline counts": inline}
    for name in ("CSV", "Parquet"):
        spec = units_spec(data.units(1000, name.lower()), dict(list(EIGHT_METRICS.items())[1:3]))
        spec["data"]["path"] = f"../{spec['data']['path']}"
        specs[f"1,000 rows of {name}, 2 metrics"] = spec
    header("Small specs", "1", "200", "Ratio")
    for label, spec in specs.items():
        paths = [saved_spec(f"many/test_{index}", spec) for index in range(200)]
        commands = {"one": run_command(paths[0]), "all": run_command(paths[0].parent)}
        one, every = in_turns(commands, 5).values()
        row(label, one, every, f"{every.seconds / one.seconds:.1f}x")
    huge = saved_spec("huge", units_spec(data.units(10**8)))
    capped = ["/bin/sh", "-c", 'ulimit -d 4000000 && exec "$@"', "sh", *run_command(huge)]
    print(f"\n100M units from Parquet, under a 4 GB cap: {once(capped)}")
