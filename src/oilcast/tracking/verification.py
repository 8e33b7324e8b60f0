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

RESULTS_FILE = "results.json"


def verify_models(models: Sequence[tuple[Path, ModelArtifact]]) -> list[str | None]:
    """For each saved model, None if a fresh process reproduces its forecast, or else the cause."""
    from oilcast.errors import OilcastError
    from oilcast.forecasting.table import QUANTILE_COLUMNS

    command = [sys.executable, "-P", "-B", __file__, *(str(directory) for directory, _ in models)]
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, cwd=directory
        ) as process,
    ):
        # Computed while that process runs.
        expected_tables = [artifact.forecast(artifact.series)[QUANTILE_COLUMNS] for _, artifact in models]
        _, errors = process.communicate()
        if process.returncode:
            cause = (errors.strip().splitlines() or [f"exit status {process.returncode}"])[-1]
            raise OilcastError(f"A saved model failed in a fresh process: {cause}")
        results = json.loads(Path(directory, RESULTS_FILE).read_text())
    return list(map(_find_error, results, expected_tables, strict=True))


def _find_error(result: dict[str, list[float]] | str, expected: pd.DataFrame) -> str | None:
    if isinstance(result, str):
        return f"it fails in a fresh process. {result}"
    is_equal = np.allclose(pd.DataFrame(result)[list(expected)], expected, rtol=1e-9, atol=0)
    return None if is_equal else "its forecast differs in a fresh process."


def _predict_example(directory: str) -> dict[str, list[float]] | str:
    """The numeric columns of the forecast, or the text of the error."""
    import mlflow.pyfunc

    try:
        model = mlflow.pyfunc.load_model(directory)
        table = pd.DataFrame(model.predict(model.input_example)).select_dtypes(float)
    except Exception as error:  # a user's model can raise anything
        return str(error)
    return {str(name): values.tolist() for name, values in table.items()}


if __name__ == "__main__":
    Path(RESULTS_FILE).absolute().write_text(json.dumps(list(map(_predict_example, sys.argv[1:]))))
