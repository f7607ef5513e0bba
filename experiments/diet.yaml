title: Diet against exercise
hypothesis: Dieting loses more fat than exercise does.
data:
  variant: arm
  count: people
  rows:
    - {arm: exercise, people: 47, mean: 4.1, sd: 3.7}
    - {arm: diet, people: 42, mean: 5.9, sd: 4.1}
variants: {control: exercise}
metrics:
  fat_lost: {type: mean, mean: mean, sd: sd}
