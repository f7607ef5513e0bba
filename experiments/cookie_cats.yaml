title: Cookie Cats, first gate at level 40
hypothesis: >-
  Moving the first gate from level 30 to level 40 keeps more players. The counts are from
  Tactile Entertainment's data, published on Kaggle.
data:
  variant: version
  count: players
  rows:
    - {version: gate_30, players: 44700, day_1: 20034, day_7: 8502}
    - {version: gate_40, players: 45489, day_1: 20119, day_7: 8279}
variants: {control: gate_30}
metrics:
  7-day retention: {type: conversion, conversions: day_7, role: primary}
  1-day retention: {type: conversion, conversions: day_1}
