"""Publishes backtests and sweeps to MLflow. A run is written once, so a new day publishes nothing."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from oilcast.backtesting.outputs import Outputs, encode_table, get_best_settings
from oilcast.backtesting.results import describe_fits
from oilcast.backtesting.walk_forward import WalkForward
from oilcast.context import Context
from oilcast.evaluation.run_metrics import compute_run_metrics
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.params import BENCHMARKS
from oilcast.production.promotion.run_plots import render_run_plots
from oilcast.reporting.plots import render_sweep_plots
from oilcast.reporting.tables import UNKNOWN_UNIT
from oilcast.runtime.files import hash_values
from oilcast.tracking.backtests import BacktestRun, log_backtest_run
from oilcast.tracking.inputs import archive_inputs
from oilcast.tracking.store import Store
from oilcast.tracking.sweeps import publish_sweep
from oilcast.tracking.versions import INPUTS_TAG

PLOTS_FILE = "plots.html"


@dataclass(frozen=True)
class PipelineBacktest:
    """One entry of a backtest stage's fits.json, and its MLflow run."""

    spec: ModelSpec
    metadata: Mapping[str, Any]
    key: str  # identifies the run
    run_id: str = ""

    @property
    def error(self) -> str | None:
        return self.metadata["error"]

    def is_result_of(self, walk: WalkForward) -> bool:
        """Whether the stored table is the one that `walk` would compute."""
        last_fit = self.metadata["fits"][-1]
        is_same_fit = last_fit["key"] == walk.get_fit_key(last_fit["year"])
        return is_same_fit and self.metadata.get("history") == walk.history.fingerprint


def publish_runs(context: Context, store: Store | None = None) -> list[PipelineBacktest]:
    """Publish the pipeline's outputs that MLflow lacks."""
    workspace = context.require_workspace()
    outputs, store = Outputs(workspace), store or Store(workspace)
    for sweeps in outputs.read_sweeps().values():
        for sweep in sweeps.values():
            publish_sweep(store, sweep, render_sweep_plots)
    backtests = [
        _find_published_backtest(context, store, metadata)
        for markets in outputs.read_fits().values()
        for metadata in markets.values()
    ]
    unpublished = defaultdict(list)
    for backtest in backtests:
        if not backtest.run_id:
            unpublished[backtest.spec.market].append(backtest)
    run_ids: dict[str, str] = {}
    for market, market_backtests in unpublished.items():
        run_ids |= _publish_market(store, outputs, market, market_backtests)
    return [replace(backtest, run_id=backtest.run_id or run_ids[backtest.key]) for backtest in backtests]


def publish_backtest(
    context: Context,
    walk: WalkForward,
    table: pd.DataFrame,
    *,
    purpose: Literal["asked", "champion"] = "asked",
    duration_seconds: float | None = None,
    tags: Mapping[str, str] | None = None,
) -> str:
    """Publish a backtest that ran outside the pipeline, and return its run id."""
    workspace, metadata = context.require_workspace(), describe_fits(walk, table)
    store, spec, content = Store(workspace), walk.model_spec, encode_table(table)
    backtest = PipelineBacktest(spec, metadata, hash_values(purpose, spec.id, content))
    if run_id := store.find_completed_run_id(spec.market, backtest.key):
        return run_id
    tags = {"purpose": purpose, **(tags or {})}
    benchmarks = {}
    if context.data is None:
        benchmarks = _read_benchmarks(Outputs(workspace), spec.market)
    else:
        tags |= {"data_hash": walk.history.fingerprint, "data_dvc": ""}
    files: dict[str, bytes | str] = {
        "forecasts/forecasts.parquet": content,
        PLOTS_FILE: _render_plots(store, spec, {spec.model: table}, benchmarks),
    }
    run = _build_run(backtest, table, files, benchmarks, tags)
    return log_backtest_run(store, replace(run, duration_seconds=duration_seconds))


