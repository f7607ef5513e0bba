"""Specs over small event logs, for Hypothesis.

There are few users and few instants, so ties, repeats and a window's exact edges are common.
"""

from datetime import date, datetime, timedelta
from random import Random

from hypothesis import strategies as st

# Berlin's clocks go forward on 29 March.
START, USERS = datetime(2026, 3, 27, 6), 12
PER_UNIT = ("sum", "count", "mean", "max", "min", "distinct", "first", "last")


seeds = st.integers(0, 2**32)


def _moment(half_days):
    return START + half_days * timedelta(hours=12)


def _some(random, *choices):
    return random.choice(choices)


def _log(random, rows, first, last, **columns):
    return [
        {"user": random.randrange(USERS + 1), "at": _moment(random.randint(first, last))}
        | {name: random.choice(choices) for name, choices in columns.items()}
        for _ in range(random.randint(*rows))
    ]


def _exposures(random, is_clustered):
    rows = _log(random, (6, 20), -2, 5, human=[True] * 9 + [False], size=[1, 2])
    # These four make sure of both variants, whatever is left out below.
    rows += [
        {"user": USERS + 1 + it, "at": _moment(2), "human": True, "size": 2} for it in range(4)
    ]
    for row in rows:
        is_sure = row["user"] > USERS
        row["store"] = row["user"] if is_sure else row["user"] // 2
        strays = not is_sure and random.random() < 0.12
        row["arm"] = "AB"[(row["store" if is_clustered else "user"] + strays) % 2]
    return rows


def _tables(random):
    amounts, accounts = [None, 0, 1, 2.5, -4], range(6)
    sure = [{"user": USERS + 1 + it, "at": _moment(2), "amount": 1} for it in range(4)]
    events = _log(random, (30, 90), -6, 9, amount=amounts, kind="xxyz")
    # History reaches 7, 28 and 91 days back, so some rows lie around those edges.
    for back in (14, 56, 182):
        events += _log(random, (0, 6), -back, 4 - back, amount=amounts, kind="xy")
    events += [row | {"kind": "y"} for row in sure]
    orders = _log(random, (5, 30), -4, _some(random, 4, 9), amount=amounts[1:]) + sure
    orders += [row | {"at": _moment(4)} for row in sure[:2]]
    invoices = _log(random, (5, 20), -2, 9, amount=amounts[1:], account=accounts)
    logins = _log(random, (4, 12), 0, 0, account=accounts)
    users = _log(random, (8, 25), -4, 4, plan=["free", "pro"], age=[20, 30, 49, 50])
    for rows in ([orders], [orders, events], [], [], [], [])[random.randrange(6)]:
        rows[:] = [row | {"at": row["at"].date()} for row in rows]
    logins += [row | {"account": row["user"]} for row in sure]
    invoices += [row | {"account": row["user"], "at": _moment(it)} for row in sure for it in (2, 4)]
    users += [{"user": USERS + 1, "at": _moment(0), "plan": "pro", "age": 20}]
    return {
        "events": {"rows": events, "time": "at"},
        "orders": {"rows": orders, "time": "at"},
        "users": {"rows": users, "time": "at"},
        "bots": {"rows": [{"user": random.randrange(USERS)} for _ in range(3)]},
        "logins": {"rows": [{"user": it["user"], "account": it["account"]} for it in logins]},
        "invoices": {
            "rows": [{key: it[key] for key in ("account", "at", "amount")} for it in invoices],
            "time": "at",
            "unit": "account",
            "via": "logins",
        },
    }


def _plan(random):
    plan = {"start": _some(random, START.date(), _moment(1), _moment(0) + timedelta(seconds=1))}
    plan |= _some(random, {}, {"end": date(2026, 3, 28)}, {"end": date(2026, 3, 29)})
    plan |= _some(random, {}, {"units": 8, "min_days": _some(random, 0, 2, 3)})
    return plan | _some(random, {}, {"timezone": "Europe/Berlin"})


def _window(random):
    return _some(random, {}, {"window": "1d"}, {"window": "2d"}, _LATE)


_LATE = {"window": {"from": "1d", "to": "3d"}}


def _rows_of_a_metric(random):
    keys = {"table": "events"} | _some(random, {}, {"where": "kind = 'x'"}) | _window(random)
    among = _some(random, None, None, None, "size > 1", "users.plan = 'pro'")
    return keys | ({"among": among} if among else {})


