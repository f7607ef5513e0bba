title: Shorter sign-up form
data:
  variant: variant
  count: visitors
  rows:
    - {variant: A, visitors: 500, signups: 23}
    - {variant: B, visitors: 500, signups: 50}
variants: {control: A}
metrics:
  signup: {type: conversion, conversions: signups}
