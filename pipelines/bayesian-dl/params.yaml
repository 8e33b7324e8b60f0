# The dates, split, samplings and models are the paper's. It gives no other setting, so the rest are ours.
quick: false             # true: at most two trials, epochs and seeds
markets: {wti: "1986-01-02", brent: "1987-05-20"}
end: "2023-09-18"
train: 0.8
warm_up: 20              # the longest window, so that every trial has the same rows
seeds: [42, 43, 44]      # searches use the first seed

# The defaults. A sampling's and a model's own settings are added to them.
settings:
  target: levels
  price_lags: 1
  leads: [1]
  standardise: true
  head: point
  hidden: 50
  layers: 1
  dropout: 0.0
  window: 10
  stride: 1
  learning_rate: 0.001
  weight_decay: 0.0
  min_gain: 0.0
  validation: 0.2        # the end of the training span, for early stopping and for scoring trials
samplings:
  daily: {batch_size: 128, epochs: 50, patience: 6}
  weekly: {batch_size: 32, epochs: 60, patience: 6}
  monthly: {batch_size: 16, epochs: 100, patience: 10}
models:
  cnn: {kernel: 3}
  rnn: {}
  lstm: {}
  gru: {}

search:
  sampler: gp
  trials: 12             # the defaults, 3 random and 8 guided
  space:
    hidden: {low: 8, high: 96, log: true}
    window: {low: 2, high: 20, log: true}
    learning_rate: {low: 0.0003, high: 0.03, log: true}
    dropout: {low: 0.0, high: 0.3}
