"""Backtests as MLflow runs: an experiment for each market, and a run for each recipe and set of fits."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from oilcast.forecasting.specification import ModelSpec
from oilcast.tracking.store import MetricValue, Store

MAX_TAG_LENGTH = 5000


@dataclass(frozen=True)
class BacktestRun:
    spec: ModelSpec
    key: str
    description: str
    tags: Mapping[str, str]
    files: Mapping[str, Path | bytes | str]
    metrics: Mapping[str, MetricValue] = field(default_factory=dict)
    error: str | None = None
    duration_seconds: float | None = None


def log_backtest_run(store: Store, backtest: BacktestRun) -> str:
    """Write the run, or complete an interrupted one with the same key, and return its id."""
    spec = backtest.spec
    experiment_id = store.get_experiment_id(
        spec.market, f"Walk-forward backtests on {spec.market}. Each run is named after its model."
    )
    tags = {
        "kind": "backtest",
        "market": spec.market,
        "model": spec.model,
        "recipe": spec.id,
        **backtest.tags,
    }
    if backtest.error:
        tags["error"] = backtest.error[:MAX_TAG_LENGTH]
    description = backtest.description[:MAX_TAG_LENGTH]
    run = store.get_or_create_run(experiment_id, backtest.key, spec.model, tags, description)
    params = {"model": spec.model, "seed": spec.seed, "drivers": " ".join(spec.drivers), **spec.settings}
    params |= {f"features.{name}": value for name, value in spec.features}
    store.log_files(run.info.run_id, backtest.files)
    store.log_batch(run.info.run_id, params, backtest.metrics)
    store.finish_run(run, "FAILED" if backtest.error else "FINISHED", backtest.duration_seconds)
    return run.info.run_id


def load_run_table(store: Store, run_id: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as directory:
        return pd.read_parquet(store.client.download_artifacts(run_id, "forecasts", directory))
