"""Publishes backtests and sweeps to MLflow. A run is written once, so a new day publishes nothing."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Literal

import pandas as pd

from oilcast.backtesting.outputs import Outputs, encode_table, get_best_settings
from oilcast.backtesting.results import BacktestDescription, describe_fits
from oilcast.backtesting.walk_forward import WalkForward, get_year
from oilcast.context import Context
from oilcast.evaluation.run_metrics import compute_run_metrics
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.params import BENCHMARKS
from oilcast.reporting.plots import render_sweep_plots
from oilcast.reporting.run_plots import render_run_plots
from oilcast.runtime.files import hash_values
from oilcast.tracking.runs.backtests import BacktestRun, log_backtest_run
from oilcast.tracking.runs.inputs import archive_inputs
from oilcast.tracking.runs.progress import rename_curves
from oilcast.tracking.runs.sweeps import publish_sweep
from oilcast.tracking.store import DESCRIPTION_TAG, Store
from oilcast.tracking.versions import INPUTS_TAG

PLOTS_FILE = "plots.html"


@dataclass(frozen=True)
class PipelineBacktest:
    """One entry of a backtest stage's fits.json, and its MLflow run."""

    model_spec: ModelSpec
    metadata: BacktestDescription
    run_id: str

    def is_result_of(self, walk: WalkForward) -> bool:
        """Whether the stored table is the one that `walk` would compute."""
        last_fit = self.metadata["fits"][-1]
        is_same_fit = last_fit["key"] == walk.get_fit_key(last_fit["year"])
        return is_same_fit and self.metadata.get("history") == walk.history.fingerprint


def publish_runs(context: Context, store: Store | None = None) -> list[PipelineBacktest]:
    """Publish the pipeline's outputs that MLflow lacks."""
    workspace = context.require_workspace()
    outputs, store = Outputs(workspace), store or Store(workspace)
    read_history = lru_cache(1)(outputs.read_history)
    read_benchmarks = lru_cache(1)(partial(_read_benchmarks, outputs))
    get_inputs_run_id = cache(partial(archive_inputs, store))
    for sweeps in outputs.read_sweeps().values():
        for sweep in sweeps.values():
            publish_sweep(store, sweep, render_sweep_plots, read_history)
    backtests = []
    entries = [metadata for markets in outputs.read_fits().values() for metadata in markets.values()]
    for metadata in sorted(entries, key=lambda entry: str(entry["recipe"]["market"])):
        fit_keys = [fit["key"] for fit in metadata["fits"]]
        key = hash_values(metadata["recipe"], fit_keys, context.params.backtest.model_dump(mode="json"))
        model_spec = ModelSpec.model_validate(metadata["recipe"])
        market, model = model_spec.market, model_spec.model
        if not (run_id := store.find_completed_run_id(market, key)):
            tags = {
                "purpose": "pipeline",
                "tuned": str(bool(get_best_settings(outputs, model, market))).lower(),
                INPUTS_TAG: get_inputs_run_id(),
            }
            history = model_spec.narrow_history(read_history(market))
            run = BacktestRun(model_spec, history, key, tags, outputs.read_backtest_duration(model, market))
            for file in outputs.list_backtest_files(market, model):
                run.files[f"forecasts/{file.name}"] = file
            table = outputs.read_backtests(market, model)
            run_id = _log_run(store, run, metadata, table, read_benchmarks(market))
        backtests.append(PipelineBacktest(model_spec, metadata, run_id))
    return backtests


def publish_backtest(
    context: Context,
    walk: WalkForward,
    table: pd.DataFrame,
    purpose: Literal["asked", "champion"] = "asked",
    *,
    duration_seconds: float | None = None,
    tags: Mapping[str, str] | None = None,
) -> str:
    """Publish a backtest that ran outside the pipeline, and return its run id."""
    workspace, model_spec, content = context.require_workspace(), walk.model_spec, encode_table(table)
    store, key = Store(workspace), hash_values(purpose, model_spec.id, content)
    if run_id := store.find_completed_run_id(model_spec.market, key):
        return run_id
    tags, benchmarks = {"purpose": purpose, **(tags or {})}, {}
    if context.data is None:
        benchmarks = _read_benchmarks(Outputs(workspace), model_spec.market)
    else:
        tags |= {"data_hash": walk.history.fingerprint, "data_dvc": ""}
    run = BacktestRun(model_spec, walk.history, key, tags, duration_seconds)
    run.files["forecasts/forecasts.parquet"] = content
    years = sorted(set(get_year(table["origin"]).tolist()))
    return _log_run(store, run, describe_fits(walk, years, {}), table, benchmarks)


def _read_benchmarks(outputs: Outputs, market: str) -> dict[str, pd.DataFrame]:
    """The pipeline's tables of the benchmarks, if it has run."""
    names = [name for name in BENCHMARKS if outputs.get_backtest_directory(name).exists()]
    return {name: table for name in names if len(table := outputs.read_backtests(market, name))}


def _log_run(
    store: Store,
    run: BacktestRun,
    metadata: BacktestDescription,
    table: pd.DataFrame,
    benchmarks: Mapping[str, pd.DataFrame],
) -> str:
    """Add the description, the scores and the charts to `run`, and write it."""
    model_spec = run.model_spec
    run.files["fits.json"] = json.dumps(metadata, indent=1, default=str)
    if error := metadata["error"]:
        description = f"The backtest of {model_spec.model} on {model_spec.market} failed: {error}"
        run.tags |= {"error": error, DESCRIPTION_TAG: description}
        return log_backtest_run(store, run)
    run.files[PLOTS_FILE] = render_run_plots(
        model_spec, table, benchmarks.get("garch"), Cache(store.workspace.cache)
    )
    run.metrics = compute_run_metrics(table, benchmarks) | rename_curves(metadata["fits"][-1]["curves"])
    run.tags[DESCRIPTION_TAG] = (
        f"Walk-forward backtest of {model_spec.model} on {model_spec.market}, refitted each January, "
        f"with origins from {table['origin'].min():%Y-%m-%d} to {table['origin'].max():%Y-%m-%d}. "
        "Metrics are named `SAMPLING/hHORIZON/SCORE`. `crps_skill_garch` is 1 minus the ratio of the CRPS to "
        f"that of garch, so a positive value is better. Under Artifacts, {PLOTS_FILE} has its charts."
    )
    return log_backtest_run(store, run)
