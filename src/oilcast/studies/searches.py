"""The studies' search objective, which uses training rows only."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oilcast.backtesting.sweeps import Settings
from oilcast.runtime.files import hash_path, hash_values
from oilcast.studies.fits import FitResult, FitTask
from oilcast.tuning.trials import Report


@dataclass(frozen=True)
class ValidationRmse:
    """The RMSE of prices on a network's validation rows, or by k-fold cross-validation for other models."""

    task: FitTask
    fold_count: int

    def __call__(self, settings: Settings, report_loss: Report) -> float:
        task = self.task.with_settings(settings)
        if task.is_network:
            state = vars(task.fit_predictor().model)
            losses = state["curves"]["validation"]  # mean squared errors of standardised prices
            for loss in losses:
                report_loss(loss)
            return float(np.sqrt(min(losses)) * state["spread"])
        squared_errors = []
        for validation_rows in np.array_split(task.training_rows, self.fold_count):
            training_rows = task.training_rows[~np.isin(task.training_rows, validation_rows)]
            fold = replace(task, training_rows=training_rows, origins=validation_rows)
            forecast = FitResult.from_bytes(fold, fold.compute_forecasts()).prices
            squared_errors.append((forecast - task.history.prices[validation_rows + 1]) ** 2)
        return float(np.sqrt(np.concatenate(squared_errors).mean()))

    @property
    def fingerprint(self) -> str:
        return hash_values(self.task.cache_key, hash_path(Path(__file__)))
