# docs/parameters.md in oilcast's repository describes every key. Put dates in quotes, as DVC requires.
seed: 42

# One entry for each file in data/. Series that are absent are skipped.
# role: market, driver or both. lag: days until a value is published. stale: days it then stays in use.
# Known markets (wti, brent, jet, diesel, gasoline, heating_oil, propane, gas) need no entry, nor do
# usd_rate and eurusd, which discount and convert. data/MARKET_curve.* holds a market's futures.
series:
  wti: {role: both, calendar: us}
  brent: {role: both, calendar: uk}
  ovx: {transform: log}
  vix: {transform: log}
  gpr: {transform: log, column: GPRD, lag: 8}
  dollar: {lag: 8}
  stocks: {lag: 6}
  ets: {}
  ai: {}
  ev: {}
  wti_futures: {}
  brent_futures: {}
  sp500: {}
  nasdaq: {}

features:
  lags: 5                # the market's last returns
  windows: [5, 10, 20]   # rolling mean, deviation and mean absolute return
  driver_lags: 1
  interactions: []       # drivers to multiply by the absolute return
  curve: false           # the futures curve's slopes and basis
  drivers: null          # null: all that are present, the other market included

backtest:
  start: null            # such as "2016-01-01"; null: 1 January, ten years before the last price's year
  end: null
  samplings: [daily, weekly, monthly]

# settings: fixed options. trials: the size of a search, over `space` if one is given.
models:
  no_change: {}
  garch: {}
  arima: {}
  ridge:
    settings: {alpha: 10000.0}
  xgboost:
    trials: 12
    space:
      trees: {low: 20, high: 200, log: true}
      depth: {low: 1, high: 5}
      learning_rate: {low: 0.005, high: 0.1, log: true}
  student_lstm:
    trials: 12
  ensemble: {}

tune:
  sampler: gp            # gp, tpe, random or grid
  folds: 3               # validation years, all before the backtest's first origin
  parallel: 2            # concurrent trials; a search's result depends on it

compute:
  address: null          # a Ray cluster; RAY_ADDRESS overrides it

gate:
  significance: 0.05
  max_loss: 0.03         # the most that a candidate may lose at any horizon
  coverage: {0.8: 0.05, 0.95: 0.025}   # central range: tolerance of its one-step coverage

monitor:
  webhook: null          # a URL to which `oilcast update` posts alarms, such as $OILCAST_WEBHOOK
