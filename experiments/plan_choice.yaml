title: Pricing page and the plan chosen
data:
  variant: page
  count: buyers
  rows:
    - {page: old, plan: basic, buyers: 10}
    - {page: old, plan: plus, buyers: 20}
    - {page: old, plan: pro, buyers: 30}
    - {page: new, plan: basic, buyers: 6}
    - {page: new, plan: plus, buyers: 9}
    - {page: new, plan: pro, buyers: 17}
variants:
  control: old
  split: {old: 2, new: 1}
metrics:
  plan: {type: category}
