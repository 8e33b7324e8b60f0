vars:
  - out: ../../outputs/all-models

stages:
  fingerprint:
    cmd: oilcast stage fingerprint
    always_changed: true
    outs:
      - ${out}/code

  features:
    cmd: oilcast stage prepare
    deps:
      - ../../data
      - ${out}/code/forecasting.txt
      - ${out}/code/period.txt
    params:
      - ../../params.yaml: [series, features, backtest]
    outs:
      - ${out}/validation.json
      - ${out}/tuning-data.json
      - ${out}/features:
          cache: false

  # One process for each model, so that a large model's memory is released before the next.
  backtest:
    foreach: ${models}
    do:
      cmd: oilcast stage backtest ${key}
      deps:
        - ${out}/code/package.txt
        - ${out}/code/models/${key}.txt
        - ${out}/features
      params:
        - models.${key}
        - ../../params.yaml: [seed, series, features, backtest]
      outs:
        - ${out}/backtests/${key}:
            cache: false
            persist: true

  compare:
    cmd: oilcast stage compare publish report
    deps:
      - ${out}/code/package.txt
      - ${out}/backtests
    params: [models]
    outs:
      - ${out}/leaderboard.csv
      - ${out}/metrics.json
      - ${out}/plots
      - ${out}/report.html:
          cache: false
