"""darts. Its recurrent and convolutional models learn from every step of a sequence."""

import logging
from typing import Any

import numpy as np
import torch
from darts import TimeSeries
from darts.models import RNNModel, TCNModel
from darts.utils.likelihood_models import LaplaceLikelihood, QuantileRegression
from scipy.stats import laplace

from benchmarks.task import PERCENTILES, Task

logging.disable(logging.WARNING)


def run_walk_forward(
    task: Task,
    model: str,
    epochs: int,
    likelihood: str = "laplace",
    rate: float = 0.01,
    hidden: int = 16,
    window: int = 30,
    length: int = 64,
    stride: int = 16,
    batch: int = 32,
    scaled: bool = False,
    threads: int = 1,
) -> np.ndarray:
    torch.set_num_threads(threads)
    values, scales = task.build_target(scaled)
    series = TimeSeries.from_values(values.astype(np.float32))
    # The absolute return, which speeds up learning volatility. RNNModel expects it shifted by a step.
    magnitudes = np.abs(values if model == "TCN" else np.r_[0, values]).astype(np.float32)
    covariates = {
        "past_covariates" if model == "TCN" else "future_covariates": TimeSeries.from_values(magnitudes)
    }
    parameters = []
    for first, stop in task.iter_refits():
        options: dict[str, Any] = {
            "likelihood": LaplaceLikelihood()
            if likelihood == "laplace"
            else QuantileRegression(PERCENTILES.tolist()),
            "n_epochs": epochs,
            "batch_size": batch,
            "optimizer_kwargs": {"lr": rate},
            "lr_scheduler_cls": torch.optim.lr_scheduler.CosineAnnealingLR,
            "lr_scheduler_kwargs": {"T_max": epochs},
            "random_state": 1,
            "pl_trainer_kwargs": {"enable_progress_bar": False, "enable_model_summary": False},
        }
        if model == "TCN":
            network = TCNModel(length, 1, num_filters=hidden, dropout=0.0, **options)
        else:
            network = RNNModel(window, model, hidden, training_length=length, **options)
        network.fit(series[:first], stride=stride, **covariates)
        forecasts = network.historical_forecasts(
            series[: stop + 1],
            start=first + 1,
            retrain=False,
            predict_likelihood_parameters=True,
            predict_kwargs={"batch_size": stop - first},
            **covariates,
        )
        parameters.append(forecasts.values())
    outputs = np.concatenate(parameters).astype(float)
    quantiles = (
        laplace.ppf(PERCENTILES, outputs[:, :1], outputs[:, 1:]) if likelihood == "laplace" else outputs
    )
    return task.to_prices(np.sort(quantiles) * scales[task.origins, None])
