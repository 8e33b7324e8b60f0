# Each model's first line of settings is the paper's choice. The second is ours, where the paper is silent.
# The ranges of the searches are ours too, except for the grid of alpha.
quick: false             # true: at most two trials, folds, epochs and seeds
market: brent
start: "2013-03-01"
end: "2024-02-29"
train: 0.8
folds: 5                 # networks are scored on their own validation rows instead
seeds: [42, 43, 44]      # the shuffle, the searches and all but the networks use the first

# The previous price is the only input. Networks standardise it; the others take dollars.
settings: {target: levels, price_lags: 1, leads: [1], standardise: false}

models:
  least_squares:
    model: linear
    settings: {}
  linear:                # the paper's name for its tuned ridge regression
    model: ridge
    settings: {alpha: 1000.0}
    search:
      sampler: grid
      trials: 6
      space:
        alpha: [0.1, 1.0, 10.0, 100.0, 500.0, 1000.0]
  random_forest:
    model: random_forest
    settings: {trees: 200, depth: 10, min_split: 10,
      min_leaf: 1, bootstrap: true, rows: 1.0, columns: 1.0}
    search:
      sampler: random
      trials: 30
      space:
        trees: [50, 100, 200, 300]
        depth: [5, 10, 20, 30]
        min_split: [2, 5, 10]
        min_leaf: [1, 2, 4]
        bootstrap: [true, false]
  svr:
    model: svr
    settings: {c: 67.84, epsilon: 0.7399, gamma: 0.0009586,
      max_rows: 100000}
    search:
      sampler: tpe
      trials: 30
      space:
        c: {low: 0.1, high: 100.0, log: true}
        epsilon: {low: 0.01, high: 1.0}
        gamma: {low: 0.0001, high: 1.0, log: true}
  xgboost:
    model: xgboost
    settings: {trees: 193, depth: 4, learning_rate: 0.0126, columns: 0.7432, gamma: 0.3972,
      rows: 1.0, l1: 0.0, l2: 1.0, min_leaf: 1, bins: 256}
    search:
      sampler: tpe
      trials: 30
      space:
        trees: {low: 50, high: 300}
        depth: {low: 2, high: 8}
        learning_rate: {low: 0.01, high: 0.3, log: true}
        columns: {low: 0.5, high: 1.0}
        gamma: {low: 0.0, high: 1.0}
        rows: {low: 0.5, high: 1.0}
        l1: {low: 0.0, high: 1.0}
        l2: {low: 0.0, high: 2.0}
  gbm:
    model: gbm
    settings: {trees: 72, learning_rate: 0.23, min_leaf: 5, min_split: 8,
      depth: 3, rows: 1.0, columns: 1.0}
    search:
      sampler: tpe
      trials: 30
      space:
        trees: {low: 50, high: 300}
        learning_rate: {low: 0.01, high: 0.3, log: true}
        min_leaf: {low: 1, high: 10}
        min_split: {low: 2, high: 10}
  lstm:
    model: lstm
    settings: {hidden: 50, dropout: 0.2, learning_rate: 0.001, batch_size: 32,
      standardise: true, head: point, layers: 1, window: 1, stride: 1, weight_decay: 0.0,
      epochs: 100, patience: 10, min_gain: 0.0, validation: 0.2}
    search:
      sampler: tpe
      trials: 12
      space:
        hidden: {low: 16, high: 128, log: true}
        dropout: {low: 0.0, high: 0.5}
        learning_rate: {low: 0.0001, high: 0.01, log: true}
        batch_size: {low: 8, high: 64, log: true}
  cnn:
    model: cnn
    settings: {hidden: 92, kernel: 1, dropout: 0.043, learning_rate: 0.00027, batch_size: 9,
      standardise: true, head: point, layers: 1, window: 1, stride: 1, weight_decay: 0.0,
      epochs: 100, patience: 10, min_gain: 0.0, validation: 0.2}
    search:
      sampler: tpe
      trials: 12
      space:
        hidden: {low: 16, high: 128, log: true}
        dropout: {low: 0.0, high: 0.5}
        learning_rate: {low: 0.0001, high: 0.01, log: true}
        batch_size: {low: 8, high: 64, log: true}