def roll_ups(random):
    metrics = {
        how: {"type": "mean", "value": "amount", "per_unit": how, **_rows_of_a_metric(random)}
        | {"missing": _some(random, "zero", "drop")}
        for how in random.sample(PER_UNIT, 4)
    }
    distinct = {"type": "mean", "per_unit": "distinct", "value": _some(random, "kind", "date(at)")}
    own = {"type": "mean", "value": "size", "per_unit": random.choice(PER_UNIT)}
    return metrics | {
        "variety": distinct | _rows_of_a_metric(random),
        "acted": {"type": "conversion", **_rows_of_a_metric(random)},
        "own": own | _window(random),
        "billed": {"type": "mean", "table": "invoices", "value": "amount", **_window(random)},
    }


def formulas(random):
    amount = {"type": "mean", "value": "amount", "missing": _some(random, "zero", "drop")}
    return {
        "spent": amount | {"per_unit": _some(random, "sum", "max")} | _rows_of_a_metric(random),
        "paid": amount | {"table": _some(random, "orders", "invoices")} | _window(random),
        "visits": {"type": "mean", "per_unit": "count", **_rows_of_a_metric(random)},
        "acted": {"type": "conversion", "table": "orders", **_window(random)},
        "net": {"type": "mean", "formula": "spent - paid"},
        "engaged": {"type": "conversion", "formula": "visits >= 2", "among": "size > 1"},
        "score": {"type": "mean", "formula": "2 * net + acted"},
    }


def over_time(random):
    window = _some(random, {"window": "3d"}, _LATE)
    spent = {"type": "mean", "value": "amount", "missing": "zero"}
    spent["per_unit"] = random.choice(PER_UNIT)
    return {
        "wait": {"type": "time_to", **_rows_of_a_metric(random), **window},
        "spent": spent | _rows_of_a_metric(random) | window | {"periods": "1d"},
        "acted": {"type": "conversion", "table": "orders", "periods": "1d", **window},
    }


def histories(random):
    spent = {"type": "mean", "value": "amount", "missing": "zero", **_rows_of_a_metric(random)}
    return {
        "automatic": spent | {"covariates": "auto"},
        "one": spent | {"covariates": [{"before": "2d"}]},
    }


def funnels(random):
    plain = [{"where": f"kind = '{kind}'"} for kind in "xxy"]
    plain += [{"table": "orders"}, {"table": "invoices"}]
    overlapping = [*plain[1:], {"table": "events"}, {"where": "kind <> 'z'"}]
    return {
        name: {"type": "funnel", "table": "events", **_window(random)}
        | {"steps": {f"step {it}": random.choice(steps) for it in range(length)}}
        for name, steps, length in (
            ("plain", plain, random.randint(2, 4)),
            ("pair", overlapping, 2),
            ("overlapping", overlapping, 3),
        )
    }


def experiment(seed, metrics):
    """A spec with these metrics, and a last day to read."""
    random = Random(seed)
    is_clustered = random.random() < 0.25
    data = {"rows": _exposures(random, is_clustered), "where": "human"}
    data |= {"unit": "user", "variant": "arm", "time": "at"}
    data |= {"cluster": "store"} if is_clustered else {}
    data |= _some(random, {}, {}, {"exclude": ["bots"]})
    triggers = [{"table": "events", "where": "kind = 'y'"}, {"table": "orders"}]
    data |= _some(random, {}, {}, {"trigger": random.choice(triggers)})
    phases = [
        {"start": _moment(_some(random, -1, 0, 1)), "split": {"A": 2, "B": 1}},
        {"start": _moment(_some(random, 2, 3)), "split": {"A": 1, "B": 1}},
    ]
    spec = {
        "data": data,
        "tables": _tables(random),
        "variants": {"control": "A"} | _some(random, {}, {}, {"phases": phases}),
        "metrics": metrics(random),
    }
    spec |= _some(random, {}, {"plan": _plan(random)})
    spec |= _some(random, {}, {"segments": {"age": {"value": "users.age", "bins": [30, 50]}}})
    # Without a plan, the data may be left to say how far it has come.
    days = [date(2026, 3, 29), date(2026, 3, 31), *([] if "plan" in spec else [None])]
    return spec, random.choice(days)
