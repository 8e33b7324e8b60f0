stages:
  study:
    cmd: oilcast study bayesian-dl
    wdir: ../..
    deps:
      - data
      - outputs/code/package.txt
      - pipelines/bayesian-dl/published.yaml
    params:
      - series
      - pipelines/bayesian-dl/params.yaml:
    outs:
      - outputs/studies/bayesian-dl
