"""One-step forecasts from a model fitted on explicit rows, cached so that a study can resume."""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oilcast.backtesting.sweeps import Settings
from oilcast.features.history import History
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.fitting import FitRequest, fit_states
from oilcast.forecasting.predictor import Predictor, load_fitted_model
from oilcast.forecasting.specification import ModelSpec
from oilcast.models.catalog import hash_model_libraries, load_model_class
from oilcast.models.learner import Learner
from oilcast.runtime.console import track_progress
from oilcast.runtime.executors import Executor
from oilcast.runtime.files import hash_path, hash_values
from oilcast.runtime.fingerprint import hash_forecasting_code


@dataclass(frozen=True)
class FitTask:
    """Row indices are origins: the training example of a row is the step to the next row."""

    model_spec: ModelSpec
    history: History
    training_rows: np.ndarray
    origins: np.ndarray
    refit_interval: int | None = None  # origins between refits on an expanding window

    @property
    def is_network(self) -> bool:
        return "epochs" in self.model_spec.settings

    @property
    def cache_key(self) -> str:
        history = self.history
        arrays = history.returns, history.drivers.to_numpy(dtype=float), self.training_rows, self.origins
        library_hash = hash_model_libraries(self.model_spec.import_path)
        code_hashes = hash_forecasting_code(), library_hash, hash_path(Path(__file__))
        contents = (array.tobytes() for array in arrays)
        return hash_values(
            code_hashes, self.model_spec.id, self.refit_interval, history.fingerprint, *contents
        )

    def with_settings(self, settings: Settings) -> FitTask:
        return replace(self, model_spec=self.model_spec.with_settings(settings))

    def with_seed(self, seed: int) -> FitTask:
        return replace(self, model_spec=self.model_spec.model_copy(update={"seed": seed}))

    def fit_predictor(self) -> Predictor:
        row_count = self.training_rows.max() + 2
        is_learner = issubclass(load_model_class(self.model_spec.import_path), Learner)
        training = self.history if is_learner else self.history.slice_rows(row_count)
        (state,) = fit_states([FitRequest(self.model_spec, training, 1, rows=self.training_rows)])
        model = load_fitted_model(self.model_spec, state)
        return Predictor(
            self.model_spec, model, self.history.dates[row_count - 1], tuple(self.history.published.columns)
        )

    def compute_forecasts(self) -> bytes:
        """The serialized form that `FitResult.from_bytes` reads."""
        means, quantiles = [], []
        for task in self._split_by_refit():
            predictor = task.fit_predictor()
            steps = predictor.predict_steps(self.history, task.origins, 1)
            means += steps.mean[:, 0].tolist()
            if steps.volatility is not None and steps.shape is not None:
                quantiles += (steps.mean[:, :1] + steps.volatility[:, :1] * steps.shape).tolist()
        model = predictor.model
        return json.dumps([means, quantiles, model.curves, getattr(model, "nu", None)]).encode()

    def _split_by_refit(self) -> list[FitTask]:
        if (interval := self.refit_interval) is None:
            return [self]
        blocks = np.split(self.origins, range(interval, len(self.origins), interval))
        return [replace(self, training_rows=np.arange(block[0]), origins=block) for block in blocks]


@dataclass(frozen=True)
class FitResult:
    task: FitTask
    returns: np.ndarray  # the mean of the next return, for each origin
    quantiles: np.ndarray  # of the next return; empty for a point model
    loss_curves: dict[str, list[float]]
    degrees_of_freedom: float | None

    @classmethod
    def from_bytes(cls, task: FitTask, content: bytes) -> FitResult:
        means, quantiles, loss_curves, degrees_of_freedom = json.loads(content)
        return cls(task, np.array(means), np.array(quantiles), loss_curves, degrees_of_freedom)

    @property
    def prices(self) -> np.ndarray:
        history, origins = self.task.history, self.task.origins
        return history.prices[origins] + history.bases[origins] * self.returns


def run_fits[Label: Hashable](
    tasks: Mapping[Label, FitTask], seeds: Sequence[int], cache: Cache, executor: Executor
) -> dict[Label, list[FitResult]]:
    """Fit each network once for each seed, and every other model with the first seed."""
    seeded_tasks = {
        label: [task.with_seed(seed) for seed in (seeds if task.is_network else seeds[:1])]
        for label, task in tasks.items()
    }
    tasks_by_key = {task.cache_key: task for group in seeded_tasks.values() for task in group}
    contents = {key: content for key in tasks_by_key if (content := cache.get(key))}
    if missing_keys := [key for key in tasks_by_key if key not in contents]:
        jobs = [tasks_by_key[key].compute_forecasts for key in missing_keys]
        for key, content in zip(missing_keys, track_progress(executor(jobs), "fits", len(jobs)), strict=True):
            cache.put(key, content)
            contents[key] = content
    return {
        label: [FitResult.from_bytes(task, contents[task.cache_key]) for task in group]
        for label, group in seeded_tasks.items()
    }
