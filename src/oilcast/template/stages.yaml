stages:
  fingerprint:
    desc: Hashes of oilcast's code, your models and your positions, and the current week and month.
    cmd: oilcast stage fingerprint
    always_changed: true
    outs:
      - outputs/code

  features:
    cmd: oilcast stage prepare
    deps:
      - data
      - outputs/code/forecasting.txt
      - outputs/code/period.txt
    params: [series, features, backtest]
    outs:
      - outputs/validation.json
      - outputs/tuning-data.json
      - outputs/features:
          cache: false

  tune:
    cmd: oilcast stage tune
    deps:
      - outputs/code/package.txt
      - outputs/code/models
      - outputs/tuning-data.json
    params: [seed, series, features, tune, models]
    outs:
      - outputs/tune

  backtest:
    desc: Keeps the table of each model, market and year whose inputs are unchanged.
    cmd: oilcast stage backtest
    deps:
      - outputs/code/package.txt
      - outputs/code/models
      - outputs/features
      - outputs/tune
    params: [seed, series, features, backtest, models]
    outs:
      - outputs/backtests:
          cache: false
          persist: true

  compare:
    cmd: oilcast stage compare diagnose
    deps:
      - outputs/code/package.txt
      - outputs/backtests
      - outputs/features
    params: [backtest, models]
    outs:
      - outputs/leaderboard.csv
      - outputs/metrics.json
      - outputs/plots
      - outputs/diagnostics.json

  promote:
    desc: Always runs, because the registry is outside DVC. It returns at once when nothing is due.
    cmd: oilcast stage promote
    always_changed: true
    deps:
      - outputs/backtests
      - outputs/leaderboard.csv
    outs:
      - outputs/champions.json

  forecast:
    cmd: oilcast stage forecast report
    deps:
      - data
      - outputs/code
      - outputs/champions.json
      - outputs/diagnostics.json
      - outputs/leaderboard.csv
      - outputs/tune
      - outputs/validation.json
    params: [seed, series]
    outs:
      - outputs/forecast.csv
      - outputs/report.html:
          cache: false

metrics:
  - outputs/metrics.json

plots:
  - outputs/plots/skill.csv:
      template: by_series
      title: Cumulative skill against garch, one step ahead
      x: date
      y: skill
  - outputs/plots/calibration.csv:
      template: by_series
      title: Share of outcomes inside each central range
      x: range
      y: coverage
