"""A made-up shop whose truth is known, as data frames and as Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd

START, DAYS = pd.Timestamp("2026-03-02"), 14
LAST_DAY = "2026-04-05"
"""By then, a window of up to 21 days has closed for everyone."""


def _after(times, days):
    return times + (days * 86_400).astype("timedelta64[s]")


def simulate(seed, units=2000, lift=0.0, visits=0.12, loyalty=1.0, stay=np.inf, ramp=False):
    """`visits` is a day's average. `lift` raises B's chance to buy, and may be a function of days.

    With a larger `loyalty`, customers differ more, so their history says more. On average, they
    came `stay` days before their exposure, and leave as long after it. With `ramp`, B has 20% of
    the first week and half of the second, when customers are also twice as keen.
    """
    random = np.random.default_rng(seed)
    arrival = random.uniform(0, DAYS, units)
    is_late = ramp & (arrival >= 7)
    is_b = random.random(units) < (np.where(is_late, 0.5, 0.2) if ramp else 0.5)
    exposed = _after(START.to_datetime64(), arrival)
    keen = random.gamma(1 / loyalty, loyalty, units) * (1 + is_late)
    basket = random.lognormal(3.5, 0.5 * min(loyalty, 1), units)

    user = np.repeat(np.arange(units), random.poisson(keen * visits * (91 + 21)))
    day = random.uniform(-91, 21, len(user))
    came, leaves = random.exponential(1, (2, units)) * stay
    is_there = (-came[user] < day) & (day < leaves[user])
    user, day = user[is_there], day[is_there]
    gain = (lift(day) if callable(lift) else lift) * (is_b[user] & (day >= 0))
    carts = random.random(len(user)) < 0.6
    pays = carts & (random.random(len(user)) < 0.4 * (1 + gain))
    views = pd.DataFrame({"user": user, "at": _after(exposed[user], day), "kind": "view"})
    views["session"] = np.arange(len(user))
    minute = pd.Timedelta(minutes=1)
    orders = views.loc[pays, ["user"]].assign(at=views["at"][pays] + 9 * minute)
    orders["amount"] = (basket[orders.user] * random.lognormal(0, 0.5, len(orders))).round(2)
    refunded = orders[random.random(len(orders)) < 0.15]
    ids = np.arange(units)
    return {
        "seen": pd.DataFrame({"user": ids, "arm": np.where(is_b, "B", "A"), "at": exposed}),
        "events": pd.concat([views, views[carts].assign(kind="cart", at=views["at"] + 4 * minute)]),
        "orders": orders,
        "refunds": refunded.assign(at=refunded["at"] + 600 * minute),
        "users": pd.DataFrame(
            {
                "user": ids,
                "plan": random.choice(["free", "free", "pro"], units),
                "age": random.integers(18, 70, units),
            }
        ),
        "bots": pd.DataFrame({"user": ids[random.random(units) < 0.03]}),
        # Some accounts are shared by two users.
        "logins": pd.DataFrame({"user": ids, "account": np.where(ids % 10 == 1, ids - 1, ids)}),
        "invoices": orders.rename(columns={"user": "account"}),
    }


def spec_of(frames, folder, metrics, data=None, **keys):
    """Saves the frames in the folder, and gives a spec over them."""
    sources = {}
    for name, frame in frames.items():
        path = Path(folder) / f"{name}.parquet"
        frame.to_parquet(path, index=False)
        sources[name] = {"path": str(path)} | ({"time": "at"} if "at" in frame else {})
    if "invoices" in sources:
        sources["invoices"] |= {"unit": "account", "via": "logins"}
    return {
        "data": sources.pop("seen") | {"unit": "user", "variant": "arm"} | (data or {}),
        "tables": sources,
        "variants": {"control": "A"},
        "library": LIBRARY,
        "metrics": metrics,
    } | keys


RAMP = {
    "control": "A",
    "phases": [
        {"start": "2026-03-02", "split": {"A": 80, "B": 20}},
        {"start": "2026-03-09", "split": {"A": 50, "B": 50}},
    ],
}
_EVENTS = {"type": "mean", "table": "events", "window": "7d"}
LIBRARY = {
    "bought": {"type": "conversion", "table": "orders", "window": "7d"},
    "revenue": {"type": "mean", "table": "orders", "value": "amount", "window": "7d"},
    "refunded": {"use": "revenue", "table": "refunds"},
    "week_2": {"type": "conversion", "table": "events", "window": {"from": "7d", "to": "14d"}},
    "sessions": _EVENTS | {"value": "session", "per_unit": "distinct"},
    "first_order": {"use": "revenue", "per_unit": "first"},
    "last_order": {"use": "revenue", "per_unit": "last"},
    "pro_revenue": {"use": "revenue", "among": "users.plan = 'pro'"},
    "net": {"type": "mean", "formula": "revenue - refunded"},
    "engaged": {"type": "conversion", "formula": "sessions >= 3"},
    "per_session": {
        "type": "ratio",
        "numerator": {"formula": "revenue"},
        "denominator": {"formula": "sessions"},
    },
    "checkout": _EVENTS
    | {
        "type": "funnel",
        "steps": {
            "viewed": "kind = 'view'",
            "carted": "kind = 'cart'",
            "paid": {"table": "orders"},
        },
    },
    "wait": {"type": "time_to", "table": "orders", "window": "7d"},
    "weekly": {"use": "revenue", "window": "21d", "periods": "7d"},
    "adjusted": {"use": "revenue", "covariates": "auto"},
    "billed": {"use": "revenue", "table": "invoices"},
}
"""One metric for each feature."""
