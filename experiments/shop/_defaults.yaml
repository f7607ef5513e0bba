# What every experiment on the shop shares. The data is simulated, by data/generate.py.
owner: growth
data:
  path: data/exposures.csv
  unit: user_id
  variant: arm
  time: exposed_at
tables:
  orders: {path: data/orders.csv, unit: buyer_id, time: ordered_at, where: status = 'paid'}
variants: {control: old}
metrics:
  slow_loads:
    type: quantile
    value: load_ms
    quantile: 0.9
    better: lower
    role: guardrail
    margin: 10%
segments: [device]
