# The project's own pinned tools, so that a commit meets the checks that CI will run.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and ty
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
