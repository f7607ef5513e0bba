extends: _defaults.yaml
title: Recommendations on the home page
hypothesis: Visitors who are shown what they may like come back more often.
data: {path: data/recommendations.csv}
plan: {start: 2026-03-02, end: 2026-03-17, timezone: Europe/Berlin}
variants:
  phases:
    - {start: 2026-03-02, split: {old: 80, new: 20}}
    - {start: 2026-03-06 14:00, split: {old: 50, new: 50}}
metrics:
  week_2: {role: primary, mde: 10%}
  load_time: {}
  purchase_funnel: {}
  views:
    type: mean
    title: Product views
    table: events
    where: event = 'view'
    per_unit: count
    window: 14d
    periods: 7d
