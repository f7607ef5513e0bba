"""One seeded data set with every stored type, and the specs that every engine must agree on."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa

UNITS = 1500
SINGLE = pa.float32()
AWKWARD = 'Spend [USD] "net" `x` 100% ${env:HOME}'
LABELS = ["old", "it's new", "back\\slash ${env:HOME}"]


def tables(tenths=SINGLE):
    """`tenths` is that column's type, for engines that have no 32-bit float."""
    random = np.random.default_rng(8)

    def holes(values, share=0.1):
        return [None if random.random() < share else it for it in np.asarray(values).tolist()]

    def words(*choices):
        return random.choice(choices, UNITS)

    # Berlin's clocks go forward on 29 March.
    start, ids = datetime(2026, 3, 22, tzinfo=UTC), np.arange(UNITS)
    arms = random.integers(0, 3, UNITS // 5)[ids // 5]
    exposed = [start + timedelta(minutes=int(it)) for it in random.integers(0, 14 * 1440, UNITS)]
    tenure = random.gamma(2, 20, UNITS)
    users = {
        "user": ids,
        "account": [f"{'aB'[it % 2]}{it}" for it in ids // 5],
        "arm": np.array(LABELS)[arms],
        "exposed": pa.array(exposed, pa.timestamp("us", "UTC")),
        "joined": [it.date() for it in exposed],
        "stamp": [it.isoformat() for it in exposed],
        "device": holes(words("ios", "Android", "web", "Éclair")),
        "plan": words("free", "Pro", "team"),
        "clicked": random.random(UNITS) < 0.3 + 0.03 * arms,
        "answer": holes(words("yes", "No", "TRUE", "0")),
        "tenure": holes(tenure),
        "visits": pa.array(random.poisson(3, UNITS), pa.int16()),
        "score": tenure / 10 + random.normal(0.2 * arms, 1, UNITS),
        "single": pa.array(random.normal(5, 1, UNITS), pa.float32()),
        "tenths": pa.array(ids % 4 / 10, tenths),
        "price": pa.array(
            [Decimal(int(it)) / 100 for it in random.integers(0, 9999, UNITS)], pa.decimal128(9, 2)
        ),
        "typed": holes([f"{it:.2f}" for it in random.normal(9, 2, UNITS)]),
        "huge": 1e9 + random.normal(0.05 * arms, 1, UNITS),
        AWKWARD: holes(random.exponential(20, UNITS)),
    }
    seen = np.concatenate([ids, random.choice(ids, 700)])
    strays = random.random(len(seen)) < 0.003
    later = np.concatenate([np.zeros(UNITS), random.integers(0, 3, 700)])
    exposures = {
        "user": seen,
        "arm": np.array(LABELS)[(arms[seen] + strays) % 3],
        "exposed": pa.array(
            [exposed[it] + timedelta(days=gap) for it, gap in zip(seen, later, strict=True)],
            pa.timestamp("us", "UTC"),
        ),
        "browser": random.choice(["edge", "Safari", "chrome"], len(seen)),
    }
    buyers = random.integers(0, UNITS + 50, 6000)
    hours = random.integers(-24 * 14, 24 * 10, len(buyers))
    orders = {
        "buyer": buyers,
        "ordered": [
            (exposed[it % UNITS] + timedelta(hours=int(gap))).replace(tzinfo=None)
            for it, gap in zip(buyers, hours, strict=True)
        ],
        "amount": holes(np.round(random.lognormal(3, 0.7, len(buyers)), 2), 0.02),
        "status": random.choice(["paid", "paid", "Refunded"], len(buyers)),
    }
    visitors = random.integers(400, 500, 30)
    daily = {
        "day": [start.date() + timedelta(days=it // 3) for it in range(30)],
        "arm": LABELS * 10,
        "visitors": visitors,
        "so_far": visitors.reshape(10, 3).cumsum(axis=0).ravel(),
        "signups": random.binomial(visitors, 0.1),
        "mean": random.normal(20, 0.5, 30),
        "sd": random.normal(8, 0.3, 30),
    }
    # By the half day, so that many of a user's events tie.
    actors = random.integers(0, UNITS, 6000)
    halves = random.integers(-2, 14, len(actors))
    events = {
        "user": actors,
        "happened": pa.array(
            [exposed[it] + timedelta(days=gap / 2) for it, gap in zip(actors, halves, strict=True)],
            pa.timestamp("us", "UTC"),
        ),
        "kind": random.choice(["view", "view", "cart"], len(actors)),
        "seconds": random.integers(1, 200, len(actors)),
    }
    payers = random.integers(0, UNITS, 1200)
    invoices = {
        "account": [users["account"][it] for it in payers],
        "billed": [exposed[it].date() + timedelta(days=int(it % 9)) for it in payers],
        "total": random.gamma(3, 10, len(payers)),
    }
    every = {"users": users, "exposures": exposures, "orders": orders, "daily": daily}
    every |= {"events": events, "invoices": invoices}
    return {name: pa.table(columns) for name, columns in every.items()}


SPECS = {
    "stored types": """
        data: {source: users, unit: user, variant: arm}
        metrics:
          clicked: {type: conversion}
          answer: {type: conversion, missing: drop}
          visits: {type: mean}
          single: {type: mean}
          above_a_tenth: {type: conversion, value: tenths > 0.1}
          price: {type: mean}
          typed: {type: mean, missing: zero}
          huge: {type: mean}
          awkward: {type: mean, value: 'Spend [USD] "net" `x` 100% ${env:HOME}', missing: drop}
          per_visit: {type: ratio, numerator: price, denominator: visits}
          plan: {type: category}
        segments: [device, clicked]
    """,
    "expressions": """
        data: {source: users, variant: arm, where: "plan <> 'team' or visits between 1 and 4"}
        metrics:
          divided: {type: mean, value: price / visits + visits / 2, missing: drop}
          rounded: {type: mean, value: "round(price, 1) + floor(score) + cast(single as int)"}
          remainder: {type: mean, value: (visits - 3) % 2 + sign(score) * ceil(single)}
          logs: {type: mean, value: ln(price) + log10(score) + sqrt(score), missing: drop}
          powers: {type: mean, value: "power(score, 2) + exp(single / 9) - abs(score)"}
          bounded: {type: mean, value: "least(tenure, 50) + greatest(visits, 2)", missing: zero}
          cases: {type: mean, value: "case when clicked then 2 else coalesce(tenure, 0) end"}
          ordered: {type: conversion, value: plan < 'g' and not plan < 'Z'}
          lowered: {type: conversion, value: lower(device) = 'éclair', missing: zero}
          likes: {type: conversion, value: plan ilike 'p%' or plan like '_e%'}
          texts: {type: mean, value: "length(replace(upper(left(plan, 3)) || '_', 'E', ''))"}
          dated: {type: conversion, value: "cast(exposed as date) >= '2026-03-29'"}
          shifted: {type: conversion, value: exposed - interval 12 hours > joined}
    """,
    "events": """
        data: {source: exposures, unit: user, variant: arm, time: exposed}
        tables:
          orders: {source: orders, unit: buyer, time: ordered, where: status = 'paid'}
          users: {source: users}
        plan: {start: 2026-03-23, units: 1200, timezone: Europe/Berlin}
        metrics:
          bought: {type: conversion, table: orders, window: 2d, role: primary, mde: 5%}
          revenue:
            {type: mean, table: orders, value: amount, missing: zero, window: 7d, cap: p95,
             covariates: [{before: 14d}, users.tenure, users.plan]}
          largest: {type: mean, table: orders, value: amount, missing: drop, per_unit: max}
          basket: {type: ratio, table: orders, numerator: amount, denominator: 1, missing: drop}
          big: {type: quantile, table: orders, value: amount, quantile: 0.8, missing: drop}
          ranked: {type: mean, table: orders, value: amount, missing: zero, test: welch_ranks}
          first_browser: {type: category, value: browser}
        segments: [browser, users.device]
    """,
    "dates and times as text": """
        data: {source: users, unit: user, variant: arm, time: stamp}
        tables:
          orders: {source: orders, unit: buyer, time: ordered}
          joins: {source: users, time: joined}
        plan: {start: 2026-03-22, end: 2026-04-01, timezone: America/St_Johns}
        metrics:
          orders: {type: mean, table: orders, per_unit: count, window: 36h}
          same_day: {type: conversion, table: joins, window: 1d}
    """,
    "clusters": """
        data: {source: users, unit: user, cluster: account, variant: arm, time: exposed}
        metrics:
          clicked: {type: conversion}
          score: {type: mean, covariates: [tenure, plan], floor: p2}
          per_visit: {type: ratio, numerator: price, denominator: visits, cap: p99}
          median: {type: quantile, value: score, quantile: 0.5}
          plan: {type: category}
        segments: [device]
    """,
    "order": """
        data: {source: users, variant: arm}
        metrics:
          tied: {type: mean, value: visits, test: mann_whitney}
          ranks: {type: mean, value: score, test: welch_ranks}
          drawn: {type: mean, value: price, test: bootstrap}
          slow: {type: quantile, value: huge, quantile: 0.9}
          drawn_median: {type: quantile, value: price, quantile: 0.5, test: bootstrap}
        segments: [plan]
    """,
    "aggregated": """
        data: {source: daily, variant: arm, count: visitors, time: day}
        plan: {start: 2026-03-22, units: 9000}
        metrics:
          signup: {type: conversion, conversions: signups}
          spend: {type: mean, mean: mean, sd: sd}
          capped: {type: mean, value: "greatest(sd - 8.2, 0)", cap: p90}
    """,
    "running totals": """
        data: {source: daily, variant: arm, count: so_far, time: day, cumulative: true}
        metrics:
          signup: {type: conversion, conversions: signups}
    """,
}

_EVENTS = """
        data: {source: exposures, unit: user, variant: arm, time: exposed%s}
        tables:
          orders: {source: orders, unit: buyer, time: ordered}
          events: {source: events, time: happened}
          users: {source: users}
"""
SPECS |= {
    "a ramp": """
        data: {source: users, unit: user, variant: arm, time: exposed}
        variants:
          phases:
            - {start: 2026-03-23, split: {old: 1, it's new: 1, 'back\\slash ${env:HOME}': 1}}
            - {start: 2026-03-29 14:00,
               split: {old: 34, it's new: 33, 'back\\slash ${env:HOME}': 33}}
        library:
          clicked: {type: conversion}
          score: {type: mean, value: score, covariates: [tenure]}
          unused: {type: mean, value: no_such_column}
        metrics:
          clicked: {role: primary}
          capped: {use: score, cap: p99}
          per_visit: {type: ratio, numerator: price, denominator: visits}
        segments:
          tenure: {value: tenure, bins: [20, 50]}
          price: price
    """,
    "windows and formulas": _EVENTS % ""
    + """
        library:
          revenue: {type: mean, table: orders, value: amount, missing: zero, window: 7d}
          refunded: {use: revenue, where: status = 'Refunded'}
          sessions: {type: mean, table: events, per_unit: count, window: 7d}
        metrics:
          late: {type: conversion, table: events, window: {from: 2d, to: 5d}}
          days: {type: mean, table: events, value: date(happened), per_unit: distinct, window: 7d}
          kinds: {type: mean, table: events, value: kind, per_unit: distinct, window: 7d}
          opening: {type: mean, table: events, value: seconds, per_unit: first, window: 7d}
          closing: {type: mean, table: events, value: seconds, per_unit: last, window: 7d}
          net: {type: mean, formula: revenue - refunded}
          engaged: {type: conversion, formula: sessions >= 3}
          per_session:
            {type: ratio, numerator: {formula: revenue}, denominator: {formula: sessions}}
          pros: {type: conversion, table: orders, window: 3d, among: users.plan = 'Pro'}
    """,
    "funnels and time": _EVENTS % ""
    + """
        metrics:
          checkout:
            type: funnel
            table: events
            window: 7d
            steps:
              viewed: kind = 'view'
              again: kind = 'view'
              carted: kind = 'cart'
              paid: {table: orders}
          wait: {type: time_to, table: orders, window: 5d}
          spend:
            {type: mean, table: orders, value: amount, missing: zero, window: 6d, periods: 2d,
             covariates: auto}
    """,
    "who is enrolled": _EVENTS
    % """, exclude: [staff],
               trigger: {table: events, where: kind = 'view'}"""
    + """
          staff: {source: users, where: visits > 6}
          invoices: {source: invoices, unit: account, via: users, time: billed}
        metrics:
          bought: {type: conversion, table: orders, window: 3d}
          billed: {type: mean, table: invoices, value: total, window: 7d}
    """,
}
