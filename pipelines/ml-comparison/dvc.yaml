stages:
  study:
    cmd: oilcast study ml-comparison
    wdir: ../..
    deps:
      - data
      - outputs/code/package.txt
      - pipelines/ml-comparison/published.yaml
    params:
      - series
      - pipelines/ml-comparison/params.yaml:
    outs:
      - outputs/studies/ml-comparison
