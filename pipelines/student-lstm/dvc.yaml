stages:
  study:
    cmd: oilcast study student-lstm
    wdir: ../..
    deps:
      - data
      - outputs/code/package.txt
      - pipelines/student-lstm/published.yaml
    params:
      - series
      - pipelines/student-lstm/params.yaml:
    outs:
      - outputs/studies/student-lstm
