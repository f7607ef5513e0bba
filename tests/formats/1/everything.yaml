# A spec and its report as format 1 wrote them. Neither file may ever be edited or regenerated.
title: Every part of a report
hypothesis: Committed files keep opening.
owner: growth
alpha: 10%
correction: benjamini_hochberg
data: {path: units.csv, unit: id, variant: arm, time: day, where: id > 0}
variants: {control: A, split: {A: 1, B: 1, C: 1}}
plan: {start: 2026-03-02, end: 2026-03-29, units: 1000, timezone: Europe/Berlin, min_days: 1}
metrics:
  won: {type: conversion, role: primary, mde: 1pp, prior: {mean: 0%, sd: 10%}}
  spend: {type: mean, cap: p95, covariates: [before], format: currency, alternative: greater}
  rate: {type: ratio, numerator: spend, denominator: before, role: guardrail, margin: 20%}
  median: {type: quantile, value: spend, quantile: 0.5, better: lower}
  os: {type: category, target: {ios: 50%, web: 50%}}
segments: [os]
waive: {balance: Ramped up.}
decision: {date: 2026-03-03, outcome: abandoned, by: growth, note: No time.}
