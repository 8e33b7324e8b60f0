"""neuralforecast, with a Student-t head whose quantiles are computed exactly and not sampled."""

import logging
import time
from typing import Any

import numpy as np
import optuna
import pandas as pd
import torch
from neuralforecast import NeuralForecast, models
from neuralforecast.auto import AutoLSTM
from neuralforecast.losses.pytorch import DistributionLoss
from neuralforecast.tsdataset import TimeSeriesDataset
from scipy.special import stdtrit

from benchmarks.task import PERCENTILES, SweepResult, Task

logging.disable(logging.WARNING)


def run_walk_forward(
    task: Task, model: str, scaled: bool = False, threads: int = 1, **settings: Any
) -> np.ndarray:
    torch.set_num_threads(threads)
    values, scales = task.build_target(scaled)
    frame, parameters = _build_frame(values), []
    for first, stop in task.iter_refits():
        network = getattr(models, model)(h=1, loss=_create_loss(), **_build_options(**settings))
        # The year's first price is an origin, so its return is the test's first target and is dropped.
        table = NeuralForecast([network], freq=1).cross_validation(
            frame[: stop + 1], n_windows=stop + 1 - first, val_size=500 if "patience" in settings else 0
        )
        parameters.append(table[[f"{model}-{name}" for name in ("df", "loc", "scale")]].to_numpy()[1:])
    return task.to_prices(_compute_quantiles(np.concatenate(parameters)) * scales[task.origins, None])


def run_sweep(
    task: Task, trials: int, scaled: bool = False, threads: int = 1, **settings: Any
) -> SweepResult:
    """AutoLSTM on its Optuna backend, in one process: one fit per trial, and a refit of the best."""
    torch.set_num_threads(threads)
    values, scales = task.build_target(scaled)
    first, stop = task.origins[0], task.origins[-1] + 2
    fixed, start_times = _build_options(**settings), {}

    def suggest_config(trial: optuna.Trial) -> dict[str, Any]:
        if isinstance(trial, optuna.Trial):  # AutoLSTM also calls this with a mock
            start_times[trial.number] = time.perf_counter()
        return fixed | {
            "encoder_hidden_size": trial.suggest_int("hidden", 8, 96, log=True),
            "learning_rate": trial.suggest_float("rate", 0.001, 0.03, log=True),
        }

    auto = AutoLSTM(
        1,
        _create_loss(),
        config=suggest_config,
        search_alg=optuna.samplers.TPESampler(seed=0),
        num_samples=trials,
        backend="optuna",
        refit_with_val=True,
    )
    dataset = TimeSeriesDataset.from_df(_build_frame(values[:stop]))[0]
    best = auto.fit(dataset, val_size=int(stop - first)).model
    best.set_test_size(int(stop - first))
    quantiles = _compute_quantiles(best.predict(dataset)[1:, -3:])
    # A trial is complete when the next one starts.
    return SweepResult(task.to_prices(quantiles * scales[task.origins, None]), [*start_times.values()][1:])


def _build_frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"unique_id": 0, "ds": np.arange(len(values)), "y": values, "size": np.abs(values)})


def _create_loss() -> DistributionLoss:
    return DistributionLoss("StudentT", quantiles=[0.5], num_samples=1, return_params=True)


def _build_options(
    steps: int,
    rate: float = 0.01,
    hidden: int = 16,
    window: int = 30,
    batch: int = 128,
    decays: int = 2,
    patience: int | None = None,
    **other_options: Any,
) -> dict[str, Any]:
    layers = {} if "dilations" in other_options else {"encoder_n_layers": 1}
    return {
        "input_size": window,
        "encoder_hidden_size": hidden,
        "decoder_layers": 1,
        "hist_exog_list": ["size"],  # the absolute return, which speeds up learning volatility
        "scaler_type": "identity",
        "max_steps": steps,
        "learning_rate": rate,
        "num_lr_decays": decays,
        "windows_batch_size": batch,
        "early_stop_patience_steps": patience or -1,
        "val_check_steps": 25 if patience else steps,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        **layers,
        **other_options,
    }


def _compute_quantiles(parameters: np.ndarray) -> np.ndarray:
    degrees_of_freedom, location, scale = parameters.astype(float).T[:, :, None]
    return location + scale * stdtrit(degrees_of_freedom, PERCENTILES)
