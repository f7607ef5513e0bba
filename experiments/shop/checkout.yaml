extends: _defaults.yaml
title: One-page checkout
hypothesis: Fewer steps raise the share of visitors who buy.
plan: {start: 2026-03-02, end: 2026-03-29, units: 4000, timezone: Europe/Berlin}
metrics:
  slow_loads: {}
  bought: {role: primary, mde: 10%}
  revenue: {cap: p99, covariates: auto}
  order_value: {}
