"""Runs saved models in a fresh process, where the code that they carry is the code that is imported.

This file is also that process's script, so it imports nothing from oilcast at module level.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from oilcast.forecasting.artifact import ModelArtifact


def verify_models(models: Sequence[tuple[Path, ModelArtifact]]) -> list[str | None]:
    """For each saved model, None if a fresh process reproduces its forecast, or else the cause."""
    from oilcast.errors import OilcastError
    from oilcast.forecasting.table import QUANTILE_COLUMNS

    jobs = [
        (str(directory), artifact.forecast(artifact.series)[QUANTILE_COLUMNS].to_dict("list"))
        for directory, artifact in models
    ]
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-P", "-B", __file__]
        process = subprocess.run(
            command, input=json.dumps(jobs), capture_output=True, text=True, cwd=directory
        )
        if process.returncode:
            cause = (process.stderr.strip().splitlines() or [f"exit status {process.returncode}"])[-1]
            raise OilcastError(f"A saved model failed in a fresh process: {cause}")
        return json.loads(Path(directory, "errors.json").read_text())


def _find_error(directory: str, expected: dict[str, list[float]]) -> str | None:
    import mlflow.pyfunc

    try:
        model = mlflow.pyfunc.load_model(directory)
        actual = pd.DataFrame(model.predict(model.input_example))[list(expected)].T
    except Exception as error:  # a user's model can raise anything
        return f"it fails in a fresh process. {error}"
    is_equal = np.allclose(actual, list(expected.values()), rtol=1e-9, atol=0)
    return None if is_equal else "its forecast differs in a fresh process."


if __name__ == "__main__":
    Path("errors.json").absolute().write_text(json.dumps([_find_error(*job) for job in json.load(sys.stdin)]))
