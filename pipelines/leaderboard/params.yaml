# Every model, untuned, on every task. Other sections come from the workspace's params.yaml.
outputs: outputs/all-models

models:
  no_change: {}
  hist_mean: {}
  arima: {}
  var: {}
  garch: {}
  futures: {}
  gjr: {}
  har: {}
  linear: {}
  ridge: {}
  svr: {}
  random_forest: {}
  gbm: {}
  xgboost: {}
  rnn: {}
  lstm: {}
  gru: {}
  cnn: {}
  student_lstm: {}
  quantile_lstm: {}
  transformer: {}
  ensemble: {}
  chronos2: {}   # shown as failed without the chronos extra
