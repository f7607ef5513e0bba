extends: _defaults.yaml
title: One-page checkout
hypothesis: Fewer steps raise the share of visitors who buy.
plan: {start: 2026-03-02, end: 2026-03-29, units: 4000, timezone: Europe/Berlin}
metrics:
  bought: {type: conversion, table: orders, window: 7d, role: primary, mde: 10%}
  revenue:
    type: mean
    table: orders
    value: amount
    window: 7d
    cap: p99
    covariates: [{before: 28d}]
    format: currency
  order_value:
    {type: ratio, table: orders, numerator: amount, denominator: 1, window: 7d, format: currency}
