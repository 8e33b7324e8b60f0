"""The backtest stage. It computes only the years whose inputs have changed since its previous run."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from oilcast.backtesting.outputs import Outputs, encode_table, get_best_settings, read_tables
from oilcast.backtesting.results import FitDescription, describe_fits, list_backtest_samplings
from oilcast.backtesting.walk_forward import WalkForward, get_year
from oilcast.context import Context
from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.forecasting.predictor import build_forecast_table
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.runtime.console import print_note
from oilcast.runtime.files import hash_values, read_json, remove_entries_except, write_atomic, write_json
from oilcast.tracking.runs.backtests import track_training
from oilcast.tracking.store import Store
from oilcast.tuning.executor import open_model_executor

OUTCOME_COLUMNS = ["origin", "target", "horizon", "last", "actual"]


def save_backtests(context: Context, *models: str) -> None:
    """Backtest the named models, by default all. A failure on a market is recorded in fits.json."""
    outputs = Outputs(context.require_workspace())
    histories = outputs.read_histories()
    for model in models or context.params.models:
        _save_model_backtests(context, outputs, model, histories)
    if not models:
        remove_entries_except(outputs.backtests, context.params.models)


def _save_model_backtests(
    context: Context, outputs: Outputs, model: str, histories: dict[str, History]
) -> None:
    workspace, params = context.require_workspace(), context.params
    directory = outputs.get_backtest_directory(model)
    main_directory = workspace.home / params.outputs / "backtests" / model
    if workspace.home != workspace.root and main_directory.is_dir() and not directory.exists():
        shutil.copytree(main_directory, directory)  # a DVC experiment starts from the main workspace's tables
    previous_fits, store = _read_previous_fits(directory), Store(workspace)
    descriptions, file_names = {}, {"fits.json"}
    with open_model_executor(model, params) as executor:
        for market, history in histories.items():
            if not (samplings := list_backtest_samplings(history, params)):
                continue
            settings = get_best_settings(outputs, model, market)
            model_spec = ModelSpec.from_params(
                model, market, [market, *history.published.columns], params, settings
            )
            walk, start_time = WalkForward(model_spec, history, context.cache, executor), time.perf_counter()
            try:
                targets = walk.list_targets(samplings, None, params.backtest.start, params.backtest.end)
                with track_training(store, walk):
                    paths = _update_tables(walk, targets, directory)
                description = describe_fits(walk, paths, previous_fits)
            except FitError as error:
                print_note(f"FAILED, and not scored: {error}")
                paths = {}
                description = {"recipe": model_spec.model_dump(mode="json"), "error": str(error), "fits": []}
            if any(walk.get_fit_key(year) not in previous_fits for year in paths):
                outputs.write_backtest_duration(model, market, time.perf_counter() - start_time)
            descriptions[market] = description
            file_names |= {path.name for path in paths.values()}
    write_json(directory / "fits.json", descriptions)
    remove_entries_except(directory, file_names)


def _update_tables(walk: WalkForward, targets: pd.DataFrame, directory: Path) -> dict[int, Path]:
    """Return the file of each year of origin. Its Parquet metadata holds the keys of its content."""
    paths, outdated_keys, years = {}, {}, get_year(targets["origin"])
    for year in sorted(set(years.tolist())):
        paths[year] = path = directory / f"{walk.model_spec.market}-{year}.parquet"
        rows, stored_keys = targets[years == year], _read_keys(path)
        outcomes = (rows[name].to_numpy().tobytes() for name in OUTCOME_COLUMNS)
        keys = {"forecast_key": walk.get_forecast_key(year, rows), "outcome_key": hash_values(*outcomes)}
        if stored_keys.get("forecast_key") != keys["forecast_key"]:
            outdated_keys[year] = keys
        elif stored_keys != keys:  # the same forecasts, with outcomes that have arrived since
            values = read_tables([path])[["mean", *QUANTILE_COLUMNS]].to_numpy()
            write_atomic(path, encode_table(build_forecast_table(walk.model_spec, rows, values), keys))
    if outdated_keys:
        forecasts = walk.forecast(pd.concat([targets[years == year] for year in outdated_keys]))
        for year, keys in outdated_keys.items():
            write_atomic(paths[year], encode_table(forecasts[get_year(forecasts["origin"]) == year], keys))
    return paths


def _read_previous_fits(directory: Path) -> dict[str, FitDescription]:
    with suppress(OSError, ValueError):
        descriptions = read_json(directory / "fits.json").values()
        return {fit["key"]: fit for description in descriptions for fit in description["fits"]}
    return {}


def _read_keys(path: Path) -> dict[str, str]:
    """Empty for a missing or damaged file, which is then recomputed."""
    with suppress(OSError, ValueError):
        metadata = pq.read_metadata(path).metadata or {}
        return {key.decode(): value.decode() for key, value in metadata.items()}
    return {}
