# The paper's protocol. What it leaves open is marked as ours.
quick: false             # true: at most two epochs and seeds, and few refits
market: wti
drivers: [ets, gpr, ai, ev]
start: "2018-09-18"
end: "2026-01-09"
train: 0.8               # ours
seeds: [42, 43, 44, 45, 46]   # the paper uses only 42

features:
  lags: 5
  windows: [5, 10, 20]
  driver_lags: {ets: 5, ev: 5, ai: 5, gpr: 1}   # ours: the paper says up to 5, and does not specify gpr
  interactions: [ets, ev]

settings:
  target: returns
  leads: [1]
  standardise: true
  head: student
  hidden: 64
  layers: 1
  dropout: 0.1
  window: 30
  stride: 1
  learning_rate: 0.001
  weight_decay: 0.0001
  batch_size: 256
  epochs: 250
  patience: 20
  min_gain: 0.0
  validation: 0.2
draws: 2000

robustness:              # the values are ours
  hidden: [32, 128]
  window: [20, 60]
  dropout: [0.0, 0.3]

# The benchmarks, on an expanding window. Their settings are ours.
refit: 1                 # days between fits
arima: {max_p: 2, max_q: 2, criterion: aic, order: null}
garch: {mean: constant, distribution: t}
var: {max_lags: 5, criterion: aic}