def _find_published_backtest(context: Context, store: Store, metadata: Mapping[str, Any]) -> PipelineBacktest:
    """Its `run_id` is empty if the store has no completed run of these fits."""
    spec, fit_keys = ModelSpec.model_validate(metadata["recipe"]), [fit["key"] for fit in metadata["fits"]]
    key = hash_values(metadata["recipe"], fit_keys, context.params.backtest.model_dump(mode="json"))
    return PipelineBacktest(spec, metadata, key, store.find_completed_run_id(spec.market, key) or "")


def _publish_market(
    store: Store, outputs: Outputs, market: str, backtests: Sequence[PipelineBacktest]
) -> dict[str, str]:
    """Return the new runs' ids by key."""
    benchmarks, inputs_run_id, run_ids = _read_benchmarks(outputs, market), archive_inputs(store), {}
    tables = {
        backtest.spec.model: outputs.read_backtests(market, backtest.spec.model) for backtest in backtests
    }
    # In the workspace's file system, so that the embedded store can hard-link the page.
    with tempfile.TemporaryDirectory(dir=store.workspace.cache.parent) as directory:
        plots_file = Path(directory, PLOTS_FILE)
        plots_file.write_text(_render_plots(store, backtests[0].spec, tables, benchmarks), "utf-8")
        for backtest in backtests:
            model = backtest.spec.model
            tags = {
                "purpose": "pipeline",
                "tuned": str(bool(get_best_settings(outputs, model, market))).lower(),
                INPUTS_TAG: inputs_run_id,
            }
            files = {f"forecasts/{file.name}": file for file in outputs.list_backtest_files(market, model)}
            files |= {} if backtest.error else {PLOTS_FILE: plots_file}
            run = _build_run(backtest, tables[model], files, benchmarks, tags)
            duration_seconds = outputs.read_backtest_duration(model, market)
            run_ids[backtest.key] = log_backtest_run(store, replace(run, duration_seconds=duration_seconds))
    return run_ids


def _render_plots(
    store: Store, spec: ModelSpec, tables: Mapping[str, pd.DataFrame], benchmarks: Mapping[str, pd.DataFrame]
) -> str:
    scored_tables = {model: table for model, table in tables.items() if table["actual"].notna().any()}
    unit = spec.series[spec.market].unit or UNKNOWN_UNIT
    return render_run_plots(
        spec.market, scored_tables, benchmarks.get("garch"), unit, Cache(store.workspace.cache)
    )


def _read_benchmarks(outputs: Outputs, market: str) -> dict[str, pd.DataFrame]:
    """The pipeline's tables of the benchmarks, if it has run."""
    names = [name for name in BENCHMARKS if outputs.get_backtest_directory(name).exists()]
    return {name: table for name in names if len(table := outputs.read_backtests(market, name))}


def _build_run(
    backtest: PipelineBacktest,
    table: pd.DataFrame,
    files: Mapping[str, Path | bytes | str],
    benchmarks: Mapping[str, pd.DataFrame],
    tags: Mapping[str, str],
) -> BacktestRun:
    spec, key = backtest.spec, backtest.key
    files = {**files, "fits.json": json.dumps(backtest.metadata, indent=1, default=str)}
    if backtest.error:
        description = f"The backtest of {spec.model} on {spec.market} failed: {backtest.error}"
        return BacktestRun(spec, key, description, tags, files, error=backtest.error)
    metrics = compute_run_metrics(table, benchmarks)
    metrics |= {f"loss/{name}": curve for name, curve in backtest.metadata["fits"][-1]["curves"].items()}
    description = (
        f"Walk-forward backtest of {spec.model} on {spec.market}, refitted each January, with origins from "
        f"{table['origin'].min():%Y-%m-%d} to {table['origin'].max():%Y-%m-%d}. Metrics are named "
        "`SAMPLING/hHORIZON/SCORE`. `crps_skill_garch` is 1 minus the ratio of the CRPS to that of garch, "
        f"so a positive value is better. Under Artifacts, {PLOTS_FILE} has its charts."
    )
    return BacktestRun(spec, key, description, tags, files, metrics)
