"""The backtest stage. It computes only the years whose inputs have changed since its previous run."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from oilcast.backtesting.outputs import Outputs, encode_table, get_best_settings, read_tables
from oilcast.backtesting.results import BacktestDescription, FitDescription, describe_fits, list_tasks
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


@dataclass(frozen=True)
class YearTable:
    """The rows of one market and year of origin. The file's Parquet metadata holds both keys."""

    path: Path
    targets: pd.DataFrame
    forecast_key: str

    @property
    def keys(self) -> dict[str, str]:
        columns = (self.targets[name].to_numpy().tobytes() for name in OUTCOME_COLUMNS)
        return {"forecast_key": self.forecast_key, "outcome_key": hash_values(*columns)}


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
            if not (samplings := list_tasks(history, params)):
                continue
            settings = get_best_settings(outputs, model, market)
            model_spec = ModelSpec.from_params(
                model, market, [market, *history.published.columns], params, settings
            )
            walk, start_time = WalkForward(model_spec, history, context.cache, executor), time.perf_counter()
            try:
                targets = walk.list_targets(samplings, None, params.backtest.start, params.backtest.end)
                with track_training(store, walk):
                    tables = _update_tables(walk, targets, directory)
                description = _describe_fits(walk, tables, previous_fits)
            except FitError as error:
                print_note(f"FAILED, and not scored: {error}")
                tables = {}
                description = {"recipe": model_spec.model_dump(mode="json"), "error": str(error), "fits": []}
            if any(walk.get_fit_key(year) not in previous_fits for year in tables):
                outputs.write_backtest_duration(model, market, time.perf_counter() - start_time)
            descriptions[market] = description
            file_names |= {table.path.name for table in tables.values()}
    write_json(directory / "fits.json", descriptions)
    remove_entries_except(directory, file_names)


def _update_tables(walk: WalkForward, targets: pd.DataFrame, directory: Path) -> dict[int, YearTable]:
    tables, outdated_years = {}, []
    years = get_year(targets["origin"])
    for year in sorted(set(years.tolist())):
        rows, path = targets[years == year], directory / f"{walk.model_spec.market}-{year}.parquet"
        tables[year] = table = YearTable(path, rows, walk.get_forecast_key(year, rows))
        stored_keys = _read_keys(path)
        if stored_keys.get("forecast_key") != table.forecast_key:
            outdated_years.append(year)
        elif stored_keys != table.keys:  # the same forecasts, with outcomes that have arrived since
            values = read_tables([path])[["mean", *QUANTILE_COLUMNS]].to_numpy()
            write_atomic(path, encode_table(build_forecast_table(walk.model_spec, rows, values), table.keys))
    if outdated_years:
        outdated_targets = pd.concat([tables[year].targets for year in outdated_years], ignore_index=True)
        forecasts = walk.forecast(outdated_targets)
        for year in outdated_years:
            rows = forecasts[get_year(forecasts["origin"]) == year]
            write_atomic(tables[year].path, encode_table(rows, tables[year].keys))
    return tables


def _describe_fits(
    walk: WalkForward, tables: dict[int, YearTable], previous_fits: dict[str, FitDescription]
) -> BacktestDescription:
    """Loads only the fits that the previous fits.json does not describe."""
    keys = {year: walk.get_fit_key(year) for year in tables}
    new_rows = [table.targets.head(0 if keys[year] in previous_fits else 1) for year, table in tables.items()]
    description = describe_fits(walk, pd.concat(new_rows))
    fits = previous_fits | {fit["key"]: fit for fit in description["fits"]}
    description["fits"] = [{**fits[key], "year": year} for year, key in keys.items()]
    return description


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
