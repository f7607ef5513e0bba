# What every experiment on the shop shares. The data is simulated, by data/generate.py.
owner: growth
data:
  path: data/exposures.csv
  unit: user_id
  variant: arm
  time: exposed_at
tables:
  orders: {path: data/orders.csv, unit: buyer_id, time: ordered_at, where: status = 'paid'}
  events: {path: data/events.csv, time: at}
variants: {control: old}
segments: [device]

# Each of these runs only for a spec that names it.
library:
  bought: {type: conversion, table: orders, window: 7d}
  revenue: {type: mean, table: orders, value: amount, window: 7d, format: currency}
  order_value:
    {type: ratio, table: orders, numerator: amount, denominator: 1, window: 7d, format: currency}
  week_2:
    type: conversion
    title: Retention
    table: events
    window: {from: 7d, to: 14d}
  purchase_funnel:
    type: funnel
    title: Purchase funnel
    table: events
    window: 7d
    steps: {viewed: event = 'view', carted: event = 'cart', paid: {table: orders}}
  slow_loads:
    {type: quantile, value: load_ms, quantile: 0.9, better: lower, role: guardrail, margin: 10%}
  load_time:
    {type: mean, value: load_ms, per_unit: mean, better: lower, role: guardrail, margin: 10%}
