"""Backtests as MLflow runs: an experiment for each market, and a run for each model spec and set of fits."""

import tempfile
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward
from oilcast.features.history import History
from oilcast.forecasting.specification import ModelSpec
from oilcast.models.epochs import Epoch
from oilcast.runtime.files import hash_values
from oilcast.tracking.runs.datasets import log_dataset
from oilcast.tracking.runs.progress import ProgressLog
from oilcast.tracking.store import MetricValue, Store
from oilcast.tracking.versions import INPUTS_TAG

if TYPE_CHECKING:
    from mlflow.entities import Run


@dataclass
class BacktestRun:
    model_spec: ModelSpec
    history: History
    key: str
    tags: dict[str, str]
    duration_seconds: float | None
    files: dict[str, Path | bytes | str] = field(default_factory=dict)
    metrics: Mapping[str, MetricValue] = field(default_factory=dict)


@contextmanager
def track_training(store: Store, walk: WalkForward) -> Generator[None]:
    """Log each fit's epochs as they end, to a run that `log_backtest_run` later completes.

    Without an epoch there is no run, and MLflow is not imported.
    """
    run: Run | None = None
    start_time = time.time()

    def record_epoch(year: int, epoch: Epoch) -> None:
        nonlocal run
        if run is None:
            run = _get_or_create_run(store, walk.model_spec, walk.history, start_time)
            store.client.update_run(run.info.run_id, "RUNNING")
            progress.open_run(run.info.run_id, with_system_metrics=True)
        progress.record_epoch(run.info.run_id, epoch, f"fit_{year}/")

    with ProgressLog(store) as progress:
        walk.on_epoch = lambda year, epoch: progress.defer_errors(lambda: record_epoch(year, epoch))
        try:
            yield
        finally:
            walk.on_epoch = None
        if run:
            progress.close_run(run.info.run_id)
            store.finish_run(run)


def log_backtest_run(store: Store, backtest: BacktestRun) -> str:
    """Write the run, or complete the one that training or an interrupted call began. Returns its id."""
    with store.workspace.lock("run"):
        run = _get_or_create_run(store, backtest.model_spec, backtest.history)
        run_id = run.info.run_id
        store.log_files(run_id, backtest.files)
        log_dataset(store, run_id, backtest.history, backtest.tags.get(INPUTS_TAG))
        store.log_batch(run_id, None, backtest.metrics, backtest.tags)
        store.finish_run(run, "FAILED" if "error" in backtest.tags else "FINISHED", backtest.duration_seconds)
        store.client.set_tag(run_id, "key", backtest.key)  # last, because it marks the run as complete
    return run_id


def load_run_table(store: Store, run_id: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as directory:
        return pd.read_parquet(store.client.download_artifacts(run_id, "forecasts", directory))


def _get_or_create_run(
    store: Store, model_spec: ModelSpec, history: History, start_time: float | None = None
) -> Run:
    """The incomplete run of this model spec on this history."""
    description = f"Walk-forward backtests on {model_spec.market}. Each run is named after its model."
    experiment_id = store.get_experiment_id(model_spec.market, description)
    key = hash_values("training", model_spec.id, history.fingerprint)
    if run := store.find_run(experiment_id, key):
        return run
    tags = {
        "kind": "backtest",
        "market": model_spec.market,
        "model": model_spec.model,
        "recipe": model_spec.id,
    }
    run = store.create_run(experiment_id, key, model_spec.model, tags, start_time)
    params = {
        "model": model_spec.model,
        "seed": model_spec.seed,
        "drivers": " ".join(model_spec.drivers),
        **model_spec.settings,
    }
    store.log_batch(
        run.info.run_id, params | {f"features.{name}": value for name, value in model_spec.features}
    )
    return run
