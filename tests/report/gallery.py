"""Specs whose reports have every verdict, and the layouts most likely to break."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

LONG = "a_variant_or_metric_whose_name_runs_on_without_a_single_space_to_break_at_" * 2
HOSTILE = "<script>alert(1)</script> | **b** [x](y) `c` {{ 7*7 }} \x1b[31m \"'&"
VARIANTS = [
    "control_current_checkout_flow",
    *(f"one_page_checkout_with_{extra}" for extra in ("wallets", "saved_cards", "guest_login")),
    *("express_checkout_sticky_button_v2", "Express checkout, with a delivery date"),
]


def _counted(a, b, metric=None, labels="AB", **keys):
    rows = [{"v": v, "n": n, "k": k} for v, (n, k) in zip(labels, (a, b), strict=True)]
    return {
        "data": {"variant": "v", "count": "n", "rows": rows},
        "variants": {"control": labels[0]},
        "metrics": {
            keys.pop("name", "signup"): {"type": "conversion", "conversions": "k", **(metric or {})}
        },
        **keys,
    }


def _one_harmful_variant():
    rows = [
        {"v": variant, "day": f"2026-03-0{day}", "n": 1000, "k": conversions}
        for day in range(2, 6)
        for variant, conversions in {"A": 100, "B": 102, "C": 50}.items()
    ]
    return {
        "data": {"variant": "v", "time": "day", "count": "n", "rows": rows},
        "variants": {"control": "A"},
        "plan": {"start": "2026-03-02", "units": 40_000},
        "metrics": {"signup": {"type": "conversion", "conversions": "k"}},
    }


def _journeys(folder, random, size=6000):
    """A ramp over an event log, with every kind of metric that has a chart of its own."""
    day = random.uniform(0, 14, size)
    is_new = random.random(size) < np.where(day < 7, 0.2, 0.5)
    exposed = pd.Timestamp("2026-03-02") + pd.to_timedelta(day, "D").floor("s")
    users = pd.DataFrame({"id": range(size), "arm": np.where(is_new, "new", "old"), "at": exposed})
    users.to_csv(folder / "users.csv", index=False)
    events, reached = [], users
    for step, chance in {"view": 0.8, "cart": 0.5, "pay": 0.5}.items():
        reached = reached[random.random(len(reached)) < chance + 0.06 * (reached["arm"] == "new")]
        waits = pd.to_timedelta(random.exponential(1.5, len(reached)), "D").floor("s")
        reached = reached.assign(at=reached["at"] + waits, event=step)
        events.append(reached[["id", "at", "event"]])
    pd.concat(events).to_csv(folder / "events.csv", index=False)
    read = {"table": "events", "window": "9d"}
    paid = read | {"where": "event = 'pay'"}
    steps = {step: f"event = '{step}'" for step in ("view", "cart", "pay")}
    worth = {"prior": {"sd": "10%"}, "impact": {"units_per_year": 2_000_000}}
    phases = [
        {"start": "2026-03-02", "split": {"old": 80, "new": 20}},
        {"start": "2026-03-09", "split": {"old": 50, "new": 50}},
    ]
    return {
        "data": {"path": "users.csv", "unit": "id", "variant": "arm", "time": "at"},
        "tables": {"events": {"path": "events.csv", "time": "at"}},
        "variants": {"control": "old", "phases": phases},
        "metrics": {
            "checkout": {"type": "funnel", "role": "primary", "steps": steps} | read | worth,
            "wait": {"type": "time_to", "title": "Days to pay"} | paid,
            "paid": {"type": "conversion", "periods": "3d"} | paid,
        },
    }


def write_gallery(folder: Path):
    random, size = np.random.default_rng(7), 12_000
    arm = random.integers(0, 6, size)
    frame = pd.DataFrame({"arm": np.array(VARIANTS)[arm]})
    frame["day"] = pd.Timestamp("2026-03-02") + pd.to_timedelta(random.integers(0, 12, size), "D")
    frame["device"] = random.choice(["ios", "android", "web"], size)
    for index in range(25):
        frame[f"metric_{index}"] = 10.0 ** (index % 8 - 3) * random.normal(5 + arm % 3 / 20, 1)
    frame["plan"] = random.choice(["free", "team", "enterprise"], size, p=[0.7, 0.25, 0.05])
    frame.to_csv(folder / "wide.csv", index=False)
    wide = {
        "data": {"path": "wide.csv", "variant": "arm", "time": "day"},
        "variants": {"control": VARIANTS[0]},
        "metrics": {f"metric_{index}": {"type": "mean"} for index in range(25)},
        "segments": ["device"],
    }
    wide["metrics"]["metric_0"] |= {"role": "primary", "mde": "1%"}
    wide["metrics"]["metric_7"] |= {"role": "guardrail", "margin": "2%", "format": "currency"}
    running = wide | {"plan": {"start": "2026-03-02", "units": 40_000}, "segments": []}
    running["metrics"] = {"metric_3": {"type": "mean", "mde": "1%"}}
    specs = {
        "ship": _counted((500, 23), (500, 50), owner="growth"),
        "do_not_ship": _counted((500, 50), (500, 23)),
        "inconclusive": _counted((500, 50), (500, 55)),
        "no_effect": _counted((200_000, 24_000), (200_000, 23_900), {"mde": "3%"}),
        "invalid": _counted((5000, 230), (4000, 500)),
        "different": _counted((500, 23), (500, 50), {"target": "10%"}),
        "keep_running": running,
        "wide": wide,
        "stop": _one_harmful_variant(),
        "journeys": _journeys(folder, random),
        "category": running | {"metrics": {"plan": {"type": "category"}}, "tags": ["pricing"]},
        "long": _counted((500, 23), (500, 50), None, [LONG, f"{LONG}2"], name=LONG, title=LONG),
        "hostile": _counted(
            (500, 23), (500, 50), None, ["A", HOSTILE], name=HOSTILE, title=HOSTILE, owner=HOSTILE
        ),
        "refused": {"alpah": LONG},
    }
    for name, spec in specs.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
